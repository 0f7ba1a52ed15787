//! Modules are replaced while records flow.

use std::fs;
use std::os::unix::fs::symlink;

use sha2::{Digest, Sha256};
use wasm_router_tests::{Audit, Broker, Feeder, Router, Running, module, until, variant};

fn bytes(name: &str) -> Vec<u8> {
    fs::read(module(name)).unwrap()
}

pub fn await_version(running: &Running, version: u64) {
    until(&format!("version {version}"), || running.status()["version"] == version);
}

/// Sends one record on stdin, and returns the `version` header that it comes out with.
pub fn stamp(running: &mut Running) -> String {
    let before = running.stdout().lines().count();
    running.send("v\n");
    until("the record", || running.stdout().matches('\n').count() > before);
    let record: serde_json::Value = serde_json::from_str(running.stdout().lines().last().unwrap()).unwrap();
    record["headers"][0]["value"].as_str().unwrap_or("none").to_owned()
}

#[test]
fn fifty_reloads_under_load_lose_nothing_and_need_no_rebalance() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 4), kafka.topic("copy", 4));
    let router = Router::between(kafka, &source, &copy)
        .with("--module live.wasm --workers 2")
        .file("live.wasm", bytes("stamp_a"));
    let running = router.serve();
    until("both workers to have partitions", || running.log().matches("assigned").count() >= 2);
    let feeder = Feeder::start(kafka, &source, 10_000);
    let rebalances = running.metric("router_rebalances_total");
    let mappings = || {
        fs::read_to_string(format!("/proc/{}/maps", running.id()))
            .unwrap()
            .lines()
            .filter(|line| line.contains(" r-xp "))
            .count()
    };
    let code_at_start = mappings();

    for reload in 1..=50 {
        // Each has a digest of its own, so nothing that an earlier one left behind can be used again.
        fs::write(router.path("live.wasm"), variant(bytes(["stamp_a", "stamp_b"][reload % 2]), reload as u64)).unwrap();
        let version = reload + 1;
        until("every partition to change over", || {
            running.log().matches(&format!("version {version} takes over at")).count() == 4
        });
    }
    let count = feeder.finish();
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    assert_eq!(running.metric("router_rebalances_total"), rebalances);
    until("only the current version and its two fallbacks to keep their code", || mappings() <= code_at_start + 2);
    let log = running.stop().log;

    let mut changes = vec![(String::from("a"), 0, Vec::new()); 4];
    let audit = Audit::of_some(
        kafka,
        &copy,
        count,
        |_| true,
        |record| {
            let (last, offset, changes) = &mut changes[record.partition as usize];
            if record.text_of("version") != last {
                record.text_of("version").clone_into(last);
                changes.push(*offset);
            }
            *offset += 1;
            record.without_headers("version")
        },
    );
    assert_eq!(audit, Audit::CLEAN);
    for (partition, (.., changes)) in changes.iter().enumerate() {
        let marker = format!("takes over at `{source}` partition {partition} offset ");
        let logged: Vec<u64> = log.lines().filter_map(|line| line.split_once(&marker)?.1.parse().ok()).collect();
        assert_eq!((changes.len(), changes), (50, &logged));
    }
}

#[test]
fn every_way_of_replacing_a_file_is_noticed() {
    let router = Router::new("run --module data/m.wasm --output-format records");
    let path = |name| router.path(name);
    for (folder, name) in [("one", "stamp_a"), ("two", "stamp_a")] {
        fs::create_dir(path(folder)).unwrap();
        fs::write(path(folder).join("m.wasm"), bytes(name)).unwrap();
    }
    symlink("one", path("data")).unwrap();
    let mut running = router.serve();
    let mut expect = |version, header: &str| {
        await_version(&running, version);
        assert_eq!(stamp(&mut running), header);
    };
    expect(1, "a");

    fs::write(path("data/m.wasm"), bytes("stamp_b")).unwrap();
    expect(2, "b");

    fs::write(path("data/new"), bytes("stamp_a")).unwrap();
    fs::rename(path("data/new"), path("data/m.wasm")).unwrap();
    expect(3, "a");

    fs::remove_file(path("data/m.wasm")).unwrap();
    expect(3, "a");
    fs::write(path("data/m.wasm"), bytes("stamp_b")).unwrap();
    expect(4, "b");

    // As the kubelet updates a ConfigMap.
    symlink("two", path("data.new")).unwrap();
    fs::rename(path("data.new"), path("data")).unwrap();
    fs::remove_dir_all(path("one")).unwrap();
    expect(5, "a");
}

#[test]
fn without_watching_it_takes_sighup_or_a_post_and_the_new_digest_shows() {
    let router = Router::new("run --module m.wasm --output-format records --no-watch").file("m.wasm", bytes("stamp_a"));
    let mut running = router.serve();
    assert!(running.request("POST", "/reload").1.contains("unchanged"));

    fs::write(router.path("m.wasm"), bytes("stamp_b")).unwrap();
    assert_eq!(stamp(&mut running), "a");
    running.signal("HUP");
    await_version(&running, 2);

    let digest = format!("sha256:{:x}", Sha256::digest(bytes("stamp_b")));
    assert_eq!(
        (stamp(&mut running), &running.status()["modules"][0]["digest"]),
        ("b".to_owned(), &digest.as_str().into())
    );
    assert_eq!(
        running.metric(&format!(r#"router_module_info{{module="m",digest="{digest}"}}"#)),
        running.metric("router_module_info")
    );
    running.await_log(&digest[..19]);

    fs::write(router.path("m.wasm"), bytes("stamp_a")).unwrap();
    assert_eq!((running.request("POST", "/reload").0, stamp(&mut running)), (200, "a".to_owned()));
}

#[test]
fn the_modules_section_is_reloaded_and_the_rest_asks_for_a_restart() {
    let config = |name: &str, rest: &str| {
        format!("modules: [{{use: '{}', config: {{name: {name}}}}}]\n{rest}", module("tracer"))
    };
    let router = Router::new("run --output-format records").config(&config("one", "reload: {probation: 0}"));
    let mut running = router.serve();
    assert_eq!(stamp(&mut running), "one on-consume");

    fs::write(router.path("router.yaml"), config("two", "reload: {probation: 0}\ndrain_timeout: 5s")).unwrap();
    await_version(&running, 2);

    assert_eq!(stamp(&mut running), "two on-consume");
    running.await_log("the config's changes to `drain_timeout` need a restart");
    assert_eq!(running.status()["restart_needed"], serde_json::json!(["drain_timeout"]));

    fs::write(router.path("router.yaml"), "reload: {probation: 0}\nmodules:\n").unwrap();
    running.await_log("looks like a file cut short");
    assert_eq!(stamp(&mut running), "two on-consume");
}

#[test]
fn the_old_chain_gets_its_acknowledgements_and_is_then_closed() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
    let config = |name: &str| {
        format!(
            "modules: [{{use: '{}', config: {{name: {name}, quiet: true}}}}]\nreload: {{probation: 0}}",
            module("tracer")
        )
    };
    let router = Router::between(kafka, &source, &copy).with("-X linger.ms=300").config(&config("old"));
    let (running, feeder) = (router.serve(), Feeder::start(kafka, &source, 2000));
    kafka.await_records(&copy, 100);

    fs::write(router.path("router.yaml"), config("new")).unwrap();
    running.await_log("trace old close");
    feeder.finish();
    let log = running.stop().log;

    let closed = |name: &str| {
        let counts = log.split_once(&format!("trace {name} close sent=")).unwrap().1.split_once(" module=").unwrap().0;
        let (sent, acknowledged) = counts.split_once(" acknowledged=").unwrap();
        assert_eq!(sent, acknowledged, "{name}");
        sent.parse::<i64>().unwrap()
    };
    assert_eq!(closed("old") + closed("new"), kafka.total(&copy));
}
