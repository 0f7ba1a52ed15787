//! What a module does not change arrives as it was.

use std::fs;

use serde_json::json;
use wasm_router_tests::{Broker, Record, Router, root};

#[test]
fn of_three_trades_the_filter_keeps_two_with_all_their_metadata() {
    let kafka = Broker::shared();
    let (trades, nyse) = (kafka.topic("trades", 3), kafka.topic("trades-nyse", 3));
    let values = fs::read_to_string(root().join("examples/filter/trades.jsonl")).unwrap();
    let written: Vec<_> = (0..3)
        .zip(["AAPL", "MSFT", "GOOGL"])
        .zip(values.lines())
        .map(|((index, key), value)| {
            Record::new(value).partition(index).key(key).at(1_700_000_000_847 + i64::from(index)).header("desk", key)
        })
        .collect();
    let delete = Record::tombstone().key("MSFT").partition(2);
    kafka.write(&trades, written.iter().chain([&delete]).cloned());

    let router = Router::new(&format!("run --module @filter --brokers {} --from {trades} --to {nyse}", kafka.address));
    let group = format!("wasm-router.{trades}.{nyse}");
    router.run_to_end().logs(&format!("in the group `{group}`")).counts([4, 3, 1, 0]);

    assert_eq!(kafka.read(&nyse), [written[0].clone(), written[2].clone(), delete]);
    assert_eq!(kafka.lag(&group, &trades), 0);
    router.run_to_end().counts([0, 0, 0, 0]);
}

#[test]
fn null_is_not_empty_and_headers_keep_their_order_and_duplicates() {
    let kafka = Broker::shared();
    let mut many = Record::new("v").header("h", "1").header("h", "2");
    many.headers.push(("n".to_owned(), None));
    let records = [
        Record::tombstone().key("k"),
        Record::new("").key(""),
        Record::new("no key"),
        many.header("b", [0xff, 0x00]).header("empty", "").header("", "unnamed"),
        Record::new([0, 0xff, 0xfe, b'\n']).key([0x80]).at(1),
        Record { timestamp: None, ..Record::new("no timestamp") },
    ];
    let source = kafka.topic("odd", 1);
    kafka.write(&source, records.clone());

    for (index, modules) in ["", "--module @obedient", "--module @obedient_typed"].into_iter().enumerate() {
        let copy = kafka.topic("copy", 1);
        Router::new(&format!("run --brokers {} --from {source} --to {copy} --group {copy}", kafka.address))
            .with(modules)
            .run_to_end();
        assert_eq!(kafka.read(&copy), records, "run {index}");
    }
}

#[test]
fn a_header_name_that_is_not_utf8_is_shown_with_replacements_and_written_as_it_was() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("names", 1), kafka.topic("copy", 1));
    let header = json!({"key_base64": "Yf8AYg==", "value": "v"});
    let record = json!({"value": "\"describe\"", "headers": [header]});
    Router::new(&format!("run --brokers {} --to {source} --input-format records", kafka.address))
        .pipe(record.to_string())
        .succeeds();

    Router::between(kafka, &source, &copy).with("--module @obedient").run_to_end();

    let read = Router::new(&format!("run --brokers {} --from {copy} --output-format records", kafka.address))
        .run_to_end()
        .records();
    assert_eq!(read[0]["headers"], json!([header]));
    assert!(read[0]["value"].as_str().unwrap().contains("a\u{fffd}\\u0000b"), "{read:?}");
}

#[test]
fn a_record_that_is_larger_than_a_lowered_fetch_arrives_whole() {
    let kafka = Broker::shared();
    let source = kafka.topic("large", 1);
    let mut noise = vec![0; 300_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let records = [Record::new("before"), Record::new(noise), Record::new("abc".repeat(100_000)), Record::new("after")];
    kafka.write(&source, records.clone());

    for bytes in ["2000", "100000", "0x20000"] {
        let copy = kafka.topic("copy", 1);
        Router::new(&format!("run --brokers {} --from {source} --to {copy} --group {copy}", kafka.address))
            .with(&format!("-X fetch.max.bytes={bytes}"))
            .run_to_end();
        assert_eq!(kafka.read(&copy), records, "fetches of {bytes} bytes");
    }
}

#[test]
fn a_module_can_make_a_tombstone() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("rows", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new(r#"{"deleted":true}"#).key("k")]);

    Router::between(kafka, &source, &copy)
        .with(r#"--module @obedient --set always={"emit":[[{"value":null}]]}"#)
        .run_to_end();

    assert_eq!(kafka.read(&copy), [Record::tombstone().key("k")]);
}

#[test]
fn headers_are_included_and_excluded_by_their_whole_name() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("headers", 1), kafka.topic("copy", 1));
    let with = |names: &[&str]| names.iter().fold(Record::new("v"), |record, name| record.header(name, "x"));
    kafka.write(&source, [with(&["trace-id", "other", "trace-secret", "a-trace-id", "trace-id"])]);

    Router::between(kafka, &source, &copy)
        .config("output: {kafka: {headers: {include: ['trace-.*'], exclude: ['.*secret']}}}")
        .run_to_end();

    assert_eq!(kafka.read(&copy), [with(&["trace-id", "trace-id"])]);
}

#[test]
fn each_codec_is_what_the_broker_stores() {
    const ATTRIBUTES_LOW_BYTE: usize = 22;
    let kafka = Broker::start();
    let records = [Record::new("compressible ".repeat(100))];
    let mut source = kafka.topic("plain", 1);
    kafka.write(&source, records.clone());

    for (id, codec) in (0..).zip(["none", "gzip", "snappy", "lz4", "zstd", "none"]) {
        let copy = kafka.topic(codec, 1);
        Router::between(&kafka, &source, &copy)
            .config(&format!("output: {{kafka: {{compression: {codec}}}}}"))
            .run_to_end();

        assert_eq!(fs::read(kafka.segment(&copy, 0)).unwrap()[ATTRIBUTES_LOW_BYTE] & 7, id % 5, "{codec}");
        assert_eq!(kafka.read(&copy), records);
        source = copy;
    }
}

#[test]
fn a_destination_that_replaces_timestamps_gets_a_warning() {
    let kafka = Broker::shared();
    let (source, copy) =
        (kafka.topic("timed", 1), kafka.topic_with("copy", 1, &[("message.timestamp.type", "LogAppendTime")]));
    Router::between(kafka, &source, &copy).run_to_end().logs("the broker will replace every timestamp");
}
