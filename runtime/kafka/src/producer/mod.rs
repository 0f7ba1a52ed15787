//! The write port on Kafka, on either data path.

mod batches;
mod librdkafka;
mod state;

use std::sync::Arc;
use std::task::Waker;

use anyhow::Result;
use router_config::{Compression, Connection, KafkaInput};
use router_core::{Batching, Cluster, Event, Metrics, WriteRequest};

pub use self::batches::BatchProducer;
pub use self::librdkafka::LibrdkafkaProducer;
pub use self::state::erase_state;
pub(crate) use self::state::write_state;
use super::{Sockets, client_settings, properties};

#[derive(Clone)]
pub struct ProducerSettings {
    pub cluster: Cluster,
    pub connection: Connection,
    pub compression: Compression,
    pub uses_batches: bool,
    /// A record with no timestamp gets the current time, as from any producer.
    pub stamps_undated: bool,
    /// The input whose offsets its transactions commit, and the worker's number.
    pub transactional: Option<(KafkaInput, usize)>,
}

impl ProducerSettings {
    pub fn batching(&self) -> Batching {
        match self.uses_batches {
            true => client_settings::batching(&self.connection, self.compression),
            false => properties::batching(&self.connection),
        }
    }
}

pub enum KafkaProducer {
    Batches(Box<BatchProducer>),
    Librdkafka(Box<LibrdkafkaProducer>),
}

impl KafkaProducer {
    pub fn new(settings: ProducerSettings, metrics: &Arc<Metrics>, waker: &Waker) -> Result<Self> {
        Ok(match settings.uses_batches {
            true => Self::Batches(Box::new(BatchProducer::new(&settings, metrics, waker)?)),
            false => Self::Librdkafka(Box::new(LibrdkafkaProducer::new(settings, waker)?)),
        })
    }

    /// A batch leaves at the next `poll`.
    pub fn request(&mut self, request: WriteRequest) {
        match self {
            Self::Batches(producer) => producer.request(request),
            Self::Librdkafka(producer) => producer.request(request),
        }
    }

    /// What is in `events` when this fails is good. An error means that nothing more can be written.
    pub fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        match self {
            Self::Batches(producer) => producer.poll(events),
            Self::Librdkafka(producer) => producer.flush().and_then(|()| producer.poll(events))?,
        }
        Ok(())
    }

    pub fn watch<'a>(&'a self, sockets: &mut Sockets<'a>) {
        if let Self::Batches(producer) = self {
            producer.watch(sockets);
        }
    }

    /// Call it until it returns true, to abort an open transaction. On librdkafka the commit port does that.
    pub fn wind_up(&mut self) -> bool {
        match self {
            Self::Batches(producer) => producer.wind_up(),
            Self::Librdkafka(_) => true,
        }
    }
}
