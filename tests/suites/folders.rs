//! `router run DIR` and `router lint DIR`.

use std::fs;

use serde_json::json;
use wasm_router_tests::{Broker, Record, Router, Running, module, until};

fn state(running: &Running, name: &str) -> String {
    running.status()["jobs"][name]["state"].as_str().unwrap_or("absent").to_owned()
}

fn switch(when: &str) -> String {
    format!("modules: [{{use: 'builtin:switch', config: {{cases: [{{when: '{when}'}}], otherwise: discard}}}}]")
}

#[test]
fn fifty_jobs_run_in_one_process_and_none_disturbs_another() {
    const SOUND: usize = 47;
    let kafka = Broker::shared();
    let (source, copy, missing) = (kafka.topic("source", 1), kafka.topic("copy", 1), kafka.name("missing"));
    let job =
        |name: &str, to: &str, rest: &str| kafka.job(&source, to, rest).replace("group: ", &format!("group: {name}."));
    let mut router = Router::new("run jobs --admin 127.0.0.1:0")
        .file("jobs/invalid.yaml", "modulez: []")
        .file("jobs/missing.yaml", job("missing", &missing, ""))
        .file(
            "jobs/spins.yml",
            job("spins", &copy, &format!("modules: [{{use: '{}', config: {{always: spin}}}}]", module("unruly"))),
        )
        .file("jobs/a.test.yaml", "cases: []")
        .file("jobs/.hidden.yaml", "");
    for number in 0..SOUND {
        router = router.file(&format!("jobs/{number}.yaml"), job(&number.to_string(), &copy, &switch("offset >= 0")));
    }
    let save = |name: &str, config: String| fs::write(router.path(&format!("jobs/{name}.yaml")), config).unwrap();
    kafka.write(&source, [Record::new("1")]);

    let running = router.spawn();
    kafka.await_records(&copy, SOUND as i64);
    for (name, error) in [("invalid", "modulez"), ("missing", "does not exist"), ("spins", "limits.time")] {
        until(name, || running.status()["jobs"][name]["error"].as_str().is_some_and(|text| text.contains(error)));
    }
    assert_eq!(running.status()["jobs"].as_object().unwrap().len(), 50);
    assert_eq!(["/readyz", "/jobs/invalid/readyz", "/jobs/nobody/status"].map(|it| running.get(it).0), [503, 503, 404]);
    until("a job to be ready", || running.get("/jobs/7/readyz").0 == 200);

    assert_eq!(running.request("POST", "/jobs/invalid/pause").0, 503);

    // A module is replaced, an output changes, a file goes, a job is paused, and a missing topic comes.
    let other = kafka.topic("other", 1);
    save("0", job("0", &copy, &switch("offset < 0")));
    save("1", job("1", &other, &switch("offset >= 0")));
    fs::remove_file(router.path("jobs/2.yaml")).unwrap();
    assert_eq!(running.request("POST", "/jobs/3/pause").0, 200);
    kafka.create(&missing, 1, &[]);
    running.signal("HUP");
    until("the changes", || {
        let jobs = &running.status()["jobs"];
        jobs["0"]["version"] == 2 && jobs["1"]["output"]["topic"] == other && jobs["2"].is_null()
    });
    kafka.write(&source, [Record::new("2")]);

    kafka.await_records(&copy, 2 * SOUND as i64 - 4);
    assert_eq!((kafka.await_records(&other, 1), kafka.await_records(&missing, 2).len()), (vec![Record::new("2")], 2));
    assert!(kafka.is_group_empty(&format!("2.{source}"), &source));
    let metrics = running.get("/metrics").1;
    for number in (0..SOUND).filter(|number| ![1, 2].contains(number)) {
        assert!(
            metrics.contains(&format!("\nrouter_rebalances_total{{job_name=\"{number}\"}} 1\n")),
            "{number}: {metrics}"
        );
    }
    assert_eq!(metrics.matches("# TYPE router_rebalances ").count(), 1);
    assert!(running.metric(r#"router_job_failures_total{job_name="invalid"}"#) >= 1.0);
    assert_eq!(running.metric("router_records_written_total"), (2 * SOUND - 4 - 2 + 1 + 2) as f64);
    running.signal("TERM");
    running.wait().logs("job{job_name=5}: finished read=2 written=2");
}

#[test]
fn a_bad_change_leaves_a_job_running_and_a_second_job_cannot_take_its_group() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let config = kafka.job(&source, &copy, "admin: {listen: '127.0.0.1:0', token: sesame}");
    let router = Router::new("run jobs").file("jobs/my job.yaml", &config);
    let running = router.spawn();
    until("the job", || running.get("/jobs/my%20job/readyz").0 == 200);
    let pause = |lines| running.request_with("POST", "/jobs/my%20job/pause", lines).0;
    assert_eq!([pause(""), pause("Authorization: Bearer sesame\r\n")], [401, 200]);

    fs::write(router.path("jobs/twin.yaml"), &config).unwrap();
    fs::write(router.path("jobs/my job.yaml"), format!("{config}workers: 2\n{}", switch("1 +"))).unwrap();
    running.await_log("reload refused");
    running.await_log("`my job` and `twin` share the group");
    assert_eq!([state(&running, "my job"), state(&running, "twin")], ["paused", "failed"]);

    fs::write(router.path("jobs/my job.yaml"), config.lines().next().unwrap()).unwrap();
    running.await_log("as if it were cut short");
    fs::write(router.path("jobs/my job.yaml"), format!("{config}workers: 2\n")).unwrap();
    running.signal("HUP");
    until("a restart", || running.status()["jobs"]["my job"]["workers"] == 2);
    assert_eq!([state(&running, "my job"), state(&running, "twin")], ["paused", "failed"]);
    running.stop();

    let both = router.with("--stop-at-end").run();
    assert_eq!((both.status, both.log.matches("share the group").count()), (Some(1), 2));
}

#[test]
fn with_stop_at_end_each_job_runs_once_and_one_that_fails_gives_the_status() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("1")]);
    let router = Router::new("run jobs --log-format json").file("jobs/a.YAML", kafka.job(&source, &copy, ""));

    router.run_to_end().logs(r#""job_name":"a""#);

    let finished = router.clone().file("jobs/pipe.yaml", "workers: 1").with("--stop-at-end").run();
    assert_eq!((finished.logs("needs Kafka at both ends").status, kafka.total(&copy)), (Some(1), 1));
    router.instead("run jobs --group one").run().fails(2, "`--group` is for one job");
}

#[test]
fn lint_finds_jobs_that_share_a_group_or_make_a_loop() {
    let job = |brokers: &str, from: &str, group: &str, rest: serde_json::Value| {
        let mut job = json!({"input": {"kafka": {"brokers": brokers, "topics": [from], "group": group}}, "output": {"kafka": {"topic": "end"}}});
        job.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
        job.to_string()
    };
    let routes = json!({"modules": [{"use": "builtin:switch", "config": {"cases": [{"when": "true", "to": "c"}], "otherwise": "keep"}}]});
    let router = Router::new("lint jobs")
        .file("jobs/a.yaml", job("one:1,two:1", "a", "a", json!({"output": {"kafka": {"topic": "b"}}})))
        .file("jobs/b.yaml", job("one:1", "b", "b", routes))
        .file("jobs/c.yaml", job("one:1", "c", "c", json!({})))
        .file("jobs/far.yaml", job("far:1", "c", "a", json!({"output": {"kafka": {"topic": "a"}}})));
    router.run().succeeds().prints("jobs/far.yaml: ok\njobs: ok\n");
    let with_c = |config: String| router.clone().file("jobs/c.yaml", config).run();

    with_c(job("TWO:1", "c", "a", json!({}))).fails(2, "`a` and `c` share the group `a`");
    with_c(job("one:1", "c", "c", json!({"dead_letter": {"topic": "a"}})))
        .fails(2, "`a` writes `b`, then `b` writes `c`, then `c` writes `a`, which `a` reads");
    with_c(job("one:1", "c", "c", json!({"output": {"kafka": {"topic": "a", "allow_loops": true}}}))).succeeds();
    Router::new("lint .").run().fails(2, "has no config");
}
