//! Writes the modules' state through librdkafka, in the transaction that is about to commit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;
use router_config::Time;
use router_core::{Batch, CommitError, Draft};
use router_protocol::refused_state;

use crate::client::Producer;
use crate::native::TopicHandle;

/// The tags of copies count from 1, so the worker passes these reports over.
const TAG: usize = 0;
/// For a producer that has been replaced, whose reports nobody serves.
const LONGEST_WAIT: Duration = Duration::from_secs(900);

/// It waits for the brokers. A batch that they refuse fails the transaction.
pub fn write_state(producer: &Arc<Producer>, batches: &[Batch]) -> Result<(), CommitError> {
    let mut queues = BTreeMap::<_, VecDeque<_>>::new();
    for batch in batches {
        queues.entry(batch.position(0).topic_partition()).or_default().push_back(batch);
    }
    // One for each partition at a time, because librdkafka would join them into one that is too large.
    while !queues.is_empty() {
        for (name, batch) in queues.iter_mut().filter_map(|(name, queue)| Some((name, queue.pop_front()?))) {
            let refused = || CommitError::Abort(format!("librdkafka refuses the topic `{}`", name.topic));
            let (handle, now) = (TopicHandle::new(producer, &name.topic).ok_or_else(refused)?, Time::now().0);
            for record in 0..batch.len() {
                match handle.produce(name.partition, &Draft { record, changes: None }.view(batch), now, TAG) {
                    Ok(()) => {}
                    Err(code @ Code::MessageSizeTooLarge) => return Err(refused_state(&name.topic, &code.to_string())),
                    Err(code) => return Err(CommitError::Abort(format!("cannot write to {name}: {code}"))),
                }
            }
        }
        queues.retain(|_, queue| !queue.is_empty());
        let began = Instant::now();
        while producer.in_flight_count() > 0 {
            if Arc::strong_count(producer) == 1 || began.elapsed() > LONGEST_WAIT {
                return Err(CommitError::Abort("the state was not acknowledged".to_owned()));
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
    Ok(())
}
