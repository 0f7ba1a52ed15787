//! What is known about one cluster's destination topics. Workers read it, and never wait for a broker.
//!
//! All workers share it, so that a topic which one of them wrote to is an outage for all when it goes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rdkafka::producer::Producer as _;

use super::client::{self, Inbox, PATIENCE, Producer};
use super::properties;
use super::surveyor::Surveyor;
use crate::config::Connection;
use crate::flow::Topic;
use crate::problem::Problem;

/// The settings are defaults where the ACLs do not allow reading them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub partitions: u32,
    pub max_batch_bytes: Option<usize>,
    pub is_compacted: bool,
    pub overwrites_timestamps: bool,
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// Once known, they stay, even if the topic goes missing.
    pub facts: Option<Facts>,
    /// Why the topic could not be used when it was last checked.
    pub absence: Option<Problem>,
    pub checked: Instant,
    pub tried_to_create: bool,
}

#[derive(Default)]
pub(super) struct State {
    pub entries: HashMap<Topic, Entry>,
    /// With the partition count to create the topic with, if it is missing; -1 is the broker's default.
    pub questions: VecDeque<(Topic, Option<i32>)>,
    pub outage: Option<String>,
    expected: HashSet<Topic>,
    /// How many workers write to each topic.
    writers: HashMap<Topic, usize>,
    wakers: Vec<Waker>,
}

pub struct Directory {
    pub(super) connection: Connection,
    pub(super) client: Arc<Producer>,
    pub(super) state: Mutex<State>,
    pub(super) changed: Condvar,
    revision: AtomicU64,
}

impl Directory {
    pub fn open(connection: &Connection) -> Result<Arc<Self>, Problem> {
        let directory = Arc::new(Self {
            client: client::create(connection, &properties::for_questions(connection), Inbox::quiet())?,
            connection: connection.clone(),
            state: Mutex::default(),
            changed: Condvar::new(),
            revision: AtomicU64::new(0),
        });
        let weak = Arc::downgrade(&directory);
        thread::Builder::new()
            .name("directory".to_owned())
            .spawn(move || Surveyor::run(&weak))
            .map_err(Problem::failed)?;
        Ok(directory)
    }

    /// Waits for the cluster, and returns its id.
    pub fn reach(&self) -> Result<Option<String>, Problem> {
        client::reach(self.client.client(), &self.connection, || self.poll())
    }

    pub(super) fn poll(&self) {
        (0..64).for_each(|_| self.client.poll(Duration::ZERO));
    }

    pub fn wake_on_answers(&self, waker: &Waker) {
        self.state.lock().wakers.push(waker.clone());
    }

    /// Changes whenever an entry does.
    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }

    pub fn entry(&self, topic: &Topic) -> Option<Entry> {
        self.state.lock().entries.get(topic).cloned()
    }

    /// Whether the config or a module named the topic ahead, so that its absence is no record's fault.
    pub fn is_expected(&self, topic: &Topic) -> bool {
        self.state.lock().expected.contains(topic)
    }

    pub fn expect(&self, topic: &Topic) {
        self.state.lock().expected.insert(topic.clone());
    }

    pub fn add_writer(&self, topic: &Topic) {
        *self.state.lock().writers.entry(topic.clone()).or_default() += 1;
    }

    /// After its last writer, a topic is as if it had never been seen.
    pub fn remove_writer(&self, topic: &Topic) {
        let mut state = self.state.lock();
        match state.writers.get_mut(topic) {
            Some(count @ 2..) => *count -= 1,
            _ => drop((state.writers.remove(topic), state.entries.remove(topic))),
        }
    }

    /// Why questions are going unanswered.
    pub fn outage(&self) -> Option<String> {
        self.state.lock().outage.clone()
    }

    /// Has the topic checked soon, and made with `create` partitions if it is missing.
    pub fn ask(&self, topic: &Topic, create: Option<i32>) {
        let mut state = self.state.lock();
        match state.questions.iter_mut().find(|(asked, _)| asked == topic) {
            Some((_, earlier)) => *earlier = earlier.or(create),
            None => state.questions.push_back((topic.clone(), create)),
        }
        self.changed.notify_all();
    }

    /// Asks, and waits for the answer.
    pub fn check(&self, topic: &Topic, create: Option<i32>, patience: Duration) -> Option<Entry> {
        let asked = Instant::now();
        self.ask(topic, create);
        let mut state = self.state.lock();
        loop {
            if let Some(entry) = state.entries.get(topic).filter(|entry| entry.checked >= asked) {
                return Some(entry.clone());
            }
            if self.changed.wait_until(&mut state, asked + patience).timed_out() {
                return None;
            }
        }
    }

    /// Checks a topic that the run cannot start without. `remedy` is for a missing one.
    pub fn require(&self, topic: &Topic, create: Option<i32>, remedy: &str) -> Result<Facts, Problem> {
        self.expect(topic);
        match self.check(topic, create, PATIENCE) {
            Some(Entry { absence: Some(problem), .. }) => {
                Err(client::suggest(self.client.client(), topic, problem, remedy))
            }
            Some(Entry { facts: Some(facts), .. }) => Ok(facts),
            _ => Err(Problem::failed(format!(
                "Kafka does not answer about `{topic}`: {}",
                self.outage().unwrap_or_else(|| "timed out".to_owned())
            ))
            .help("check the cluster's health")),
        }
    }

    pub(super) fn publish(&self, topic: &Topic, tried_to_create: bool, answer: Result<Facts, Problem>) {
        /// A module can name any number of topics that do not exist.
        const MAX_ENTRIES: usize = 10_000;
        let mut state = self.state.lock();
        if state.entries.len() >= MAX_ENTRIES {
            state.entries.retain(|_, entry| entry.facts.is_some());
        }
        let facts = answer.as_ref().ok().copied().or(state.entries.get(topic).and_then(|entry| entry.facts));
        state
            .entries
            .insert(topic.clone(), Entry { facts, absence: answer.err(), checked: Instant::now(), tried_to_create });
        state.outage = None;
        self.revision.fetch_add(1, Ordering::Release);
        self.changed.notify_all();
        state.wakers.iter().for_each(Waker::wake_by_ref);
    }
}
