//! Makes the topics that hold a group's state, and refuses one that could lose it. All workers share it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use parking_lot::Mutex;
use rdkafka::admin::{AdminClient, AdminOptions, ConfigResource, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::RDKafkaErrorCode as Code;
use router_config::Connection;
use router_core::{Problem, Topic, TopicPartition, state_topic};
use tracing::info;

use super::client::{self, Inbox, PATIENCE};
use super::native::{self, TopicDescription};
use super::{InputTopics, properties};

/// Short segments and short-lived tombstones keep a restore close to the size of the state.
const SETTINGS: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.bytes", "67108864"),
    ("delete.retention.ms", "3600000"),
    ("max.message.bytes", "1048588"),
];
const BROKERS_DEFAULT: i32 = -1;
const LARGEST_BATCH: u64 = 1_000_000;
const ACL_HELP: &str =
    "allow this principal Read, Write, DescribeConfigs and Create on the topics that start with `wasm-router.state.`";

type Admin = AdminClient<Inbox>;

pub struct StateTopics {
    input: Arc<InputTopics>,
    group: String,
    /// The source topics whose state topic was found sound, and with how many partitions.
    checked: Mutex<BTreeMap<Topic, u32>>,
}

/// A state topic as it must be.
struct Wanted<'a> {
    topic: Topic,
    source: &'a Topic,
    partitions: u32,
}

impl StateTopics {
    /// Sees to those of all the topics that the input has now.
    pub fn require(input: &Arc<InputTopics>, group: &str) -> Result<Arc<Self>, Problem> {
        input.require_fencing("a module with state", "leave that module out")?;
        let topics = Self { input: Arc::clone(input), group: group.to_owned(), checked: Mutex::default() };
        topics.check(&input.partition_counts())?;
        Ok(Arc::new(topics))
    }

    pub fn connection(&self) -> &Connection {
        &self.input.input.connection
    }

    /// The same for a partition that may have come since.
    pub fn admit(&self, TopicPartition { topic, partition }: &TopicPartition) -> Result<(), Problem> {
        let needed = *partition as u32 + 1;
        if self.checked.lock().get(topic).is_some_and(|count| *count >= needed) {
            return Ok(());
        }
        match self.input.partition_counts().remove_entry(topic).filter(|(_, count)| *count >= needed) {
            Some(source) => self.check(&BTreeMap::from([source])),
            None => Err(Problem::failed(format!("Kafka does not yet describe `{topic}` partition {partition}"))),
        }
    }

    fn check(&self, sources: &BTreeMap<Topic, u32>) -> Result<(), Problem> {
        let wanted = |(source, &partitions)| Wanted { topic: state_topic(&self.group, source), source, partitions };
        let wanted: Vec<_> = sources.iter().map(wanted).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let config = properties::for_questions(self.connection());
        let admin: Arc<Admin> = client::create(self.connection(), &config, Inbox::quiet())?;
        let found = describe(&admin, &wanted)?;
        // One that has gone since it was checked must not come back empty and unnoticed.
        let known: BTreeSet<_> = self.checked.lock().keys().cloned().collect();
        let is_new = |it: &&Wanted<'_>| !known.contains(it.source) && is_missing(found.get(&it.topic));
        create(&admin, &wanted.iter().filter(is_new).collect::<Vec<_>>())?;

        // Brokers hear of a new topic a moment after the controller, and each in its own time.
        let deadline = Instant::now() + PATIENCE;
        while let Err((problem, may_pass)) = examine(&admin, &wanted) {
            if !may_pass || Instant::now() >= deadline {
                return Err(problem);
            }
            thread::sleep(Duration::from_millis(50));
        }
        self.checked.lock().extend(sources.clone());
        Ok(())
    }
}

fn unanswered(why: impl std::fmt::Display) -> Problem {
    client::unanswered(format!("Kafka does not describe the state topics: {why}"))
}

fn describe(admin: &Admin, wanted: &[Wanted<'_>]) -> Result<BTreeMap<Topic, Result<TopicDescription, Code>>, Problem> {
    native::describe(admin.inner(), &wanted.iter().map(|it| &it.topic).collect::<Vec<_>>(), PATIENCE)
        .map_err(unanswered)
}

fn is_missing(description: Option<&Result<TopicDescription, Code>>) -> bool {
    matches!(description, Some(Err(Code::UnknownTopicOrPartition)))
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE * 2)).operation_timeout(Some(PATIENCE))
}

fn create(admin: &Admin, missing: &[&Wanted<'_>]) -> Result<(), Problem> {
    if missing.is_empty() {
        return Ok(());
    }
    // The brokers' default is often one replica, and the state must outlive whatever its source outlives.
    let sources: Vec<_> = missing.iter().map(|it| it.source).collect();
    let sources = native::describe(admin.inner(), &sources, PATIENCE).map_err(unanswered)?;
    let new = missing.iter().map(|it| {
        let replicas = sources.get(it.source).and_then(|source| source.as_ref().ok()?.replicas);
        let replication = TopicReplication::Fixed(replicas.map_or(BROKERS_DEFAULT, |count| count as i32));
        NewTopic { config: SETTINGS.to_vec(), ..NewTopic::new(it.topic.as_str(), it.partitions as i32, replication) }
    });
    let results = block_on(admin.create_topics(&new.collect::<Vec<_>>(), &options())).map_err(unanswered)?;
    for (wanted, result) in missing.iter().zip(results) {
        let Wanted { topic, source, partitions } = wanted;
        match result {
            Ok(_) => info!("created the topic `{topic}`, for the state of `{source}`, which begins empty"),
            Err((_, Code::TopicAlreadyExists)) => {}
            Err((_, code)) => {
                let help = format!(
                    "allow this principal to, or create it with {partitions} partitions and `cleanup.policy=compact`"
                );
                return Err(Problem::failed(format!("the state topic `{topic}` cannot be created: {code}")).help(help));
            }
        }
    }
    Ok(())
}

/// An error comes with whether it may pass by itself.
fn examine(admin: &Admin, wanted: &[Wanted<'_>]) -> Result<(), (Problem, bool)> {
    let found = describe(admin, wanted).map_err(|problem| (problem, true))?;
    let resources: Vec<_> = wanted.iter().map(|it| ResourceSpecifier::Topic(it.topic.as_str())).collect();
    let configs =
        block_on(admin.describe_configs(&resources, &options())).map_err(|error| (unanswered(error), true))?;
    for (wanted, config) in wanted.iter().zip(&configs) {
        let topic = &wanted.topic;
        let refused = Problem::failed(format!("the cluster's ACLs refuse the state topic `{topic}`")).help(ACL_HELP);
        match found.get(topic) {
            Some(Ok(found)) if [found.may_read, found.may_write].contains(&Some(false)) => {
                return Err((refused, false));
            }
            Some(Err(Code::TopicAuthorizationFailed)) => return Err((refused, false)),
            Some(Ok(found)) => wanted.check_partitions(found.partitions as u32).map_err(|problem| (problem, false))?,
            missing if is_missing(missing) => {
                let problem = Problem::failed(format!("the state topic `{topic}` does not exist"));
                return Err((problem.help("start the router again, to go on with empty state"), true));
            }
            Some(Err(code)) => return Err((unanswered(code), true)),
            None => return Err((unanswered("they are left out of its answer"), true)),
        }
        // The client does not say why settings are missing, and a broker that is behind leaves them out too.
        match config.as_ref().ok().filter(|config| !config.entries.is_empty()) {
            Some(config) => wanted.check_settings(config).map_err(|problem| (problem, false))?,
            None => {
                let problem = Problem::failed(format!("the settings of the state topic `{topic}` cannot be read"));
                return Err((problem.help(ACL_HELP), true));
            }
        }
    }
    Ok(())
}

impl Wanted<'_> {
    fn check_partitions(&self, found: u32) -> Result<(), Problem> {
        let Self { topic, source, partitions } = self;
        let help = match found.cmp(partitions) {
            std::cmp::Ordering::Equal => return Ok(()),
            std::cmp::Ordering::Less => {
                format!("raise it to {partitions}; a key that has moved to another partition leaves its state behind")
            }
            std::cmp::Ordering::Greater => {
                format!("add partitions to `{source}`, or delete the state topic to go on with empty state")
            }
        };
        let message = format!("`{source}` has {partitions} partitions, but its state topic `{topic}` has {found}");
        Err(Problem::failed(message).help(help))
    }

    fn check_settings(&self, config: &ConfigResource) -> Result<(), Problem> {
        let (topic, setting) = (&self.topic, |name| config.get(name)?.value.as_deref());
        if let Some(policy) = setting("cleanup.policy").filter(|policy| policy.trim() != "compact") {
            let message = format!("the state topic `{topic}` has `cleanup.policy={policy}`, which could delete state");
            return Err(Problem::failed(message).help("set it to `compact` alone"));
        }
        if let Some(bytes) =
            setting("max.message.bytes").filter(|it| it.parse().is_ok_and(|it: u64| it < LARGEST_BATCH))
        {
            let message =
                format!("the state topic `{topic}` has `max.message.bytes={bytes}`, which could refuse state");
            return Err(Problem::failed(message).help(format!("set it to at least {LARGEST_BATCH}")));
        }
        Ok(())
    }
}
