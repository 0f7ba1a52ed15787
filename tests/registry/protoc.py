"""Compiles `.proto` texts with Google's own compiler."""

import tempfile
from pathlib import Path

import grpc_tools
from google.protobuf import descriptor_pb2, descriptor_pool
from grpc_tools import protoc


def compile_files(texts):
    """Takes the files' texts by their names, and returns a pool of their types."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in texts.items():
            Path(folder, name).write_text(text)
        compiled, included = Path(folder, "compiled"), Path(grpc_tools.__file__).with_name("_proto")
        if protoc.main(["protoc", f"-I{folder}", f"-I{included}", "--include_imports", f"-o{compiled}", *texts]):
            raise ValueError("protoc refuses the files")
        pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file:
            pool.Add(file)
        return pool
