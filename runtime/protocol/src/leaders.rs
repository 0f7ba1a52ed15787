//! Which broker leads each partition that a client uses.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use router_core::{IndexMap, Topic, TopicPartition};

use crate::messages::{Leader, Request, Response, ResponseError, TopicId, TopicLeaders, explain, topic_name};
use crate::outbox::Alarm;
use crate::{Address, Answer, Backoff, Lane, Link, Outbox, Ticket, Unanswered};

/// After this many answers in a row that changed nothing, another broker is asked. This one may be cut off.
const FRUITLESS_ANSWERS: u32 = 4;
/// A leader that leaves a request unanswered for this long may have been replaced.
pub(crate) const SILENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct ClusterSettings {
    /// There is at least one.
    pub bootstrap: Vec<Address>,
    pub refresh_interval: Duration,
    pub backoff: Backoff,
}

pub(crate) struct Leaders {
    settings: ClusterSettings,
    brokers: BTreeMap<i32, Address>,
    topics: IndexMap<Topic, Result<TopicLeaders, ResponseError>>,
    /// Those to ask about next.
    stale: BTreeSet<Topic>,
    asked: Option<(Ticket, BTreeSet<Topic>)>,
    last_heard: Instant,
    next_refresh: Instant,
    /// Questions in a row that have brought no news.
    fruitless: u32,
    /// Chooses the broker to ask.
    turn: usize,
    /// The first question that this broker was asked.
    first_of_turn: Option<Ticket>,
    outage: Option<String>,
    has_news: bool,
}

impl Leaders {
    pub fn new(settings: ClusterSettings, now: Instant) -> Self {
        Self {
            next_refresh: now + settings.refresh_interval,
            settings,
            brokers: BTreeMap::new(),
            topics: IndexMap::default(),
            stale: BTreeSet::new(),
            asked: None,
            last_heard: now,
            fruitless: 0,
            turn: 0,
            first_of_turn: None,
            outage: None,
            has_news: false,
        }
    }

    pub fn backoff(&self) -> Backoff {
        self.settings.backoff
    }

    /// It asks about a partition whose leader it does not know.
    pub fn find(&mut self, partition: &TopicPartition) -> Option<(Leader, Address)> {
        let topic = self.topics.get(&partition.topic).and_then(|topic| topic.as_ref().ok());
        let leader = topic.and_then(|topic| topic.partitions.get(&partition.partition));
        let found = leader.and_then(|leader| Some((*leader, self.address(leader.broker)?)));
        if found.is_none() {
            self.refresh(&partition.topic);
        }
        found
    }

    /// Whether `find` may give another answer than when this was last asked.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// Why `find` gives nothing.
    pub fn explain(&self, topic: &Topic) -> String {
        match (&self.outage, self.topics.get(topic)) {
            (Some(why), _) => why.clone(),
            (None, Some(Err(error))) => explain(*error),
            (None, _) => "it has no leader".to_owned(),
        }
    }

    pub fn address(&self, broker: i32) -> Option<Address> {
        self.brokers.get(&broker).cloned()
    }

    pub fn topic_id(&self, topic: &Topic) -> Option<TopicId> {
        self.topics.get(topic)?.as_ref().ok()?.id
    }

    pub fn refresh(&mut self, topic: &Topic) {
        if !self.stale.contains(topic) && !self.asked.as_ref().is_some_and(|(_, topics)| topics.contains(topic)) {
            self.stale.insert(topic.clone());
        }
    }

    pub fn forget(&mut self, topic: &Topic) {
        self.has_news = true;
        self.topics.swap_remove(topic);
        self.stale.remove(topic);
        if let Some((_, topics)) = &mut self.asked {
            topics.remove(topic);
        }
    }

    /// For a question that any broker can answer.
    pub fn ask_any(&mut self, request: Request, outbox: &mut Outbox) -> Ticket {
        // The first addresses stay among them, because all that the cluster has named may go.
        let mut addresses = self.settings.bootstrap.iter().chain(self.brokers.values()).cycle();
        let address = addresses.nth(self.turn % (self.settings.bootstrap.len() + self.brokers.len()).max(1));
        let ticket = outbox.send(Link { lane: Lane::Metadata, address: address.cloned().unwrap_or_default() }, request);
        self.first_of_turn.get_or_insert(ticket);
        ticket
    }

    /// Questions that fail together count once, or they could step over the only broker that is up.
    pub fn try_another_broker(&mut self, failed: Ticket) {
        self.turn += usize::from(self.first_of_turn.take_if(|first| failed >= *first).is_some());
    }

    pub fn proceed(&mut self, outbox: &mut Outbox, alarm: &mut Alarm, now: Instant) {
        if self.asked.is_some() {
            return;
        }
        if alarm.has_come(self.next_refresh, now) {
            self.next_refresh = now + self.settings.refresh_interval;
            self.stale.extend(self.topics.keys().cloned());
        }
        if self.stale.is_empty() {
            return;
        }
        let has_new = self.outage.is_none() && self.stale.iter().any(|topic| !self.topics.contains_key(topic));
        if has_new || alarm.has_come(self.last_heard + self.settings.backoff.after(self.fruitless + 1), now) {
            let topics = self.stale.iter().map(|it| MetadataRequestTopic::default().with_name(Some(topic_name(it))));
            let request =
                MetadataRequest::default().with_topics(Some(topics.collect())).with_allow_auto_topic_creation(false);
            let ticket = self.ask_any(Request::Metadata(request), outbox);
            self.asked = Some((ticket, std::mem::take(&mut self.stale)));
        }
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.asked.as_ref().is_some_and(|(asked, _)| *asked == ticket)
    }

    pub fn hear(&mut self, answer: Answer, now: Instant) {
        let Some((ticket, mut asked)) = self.asked.take() else { return };
        self.has_news = true;
        let was_quiet = now > self.last_heard + 2 * self.settings.backoff.longest;
        (self.last_heard, self.fruitless) = (now, if was_quiet { 1 } else { self.fruitless.saturating_add(1) });
        let Ok(Response::Metadata { brokers, topics }) = answer else {
            self.outage = Some(Unanswered::of(answer).why);
            self.stale.append(&mut asked);
            return self.try_another_broker(ticket);
        };
        self.outage = None;
        // A broker that is starting knows of no others yet.
        if !brokers.is_empty() {
            self.brokers = brokers;
        }
        for (topic, mut leaders) in topics {
            if !asked.remove(&topic) {
                continue;
            }
            if let (Ok(new), Some(Ok(old))) = (&mut leaders, self.topics.get(&topic)) {
                keep_newer_leaders(new, old);
            }
            if self.topics.get(&topic) != Some(&leaders) {
                self.topics.insert(topic, leaders);
                self.fruitless = 0;
            }
        }
        for left_out in asked {
            self.topics.entry(left_out).or_insert(Err(ResponseError::LeaderNotAvailable));
        }
        if self.fruitless % FRUITLESS_ANSWERS == FRUITLESS_ANSWERS - 1 {
            self.try_another_broker(ticket);
        }
    }
}

/// Brokers hear of a new leader at different times. Epochs begin anew in a topic that was made again.
fn keep_newer_leaders(new: &mut TopicLeaders, old: &TopicLeaders) {
    if new.id.is_none() || new.id != old.id {
        return;
    }
    for (number, leader) in &mut new.partitions {
        if let Some(known) = old.partitions.get(number).filter(|known| leader.epoch >= 0 && known.epoch > leader.epoch)
        {
            *leader = *known;
        }
    }
}
