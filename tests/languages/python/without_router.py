import sys

from wasm_router import Record

for line in sys.stdin:
    path, json = line.rstrip("\n").split(" ", 1)
    try:
        print(Record(json).raw_field(path) or "missing")
    except ValueError:
        print("malformed")
