//! A router's consumer in the model: its read port and its group port.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use router_core::{
    AssignedPartition, Batch, EncodedBatch, Event, Fetched, GroupEvent, GroupRequest, Origin, Problem, ReadEvent,
    ReadRequest, TopicPartition,
};
use router_protocol::{FetchSettings, Fetcher, News};

use crate::chance::Fault;
use crate::connections;
use crate::kafka::MemberId;
use crate::scenario::{SOURCE, topic};
use crate::world::Environment;

pub fn source(partition: usize) -> TopicPartition {
    TopicPartition { topic: topic(SOURCE), partition: partition as i32 }
}

#[derive(Default)]
pub struct Consumer {
    /// What it believes, which lags behind the group.
    pub member: Option<MemberId>,
    pub generation: i32,
    pub next_heartbeat: Duration,
    /// Those that the worker has, with the next offset to read.
    positions: BTreeMap<usize, i64>,
    /// Those whose stored offsets it has yet to learn.
    locating: BTreeSet<usize>,
    /// Those that wait for the worker to release them, and since when.
    revoking: Option<(Vec<usize>, Duration)>,
    paused: BTreeSet<usize>,
    wanted_bytes: Option<usize>,
    is_stopped: bool,
    /// The router's own, if it has one. `positions` then only says which partitions it has.
    pub fetcher: Option<Fetcher>,
}

impl Consumer {
    pub fn new(env: &Environment, round_trip: Duration) -> Self {
        let settings = FetchSettings {
            rack: String::new(),
            min_bytes: 1,
            max_wait: Duration::from_millis(100),
            idle_wait: Duration::from_millis(100),
            max_bytes: Some(4 << 10),
            partition_max_bytes: None,
            allowance: 1 << 20,
            replica_lease: Duration::ZERO,
            skips: false,
        };
        let mut fetcher = Fetcher::new(connections::cluster(), settings, env.instant());
        fetcher.round_trip = round_trip;
        Self { fetcher: env.scenario.uses_own_client.then_some(fetcher), ..Self::default() }
    }

    fn stop_fetching(&mut self, partitions: &[usize]) {
        if let Some(fetcher) = &mut self.fetcher {
            partitions.iter().for_each(|&partition| fetcher.stop(&source(partition)));
        }
    }

    pub fn request(&mut self, request: &ReadRequest) {
        match (request, &mut self.fetcher) {
            (ReadRequest::Pause(partition), Some(fetcher)) => fetcher.pause(partition),
            (ReadRequest::Resume(partition), Some(fetcher)) => fetcher.resume(partition),
            _ => {}
        }
        match request {
            ReadRequest::Fetch { max_bytes, .. } => self.wanted_bytes = Some(*max_bytes),
            ReadRequest::Pause(it) => _ = self.paused.insert(it.partition as usize),
            ReadRequest::Resume(it) => _ = self.paused.remove(&(it.partition as usize)),
            ReadRequest::Progress(_) => {}
            ReadRequest::Stop => self.is_stopped = true,
        }
    }

    pub fn request_of_group(&mut self, request: &GroupRequest, env: &mut Environment) {
        if let (Some((partitions, since)), Some(member)) = (self.revoking.take(), self.member) {
            if env.is_drain_over(since) {
                env.checker.excuse_duplicates("a revocation timed out");
            }
            for partition in partitions {
                self.positions.remove(&partition);
                env.kafka.group.release(member, partition);
            }
        }
        if let GroupRequest::Rewind = request {
            let rewound: Vec<_> = std::mem::take(&mut self.positions).into_keys().collect();
            self.stop_fetching(&rewound);
            self.locating.extend(rewound);
        }
    }

    pub fn poll(&mut self, env: &mut Environment, events: &mut Vec<Event>) {
        if env.now >= self.next_heartbeat {
            self.next_heartbeat = env.now + env.chance.millis(10, 150);
            self.locate(env, events);
            self.heartbeat(env, events);
            if env.scenario.settings.delay.is_some() {
                let end = |&partition: &usize| {
                    let last = env.scenario.source[partition].iter().rfind(|record| record.appears <= env.now)?;
                    Some(source(partition).at(last.offset + 1))
                };
                events.push(Event::Read(ReadEvent::Grown(self.positions.keys().filter_map(end).collect())));
            }
        }
        let Some(wanted_bytes) = self.wanted_bytes.filter(|_| !self.is_stopped) else { return };
        let fetched = match &mut self.fetcher {
            Some(fetcher) => take_news(fetcher, wanted_bytes, env),
            None => self.fetch(wanted_bytes, env),
        };
        if let Some(fetched) = fetched {
            self.wanted_bytes = None;
            events.push(Event::Read(fetched));
        }
    }

    fn heartbeat(&mut self, env: &mut Environment, events: &mut Vec<Event>) {
        let group = &mut env.kafka.group;
        let member = match self.member {
            Some(member) if group.members.contains(&member) => member,
            expelled => {
                if expelled.is_some() {
                    let lost: Vec<_> = std::mem::take(&mut self.positions).into_keys().collect();
                    self.stop_fetching(&lost);
                    events.push(Event::Group(GroupEvent::Lost(lost.into_iter().map(source).collect())));
                    (self.revoking, self.locating) = (None, BTreeSet::new());
                }
                *self.member.insert(group.join(&mut env.chance))
            }
        };
        for partition in 0..group.targets.len() {
            if group.targets[partition] != Some(member) && self.locating.remove(&partition) {
                group.release(member, partition);
            } else if group.targets[partition] == Some(member) && !group.owners.contains_key(&partition) {
                group.owners.insert(partition, member);
                self.locating.insert(partition);
            }
        }
        self.generation = group.generation;
        let revoked: Vec<_> = self.positions.keys().copied().filter(|&it| group.targets[it] != Some(member)).collect();
        if self.revoking.is_none() && !revoked.is_empty() {
            events.push(Event::Group(GroupEvent::Revoked(revoked.iter().copied().map(source).collect())));
            self.stop_fetching(&revoked);
            self.revoking = Some((revoked, env.now));
        }
    }

    fn locate(&mut self, env: &mut Environment, events: &mut Vec<Event>) {
        let mut assigned = Vec::new();
        let is_known = |partition: &usize| env.kafka.is_stable(*partition) || env.chance.strikes(Fault::StaleOffsets);
        let known: Vec<_> = self.locating.extract_if(.., is_known).collect();
        for partition in known {
            let committed = env.kafka.group.offsets.get(&partition).copied();
            self.positions.insert(partition, committed.unwrap_or(0));
            self.paused.remove(&partition);
            if let Some(fetcher) = &mut self.fetcher {
                fetcher.start(&source(partition), committed, None, env.instant());
            }
            assigned.push(AssignedPartition { partition: source(partition), start: committed, committed });
        }
        if !assigned.is_empty() {
            events.push(Event::Group(GroupEvent::Assigned(assigned)));
        }
    }

    /// As librdkafka would.
    fn fetch(&mut self, wanted_bytes: usize, env: &mut Environment) -> Option<ReadEvent> {
        let unread = |partition: usize, next: i64| {
            let records = &env.scenario.source[partition];
            let records = &records[records.partition_point(|record| record.offset < next)..];
            &records[..records.partition_point(|record| record.appears <= env.now)]
        };
        let is_revoked = |partition| self.revoking.as_ref().is_some_and(|(revoked, _)| revoked.contains(partition));
        let readable = self.positions.iter().filter(|(it, _)| !self.paused.contains(it) && !is_revoked(it));
        let ready: Vec<_> =
            readable.map(|(&it, &next)| (it, unread(it, next))).filter(|(_, new)| !new.is_empty()).collect();
        if ready.is_empty() {
            return None;
        }
        let (partition, records) = env.chance.pick(&ready);
        let mut batch = Batch::new(origin(partition as i32, env));
        // A copy takes far more memory than these small records do.
        let most = (wanted_bytes / 512).clamp(1, 12);
        for record in records.iter().take(env.chance.rng.usize(1..=most)) {
            batch.push(record.offset, Some(record.timestamp), record.key.as_deref(), Some(&record.value), []);
            self.positions.insert(partition, record.offset + 1);
        }
        Some(ReadEvent::Fetched(vec![(source(partition), Fetched::Records(batch))]))
    }
}

fn origin(partition: i32, env: &Environment) -> Origin {
    Origin { topic: topic(SOURCE), partition: Some(partition), partition_count: Some(env.scenario.source.len() as u32) }
}

fn take_news(fetcher: &mut Fetcher, wanted_bytes: usize, env: &Environment) -> Option<ReadEvent> {
    // A copy takes far more memory than these small records do.
    let (partition, all) = fetcher.take(wanted_bytes / 8)?;
    let mut fetched = Vec::new();
    for news in all {
        fetched.push((
            partition.clone(),
            match news {
                News::Batch(batch) => {
                    Fetched::Encoded(vec![EncodedBatch::new(origin(partition.partition, env), batch)])
                }
                News::Reached(offset) => Fetched::Reached(offset),
                News::Restarted(_) | News::OutOfRange(_) => {
                    return Some(ReadEvent::Failed(Problem::failed("it lost its place")));
                }
                News::Failed(problem) => return Some(ReadEvent::Failed(problem)),
            },
        ));
    }
    Some(ReadEvent::Fetched(fetched))
}
