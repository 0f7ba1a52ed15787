//! Reads from and writes to Kafka, through librdkafka.

mod assignment;
mod clerk;
mod client;
mod directory;
mod embedded;
mod errands;
mod native;
mod offsets;
mod orphans;
mod plan;
mod properties;
mod route;
mod sink;
mod source;
mod surveyor;
mod tokens;
mod transaction;
mod versions;
mod wire;

pub use directory::{Directory, Entry, Facts};
pub use embedded::{EmbeddedCluster, Sample};
pub use plan::Plan;
pub use properties::{refused_by_consumer, refused_by_producer, refused_by_transactions, refused_properties};
pub use sink::{KafkaSink, SinkSettings};
pub use source::KafkaSource;
pub use transaction::{SharedTransactions, Transactions};

/// What takes longer than this is reported.
const STALL: std::time::Duration = std::time::Duration::from_secs(5);
