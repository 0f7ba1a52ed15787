//! A rewrite of one field leaves the others as a peer would write them, whatever the schema.

use std::process::Command;

use wasm_router_tests::{Router, root};

fn agrees_with_the_peer(script: &str, arguments: &[&str]) {
    const CASES: usize = 100;
    for seed in 1..=3 {
        let mut peer = Command::new("python");
        peer.arg(root().join("tests/registry").join(script))
            .args(arguments)
            .args([seed, CASES].map(|it| it.to_string()));
        let written = peer.output().unwrap();
        assert!(written.status.success(), "{}", String::from_utf8_lossy(&written.stderr));

        let finished = Router::new("test").file("random.test.yaml", written.stdout).run();

        let has_passed = finished.stdout.ends_with(&format!("\n{CASES} passed, 0 failed\n"));
        assert!(has_passed, "with the seed {seed}:\n{}{}", finished.stdout, finished.log);
    }
}

#[test]
fn avro_agrees_with_fastavro() {
    agrees_with_the_peer("random_rewrites.py", &["avro"]);
}

#[test]
fn messagepack_agrees_with_pythons_msgpack() {
    agrees_with_the_peer("random_rewrites.py", &["msgpack"]);
}

#[test]
fn protobuf_agrees_with_googles_runtime() {
    agrees_with_the_peer("random_messages.py", &[]);
}
