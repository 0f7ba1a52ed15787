//! Reads from and writes to Kafka, through librdkafka.

mod assignment;
mod clerk;
mod client;
mod directory;
mod embedded;
mod native;
mod offsets;
mod plan;
mod properties;
mod sink;
mod source;
mod surveyor;

pub use directory::{Directory, Entry, Facts};
pub use embedded::{EmbeddedCluster, Sample};
pub use plan::Plan;
pub use properties::{refused_by_consumer, refused_by_producer, refused_properties};
pub use sink::KafkaSink;
pub use source::KafkaSource;
