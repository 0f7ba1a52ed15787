//! A module that misbehaves costs the record that provoked it, and nothing else.

use std::net::TcpListener;

use serde_json::json;
use wasm_router_tests::{Audit, Broker, Record, Router, numbered};

const COUNT: u64 = 100_000;

const MISDEEDS: [(&str, &str, &str); 11] = [
    ("fail", "error", "failed on purpose"),
    ("panic", "trap", "panicked on purpose"),
    ("trap", "trap", "last words"),
    ("spin", "time_limit", "`limits.time`"),
    ("sleep", "time_limit", "`limits.time`"),
    ("recurse", "stack_limit", "`limits.stack`"),
    ("hoard", "memory_limit", "`limits.memory` (256MiB)"),
    ("huge", "size_limit", "`limits.record_size` (16MiB)"),
    ("multiply", "size_limit", "`limits.copies` (10000)"),
    ("bad-topic", "invalid_verdict", "is not a topic name"),
    ("bad-partition", "invalid_verdict", "is negative"),
];

fn order(action: &str) -> String {
    json!({"value": action, "headers": ["do", action]}).to_string()
}

#[test]
fn among_good_records_exactly_the_provoking_ones_are_dead_lettered() {
    let kafka = Broker::shared();
    let (source, copy, dead) = (kafka.topic("source", 3), kafka.topic("copy", 3), kafka.topic("dead", 1));
    let provoking = |action: &str| {
        Record::new([b"\xff\0", action.as_bytes()].concat()).key(action).header("do", action).partition(1)
    };
    let records = (0..COUNT).flat_map(|number| {
        let misdeed = MISDEEDS.get(number as usize / 9000).filter(|_| number % 9000 == 4567);
        [Some(numbered(number, 3)), misdeed.map(|(action, ..)| provoking(action))]
    });
    kafka.write(&source, records.flatten());

    let finished =
        Router::between(kafka, &source, &copy).with(&format!("--module @unruly --dead-letter {dead}")).run_to_end();

    assert!(!finished.counts([COUNT + 11, COUNT, 0, 11]).log.contains("counter before_trap"));
    assert_eq!(Audit::of(kafka, &copy, COUNT), Audit::CLEAN);
    let letters = kafka.read(&dead);
    assert_eq!(letters.len(), MISDEEDS.len());
    for (letter, (action, cause, error)) in letters.into_iter().zip(MISDEEDS) {
        assert!(
            letter.text_of("router.cause") == cause && letter.text_of("router.error").contains(error),
            "{letter:?}"
        );
        assert_eq!(
            Record { timestamp: provoking(action).timestamp, ..letter.without_headers("router.").partition(1) },
            provoking(action)
        );
    }
}

#[test]
fn under_stop_the_record_is_named_and_a_mended_module_resumes_exactly_there() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 3), kafka.topic("copy", 3));
    let record = |number| if number == 60_001 { numbered(number, 3).header("do", "trap") } else { numbered(number, 3) };
    kafka.write(&source, (0..COUNT).map(record));
    let router = Router::between(kafka, &source, &copy);

    for _ in 0..2 {
        router
            .with("--module @unruly")
            .run()
            .fails(1, &format!("stopped at `{source}` partition 1 offset 20000: trap in `route` of module `unruly`"));
        assert_eq!((kafka.committed(&source, &source)[1], kafka.ends(&copy)[1]), (Some(20_000), 20_000));
    }
    router.with("--module @filter").run_to_end();

    assert_eq!(Audit::of_some(kafka, &copy, COUNT, |_| true, |record| record.without_headers("do")), Audit::CLEAN);
}

#[test]
fn a_slow_module_gets_small_batches_and_keeps_its_state() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, vec![Record::new("v"); 600]);

    Router::between(kafka, &source, &copy).with("--module @unruly --set always=slow").run_to_end();

    let calls: Vec<u32> = kafka.read(&copy).iter().map(|record| record.text_of("call").parse().unwrap()).collect();
    assert_eq!(calls, (1..=600).collect::<Vec<_>>());
}

#[test]
fn a_record_that_passes_alone_on_a_fresh_instance_is_innocent() {
    let stdin: String = (0..2000).map(|number| format!("{number}\n")).collect();
    assert_eq!(Router::new("run --module @unruly --set always=age").pipe(&stdin).succeeds().stdout, stdin);
}

#[test]
fn limits_hold_in_configure_and_in_the_calls_that_only_observe() {
    let router = Router::new("run --module @unruly --limit time=300ms");
    for (action, limit) in
        [("spin", "limits.time"), ("sleep", "limits.time"), ("hoard", "limits.memory"), ("recurse", "limits.stack")]
    {
        router.with(&format!("--set in_configure={action}")).run().fails(2, limit);
        router
            .with(&format!("--set in_close={action}"))
            .pipe("v")
            .succeeds()
            .logs("`close` failed")
            .logs(limit)
            .counts([1, 1, 0, 0]);
        router
            .with(&format!("--set in_acknowledgement={action}"))
            .pipe("v\n".repeat(500))
            .succeeds()
            .logs(limit)
            .counts([500, 500, 0, 0]);
    }
    router
        .with("--limit memory=64KiB")
        .run()
        .fails(2, "fails as it starts: it needs more than `limits.memory` (64KiB)");
}

#[test]
fn a_modules_own_limits_replace_the_routers() {
    let config = format!(
        "limits: {{time: 1h}}\nmodules: [{{use: '{}', limits: {{time: 200ms}}}}]",
        wasm_router_tests::module("unruly")
    );
    Router::new("run --input-format records").config(&config).pipe(order("spin")).fails(1, "`limits.time` (200ms)");
}

#[test]
fn breaking_the_rules_of_batching_is_a_trap() {
    let finished =
        Router::new("run --module @miscounting --on-error discard").pipe("a\nb\nfew\nc\nfar\nd\n").succeeds();
    assert_eq!(
        finished.logs("it made 0 choices for 1 records").logs("a choice has no outcome").lines(),
        ["a", "b", "c", "d"]
    );
}

#[test]
fn a_module_gets_no_file_socket_or_variable() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();

    let got = Router::new("run --module @intruder").env("SECRET", "x").pipe(format!("{port}\n")).succeeds().records();

    let nothing = json!({
        "variables": 0, "arguments": 0, "working_directory": false, "directories": 0, "stdin": false,
        "tcp": false, "udp": false, "names": false, "clock": true, "random": 8,
    });
    assert_eq!(got, [nothing]);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn an_import_that_the_router_lacks_traps_only_when_it_is_called() {
    let finished = Router::new("run --module @foreign_import --input-format records")
        .pipe(r#"{"value":"a"} {"value":"b","key":"k"}"#);
    assert_eq!(finished.fails(1, "it called `test:guest/web`, which modules are not given").stdout, "a\n");
}

#[test]
fn a_modules_output_is_rate_limited_text_and_never_reaches_stdout() {
    let finished =
        Router::new("run --module @unruly --input-format records --limit log_rate=5").pipe(order("shout")).succeeds();

    assert_eq!(finished.stdout, "shout\n");
    assert!(
        finished.log.lines().count() < 20 && finished.log.lines().all(|line| line.starts_with("20")),
        "{}",
        finished.log
    );
    finished
        .logs("on stdout")
        .logs(r"line 0\nERROR forged \u{1b}[31m")
        .logs("log lines over `limits.log_rate` were dropped");
}
