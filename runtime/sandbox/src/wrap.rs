//! Makes a component of whatever a compiler wrote, or says why it is not a module for the router.

use std::borrow::Cow;
use std::fmt::Display;

use router_core::Problem;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::ComponentEncoder;

use super::bindings::PACKAGE;
use super::compiler::on_compiler_threads;

pub fn as_component<'a>(name: &str, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, Problem> {
    if Parser::is_component(bytes) {
        return Ok(bytes.into());
    }
    if !Parser::is_core_wasm(bytes) {
        let what = if bytes.is_empty() { "is empty" } else { "is not WebAssembly" };
        return Err(Problem::invalid(format!("the module `{name}` {what}"))
            .help("give a `.wasm` file, such as the one that `router build` writes"));
    }

    let outline = Outline::of(bytes).map_err(|error| damaged(name, &error))?;
    if !outline.has_wit {
        if outline.exports.iter().any(|export| export.contains(PACKAGE)) {
            return Err(Problem::invalid(format!("the module `{name}` has hooks, but no embedded WIT")).help(
                "build it with `router build`, or add the WIT with `wasm-tools component embed`, and do not strip it",
            ));
        }
        return Err(no_hooks(name, &outline.exports));
    }
    let encode = || {
        // The compiler validates it, on every core.
        let mut encoder = ComponentEncoder::default().validate(false).module(bytes)?;
        if outline.uses_preview1 {
            encoder = encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?;
        }
        encoder.encode()
    };
    let encoded = on_compiler_threads(encode).unwrap_or_else(|_| Err(anyhow::anyhow!("its WIT is damaged")));
    encoded.map(Cow::Owned).map_err(|error| {
        Problem::invalid(format!("the module `{name}` cannot be made a component: {error:#}"))
            .help("build it again; it may import only the router's contract and WASI, and so nothing of wasm-bindgen")
    })
}

pub fn damaged(name: &str, error: &impl Display) -> Problem {
    Problem::invalid(format!("the module `{name}` is not valid WebAssembly: {error:#}"))
        .help("the file may be cut short; build or copy it again")
}

/// Such a module would pass every record.
pub fn no_hooks(name: &str, exports: &[&str]) -> Problem {
    const SHOWN: usize = 8;
    let listed = match exports.len() {
        0 => "nothing".to_owned(),
        1..=SHOWN => format!("`{}`", exports.join("`, `")),
        count => format!("`{}` and {} more", exports[..SHOWN].join("`, `"), count - SHOWN),
    };
    Problem::invalid(format!("the module `{name}` has no hook that the router knows; it exports {listed}")).help(
        "in Rust, add `wasm_router_sdk::export!(route);`; otherwise export a world of `router.wit`, such as `filter`",
    )
}

#[derive(Default)]
struct Outline<'a> {
    has_wit: bool,
    uses_preview1: bool,
    exports: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    fn of(bytes: &'a [u8]) -> wasmparser::Result<Self> {
        let mut outline = Self::default();
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::CustomSection(section) => outline.has_wit |= section.name().starts_with("component-type"),
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        outline.uses_preview1 |= import?.module == WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME;
                    }
                }
                Payload::ExportSection(exports) => {
                    outline.exports =
                        exports.into_iter().map(|export| Ok(export?.name)).collect::<wasmparser::Result<_>>()?;
                }
                _ => {}
            }
        }
        Ok(outline)
    }
}
