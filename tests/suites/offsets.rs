//! `router offsets show` and `router offsets reset`.

use serde_json::json;
use wasm_router_tests::{Broker, Record, Router, module, until};

/// 2023-11-14T22:13:20Z.
const START: i64 = 1_700_000_000_000;

fn record(second: i32) -> Record {
    Record::new(second.to_string()).partition(second % 2).at(START + 1000 * i64::from(second))
}

#[test]
fn show_has_the_lag_and_the_owners_and_a_running_job_is_not_reset_under_either_protocol() {
    let kafka = Broker::shared();
    for protocol in ["classic", "consumer"] {
        let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
        kafka.write(&source, (0..5).map(record));
        let router = Router::new(&format!("run -X group.protocol={protocol}")).config(&kafka.job(&source, &copy, ""));
        let show = || router.instead("offsets show router.yaml --json").run().succeeds().report();
        assert_eq!((&show()["lag"], &show()["partitions"][0]["committed"]), (&json!(5), &json!(null)));

        let running = router.serve();
        until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
        let shown = show();
        assert_eq!([&shown["lag"], &shown["members"], &shown["partitions"][0]["committed"]], [0, 1, 3]);
        assert!(
            shown["partitions"][1]["owner"].is_string() && shown["partitions"][1]["host"] == "127.0.0.1",
            "{shown}"
        );
        router.instead("offsets reset router.yaml --to earliest --execute").run().fails(1, "has members");
        running.stop();

        kafka.write(&source, [record(5)]);
        router.instead("offsets show router.yaml").run().succeeds().prints("has 0 members, and a lag of 1.");
        assert_eq!(kafka.committed(&source, &source), [Some(3), Some(2)]);
    }
}

#[test]
fn a_reset_to_a_time_replays_exactly_from_there_and_only_with_execute() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 3), kafka.topic("copy", 3));
    kafka.write(&source, (0..10).map(record).chain([record(0).partition(2)]));
    let router = Router::new("run").config(&kafka.job(&source, &copy, ""));
    router.run_to_end();
    let reset = |to: &str| router.instead(&format!("offsets reset router.yaml --to {to}"));

    reset("2023-11-14T22:13:27Z").run().succeeds().prints("-2\n").prints("Nothing has changed");
    assert_eq!(kafka.lag(&source, &source), 0);
    reset("2023-11-14T22:13:27Z --execute").run().succeeds();

    let again = kafka.topic("again", 3);
    router.with(&format!("--to {again}")).run_to_end();
    assert_eq!(kafka.read(&again), [8, 7, 9].map(record));

    reset(&format!("{source}:1:2 --execute")).run().succeeds();
    assert_eq!(kafka.committed(&source, &source), [5, 2, 1].map(Some));
    reset(&format!("{source}:1:6 --execute")).run().fails(2, "is out of range");
    reset(&format!("{copy}:1:0 --execute")).run().fails(2, "the job does not read");
    kafka.delete_records_before(&source, 1);
    reset("Earliest --execute").run().succeeds();
    assert_eq!(kafka.committed(&source, &source)[0], Some(1));
    reset("latest --execute").run().succeeds();
    assert_eq!(kafka.lag(&source, &source), 0);
}

#[test]
fn a_reset_clears_the_state_of_the_partitions_that_it_moves() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
    kafka.write(&source, (0..6).map(record));
    let modules =
        json!([{"use": "builtin:dedupe", "config": {"id": "value", "within": "1h"}}, {"use": module("counter")}]);
    let router = Router::new("run").config(&kafka.job(&source, &copy, &format!("modules: {modules}")));
    router.run_to_end();
    let reset = router.instead(&format!("offsets reset router.yaml --to {source}:0:1"));

    reset.run().succeeds().prints("This also clears the modules' state");
    assert_eq!(kafka.read_counts(&source, "counter"), [3, 3]);
    reset.with("--execute").run().succeeds().prints("4 entries of its state cleared");

    router.run_to_end().counts([2, 2, 0, 0]);
    assert_eq!(kafka.read_counts(&source, "counter"), [2, 3]);
}
