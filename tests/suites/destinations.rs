//! Which topic and partition a copy goes to, and what happens when there is none.

use serde_json::json;
use wasm_router_tests::{Broker, Record, Router, until};

fn forward(topic: &str) -> Record {
    Record::new(json!({"forward": topic}).to_string())
}

fn causes(kafka: &Broker, dead: &str) -> Vec<String> {
    kafka.read(dead).iter().map(|record| record.text_of("router.cause").to_owned()).collect()
}

#[test]
fn each_partitioner_places_a_key_as_documented() {
    let kafka = Broker::shared();
    let source = kafka.topic("keyed", 3);
    kafka.write(&source, vec![Record::new("v").key("mk-123456").partition(2); 50]);
    let spread = |partitioner: &str, modules: &str| {
        let copy = kafka.topic(partitioner, 25);
        let line = format!(
            "run --brokers {} --from {source} --to {copy} --group {copy} --partitioner {partitioner}",
            kafka.address
        );
        Router::new(&line).with(modules).run_to_end();
        kafka.ends(&copy)
    };
    let only = |partition| (0..25).map(|index| if index == partition { 50 } else { 0 }).collect::<Vec<i64>>();
    let edit = |edit: &str| format!(r#"--module @obedient --set always={{"emit":[[{edit}]]}}"#);

    assert_eq!(spread("preserve", ""), only(2));
    assert_eq!(spread("murmur2", ""), only(5));
    assert_eq!(spread("crc32", ""), only(3));
    assert_eq!(spread("round_robin", ""), [2; 25]);
    assert_eq!(spread("preserve", &edit(r#"{"key":"mk-123456"}"#)), only(5));
    assert_eq!(spread("crc32", &edit(r#"{"key":"other"},{"partition_by":"mk-123456"}"#)), only(3));
    assert_eq!(spread("murmur2", &edit(r#"{"partition":24}"#)), only(24));
    assert_eq!(spread("preserve", &edit(r#""any_partition""#)), [2; 25]);
}

#[test]
fn least_backup_passes_over_the_partition_that_a_large_copy_waits_for() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 3));
    kafka.write(&source, [vec![Record::new("x".repeat(100_000))], vec![Record::new("small"); 50]].concat());

    // The linger keeps the large copy waiting while the others are placed.
    Router::between(kafka, &source, &copy).with("--partitioner least_backup -X linger.ms=3000").run_to_end();

    assert_eq!(kafka.ends(&copy), [1, 25, 25]);
}

#[test]
fn records_from_stdin_go_by_their_partition_or_else_their_key() {
    let kafka = Broker::shared();
    let copy = kafka.topic("piped", 25);
    let stdin = r#"{"key":"mk-123456","value":"a"} {"key":"mk-123456","value":"b","partition":7,"timestamp":12}"#;

    Router::new(&format!("run --brokers {} --to {copy} --input-format records", kafka.address)).pipe(stdin).succeeds();

    let records = kafka.read(&copy);
    assert!(records[0].partition == 5 && records[0].timestamp > Some(1_700_000_000_000), "{records:?}");
    assert_eq!(records[1], Record::new("b").key("mk-123456").partition(7).at(12));
}

#[test]
fn a_copy_with_nowhere_to_go_fails_alone() {
    let kafka = Broker::shared();
    let [source, allowed, secret, dead] = ["ok-source", "ok", "secret", "dead"].map(|stem| kafka.topic(stem, 1));
    let beyond = Record::new(json!({"emit": [[{"topic": allowed}, {"partition": 1}]]}).to_string());
    let records =
        [Record::new("kept"), forward("ok-missing"), forward(&secret), forward(&source), beyond, forward(&allowed)];
    kafka.write(&source, records);

    Router::new(&format!(
        "run --brokers {} --from {source} --group {source} --dead-letter {dead} --module @obedient",
        kafka.address
    ))
    .config("output: {kafka: {allowed_topics: ['ok-.*']}}")
    .run_to_end()
    .counts([6, 1, 0, 5]);

    assert_eq!(
        causes(kafka, &dead),
        ["no_destination", "unknown_topic", "topic_not_allowed", "topic_not_allowed", "partition_out_of_range"]
    );
    assert_eq!((kafka.total(&secret), kafka.total(&source), kafka.partition_count("ok-missing")), (0, 6, 0));
}

#[test]
fn an_unknown_topic_can_fall_back_or_be_created() {
    let kafka = Broker::shared();
    let (source, copy, new, made) =
        (kafka.topic("source", 4), kafka.topic("copy", 4), kafka.name("new"), kafka.name("made"));
    let record = forward(&new).partition(3);
    kafka.write(&source, [record.clone()]);
    let run = |policy: &str, to: &str| {
        Router::new(&format!("run --brokers {} --from {source} --to {to} --module @obedient", kafka.address))
            .config(&format!("output: {{kafka: {{unknown_topic: {policy}}}}}"))
            .run_to_end()
    };

    run("fallback", &copy);
    assert_eq!((kafka.read(&copy), kafka.partition_count(&new)), (vec![record.clone()], 0));

    run("create", &made);
    assert_eq!((kafka.read(&new), kafka.partition_count(&new), kafka.partition_count(&made)), (vec![record], 4, 4));
}

#[test]
fn a_partition_that_was_added_is_found_before_a_record_is_failed() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("growing", 1));
    let running = Router::between(kafka, &source, &copy).with("--module @obedient").serve();
    kafka.write(&source, [Record::new(json!({"count_partitions": copy}).to_string())]);
    until("the first commit", || kafka.lag(&source, &source) == 0);

    kafka.add_partitions(&copy, 2);
    kafka.write(&source, [Record::new(r#"{"emit":[[{"partition":1},{"value":"new"}]]}"#)]);

    assert_eq!(kafka.await_records(&copy, 2), [Record::new("1"), Record::new("new").partition(1)]);
    running.stop();
}

#[test]
fn distinct_destinations_are_limited() {
    let kafka = Broker::shared();
    let [source, a, b, dead] = ["source", "a", "b", "dead"].map(|stem| kafka.topic(stem, 1));
    kafka.write(&source, [&a, &b, &a].map(|topic| forward(topic)));

    Router::between(kafka, &source, &a)
        .with(&format!("--module @obedient --dead-letter {dead} --limit topics=1"))
        .run_to_end();

    assert_eq!((kafka.total(&a), kafka.total(&b), causes(kafka, &dead)), (2, 0, vec!["topic_limit".to_owned()]));
}

#[test]
fn a_loop_is_refused_under_any_address_of_the_cluster_unless_it_is_allowed() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("loop", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("once")]);
    let looping = Router::between(kafka, &source, &source);

    looping.run().fails(2, "would make a loop");
    Router::between(kafka, &source, &copy).with(&format!("--dead-letter {source}")).run().fails(2, "would make a loop");
    let alias = kafka.address.replace("127.0.0.1", "localhost");
    looping.clone().config(&format!("output: {{kafka: {{brokers: '{alias}'}}}}")).run().fails(2, "would make a loop");

    looping.config("output: {kafka: {allow_loops: true}}").run_to_end();
    assert_eq!(kafka.read_texts(&source), ["once", "once"]);
}

#[test]
fn a_topic_that_may_be_read_but_not_written_fails_its_record_or_the_start() {
    let authorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let kafka = Broker::start_with(&[authorizer, "allow.everyone.if.no.acl.found=true"]);
    let [source, copy, locked, dead] = ["source", "copy", "locked", "dead"].map(|stem| kafka.topic(stem, 1));
    kafka.make_read_only(&locked);
    kafka.write(&source, [forward(&locked), forward("__consumer_offsets").key("k"), Record::new("kept")]);

    Router::between(&kafka, &source, &locked)
        .run()
        .fails(1, &format!("the cluster's ACLs refuse the topic `{locked}`"));
    Router::between(&kafka, &source, &copy)
        .with(&format!("--module @obedient --dead-letter {dead}"))
        .run_to_end()
        .counts([3, 1, 0, 2]);

    assert_eq!(causes(&kafka, &dead), ["unknown_topic", "topic_not_allowed"]);
}

#[test]
fn a_destination_that_comes_back_smaller_stops_the_router_with_nothing_lost() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("shrinking", 4));
    let keyed = |range: std::ops::Range<u32>| range.map(|number| Record::new("v").key(number.to_string()));
    let router = Router::between(kafka, &source, &copy).with("--partitioner murmur2");
    let running = router.serve();
    kafka.write(&source, keyed(0..100));
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);

    kafka.delete(&copy);
    kafka.write(&source, keyed(100..200));
    until("the records to be read", || running.metric("router_records_read_total") == 200.0);
    kafka.create(&copy, 2, &[]);

    running.wait().fails(1, &format!("`{copy}` now has 2 partitions"));
    router.run_to_end();
    let copied = kafka.read(&copy);
    assert!(keyed(100..200).all(|record| copied.iter().any(|copy| copy.key == record.key)));
}

#[test]
fn a_topic_that_was_deleted_makes_room_under_the_limit() {
    let kafka = Broker::shared();
    let [source, first, second, dead] = ["source", "first", "second", "dead"].map(|stem| kafka.topic(stem, 1));
    let running = Router::new(&format!("run --brokers {} --from {source} --group {source}", kafka.address))
        .with(&format!("--dead-letter {dead} --limit topics=1 --workers 1"))
        .config("modules: [{use: 'builtin:map', config: {topic: key}}]\noutput: {kafka: {}}")
        .serve();
    let send = |topic: &str| kafka.write(&source, [Record::new("v").key(topic)]);
    send(&first);
    kafka.await_records(&first, 1);
    send(&second);
    assert!(kafka.await_records(&dead, 1)[0].text_of("router.error").contains("limits.topics"));

    kafka.delete(&first);

    until("room for the other topic", || {
        send(&second);
        std::thread::sleep(std::time::Duration::from_secs(1));
        kafka.total(&second) > 0
    });
    running.stop();
}
