//! `input.kafka.delay` and `max_rate`. A copy's topic stamps it with the broker's time, which says when it was written.

use std::time::UNIX_EPOCH;

use wasm_router_tests::{Audit, Broker, Record, Router, Writer, numbered, root, until};

const APPEND_TIME: [(&str, &str); 1] = [("message.timestamp.type", "LogAppendTime")];
/// Kafka 4 refuses a timestamp that is over an hour ahead.
const FUTURE_MS: i64 = 3_000_000;

fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn delayed(kafka: &Broker, source: &str, copy: &str, delay: &str) -> Router {
    Router::between(kafka, source, copy).config(&format!("input: {{kafka: {{delay: {delay}}}}}"))
}

fn no_record_is_early(flags: &str) {
    const DELAY_MS: i64 = 3000;
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 2), kafka.topic_with("copy", 2, &APPEND_TIME));
    let running = delayed(kafka, &source, &copy, "3s").with(flags).serve();
    let start = now_ms();
    // They share batches, in which one that is due lies both before and behind one that is not.
    let times = (0..400).map(|number| start - 2 * DELAY_MS + 15 * number - 1000 * (number % 2));
    let stamped = times.map(|time| Record::new(time.to_string()).at(time));
    kafka.write(&source, stamped);
    // These take so many fetches that the test would time out if each began a delay of its own.
    let ahead = Record::new(start.to_string()).header("padding", [0; 4000]).partition(1).at(start + FUTURE_MS);
    let writer = Writer::new(&kafka.address, &[("batch.num.messages", "10"), ("compression.type", "none")]);
    (0..2500).for_each(|_| writer.send(&source, &ahead));
    writer.flush();

    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    running.stop();

    let copies = kafka.read(&copy);
    let values = |records: &[Record]| records.iter().map(|it| (it.partition, it.text().to_owned())).collect::<Vec<_>>();
    assert_eq!(values(&copies), values(&kafka.read(&source)));
    for copy in copies {
        assert!(copy.timestamp >= Some(copy.text().parse::<i64>().unwrap() + DELAY_MS), "{copy:?} is early");
    }
}

#[test]
fn a_delayed_record_is_never_early() {
    no_record_is_early("");
}

#[test]
fn a_delayed_record_is_never_early_exactly_once() {
    no_record_is_early("--exactly-once");
}

#[test]
fn a_delayed_record_is_never_early_on_librdkafka() {
    no_record_is_early("--data-path librdkafka");
}

#[test]
fn a_million_waiting_records_take_little_memory_and_hold_up_neither_the_group_nor_another_partition() {
    const WAITING: u64 = 1_000_000;
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 21), kafka.topic("copy", 21));
    let time = now_ms();
    kafka.write(
        &source,
        (0..WAITING).map(|number| Record::new(number.to_string()).partition(1 + number as i32 % 20).at(time)),
    );
    let router = delayed(kafka, &source, &copy, "1h").with("-X session.timeout.ms=10000 -X max.poll.interval.ms=10000");
    let running = router.with("--limit in_flight=16MiB").serve();
    until("twenty partitions to wait", || running.metric("router_partitions_delayed") == 20.0);

    let (paused_at, mut due, mut most_held) = (now_ms(), 0, 0.0_f64);
    until("more than `max.poll.interval.ms` to pass", || {
        kafka.write(&source, [Record::new("due")]);
        due += 1;
        until("the record that is due", || kafka.committed(&source, &source)[0] == Some(due));
        most_held = most_held.max(running.metric("router_bytes_in_flight"));
        now_ms() > paused_at + 12_000
    });

    assert!((1.0..f64::from(4 << 20)).contains(&most_held), "it held {most_held} bytes");
    assert_eq!((running.metric("router_rebalances_total"), running.get("/readyz").0), (1.0, 200));
    running.stop().counts([due as u64, due as u64, 0, 0]);
    assert!(kafka.committed(&source, &source)[1..].iter().all(|offset| *offset <= Some(0)));
}

#[test]
fn workers_share_one_rate() {
    const COUNT: u64 = 4000;
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 4), kafka.topic("copy", 4));
    kafka.write(&source, (0..COUNT).map(|number| numbered(number, 4)));
    let running = Router::between(kafka, &source, &copy).with("--max-rate 300 --workers 2").serve();

    let (start, first) = (now_ms(), running.metric("router_records_read_total"));
    until("every record", || {
        let (read, elapsed_ms) = (running.metric("router_records_read_total"), now_ms() - start);
        // Each worker may have a turn of six records in hand, and another on its way.
        assert!(read - first <= 0.3 * elapsed_ms as f64 + 30.0, "{read} records after {first}, in {elapsed_ms} ms");
        read >= COUNT as f64
    });
    running.stop();

    assert_eq!(Audit::of_some(kafka, &copy, COUNT, |_| true, |record| record), Audit::CLEAN);
}

#[test]
fn the_retry_ladder_brings_a_failed_order_back_twice_and_then_gives_up() {
    let kafka = Broker::shared();
    for topic in ["orders-failed", "orders-retry-1m", "orders-retry-10m", "orders-dead"] {
        kafka.create(topic, 1, &[]);
    }
    let orders = kafka.topic_with("orders", 1, &APPEND_TIME);
    let run = |file: &str| {
        let config = root().join("examples/retry-ladder").join(file);
        Router::new("run").arg(config.to_str().unwrap()).env("KAFKA_BROKERS", &kafka.address)
    };
    let mut order = Record::new("order").key("7");

    for (rung, retries) in [("orders-retry-1m", "1"), ("orders-retry-10m", "2")] {
        let failed_at = now_ms();
        kafka.write("orders-failed", [order]);
        run("router.yaml").run_to_end().counts([1, 1, 0, 0]);
        run("rung.yaml").env("DELAY", "4s").with(&format!("--from {rung} --to {orders}")).run_to_end();

        order = kafka.read(&orders).pop().unwrap();
        assert_eq!((order.text(), order.text_of("retries")), ("order", retries));
        assert!(order.timestamp >= Some(failed_at + 4000));
    }
    kafka.write("orders-failed", [order]);
    run("router.yaml").run_to_end().counts([1, 0, 0, 1]);
}
