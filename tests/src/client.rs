//! Topics, records and offsets, through the plain rdkafka crate.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::{Broker, Record, Writer, eventually, until};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn config(address: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address).set("allow.auto.create.topics", "false");
    config
}

impl Broker {
    /// A name that no other test has.
    pub fn name(&self, stem: &str) -> String {
        static NAMED: AtomicU32 = AtomicU32::new(0);
        format!("{stem}-{}", NAMED.fetch_add(1, Ordering::Relaxed))
    }

    /// Creates a topic with a name of its own.
    pub fn topic(&self, stem: &str, partitions: i32) -> String {
        self.topic_with(stem, partitions, &[])
    }

    pub fn topic_with(&self, stem: &str, partitions: i32, settings: &[(&str, &str)]) -> String {
        let name = self.name(stem);
        self.create(&name, partitions, settings);
        name
    }

    pub fn create(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let topic = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(name, partitions, TopicReplication::Fixed(self.nodes.len().max(1) as i32))
        };
        block_on(self.admin.create_topics([&topic], &AdminOptions::new()))
            .expect("an answer")
            .remove(0)
            .expect("a new topic");
        self.await_partitions(name, partitions);
    }

    pub fn add_partitions(&self, topic: &str, total: i32) {
        let added =
            block_on(self.admin.create_partitions([&NewPartitions::new(topic, total as usize)], &AdminOptions::new()));
        added.expect("an answer").remove(0).expect("more partitions");
        self.await_partitions(topic, total);
    }

    fn await_partitions(&self, topic: &str, count: i32) {
        until("the partitions", || self.partition_count(topic) == count);
        self.ends(topic);
    }

    pub fn delete(&self, topic: &str) {
        block_on(self.admin.delete_topics(&[topic], &AdminOptions::new()))
            .expect("an answer")
            .remove(0)
            .expect("a deletion");
        until("the topic to go", || self.partition_count(topic) == 0);
    }

    /// Replaces all of a topic's settings with this one.
    pub fn reconfigure(&self, topic: &str, name: &str, value: &str) {
        let (resource, options) = (ResourceSpecifier::Topic(topic), AdminOptions::new());
        block_on(self.admin.alter_configs([&AlterConfig::new(resource).set(name, value)], &options))
            .expect("an answer")
            .remove(0)
            .expect("a change");
        until("the new setting", || self.setting(topic, name).as_deref() == Some(value));
    }

    pub fn setting(&self, topic: &str, name: &str) -> Option<String> {
        let described = block_on(self.admin.describe_configs([&ResourceSpecifier::Topic(topic)], &AdminOptions::new()));
        described.expect("an answer").remove(0).expect("the settings").get(name)?.value.clone()
    }

    /// As Kafka does with the offsets of a group that has been idle for long.
    pub fn delete_group(&self, group: &str) {
        let delete =
            || block_on(self.admin.delete_groups(&[group], &AdminOptions::new())).expect("an answer").remove(0);
        until("the group to be empty", || delete().is_ok());
    }

    pub fn delete_records_before(&self, topic: &str, offset: i64) {
        block_on(self.admin.delete_records(&list(topic, 1, Offset::Offset(offset)), &AdminOptions::new()))
            .expect("a deletion");
    }

    /// 0 if the topic does not exist.
    pub fn partition_count(&self, topic: &str) -> i32 {
        self.admin.inner().fetch_metadata(Some(topic), TIMEOUT).expect("metadata").topics()[0].partitions().len() as i32
    }

    /// The end offset of each partition.
    pub fn ends(&self, topic: &str) -> Vec<i64> {
        const PATIENCE: Duration = Duration::from_secs(10);
        let started = Instant::now();
        let ask = |partition| {
            if started.elapsed() < PATIENCE {
                return self.admin.inner().fetch_watermarks(topic, partition, PATIENCE);
            }
            // A new client rules out stale leaders in the cache of the old one.
            let answer = self.consumer("none").fetch_watermarks(topic, partition, PATIENCE);
            answer.inspect_err(|error| eprintln!("no end offset for `{topic}` {partition} yet: {error}"))
        };
        let end = |partition| eventually("an end offset", || ask(partition).ok()).1;
        (0..self.partition_count(topic)).map(end).collect()
    }

    /// How many offsets a topic has taken.
    pub fn total(&self, topic: &str) -> i64 {
        self.ends(topic).iter().sum()
    }

    /// The same, with those of open transactions.
    pub fn total_uncommitted(&self, topic: &str) -> i64 {
        self.watch_total(topic)()
    }

    /// For asking that often: each call is one request.
    pub fn watch_total(&self, topic: &str) -> impl Fn() -> i64 + use<> {
        self.watch_sum(&[topic.to_owned()])
    }

    pub fn watch_sum(&self, topics: &[String]) -> impl Fn() -> i64 + use<> {
        let mut config = config(&self.address);
        let consumer: BaseConsumer = config.set("isolation.level", "read_uncommitted").create().expect("a consumer");
        let mut partitions = TopicPartitionList::new();
        topics.iter().for_each(|topic| partitions.add_partition_range(topic, 0, self.partition_count(topic) - 1));
        partitions.set_all_offsets(Offset::End).expect("an offset");
        move || {
            let ends = eventually("the end offsets", || consumer.offsets_for_times(partitions.clone(), TIMEOUT).ok());
            ends.elements().iter().filter_map(|element| element.offset().to_raw()).sum()
        }
    }

    /// The end offsets that a cluster in trouble gives at once.
    pub fn reachable_ends(&self, topic: &str) -> Vec<Option<i64>> {
        const SOON: Duration = Duration::from_millis(200);
        let client = self.admin.inner();
        let count =
            client.fetch_metadata(Some(topic), SOON).map_or(0, |metadata| metadata.topics()[0].partitions().len());
        (0..count as i32)
            .map(|partition| client.fetch_watermarks(topic, partition, SOON).ok().map(|(_, end)| end))
            .collect()
    }

    fn prompt_metadata(&self) -> Option<Metadata> {
        self.admin.inner().fetch_metadata(None, Duration::from_secs(1)).ok()
    }

    pub fn broker_count(&self) -> Option<usize> {
        self.prompt_metadata().map(|metadata| metadata.brokers().len())
    }

    pub fn is_in_sync(&self) -> bool {
        let Some(metadata) = self.prompt_metadata() else { return false };
        let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        metadata.brokers().len() == self.nodes.len()
            && partitions.all(|partition| partition.isr().len() == partition.replicas().len())
    }

    /// Those of each partition.
    pub fn replica_counts(&self, topic: &str) -> Option<Vec<usize>> {
        let metadata = self.prompt_metadata()?;
        let topic = metadata.topics().iter().find(|it| it.name() == topic)?;
        Some(topic.partitions().iter().map(|partition| partition.replicas().len()).collect())
    }

    pub fn consumer(&self, group: &str) -> BaseConsumer {
        self.consumer_config(group).create().expect("a consumer")
    }

    fn consumer_config(&self, group: &str) -> ClientConfig {
        let mut config = config(&self.address);
        config.set("group.id", group).set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "10").set("check.crcs", "true");
        config
    }

    /// What a group has stored for each partition.
    pub fn committed(&self, group: &str, topic: &str) -> Vec<Option<i64>> {
        let (consumer, partitions) = (self.consumer(group), list(topic, self.partition_count(topic), Offset::Invalid));
        let stored = eventually("the group's offsets", || consumer.committed_offsets(partitions.clone(), TIMEOUT).ok());
        stored.elements().iter().map(|element| element.offset().to_raw().filter(|&offset| offset >= 0)).collect()
    }

    pub fn commit(&self, group: &str, topic: &str, offset: i64) {
        self.commit_with_metadata(group, topic, offset, "");
    }

    pub fn commit_with_metadata(&self, group: &str, topic: &str, offset: i64, metadata: &str) {
        let (consumer, offsets) = (self.consumer(group), list(topic, 1, Offset::Offset(offset)));
        offsets.elements()[0].set_metadata(metadata);
        eventually("a commit", || consumer.commit(&offsets, CommitMode::Sync).ok());
    }

    /// Kafka takes a commit from outside a group only while it has no members. This commits offset 0.
    pub fn is_group_empty(&self, group: &str, topic: &str) -> bool {
        self.consumer(group).commit(&list(topic, 1, Offset::Offset(0)), CommitMode::Sync).is_ok()
    }

    /// A config for a job in the group that has the source's name. `rest` has its other keys.
    pub fn job(&self, source: &str, copy: &str, rest: &str) -> String {
        let input = format!("input: {{kafka: {{brokers: '{}', topics: [{source}], group: {source}}}}}", self.address);
        format!("{input}\noutput: {{kafka: {{topic: {copy}}}}}\n{rest}\n")
    }

    /// Waits until it is in this state, such as `Stable`, with this many members.
    #[track_caller]
    pub fn await_group(&self, group: &str, state: &str, members: usize) {
        until(state, || {
            let groups = eventually("the group", || self.admin.inner().fetch_group_list(Some(group), TIMEOUT).ok());
            groups.groups().first().is_some_and(|group| group.state() == state && group.members().len() == members)
        });
    }

    /// Ends a static member's session with a LeaveGroup request, which librdkafka does not offer.
    pub fn expel(&self, group: &str, instance_id: &str) {
        const LEAVE_GROUP_V3: [u8; 8] = [0, 13, 0, 3, 0, 0, 0, 0];
        let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let members = [1u32.to_be_bytes().into(), text(""), text(instance_id)].concat();
        let request = [LEAVE_GROUP_V3.into(), text("tests"), text(group), members].concat();
        let (mut socket, mut answer) = (TcpStream::connect(&self.address).expect("a connection"), [0; 14]);
        socket.write_all(&[(request.len() as u32).to_be_bytes().into(), request].concat()).expect("it is sent");
        socket.read_exact(&mut answer).expect("an answer");
        assert_eq!(answer[12..], [0, 0], "the broker answers with an error");
    }

    pub fn lag(&self, group: &str, topic: &str) -> i64 {
        self.total(topic) - self.committed(group, topic).iter().flatten().sum::<i64>()
    }

    pub fn topics(&self) -> Vec<String> {
        let metadata = eventually("the topics", || self.admin.inner().fetch_metadata(None, TIMEOUT).ok());
        metadata.topics().iter().map(|topic| topic.name().to_owned()).collect()
    }

    pub fn groups(&self) -> Vec<String> {
        let groups = eventually("the groups", || self.admin.inner().fetch_group_list(None, TIMEOUT).ok());
        groups.groups().iter().map(|group| group.name().to_owned()).collect()
    }

    pub fn write(&self, topic: &str, records: impl IntoIterator<Item = Record>) {
        let writer = Writer::new(&self.address, &[]);
        records.into_iter().for_each(|record| writer.send(topic, &record));
        writer.flush();
    }

    /// By partition, and then in order.
    pub fn read(&self, topic: &str) -> Vec<Record> {
        let mut records = Vec::new();
        self.visit(topic, |record| records.push(record));
        records.sort_by_key(|record| record.partition);
        records
    }

    pub fn read_texts(&self, topic: &str) -> Vec<String> {
        self.read(topic).iter().map(|record| record.text().to_owned()).collect()
    }

    /// Waits until the topic has taken `count` records, and reads it.
    #[track_caller]
    pub fn await_records(&self, topic: &str, count: i64) -> Vec<Record> {
        until(&format!("{count} records in {topic}"), || self.total(topic) >= count);
        self.read(topic)
    }

    /// With the records of aborted transactions, in no order.
    pub fn read_uncommitted(&self, topic: &str) -> Vec<Record> {
        let consumer = self.consumer_config("reader").set("isolation.level", "read_uncommitted").create();
        let mut records = Vec::new();
        self.visit_with(&consumer.expect("a consumer"), topic, |record| records.push(record));
        records
    }

    pub fn visit(&self, topic: &str, visit: impl FnMut(Record)) {
        self.visit_with(&self.consumer("reader"), topic, visit);
    }

    fn visit_with(&self, consumer: &BaseConsumer, topic: &str, mut visit: impl FnMut(Record)) {
        let mut unfinished = self.partition_count(topic);
        consumer.assign(&list(topic, unfinished, Offset::Beginning)).expect("an assignment");
        let mut finished = vec![false; unfinished as usize];
        let mut last_heard = Instant::now();
        while unfinished > 0 {
            match consumer.poll(Duration::from_millis(100)) {
                None => assert!(last_heard.elapsed() < TIMEOUT, "{topic} has stopped coming"),
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    unfinished -= i32::from(!std::mem::replace(&mut finished[partition as usize], true));
                }
                // The client goes on with the brokers that are up.
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::BrokerTransportFailure))) => {}
                Some(message) => {
                    visit(Record::read(&message.expect("a record")));
                    last_heard = Instant::now();
                }
            }
        }
    }
}

pub(crate) fn list(topic: &str, partitions: i32, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    (0..partitions).for_each(|partition| list.add_partition_offset(topic, partition, offset).expect("an offset"));
    list
}
