//! What a worker does when partitions come and go.
//!
//! A revoked partition routes no more. Its copies are written and its offset is committed, and only then is it
//! released, so its next owner repeats nothing. A lost partition is forgotten at once.

use std::time::Instant;

use tracing::warn;

use super::Worker;
use crate::partition::Partition;
use crate::{GroupEvent, GroupRequest, ReadRequest, Recovery, Request, TopicPartition};

/// Partitions that the group is waiting for, and when they are handed over even if they are not finished.
pub(super) struct Revocation {
    partitions: Vec<TopicPartition>,
    deadline: Instant,
}

impl Worker {
    pub(super) fn handle_group(&mut self, event: GroupEvent, now: Instant) {
        match event {
            GroupEvent::Assigned(partitions) => {
                for assigned in partitions {
                    if assigned.start.is_some() && assigned.start != assigned.committed {
                        self.committer.hurry(now);
                    }
                    let is_stopping = self.is_stopping();
                    let partition = self.path.assignment.assign(assigned, &self.path.budget);
                    if is_stopping {
                        partition.close();
                    } else if let Some(settings) = &self.settings.state {
                        self.restores.open(partition, settings, &self.metrics);
                    }
                }
            }
            GroupEvent::Revoked(partitions) => {
                for name in &partitions {
                    if let Some(partition) = self.path.assignment.named_mut(name) {
                        partition.close();
                    }
                }
                self.revocation = Some(Revocation { partitions, deadline: now + self.settings.drain_timeout });
            }
            GroupEvent::Lost(partitions) => {
                self.revocation = None;
                self.forget(&partitions);
            }
            GroupEvent::Failed(problem) => self.halt(problem, now),
        }
    }

    /// Writes and commits no more of these partitions.
    fn forget(&mut self, partitions: &[TopicPartition]) {
        for name in partitions {
            self.path.assignment.remove(name);
        }
        self.path.dispatcher.producer.drop_unwanted(&mut self.path.assignment);
        self.abort_if_unwanted_was_sent();
    }

    pub(super) fn abort_if_unwanted_was_sent(&mut self) {
        if self.path.dispatcher.producer.has_sent_unwanted(&self.path.assignment) {
            self.committer.abort_copies(Recovery::Resend);
        }
    }

    /// Those of the revoked partitions that it still holds.
    pub(super) fn revoked(&self) -> impl Iterator<Item = &Partition> {
        let names = self.revocation.iter().flat_map(|revocation| &revocation.partitions);
        names.filter_map(|name| self.path.assignment.named(name))
    }

    /// Hands revoked partitions over once they are written and committed, or their time is up.
    pub(super) fn finish_revocation(&mut self, now: Instant, requests: &mut Vec<Request>) {
        let is_finished = self.revoked().all(|partition| partition.is_idle() && self.is_committed(partition));
        let Some(revocation) = self.revocation.take_if(|revocation| is_finished || now >= revocation.deadline) else {
            return;
        };
        if !is_finished {
            let fate = if self.settings.is_transactional() { "are aborted" } else { "may be written twice" };
            warn!("giving up partitions that did not drain within `drain_timeout`; some records {fate}");
        }
        requests.push(Request::Read(ReadRequest::Progress(self.path.assignment.take_progress())));
        self.forget(&revocation.partitions);
        requests.push(Request::Group(GroupRequest::Release));
    }
}
