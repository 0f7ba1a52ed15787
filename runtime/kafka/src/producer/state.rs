//! Writes the modules' state through librdkafka: in the transaction that is about to commit, or to erase it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, Producer as _};
use router_config::{Compression, KafkaInput, Time};
use router_core::{Batch, CommitError, Draft, Problem};
use router_protocol::refused_state;

use crate::client::{self, Inbox, PATIENCE, Producer};
use crate::native::TopicHandle;
use crate::properties;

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

/// Writes what a `StateEraser` has made, with a producer of its own.
pub fn erase_state(input: &KafkaInput, batches: &[Batch]) -> Result<(), Problem> {
    /// So that each is far inside its time-out.
    const BATCHES_IN_TRANSACTION: usize = 8;
    let input = KafkaInput { instance_id: None, ..input.clone() };
    let mut config = properties::for_transactions(&input, (&input.connection, Compression::default()), 0);
    config.set("batch.size", "500000").set("linger.ms", "5");
    let producer: Arc<Producer> = client::create(&input.connection, &config, Inbox::quiet())?;
    let write = || {
        producer.init_transactions(PATIENCE * 2)?;
        for batches in batches.chunks(BATCHES_IN_TRANSACTION) {
            producer.begin_transaction()?;
            for (batch, index) in batches.iter().flat_map(|batch| (0..batch.len()).map(move |index| (batch, index))) {
                let (origin, record) = (batch.origin(), batch.record(index));
                let to = BaseRecord::<[u8], [u8], usize>::with_opaque_to(origin.topic.as_str(), TAG);
                let whole =
                    BaseRecord { partition: origin.partition, key: record.key(), payload: record.value(), ..to };
                producer.send(whole).map_err(|(error, _)| error)?;
            }
            producer.commit_transaction(PATIENCE * 2)?;
        }
        Ok(())
    };
    write().map_err(|error: KafkaError| client::unanswered(format!("cannot write to the state topic: {error}")))
}
