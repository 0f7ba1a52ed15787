//! Nothing beside the records holds them up, and nothing costs more than its size warrants.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::json;
use wasm_router_tests::{Broker, Record, Router, eventually, signal, until};

/// A batch logs 100,000 lines in one call, which on a busy machine takes longer than a module is given.
const SHOUTING: &str = "--module @unruly --set always=shout --limit log_rate=1000000 --limit time=10m";

struct KilledWhenDropped(Child);

impl Drop for KilledWhenDropped {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_log_that_nobody_reads_loses_lines_and_holds_up_neither_records_nor_a_stop() {
    let router = Router::new("run --admin 127.0.0.1:0").with(SHOUTING);
    let out = File::create(router.path("out")).unwrap();
    let child = router.command().stdin(Stdio::piped()).stdout(out).stderr(Stdio::piped()).spawn().unwrap();
    let KilledWhenDropped(child) = &mut KilledWhenDropped(child);
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let address = log.find_map(|line| Some(line.unwrap().split_once("is at http://")?.1.to_owned())).unwrap();

    child.stdin.as_mut().unwrap().write_all("v\n".repeat(100).as_bytes()).unwrap();
    until("the records", || fs::read_to_string(router.path("out")).unwrap().lines().count() == 100);

    let (mut admin, mut metrics) = (TcpStream::connect(address).unwrap(), String::new());
    admin.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").and_then(|()| admin.read_to_string(&mut metrics)).unwrap();
    let dropped = metrics.lines().find_map(|line| line.strip_prefix("router_log_lines_dropped_total ")).unwrap();
    assert!(dropped.parse::<u64>().unwrap() > 0);
    assert!(signal(child.id(), "TERM"));
    assert_eq!(eventually("it to exit", || child.try_wait().unwrap()).code(), Some(0));
}

#[test]
fn a_run_to_the_end_ends_although_nobody_reads_its_log() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, vec![Record::new("v"); 100]);
    let router = Router::between(kafka, &source, &copy).with("--stop-at-end").with(SHOUTING);

    let KilledWhenDropped(child) = &mut KilledWhenDropped(router.command().stderr(Stdio::piped()).spawn().unwrap());

    assert_eq!(eventually("it to exit", || child.try_wait().unwrap()).code(), Some(0));
    assert_eq!(kafka.total(&copy), 100);
}

#[test]
fn a_record_that_was_cut_short_is_reported_while_stdin_stays_open() {
    let mut running = Router::new("run --input-format records").spawn();
    running.send("{\"value\":\"cut\"\n{\"value\":\"whole\"}\n");
    until("it to exit", || running.has_exited());
    running.wait().fails(1, "stdin:1");
}

#[test]
fn idle_connections_to_the_admin_port_are_few_and_are_closed() {
    let running = Router::new("run").serve();
    let address = running.await_log("the admin server is at http://");
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", running.id())).unwrap().count();
    let before = descriptors();

    // This process shares its descriptors with the other tests.
    let mut idle: Vec<_> = (0..300).map(|_| TcpStream::connect(&address).unwrap()).collect();
    idle.last_mut().unwrap().write_all(b"GET /metrics HTTP/1.1\r\nHost: half").unwrap();

    assert_eq!(running.get("/healthz").0, 200);
    assert!(descriptors() <= before + 70, "{} after {before}", descriptors());
    until("every one to be closed", || descriptors() <= before);
}

/// With a copy of the value for each item, this would meet the module's time limit.
#[test]
fn a_macro_that_reads_the_value_takes_a_long_list() {
    let items: Vec<_> = (0..30_000).map(|n| json!({"n": n})).collect();
    let value = json!({"max": 30_000, "items": items});
    Router::new("run --where").arg("value.items.all(i, i.n < value.max)").pipe(value.to_string()).counts([1, 1, 0, 0]);
}

/// With a copy of the list for each item, this would too.
#[test]
fn a_split_that_removes_its_list_takes_a_long_one() {
    let value = json!({"id": 1, "items": (0..9000).map(|n| json!({"n": n, "of": [n, n]})).collect::<Vec<_>>()});
    let config = "modules: [{use: 'builtin:map', config: {for_each: value.items, set: {n: item.n}, remove: items}}]";
    let finished = Router::new("run").config(config).pipe(value.to_string()).counts([1, 9000, 0, 0]);
    assert_eq!(finished.lines()[8999], r#"{"id":1,"n":8999}"#);
}

/// Parsing the record again for each line would outlast the wait for the router.
#[test]
fn a_record_may_hold_many_blank_lines() {
    let record = format!("{{\"key\":\"k\",{}\"value\":\"v\"}}\n", "\n".repeat(1_000_000));
    assert_eq!(Router::new("run --input-format records").pipe(record).succeeds().stdout, "v\n");
}

#[test]
fn too_deep_an_expression_is_refused_in_one_line() {
    let nested = |open: &str, close: &str| format!("{}true{}", open.repeat(500), close.repeat(500));
    for expression in [nested("(", ")"), nested("[", "][0]"), nested("true ? true : ", ""), nested("", " == true")] {
        let log = Router::new("run --where").arg(&expression).run().fails(2, "nested").log;
        assert!(log.len() < 1000, "{log}");
    }
}
