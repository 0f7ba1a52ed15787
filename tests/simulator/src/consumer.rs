//! A router's consumer in the model: its read port and its group port.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use router_core::{
    AssignedPartition, Batch, Event, Fetched, GroupEvent, GroupRequest, Origin, ReadEvent, ReadRequest, TopicPartition,
};

use crate::chance::Fault;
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
}

impl Consumer {
    pub fn request(&mut self, request: &ReadRequest) {
        match request {
            ReadRequest::Fetch { max_bytes } => self.wanted_bytes = Some(*max_bytes),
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
            self.locating.extend(std::mem::take(&mut self.positions).into_keys());
        }
    }

    pub fn poll(&mut self, env: &mut Environment, events: &mut Vec<Event>) {
        if env.now >= self.next_heartbeat {
            self.next_heartbeat = env.now + env.chance.millis(10, 150);
            self.locate(env, events);
            self.heartbeat(env, events);
        }
        self.fetch(env, events);
    }

    fn heartbeat(&mut self, env: &mut Environment, events: &mut Vec<Event>) {
        let group = &mut env.kafka.group;
        let member = match self.member {
            Some(member) if group.members.contains(&member) => member,
            expelled => {
                if expelled.is_some() {
                    let lost = std::mem::take(&mut self.positions).into_keys();
                    events.push(Event::Group(GroupEvent::Lost(lost.map(source).collect())));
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
            self.revoking = Some((revoked, env.now));
        }
    }

    fn locate(&mut self, env: &mut Environment, events: &mut Vec<Event>) {
        let mut assigned = Vec::new();
        let is_known = |partition: &usize| env.kafka.is_stable(*partition) || env.chance.strikes(Fault::StaleOffsets);
        for partition in self.locating.extract_if(.., is_known) {
            let committed = env.kafka.group.offsets.get(&partition).copied();
            self.positions.insert(partition, committed.unwrap_or(0));
            self.paused.remove(&partition);
            assigned.push(AssignedPartition { partition: source(partition), start: committed, committed });
        }
        if !assigned.is_empty() {
            events.push(Event::Group(GroupEvent::Assigned(assigned)));
        }
    }

    fn fetch(&mut self, env: &mut Environment, events: &mut Vec<Event>) {
        let Some(wanted_bytes) = self.wanted_bytes.filter(|_| !self.is_stopped) else { return };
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
            return;
        }
        let (partition, records) = env.chance.pick(&ready);
        let partition_count = Some(env.scenario.source.len() as u32);
        let mut batch = Batch::new(Origin { topic: topic(SOURCE), partition: Some(partition as i32), partition_count });
        // A copy takes far more memory than these small records do.
        let most = (wanted_bytes / 512).clamp(1, 12);
        for record in records.iter().take(env.chance.rng.usize(1..=most)) {
            batch.push(record.offset, Some(record.timestamp), record.key.as_deref(), Some(&record.value), []);
            self.positions.insert(partition, record.offset + 1);
        }
        self.wanted_bytes = None;
        events.push(Event::Read(ReadEvent::Fetched(vec![(source(partition), Fetched::Records(batch))])));
    }
}
