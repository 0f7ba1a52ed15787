//! The core's ports on Kafka, through the router's own client and through librdkafka, and
//! the checks that a job makes of its clusters at start.

mod call_thread;
mod client;
mod client_settings;
mod commits;
mod consumer;
mod data_path;
mod embedded;
mod finder;
mod input_topics;
mod logs;
mod metadata;
mod native;
mod network;
mod offsets;
mod orphans;
mod producer;
mod properties;
mod shared_clients;
mod state_topics;
mod stored_offsets;
mod tokens;
mod versions;
mod wire;

pub use commits::KafkaCommits;
pub use consumer::{ConsumerSettings, KafkaConsumer};
pub use data_path::ChosenPath;
pub use embedded::{EmbeddedCluster, Sample};
pub use finder::{Found, RecordFinder};
pub use input_topics::{InputTopics, PartitionCounts};
pub use logs::Logs;
pub use metadata::{ClusterMetadata, SourceCluster};
pub use native::Member;
pub use network::Sockets;
pub use producer::{KafkaProducer, ProducerSettings, erase_state};
pub use properties::{
    refused_by_consumer, refused_by_producer, refused_by_transactions, refused_properties, transaction_timeout,
};
pub use state_topics::StateTopics;
pub use stored_offsets::{Standing, StoredOffsets};
