//! The files of a new project. Each carries its own copy of the SDK, so it builds with no registry.

use super::Language;
use super::contract::WIT;

type Files = &'static [(&'static str, &'static str)];

/// Pairs each path in the project with the content of a file under `assets`.
macro_rules! files {
    ($($to:literal from $from:literal: $($name:literal $(as $stored:literal)?),+;)*) => {
        &[$($((concat!($to, $name), files!(@read $from, $name $(, $stored)?)),)+)*]
    };
    (@read $from:literal, $name:literal) => { include_str!(concat!("../../assets/", $from, $name)) };
    (@read $from:literal, $name:literal, $stored:literal) => { files!(@read $from, $stored) };
}

const EVERY: Files = files! {
    "" from "templates/": "router.yaml", "module.test.yaml", "trades.jsonl";
};

// Cargo would leave a folder with a `Cargo.toml` out of the router's package.
const RUST: Files = files! {
    "" from "templates/rust/": "README.md", ".gitignore" as "gitignore", "Cargo.toml" as "manifest.toml", "sdk/Cargo.toml" as "sdk-manifest.toml", "src/lib.rs" as "lib.rs";
    "sdk/src/" from "sdk/rust/": "answers.rs", "batch.rs", "call.rs", "component.rs", "config.rs", "export.rs", "field.rs", "host.rs", "lib.rs", "malformed.rs", "module.rs", "record.rs", "scan.rs", "schemas.rs", "state.rs", "tables.rs", "testing.rs", "verdict.rs";
    "sdk/src/codec/" from "sdk/rust/codec/": "avro.rs", "avro_read.rs", "avro_schema.rs", "avro_union.rs", "avro_write.rs", "data.rs", "decimal.rs", "edit.rs", "frame.rs", "json.rs", "logical.rs", "ltsv.rs", "mod.rs", "msgpack.rs", "number.rs", "path.rs", "read.rs", "schema.rs", "schema_cache.rs", "selector.rs", "time.rs", "typed.rs", "watch.rs", "write.rs";
    "sdk/src/codec/connect/" from "sdk/rust/codec/connect/": "fit.rs", "mod.rs", "payload.rs", "schema.rs";
    "sdk/src/codec/protobuf/" from "sdk/rust/codec/protobuf/": "bundled.rs", "mod.rs", "read.rs", "types.rs", "well_known.rs", "wire.rs", "write.rs";
};

const PYTHON: Files = files! {
    "" from "templates/python/": "README.md", ".gitignore" as "gitignore", "module.py", "requirements.txt";
    "wasm_router/" from "sdk/python/": "__init__.py", "_component.py", "_fields.py", "_host.py", "_packed.py", "_record.py", "_remembered.py", "_verdict.py", "py.typed", "state.py", "tables.py";
};

const JS: Files = files! {
    "" from "templates/js/": "README.md", ".gitignore" as "gitignore", "module.js", "package.json";
};

const TS: Files = files! {
    "" from "templates/ts/": "README.md", ".gitignore" as "../js/gitignore", "module.ts", "package.json", "tsconfig.json";
};

const JS_SDK: Files = files! {
    "sdk/" from "sdk/js/": "bundle.config.js", "component.js", "fields.js", "packed.js", "packing.js", "remembered.js", "wasm-router.d.ts", "wasm-router.js";
};

const GO: Files = files! {
    "" from "templates/go/": "README.md", ".gitignore" as "gitignore", "go.mod", "main.go";
    "sdk/" from "sdk/go/": "batch.go", "component_wasip1.go", "field.go", "field_other.go", "field_wasip1.go", "go.mod", "host.go", "host_other.go", "host_wasip1.go", "memory_wasip1.go", "module.go", "record.go", "remembered.go", "remembered_wasip1.go", "schemas.go", "schemas_wasip1.go", "state.go", "tables.go", "verdict.go";
};

const C: Files = files! {
    "" from "templates/c/": "README.md", ".gitignore" as "gitignore", "module.c";
    "sdk/" from "sdk/c/": "call.c", "component.c", "field.c", "host.c", "internal.h", "record.c", "router.h", "state.c", "verdict.c";
};

pub fn files(language: Language) -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    const CONTRACT: Files = &[("wit/router.wit", WIT)];
    let own: &[Files] = match language {
        Language::Rust => &[RUST, &[("sdk/wit/router.wit", WIT)]],
        Language::Python => &[PYTHON, CONTRACT],
        Language::Js => &[JS, JS_SDK, CONTRACT],
        Language::Ts => &[TS, JS_SDK, CONTRACT],
        Language::Go => &[GO, CONTRACT],
        Language::C => &[C, CONTRACT],
    };
    EVERY.iter().chain(own.iter().copied().flatten())
}
