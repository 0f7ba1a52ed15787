//! A thread for a consumer's calls that wait on the group's coordinator, so that its worker need not.
//!
//! Commits are synchronous, because librdkafka does not report the outcome of other manual ones.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;

use super::client::Consumer;
use super::offsets::{self, Key, Offsets, TopicIds};
use crate::flow::{Claim, Topic};

pub type Commit = Vec<(Claim, Key, i64)>;

pub enum Errand {
    /// `ids` are those of the topics as they were read. Without `stores`, they are only checked.
    Commit {
        commit: Commit,
        ids: TopicIds,
        stores: bool,
    },
    FetchStored(Vec<Key>),
}

pub enum Done {
    Commit(Commit, KafkaResult<()>),
    /// Nothing was committed, because this topic is no longer the one that was read.
    Replaced(Topic),
    FetchStored(KafkaResult<Offsets>, TopicIds),
}

pub struct Clerk {
    errands: Sender<Errand>,
    done: Receiver<Done>,
    /// When the errand that is running was given.
    busy_since: Option<Instant>,
}

impl Clerk {
    pub fn start(consumer: &Arc<Consumer>, waker: &Waker) -> std::io::Result<Self> {
        let ((errands, given), (results, done)) = (mpsc::channel(), mpsc::channel());
        let (consumer, waker) = (Arc::clone(consumer), waker.clone());
        thread::Builder::new().name("clerk".to_owned()).spawn(move || {
            for errand in given {
                let _ = results.send(run(&consumer, errand));
                waker.wake_by_ref();
            }
            // As the last owner, this leaves the group, which has no deadline of its own.
            drop(consumer);
            drop(results);
        })?;
        Ok(Self { errands, done, busy_since: None })
    }

    pub fn busy_since(&self) -> Option<Instant> {
        self.busy_since
    }

    /// Only when it is not busy.
    pub fn give(&mut self, errand: Errand) {
        self.busy_since = self.errands.send(errand).ok().map(|()| Instant::now());
    }

    pub fn take(&mut self) -> Option<Done> {
        self.done.try_recv().ok().inspect(|_| self.busy_since = None)
    }

    /// Waits for the consumer to close. Every other handle to it must be gone.
    pub fn dismiss(self, deadline: Instant) {
        drop(self.errands);
        while self.done.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
}

fn run(consumer: &Consumer, errand: Errand) -> Done {
    // So that the retry which follows a failure does not spin.
    let pause = |_: &_| thread::sleep(Duration::from_millis(50));
    match errand {
        Errand::Commit { commit, ids, stores } => {
            // librdkafka reads on in a new topic at the old one's offset. That must never be committed.
            let current = offsets::topic_ids(consumer, ids.keys());
            if let Some((topic, _)) = current.into_iter().find(|(topic, id)| ids.get(topic) != Some(id)) {
                return Done::Replaced(topic);
            }
            let list = offsets::list(commit.iter().map(|(_, key, offset)| (key, Offset::Offset(*offset))));
            let result = if stores { list.and_then(|list| consumer.commit(&list, CommitMode::Sync)) } else { Ok(()) };
            Done::Commit(commit, result.inspect_err(pause))
        }
        Errand::FetchStored(keys) => {
            let ids = offsets::topic_ids(consumer, keys.iter().map(|(topic, _)| topic));
            Done::FetchStored(offsets::stored(consumer, &keys).inspect_err(pause), ids)
        }
    }
}
