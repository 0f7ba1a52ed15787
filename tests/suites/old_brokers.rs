//! A short set of the guarantees and of security, on earlier releases of Kafka.

use serde_json::json;
use wasm_router_tests::{
    Audit, Broker, Feeder, Identity, OldBroker, Record, Router, Writer, free_ports, numbered, until,
};

#[test]
fn kafka_2_4_is_routed_by_librdkafka_with_a_warning_and_refuses_exactly_once_and_state() {
    let kafka = OldBroker::start("2.4.1", |_| String::new());
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("v")]);
    let router = Router::between(&kafka, &source, &copy);

    router.with("--exactly-once").run().fails(1, "needs Kafka 2.5 or later");
    router.with("--module @counter").run().fails(1, "a module with state needs Kafka 2.5 or later");
    router.with("--data-path batches").run().fails(1, "are older than Kafka 2.5");
    router.run_to_end().logs("before Kafka 2.8").logs("the data path is `librdkafka`, because the brokers at");

    assert_eq!(kafka.read(&copy), [Record::new("v")]);
}

#[test]
fn kafka_2_8_keeps_the_guarantees_and_its_old_message_formats_are_read() {
    let kafka = keeps_the_guarantees_over_sasl_and_tls("2.8.2");
    for format in ["0.9.0", "0.10.0"] {
        let (source, copy) =
            (kafka.topic_with("old", 4, &[("message.format.version", format)]), kafka.topic("copy", 4));
        for (codec, partition) in ["none", "gzip", "snappy", "lz4"].into_iter().zip(0..) {
            let writer = Writer::new(&kafka.address, &[("enable.idempotence", "false"), ("compression.type", codec)]);
            let old = |number| Record { headers: Vec::new(), ..numbered(number, 1).partition(partition) };
            (0..500)
                .map(old)
                .chain([Record::tombstone().partition(partition)])
                .for_each(|it| writer.send(&source, &it));
            writer.flush();
        }
        let config = format!("input: {{kafka: {{partitions: [{{topic: {source}, partition: 1, offset: 499}}]}}}}");

        Router::between(&kafka, &source, &copy).with("--data-path batches").run_to_end().counts([2004, 2004, 0, 0]);
        Router::new(&format!("run --brokers {}", kafka.address)).config(&config).run_to_end().counts([2, 2, 0, 0]);

        assert_eq!(kafka.read(&copy), kafka.read(&source), "{format}");
    }
}

#[test]
fn kafka_3_9_keeps_the_guarantees() {
    keeps_the_guarantees_over_sasl_and_tls("3.9.1");
}

fn keeps_the_guarantees_over_sasl_and_tls(release: &str) -> OldBroker {
    let (authority, mut secured) = (Identity::authority(), String::new());
    let server = authority.issue("broker");
    let in_one_line = |pem: &[u8]| String::from_utf8_lossy(pem).replace('\n', " ");
    let kafka = OldBroker::start(release, |listener| {
        secured = format!("127.0.0.1:{}", free_ports::<1>()[0]);
        format!(
            "listeners={listener},SASL_SSL://{secured}\nsasl.enabled.mechanisms=PLAIN\n\
             ssl.keystore.type=PEM\nssl.keystore.key={}\nssl.keystore.certificate.chain={}\n\
             listener.name.sasl_ssl.plain.connections.max.reauth.ms=2000\n\
             listener.name.sasl_ssl.plain.sasl.jaas.config=\
             org.apache.kafka.common.security.plain.PlainLoginModule required user_router=\"secret\";",
            in_one_line(&server.key_pem()),
            in_one_line(&server.certificate_pem()),
        )
    });
    let sasl = json!({"mechanism": "PLAIN", "username": "router", "password": "secret"});
    let config = json!({
        "input": {"kafka": {"brokers": secured, "tls": {"ca": "ca.pem"}, "sasl": sasl}},
        "modules": [{"use": "builtin:map", "config": {"when": "offset % 500 == 77", "key": "null"}}],
        "instance_id": "one",
        "data_path": "batches",
    });
    for delivery in ["", "--exactly-once"] {
        let router = Router::new(&format!("run {delivery} -X session.timeout.ms=6000")).config(&config.to_string());
        survives_rejections_and_a_crash(
            &kafka,
            &router.file("ca.pem", authority.certificate_pem()),
            !delivery.is_empty(),
        );
    }
    state_outlasts_a_restart(&kafka);
    kafka
}

fn state_outlasts_a_restart(kafka: &Broker) {
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    for _ in 0..2 {
        kafka.write(&source, [Record::new("v")]);
        Router::between(kafka, &source, &copy).with("--module @counter").run_to_end();
    }
    assert_eq!(kafka.read_counts(&source, "counter"), [2]);
}

/// The router's module takes the key from some records, which the destination comes to refuse.
fn survives_rejections_and_a_crash(kafka: &Broker, router: &Router, is_exactly_once: bool) {
    let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 1));
    let router = router.with(&format!("--from {source} --to {copy} --group {source} --dead-letter {dead}"));
    let crashing = router.serve();
    kafka.reconfigure(&copy, "cleanup.policy", "compact");
    let feeder = Feeder::start(kafka, &source, 1000);
    until("several sessions to end", || kafka.committed(&source, &source)[0] > Some(4000));

    drop(crashing);
    let running = router.serve();
    let count = feeder.finish();
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    running.stop();

    let is_bad = |number| number % 500 == 77;
    let copies = Audit::of_some(kafka, &copy, count, |number| !is_bad(number), |record| record);
    assert_eq!(Audit { duplicated: if is_exactly_once { copies.duplicated } else { 0 }, ..copies }, Audit::CLEAN);
    let letters = kafka.read(&dead);
    assert!(letters[0].text_of("router.error").contains("the broker refused it"), "{:?}", letters[0]);
    assert!(letters.len() >= (0..count).filter(|&number| is_bad(number)).count());
}
