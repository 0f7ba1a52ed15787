//! `POST /pause` and `POST /resume`, and who may use them.

use std::time::{Duration, Instant};

use wasm_router_tests::{Broker, Record, Router, until};

#[test]
fn a_job_that_is_paused_for_longer_than_its_poll_interval_keeps_its_partitions() {
    let kafka = Broker::shared();
    let jobs = ["", "--data-path librdkafka --exactly-once"].map(|flags| {
        let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
        kafka.write(&source, [Record::new("before")]);
        let router =
            Router::between(kafka, &source, &copy).with("-X max.poll.interval.ms=6000 -X session.timeout.ms=6000");
        let running = router.with(flags).serve();
        kafka.await_records(&copy, 1);
        assert_eq!(running.request("POST", "/pause"), (200, r#"{"paused":true}"#.to_owned()));
        kafka.write(&source, ["meanwhile", "too"].map(Record::new));
        (running, source, copy, Instant::now())
    });

    for (running, source, copy, paused) in jobs {
        until("the poll interval to pass", || paused.elapsed() > Duration::from_secs(9));
        until("the lag to show", || running.metric("router_lag{") == 2.0);
        assert_eq!((kafka.read_texts(&copy), kafka.lag(&source, &source)), (vec!["before".to_owned()], 2));
        assert!(running.status()["state"] == "paused" && running.metric("router_paused") == 1.0);
        assert_eq!((running.get("/readyz").0, kafka.is_group_empty(&source, &source)), (200, false));

        running.request("POST", "/resume");
        until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
        assert_eq!(kafka.read_texts(&copy), ["before", "meanwhile", "too"]);
        assert_eq!(running.metric("router_rebalances_total"), 1.0);
        running.request("POST", "/pause");
        running.stop();
    }
}

#[test]
fn with_a_token_nothing_changes_without_it() {
    let running = Router::new("run").config("admin: {token: open-sesame}").serve();
    let post = |path, lines| running.request_with("POST", path, lines).0;

    for path in ["/pause", "/resume", "/reload"] {
        for wrong in ["", "Authorization: Bearer open\r\n", "Authorization: Basic open-sesame\r\n"] {
            assert_eq!(post(path, wrong), 401, "{path} {wrong}");
        }
    }
    assert_eq!(running.status()["paused"], false);
    assert_eq!(["/reload", "/pause"].map(|path| post(path, "Authorization: bearer open-sesame\r\n")), [200; 2]);
    assert!(running.status()["paused"] == true && !running.get("/status").1.contains("sesame"));
    Router::new("lint").config("admin: {token: ''}").run().fails(2, "`admin.token` is empty");
}

#[test]
fn without_one_a_web_page_cannot_pause_and_a_stop_still_finishes_stdin() {
    let mut running = Router::new("run").serve();
    assert_eq!(running.request_with("POST", "/pause", "Origin: https://example.com\r\n").0, 403);
    assert_eq!((running.get("/pause").0, running.request("POST", "/pause").0), (405, 200));

    running.send("held\n");
    until("the record to wait", || running.metric("router_oldest_unsettled_seconds") > 0.5);

    assert_eq!(running.stdout(), "");
    assert_eq!(running.stop().stdout, "held\n");
}
