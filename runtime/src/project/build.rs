//! Builds a project of each language into the bytes of a module.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use router_core::Problem;
use serde_json::Value;

use super::contract::{Contract, SDK_WORLD};
use super::{Language, MODULE, tool};

const RUST_TARGET: &str = "wasm32-unknown-unknown";

/// It writes nothing that a running router would see.
pub fn build(folder: &Path) -> Result<Vec<u8>, Problem> {
    let language = Language::of(folder)?;
    let scratch =
        tempfile::tempdir().map_err(|error| Problem::failed(format!("cannot make a temporary folder: {error}")))?;
    let output = scratch.path().join(MODULE);
    match language {
        Language::Rust => return read(&rust(folder)?),
        Language::Python => python(folder, &output)?,
        Language::Js => js(folder, &output)?,
        Language::Ts => {
            tool::run(&mut from_npm("tsc", folder)?)?;
            js(folder, &output)?;
        }
        Language::Go => return go(folder, &output),
        Language::C => c(folder, &output)?,
    }
    read(&output)
}

fn read(path: &Path) -> Result<Vec<u8>, Problem> {
    fs::read(path)
        .map_err(|error| Problem::failed(format!("the build wrote no module: {error}")).help("see its messages above"))
}

fn rust(folder: &Path) -> Result<PathBuf, Problem> {
    let install = "install Rust from https://rustup.rs";
    let (cargo, rustc) = (tool::require("cargo", &[], install)?, tool::require("rustc", &[], install)?);
    let library = tool::ask(tool::command(&rustc, folder).args(["--print", "target-libdir", "--target", RUST_TARGET]));
    if library.is_some_and(|library| !Path::new(&library).is_dir()) {
        return Err(Problem::failed(format!("Rust's `{RUST_TARGET}` target is not installed"))
            .help(format!("run `rustup target add {RUST_TARGET}`")));
    }
    let arguments =
        ["build", "--release", "--lib", "--target", RUST_TARGET, "--message-format", "json-render-diagnostics"];
    let messages = tool::capture(tool::command(&cargo, folder).args(arguments))?;
    let artifacts =
        messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()?["filenames"].as_array().cloned());
    let mut modules = artifacts.flatten().filter_map(|name| name.as_str().map(PathBuf::from));
    modules.rfind(|path| path.extension().is_some_and(|extension| extension == "wasm")).ok_or_else(|| {
        Problem::invalid("the crate builds no `.wasm` file")
            .help("add `crate-type = [\"cdylib\"]` under `[lib]` in `Cargo.toml`")
    })
}

fn python(folder: &Path, output: &Path) -> Result<(), Problem> {
    let install = "in the project, run `python3 -m venv .venv && .venv/bin/pip install -r requirements.txt`";
    let mut command = tool::command(&tool::require("componentize-py", &[folder.join(".venv/bin")], install)?, folder);
    // That is where it looks for the packages that the module imports.
    if let Ok(environment) = folder.join(".venv").canonicalize() {
        command.env("VIRTUAL_ENV", environment);
    }
    tool::run(
        command.args(["-q", "-d", "wit", "-w", SDK_WORLD, "componentize", "wasm_router._component", "-o"]).arg(output),
    )
}

fn from_npm(name: &str, folder: &Path) -> Result<Command, Problem> {
    tool::require("node", &[], "install Node.js 20 or later from https://nodejs.org")?;
    let program = tool::require(name, &[folder.join("node_modules/.bin")], "in the project, run `npm install`")?;
    Ok(tool::command(&program, folder))
}

fn js(folder: &Path, output: &Path) -> Result<(), Problem> {
    let arguments = [
        "componentize",
        "sdk/component.js",
        "--bundle",
        "--bundle-config",
        "sdk/bundle.config.js",
        "-w",
        "wit",
        "-n",
        SDK_WORLD,
        "-d",
        "http",
        "fetch-event",
        "-o",
    ];
    tool::capture(from_npm("jco", folder)?.args(arguments).arg(output)).map(drop)
}

fn go(folder: &Path, output: &Path) -> Result<Vec<u8>, Problem> {
    let go = tool::require("go", &[], "install Go 1.24 or later from https://go.dev/dl")?;
    let arguments = ["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-w", "-o"];
    tool::run(tool::command(&go, folder).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]).args(arguments).arg(output))?;

    let (mut module, contract) = (read(output)?, contract(folder)?);
    let world = contract.worlds.iter().find(|(name, _)| name == SDK_WORLD);
    let (_, world) = world.ok_or_else(|| damaged_wit(&anyhow::anyhow!("it has no world `{SDK_WORLD}`")))?;
    contract.embed(*world, &mut module).map_err(|error| damaged_wit(&error))?;
    Ok(module)
}

fn contract(folder: &Path) -> Result<Contract, Problem> {
    Contract::read(&folder.join("wit")).map_err(|error| damaged_wit(&error))
}

fn damaged_wit(error: &anyhow::Error) -> Problem {
    Problem::invalid(format!("cannot use the project's `wit` folder: {error:#}"))
        .help("copy it from a project that `router new` wrote")
}

fn c(folder: &Path, output: &Path) -> Result<(), Problem> {
    let mut compiler = c_compiler(folder)?;
    let mut contract = contract(folder)?;
    let source = String::from_utf8_lossy(&read(&folder.join("module.c"))?).into_owned();
    let includes = |header: &str| source.contains(&format!("\"{header}.h\""));
    let uses_sdk = includes("sdk/router");
    let is_wanted = |name: &str| if uses_sdk { name == SDK_WORLD } else { includes(&name.replace('-', "_")) };
    let found = contract.worlds.iter().find(|(name, _)| is_wanted(name));
    let Some((name, world)) = found.map(|(name, world)| (name.replace('-', "_"), *world)) else {
        return Err(Problem::invalid("`module.c` includes neither the SDK nor the header of a world")
            .help("add `#include \"sdk/router.h\"`, or `#include \"filter.h\"` for the plain bindings"));
    };
    contract.write_c_bindings(world, &folder.join("bindings")).map_err(|error| damaged_wit(&error))?;

    let mut sources = Vec::new();
    for inner in ["."].into_iter().chain(uses_sdk.then_some("sdk")) {
        let entries = fs::read_dir(folder.join(inner)).into_iter().flatten().flatten();
        sources.extend(entries.map(|entry| Path::new(inner).join(entry.file_name())));
    }
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();
    compiler.args(["-O2", "-Wall", "-Wextra", "-Wl,--strip-debug", "-mexec-model=reactor", "-Ibindings"]).args(sources);
    tool::run(
        compiler
            .args([format!("bindings/{name}.c"), format!("bindings/{name}_component_type.o")])
            .arg("-o")
            .arg(output),
    )
}

/// A clang counts only if it has a libc for WASI, which most do not.
fn c_compiler(folder: &Path) -> Result<Command, Problem> {
    let sdk = std::env::var_os("WASI_SDK_PATH").map(|sdk| PathBuf::from(sdk).join("bin"));
    let with = |program: &Path, arguments: &[&str]| {
        let mut command = tool::command(program, folder);
        command.args(arguments);
        command
    };
    let clang = tool::find("clang", sdk.as_slice())
        .into_iter()
        .flat_map(|clang| ["--target=wasm32-wasip1", "--target=wasm32-wasi"].map(|target| (clang.clone(), target)));
    let links = |(clang, target): &(PathBuf, &str)| {
        let probe = [target, "-mexec-model=reactor", "-include", "stdlib.h", "-x", "c", "-", "-o", "-"];
        tool::ask(&mut with(clang, &probe)).is_some()
    };
    let clang = clang.into_iter().find(links).map(|(clang, target)| with(&clang, &[target]));
    let zig = || tool::find("zig", &[]).map(|zig| with(&zig, &["cc", "-target", "wasm32-wasi"]));
    clang.or_else(zig).ok_or_else(|| {
        Problem::failed("no C compiler for WebAssembly is installed").help(
            "install Zig from https://ziglang.org, or set WASI_SDK_PATH to a wasi-sdk, \
             or on Debian run `apt install clang lld wasi-libc libclang-rt-dev-wasm32`",
        )
    })
}
