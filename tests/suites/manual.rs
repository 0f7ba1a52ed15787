//! The manual's configs are valid, and its links lead somewhere. `tests/languages.rs` compiles its code.

use std::fs;

use wasm_router_tests::{Identity, Router, manual, module, root};

const SOME_DIGEST: &str = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
const JOB: &str = "input: {kafka: {brokers: 'a:1', topics: [a]}}\ntables: {customers: {topic: customers}}";

/// A folder with every file that the manual's configs name.
fn beside_their_files(line: &str) -> Router {
    let proto =
        "syntax = \"proto3\"; package shop; message Order { int64 id = 1; string email = 2; double total = 3; }";
    let wasm = fs::read(module("filter")).unwrap();
    let router = Router::new(line).file("order.proto", proto).file("customer.proto", "syntax = \"proto3\";");
    let router = router.file("ca.pem", Identity::authority().certificate_pem());
    router.file("order.schema.json", "{}").file("filter.wasm", wasm).file("router.yaml", JOB)
}

#[test]
fn every_config_is_one_that_the_router_takes() {
    let schema: serde_json::Value = Router::new("schema").run().succeeds().report();
    let inspected = Router::new("inspect @filter").run().succeeds().stdout;
    let digest = &inspected.split_once("sha256:").unwrap().1[..64];
    let mut refused = Vec::new();
    for block in manual::snippets("yaml") {
        let first = block.text.lines().find(|line| !line.starts_with('#')).unwrap().split(':').next().unwrap();
        let is_cases = block.text.lines().any(|line| line == "cases:");
        let router = match is_cases {
            true => beside_their_files("test it.yaml"),
            false if schema["properties"].get(first).is_some() => beside_their_files("lint it.yaml"),
            false => panic!("{} is not a whole config", block.place),
        };
        let names = block.text.split("${").skip(1).filter_map(|rest| rest.split_once('}')).map(|(name, _)| name);
        let variables = names.filter(|name| !name.contains(':'));
        let finished = variables
            .fold(router, |it, name| it.env(name, "http://a:1"))
            .file("it.yaml", block.text.replace(SOME_DIGEST, digest))
            .run();
        // Cases fail for want of their job, but a file that cannot be read has another status.
        if !matches!((finished.status, is_cases), (Some(0), _) | (Some(1), true)) {
            refused.push(format!("{}: {}{}", block.place, finished.stdout, finished.log));
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}

fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().chars().filter(|it| it.is_alphanumeric() || " _-".contains(*it));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in manual::pages().iter().map(|page| root().join(page)) {
        let text = fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_heading = |line: &str| line.starts_with('#') && anchor(line) == wanted;
            let has_heading = || fs::read_to_string(&target).unwrap().lines().any(is_heading);
            if !(link.starts_with("https://") || target.exists() && (wanted.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
