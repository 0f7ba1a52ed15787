//! What the pipeline needs from an input and from an output.
//!
//! But for `close`, no method waits for the network or a pipe. Each side is given a `Waker`, and
//! wakes the worker when it has something new.

use std::time::Instant;

use anyhow::Result;

use super::{Batch, Position, ResumeAt, Topic, Write};

/// One assignment of one partition. A source never reuses a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Claim(pub u64);

pub enum Input {
    Records(Claim, Batch),
    /// The partition has no more records before this offset.
    Reached(Claim, i64),
}

pub enum Event {
    /// Finish and commit these, then call `release`.
    Revoked(Vec<Claim>),
    /// These already belong to someone else, or will be read again under new claims: write and commit no more of them.
    Lost(Vec<Claim>),
    Committed(Vec<Position>),
}

pub trait Source {
    /// Must be called often, also while the worker reads nothing.
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()>;

    /// What is in `inputs` when this fails was read before the error, and is good.
    fn read(&mut self, inputs: &mut Vec<Input>) -> Result<()>;

    /// Nothing more will be read.
    fn has_ended(&self) -> bool;

    /// Brings the end forward to now.
    fn stop(&mut self);

    /// Whether records that were read but not routed will be read again by the next run.
    fn can_replay(&self) -> bool {
        false
    }

    /// Says how far a claim has settled.
    fn advance(&mut self, _claim: Claim, _resume_at: ResumeAt) {}

    /// Starts to store what `advance` said, without waiting for the commit interval.
    fn commit(&mut self) {}

    /// `Some` if offsets commit together with the copies, with when that is next due. From then until
    /// `commit` has taken them, the worker routes nothing, and `advance` says how far it has routed.
    fn transaction_due(&self) -> Option<Instant> {
        None
    }

    /// Brings that time forward, unless a transaction is ending already.
    fn hasten(&mut self) {}

    fn is_committed(&self, _claim: Claim) -> bool {
        true
    }

    fn is_all_committed(&self) -> bool {
        true
    }

    /// Hands over the claims of the last `Event::Revoked`.
    fn release(&mut self) -> Result<()> {
        Ok(())
    }

    /// Its group has yet to answer. Leaving now could leave a member behind, whom the next router must wait out.
    fn is_joining(&self) -> bool {
        false
    }

    /// It is not reading yet, but nothing is wrong.
    fn is_starting(&self) -> bool {
        false
    }

    /// Leaves in good order, if that can be done by the deadline.
    fn close(self: Box<Self>, _deadline: Instant) {}

    /// Why it cannot make progress, if it cannot.
    fn trouble(&self) -> Option<String> {
        None
    }
}

/// Where a copy goes. Only an output without topics is given `None`.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub topic: Option<&'a Topic>,
    pub partition: Option<i32>,
}

/// What the output says about a copy that it took.
#[derive(Clone, Copy, Default)]
pub struct Receipt {
    pub offset: Option<i64>,
    pub timestamp: Option<i64>,
}

pub enum Outcome {
    Written {
        topic: Option<Topic>,
        partition: Option<i32>,
        writes: Vec<(Write, Receipt)>,
    },
    /// The broker refuses this copy on its own. Later ones wait for the next `flush`.
    Rejected {
        topic: Topic,
        partition: i32,
        write: Write,
        error: String,
        too_large: bool,
    },
    /// The reader has gone, as `head` does.
    Closed,
}

pub trait Sink {
    /// Queues a copy behind all earlier ones for the same target.
    fn send(&mut self, target: Target<'_>, write: Write);

    /// Puts a rejected copy back in its place.
    fn resend(&mut self, target: Target<'_>, write: Write) {
        self.send(target, write);
    }

    /// Starts the writes that are due, or all if `hurry`. Returns when more will be due.
    fn flush(&mut self, now: Instant, hurry: bool) -> Result<Option<Instant>>;

    /// What is in `outcomes` when this fails is good.
    fn poll(&mut self, outcomes: &mut Vec<Outcome>) -> Result<()>;

    /// Drops, unsettled, the matching copies that have not left yet.
    fn abandon(&mut self, doomed: &dyn Fn(&Write) -> bool);

    /// Gives up what it keeps for a topic. Returns false, and keeps it, if copies for the topic are outstanding.
    fn forget(&mut self, _topic: &Topic) -> bool {
        true
    }

    /// The bytes that wait for each partition of a topic.
    fn backlog(&self, _topic: &Topic, _partition: i32) -> usize {
        0
    }

    /// Why it cannot make progress, if it cannot.
    fn trouble(&self, _now: Instant) -> Option<String> {
        None
    }
}
