//! What users built and stored with each release still works. `tests/releases` holds it, and never changes.

use std::fs;
use std::path::{Path, PathBuf};

use wasm_router_tests::{Broker, Record, Router, root, until};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!entries.is_empty(), "{} is empty", folder.display());
    entries
}

fn releases() -> impl Iterator<Item = PathBuf> {
    entries(&root().join("tests/releases")).into_iter().filter(|path| path.is_dir())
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
fn dead_letters_are_replayed_whole() {
    for release in releases() {
        let replay = on("run --input-format records --output-format records", &release.join("replay.yaml"));

        let replayed = replay.pipe(fs::read(release.join("dead-letters.jsonl")).unwrap()).succeeds().records();

        let original = fs::read_to_string(release.join("failed.jsonl")).unwrap();
        assert_eq!(replayed.len(), original.lines().count());
        for (replayed, original) in replayed.iter().zip(original.lines()) {
            let original: serde_json::Value = serde_json::from_str(original).unwrap();
            assert_eq!(replayed["topic"], "trades-nyse");
            for part in ["key", "value", "value_base64", "timestamp", "headers"] {
                assert_eq!(replayed[part], original[part], "{part}");
            }
        }
    }
}

#[test]
fn commands_keep_their_flags() {
    for line in releases().flat_map(|release| lines(&release.join("flags.txt"))) {
        let (command, flags) = line.split_once(' ').unwrap();
        let help = Router::new(command).arg("--help").run().succeeds().stdout;
        for flag in flags.split(' ') {
            let declares =
                |line: &str| line.split([' ', ',']).filter(|word| !word.is_empty()).take(2).any(|it| it == flag);
            assert!(help.lines().any(declares), "`router {command}` has lost {flag}");
        }
    }
}

#[test]
fn metrics_keep_their_names() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("kept"), Record::new("failed").header("do", "panic")]);

    let running =
        Router::between(kafka, &source, &copy).with("--module @unruly --exactly-once --on-error discard").serve();

    for name in releases().flat_map(|release| lines(&release.join("metrics.txt"))) {
        let is_sample = |line: &str| line.split([' ', '{']).next() == Some(&name);
        until(&name, || running.get("/metrics").1.lines().any(is_sample));
    }
}

fn lines(file: &Path) -> Vec<String> {
    fs::read_to_string(file).unwrap().lines().map(str::to_owned).collect()
}
