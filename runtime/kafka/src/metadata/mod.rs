//! The metadata port on Kafka: what is known about one cluster's destination topics.
//!
//! All workers share it, so that a topic which one of them wrote to is an outage for all when it goes. A topic may be
//! given to it qualified, and comes so in its events.

mod creator;
mod describer;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rdkafka::producer::Producer as _;
use router_config::Connection;
use router_core::{
    Cluster, Creation, Description, Effort, MetadataEvent, MetadataRequest, Problem, Topic, TopicMetadata, in_this_span,
};

pub use self::creator::SourceCluster;
use self::describer::Describer;
use super::client::{self, Inbox, PATIENCE, Producer};
use super::properties;
use super::shared_clients::SharedClients;

#[derive(Default)]
struct State {
    descriptions: HashMap<Topic, Description>,
    /// In the order in which they were asked.
    questions: VecDeque<Topic>,
    /// For each of them, how to create the topic if it is missing.
    creations: HashMap<Topic, Option<Creation>>,
    outage: Option<String>,
    /// How many workers write to each topic.
    writers: HashMap<Topic, usize>,
    /// Those that were found for the config or for a module, and so should exist like those that are written to.
    relied_on: HashSet<Topic>,
    listeners: Vec<(Sender<MetadataEvent>, Waker)>,
    /// How many descriptions were left after the last sweep.
    kept: usize,
}

pub struct ClusterMetadata {
    pub cluster: Cluster,
    /// `Some` for one of `outputs`.
    pub name: Option<String>,
    pub connection: Connection,
    source: Option<SourceCluster>,
    client: Arc<Producer>,
    state: Mutex<State>,
    changed: Condvar,
}

impl ClusterMetadata {
    pub fn open(
        cluster: Cluster,
        name: Option<String>,
        connection: &Connection,
        source: Option<SourceCluster>,
    ) -> Result<Arc<Self>, Problem> {
        static CLIENTS: SharedClients<Producer> = SharedClients::new();
        let make = || client::create(connection, &properties::for_questions(connection), Inbox::quiet());
        let metadata = Arc::new(Self {
            cluster,
            name,
            source,
            client: CLIENTS.get(connection, make)?,
            connection: connection.clone(),
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let weak = Arc::downgrade(&metadata);
        let thread = thread::Builder::new().name("metadata".to_owned());
        thread.spawn(in_this_span(move || Describer::run(&weak))).map_err(Problem::failed)?;
        Ok(metadata)
    }

    /// Waits for the cluster, and returns its id.
    pub fn reach(&self) -> Result<Option<String>, Problem> {
        client::reach(self.client.client(), &self.connection, || self.poll()).map_err(|it| self.own(it))
    }

    fn own(&self, problem: Problem) -> Problem {
        problem.in_output(self.name.as_deref())
    }

    fn qualified(&self, topic: &Topic) -> Topic {
        topic.qualified(self.name.as_deref())
    }

    fn poll(&self) {
        for _ in 0..64 {
            self.client.poll(Duration::ZERO);
        }
    }

    /// Gives all that is known, and then every new answer, each of which wakes `waker`.
    pub fn listen(&self, waker: &Waker) -> Receiver<MetadataEvent> {
        let (sender, receiver) = mpsc::channel();
        let mut state = self.state.lock();
        for (topic, description) in &state.descriptions {
            let _ = sender.send(self.described(topic, description));
        }
        state.listeners.push((sender, waker.clone()));
        receiver
    }

    fn described(&self, topic: &Topic, description: &Description) -> MetadataEvent {
        MetadataEvent::Described {
            cluster: self.cluster,
            topic: self.qualified(topic),
            description: description.clone(),
        }
    }

    pub fn request(&self, request: MetadataRequest) {
        match request {
            MetadataRequest::Describe { topic, create, .. } => self.ask(&topic, create),
            MetadataRequest::Retain(_, topic) => {
                *self.state.lock().writers.entry(topic.unqualified()).or_default() += 1
            }
            MetadataRequest::Forget(_, topic) => {
                let (topic, mut state) = (topic.unqualified(), self.state.lock());
                match state.writers.get_mut(&topic) {
                    Some(count @ 2..) => *count -= 1,
                    // After its last writer, a topic is as if it had never been seen.
                    _ => {
                        state.writers.remove(&topic);
                        state.relied_on.remove(&topic);
                        state.descriptions.remove(&topic);
                    }
                }
            }
        }
    }

    pub fn description(&self, topic: &Topic) -> Option<Description> {
        self.state.lock().descriptions.get(&topic.unqualified()).cloned()
    }

    /// Why questions are going unanswered.
    pub fn outage(&self) -> Option<String> {
        self.state.lock().outage.clone()
    }

    /// The listeners get the answer.
    pub fn ask(&self, topic: &Topic, create: Option<Creation>) {
        let (topic, mut state) = (&topic.unqualified(), self.state.lock());
        match state.creations.get_mut(topic) {
            Some(earlier) if Effort::of(earlier.as_ref()) < Effort::of(create.as_ref()) => *earlier = create,
            Some(_) => {}
            None => {
                state.creations.insert(topic.clone(), create);
                state.questions.push_back(topic.clone());
            }
        }
        self.changed.notify_all();
    }

    /// Asks, and waits for the answer.
    pub fn check(&self, topic: &Topic, create: Option<Creation>, patience: Duration) -> Option<Description> {
        let (asked, effort) = (Instant::now(), Effort::of(create.as_ref()));
        self.ask(topic, create);
        self.await_answer(topic, effort, asked, patience)
    }

    /// The same for many, in few round trips. It creates none.
    pub fn check_all(&self, topics: &[&Topic]) -> Vec<Option<Description>> {
        let asked = Instant::now();
        topics.iter().for_each(|topic| self.ask(topic, None));
        topics.iter().map(|topic| self.await_answer(topic, Effort::Look, asked, PATIENCE)).collect()
    }

    fn await_answer(&self, topic: &Topic, effort: Effort, asked: Instant, patience: Duration) -> Option<Description> {
        let (topic, mut state) = (&topic.unqualified(), self.state.lock());
        let is_answer = |known: &&Description| known.checked >= asked && known.effort >= effort;
        loop {
            if let Some(description) = state.descriptions.get(topic).filter(is_answer).cloned() {
                if description.metadata.is_some() {
                    state.relied_on.insert(topic.clone());
                }
                return Some(description);
            }
            if self.changed.wait_until(&mut state, asked + patience).timed_out() {
                return None;
            }
        }
    }

    /// Checks a topic that the run cannot start without. `remedy` is for a missing one.
    pub fn require(&self, topic: &Topic, create: Option<Creation>, remedy: &str) -> Result<TopicMetadata, Problem> {
        match self.check(topic, create, PATIENCE) {
            Some(Description { absence: Some(problem), .. }) => {
                Err(client::suggest(self.client.client(), &topic.unqualified(), problem, remedy))
            }
            Some(Description { metadata: Some(metadata), .. }) => Ok(metadata),
            _ => {
                let why = self.outage().unwrap_or_else(|| "timed out".to_owned());
                Err(client::unanswered(format!("Kafka does not answer about `{topic}`: {why}")))
            }
        }
    }

    fn publish(&self, answers: Vec<(Topic, Effort, Result<TopicMetadata, Problem>)>) {
        /// A module can name any number of topics that do not exist.
        const MOST_ABSENT: usize = 10_000;
        let (state, checked) = (&mut *self.state.lock(), Instant::now());
        if state.descriptions.len() >= state.kept + MOST_ABSENT {
            state.descriptions.retain(|_, description| description.metadata.is_some());
            state.kept = state.descriptions.len();
        }
        for (topic, effort, answer) in answers {
            let should_exist = state.writers.contains_key(&topic) || state.relied_on.contains(&topic);
            let earlier =
                state.descriptions.get(&topic).filter(|_| should_exist).and_then(|description| description.metadata);
            let metadata = answer.as_ref().ok().copied().or(earlier);
            let description = Description { metadata, absence: answer.err().map(|it| self.own(it)), checked, effort };
            state.listeners.retain(|(listener, _)| listener.send(self.described(&topic, &description)).is_ok());
            state.descriptions.insert(topic, description);
            state.outage = None;
        }
        self.changed.notify_all();
        for (_, waker) in &state.listeners {
            waker.wake_by_ref();
        }
    }

    fn publish_outage(&self, why: String) {
        let state = &mut *self.state.lock();
        state.listeners.retain(|(listener, _)| listener.send(MetadataEvent::Outage(self.cluster, why.clone())).is_ok());
        state.outage = Some(why);
    }
}
