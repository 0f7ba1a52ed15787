# From the repository's root: docker build --file deploy/Dockerfile --tag wasm-router .
# This file is an example, and has not been run.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path runtime --root /built

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /built/bin/router /usr/local/bin/router
ENV ROUTER_CACHE_DIR=/home/nonroot/cache
ENTRYPOINT ["router"]
