//! `cargo install` gives a router that needs nothing from the checkout, and no WebAssembly toolchain.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use wasm_router_tests::{Router, root};

const LIBRARIES: [&str; 9] = [
    "wasm-router-config",
    "wasm-router-core",
    "wasm-router-kafka",
    "wasm-router-protocol",
    "wasm-router-records",
    "wasm-router-sandbox",
    "wasm-router-sdk",
    "wasm-router-security",
    "wasm-router-stdio",
];

/// The workspace's dev profile, which a packaged crate does not carry. With it, the dependencies
/// that are already compiled serve again.
fn profile() -> String {
    let manifest = std::fs::read_to_string(root().join("Cargo.toml")).unwrap();
    manifest[manifest.find("[profile.dev]").unwrap()..manifest.find("[profile.guest]").unwrap()].to_owned()
}

/// Returns its stderr.
fn run(folder: &Path, script: &str) -> String {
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
        .env("PROFILE", profile())
        .env("LIBRARIES", LIBRARIES.join(" "))
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{script}\n{log}");
    log
}

#[test]
fn the_demo_runs_when_installed_from_git_and_from_the_package() {
    let folder = TempDir::new().unwrap();
    // A repository of the files as they are now, so that uncommitted work is tested too.
    let log = run(
        folder.path(),
        r#"
        mkdir repository
        (cd "$CHECKOUT" && git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T -) | tar -x -C repository
        cd repository
        git init --quiet && git add --all && git -c user.name=test -c user.email=test@localhost commit --quiet --message test
        libraries=()
        for name in $LIBRARIES; do libraries+=(--package "$name"); done
        cargo package --quiet --locked --no-verify --package wasm-router "${libraries[@]}" --target-dir ../packaged
        cd ..
        mkdir unpacked
        for package in packaged/package/*.crate; do tar -xf "$package" -C unpacked; done
        # The libraries come from their packages, in the place of a registry that has them.
        printf '%s\n[patch.crates-io]\n' "$PROFILE" >profile.toml
        for name in $LIBRARIES; do echo "$name.path = '$(echo "$PWD/unpacked/$name"-[0-9]*)'" >>profile.toml; done
        program=$(echo unpacked/wasm-router-[0-9]*)
        awk '/^name = /{ours = /"wasm-router-/} !(ours && /^(source|checksum) = /)' "$program/Cargo.lock" >lock
        mv lock "$program/Cargo.lock"
        options=(--color never --locked --debug --target-dir "$CHECKOUT/target")
        # Cargo goes by no file's time in a git checkout or a package. So it would take the workspace's router for
        # the first, but for another profile, and the last test's for both, but for this.
        trap 'find "$CHECKOUT/target/debug/.fingerprint" -maxdepth 1 -name "wasm-router-*" -newer profile.toml -exec rm -r {} +' EXIT
        for name in wasm-router $LIBRARIES; do echo "profile.dev.package.$name.debug = false"; done >other-profile.toml
        cargo install "${options[@]}" --root from-git --config other-profile.toml --git "file://$PWD/repository" wasm-router
        cargo install "${options[@]}" --root from-package --config profile.toml --path "$program"
        rm -rf repository packaged unpacked
        "#,
    );

    // One feature that only another crate of the workspace turns on is enough to add minutes.
    let mut compiled: Vec<_> =
        log.lines().filter_map(|line| line.trim().strip_prefix("Compiling ")?.split(' ').next()).collect();
    compiled.sort_unstable();
    let ours: Vec<_> = ["wasm-router"].into_iter().chain(LIBRARIES).flat_map(|name| [name; 2]).collect();
    assert_eq!(compiled, ours, "the router alone has other dependencies than in the workspace");
    for origin in ["from-git", "from-package"] {
        let installed = Router::new("demo").program(&folder.path().join(origin).join("bin/router"));
        assert!(installed.run().succeeds().counts([7, 6, 1, 1]).stdout.contains("trades-nasdaq/1"));
    }
}
