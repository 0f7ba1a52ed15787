//! Fetches whole batches, with one request in flight to each broker, or a few to a distant one.
//!
//! The next fetch leaves while the last answer is being routed. Its size follows the round trip, so a nearby
//! cluster costs little memory, and a distant one still keeps the worker busy.

mod backlog;
mod overlap;
mod partition;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{FetchRequest, ListOffsetsRequest};
use router_core::{PATIENCE, Prefetch, Topic, TopicPartition};
use uuid::Uuid;

use self::overlap::Fetches;
pub use self::partition::News;
use self::partition::{Asked, Partition, Place, Position};
use crate::leaders::{Leaders, SILENCE};
use crate::messages::{FetchedLog, Request, Response, ResponseError, TopicId, TopicKey, explain, text, topic_name};
use crate::outbox::Alarm;
use crate::{Address, Answer, Client, ClusterSettings, Lane, Link, Outbox, Ticket, Unanswered};

const READ_COMMITTED: i8 = 1;
const PARTITION_FETCH: usize = 1 << 20;
const SMALLEST_FETCH: usize = 64 << 10;
/// The speed that a fetch's size allows for, in bytes a millisecond.
const SPEED: usize = 160 << 10;
/// After a follower has failed, it names no rack for this long, or the leader would send it straight back there.
const WITHOUT_RACK: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct FetchSettings {
    pub rack: String,
    pub min_bytes: usize,
    pub max_wait: Duration,
    /// What that grows to while nothing comes. A broker still answers as soon as it has a record.
    pub idle_wait: Duration,
    /// `None` lets the round trip decide.
    pub max_bytes: Option<usize>,
    pub partition_max_bytes: Option<usize>,
    /// The most that single fetches ask for, of all brokers together. With what it holds, it may have twice as much.
    pub allowance: usize,
    /// How long it reads from a follower before it asks the leader again.
    pub replica_lease: Duration,
    /// Whether it goes on when the records at its place are gone.
    pub skips: bool,
}

struct Question {
    address: Address,
    partitions: Vec<TopicPartition>,
    topics_by_id: BTreeMap<TopicId, Topic>,
    /// The broker has records for it, and so does not hold it back.
    is_prompt: bool,
    since: Instant,
}

/// A partition that is ready to be asked for.
struct Wanted {
    name: TopicPartition,
    position: Position,
    leader_epoch: i32,
    served: u64,
    is_behind: bool,
    backlog: usize,
    has_trouble: bool,
}

pub struct Fetcher {
    settings: FetchSettings,
    leaders: Leaders,
    partitions: BTreeMap<TopicPartition, Partition>,
    /// Those that have news. They take turns, because a batch that waits keeps its whole answer in memory.
    turns: VecDeque<TopicPartition>,
    /// The bytes that the first of them may still give in its turn. What comes for it meanwhile waits for its next.
    rest_of_turn: Option<usize>,
    questions: BTreeMap<Ticket, Question>,
    servings: u64,
    /// When it last got a record or a partition.
    last_active: Instant,
    names_rack_from: Instant,
    pub round_trip: Duration,
    /// As the core last said.
    pub prefetch: Prefetch,
}

impl Fetcher {
    pub fn new(cluster: ClusterSettings, settings: FetchSettings, now: Instant) -> Self {
        Self {
            settings,
            leaders: Leaders::new(cluster, now),
            partitions: BTreeMap::new(),
            turns: VecDeque::new(),
            rest_of_turn: None,
            questions: BTreeMap::new(),
            servings: 0,
            last_active: now,
            names_rack_from: now,
            round_trip: Duration::ZERO,
            prefetch: Prefetch::USUAL,
        }
    }

    /// Without an offset it begins at the first record. What it had of the partition is dropped.
    pub fn start(&mut self, name: &TopicPartition, offset: Option<i64>, topic_id: Option<TopicId>, now: Instant) {
        if topic_id.is_some() && self.leaders.topic_id(&name.topic).is_some_and(|known| Some(known) != topic_id) {
            self.leaders.forget(&name.topic);
        }
        let place = offset.map_or(Place::Beginning { after: None }, |offset| Place::Offset(offset, -1));
        self.last_active = now;
        self.partitions.insert(name.clone(), Partition::new(Position { place, topic_id }, now));
    }

    pub fn stop(&mut self, name: &TopicPartition) {
        self.partitions.remove(name);
        let first = TopicPartition { topic: name.topic.clone(), partition: 0 };
        if self.partitions.range(first..).next().is_none_or(|(other, _)| other.topic != name.topic) {
            self.leaders.forget(&name.topic);
        }
    }

    pub fn pause(&mut self, name: &TopicPartition) {
        if let Some(partition) = self.partitions.get_mut(name) {
            partition.pause();
        }
    }

    pub fn resume(&mut self, name: &TopicPartition) {
        if let Some(partition) = self.partitions.get_mut(name) {
            partition.is_paused = false;
        }
    }

    /// The next news of one partition, of about this size.
    pub fn take(&mut self, most_bytes: usize) -> Option<(TopicPartition, Vec<News>)> {
        while let Some(name) = self.turns.pop_front() {
            let rest_of_turn = self.rest_of_turn.take();
            let Some(partition) = self.partitions.get_mut(&name).filter(|it| it.has_news()) else { continue };
            let (mut taken, before) = (Vec::new(), partition.buffered_bytes);
            while before - partition.buffered_bytes < most_bytes.max(1)
                && let Some(news) = partition.take()
            {
                taken.push(news);
            }
            let rest_of_turn = rest_of_turn.unwrap_or(before).saturating_sub(before - partition.buffered_bytes);
            if partition.has_news() && self.prefetch.is_scattered && rest_of_turn > 0 {
                self.rest_of_turn = Some(rest_of_turn);
                self.turns.push_front(name.clone());
            } else if partition.has_news() {
                self.turns.push_back(name.clone());
            }
            return Some((name, taken));
        }
        None
    }

    /// Why a partition has not been read for a while.
    pub fn trouble(&self, now: Instant) -> Option<String> {
        self.partitions.iter().find_map(|(name, partition)| {
            let (_, why) = partition.trouble.as_ref().filter(|(since, _)| now > *since + PATIENCE)?;
            Some(format!("cannot read {name}: {why}"))
        })
    }

    /// By broker. It also gives up waiting for a broker that no longer serves a partition.
    fn wanted(&mut self, alarm: &mut Alarm, now: Instant) -> BTreeMap<(i32, Address), Vec<Wanted>> {
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for (name, partition) in &mut self.partitions {
            if partition.is_paused || matches!(partition.position.place, Place::End) {
                continue;
            }
            let Some((leader, leader_address)) = self.leaders.find(name) else {
                partition.note_trouble(self.leaders.explain(&name.topic), now);
                continue;
            };
            match (partition.position.topic_id, self.leaders.topic_id(&name.topic)) {
                (Some(read), Some(current)) if read != current => {
                    partition.hear_of_new_topic(name, current, self.settings.skips);
                    self.turns.push_back(name.clone());
                    alarm.0 = Some(now);
                    continue;
                }
                (read, current) => partition.position.topic_id = read.or(current),
            }
            partition.replica.take_if(|(_, until)| now >= *until);
            let follower = partition.replica.and_then(|(broker, _)| Some((broker, self.leaders.address(broker)?)));
            let (broker, address) = follower.unwrap_or((leader.broker, leader_address));
            partition.asked.take_if(|asked| asked.broker != broker);
            if partition.asked.is_none() && alarm.has_come(partition.not_before, now) {
                let Partition { position, served, is_behind, backlog, .. } = *partition;
                let (name, leader_epoch, has_trouble) = (name.clone(), leader.epoch, partition.trouble.is_some());
                let one = Wanted { name, position, leader_epoch, served, is_behind, backlog, has_trouble };
                wanted.entry((broker, address)).or_default().push(one);
            }
        }
        // The partitions that a fetch has left out wait for a silent broker too.
        let oldest = self.questions.values().map(|question| question.since).min();
        if oldest.is_some_and(|since| alarm.has_come(since + self.settings.idle_wait + SILENCE, now)) {
            self.partitions.keys().for_each(|name| self.leaders.refresh(&name.topic));
        }
        wanted
    }

    /// What may leave for a broker now.
    fn fetches(&self, address: &Address, wanted: &[Wanted]) -> Option<Fetches> {
        let in_flight = || self.questions.values().filter(|question| question.address == *address);
        // With a higher minimum, a broker can hold back a fetch that has records.
        let are_prompt = self.settings.min_bytes <= 1 && in_flight().all(|question| question.is_prompt);
        let may_overlap = are_prompt && self.round_trip >= overlap::DISTANT;
        let overlapping = if may_overlap { overlap::count(wanted, in_flight().count()) } else { None };
        overlapping.or_else(|| in_flight().next().is_none().then_some(Fetches::Alone))
    }

    fn ask(
        &mut self,
        broker: i32,
        address: Address,
        wanted: Vec<Wanted>,
        size: usize,
        outbox: &mut Outbox,
        now: Instant,
    ) {
        let (mut unplaced, mut placed): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|it| matches!(it.position.place, Place::Beginning { .. }));
        placed.sort_by_key(|it| it.served);
        backlog::trim(&mut placed, size, self.settings.partition_max_bytes.unwrap_or(self.partition_bytes()));
        let (request, asked) = match unplaced.is_empty() {
            true => (self.fetch_request(&placed, size, now), &mut placed),
            false => (beginnings_request(&unplaced), &mut unplaced),
        };
        let ticket = outbox.send(Link { lane: Lane::Data, address: address.clone() }, request);
        let is_prompt = asked.iter().any(|it| it.is_behind);
        let mut question =
            Question { address, partitions: Vec::new(), topics_by_id: BTreeMap::new(), is_prompt, since: now };
        for Wanted { name, position, .. } in asked.drain(..) {
            if let Some(partition) = self.partitions.get_mut(&name) {
                partition.asked = Some(Asked { ticket, broker });
            }
            if let Some(id) = position.topic_id {
                question.topics_by_id.entry(id).or_insert_with(|| name.topic.clone());
            }
            question.partitions.push(name);
        }
        self.questions.insert(ticket, question);
    }

    /// A partition that is left out of a fetch must wait for its answer, so then that comes soon.
    fn max_wait(&self, now: Instant) -> Duration {
        let FetchSettings { max_wait, idle_wait, .. } = self.settings;
        let is_left_out = |it: &Partition| it.is_paused || it.trouble.is_some();
        let is_idle = now > self.last_active + idle_wait && !self.partitions.values().any(is_left_out);
        if is_idle { idle_wait } else { max_wait }
    }

    fn partition_bytes(&self) -> usize {
        if self.prefetch.is_scattered { PARTITION_FETCH.max(self.prefetch.bytes) } else { PARTITION_FETCH }
    }

    fn fetch_request(&self, wanted: &[Wanted], size: usize, now: Instant) -> Request {
        let number = |bytes: usize| bytes.min(i32::MAX as usize) as i32;
        // A large answer is spread over the partitions, because each can write only so much in a round trip.
        let each = self.settings.partition_max_bytes.unwrap_or(self.partition_bytes().max(size / wanted.len().max(1)));
        let partition = |Wanted { name, position, leader_epoch, .. }: &Wanted| {
            let Place::Offset(offset, last_epoch) = position.place else { return None };
            let partition = FetchPartition::default().with_partition(name.partition).with_fetch_offset(offset);
            let partition = partition.with_current_leader_epoch(*leader_epoch).with_last_fetched_epoch(last_epoch);
            Some(partition.with_partition_max_bytes(number(each)))
        };
        let topics = wanted.chunk_by(|a, b| a.name.topic == b.name.topic).map(|of_topic| {
            FetchTopic::default()
                .with_topic(topic_name(&of_topic[0].name.topic))
                .with_topic_id(Uuid::from_u128(of_topic[0].position.topic_id.unwrap_or(0)))
                .with_partitions(of_topic.iter().filter_map(partition).collect())
        });
        Request::Fetch(
            FetchRequest::default()
                .with_max_wait_ms(number(self.max_wait(now).as_millis() as usize))
                .with_min_bytes(number(self.settings.min_bytes))
                .with_max_bytes(number(size))
                .with_isolation_level(READ_COMMITTED)
                .with_rack_id(text(if now < self.names_rack_from { "" } else { &self.settings.rack }))
                .with_topics(topics.collect()),
        )
    }

    /// Does nothing if the partition was paused, moved or stopped since it was asked for.
    fn hear_partition(&mut self, ticket: Ticket, name: &TopicPartition, heard: Result<Heard, Failure>, now: Instant) {
        let Some(partition) = self.partitions.get_mut(name) else { return };
        let Some(asked) = partition.asked.take_if(|asked| asked.ticket == ticket) else { return };
        let is_from_follower = partition.replica.is_some_and(|(broker, _)| broker == asked.broker);
        let (had_news, skips) = (partition.has_news(), self.settings.skips);
        let mut failure = None;
        partition.is_behind = false;
        match heard {
            Ok(Heard::Log(FetchedLog { diverges_at: Some(_), .. })) if is_from_follower => {
                failure = Some("its follower is behind".to_owned());
            }
            Ok(Heard::Log(FetchedLog { diverges_at: Some(end), .. })) => partition.hear_of_truncation(name, end, skips),
            Ok(Heard::Log(log)) => {
                if let Some(broker) = log.preferred_replica.filter(|&broker| broker != asked.broker) {
                    partition.replica = Some((broker, now + self.settings.replica_lease));
                    if self.leaders.address(broker).is_none() {
                        self.leaders.refresh(&name.topic);
                        partition.not_before = now + self.leaders.backoff().first;
                    }
                }
                let (has_bytes, before) = (!log.records.is_empty(), partition.buffered_bytes);
                partition.hear_log(name, log);
                if partition.buffered_bytes > before {
                    (self.servings, self.last_active) = (self.servings + 1, now);
                    partition.served = self.servings;
                } else if has_bytes {
                    failure = Some("the broker's answer holds no whole batch at its offset".to_owned());
                }
            }
            Ok(Heard::Beginning(first)) => partition.hear_beginning(first),
            Err(Failure::Code(ResponseError::OffsetOutOfRange)) if !is_from_follower => {
                partition.hear_out_of_range(name, skips);
            }
            Err(other) => failure = Some(other.explain()),
        }
        if let Some(why) = failure {
            if is_from_follower {
                self.names_rack_from = now + WITHOUT_RACK;
            }
            (partition.replica, partition.failures) = (None, partition.failures.saturating_add(1));
            partition.not_before = now + self.leaders.backoff().after(partition.failures);
            partition.note_trouble(why, now);
            return self.leaders.refresh(&name.topic);
        }
        (partition.failures, partition.trouble) = (0, None);
        if !had_news && partition.has_news() {
            self.turns.push_back(name.clone());
        }
    }
}

enum Heard {
    Log(FetchedLog),
    Beginning(i64),
}

#[derive(Clone)]
enum Failure {
    Code(ResponseError),
    Unanswered(String),
}

impl Failure {
    fn explain(self) -> String {
        match self {
            Self::Code(error) => explain(error),
            Self::Unanswered(why) => why,
        }
    }
}

fn beginnings_request(wanted: &[Wanted]) -> Request {
    const EARLIEST: i64 = -2;
    const CONSUMER: i32 = -1;
    let partition = |it: &Wanted| {
        let partition = ListOffsetsPartition::default().with_partition_index(it.name.partition);
        partition.with_current_leader_epoch(it.leader_epoch).with_timestamp(EARLIEST)
    };
    let topics = wanted.chunk_by(|a, b| a.name.topic == b.name.topic).map(|of_topic| {
        let topic = ListOffsetsTopic::default().with_name(topic_name(&of_topic[0].name.topic));
        topic.with_partitions(of_topic.iter().map(partition).collect())
    });
    let request = ListOffsetsRequest::default().with_replica_id(CONSUMER.into()).with_isolation_level(READ_COMMITTED);
    Request::ListOffsets(request.with_topics(topics.collect()))
}

impl Client for Fetcher {
    fn hear(&mut self, ticket: Ticket, answer: Answer, now: Instant) {
        if self.leaders.awaits(ticket) {
            return self.leaders.hear(answer, now);
        }
        let Some(question) = self.questions.remove(&ticket) else { return };
        // A broker leaves out the partitions that it has nothing for, and all of them when it throttles.
        let (mut left_out, servings) = (Ok(()), self.servings);
        match answer {
            Ok(Response::Fetch(Ok(logs))) => {
                for (key, partition, log) in logs {
                    let topic = match key {
                        TopicKey::Name(topic) => topic,
                        TopicKey::Id(id) if let Some(topic) = question.topics_by_id.get(&id) => topic.clone(),
                        TopicKey::Id(_) => continue,
                    };
                    let heard = log.map(Heard::Log).map_err(Failure::Code);
                    self.hear_partition(ticket, &TopicPartition { topic, partition }, heard, now);
                }
            }
            Ok(Response::ListOffsets(offsets)) => {
                for (name, offset) in offsets {
                    self.hear_partition(ticket, &name, offset.map(Heard::Beginning).map_err(Failure::Code), now);
                }
            }
            Ok(Response::Fetch(Err(error))) => left_out = Err(Failure::Code(error)),
            other => left_out = Err(Failure::Unanswered(Unanswered::of(other).why)),
        }
        for name in &question.partitions {
            self.hear_partition(ticket, name, left_out.clone().map(|()| Heard::Log(FetchedLog::default())), now);
            // The answer had room, so a backlog that was counted on is not there, and must crowd nobody out again.
            if self.servings == servings
                && let Some(partition) = self.partitions.get_mut(name)
            {
                partition.backlog = 0;
            }
        }
    }

    fn proceed(&mut self, outbox: &mut Outbox, now: Instant) -> Option<Instant> {
        let mut alarm = Alarm::default();
        let wanted = self.wanted(&mut alarm, now);
        let FetchSettings { max_bytes, allowance, .. } = self.settings;
        let addresses = wanted.keys().map(|(_, address)| address).chain(self.questions.values().map(|it| &it.address));
        let brokers = addresses.collect::<BTreeSet<_>>().len().max(1);
        let size = max_bytes.unwrap_or(self.prefetch.bytes + self.round_trip.as_millis() as usize * SPEED);
        let size = size.min((allowance / brokers).max(SMALLEST_FETCH));
        let buffered: usize = self.partitions.values().map(|partition| partition.buffered_bytes).sum();
        let planned = wanted.into_iter().filter_map(|(to, wanted)| Some((self.fetches(&to.1, &wanted)?, to, wanted)));
        let planned: Vec<_> = planned.collect();
        // It is the same for all brokers, or one could keep the others from ever being asked.
        let held = if planned.iter().all(|(fetches, ..)| *fetches == Fetches::Alone) { size } else { size / 2 };
        // The size of an answer with the news of its batches can be a little more than was asked for.
        if buffered <= held * brokers + held / 8 {
            for (fetches, (broker, address), wanted) in planned {
                let (shares, size) = match fetches {
                    Fetches::Alone => (vec![wanted], size),
                    Fetches::Overlapping(count) => (overlap::deal(wanted, count), size / 2),
                };
                shares.into_iter().for_each(|share| self.ask(broker, address.clone(), share, size, outbox, now));
            }
        }
        self.leaders.proceed(outbox, &mut alarm, now);
        alarm.0
    }
}
