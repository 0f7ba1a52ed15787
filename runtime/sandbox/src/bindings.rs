//! The contract's types and calls, generated from the WIT. No module exports this whole world, so
//! each interface is looked up on its own.

wasmtime::component::bindgen!({
    path: "router.wit",
    inline: "
        package router:runtime;
        world everything {
            include router:guest/interceptor@1.1.0;
            export router:guest/batching@1.1.0;
        }
    ",
    world: "router:runtime/everything",
    imports: { default: trappable },
});

pub use exports::router::guest::{acknowledging, batching, committing, consuming, lifecycle, routing, sending};
pub use router::guest::{fields, host, schemas, state, tables, types};

pub const PACKAGE: &str = "router:guest";
pub const VERSION: &str = "1.1.0";
