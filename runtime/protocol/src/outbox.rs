//! What passes between a client and the network. Every request gets exactly one answer, and those of one link
//! come in order.

use std::sync::Arc;
use std::time::Instant;

use crate::messages::{Request, Response};

/// `HOST:PORT`, with an IPv6 host in brackets.
pub type Address = Arc<str>;

/// A broker serves a connection's requests one by one, so each kind that can wait has a connection of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Metadata,
    Data,
    Coordinator,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub lane: Lane,
    pub address: Address,
}

/// Names a request in its answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

pub type Answer = Result<Response, Unanswered>;

#[derive(Clone, Debug)]
pub struct Unanswered {
    pub why: String,
    /// If so, the broker may have carried it out, or may yet.
    pub was_sent: bool,
}

impl Unanswered {
    pub(crate) fn of(answer: Answer) -> Self {
        answer.err().unwrap_or_else(|| Self { why: "the broker answers another question".to_owned(), was_sent: true })
    }
}

#[derive(Default)]
pub struct Outbox {
    issued: u64,
    pub requests: Vec<(Ticket, Link, Request)>,
}

impl Outbox {
    pub(crate) fn issue(&mut self) -> Ticket {
        self.issued += 1;
        Ticket(self.issued)
    }

    pub(crate) fn send(&mut self, link: Link, request: Request) -> Ticket {
        let ticket = self.issue();
        self.requests.push((ticket, link, request));
        ticket
    }
}

/// A state machine that speaks to brokers.
pub trait Client {
    fn hear(&mut self, ticket: Ticket, answer: Answer, now: Instant);

    /// Makes the requests that are due. Returns when more will be, if nothing is heard before.
    fn proceed(&mut self, outbox: &mut Outbox, now: Instant) -> Option<Instant>;
}

/// The earliest of the times at which something has to be looked at again.
#[derive(Default)]
pub(crate) struct Alarm(pub Option<Instant>);

impl Alarm {
    /// Returns whether `time` has come. If not, the alarm goes off then at the latest.
    pub fn has_come(&mut self, time: Instant, now: Instant) -> bool {
        if time > now {
            self.0 = Some(self.0.map_or(time, |earlier| earlier.min(time)));
        }
        time <= now
    }
}
