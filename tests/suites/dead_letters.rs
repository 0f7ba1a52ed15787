//! `router dlq list` and `router dlq replay`.

use std::process::Command;

use serde_json::{Value, json};
use wasm_router_tests::{Broker, Record, Router, module, until};

/// Topics, and a folder with the job's config.
struct Job {
    kafka: &'static Broker,
    source: String,
    copy: String,
    dead: String,
    router: Router,
    settings: String,
}

impl Job {
    fn new(partitions: i32, settings: &str) -> Self {
        let kafka = Broker::shared();
        let [source, copy] = ["source", "copy"].map(|stem| kafka.topic(stem, partitions));
        Self {
            kafka,
            source,
            copy,
            dead: kafka.topic("dead", 2),
            router: Router::new(""),
            settings: settings.to_owned(),
        }
    }

    fn configure(&self, modules: Value, dead_letter: &str) {
        let rest =
            format!("modules: {modules}\ndead_letter: {{topic: {}, {dead_letter}}}\n{}", self.dead, self.settings);
        self.router.clone().file("router.yaml", self.kafka.job(&self.source, &self.copy, &rest));
    }

    fn run(&self) {
        self.router.with("run router.yaml").run_to_end();
    }

    #[track_caller]
    fn dlq(&self, line: &str) -> Value {
        self.router.with(&format!("dlq {line} router.yaml --json")).run().succeeds().report()
    }

    fn sorted(&self, topic: &str) -> Vec<Record> {
        let mut records = self.kafka.read(topic);
        records.sort_by_key(|record| record.timestamp);
        records
    }
}

fn switch(when: &str, otherwise: &str) -> Value {
    json!([{"use": "builtin:switch", "config": {"cases": [{"when": when}], "otherwise": otherwise}}])
}

fn two_causes_are_listed_and_each_record_is_replayed_once(settings: &str) {
    let job = Job::new(3, settings);
    let record = |number: i32| {
        let record = Record::new(format!(r#"{{"n":{}}}"#, if number % 5 < 2 { 0 } else { number }));
        let record =
            record.key(format!("k{}", number % 7)).partition(number % 3).at(1_700_000_000_000 + i64::from(number));
        record.header("h", [0xff, number as u8]).header("h", "again")
    };
    job.kafka.write(&job.source, (0..1000).map(record));
    job.configure(switch("1 / value.n > 5", "dead_letter"), "");
    job.run();
    // Another job has the same source and the same dead-letter topic.
    job.router.with(&format!("run router.yaml --group {}", job.copy)).run_to_end();
    job.kafka.write(&job.dead, [Record::new("no dead letter")]);

    let listed = job.dlq("list");
    let kinds = |listed: &Value, count: &str| {
        json!([0, 1].map(|at| json!([listed["kinds"][at]["cause"], listed["kinds"][at][count]])))
    };
    assert_eq!(
        (kinds(&listed, "letters"), &listed["of_other_jobs"]),
        (json!([["verdict", 600], ["error", 400]]), &json!(1001))
    );
    job.router
        .with("dlq list router.yaml")
        .run()
        .succeeds()
        .prints("it divides by zero")
        .prints("1000 not yet replayed");

    job.configure(switch("value.n >= 0", "dead_letter"), "");
    assert_eq!((&job.dlq("replay --dry-run")["topics"], job.kafka.total(&job.copy)), (&json!({&job.copy: 1000}), 0));
    assert_eq!(job.dlq("replay --cause error")["written"], 400);
    assert_eq!(kinds(&job.dlq("list"), "waiting"), json!([["verdict", 600], ["error", 0]]));
    assert_eq!(job.dlq("replay")["written"], 600);
    for again in ["replay", "replay --cause verdict", "replay --dry-run"] {
        assert_eq!(job.dlq(again)["replayed"], 0, "{again}");
    }

    assert!(job.sorted(&job.copy).into_iter().eq((0..1000).map(record)));
    assert_eq!((job.kafka.total(&job.source), job.kafka.read(&job.dead).len()), (1000, 2001));
    assert_eq!(job.dlq(&format!("list --group {}", job.copy))["waiting"], 1000);
}

#[test]
fn letters_of_two_causes_are_listed_and_replayed_once() {
    two_causes_are_listed_and_each_record_is_replayed_once("");
}

#[test]
fn the_same_holds_exactly_once() {
    two_causes_are_listed_and_each_record_is_replayed_once("delivery: exactly_once");
}

#[test]
fn the_same_holds_exactly_once_through_librdkafka() {
    two_causes_are_listed_and_each_record_is_replayed_once("delivery: exactly_once\ndata_path: librdkafka");
}

#[test]
fn only_the_copies_that_failed_are_written_again() {
    for settings in ["", "delivery: exactly_once\ndata_path: librdkafka"] {
        let job = Job::new(1, settings);
        let [small, smaller] = [(); 2].map(|()| job.kafka.topic_with("small", 1, &[("max.message.bytes", "500")]));
        let late = job.kafka.name("late");
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(2000).collect();
        let to = |topic: &str, value: &str| json!([{"topic": topic}, {"value": value}]);
        let orders = [
            json!({"emit": [to(&job.copy, &noise), to(&small, &noise), to(&smaller, &noise)]}),
            json!({"emit": [to(&job.copy, "b"), to(&late, "b"), to(&small, "b"), to(&small, &noise)]}),
        ];
        job.kafka.write(&job.source, orders.map(|order| Record::new(order.to_string())));
        job.configure(json!([{"use": module("obedient")}]), "");
        job.run();
        let counts = |topics: &[&String]| topics.iter().map(|topic| job.kafka.read(topic).len()).collect::<Vec<_>>();
        assert_eq!(counts(&[&job.copy, &small, &smaller, &job.dead]), [2, 1, 0, 2]);

        job.kafka.reconfigure(&small, "max.message.bytes", "100000");
        assert_eq!(job.dlq("replay")["failed_again"], 2);
        assert_eq!(counts(&[&job.copy, &small, &smaller]), [2, 3, 0]);

        job.kafka.reconfigure(&smaller, "max.message.bytes", "100000");
        job.kafka.create(&late, 1, &[]);
        assert_eq!(job.dlq("replay")["failed_again"], 0);
        assert_eq!(counts(&[&job.copy, &small, &smaller, &late]), [2, 3, 1, 1]);
    }
}

#[test]
fn the_modules_see_the_record_as_it_was_and_not_the_state_that_it_left() {
    let job = Job::new(2, "");
    let records = ["{}", r#"{"id":1}"#, r#"{"id":2}"#].map(|value| Record::new(value).partition(1));
    job.kafka.write(&job.source, records);
    let dedupe = json!({"use": "builtin:dedupe", "config": {"id": "value.?id.orValue(0)", "within": "1h"}});
    job.configure(json!([dedupe, switch("offset == 0", "dead_letter")[0]]), "");
    job.run();
    let state = job.kafka.read_state(&job.source, "dedupe");

    let seen = json!({"use": "builtin:map", "config": {"set": {"at": "[topic, partition, offset, size(headers)]"}}});
    job.configure(json!([dedupe, seen]), "");
    job.dlq("replay");

    let mut texts = job.kafka.read_texts(&job.copy);
    texts[1..].sort();
    assert_eq!(texts[1..], [1, 2].map(|id| format!(r#"{{"id":{id},"at":["{}",1,{id},0]}}"#, job.source)));
    assert!(state.len() == 3 && job.kafka.read_state(&job.source, "dedupe") == state);
}

#[test]
fn many_omitted_values_that_lie_far_apart_are_all_read() {
    let job = Job::new(1, "");
    job.kafka.write(&job.source, (0..150_000).map(|number| Record::new(number.to_string())));
    job.configure(switch("offset % 1500 > 0", "dead_letter"), "omit_value: always");
    job.run();
    job.configure(json!([]), "");

    assert_eq!(job.dlq("replay")["replayed"], 100);
}

#[test]
fn an_omitted_value_is_read_from_its_source_or_reported() {
    let job = Job::new(1, "");
    let record = |number: i64| Record::new(number.to_string()).at(1_700_000_000_000 + number);
    job.kafka.write(&job.source, (0..5000).map(record));
    job.configure(switch("offset % 1500 > 1", "dead_letter"), "omit_value: always");
    job.run();
    job.kafka.delete_records_before(&job.source, 1);
    job.configure(json!([]), "");

    let replay = job.router.with("dlq replay router.yaml").run().fails(1, "1 dead letter has no value");

    replay.logs("partition 0 offset 0: it was deleted").prints("Replayed 7 dead letters");
    assert!(job.sorted(&job.copy).into_iter().eq((1..5000).map(record)));
    assert_eq!(job.dlq("replay")["replayed"], 0);
}

#[test]
fn since_takes_the_later_letters_and_a_replay_never_writes_to_the_source() {
    let job = Job::new(1, "");
    job.configure(switch("false", "dead_letter"), "");
    let fail = |value: &str| {
        job.kafka.write(&job.source, [Record::new(value)]);
        job.run();
    };
    fail("1");
    let between = jiff::Timestamp::now();
    fail(&json!({"forward": job.source}).to_string());
    job.configure(json!([{"use": module("obedient")}]), "");

    assert_eq!(job.router.with(&format!("dlq list router.yaml --records --since {between}")).run().records().len(), 1);
    let replayed = job.dlq(&format!("replay --since {between}"));

    assert_eq!(
        (&replayed["replayed"], &replayed["failed_again"], job.kafka.total(&job.source)),
        (&json!(1), &json!(1), 2)
    );
    assert_eq!(job.dlq("list --cause topic_not_allowed")["kinds"][0]["example"], format!("{}:0:1", job.source));
    assert_eq!(job.dlq("list")["waiting"], 2);
}

#[test]
fn a_replay_that_is_stopped_goes_on_where_it_was_and_keeps_a_second_one_out() {
    let job = Job::new(1, "");
    job.kafka.write(&job.source, (0..300).map(|number| Record::new(number.to_string()).key("k")));
    job.configure(switch("false", "dead_letter"), "");
    job.run();
    job.configure(json!([]), "");
    let config = std::fs::read_to_string(job.router.path("router.yaml")).unwrap();
    let slow = job
        .router
        .with("dlq replay slow.yaml --cause verdict")
        .file("slow.yaml", config.replace("topics:", "max_rate: 2, topics:"));

    let running = slow.spawn();
    until("a few copies", || job.kafka.total(&job.copy) > 1);
    job.router.with("dlq replay router.yaml").run().fails(1, "another replay is running");
    running.signal("INT");
    running.wait().fails(1, "stopped before its end");
    job.kafka.delete(&job.source);
    job.dlq("replay");

    assert!(job.kafka.read_texts(&job.copy).into_iter().eq((0..300).map(|number| number.to_string())));
}

#[test]
fn a_replay_whose_place_another_has_taken_before_it_joined_writes_nothing() {
    let job = Job::new(1, "");
    job.kafka.write(&job.source, ["0", "1"].map(Record::new));
    job.configure(switch("1 / value > 5", "dead_letter"), "");
    job.run();
    job.configure(json!([]), "");
    // It waits for its module, which comes through a pipe.
    assert!(Command::new("mkfifo").arg(job.router.path("late.wasm")).status().unwrap().success());
    let config = std::fs::read_to_string(job.router.path("router.yaml"))
        .unwrap()
        .replace("modules: []", "modules: [{use: late.wasm}]");
    let slow = job.router.with("dlq replay slow.yaml --cause error").file("slow.yaml", config).spawn();
    until("its place", || job.kafka.committed(&format!("{}.replay", job.source), &job.dead)[0].is_some());

    assert_eq!(job.dlq("replay --cause verdict")["written"], 1);
    std::fs::write(job.router.path("late.wasm"), std::fs::read(module("stamp_a")).unwrap()).unwrap();
    slow.wait().fails(1, "another replay is running");

    assert_eq!(
        (&job.dlq("replay")["written"], job.kafka.read_texts(&job.copy)),
        (&json!(1), vec!["1".into(), "0".into()])
    );
}

#[test]
fn copies_that_differ_only_in_their_partition_are_told_apart() {
    let job = Job::new(1, "");
    let copies = [1, 0].map(|partition| json!([{"partition": partition}, {"value": "same"}]));
    job.kafka.write(&job.source, [Record::new(json!({"emit": copies}).to_string())]);
    job.configure(json!([{"use": module("obedient")}]), "");
    job.run();
    job.kafka.add_partitions(&job.copy, 2);

    job.dlq("replay");

    assert_eq!(job.kafka.ends(&job.copy), [1, 1]);
}

#[test]
fn a_job_without_the_topic_or_a_group_is_told_so() {
    Router::new("dlq list").config("workers: 1").run().fails(2, "no dead-letter topic");
    Router::new("dlq replay").config("workers: 1").run().fails(2, "no consumer group");
}
