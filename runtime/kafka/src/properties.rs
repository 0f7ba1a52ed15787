//! The settings of each librdkafka client: the router's defaults, then the user's, unless those would
//! void a guarantee.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use router_config::{Compression, Connection, KafkaInput, OutOfRange, Property};
use router_core::{Batching, Forwarding, Problem, nearest};

use super::client::{self, Consumer, Inbox, Producer};

pub const CLIENT_ID: &str = "wasm-router";
/// The least `message.max.bytes` that librdkafka takes, which a fetch must hold.
const SMALLEST_FETCH: usize = 1000;

#[rustfmt::skip]
const CONSUMER_ONLY: &[&str] = &[
    "auto.commit.interval.ms", "check.crcs", "coordinator.query.interval.ms", "enable.auto.commit",
    "enable.auto.offset.store", "enable.partition.eof", "fetch.error.backoff.ms", "fetch.max.bytes", "fetch.min.bytes",
    "fetch.queue.backoff.ms", "fetch.wait.max.ms", "group.instance.id", "group.protocol", "group.protocol.type",
    "group.remote.assignor", "heartbeat.interval.ms", "isolation.level", "max.partition.fetch.bytes",
    "max.poll.interval.ms", "partition.assignment.strategy", "queued.max.messages.kbytes", "queued.min.messages",
    "session.timeout.ms",
];

#[rustfmt::skip]
const PRODUCER_ONLY: &[&str] = &[
    "acks", "batch.num.messages", "batch.size", "compression.level", "compression.type", "delivery.report.only.error",
    "enable.gapless.guarantee", "enable.idempotence", "linger.ms", "message.max.bytes", "message.timeout.ms",
    "queue.buffering.backpressure.threshold", "queuing.strategy", "request.timeout.ms", "retries",
    "sticky.partitioning.linger.ms", "transaction.timeout.ms",
];

const ALIASES: &[(&str, &str)] = &[
    ("auto.commit.enable", "enable.auto.commit"),
    ("compression.codec", "compression.type"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("max.in.flight.requests.per.connection", "max.in.flight"),
    ("message.send.max.retries", "retries"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanism", "sasl.mechanisms"),
];

/// A property, the values that it may have, and why it may have no other.
const FIXED: &[(&str, &[&str], &str)] = &[
    ("acks", &["all", "-1"], "a write that not every replica has could be lost"),
    ("allow.auto.create.topics", &["false"], "a typo would make a topic; use `output.kafka.unknown_topic: create`"),
    ("auto.offset.reset", &[], "records could be skipped unseen; use `start` and `out_of_range` under `input.kafka`"),
    ("bootstrap.servers", &[], "the router must know which cluster it talks to; use `brokers`"),
    ("check.crcs", &["true"], "damaged records would be passed on"),
    ("delivery.report.only.error", &["false"], "offsets are committed by what is acknowledged"),
    ("enable.auto.commit", &["false"], "offsets would be committed before their records are written"),
    ("enable.auto.offset.store", &["false"], "offsets would be committed before their records are written"),
    ("enable.gapless.guarantee", &["false"], "one rejected record would stop the router, which keeps order by itself"),
    ("enable.idempotence", &["true"], "retries would duplicate and reorder records"),
    ("enable.partition.eof", &["true"], "the router needs it to see where a partition ends"),
    ("group.id", &[], "the router must know where its offsets are; use `group`"),
    ("isolation.level", &["read_committed"], "records of aborted transactions would be routed"),
    ("message.timeout.ms", &["0"], "a write that timed out may yet land, and would be duplicated"),
    ("partitioner", &[], "the router chooses partitions itself; use `output.kafka.partitioner`"),
    ("queue.buffering.max.kbytes", &[], "the router sizes this queue; use `limits.in_flight`"),
    ("queue.buffering.max.messages", &[], "the router sizes this queue; use `limits.in_flight`"),
    ("queuing.strategy", &["fifo"], "records would be reordered"),
    ("retries", &["2147483647"], "a write that was given up may yet land, and would be duplicated"),
    ("sasl.oauthbearer.method", &["default"], "the router gets tokens itself; use `sasl.oidc`"),
    (
        "transactional.id",
        &[],
        "each worker needs its own; use `delivery: exactly_once`, and `instance_id` for a stable one",
    ),
];

pub fn canonical(name: &str) -> &str {
    // librdkafka also takes its topic properties with this prefix.
    let name = name
        .strip_prefix("topic.")
        .filter(|rest| !rest.starts_with("metadata.") && *rest != "blacklist")
        .unwrap_or(name);
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, canonical)| canonical)
}

/// Whether it may only have the value that the router gives it anyway.
pub fn is_fixed(name: &str) -> bool {
    FIXED.iter().any(|(fixed, ..)| *fixed == name)
}

/// Needs no broker. No error shows a value that could be a secret.
pub fn refused_properties(connection: &Connection) -> impl Iterator<Item = Problem> {
    connection.properties.iter().filter_map(|property| Some(check(property).err()?.at(property.place.clone())))
}

pub fn refused_by_producer(connection: &Connection) -> Option<Problem> {
    refused_together::<Producer>(connection, for_producer(connection, Compression::default()))
}

pub fn refused_by_consumer(input: &KafkaInput) -> Option<Problem> {
    refused_together::<Consumer>(&input.connection, for_consumer(input, 0))
}

pub fn refused_by_transactions(input: &KafkaInput, output: &Connection) -> Option<Problem> {
    let (config, timeout) = (for_transactions(input, (output, Compression::default()), 0), transaction_timeout(output));
    let too_slow = (input.commit_interval > timeout / 2).then(|| {
        Problem::invalid(format!("`commit_interval` is over half of a transaction's time-out ({timeout:?})"))
            .help("shorten it, or raise the property `transaction.timeout.ms`")
    });
    too_slow.or_else(|| refused_together::<Producer>(output, config))
}

/// Some properties are wrong only together, which only making a client shows. This one connects to nothing.
fn refused_together<T: FromClientConfigAndContext<Inbox>>(
    connection: &Connection,
    mut config: ClientConfig,
) -> Option<Problem> {
    let last = connection.properties.last()?;
    let made = client::create_without_token::<T>(config.remove("bootstrap.servers"), Inbox::quiet());
    made.err().map(|problem| problem.at(last.place.clone()))
}

fn check(Property { name, value, .. }: &Property) -> Result<(), Problem> {
    if let Some((_, allowed, reason)) = FIXED.iter().find(|(fixed, ..)| *fixed == canonical(name))
        && !allowed.contains(&value.to_ascii_lowercase().as_str())
    {
        return Err(Problem::invalid(format!("the property `{name}` is refused: {reason}")).help("remove it"));
    }
    // librdkafka would blame `message.max.bytes`, which the user does not set for the consumer.
    if name == "fetch.max.bytes" && value.parse::<usize>().is_ok_and(|bytes| bytes < SMALLEST_FETCH) {
        return Err(Problem::invalid(format!("the property `{name}` is too small"))
            .help(format!("give at least {SMALLEST_FETCH}")));
    }
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(rdkafka::types::RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
            let near = nearest(name, CONSUMER_ONLY.iter().chain(PRODUCER_ONLY).copied())
                .filter(|near| strsim::levenshtein(near, name) < 4);
            let help =
                near.map_or("see librdkafka's CONFIGURATION.md".to_owned(), |near| format!("did you mean `{near}`?"));
            Err(Problem::invalid(format!("librdkafka has no property `{name}`")).help(help))
        }
        Err(KafkaError::ClientConfig(_, reason, ..)) => {
            let reason = reason.replace(&format!("\"{value}\""), "given");
            Err(Problem::invalid(format!("the property `{name}` is not valid: {}", reason.trim()))
                .help("see librdkafka's CONFIGURATION.md"))
        }
        Err(_) => Err(Problem::invalid(format!("the property `{name}` holds a NUL")).help("remove it")),
    }
}

fn given<'a>(connection: &'a Connection, name: &str) -> Option<&'a str> {
    connection
        .properties
        .iter()
        .rev()
        .find(|property| canonical(&property.name) == name)
        .map(|property| &*property.value)
}

/// A property's value as librdkafka understands it, which takes hexadecimal numbers and any letter case.
pub fn value(connection: &Connection, name: &str) -> Option<String> {
    ClientConfig::new().set(name, given(connection, name)?).create_native_config().ok()?.get(name).ok()
}

fn config(connection: &Connection, defaults: &[(&str, &str)], skipped: &[&[&str]]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set_log_level(if given(connection, "debug").is_some() {
        RDKafkaLogLevel::Debug
    } else {
        RDKafkaLogLevel::Warning
    });
    let shared = [
        ("bootstrap.servers", &*connection.brokers),
        ("client.id", CLIENT_ID),
        ("allow.auto.create.topics", if connection.embedded { "true" } else { "false" }),
        ("topic.metadata.refresh.interval.ms", "15000"),
        ("reconnect.backoff.max.ms", "2000"),
        ("socket.keepalive.enable", "true"),
    ];
    let own = connection.properties.iter().map(|property| (canonical(&property.name), &*property.value));
    let own = own.filter(|(name, _)| !skipped.iter().any(|list| list.contains(name)));
    secure(connection, &mut config);
    for (name, value) in shared.into_iter().chain(defaults.iter().copied()).chain(own) {
        config.set(name, value);
    }
    config
}

fn secure(Connection { tls, sasl, .. }: &Connection, config: &mut ClientConfig) {
    let mut set = |name, value: Option<&str>| {
        if let Some(value) = value {
            _ = config.set(name, value);
        }
    };
    let protocols = [None, Some("ssl"), Some("sasl_plaintext"), Some("sasl_ssl")];
    set("security.protocol", protocols[usize::from(tls.is_some()) + 2 * usize::from(sasl.is_some())]);
    if let Some(tls) = tls {
        let ca = tls.ca.clone().or_else(router_security::system_roots);
        set("ssl.ca.location", ca.as_deref().and_then(Path::to_str).or(Some("probe")));
        set("ssl.certificate.location", tls.cert.as_deref().and_then(Path::to_str));
        set("ssl.key.location", tls.key.as_deref().and_then(Path::to_str));
        set("ssl.key.password", tls.key_password.as_ref().map(|password| password.expose()));
    }
    if let Some(sasl) = sasl {
        set("sasl.mechanisms", Some(sasl.mechanism.name()));
        set("sasl.username", sasl.username.as_deref());
        set("sasl.password", sasl.password.as_ref().map(|password| password.expose()));
    }
}

/// For a client that only asks about topics.
pub fn for_questions(connection: &Connection) -> ClientConfig {
    config(connection, &[], &[CONSUMER_ONLY, PRODUCER_ONLY])
}

/// For a client that logs the brokers' versions.
pub fn for_probe(input: &KafkaInput) -> ClientConfig {
    let mut config = for_consumer(input, 0);
    config.set("debug", "feature").set_log_level(RDKafkaLogLevel::Debug);
    config
}

/// The default of `max.partition.fetch.bytes` under a delay, whose pauses throw the rest of a fetch away.
pub fn delayed_fetch(input: &KafkaInput) -> Option<usize> {
    input.delay.map(|_| 64 << 10)
}

/// `prefetch` is in bytes.
pub fn for_consumer(input: &KafkaInput, prefetch: usize) -> ClientConfig {
    /// librdkafka adds about 512 bytes to each record, which this keeps within twice the prefetch.
    const SMALLEST_RECORD: usize = 256;
    let kilobytes = (prefetch / 1024).clamp(1, 2_097_151).to_string();
    let messages = (prefetch / SMALLEST_RECORD).clamp(1, 10_000_000).to_string();
    // It counts compressed bytes, and librdkafka expands a whole answer at once.
    let fetch = (prefetch / 8).clamp(64 << 10, 50 << 20);
    // `message.max.bytes` caps the buffer that an lz4 batch first expands into. It must not exceed the fetch.
    let own_fetch = given(&input.connection, "fetch.max.bytes").map(|bytes| bytes.parse().unwrap_or(0));
    let expanded = own_fetch.unwrap_or(fetch).clamp(SMALLEST_FETCH, fetch).to_string();
    let fetch = fetch.to_string();
    let mut defaults = vec![
        // Assigning needs a group's name, even if it is never joined.
        ("group.id", input.group.as_deref().unwrap_or("wasm-router.unused")),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("auto.offset.reset", if input.out_of_range == OutOfRange::Skip { "earliest" } else { "error" }),
        ("isolation.level", "read_committed"),
        ("enable.partition.eof", "true"),
        ("check.crcs", "true"),
        ("fetch.queue.backoff.ms", "3"),
        ("fetch.wait.max.ms", "100"),
        ("queued.max.messages.kbytes", &kilobytes),
        ("queued.min.messages", &messages),
        ("fetch.max.bytes", &fetch),
        ("message.max.bytes", &expanded),
    ];
    let delayed_fetch = delayed_fetch(input).map(|bytes| bytes.to_string());
    if given(&input.connection, "max.partition.fetch.bytes").is_none() {
        defaults.extend(delayed_fetch.as_deref().map(|bytes| ("max.partition.fetch.bytes", bytes)));
    }
    // The group's leader finds new partitions in its own metadata. The age would follow the interval down.
    if given(&input.connection, "topic.metadata.refresh.interval.ms").is_none() {
        let interval = if input.is_one_of_many { "15000" } else { "3000" };
        defaults.extend([("topic.metadata.refresh.interval.ms", interval), ("metadata.max.age.ms", "45000")]);
    }
    // Under the newer protocol the broker decides these.
    if is_classic_group(input) {
        // Quick heartbeats make a rebalance quick, but many jobs' would be much of their process's work.
        let is_slow = input.is_one_of_many && given(&input.connection, "session.timeout.ms").is_none();
        let heartbeat = if is_slow { "3000" } else { "1000" };
        defaults
            .extend([("partition.assignment.strategy", "cooperative-sticky"), ("heartbeat.interval.ms", heartbeat)]);
    }
    config(&input.connection, &defaults, &[PRODUCER_ONLY])
}

pub fn is_classic_group(input: &KafkaInput) -> bool {
    given(&input.connection, "group.protocol").is_none_or(|protocol| !protocol.eq_ignore_ascii_case("consumer"))
}

pub fn instance_id(input: &KafkaInput) -> Option<&str> {
    given(&input.connection, "group.instance.id").or(input.instance_id.as_deref())
}

/// The consumer of one worker.
pub fn for_member(input: &KafkaInput, prefetch: usize, worker: usize) -> ClientConfig {
    let mut config = for_consumer(input, prefetch);
    if let Some(id) = member_instance_id(input, worker) {
        config.set("group.instance.id", id);
    }
    config
}

/// Two members with one static id would fence each other.
pub fn member_instance_id(input: &KafkaInput, worker: usize) -> Option<String> {
    instance_id(input).map(|id| if worker == 0 { id.to_owned() } else { format!("{id}.{worker}") })
}

/// That of one worker. Its form is a promise to users.
pub fn transactional_id(input: &KafkaInput, worker: usize) -> String {
    let instance = input.instance_id.clone().unwrap_or_else(|| format!("{:016x}", RandomState::new().hash_one(worker)));
    format!("wasm-router.{}.{instance}.{worker}", input.group.as_deref().unwrap_or_default())
}

/// The transactional producer of one worker.
pub fn for_transactions(input: &KafkaInput, output: (&Connection, Compression), worker: usize) -> ClientConfig {
    let (mut config, timeout) = (for_producer(output.0, output.1), transaction_timeout(output.0));
    config.set("transactional.id", transactional_id(input, worker));
    // A copy that times out is aborted, so it cannot be duplicated.
    config.set("transaction.timeout.ms", timeout.as_millis().to_string()).remove("message.timeout.ms");
    config
}

pub fn transaction_timeout(connection: &Connection) -> Duration {
    Duration::from_millis(value(connection, "transaction.timeout.ms").and_then(|it| it.parse().ok()).unwrap_or(10_000))
}

/// `preserve` leaves it to each batch's source, and this is then for records that have none.
pub fn codec_name(compression: Compression) -> &'static str {
    match compression {
        Compression::None => "none",
        Compression::Gzip => "gzip",
        Compression::Snappy => "snappy",
        Compression::Lz4 | Compression::Preserve => "lz4",
        Compression::Zstd => "zstd",
    }
}

/// The router forms the batches, so librdkafka is told to send at once whatever it is given.
pub fn for_producer(connection: &Connection, compression: Compression) -> ClientConfig {
    let defaults = [
        ("enable.idempotence", "true"),
        ("message.timeout.ms", "0"),
        ("compression.type", codec_name(compression)),
        ("message.max.bytes", "1000000000"),
        ("queue.buffering.max.messages", "0"),
        ("queue.buffering.max.kbytes", "2147483647"),
        ("linger.ms", "0"),
        ("batch.size", "1000000000"),
        ("batch.num.messages", "1000000"),
    ];
    config(connection, &defaults, &[CONSUMER_ONLY, &["linger.ms", "batch.size", "batch.num.messages"]])
}

/// The batching properties, which the router applies itself.
pub fn batching(connection: &Connection) -> Batching {
    let number = |name, default| value(connection, name).and_then(|value| value.parse::<f64>().ok()).unwrap_or(default);
    // The core's batch must stay whole, which librdkafka would split at `message.max.bytes`.
    let bytes = number("batch.size", 900_000.0).min(number("message.max.bytes", 1e9) - 512.0);
    let linger = Duration::try_from_secs_f64(number("linger.ms", 5.0) / 1000.0).unwrap_or_default();
    let records = number("batch.num.messages", 10_000.0) as usize;
    Batching {
        linger,
        records,
        bytes: bytes as usize,
        enough_bytes: usize::MAX,
        in_flight: 1,
        forwarding: Forwarding::Never,
        seals: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(name: &str, value: &str) -> Option<String> {
        check(&Property { name: name.to_owned(), value: value.to_owned(), place: None })
            .err()
            .map(|problem| problem.message)
    }

    #[test]
    fn every_codec_and_mechanism_is_built_in() {
        let features = ClientConfig::new().create_native_config().unwrap().get("builtin.features").unwrap();
        for codec in ["gzip", "snappy", "lz4", "zstd", "ssl", "sasl_plain", "sasl_scram", "sasl_oauthbearer"] {
            assert!(features.contains(codec), "{codec} is not among {features}");
        }
    }

    #[test]
    fn a_guarantee_cannot_be_voided_under_another_name() {
        for name in ["acks", "request.required.acks", "topic.acks", "topic.request.required.acks"] {
            assert!(refusal(name, "1").unwrap().contains("could be lost"), "{name}");
            assert_eq!(refusal(name, "all"), None);
        }
    }

    #[test]
    fn a_fetch_that_is_too_small_is_refused_by_its_own_name() {
        assert_eq!(refusal("fetch.max.bytes", "999").unwrap(), "the property `fetch.max.bytes` is too small");
        assert_eq!(refusal("fetch.max.bytes", "1000"), None);
    }

    #[test]
    fn the_groups_leader_sees_a_new_partition_as_soon_as_the_plan_does() {
        let mut invocation = router_config::Invocation::default();
        invocation.set("--brokers", "input.kafka.brokers", "localhost:1");
        invocation.set("--from", "input.kafka.topic_pattern", "any");
        let router_config::Input::Kafka(input) = invocation.resolve().unwrap().input else { panic!("not Kafka") };

        let interval = for_member(&input, 0, 0).get("topic.metadata.refresh.interval.ms").unwrap().parse().unwrap();

        assert!(Duration::from_millis(interval) <= crate::input_topics::REFRESH);
    }

    #[test]
    fn a_bad_value_is_not_shown() {
        assert!(!refusal("security.protocol", "hunter2").unwrap().contains("hunter2"));
    }
}
