//! The settings of the router's own client, from the librdkafka properties that it honours.

use std::time::Duration;

use router_config::{Compression, Connection, KafkaInput, OutOfRange};
use router_core::{Batching, Forwarding, Problem};
use router_protocol::{Address, Backoff, ClusterSettings, FetchSettings, ProduceSettings, TransactionSettings};
use router_records::Codec;
use socket2::Domain;

use super::network::{Dialer, SocketSettings};
use super::producer::ProducerSettings;
use super::properties::{self, canonical};

const DEFAULT_PORT: u16 = 9092;

#[rustfmt::skip]
const HONOURED: &[&str] = &[
    "batch.num.messages", "batch.size", "broker.address.family", "client.id", "client.rack", "compression.level",
    "compression.type", "connections.max.idle.ms", "fetch.max.bytes", "fetch.min.bytes", "fetch.wait.max.ms",
    "linger.ms", "max.in.flight", "max.partition.fetch.bytes", "message.max.bytes", "metadata.max.age.ms",
    "receive.message.max.bytes", "request.timeout.ms", "socket.connection.setup.timeout.ms", "socket.keepalive.enable",
    "socket.nagle.disable", "socket.receive.buffer.bytes", "socket.send.buffer.bytes", "socket.timeout.ms",
    "ssl.endpoint.identification.algorithm", "topic.metadata.refresh.interval.ms", "transaction.timeout.ms",
];
const HONOURED_FAMILIES: &[&str] = &["reconnect.backoff.", "retry.backoff."];

/// Those of the group, which librdkafka still joins, and those of its own log.
#[rustfmt::skip]
const BESIDE_THE_DATA: &[&str] = &[
    "auto.commit.interval.ms", "client.software.name", "client.software.version", "coordinator.query.interval.ms",
    "debug", "enable.metrics.push", "group.instance.id", "group.protocol", "group.protocol.type",
    "group.remote.assignor", "heartbeat.interval.ms", "log.connection.close", "log.thread.name", "log_level",
    "max.poll.interval.ms", "partition.assignment.strategy", "session.timeout.ms",
];

/// The first property that only librdkafka honours.
pub fn unhonoured(connection: &Connection, compression: Option<Compression>) -> Option<&router_config::Property> {
    /// From this level on, librdkafka's lz4 is another algorithm.
    const LZ4_HIGH_COMPRESSION: u64 = 3;
    let is_lz4 = compression.is_some_and(|compression| codec(connection, compression).0 == Codec::Lz4);
    connection.properties.iter().find(|property| match canonical(&property.name) {
        "compression.level" => is_lz4 && number(connection, "compression.level") >= Some(LZ4_HIGH_COMPRESSION),
        name => {
            let is_of_family = HONOURED_FAMILIES.iter().any(|family| name.starts_with(family));
            !(is_of_family || HONOURED.contains(&name) || BESIDE_THE_DATA.contains(&name) || properties::is_fixed(name))
        }
    })
}

/// `None` also for -1, which stands for a default.
fn number(connection: &Connection, name: &str) -> Option<u64> {
    properties::value(connection, name)?.parse().ok()
}

fn bytes(connection: &Connection, name: &str) -> Option<usize> {
    number(connection, name).filter(|&bytes| bytes > 0).map(|bytes| bytes as usize)
}

fn time(connection: &Connection, name: &str, default_ms: u64) -> Duration {
    Duration::from_millis(number(connection, name).unwrap_or(default_ms))
}

fn backoff(connection: &Connection, family: &str, longest_ms: u64) -> Backoff {
    let [first, longest] = [format!("{family}.ms"), format!("{family}.max.ms")];
    Backoff { first: time(connection, &first, 100), longest: time(connection, &longest, longest_ms) }
}

fn largest_answer(connection: &Connection) -> usize {
    let for_fetch = bytes(connection, "fetch.max.bytes").unwrap_or(0);
    bytes(connection, "receive.message.max.bytes").unwrap_or(100_000_000.max(for_fetch))
}

pub fn dialer(connection: &Connection) -> Result<Dialer, Problem> {
    /// Brokers close a connection after ten idle minutes, and Event Hubs after four.
    const IDLE: Duration = Duration::from_secs(180);
    let is = |name, value| properties::value(connection, name).as_deref() == Some(value);
    let families = [("v4", Domain::IPV4), ("v6", Domain::IPV6)];
    let settings = SocketSettings {
        client_id: properties::value(connection, "client.id").unwrap_or_else(|| properties::CLIENT_ID.to_owned()),
        timeout: time(connection, "socket.timeout.ms", 30_000),
        quick_timeout: time(connection, "socket.timeout.ms", 8000),
        setup_timeout: time(connection, "socket.connection.setup.timeout.ms", 10_000),
        idle: match number(connection, "connections.max.idle.ms") {
            Some(0) => Duration::MAX,
            given => given.map_or(IDLE, Duration::from_millis),
        },
        reconnect: backoff(connection, "reconnect.backoff", 2000),
        largest_answer: largest_answer(connection),
        send_buffer: bytes(connection, "socket.send.buffer.bytes"),
        receive_buffer: bytes(connection, "socket.receive.buffer.bytes"),
        keeps_alive: !is("socket.keepalive.enable", "false"),
        has_no_delay: !is("socket.nagle.disable", "false"),
        family: families.into_iter().find(|(name, _)| is("broker.address.family", name)).map(|(_, family)| family),
        verifies_hostname: !is("ssl.endpoint.identification.algorithm", "none"),
    };
    Dialer::new(connection, settings)
}

pub fn cluster(connection: &Connection) -> ClusterSettings {
    let oldest = time(connection, "metadata.max.age.ms", 900_000);
    let interval = match properties::value(connection, "topic.metadata.refresh.interval.ms") {
        None => Duration::from_secs(15),
        Some(given) => given.parse().ok().filter(|&ms| ms > 0).map_or(oldest, Duration::from_millis),
    };
    ClusterSettings {
        bootstrap: connection.brokers.split(',').map(address).collect(),
        refresh_interval: interval.min(oldest),
        backoff: backoff(connection, "retry.backoff", 1000),
    }
}

/// librdkafka takes a protocol before an address, and needs neither a host nor a port.
fn address(written: &str) -> Address {
    let written = written.split_once("://").map_or(written, |(_, rest)| rest.split('/').next().unwrap_or(rest));
    match written.rsplit_once(':') {
        Some(("", port)) => format!("localhost:{port}"),
        Some((host, _)) if !host.contains(':') || host.ends_with(']') => written.to_owned(),
        Some(_) if !written.starts_with('[') => format!("[{written}]:{DEFAULT_PORT}"),
        _ => format!("{written}:{DEFAULT_PORT}"),
    }
    .into()
}

/// `allowance` is the most that it asks for at once.
pub fn fetching(input: &KafkaInput, allowance: usize) -> FetchSettings {
    let connection = &input.connection;
    // Else the wait would hold up records that are too few.
    let may_wait_long = number(connection, "fetch.min.bytes").is_none_or(|bytes| bytes <= 1);
    FetchSettings {
        rack: properties::value(connection, "client.rack").unwrap_or_default(),
        min_bytes: number(connection, "fetch.min.bytes").unwrap_or(1) as usize,
        max_wait: time(connection, "fetch.wait.max.ms", 100),
        idle_wait: time(
            connection,
            "fetch.wait.max.ms",
            if may_wait_long { input.idle_wait().as_millis() as u64 } else { 100 },
        ),
        max_bytes: bytes(connection, "fetch.max.bytes"),
        partition_max_bytes: bytes(connection, "max.partition.fetch.bytes").or(properties::delayed_fetch(input)),
        // An answer is its records and a little more for each partition.
        allowance: allowance.min(largest_answer(connection) / 2),
        replica_lease: time(connection, "metadata.max.age.ms", 300_000),
        skips: input.out_of_range == OutOfRange::Skip,
    }
}

/// The codec of the output, and whether a source's own goes before it. The property goes before both.
fn codec(connection: &Connection, compression: Compression) -> (Codec, bool) {
    let given = properties::value(connection, "compression.type");
    let name = given.as_deref().unwrap_or(properties::codec_name(compression));
    let named = Codec::ALL.into_iter().find(|codec| format!("{codec:?}").eq_ignore_ascii_case(name));
    (named.unwrap_or(Codec::Lz4), given.is_none() && compression == Compression::Preserve)
}

pub fn batching(connection: &Connection, compression: Compression) -> Batching {
    let forwarding = match codec(connection, compression) {
        (_, true) => Forwarding::OfAnyCodec,
        (codec, false) => Forwarding::Of(codec),
    };
    let in_flight = bytes(connection, "max.in.flight").unwrap_or(usize::MAX).min(router_protocol::MOST_IN_FLIGHT);
    // A limit on a record's size takes a look at each.
    let seals = bytes(connection, "message.max.bytes").is_none();
    // A batch is cheaper to build while its records are in the processor's cache.
    let enough_bytes = bytes(connection, "batch.size").unwrap_or(256 << 10);
    Batching { enough_bytes, in_flight, forwarding, seals, ..properties::batching(connection) }
}

pub fn producing(settings: &ProducerSettings) -> ProduceSettings {
    let connection = &settings.connection;
    let (codec, preserves_codec) = codec(connection, settings.compression);
    ProduceSettings {
        cluster: settings.cluster,
        codec,
        preserves_codec,
        compression_level: number(connection, "compression.level").map(|level| level as u32),
        stamps_undated: settings.stamps_undated,
        timeout: time(connection, "request.timeout.ms", 30_000),
        request_bytes: bytes(connection, "message.max.bytes").unwrap_or(1_000_000),
        largest_record: bytes(connection, "message.max.bytes"),
        transactions: settings.transactional.as_ref().map(|(input, worker)| TransactionSettings {
            id: properties::transactional_id(input, *worker),
            timeout: properties::transaction_timeout(connection),
            group: input.group.clone().unwrap_or_default(),
            instance_id: properties::member_instance_id(input, *worker).filter(|_| input.joins_group()),
            metadata: input.offset_metadata.clone(),
        }),
    }
}

#[cfg(test)]
mod tests {
    use router_config::Property;

    use super::*;

    fn with(name: &str, value: &str) -> Connection {
        let properties = vec![Property { name: name.to_owned(), value: value.to_owned(), place: None }];
        Connection { brokers: "b:1".to_owned(), tls: None, sasl: None, properties, embedded: false }
    }

    #[test]
    fn an_address_is_read_as_librdkafka_reads_it() {
        let written = ["b:1", "b", ":1", "SSL://b:1", "[::1]:1", "[::1]", "fe80::1"];
        let read = ["b:1", "b:9092", "localhost:1", "b:1", "[::1]:1", "[::1]:9092", "[fe80::1]:9092"];
        assert_eq!(written.map(address), read.map(Address::from));
    }

    #[test]
    fn a_value_is_read_as_librdkafka_reads_it_under_any_of_its_names() {
        assert_eq!(bytes(&with("fetch.message.max.bytes", "0x100"), "max.partition.fetch.bytes"), Some(256));
        assert_eq!(batching(&with("max.in.flight.requests.per.connection", "2"), Compression::Lz4).in_flight, 2);
        assert_eq!(codec(&with("topic.compression.codec", "ZSTD"), Compression::Preserve), (Codec::Zstd, false));
        assert_eq!(time(&with("topic.request.timeout.ms", "7"), "request.timeout.ms", 1), Duration::from_millis(7));
    }

    #[test]
    fn only_a_property_that_bears_on_the_data_and_is_not_honoured_needs_librdkafka() {
        let needs = |name, value, compression| unhonoured(&with(name, value), Some(compression)).is_some();
        for (name, value) in [("acks", "all"), ("session.timeout.ms", "6000"), ("socket.timeout.ms", "900")] {
            assert!(!needs(name, value, Compression::Lz4), "{name}");
        }
        assert!(needs("ssl.crl.location", "x", Compression::Lz4) && needs("compression.level", "9", Compression::Lz4));
        assert!(!needs("compression.level", "9", Compression::Zstd));
    }
}
