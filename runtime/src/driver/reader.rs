//! Reads an input without a worker, for what only looks at its records.

use std::sync::Arc;
use std::time::{Duration, Instant};

use router_core::{
    Batch, Event, Fetched, GroupEvent, Inflation, Metrics, Prefetch, Problem, ReadEvent, ReadRequest, Size, Text,
    Throttle, TopicPartition,
};
use router_kafka::{ConsumerSettings, InputTopics, KafkaConsumer, Sockets};
use tracing::warn;

use super::{Input, Poller};

const FETCH: ReadRequest = ReadRequest::Fetch { max_bytes: 256 << 10, prefetch: Prefetch::USUAL };

pub enum Item<'a> {
    Records(&'a Batch),
    /// The partition has no more records before this offset.
    Reached(i64),
    /// Its log has begun anew.
    Restarted,
}

pub struct Reader {
    input: Input,
    poller: Poller,
    inflation: Inflation,
    has_ended: bool,
    /// Why it cannot make progress, if it cannot.
    pub trouble: Option<String>,
}

impl Reader {
    /// The input must wake the poller.
    pub fn new(mut input: Input, poller: Poller, batch_size: Size) -> Self {
        input.request(FETCH);
        let inflation = Inflation { limit: batch_size, part_bytes: 512 << 10 };
        Self { input, poller, inflation, has_ended: false, trouble: None }
    }

    pub fn of_topics(topics: &Arc<InputTopics>, batch_size: Size, uses_batches: bool) -> Result<Self, Problem> {
        let poller = Poller::new().map_err(Problem::failed)?;
        let settings =
            ConsumerSettings { worker: 0, workers: 1, prefetch_bytes: 4 << 20, is_transactional: false, uses_batches };
        // Its lag is not the job's.
        let consumer = KafkaConsumer::new(topics, settings, &Arc::new(Metrics::new(0)), &poller.waker());
        let input = Input::Kafka(Box::new(consumer.map_err(|error| Problem::from_error(&error))?));
        Ok(Self::new(input, poller, batch_size))
    }

    pub fn read_to_end(
        mut self,
        mut take: impl FnMut(&TopicPartition, &Batch) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let mut warnings = Throttle::new(1, Duration::from_secs(30));
        while !self.has_ended {
            self.poll(|partition, item| if let Item::Records(batch) = item { take(partition, batch) } else { Ok(()) })?;
            if let Some(trouble) = self.trouble.as_ref().filter(|_| warnings.admit(Instant::now()).is_some()) {
                warn!("{}", Text(trouble));
            }
        }
        self.close(Instant::now() + Duration::from_secs(1));
        Ok(())
    }

    /// Passes on what has come, or else waits a moment.
    pub fn poll(
        &mut self,
        mut take: impl FnMut(&TopicPartition, Item<'_>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let mut events = Vec::new();
        self.input.poll(false, &mut events);
        if events.is_empty() {
            let mut sockets = Sockets { waiting: Vec::new(), until: Instant::now() + Duration::from_millis(100) };
            self.input.watch(&mut sockets);
            self.poller.wait(sockets);
        }
        for event in events {
            match event {
                Event::Read(ReadEvent::Fetched(fetched)) => {
                    for (partition, fetched) in fetched {
                        let next = self.unpack(fetched, |item| take(&partition, item))?;
                        take(&partition, Item::Reached(next))?;
                        self.input.request(ReadRequest::Progress(vec![partition.at(next)]));
                    }
                    self.input.request(FETCH);
                }
                Event::Read(ReadEvent::Ended) => self.has_ended = true,
                Event::Read(ReadEvent::Failed(problem)) | Event::Group(GroupEvent::Failed(problem)) => {
                    return Err(problem);
                }
                Event::Read(ReadEvent::Status(status)) => self.trouble = status.trouble,
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns the offset after it.
    fn unpack(&self, fetched: Fetched, mut take: impl FnMut(Item<'_>) -> Result<(), Problem>) -> Result<i64, Problem> {
        match fetched {
            Fetched::Reached(next) => Ok(next),
            Fetched::Restarted(next) => take(Item::Restarted).map(|()| next),
            Fetched::Records(batch) => {
                take(Item::Records(&batch)).map(|()| batch.offset(batch.len() - 1).saturating_add(1))
            }
            Fetched::Encoded(batches) => {
                let next = batches.last().map_or(0, |last| last.stored().next_offset());
                for mut batch in batches {
                    while !batch.is_finished() {
                        take(Item::Records(&batch.next_part(self.inflation)?))?;
                    }
                }
                Ok(next)
            }
        }
    }

    pub fn close(self, deadline: Instant) {
        self.input.close(deadline);
    }
}
