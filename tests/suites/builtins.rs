//! The built-in modules, between real topics. `tests/builtins` has their finer points as `router test` cases.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use wasm_router_tests::{Broker, Record, Router, root};

/// Routes the records through one module, from and to topics of 25 partitions.
fn through(name: &str, config: Value, records: impl IntoIterator<Item = Record>) -> Vec<Record> {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 3), kafka.topic("copy", 25));
    kafka.write(&source, records);
    Router::between(kafka, &source, &copy).config(&module(name, config)).run_to_end();
    kafka.read(&copy)
}

fn module(name: &str, config: Value) -> String {
    json!({"modules": [{"use": format!("builtin:{name}"), "config": config}]}).to_string()
}

fn texts(records: &[Record]) -> Vec<&str> {
    records.iter().map(Record::text).collect()
}

#[test]
fn their_cases_pass() {
    Router::new("test").arg(root().join("tests/builtins").to_str().unwrap()).run().succeeds();
}

#[test]
fn switch_sends_each_market_to_its_topic_with_all_metadata() {
    let kafka = Broker::shared();
    let [source, nyse, nasdaq] = ["source", "nyse", "nasdaq"].map(|stem| kafka.topic(stem, 3));
    let trade = |market: &str, partition| {
        let record =
            Record::new(format!(r#"{{"marketid": "{market}", "price": 1.10}}"#)).key(market).partition(partition);
        record.header("h", "1").header("h", [0xff, 0])
    };
    let delete = Record::tombstone().key("gone").partition(2);
    kafka.write(&source, [trade("nyse", 2), trade("nasdaq", 1), trade("lse", 0), delete.clone()]);
    let case = |market, to| json!({"when": format!("value.marketid == '{market}'"), "to": to});
    let config = json!({"cases": [case("nyse", &nyse), case("nasdaq", &nasdaq)], "otherwise": "discard"});

    Router::between(kafka, &source, &nyse).config(&module("switch", config)).run_to_end().counts([4, 4, 1, 0]);

    assert_eq!(kafka.read(&nyse), [trade("nyse", 2), delete.clone()]);
    assert_eq!(kafka.read(&nasdaq), [trade("nasdaq", 1), delete]);
}

#[test]
fn ttl_dead_letters_the_old_record_and_stats_counts_the_other() {
    let kafka = Broker::shared();
    let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 1));
    let config = "modules: [{use: 'builtin:ttl'}, {use: 'builtin:stats'}]";
    let running = Router::between(kafka, &source, &copy).config(config).with(&format!("--dead-letter {dead}")).serve();
    let now = jiff::Timestamp::now().as_millisecond();
    let aged = |seconds: i64| Record::new(seconds.to_string()).at(now - seconds * 1000).header("ttl", "20");

    kafka.write(&source, [aged(30), aged(10)]);

    assert_eq!(kafka.await_records(&copy, 1), [aged(10)]);
    let letters = kafka.await_records(&dead, 1);
    assert_eq!((texts(&letters), letters[0].text_of("router.module")), (vec!["30"], "ttl"));
    running
        .stop()
        .logs(&format!("`{copy}`: sent=1 acknowledged=1 failed=0"))
        .logs(&format!("`{source}`: committed 0=2"));
}

#[test]
fn fields_hashes_the_field_or_else_the_default_or_else_keeps_the_partition() {
    // By murmur2, among 25.
    let (field, default) = (("mk-123456", 5), ("foobar", 16));
    let records =
        || [json!({"host": field.0}), json!({})].map(|value| Record::new(value.to_string()).key("k").partition(2));
    let placed = |config| {
        let copies = through("fields", config, records());
        records().map(|record| {
            let copy = copies.iter().find(|copy| copy.value == record.value).unwrap();
            assert_eq!(*copy, record.partition(copy.partition));
            copy.partition
        })
    };

    assert_eq!(placed(json!({"partition_key_key": "host"})), [field.1, 2]);
    assert_eq!(placed(json!({"partition_key_key": "host", "default_partition_key": default.0})), [field.1, default.1]);
}

#[test]
fn fields_reads_and_writes_each_format() {
    let (json, ltsv, msgpack) = (&br#"{"log":"hi"}"#[..], &b"log:hi"[..], &b"\x81\xa3log\xa2hi"[..]);
    let inputs = [("json", json), ("text", b"hi"), ("ltsv", ltsv), ("msgpack", msgpack)];
    let outputs = [("json", json), ("attr:log", b"hi"), ("ltsv", ltsv), ("msgpack", msgpack)];
    let kafka = Broker::shared();
    for (format, given) in inputs {
        let source = kafka.topic("source", 1);
        kafka.write(&source, [Record::new(given)]);
        for (output_format, expected) in outputs {
            let copy = kafka.topic("copy", 1);
            let config = json!({"format": format, "output_format": output_format, "message_key": "log"});
            let route = format!("run --brokers {} --from {source} --to {copy}", kafka.address);
            Router::new(&route).config(&module("fields", config)).run_to_end();
            assert_eq!(kafka.read(&copy), [Record::new(expected)], "{format} to {output_format}");
        }
    }
}

#[test]
fn a_large_integer_keeps_its_digits_through_every_module() {
    let records = || ["9007199254740992", "9007199254740993"].map(|n| Record::new(format!(r#"{{"n":{n},"x":0}}"#)));
    let switch = json!({"cases": [{"when": "value.n > 9007199254740992"}], "otherwise": "discard"});
    assert_eq!(through("switch", switch, records()), records()[1..]);
    let rewriting = [
        ("map", json!({"set": {"n": "value.n + value.x"}, "remove": "x"})),
        ("fields", json!({"exclude_fields": "x"})),
        ("rekey", json!({"fields": "x", "remove_from_value": true})),
    ];
    for (name, config) in rewriting {
        assert_eq!(
            texts(&through(name, config, records())),
            [r#"{"n":9007199254740992}"#, r#"{"n":9007199254740993}"#]
        );
    }
}

#[test]
fn map_splits_and_masks() {
    let record = |value: &str| Record::new(value).key("k").partition(1).header("h", "1");
    let split =
        through("map", json!({"for_each": "value.items", "value": "item"}), [record(r#"{"items":[{"a":1},{"a":2}]}"#)]);
    assert_eq!(split, [r#"{"a":1}"#, r#"{"a":2}"#].map(record));

    let mask = json!({"set": {"after.ssn": "sha256(value.after.ssn)"}, "remove": ["before.ssn"]});
    let changes = [r#"{"before":{"ssn":"1"},"after":{"ssn":"2"}}"#, r#"{"before":null,"after":{"ssn":"2"}}"#];
    let masked = |before| record(&format!(r#"{{"before":{before},"after":{{"ssn":"{:x}"}}}}"#, Sha256::digest("2")));
    assert_eq!(through("map", mask, changes.map(record)), ["{}", "null"].map(masked));
}

#[test]
fn map_names_topics_from_a_row_from_the_source_and_from_a_header() {
    let kafka = Broker::start();
    let sources = ["db.outbox", "db.users_s1", "db.users_s2", "logs"];
    sources.iter().chain(&["outbox.order", "db.users", "a.logs"]).for_each(|topic| kafka.create(topic, 1, &[]));
    let binary = Record::new([0xff, 0, b'{']).header("tenant", "a");
    kafka.write("db.outbox", [Record::new(r#"{"after":{"id":"e1","type":"order","ref":"7","body":"{\"n\":1}"}}"#)]);
    kafka.write("db.users_s1", [Record::new("{}").key("1"), Record::tombstone().key("1")]);
    kafka.write("db.users_s2", [Record::tombstone().key("2")]);
    kafka.write("logs", [binary.clone()]);
    let example = |name: &str| {
        let config = root().join(format!("examples/{name}/router.yaml"));
        Router::new("run").arg(config.to_str().unwrap()).env("KAFKA_BROKERS", &kafka.address).run_to_end();
    };

    example("outbox");
    example("debezium-tables");
    let by_tenant = module("map", json!({"topic": "headers.tenant + '.' + topic"}));
    Router::new(&format!("run --brokers {} --from logs --group g", kafka.address)).config(&by_tenant).run_to_end();

    assert_eq!(kafka.read("outbox.order"), [Record::new(r#"{"n":1}"#).key("7").header("id", "e1")]);
    let mut users = kafka.read("db.users");
    users.sort_by_key(|record| record.key.clone());
    assert_eq!(users, [Record::new("{}").key("1"), Record::tombstone().key("1"), Record::tombstone().key("2")]);
    assert_eq!(kafka.read("a.logs"), [binary]);
}

#[test]
fn where_runs_after_the_modules_and_names_its_own_mistakes() {
    let router = Router::new("run --module builtin:map --set set.twice=value.n*2 --where");
    let finished = router.clone().arg("value.twice > 2").pipe("{\"n\":1}\n{\"n\":2}\n").succeeds();
    assert_eq!(finished.lines(), [r#"{"n":2,"twice":4}"#]);
    router.arg("price > 2").run().fails(2, "--where: there is no variable `price`").logs("`value.price`");
}

#[test]
fn files_as_people_save_them_give_the_clean_files_result() {
    let config = "modules:\n  - use: builtin:switch\n    config:\n      cases:\n        - when: >-\n            value.marketid ==\n            \"${MARKET}\"\n      otherwise: ${OTHERWISE}\n";
    let (variables, trades) = ("MARKET=nyse\nOTHERWISE=discard\n", "{\"marketid\":\"nyse\"}\n{\"marketid\":\"lse\"}\n");
    let saves: [fn(&str) -> String; 5] = [
        str::to_owned,
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| format!("\n{}\n\n", text.replace("}\n", "}\n\n")),
        |text| text.trim_end().replace("MARKET=nyse", "export MARKET=\"nyse\"").replace("=discard", "='discard'"),
    ];
    for save in saves {
        let router = Router::new("run --env-file .env").config(&save(config)).file(".env", save(variables));
        assert_eq!(router.pipe(save(trades)).succeeds().stdout, "{\"marketid\":\"nyse\"}\n");
    }
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let router = Router::new("run --env-file .env").config(config).file(".env", variables);
    router.pipe(utf16(trades)).fails(1, "UTF-16");
    router.file(".env", utf16(variables)).run().fails(2, "the env file is not UTF-8");
}

/// Only inside the sandbox does the field finder use SIMD.
#[test]
fn the_compiled_field_finder_agrees_with_serde_json() {
    let mut random = fastrand::Rng::with_seed(1);
    let lines = (0..20_000).map(|_| {
        let text = |random: &mut fastrand::Rng| {
            "abé".chars().cycle().step_by(random.usize(1..4)).take(random.usize(..40)).collect::<String>()
        };
        let digits = |random: &mut fastrand::Rng| (0..random.usize(..40)).map(|_| random.digit(10)).collect::<String>();
        let last =
            if random.bool() { json!(text(&mut random)).to_string() } else { format!("1{}", digits(&mut random)) };
        let (name, first) = (text(&mut random), text(&mut random));
        let mut line = format!(r#"{{"{name}":"{first}","marketid":"nyse","z":{last}}}"#).into_bytes();
        let at = random.usize(1..line.len() - 1);
        line[at] = random.choice(*b"\"\\\x1f \x7f\x80\xffn/:.-").unwrap();
        line
    });
    let lines: Vec<_> = lines.collect();
    let parsed: Vec<_> =
        lines.iter().filter_map(|line| Some((line, serde_json::from_slice::<Value>(line).ok()?))).collect();
    let kept: Vec<_> = parsed
        .iter()
        .filter(|(_, value)| value["marketid"] == "nyse")
        .map(|(line, _)| str::from_utf8(line).unwrap())
        .collect();
    assert!(kept.len() > 2000 && parsed.len() < 15_000);

    for filter in ["--module @filter", "--where value.marketid=='nyse'"] {
        let finished = Router::new("run --on-error discard").with(filter).pipe(lines.join(&b'\n')).succeeds();
        assert_eq!(finished.lines(), kept);
    }
}
