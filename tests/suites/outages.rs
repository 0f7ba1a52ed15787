//! A destination that is down or gone is waited for, and nothing is committed past it.

use wasm_router_tests::{Audit, Broker, Record, Router, module, numbered, until};

fn across(input: &Broker, source: &str, output: &Broker, copy: &str, more: &str) -> Router {
    Router::between(input, source, copy)
        .config(&format!("output: {{kafka: {{brokers: '{}'}}}}\n{more}", output.address))
}

#[test]
fn an_unanswered_write_holds_the_commit_although_a_later_record_is_discarded() {
    let (input, output) = (Broker::shared(), Broker::start());
    let (source, copy) = (input.topic("source", 1), output.topic("copy", 1));
    let running = across(input, &source, &output, &copy, "").with("--module @obedient").serve();
    input.write(&source, ["zero", "one"].map(Record::new));
    until("the first commit", || input.committed(&source, &source) == [Some(2)]);

    output.freeze();
    input.write(&source, ["two", r#""discard""#].map(Record::new));
    running.await_log(&format!("writes to `{copy}` are waiting"));
    assert_eq!(running.metric("router_records_discarded_total"), 1.0);
    assert_eq!((input.committed(&source, &source), running.get("/readyz").0), (vec![Some(2)], 503));
    assert_eq!(running.get("/healthz").0, 200);

    output.thaw();
    until("the second commit", || input.committed(&source, &source) == [Some(4)]);
    assert_eq!(output.read_texts(&copy), ["zero", "one", "two"]);
    running.stop().logs("no longer waiting");
}

#[test]
fn a_full_router_stops_reading_keeps_its_partitions_and_then_catches_up_in_order() {
    const COUNT: u64 = 200_000;
    let (input, output) = (Broker::shared(), Broker::start());
    let (source, copy) = (input.topic("source", 3), output.topic("copy", 3));
    let router = across(input, &source, &output, &copy, "limits: {in_flight: 1MiB}");
    // With a module, the batches are held inflated.
    let router = router.with("--where partition>=0");
    let running =
        router.with("-X max.poll.interval.ms=4000 -X session.timeout.ms=4000 -X heartbeat.interval.ms=300").serve();

    output.freeze();
    input.write(&source, (0..COUNT).map(|number| numbered(number, 3)));
    // The warning comes after 5 s, which is longer than the poll interval.
    running.await_log("are waiting");
    let (read, held) = (running.metric("router_records_read_total"), running.metric("router_bytes_in_flight"));
    assert!((100.0..10_000.0).contains(&read), "it read {read} records");
    assert!((read * 100.0..f64::from(1 << 20)).contains(&held), "it holds {held} bytes for {read} records");
    assert!(running.metric("router_lag") > 0.0);

    output.thaw();
    until("the lag to reach 0", || input.lag(&source, &source) == 0);
    assert_eq!(running.metric("router_rebalances_total"), 1.0);
    assert_eq!(Audit::of(&output, &copy, COUNT), Audit::CLEAN);
}

#[test]
fn a_drain_that_cannot_finish_ends_at_its_timeout_or_at_a_second_signal() {
    let (input, output) = (Broker::shared(), Broker::start());
    for (timeout, is_impatient) in [("1s", false), ("1h", true)] {
        let (source, copy) = (input.topic("source", 1), output.topic("copy", 1));
        let running = across(input, &source, &output, &copy, &format!("drain_timeout: {timeout}")).serve();
        output.freeze();
        input.write(&source, [Record::new("stuck")]);
        until("the record to be read", || running.metric("router_records_read_total") == 1.0);

        running.signal("TERM");
        if is_impatient {
            running.await_log("a second signal exits at once");
            running.signal("TERM");
            assert_eq!(running.wait().counts([1, 0, 0, 0]).status, Some(1));
        } else {
            running.wait().fails(1, "gave up after `drain_timeout` (1s)").counts([1, 0, 0, 0]);
        }

        assert_eq!(input.lag(&source, &source), 1);
        output.thaw();
    }
}

#[test]
fn a_reload_completes_while_the_destination_is_down() {
    let (input, output) = (Broker::shared(), Broker::start());
    let (source, copy) = (input.topic("source", 1), output.topic("copy", 1));
    let router = across(input, &source, &output, &copy, "").with("--module live.wasm --no-watch");
    let install = |name| std::fs::copy(module(name), router.path("live.wasm")).unwrap();
    install("stamp_a");
    let running = router.serve();
    output.freeze();
    input.write(&source, [Record::new("before")]);
    until("the record to be read", || running.metric("router_records_read_total") == 1.0);

    install("stamp_b");
    assert_eq!(running.request("POST", "/reload").0, 200);
    input.write(&source, [Record::new("after")]);
    running.await_log(&format!("version 2 takes over at `{source}` partition 0 offset 1"));

    output.thaw();
    assert_eq!(
        output.await_records(&copy, 2),
        [Record::new("before").header("version", "a"), Record::new("after").header("version", "b")]
    );
}

#[test]
fn a_topic_that_goes_missing_is_an_outage_and_not_a_dead_letter() {
    let kafka = Broker::shared();
    let [source, copy, named, dead] = ["source", "copy", "named", "dead"].map(|stem| kafka.topic(stem, 1));
    let running = Router::between(kafka, &source, &copy)
        .with(&format!("--module @obedient --dead-letter {dead} -X topic.metadata.propagation.max.ms=1000"))
        .serve();
    let forward = |number: u32| Record::new(format!(r#"{{"forward":"{named}"}}"#)).key(number.to_string());
    kafka.write(&source, [forward(0)]);
    until("the first commit", || kafka.lag(&source, &source) == 0);

    kafka.delete(&named);
    kafka.write(&source, (1..100).map(forward));
    running.await_log(&format!("writes to `{named}` are waiting"));
    until("the router to say why", || {
        running.get("/readyz")
            == (503, format!("writes to `{named}` are waiting: the topic `{named}` does not exist\n"))
    });
    assert_eq!(kafka.committed(&source, &source), [Some(1)]);

    kafka.create(&named, 1, &[]);
    assert_eq!(kafka.await_records(&named, 99), (1..100).map(forward).collect::<Vec<_>>());
    running.stop().counts([100, 100, 0, 0]);
}

#[test]
fn dead_letters_stay_on_the_inputs_cluster_unless_told_otherwise() {
    let (input, output) = (Broker::shared(), Broker::start());
    for (setting, holder) in [("", input), (", cluster: output", &output)] {
        let (source, copy, dead) = (input.topic("source", 1), output.topic("copy", 1), holder.topic("dead", 1));
        input.write(&source, [Record::new("not json")]);

        across(input, &source, &output, &copy, &format!("dead_letter: {{topic: {dead}{setting}}}"))
            .with("--module @filter")
            .run_to_end();

        assert_eq!(holder.read_texts(&dead), ["not json"]);
    }
}
