//! Jobs that write to several clusters.

use std::sync::Arc;
use std::thread;

use serde_json::{Value, json};
use wasm_router_tests::{Audit, Broker, Record, Relay, Router, module, numbered, set, until};

use crate::examples::example;

/// A cluster that the router reaches only through the relay, with a password of the cluster's own.
struct Region {
    name: &'static str,
    kafka: Broker,
    relay: Arc<Relay>,
}

impl Region {
    fn start(name: &'static str) -> Self {
        let relay = Relay::start();
        let secured = format!(
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RELAYED:SASL_PLAINTEXT
listener.name.relayed.sasl.enabled.mechanisms=PLAIN
listener.name.relayed.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_router=\"secret-of-{name}\";"
        );
        let kafka = Broker::start_custom(|listeners| [relay.listener_beside(listeners), set(&[&secured])].concat());
        Self { name, kafka, relay }
    }

    fn section(&self) -> Value {
        let sasl = json!({"mechanism": "PLAIN", "username": "router", "password": format!("secret-of-{}", self.name)});
        json!({"brokers": self.relay.address, "sasl": sasl})
    }
}

#[test]
fn each_region_gets_only_its_own_and_one_that_is_down_holds_up_only_its_partitions() {
    const RECORDS: u64 = 300_000;
    const LIMIT: usize = 8 << 20;
    let regions = thread::scope(|scope| {
        ["hub", "eu", "us"].map(|it| scope.spawn(move || Region::start(it))).map(|it| it.join().unwrap())
    });
    let [hub, eu, us] = &regions;
    regions.iter().for_each(|region| region.kafka.create("orders", 4, &[]));
    let mut input = hub.section();
    (input["topics"], input["group"]) = ("orders".into(), "regions".into());
    let cases = json!([{"when": "partition < 2", "to": "eu:orders"}]);
    let switch = json!({"cases": cases, "otherwise": {"to": "us:orders"}, "tombstones": "evaluate"});
    let config = json!({
        "input": {"kafka": input},
        "modules": [{"use": "builtin:switch", "config": switch}],
        "outputs": {"eu": eu.section(), "us": us.section()},
        "limits": {"in_flight": LIMIT},
    });
    let running = Router::new("run -X client.id=flag-of-hub").config(&config.to_string()).serve();
    let written = |output: &str| running.metric(&format!("router_output_records_total{{output=\"{output}\"}}")) as u64;
    hub.kafka.write("orders", (0..100).map(|number| numbered(number, 4)));
    until("the first copies", || [written("eu"), written("us")] == [50, 50]);

    eu.kafka.node(0).kill();
    hub.kafka.write("orders", (100..RECORDS).map(|number| numbered(number, 4)));
    until("the other region to have all of its own, committed", || {
        assert!(running.metric("router_bytes_in_flight") < LIMIT as f64);
        hub.kafka.committed("regions", "orders") == [25, 25, RECORDS / 4, RECORDS / 4].map(|it| Some(it as i64))
    });
    until("the outage to show", || running.status()["outputs"]["eu"]["ready"] == false);
    assert!(running.status()["outputs"]["us"]["ready"] == true && running.get("/readyz").1.contains("`eu:orders`"));

    until("the cluster to start again", || eu.kafka.node(0).start());
    until("its partitions to catch up", || hub.kafka.lag("regions", "orders") == 0 && running.get("/readyz").0 == 200);
    running.stop();
    for (region, partitions) in [(eu, 0..2), (us, 2..4)] {
        let audit = Audit::of_some(&region.kafka, "orders", RECORDS, |it| partitions.contains(&(it % 4)), |it| it);
        assert_eq!(audit, Audit::CLEAN);
    }
    for Region { name, relay, .. } in &regions {
        let seen =
            ["secret-of-hub", "flag-of-hub", "secret-of-eu", "secret-of-us"].map(|it| relay.logins().contains(it));
        assert_eq!(seen, ["hub", "hub", "eu", "us"].map(|owner| owner == *name));
    }

    // The example, on the listeners that need no password.
    hub.kafka.create("customers", 1, &[("cleanup.policy", "compact")]);
    hub.kafka.create("customers-dlq", 1, &[]);
    let of = |region: &str| [Record::new("{}"), Record::tombstone()].map(|it| it.key(region).header("region", region));
    hub.kafka.write("customers", [of("eu"), of("us"), of("moon")].concat());
    let router = example("regions").env("KAFKA_BROKERS", &hub.kafka.address).env("EU_BROKERS", &eu.kafka.address);
    router.env("US_BROKERS", &us.kafka.address).run_to_end().counts([6, 4, 0, 2]);
    assert_eq!([eu.kafka.read("customers"), us.kafka.read("customers")], [of("eu"), of("us")]);
}

#[test]
fn each_output_has_its_own_rules_on_both_data_paths() {
    for path in ["batches", "librdkafka"] {
        let (near, far) = (Broker::shared(), Broker::second());
        let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| near.topic(stem, 2));
        let (spare, late) = (format!("spare.{source}"), near.name("late"));
        [&copy, &spare].into_iter().for_each(|topic| far.create(topic, 1, &[]));
        let to = |topic: String| json!([{"topic": topic}]);
        let copies = [to(copy.clone()), to(format!("far:{copy}")), to("far:missing".into()), to(format!("far:{late}"))];
        let record = Record::new(json!({"emit": copies}).to_string()).partition(1).header("secret", "1");
        near.write(&source, [record.clone(), Record::new(r#"{"forward":"typo:a"}"#)]);
        let configure = |allowed: &str| {
            let output = json!({
                "brokers": far.address, "topic": "spare.{topic}", "unknown_topic": "fallback", "partitioner": "murmur2",
                "compression": "zstd", "headers": {"exclude": "secret"}, "allowed_topics": allowed,
            });
            let rest = format!("outputs: {{far: {output}}}\ndead_letter: {{topic: {dead}}}\ndata_path: {path}");
            near.job(&source, &copy, &format!("{rest}\nmodules: [{{use: '{}'}}]", module("obedient")))
        };
        let router = Router::new("run").config(&configure("copy.*|spare.*|missing"));

        router
            .run_to_end()
            .counts([2, 3, 0, 2])
            .logs("outputs.far.allowed_topics")
            .logs("`typo` is not under `outputs`");

        let stripped = record.clone().without_headers("secret").partition(0);
        assert_eq!(
            [near.read(&copy), far.read(&copy), far.read(&spare)],
            [[record], [stripped.clone()], [stripped.clone()]]
        );
        far.create(&late, 1, &[]);
        router
            .file("router.yaml", configure(".*"))
            .instead("dlq replay router.yaml --cause topic_not_allowed")
            .run()
            .succeeds();
        assert_eq!(
            (far.read(&late), far.total(&copy), far.total(&spare), near.total(&copy)),
            (vec![stripped], 1, 1, 1)
        );
    }
}

#[test]
fn what_cannot_work_is_refused_with_its_remedy() {
    let input = "input: {kafka: {brokers: 'hub:1', topics: [a], group: g}}";
    let switch = "modules: [{use: 'builtin:switch', config: {cases: [{when: value.eu, to: 'eu:a'}], otherwise: keep}}]";
    let many: serde_json::Map<_, _> = (0..16).map(|number| (format!("o{number}"), json!({"brokers": "b:1"}))).collect();
    for (rest, error) in [
        (&*format!("outputs: {{eu: {{brokers: 'eu:1'}}}}\n{switch}"), "so it needs `tombstones`"),
        (switch, "`eu` is not under `outputs`"),
        ("outputs: {eu: {tls: true}}", "this output has no brokers"),
        ("outputs: {'e.u': {brokers: 'eu:1'}}", "cannot name an output"),
        ("outputs: {eu: {brokers: 'eu:1', topic: a}}", "have a module send to `eu:TOPIC`"),
        ("outputs: {eu: {brokers: 'eu:1'}}\ndelivery: exactly_once", "stays within one cluster"),
        (&*format!("outputs: {}", json!(many)), "15 are allowed"),
        ("output: {kafka: {topic: '{topic}'}}", "in a loop"),
        ("output: {kafka: {topic: 'eu.{Topic}'}}", "write `{topic}` for the source's"),
        ("output: {kafka: {topic: b, copy_topic_config: true}}", "output.kafka.unknown_topic: create"),
        (
            "output: {kafka: {topic: b, schema_registry: {url: 'http://r', copy: value}}}",
            "no registry to copy the schemas from",
        ),
        ("schema_registry: {url: 'http://r', copy: [value]}", "move it to `output.kafka.schema_registry`"),
    ] {
        assert_eq!(Router::new("lint").config(&format!("{input}\n{rest}\n")).run().logs(error).status, Some(2));
    }
    let mirror = "input: {kafka: {brokers: 'hub:1', topics: [a]}}\noutput: {kafka: {brokers: 'b:1', topic: '{topic}'}}";
    Router::new("lint").config(mirror).run().fails(2, "needs a consumer group");
}

#[test]
fn a_second_switch_does_not_broadcast_one_regions_tombstone_to_another_cluster() {
    let switch = |config: Value| json!({"use": "builtin:switch", "config": config});
    let modules = [
        switch(json!({"cases": [{"when": "true", "to": "eu:a"}], "otherwise": "discard"})),
        switch(json!({"cases": [{"when": "value.public", "to": "world"}], "otherwise": "keep"})),
    ];
    let config = json!({"modules": modules, "outputs": {"eu": {"brokers": "eu:1"}}});
    let router = Router::new("run --input-format records --output-format records").config(&config.to_string());

    assert_eq!(router.pipe(r#"{"key":"private","value":null}"#).fails(1, "so it needs `tombstones`").stdout, "");
}
