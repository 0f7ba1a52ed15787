//! The router's own client and librdkafka give the same records, and the router says which it uses.

use std::collections::BTreeMap;

use serde_json::json;
use wasm_router_tests::{Audit, Broker, Record, Router, Writer, java, numbered, rolling_upgrade, root, until};

pub const PATHS: [&str; 2] = ["--data-path batches", "--data-path librdkafka"];

fn peer(command: &str, kafka: &Broker, arguments: &[String]) -> String {
    let mut peer = java(&root().join("tests/java/Peer.java").to_string_lossy());
    let output = peer.args([command, &kafka.address]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn kafkas_java_consumer_reads_from_both_paths_what_it_reads_from_their_source() {
    const PARTITIONS: i32 = 10;
    let kafka = Broker::shared();
    let compaction = [("cleanup.policy", "compact"), ("segment.ms", "60000"), ("min.cleanable.dirty.ratio", "0")];
    let sources = [
        kafka.topic("plain", PARTITIONS),
        kafka.topic_with("compacted", PARTITIONS, &compaction),
        kafka.topic_with("timed", PARTITIONS, &[("message.timestamp.type", "LogAppendTime")]),
    ];
    let [plain, compacted, timed] = &sources;
    let ways = ["none", "gzip", "snappy", "lz4", "zstd", "transactions"].into_iter().zip(0..);
    let orders = ways.map(|(how, partition)| format!("{plain}:{partition}:{how}"));
    peer("write", kafka, &orders.chain([format!("{compacted}:6:lz4"), format!("{timed}:7:lz4")]).collect::<Vec<_>>());
    // librdkafka frames these two otherwise than Java does.
    for (codec, partition) in [("snappy", 8), ("lz4", 9)] {
        let writer = Writer::new(&kafka.address, &[("compression.type", codec)]);
        (0..3000).for_each(|number| writer.send(plain, &numbered(number, 1).partition(partition)));
        writer.flush();
    }
    // Only closed segments are compacted, and a later timestamp closes one.
    kafka.write(compacted, [Record::new("last").key("last").partition(6).at(1_700_001_000_000)]);
    until("compaction", || kafka.read(compacted).len() <= 1201);

    let has_key = "--module @obedient --where key!=null";
    let jobs = [
        ("--data-path batches", "lz4"),
        ("--data-path librdkafka", "lz4"),
        ("--data-path batches --exactly-once", "preserve"),
        ("--data-path batches --where true", "preserve"),
        (&format!("--data-path batches {has_key}"), "snappy"),
        (&format!("--data-path librdkafka {has_key}"), "snappy"),
    ];
    let copies = jobs.map(|(flags, codec)| {
        let copy = kafka.topic("copy", PARTITIONS);
        let line = format!("run --brokers {} --from {} --to {copy} --group {copy}", kafka.address, sources.join(","));
        Router::new(&line).with(flags).config(&format!("output: {{kafka: {{compression: {codec}}}}}")).run_to_end();
        copy
    });

    let printed = peer("read", kafka, &[&sources[..], &copies].concat());
    let read = |topics: &[String]| {
        let mut by_partition = BTreeMap::<&str, Vec<&str>>::new();
        for (_, line) in
            printed.lines().filter_map(|line| line.split_once(' ')).filter(|(of, _)| topics.iter().any(|it| it == of))
        {
            let (partition, record) = line.split_once(' ').unwrap();
            by_partition.entry(partition).or_default().push(record);
        }
        by_partition
    };
    let mut expected = read(&sources);
    assert!(expected.len() == PARTITIONS as usize && expected.values().all(|records| records.len() > 300));
    for (index, copy) in copies.iter().enumerate() {
        if jobs[index].0.ends_with(has_key) {
            expected.values_mut().for_each(|records| records.retain(|record| record.split(' ').nth(1) != Some("null")));
        }
        let found = read(std::slice::from_ref(copy));
        for (partition, records) in &expected {
            let difference = records.iter().zip(&found[partition]).find(|(expected, found)| expected != found);
            assert_eq!((difference, found[partition].len()), (None, records.len()), "{:?} {partition}", jobs[index]);
        }
    }
}

#[test]
fn routers_of_both_paths_share_a_group_through_a_rolling_upgrade() {
    for delivery in ["", "--exactly-once"] {
        let kinds = [PATHS[1], PATHS[0]].map(|path| Router::new(&format!("run {path} {delivery}")));
        assert_eq!(rolling_upgrade(Broker::shared(), &kinds), Audit::CLEAN, "{delivery}");
    }
}

#[test]
fn a_property_that_only_librdkafka_honours_selects_it_and_is_named() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let router = Router::between(kafka, &source, &copy).with("-X linger.ms=1 -X session.timeout.ms=9000");
    let chosen = |router: &Router, name: &str, cause: &str| {
        let running = router.serve();
        assert_eq!(running.status()["data_path"], json!({"name": name, "cause": cause}));
        running.stop().logs(&format!("the data path is `{name}`, because {cause}"));
    };
    let (special, cause) =
        (router.with("-X queued.min.messages=5"), "only librdkafka honours the property `queued.min.messages`");

    chosen(&router, "batches", "it is the default");
    chosen(&router.with(PATHS[1]), "librdkafka", "the job asks for it");
    chosen(&special, "librdkafka", cause);
    special.with(PATHS[0]).run().fails(2, &format!("`data_path: batches` is not possible: {cause}"));
    special.config("output: {kafka: {compression: preserve}}").run().fails(2, cause).logs("name a codec");
}
