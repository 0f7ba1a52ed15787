//! librdkafka's in-process cluster, for the demo. It keeps little and checks less, so it proves nothing.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::client::{self, Inbox, PATIENCE};

/// A record, as text for showing.
pub struct Sample {
    pub topic: String,
    pub partition: i32,
    pub timestamp: Option<i64>,
    pub key: Option<String>,
    pub value: Option<String>,
    pub headers: Vec<(String, String)>,
}

pub struct EmbeddedCluster(MockCluster<'static, DefaultProducerContext>);

impl EmbeddedCluster {
    pub fn start(topics: &[&str], partitions: i32) -> Result<Self> {
        let cluster = MockCluster::new(1).context("cannot start the embedded broker")?;
        topics.iter().try_for_each(|topic| cluster.create_topic(topic, partitions, 1))?;
        Ok(Self(cluster))
    }

    pub fn address(&self) -> String {
        self.0.bootstrap_servers()
    }

    fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address()).set_log_level(rdkafka::config::RDKafkaLogLevel::Error);
        config
    }

    pub fn write(&self, samples: &[Sample]) -> Result<()> {
        let producer: BaseProducer = self.config().create()?;
        for Sample { topic, partition, timestamp, key, value, headers } in samples {
            let headers = headers
                .iter()
                .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(value) }));
            let record = BaseRecord::to(topic).partition(*partition).headers(headers);
            let record = BaseRecord { key: key.as_ref(), payload: value.as_ref(), timestamp: *timestamp, ..record };
            producer.send(record).map_err(|(error, _)| error)?;
        }
        Ok(producer.flush(PATIENCE)?)
    }

    /// Every record of every topic.
    pub fn read_all(&self) -> Result<Vec<Sample>> {
        let mut config = self.config();
        config
            .set("group.id", "demo")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10");
        let consumer = client::create_without_token::<BaseConsumer<Inbox>>(&config, Inbox::quiet())?;
        let mut partitions = TopicPartitionList::new();
        for topic in consumer.fetch_metadata(None, PATIENCE)?.topics() {
            topic.partitions().iter().try_for_each(|partition| {
                partitions.add_partition_offset(topic.name(), partition.id(), Offset::Beginning)
            })?;
        }
        consumer.assign(&partitions)?;

        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (mut samples, mut unfinished, deadline) = (Vec::new(), partitions.count(), Instant::now() + PATIENCE);
        while unfinished > 0 {
            ensure!(Instant::now() < deadline, "the embedded broker does not answer");
            let message = match consumer.poll(Duration::from_millis(10)) {
                None => continue,
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    unfinished -= 1;
                    continue;
                }
                Some(message) => message?,
            };
            // The names are UTF-8, as the crate insists: they are the demo's, the router's or a module's.
            let headers = message.headers().into_iter().flat_map(Headers::iter);
            samples.push(Sample {
                topic: message.topic().to_owned(),
                partition: message.partition(),
                timestamp: message.timestamp().to_millis(),
                key: message.key().map(text),
                value: message.payload().map(text),
                headers: headers
                    .map(|header| (header.key.to_owned(), text(header.value.unwrap_or_default())))
                    .collect(),
            });
        }
        samples.sort_by(|a, b| a.topic.cmp(&b.topic));
        Ok(samples)
    }
}
