//! Refuses exactly-once and state on a cluster whose groups cannot fence a transaction.
//!
//! Before Kafka 2.5 librdkafka silently leaves the member and the generation out of a transaction's offsets.
//! It has no call for a broker's versions, but it logs them.

use std::sync::Arc;

use rdkafka::consumer::Consumer as _;
use router_config::KafkaInput;
use router_core::Problem;

use super::client::{self, Consumer, Inbox};
use super::{offsets, properties};

const LOGGED_AS: &str = "ApiKey TxnOffsetCommit (28) Versions ";
/// The first that carries the group's generation (KIP-447).
const FENCING_VERSION: u16 = 3;

/// `what` needs it, and `otherwise` is the way round.
pub fn require_fencing(input: &KafkaInput, what: &str, otherwise: &str) -> Result<(), Problem> {
    let probe: Arc<Consumer> = client::create(&input.connection, &properties::for_probe(input), Inbox::recording())?;
    client::reach(probe.client(), &input.connection, || offsets::poll(&probe))?;
    // A broker gives its versions before any other answer, so they are in the queue by now.
    let mut log = Vec::new();
    loop {
        offsets::poll(&probe);
        match probe.context().take_recording() {
            lines if lines.is_empty() => break,
            lines => log.extend(lines),
        }
    }
    let newest = log.iter().filter_map(|line| line.split_once(LOGGED_AS)?.1.split_once("..")?.1.parse::<u16>().ok());
    if newest.min().is_some_and(|version| version >= FENCING_VERSION) {
        return Ok(());
    }
    let why = "these brokers cannot fence a router that has lost its partitions";
    Err(Problem::failed(format!("{what} needs Kafka 2.5 or later: {why}"))
        .help(format!("upgrade them, or {otherwise}")))
}
