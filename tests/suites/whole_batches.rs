//! The router's own client does no work that a batch does not need, and stays within its limits.

use std::fs;
use std::time::Duration;

use wasm_router_tests::{Audit, Broker, Feeder, Record, Relay, Router, Writer, java, numbered, until};

/// The codec and the compressed records of each batch in the first partition.
fn stored(kafka: &Broker, topic: &str) -> Vec<(u8, Vec<u8>)> {
    let (log, mut batches) = (fs::read(kafka.segment(topic, 0)).unwrap(), Vec::new());
    let mut rest = &log[..];
    while let Some(length) = rest.get(8..12) {
        let batch = rest.split_off(..12 + u32::from_be_bytes(length.try_into().unwrap()) as usize).unwrap();
        batches.push((batch[22] & 7, batch[61..].to_vec()));
    }
    batches
}

fn write_batches(kafka: &Broker, topic: &str, codec: &str, numbers: std::ops::Range<u64>, each: usize) {
    let settings = [("compression.type", codec), ("linger.ms", "60000"), ("batch.num.messages", &each.to_string())];
    let writer = Writer::new(&kafka.address, &settings);
    numbers.for_each(|number| writer.send(topic, &numbered(number, 1)));
    writer.flush();
}

#[test]
fn a_large_unchanged_batch_keeps_its_compressed_bytes_and_small_ones_are_merged() {
    let kafka = Broker::start();
    let (large, mixed, small) = (kafka.topic("large", 1), kafka.topic("mixed", 1), kafka.topic("small", 1));
    write_batches(&kafka, &large, "lz4", 0..40_000, 2000);
    for (codec, first) in ["gzip", "zstd", "none", "snappy"].into_iter().zip((0..).step_by(2000)) {
        write_batches(&kafka, &mixed, codec, first..first + 2000, 2000);
    }
    write_batches(&kafka, &small, "lz4", 0..1000, 1);
    let route = |source: &str, flags: &str, codec: &str| {
        let copy = kafka.topic("copy", 1);
        let line = format!("run --brokers {} --from {source} --to {copy} --group {copy} {flags}", kafka.address);
        Router::new(&line).config(&format!("output: {{kafka: {{compression: {codec}}}}}")).run_to_end();
        stored(&kafka, &copy)
    };
    let codecs = |batches: Vec<(u8, Vec<u8>)>| batches.into_iter().map(|(codec, _)| codec).collect::<Vec<_>>();
    // A batch is cut where the modules' time slice ends, which on a busy machine can be in any of them.
    let has_one_whole = |batches: Vec<_>| stored(&kafka, &large).iter().any(|batch| batches.contains(batch));
    // A busy machine can also look like a long link, for which batches are merged.
    let is_forwarded = |source, codec| (0..5).any(|_| route(source, "", codec) == stored(&kafka, source));

    assert!(is_forwarded(&large, "lz4"));
    assert!(is_forwarded(&mixed, "preserve"));
    assert!((0..5).any(|_| has_one_whole(route(&large, "--where partition==0", "lz4"))));
    assert!(codecs(route(&large, "", "zstd")).iter().all(|&codec| codec == 4));
    let mut filtered = codecs(route(&mixed, "--where offset%2==0", "preserve"));
    filtered.dedup();
    assert_eq!(filtered, [1, 4, 0, 2]);
    assert!(stored(&kafka, &small).len() == 1000 && route(&small, "", "lz4").len() < 100);
}

#[test]
fn a_batch_that_inflates_to_60_mb_is_routed_and_one_past_the_limit_is_refused_by_its_name() {
    const COUNT: i64 = 600;
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("before")]);
    let writer = Writer::new(
        &kafka.address,
        &[("compression.type", "zstd"), ("linger.ms", "60000"), ("batch.size", "90000000")],
    );
    let large = |number: i64| Record::new(vec![number as u8; 100_000]);
    (0..COUNT).for_each(|number| writer.send(&source, &large(number)));
    writer.flush();
    let router = Router::between(kafka, &source, &copy).with("--stop-at-end");

    let refusal =
        format!("the batch at offset 1 of `{source}` partition 0 inflates to more than `limits.batch_size` (10MiB)");
    router.with("--limit batch_size=10MiB").run().fails(1, &refusal);
    let committed = kafka.committed(&source, &source)[0].unwrap();
    assert!((1..=105).contains(&committed) && kafka.total(&copy) == committed, "{committed}");
    router.run().succeeds();

    assert!(kafka.read(&copy).into_iter().skip(1).eq((0..COUNT).map(large)));
}

#[test]
fn a_quota_is_reported_as_one_and_not_as_an_outage() {
    const COUNT: u64 = 30_000;
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let mut configs = java("org.apache.kafka.tools.ConfigCommand");
    configs.args([
        "--bootstrap-server",
        &kafka.address,
        "--alter",
        "--entity-type",
        "clients",
        "--entity-name",
        &source,
    ]);
    assert!(configs.args(["--add-config", "producer_byte_rate=50000"]).output().unwrap().status.success());
    write_batches(kafka, &source, "lz4", 0..COUNT, 10_000);

    let running = Router::between(kafka, &source, &copy).with(&format!("-X client.id={source}")).serve();
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);

    assert!(running.metric(r#"router_throttled_seconds_total{side="output"}"#) > 5.0);
    let log = running.stop().logs("a quota slows the output down").log;
    assert!(!log.contains("WARN"), "{log}");
    assert_eq!(Audit::of(kafka, &copy, COUNT), Audit::CLEAN);
}

#[test]
fn a_backlog_on_a_distant_broker_is_copied_in_order_through_cuts() {
    const COUNT: u64 = 60_000;
    let relay = Relay::start();
    let kafka = Broker::start_custom(|listeners| relay.listener_beside(listeners));
    let (source, copy) = (kafka.topic("source", 5), kafka.topic("copy", 5));
    let writer = Writer::new(&kafka.address, &[("batch.num.messages", "50")]);
    (0..COUNT).for_each(|number| writer.send(&source, &numbered(number, 5)));
    writer.flush();
    relay.set_round_trip(Duration::from_millis(60));
    // So small that the backlog takes many fetches, which overlap.
    let flags = "-X max.partition.fetch.bytes=16384 --stop-at-end";
    let running = Router::new(&format!("run --brokers {} --from {source} --to {copy} {flags}", relay.address)).spawn();

    let total = kafka.watch_total(&copy);
    for fifth in 1..5 {
        until("copies to flow", || total() as u64 >= COUNT * fifth / 5);
        relay.cut_data_connections();
    }

    running.wait().counts([COUNT, COUNT, 0, 0]);
    assert_eq!(Audit::of(&kafka, &copy, COUNT), Audit::CLEAN);
}

#[test]
fn connections_that_are_cut_with_batches_in_flight_cause_no_duplicate_and_no_disorder() {
    let relay = Relay::start();
    let kafka = Broker::start_custom(|listeners| relay.listener_beside(listeners));
    relay.set_round_trip(Duration::from_millis(60));
    for delivery in ["", "--exactly-once"] {
        let (source, copy) = (kafka.topic("source", 3), kafka.topic("copy", 3));
        let line = format!("run --brokers {} --from {source} --to {copy} --group {source} {delivery}", relay.address);
        let (running, feeder) = (Router::new(&line).serve(), Feeder::start(&kafka, &source, 5000));
        let total = kafka.watch_total(&copy);

        for _ in 0..8 {
            let before = total();
            until("copies to flow", || total() > before + 1000);
            relay.cut_data_connections();
        }

        let count = feeder.finish();
        until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
        running.stop();
        assert_eq!(Audit::of(&kafka, &copy, count), Audit::CLEAN, "{delivery}");
    }
}

#[test]
fn a_timestamp_of_zero_is_kept() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let to_source = Router::new(&format!("run --brokers {} --to {source} --input-format records", kafka.address));
    to_source.pipe(r#"{"value":"epoch","timestamp":0}"#).succeeds();

    Router::between(kafka, &source, &copy).with("--module @stamp_a").run_to_end();

    assert_eq!(kafka.read(&copy)[0].timestamp, Some(0));
}
