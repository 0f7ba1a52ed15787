//! The thread behind a `Directory`: it asks the cluster about topics, and creates them when told to.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;
use tracing::{debug, info};

use super::client::{self, Inbox};
use super::directory::{Directory, Facts};
use super::{native, properties};
use crate::flow::Topic;
use crate::problem::Problem;

const TIMEOUT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(100);
/// How soon hashing follows partitions that were added.
const RECOUNT: Duration = Duration::from_secs(30);

/// The outer error is an outage, and the inner one is the cluster's answer.
type Answer<T> = Result<Result<T, Problem>, String>;

#[derive(Default)]
pub struct Surveyor {
    /// Kept only while there are questions, because it has a thread and connections of its own.
    admin: Option<Arc<AdminClient<Inbox>>>,
}

impl Surveyor {
    pub fn run(directory: &Weak<Directory>) {
        let mut surveyor = Self::default();
        let (mut to_recount, mut recounted) = (Vec::<Topic>::new(), Instant::now());
        while let Some(directory) = directory.upgrade() {
            directory.poll();
            let mut state = directory.state.lock();
            if recounted.elapsed() > RECOUNT {
                to_recount = state
                    .entries
                    .iter()
                    .filter(|(_, entry)| entry.facts.is_some())
                    .map(|(topic, _)| topic.clone())
                    .collect();
                recounted = Instant::now();
            }
            if let Some((topic, create)) = state.questions.pop_front() {
                drop(state);
                surveyor.answer(&directory, &topic, create);
            } else if let Some(topic) = to_recount.pop() {
                drop(state);
                recount(&directory, &topic);
            } else if directory.changed.wait_for(&mut state, Duration::from_secs(2)).timed_out() {
                drop(state);
                surveyor.admin = None;
            }
        }
    }

    fn answer(&mut self, directory: &Directory, topic: &Topic, create: Option<i32>) {
        let mut count = partition_count(directory, topic);
        if let (Ok(Err(_)), Some(partitions)) = (&count, create) {
            count = self.create(directory, topic, partitions);
        }
        // The brokers would refuse each write for ever, which looks like an outage.
        let is_read_only = || {
            native::describe(directory.client.client(), &[topic], TIMEOUT)
                .is_ok_and(|described| described.values().any(|it| it.may_write == Some(false)))
        };
        if let (Ok(Ok(_)), Some(refusal)) = (&count, client::absence(topic, RDKafkaErrorCode::TopicAuthorizationFailed))
            && is_read_only()
        {
            count = Ok(Err(refusal));
        }
        match count {
            Ok(count) => directory.publish(
                topic,
                create.is_some(),
                count.map(|partitions| self.describe(directory, topic, partitions)),
            ),
            Err(outage) => {
                directory.state.lock().outage = Some(outage);
                directory.ask(topic, create);
                thread::sleep(RETRY);
            }
        }
    }

    fn admin(&mut self, directory: &Directory) -> Result<&AdminClient<Inbox>, Problem> {
        let admin = match self.admin.take() {
            Some(admin) => admin,
            None => client::create(
                &directory.connection,
                &properties::for_questions(&directory.connection),
                Inbox::quiet(),
            )?,
        };
        Ok(self.admin.insert(admin))
    }

    fn describe(&mut self, directory: &Directory, topic: &Topic, partitions: u32) -> Facts {
        let admin = client::has_admin_api(directory.client.client()).then(|| self.admin(directory).ok()).flatten();
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        let described =
            admin.map(|admin| block_on(admin.describe_configs(&[ResourceSpecifier::Topic(topic.as_str())], &options)));
        let Some(Ok(config)) = described.and_then(|described| described.ok()?.pop()) else {
            debug!("cannot read the settings of `{topic}`, so the broker will do all the checking");
            return Facts { partitions, ..Facts::default() };
        };
        let setting = |name| config.get(name).and_then(|entry| entry.value.as_deref());
        Facts {
            partitions,
            max_batch_bytes: setting("max.message.bytes").and_then(|bytes| bytes.parse().ok()),
            is_compacted: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            overwrites_timestamps: setting("message.timestamp.type") == Some("LogAppendTime"),
        }
    }

    fn create(&mut self, directory: &Directory, topic: &Topic, partitions: i32) -> Answer<u32> {
        let admin = self.admin(directory).map_err(|problem| problem.message)?;
        let new = NewTopic::new(topic.as_str(), partitions, TopicReplication::Fixed(-1));
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT * 2)).operation_timeout(Some(TIMEOUT));
        match block_on(admin.create_topics(&[new], &options)).map_err(|error| error.to_string())?.pop() {
            Some(Ok(_)) => info!("created the topic `{topic}`"),
            None | Some(Err((_, RDKafkaErrorCode::TopicAlreadyExists))) => {}
            Some(Err((
                _,
                code @ (RDKafkaErrorCode::RequestTimedOut
                | RDKafkaErrorCode::NotController
                | RDKafkaErrorCode::ThrottlingQuotaExceeded),
            ))) => {
                return Err(code.to_string());
            }
            Some(Err((_, code))) => {
                let problem = Problem::failed(format!("the topic `{topic}` cannot be created: {code}"));
                return Ok(Err(problem.help("create it by hand, or allow this principal to")));
            }
        }
        // Brokers hear of a new topic a moment after the controller.
        partition_count(directory, topic)?.map(Ok).map_err(|_| format!("the new topic `{topic}` is not ready yet"))
    }
}

fn partition_count(directory: &Directory, topic: &Topic) -> Answer<u32> {
    let client = directory.client.client();
    let metadata = client.fetch_metadata(Some(topic.as_str()), TIMEOUT).map_err(|error| {
        directory.poll();
        client.context().explain(&error)
    })?;
    match metadata.topics().first().map(|found| (found.error().map(RDKafkaErrorCode::from), found.partitions().len())) {
        Some((None, count @ 1..)) => Ok(Ok(count as u32)),
        Some((Some(code), _)) => client::absence(topic, code).map(Err).ok_or_else(|| code.to_string()),
        _ => Err(format!("the topic `{topic}` has no partitions yet")),
    }
}

fn recount(directory: &Directory, topic: &Topic) {
    let Some(entry) = directory.entry(topic) else { return };
    let known = entry.facts.filter(|_| entry.absence.is_none()).map(|facts| facts.partitions);
    // A topic that is gone has no count, and is asked about too, so that it can make room under `limits.topics`.
    if partition_count(directory, topic).is_ok_and(|count| count.ok() != known) {
        directory.ask(topic, None);
    }
}
