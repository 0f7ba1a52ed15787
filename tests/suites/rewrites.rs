//! A rewrite of one field leaves the others as a peer would write them, whatever the schema.

use std::process::Command;

use wasm_router_tests::{Router, root};

fn agrees_with_the_peer(format: &str) {
    const CASES: usize = 100;
    for seed in 1..=3 {
        let mut peer = Command::new("python");
        peer.arg(root().join("tests/registry/random_rewrites.py")).args([
            format,
            &seed.to_string(),
            &CASES.to_string(),
        ]);
        let written = peer.output().unwrap();
        assert!(written.status.success(), "{}", String::from_utf8_lossy(&written.stderr));

        let finished = Router::new("test").file("random.test.yaml", written.stdout).run();

        let has_passed = finished.stdout.ends_with(&format!("\n{CASES} passed, 0 failed\n"));
        assert!(has_passed, "with the seed {seed}:\n{}{}", finished.stdout, finished.log);
    }
}

#[test]
fn avro_agrees_with_fastavro() {
    agrees_with_the_peer("avro");
}

#[test]
fn messagepack_agrees_with_pythons_msgpack() {
    agrees_with_the_peer("msgpack");
}
