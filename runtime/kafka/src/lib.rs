//! The core's ports on Kafka, through librdkafka, and the checks that a job makes of its clusters at start.

mod call_thread;
mod client;
mod commits;
mod consumer;
mod embedded;
mod input_topics;
mod metadata;
mod native;
mod offsets;
mod orphans;
mod producer;
mod properties;
mod tokens;
mod versions;
mod wire;

pub use commits::KafkaCommits;
pub use consumer::{ConsumerSettings, KafkaConsumer};
pub use embedded::{EmbeddedCluster, Sample};
pub use input_topics::InputTopics;
pub use metadata::ClusterMetadata;
pub use producer::{KafkaProducer, ProducerSettings};
pub use properties::{
    refused_by_consumer, refused_by_producer, refused_by_transactions, refused_properties, transaction_timeout,
};
