//! `cargo install` gives a router that needs nothing from the checkout, and no WebAssembly toolchain.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use wasm_router_tests::{Router, root};

/// The workspace's dev profile, which a packaged crate does not carry. With it, the dependencies
/// that are already compiled serve again.
const PROFILE: &str = r#"
[profile.dev]
opt-level = 1
debug = "line-tables-only"
[profile.dev.package."*"]
opt-level = 2
debug = false
debug-assertions = false
overflow-checks = false
"#;

fn run(folder: &Path, script: &str) {
    let mut shell = Command::new("bash");
    // What cargo sets for a test would make the build scripts of the dependencies run again.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_") && name != "CARGO_HOME" && !name.starts_with("CARGO_HTTP"))
    {
        shell.env_remove(name);
    }
    let output = shell
        .args(["-euo", "pipefail", "-c", script])
        .current_dir(folder)
        .env("CHECKOUT", root())
        .env("PROFILE", PROFILE)
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_demo_runs_when_installed_from_git_and_from_the_package() {
    let folder = TempDir::new().unwrap();
    // A repository of the files as they are now, so that uncommitted work is tested too.
    run(
        folder.path(),
        r#"
        mkdir repository
        (cd "$CHECKOUT" && git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T -) | tar -x -C repository
        cd repository
        git init --quiet && git add --all && git -c user.name=test -c user.email=test@localhost commit --quiet --message test
        cargo package --quiet --locked --no-verify --package wasm-router --target-dir ../packaged
        cd ..
        tar -xf packaged/package/wasm-router-*.crate
        echo "$PROFILE" >profile.toml
        options=(--quiet --locked --debug --target-dir "$CHECKOUT/target")
        cargo install "${options[@]}" --root from-git --git "file://$PWD/repository" wasm-router
        cargo install "${options[@]}" --root from-package --config profile.toml --path wasm-router-*/
        rm -rf repository packaged wasm-router-*/
        "#,
    );

    for origin in ["from-git", "from-package"] {
        let installed = Router::new("demo").program(&folder.path().join(origin).join("bin/router"));
        assert!(installed.run().succeeds().counts([7, 6, 1, 1]).stdout.contains("trades-nasdaq/1"));
    }
}
