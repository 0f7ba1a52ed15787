modules: [{use: module.wasm, config: {greeting: hello}}]
cases:
  - name: an exception names the line of the TypeScript
    input: [{value: x, headers: {do: fail}}]
    expect:
      dead_letters: [{cause: error, error: "broken on purpose ✗ (module.ts:12)"}]
