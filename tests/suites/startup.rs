//! What is wrong at start gives one clear error and its exit status, and commits nothing.

use std::fs;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use wasm_router_tests::{Broker, Record, Router, module};

#[track_caller]
fn refuses(router: &Router, status: i32, text: &str) -> String {
    let started = Instant::now();
    let log = router.run().fails(status, text).log;
    assert!(started.elapsed() < Duration::from_secs(15), "it should not keep a user waiting for {text:?}");
    assert_eq!(log.lines().count(), 2, "only the error and its help should show:\n{log}");
    log
}

#[test]
fn each_mistake_is_refused_with_nothing_committed() {
    let kafka = Broker::shared();
    let (source, copy, small) = (kafka.topic("startup", 3), kafka.topic("copy", 3), kafka.topic("small", 2));
    kafka.write(&source, [Record::new("{}").partition(2)]);
    let good = Router::between(kafka, &source, &copy).with("--start latest");
    let filter = fs::read(module("filter")).unwrap();

    refuses(&Router::between(kafka, "no-such-source", &copy), 1, "the topic `no-such-source` does not exist");
    refuses(&Router::between(kafka, &source, "no-such-copy"), 1, "the topic `no-such-copy` does not exist");
    let misspelt = refuses(&Router::between(kafka, &source.replace("startup", "statrup"), &copy), 1, "does not exist");
    assert!(misspelt.contains(&format!("did you mean `{source}`?")), "{misspelt}");
    refuses(&good.with("--dead-letter no-such-dead"), 1, "the topic `no-such-dead` does not exist");
    refuses(
        &good.with("--module @by_market --set topics.lse=no-such-lse"),
        1,
        "the topic `no-such-lse` does not exist",
    );
    refuses(&Router::between(kafka, &source, &small), 1, &format!("`{source}` has 3 partitions but `{small}` has 2"));

    refuses(&good.with("--module missing.wasm"), 2, "cannot read the module `missing.wasm`");
    refuses(&good.with("--module ."), 2, "cannot read the module `.`");
    refuses(&good.with("--module text.wasm").file("text.wasm", "fn route() {}"), 2, "`text.wasm` is not WebAssembly");
    refuses(&good.with("--module empty.wasm").file("empty.wasm", ""), 2, "`empty.wasm` is empty");
    refuses(
        &good.with("--module half.wasm").file("half.wasm", &filter[..filter.len() / 2]),
        2,
        "is not valid WebAssembly",
    );
    refuses(
        &good.with("--module bare.wasm").file("bare.wasm", b"\0asm\x01\0\0\0"),
        2,
        "no hook that the router knows; it exports nothing",
    );
    refuses(
        &good.with("--module @no_hooks"),
        2,
        "no hook that the router knows; it exports `router:guest/lifecycle@1.1.0`",
    );
    refuses(&good.with("--module @filter --limit module_size=1KiB"), 2, "over `limits.module_size` (1KiB)");
    refuses(&good.with("--module @by_market --set topic.lse=x"), 2, "refuses its config: topic: there is no such key");
    refuses(&good.clone().config("\nwokers: 2"), 2, "router.yaml:2: unknown key `wokers`");
    refuses(&good.with("-X max.in.flight=10"), 2, "librdkafka refuses its properties");
    refuses(&good.with("-X acks=1"), 2, "the property `acks` is refused");

    assert_eq!((kafka.committed(&source, &source), kafka.total(&copy)), (vec![None; 3], 0));
    assert_eq!(kafka.partition_count("no-such-copy"), 0);
}

#[test]
fn a_broker_that_refuses_or_never_answers_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // A connected socket holds a port on which nothing listens, so no other test can be given it.
    let holder = std::net::TcpStream::connect(silent.local_addr().unwrap()).unwrap();
    let (closed, silent) = (holder.local_addr().unwrap(), silent.local_addr().unwrap());

    std::thread::scope(|scope| {
        for (address, ends, why) in [
            (closed, "--from a --to b", "Connection refused"),
            (closed, "--to b", "Connection refused"),
            (silent, "--from a", ""),
        ] {
            scope.spawn(move || {
                let log = refuses(
                    &Router::new(&format!("run --brokers {address} {ends}")),
                    1,
                    &format!("cannot reach Kafka at `{address}`"),
                );
                assert!(log.contains(why), "{log}");
            });
        }
    });
}

#[test]
fn a_module_of_another_major_version_is_refused_with_the_remedy() {
    let mut bytes = fs::read(module("obedient_typed")).unwrap();
    while let Some(at) = bytes.windows(6).position(|window| window == b"@1.1.0") {
        bytes[at + 1] = b'2';
    }
    refuses(&Router::new("run --module two.wasm").file("two.wasm", bytes), 2, "is for another version of the contract");
}

#[test]
fn a_module_without_its_wit_is_refused_with_the_remedy() {
    let mut bytes = fs::read(module("filter")).unwrap();
    while let Some(at) = bytes.windows(14).position(|window| window == b"component-type") {
        bytes[at] = b'x';
    }
    let log =
        refuses(&Router::new("run --module bare.wasm").file("bare.wasm", bytes), 2, "has hooks, but no embedded WIT");
    assert!(log.contains("`router build`"), "{log}");
}

#[test]
fn wrong_flags_exit_with_2() {
    refuses(&Router::new("run --set a=1 --module @filter"), 2, "`--set` has no `--module` before it");
    refuses(&Router::new("run --from a"), 2, "the Kafka input has no brokers");
    refuses(&Router::new("run --brokers b:1 --from a --from b --to c"), 2, "needs a consumer group");
    refuses(&Router::new("run --dead-letter d"), 2, "cannot tell them from good records");
    refuses(&Router::new("run @filter"), 2, "is a module, not the config");
    assert!(!refuses(&Router::new("run --brokers b:1 --to t -X hunter2"), 2, "`-X` takes a name").contains("hunter2"));
    assert_eq!(Router::new("run --no-such-flag").run().status, Some(2));
}

#[test]
fn a_coordinator_that_is_not_ready_yet_is_waited_for() {
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
    // A new cluster does this only now and then, so the fault is injected.
    let cluster = rdkafka::mocking::MockCluster::new(1).unwrap();
    cluster.create_topic("t", 1, 1).unwrap();
    cluster.request_errors(RDKafkaApiKey::OffsetFetch, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_COORDINATOR; 8]);

    Router::new(&format!("run --brokers {} --group g --output-format lines", cluster.bootstrap_servers()))
        .config("input: {kafka: {partitions: [{topic: t, partition: 0}]}}")
        .run_to_end();
}
