//! `{topic}`, and destinations that are created and kept like their sources.

use serde_json::{Value, json};
use wasm_router_tests::{Audit, Broker, Record, Router, Writer, module, numbered, root, until};

use crate::examples::example;

/// From the shared cluster to the second.
fn mirror(prefix: &str, output: Value) -> Router {
    let mut output = output;
    (output["brokers"], output["topic"]) = (Broker::second().address.clone().into(), "{topic}".into());
    let input =
        json!({"brokers": Broker::shared().address, "topic_pattern": format!(r"{prefix}\..+"), "group": prefix});
    Router::new("run").config(&json!({"input": {"kafka": input}, "output": {"kafka": output}}).to_string())
}

#[test]
fn a_compacted_topics_copy_is_compacted_and_has_its_tombstones_partitions_and_timestamps() {
    let (near, far) = (Broker::shared(), Broker::second());
    let settings = [
        ("cleanup.policy", "compact"),
        ("delete.retention.ms", "123456789"),
        ("message.timestamp.type", "LogAppendTime"),
        ("min.insync.replicas", "1"),
    ];
    let source = near.topic_with("orders.table", 3, &settings);
    let record = |number| {
        let record = numbered(number, 3).key(format!("k{}", number % 30));
        Record { value: record.value.clone().filter(|_| number % 4 != 3), ..record }
    };
    near.write(&source, (0..200).map(record));

    let router = example("mirror").env("KAFKA_BROKERS", &near.address).env("MIRROR_BROKERS", &far.address);
    let finished = router.with(&format!("--from {source} --group {source}")).run_to_end();

    finished.logs("does not get these settings").logs("min.insync.replicas");
    let copy = far.read(&source);
    assert!(copy == near.read(&source) && copy.iter().filter(|record| record.value.is_none()).count() == 50);
    let copied = settings.map(|(name, _)| far.setting(&source, name).unwrap());
    assert_eq!(
        (far.partition_count(&source), &copied[..3]),
        (3, &["compact", "123456789", "CreateTime"].map(String::from)[..])
    );
}

#[test]
fn without_copy_topic_config_a_compacted_source_is_warned_of() {
    let prefix = Broker::shared().name("warned");
    let source = Broker::shared().topic_with(&format!("{prefix}.table"), 1, &[("cleanup.policy", "compact")]);

    mirror(&prefix, json!({}))
        .with("--stop-at-end")
        .run()
        .fails(1, "does not exist")
        .logs("output.kafka.unknown_topic: create");
    mirror(&prefix, json!({"unknown_topic": "create"})).run_to_end().logs("is compacted, but");

    assert_eq!(Broker::second().setting(&source, "cleanup.policy").unwrap(), "delete");
}

#[test]
fn empty_topics_are_created_and_a_copy_grows_with_its_source() {
    let (near, far, prefix) = (Broker::shared(), Broker::second(), Broker::shared().name("growing"));
    let [first, short] = ["first", "short"].map(|stem| near.topic(&format!("{prefix}.{stem}"), 2));
    far.create(&short, 1, &[]);

    let running = mirror(&prefix, json!({"unknown_topic": "create", "copy_topic_config": true})).serve();
    assert_eq!([far.partition_count(&first), far.partition_count(&short)], [2, 2]);

    let later = near.topic_with(&format!("{prefix}.later"), 4, &[("retention.ms", "987654321")]);
    near.add_partitions(&first, 5);
    near.add_partitions(&short, 3);
    near.write(&short, (0..30).map(|number| numbered(number, 3)));
    until("the copies to follow", || [&later, &first, &short].map(|topic| far.partition_count(topic)) == [4, 5, 3]);
    far.await_records(&short, 30);
    running.stop();
    assert_eq!(
        (Audit::of(far, &short, 30), far.setting(&later, "retention.ms").unwrap()),
        (Audit::CLEAN, "987654321".into())
    );
}

#[test]
fn a_topic_that_a_module_names_grows_only_for_a_partition_that_is_preserved() {
    let kafka = Broker::shared();
    let (source, dead) = (kafka.topic("source", 3), kafka.topic("dead", 1));
    let [own, kept, hashed, numbered] = ["own", "kept", "hashed", "numbered"].map(|stem| kafka.topic(stem, 1));
    let copies = json!([[{"topic": kept}], [{"topic": hashed}, {"key": "k"}], [{"topic": numbered}, {"partition": 2}]]);
    kafka.write(&source, [Record::new(json!({"emit": copies}).to_string()).partition(2)]);

    let router = Router::between(kafka, &source, &own).config("output: {kafka: {unknown_topic: create}}");
    router.with(&format!("--module {} --dead-letter {dead}", module("obedient"))).run_to_end().counts([1, 2, 0, 1]);

    assert_eq!([&own, &kept, &hashed, &numbered].map(|topic| kafka.partition_count(topic)), [1, 3, 1, 1]);
    assert_eq!(kafka.read(&kept)[0].partition, 2);
}

#[test]
fn a_plain_mirror_forwards_batches_that_it_could_not_have_inflated() {
    let (near, far, prefix) = (Broker::shared(), Broker::second(), Broker::shared().name("sealed"));
    let sources = ["a", "b"].map(|stem| near.topic(&format!("{prefix}.{stem}"), 1));
    // One large batch each. A busy machine looks like a long link, on which smaller ones are merged.
    let (writer, mut random) = (
        Writer::new(&near.address, &[("linger.ms", "60000"), ("batch.num.messages", "85")]),
        fastrand::Rng::with_seed(1),
    );
    let mut noise = || Record::new(std::iter::repeat_with(|| random.u8(..)).take(10_000).collect::<Vec<_>>());
    sources.iter().for_each(|source| (0..85).for_each(|_| writer.send(source, &noise())));
    writer.flush();

    mirror(&prefix, json!({"unknown_topic": "create", "compression": "preserve"}))
        .with("--limit batch_size=16KiB")
        .run_to_end();

    assert!(sources.iter().all(|topic| far.total(topic) == 85 && far.read(topic) == near.read(topic)));
}

#[test]
fn a_loop_is_judged_by_the_clusters_id() {
    let kafka = Broker::shared();
    let (source, alias) = (kafka.topic("source", 1), kafka.address.replace("127.0.0.1", "localhost"));
    let input = format!("input: {{kafka: {{brokers: '{}', topics: [{source}], group: g}}}}", kafka.address);
    let switch = format!(
        "[{{use: 'builtin:switch', config: {{cases: [{{when: 'true', to: 'other:{source}'}}], otherwise: discard}}}}]"
    );

    for rest in [
        format!("output:\n  kafka:\n    brokers: {alias}\n    topic: {{topic}}"),
        format!("outputs: {{other: {{brokers: '{alias}'}}}}\nmodules: {switch}"),
    ] {
        let router = Router::new("run").config(&format!("{input}\n{rest}\n"));
        router.instead("lint router.yaml").run().succeeds();
        router.run().fails(2, "loop");
    }
}

#[test]
fn two_jobs_mirror_both_ways_and_no_record_comes_back() {
    let ([east, west], topic) = (
        std::thread::scope(|scope| [(); 2].map(|()| scope.spawn(Broker::start)).map(|it| it.join().unwrap())),
        "orders.eu",
    );
    for (kafka, value) in [(&east, "from the east"), (&west, "from the west")] {
        kafka.create(topic, 1, &[]);
        kafka.write(topic, [Record::new(value)]);
    }
    let both = Router::new("run").arg(root().join("examples/two-way").to_str().unwrap());
    let both = both.env("EAST_BROKERS", &east.address).env("WEST_BROKERS", &west.address);

    both.run_to_end();
    both.run_to_end();

    for (kafka, copy, value) in [(&east, "west.orders.eu", "from the west"), (&west, "east.orders.eu", "from the east")]
    {
        let mut topics = kafka.topics();
        topics.retain(|name| name.contains("orders"));
        assert_eq!((topics.len(), kafka.total(topic), kafka.read_texts(copy)), (2, 1, vec![value.to_owned()]));
    }
}
