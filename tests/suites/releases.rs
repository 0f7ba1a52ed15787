//! What users built and stored with each release still works. `tests/releases` holds it, and never changes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use wasm_router_tests::{Broker, Record, Router, Writer, root, until};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!entries.is_empty(), "{} is empty", folder.display());
    entries
}

/// The folder of a release that is yet to come has only some of the files.
fn having(file: &str) -> impl Iterator<Item = PathBuf> {
    let mut folders = entries(&root().join("tests/releases"));
    folders.retain(|path| path.join(file).exists());
    assert!(!folders.is_empty(), "no release has {file}");
    folders.into_iter()
}

fn releases() -> impl Iterator<Item = PathBuf> {
    having("flags.txt")
}

fn on(command: &str, file: &Path) -> Router {
    Router::new(command).arg(file.to_str().unwrap())
}

#[test]
fn the_current_version_is_among_them() {
    assert!(releases().any(|release| release.ends_with(env!("CARGO_PKG_VERSION"))));
}

#[test]
fn compiled_guests_keep_the_contract() {
    for release in releases() {
        let test = Router::new("test").file("it.test.yaml", fs::read(release.join("contract.test.yaml")).unwrap());
        for guest in entries(&release.join("guests")) {
            let finished = test.clone().file("module.wasm", fs::read(&guest).unwrap()).run();
            assert_eq!(finished.status, Some(0), "{}: {}{}", guest.display(), finished.stdout, finished.log);
        }
    }
}

#[test]
fn configs_and_test_files_open() {
    for release in releases() {
        on("test", &release.join("router.test.yaml")).run().succeeds();
        on("lint", &release.join("secured.yaml")).env("SECRET", "unused").run().succeeds();
        on("lint", &release.join("builtins.yaml")).run().succeeds();
    }
}

/// Each key as a path, and each of its choices after it.
fn config_keys(schema: &Value, path: &str) -> BTreeSet<String> {
    let list = |name| schema[name].as_array().into_iter().flatten();
    let mut keys: BTreeSet<_> = list("enum").map(|choice| format!("{path}={choice}")).collect();
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}/{name}");
        keys.extend(config_keys(inner, &path));
        keys.insert(path);
    }
    keys.extend(list("anyOf").chain(schema.get("items")).flat_map(|inner| config_keys(inner, path)));
    keys
}

#[test]
fn configs_keep_every_key_and_choice() {
    let keys = |schema: &str| config_keys(&serde_json::from_str(schema).unwrap(), "");
    let today = keys(&Router::new("schema").run().succeeds().stdout);
    for release in releases() {
        let then = keys(&fs::read_to_string(release.join("router.schema.json")).unwrap());
        assert!(then.contains(r#"/input/kafka/out_of_range="skip""#));
        assert_eq!(then.difference(&today).collect::<Vec<_>>(), [""; 0]);
    }
}

#[test]
fn a_job_resumes_at_the_offset_in_its_default_group() {
    let kafka = Broker::shared();
    for release in releases() {
        let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 1));
        let trade =
            |symbol| Record::new(format!(r#"{{"market":"nyse","symbol":"{symbol}","price":101,"account":""}}"#));
        kafka.write(&source, [trade("BEFORE"), trade("AFTER")]);
        let group = format!("wasm-router.{source}.{copy}");
        kafka.commit(&group, &source, 1);

        let job = on("run", &release.join("router.yaml")).env("KAFKA_BROKERS", &kafka.address);
        job.env("SOURCE", &source).env("DESTINATION", &copy).env("DEAD", &dead).run_to_end().counts([1, 1, 0, 0]);

        assert_eq!(kafka.read(&copy)[0].key.as_deref(), Some(&b"AFTER"[..]));
        assert_eq!(kafka.committed(&group, &source), [Some(2)]);
    }
}

#[test]
fn a_static_router_fences_the_transactional_id_that_it_had() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("routed")]);
    let id = format!("wasm-router.{source}.one.0");
    let earlier = Writer::new(&kafka.address, &[("transactional.id", &id), ("transaction.timeout.ms", "600000")]);
    let commit = earlier.leave_transaction_open(&copy, &Record::new("stale"));

    Router::between(kafka, &source, &copy).config("instance_id: one").with("--exactly-once").run_to_end();

    assert!(!commit());
    assert_eq!(kafka.read_texts(&copy), ["routed"]);
}

#[test]
fn new_dead_letters_have_the_headers_of_the_old() {
    let kafka = Broker::shared();
    let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 1));
    kafka.write(&source, [Record::new("not JSON")]);

    Router::between(kafka, &source, &copy).with(&format!("--module @filter --dead-letter {dead}")).run_to_end();

    let today = kafka.read(&dead).remove(0);
    for letter in releases().flat_map(|release| lines(&release.join("dead-letters.jsonl"))) {
        let letter: Value = serde_json::from_str(&letter).unwrap();
        let names = letter["headers"].as_array().unwrap().iter().map(|header| header["key"].as_str().unwrap());
        for name in names.filter(|name| name.starts_with("router.")) {
            assert!(today.headers.iter().any(|(key, _)| key == name), "dead letters have lost `{name}`");
        }
    }
}

#[test]
fn dead_letters_are_replayed_whole() {
    for release in releases() {
        let replay = on("run --input-format records --output-format records", &release.join("replay.yaml"));

        let replayed = replay.pipe(fs::read(release.join("dead-letters.jsonl")).unwrap()).succeeds().records();

        let original = fs::read_to_string(release.join("failed.jsonl")).unwrap();
        assert_eq!(replayed.len(), original.lines().count());
        for (replayed, original) in replayed.iter().zip(original.lines()) {
            let original: Value = serde_json::from_str(original).unwrap();
            assert_eq!(replayed["topic"], "trades-nyse");
            for part in ["key", "value", "value_base64", "timestamp", "headers"] {
                assert_eq!(replayed[part], original[part], "{part}");
            }
        }
    }
}

#[test]
fn a_job_goes_on_with_the_state_that_it_stored() {
    let kafka = Broker::shared();
    for release in having("state.jsonl") {
        for file in ["state-source.jsonl", "state.jsonl"] {
            let records: Vec<Value> = lines(&release.join(file)).iter().map(|it| it.parse().unwrap()).collect();
            let topic = records[0]["topic"].as_str().unwrap();
            kafka.create(topic, 1, &[("cleanup.policy", if file == "state.jsonl" { "compact" } else { "delete" })]);
            kafka.write(topic, records.iter().map(stored_record));
        }
        let name = format!("state-of-{}", release.file_name().unwrap().display());
        kafka.commit(&name, &name, 5);

        let finished = on("run", &release.join("state.yaml")).env("KAFKA_BROKERS", &kafka.address).run_to_end();

        assert_eq!(finished.lines(), lines(&release.join("state-output.txt")));
    }
}

#[test]
fn a_replay_goes_on_from_the_place_that_it_stored() {
    let kafka = Broker::shared();
    for release in having("half-replayed.json") {
        let stored: Value = fs::read_to_string(release.join("half-replayed.json")).unwrap().parse().unwrap();
        let name = format!("replay-of-{}", release.file_name().unwrap().display());
        let (copy, dead) = (format!("{name}-copy"), format!("{name}-dlq"));
        [&name, &copy, &dead].into_iter().for_each(|topic| kafka.create(topic, 1, &[]));
        kafka.write(&dead, stored["letters"].as_array().unwrap().iter().map(stored_record));
        let (offset, metadata) = (stored["offset"].as_i64().unwrap(), stored["metadata"].as_str().unwrap());
        kafka.commit_with_metadata(&format!("{name}.replay"), &dead, offset, metadata);

        on("dlq replay", &release.join("half-replayed.yaml")).env("KAFKA_BROKERS", &kafka.address).run().succeeds();

        assert_eq!(json!(kafka.read_texts(&copy)), stored["waiting"]);
    }
}

fn stored_record(written: &Value) -> Record {
    let bytes = |part: &Value, name: &str| match part[format!("{name}_base64")].as_str() {
        Some(base64) => Some(BASE64_STANDARD.decode(base64).unwrap()),
        None => part[name].as_str().map(Vec::from),
    };
    let headers = written["headers"].as_array().into_iter().flatten();
    Record {
        key: bytes(written, "key"),
        value: bytes(written, "value"),
        timestamp: written["timestamp"].as_i64(),
        headers: headers.map(|it| (it["key"].as_str().unwrap().to_owned(), bytes(it, "value"))).collect(),
        ..Record::default()
    }
}

#[test]
fn commands_keep_their_flags() {
    for line in releases().flat_map(|release| lines(&release.join("flags.txt"))) {
        let (command, flags) = line.split_at(line.find(" -").unwrap());
        let help = Router::new(command).arg("--help").run().succeeds().stdout;
        for flag in flags.split_whitespace() {
            let declares =
                |line: &str| line.split([' ', ',']).filter(|word| !word.is_empty()).take(2).any(|it| it == flag);
            assert!(help.lines().any(declares), "`router {command}` has lost {flag}");
        }
    }
}

#[test]
fn exit_statuses_keep_their_meaning() {
    for line in releases().flat_map(|release| lines(&release.join("statuses.txt"))) {
        let (status, command) = line.split_once(' ').unwrap();
        assert_eq!(Router::new(command).pipe("not JSON\n").status, Some(status.parse().unwrap()), "{line}");
    }
}

#[test]
fn the_admin_server_keeps_its_routes() {
    let running = Router::new("run --module @filter").serve();
    for line in releases().flat_map(|release| lines(&release.join("routes.txt"))) {
        let words: Vec<_> = line.split(' ').collect();
        let (status, body) = running.request(words[0], words[1]);
        assert_eq!(status, 200, "{line}");
        for field in &words[2..] {
            assert!(serde_json::from_str::<Value>(&body).unwrap().get(field).is_some(), "{line}: {body}");
        }
    }
}

#[test]
fn metrics_keep_their_names() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("kept"), Record::new("failed").header("do", "panic")]);
    let job = Router::between(kafka, &source, &copy).config("tables: {known: {file: known.jsonl}}");
    let modules = "--module builtin:dedupe --set id=offset --set within=1h --module @unruly";
    let job = job.with(modules).arg("--where").arg(r#"lookup("known", "a") != null"#);

    let running =
        job.with("--exactly-once --on-error discard").file("known.jsonl", r#"{"key":"a","value":"1"}"#).serve();

    for name in releases().flat_map(|release| lines(&release.join("metrics.txt"))) {
        let is_sample = |line: &str| line.split([' ', '{']).next() == Some(&name);
        until(&name, || running.get("/metrics").1.lines().any(is_sample));
    }
}

fn lines(file: &Path) -> Vec<String> {
    fs::read_to_string(file).unwrap().lines().map(str::to_owned).collect()
}
