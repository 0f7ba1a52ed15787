//! A bad version never takes over.

use std::fs;

use wasm_router_tests::{Audit, Broker, Feeder, Router, Running, module, numbered, until};

use crate::reload::{await_version, stamp};

fn chain(name: &str, config: &str) -> String {
    format!("modules: [{{use: '{}', config: {{{config}}}}}]\n", module(name))
}

fn await_outcome(running: &Running, outcome: &str, count: f64) {
    until(outcome, || running.metric(&format!(r#"router_reloads_total{{result="{outcome}"}}"#)) == count);
    assert_eq!(running.status()["last_reload"]["result"], outcome);
}

#[test]
fn a_truncated_file_a_failing_configure_and_a_trapping_version_leave_the_old_one_running() {
    let kafka = Broker::shared();
    let (source, copy, dead) = (kafka.topic("source", 4), kafka.topic("copy", 4), kafka.topic("dead", 1));
    let good = fs::read(module("stamp_a")).unwrap();
    let router = Router::between(kafka, &source, &copy)
        .with(&format!("--dead-letter {dead} --workers 2"))
        .file("live.wasm", &good)
        .config("modules: [{use: live.wasm}]");
    let (running, feeder) = (router.serve(), Feeder::start(kafka, &source, 5000));
    let save = |name, content: &[u8]| {
        fs::write(router.path("saving"), content).unwrap();
        fs::rename(router.path("saving"), router.path(name)).unwrap();
    };

    save("live.wasm", &good[..good.len() / 2]);
    await_outcome(&running, "refused", 1.0);
    save("router.yaml", chain("unruly", "in_configure: fail").as_bytes());
    await_outcome(&running, "refused", 2.0);
    save("router.yaml", chain("tracer", "name: A, declare: no-such-topic").as_bytes());
    await_outcome(&running, "refused", 3.0);
    for (count, action) in (1..).zip(["panic", "spin", "bad-topic"]) {
        save("router.yaml", chain("unruly", &format!("always: {action}")).as_bytes());
        await_outcome(&running, "rolled_back", f64::from(count));
        assert_eq!(running.status()["version"], 1);
    }

    let (status, reply) = running.request("POST", "/reload");
    assert!(status == 422 && reply.contains("not tried again until it changes"), "{reply}");
    let count = feeder.finish();
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    running.stop().logs("rolled back to version 1").logs("panicked on purpose").counts([count, count, 0, 0]);
    let audit = Audit::of_some(
        kafka,
        &copy,
        count,
        |_| true,
        |record| {
            assert_eq!(record.text_of("version"), "a");
            record.without_headers("version")
        },
    );
    assert_eq!((audit, kafka.total(&dead)), (Audit::CLEAN, 0));
}

/// A router on stdin that has just gone from `old` to `new`.
fn upgraded(old: &str, new: &str, probation: u32) -> (Router, Running) {
    let config = |chain| format!("{chain}reload: {{probation: {probation}}}");
    let router =
        Router::new("run --input-format records --output-format records --dead-letter dead").config(&config(old));
    let running = router.serve();
    fs::write(router.path("router.yaml"), config(new)).unwrap();
    await_version(&running, 2);
    (router, running)
}

/// Sends a record for each action, and returns the topic that each lands in.
fn landings(running: &mut Running, actions: &[&str]) -> Vec<String> {
    let before = running.stdout().lines().count();
    running.send(
        &actions
            .iter()
            .map(|action| format!("{{\"value\":\"v\",\"headers\":[\"do\",\"{action}\"]}}\n"))
            .collect::<String>(),
    );
    until("the records", || running.stdout().matches('\n').count() == before + actions.len());
    let topic = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["topic"].as_str().unwrap().to_owned();
    running.stdout().lines().skip(before).map(topic).collect()
}

#[test]
fn a_stricter_version_can_ship() {
    let (_router, mut running) = upgraded(&chain("stamp_a", ""), &chain("unruly", ""), 1000);
    assert_eq!(landings(&mut running, &["fail", "dead-letter", "nothing"]), ["dead", "dead", "stdin"]);
    assert_eq!(
        (&running.status()["version"], &running.status()["probation"]["records_left"]),
        (&2.into(), &997.into())
    );
}

#[test]
fn a_record_that_the_old_version_fails_too_does_not_roll_back() {
    let (_router, mut running) = upgraded(&chain("unruly", ""), &chain("unruly", "in_close: nothing"), 1000);
    assert_eq!(landings(&mut running, &["nothing", "nothing", "trap", "nothing"]), ["stdin", "stdin", "dead", "stdin"]);
    assert_eq!(running.status()["version"], 2);
}

#[test]
fn probation_covers_exactly_its_records() {
    for (probation, landing, version) in [(0, "dead", 2), (7, "dead", 2), (8, "stdin", 1)] {
        let (_router, mut running) = upgraded(&chain("stamp_a", ""), &chain("unruly", ""), probation);
        let actions = ["", "", "", "", "", "", "", "trap", ""];
        assert_eq!(landings(&mut running, &actions)[7], landing, "with a probation of {probation}");
        assert_eq!(running.status()["version"], version);
    }
}

#[test]
fn two_bad_versions_in_a_row_fall_back_to_the_last_that_ran() {
    let router = Router::new("run --output-format records").config(&chain("stamp_a", ""));
    let mut running = router.serve();
    for (version, action) in [(2, "trap"), (3, "panic")] {
        fs::write(router.path("router.yaml"), chain("unruly", &format!("always: {action}"))).unwrap();
        await_version(&running, version);
    }

    assert_eq!(stamp(&mut running), "a");

    fs::write(router.path("router.yaml"), chain("stamp_b", "")).unwrap();
    await_version(&running, 4);
    assert_eq!(stamp(&mut running), "b");
}

#[test]
fn a_version_that_is_fallen_back_to_is_still_on_its_own_probation() {
    let (router, mut running) = upgraded(&chain("stamp_a", ""), &chain("unruly", ""), 1000);
    assert_eq!(landings(&mut running, &["nothing"]), ["stdin"]);
    fs::write(router.path("router.yaml"), chain("unruly", "always: trap") + "reload: {probation: 1000}").unwrap();
    await_version(&running, 3);

    running.send("{\"value\":\"v\"}\n");
    await_version(&running, 2);
    until("the record", || running.stdout().lines().count() == 2);

    assert_eq!(landings(&mut running, &["trap"]), ["stdin"]);
    assert_eq!(running.status()["version"], 1);
}

#[test]
fn under_a_backlog_a_version_that_errs_on_every_record_is_rolled_back_after_a_few() {
    const RECORDS: u64 = 50_000;
    let kafka = Broker::shared();
    let (source, copy, dead) = (kafka.topic("source", 4), kafka.topic("copy", 4), kafka.topic("dead", 1));
    let router = Router::between(kafka, &source, &copy).with(&format!("--dead-letter {dead} --workers 4"));
    let router = router.config(&chain("unruly", ""));
    let running = router.serve();
    fs::write(router.path("router.yaml"), chain("unruly", "always: fail")).unwrap();
    await_version(&running, 2);

    running.signal("STOP");
    kafka.write(&source, (0..RECORDS).map(|number| numbered(number, 4)));
    running.signal("CONT");

    await_outcome(&running, "rolled_back", 1.0);
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    let letters = kafka.total(&dead) as u64;
    assert!(letters <= 20, "{letters}");
    running.stop().logs("failed on purpose").counts([RECORDS, RECORDS - letters, 0, letters]);
}

#[test]
fn under_a_trickle_a_version_that_errs_on_every_record_is_rolled_back_after_ten() {
    let (_router, mut running) = upgraded(&chain("stamp_a", ""), &chain("unruly", "always: fail"), 1000);

    let landed: Vec<_> = (0..25).flat_map(|_| landings(&mut running, &["fail"])).collect();

    assert_eq!(landed, [vec!["dead"; 10], vec!["stdin"; 15]].concat());
    await_outcome(&running, "rolled_back", 1.0);
}

#[test]
fn a_version_that_dead_letters_every_record_on_purpose_stays() {
    let (_router, mut running) = upgraded(&chain("stamp_a", ""), &chain("unruly", ""), 100);
    assert_eq!(landings(&mut running, &["dead-letter"; 150]), ["dead"; 150]);
    running.await_log("has passed its probation");
}

#[test]
fn errors_that_the_old_version_makes_too_or_that_the_config_allows_do_not_roll_back() {
    let (_router, mut running) = upgraded(&chain("unruly", ""), &chain("unruly", "in_close: nothing"), 100);
    assert_eq!(landings(&mut running, &["fail"; 100]), ["dead"; 100]);
    running.await_log("has passed its probation");

    let config = |name| chain(name, "") + "reload: {probation: 100, max_error_rate: 1}";
    let router =
        Router::new("run --input-format records --output-format records --dead-letter dead").config(&config("stamp_a"));
    let mut running = router.serve();
    fs::write(router.path("router.yaml"), config("unruly")).unwrap();
    await_version(&running, 2);
    assert_eq!(landings(&mut running, &["fail"; 100]), ["dead"; 100]);
    running.await_log("has passed its probation");
}

#[test]
fn an_error_that_would_stop_the_router_rolls_back_at_once() {
    let router = Router::new("run --output-format records").config(&chain("stamp_a", ""));
    let mut running = router.serve();
    fs::write(router.path("router.yaml"), chain("unruly", "always: fail")).unwrap();
    await_version(&running, 2);

    assert_eq!(stamp(&mut running), "a");
}

#[test]
fn a_failure_that_the_old_version_keeps_excuses_no_dead_letter() {
    let failing = |policy| {
        format!("{{name: {policy}, use: '{}', on_error: {policy}, config: {{always: fail}}}}", module("unruly"))
    };
    let (old, new) = (failing("keep"), [failing("keep"), failing("dead_letter")].join(", "));
    let (_router, mut running) = upgraded(&format!("modules: [{old}]\n"), &format!("modules: [{new}]\n"), 1000);

    let landed: Vec<_> = (0..25).flat_map(|_| landings(&mut running, &["fail"])).collect();

    assert_eq!(landed, [vec!["dead"; 10], vec!["stdin"; 15]].concat());
}

#[test]
fn a_module_whose_wit_crashes_the_encoder_is_refused_and_the_old_one_runs_on() {
    // Its WIT exports a component type with nothing in it.
    let broken = b"\0asm\x01\0\0\0\0\x40\x0ecomponent-type\0asm\x0d\0\x01\0\0\x19\x16wit-component-encoding\x04\0\
        \x07\x03\x01\x41\0\x0b\x07\x01\0\x01w\x03\0\0";
    let router =
        Router::new("run --output-format records --module m.wasm").file("m.wasm", fs::read(module("stamp_a")).unwrap());
    let mut running = router.serve();

    fs::write(router.path("m.wasm"), broken).unwrap();

    running.await_log("its WIT is damaged");
    assert_eq!(stamp(&mut running), "a");
}

#[test]
fn round_robin_skips_no_partition_during_probation() {
    let kafka = Broker::shared();
    let copy = kafka.topic("copy", 2);
    let router = Router::new(&format!("run --brokers {} --to {copy} --partitioner round_robin", kafka.address))
        .config(&chain("stamp_a", ""));
    let mut running = router.serve();
    fs::write(router.path("router.yaml"), chain("stamp_b", "")).unwrap();
    await_version(&running, 2);

    for sent in 1..=4 {
        running.send("v\n");
        kafka.await_records(&copy, sent);
    }

    assert_eq!(kafka.ends(&copy), [2, 2]);
}
