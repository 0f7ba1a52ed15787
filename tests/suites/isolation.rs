//! A destination that is missing, or not known yet, holds up only the records that need it.

use wasm_router_tests::{Audit, Broker, Record, Relay, Router, numbered, until};

/// Partition 0 of four writes to a topic that is deleted, and far more arrives for it than the router may hold.
fn route_past_a_deleted_destination(flags: &str) {
    const BEFORE: u64 = 100;
    const COUNT: u64 = 120_000;
    let kafka = Broker::shared();
    let [source, copy, deleted] = ["source", "copy", "deleted"].map(|stem| kafka.topic(stem, 4));
    let running = Router::between(kafka, &source, &copy)
        .config(&format!(
            r#"modules: [{{use: 'builtin:map', config: {{when: partition == 0, topic: "'{deleted}'"}}}}]"#
        ))
        .with(&format!("--limit in_flight=4MiB {flags}"))
        .serve();
    kafka.write(&source, (0..BEFORE).map(|number| numbered(number, 4)));
    until("the first commit", || kafka.lag(&source, &source) == 0);

    kafka.delete(&deleted);
    kafka.write(&source, (BEFORE..COUNT).map(|number| numbered(number, 4)));
    let mut most_held = 0.0_f64;
    until("the other partitions to be committed", || {
        most_held = most_held.max(running.metric("router_bytes_in_flight"));
        kafka.committed(&source, &source) == [BEFORE, COUNT, COUNT, COUNT].map(|count| Some(count as i64 / 4))
    });

    assert_eq!(Audit::of_some(kafka, &copy, COUNT, |number| number % 4 != 0, |record| record), Audit::CLEAN);
    assert!((200e3..f64::from(4 << 20)).contains(&most_held), "it held {most_held} bytes");
    until("the router to say why it waits", || running.get("/readyz").1.contains("does not exist"));
    kafka.create(&deleted, 4, &[]);
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    let is_since = |number| number % 4 == 0 && number >= BEFORE;
    assert_eq!(Audit::of_some(kafka, &deleted, COUNT, is_since, |record| record), Audit::CLEAN);
    assert_eq!(running.metric("router_rebalances_total"), 1.0);
    running.stop();
}

#[test]
fn partitions_that_do_not_write_to_a_deleted_destination_keep_committing_within_the_memory_bound() {
    route_past_a_deleted_destination("");
}

#[test]
fn partitions_that_do_not_write_to_a_deleted_destination_keep_committing_exactly_once() {
    route_past_a_deleted_destination("--exactly-once");
}

#[test]
fn thousands_of_missing_topics_are_asked_about_in_a_few_requests() {
    const MISSING: u64 = 5000;
    let relay = Relay::start();
    let kafka = Broker::start_custom(|listeners| relay.listener_beside(listeners));
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let named = |number| [format!("missing-{number}"), copy.clone()].map(|topic| Record::new("v").key(topic));
    kafka.write(&source, (0..MISSING).flat_map(named));

    Router::new(&format!(
        "run --brokers {} --from {source} --to {copy} --start earliest --on-error discard",
        relay.address
    ))
    .config("modules: [{use: 'builtin:map', config: {topic: key}}]")
    .run_to_end()
    .counts([2 * MISSING, MISSING, MISSING, 0]);

    assert!((1..MISSING / 20).contains(&relay.questions()), "{} requests", relay.questions());
}
