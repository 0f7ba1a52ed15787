module PROJECT_NAME

go 1.24

require wasm-router/router v0.0.0

replace wasm-router/router => ./sdk
