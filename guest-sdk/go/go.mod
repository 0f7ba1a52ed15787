module wasm-router/router

go 1.24
