//! The connections of a router's own client in the model.
//!
//! Requests and answers keep their order on one connection. A request that was on its way when its connection was
//! cut can still arrive, after those of the next connection.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use router_protocol::messages::{Request, Response};
use router_protocol::{Backoff, Client, ClusterSettings, Link, Outbox, Ticket, Unanswered};

use crate::brokers::address;
use crate::chance::Fault;
use crate::world::Environment;

/// Which of a router's clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Fetcher,
    Producer,
    /// The one that commits state at least once.
    State,
    /// The second cluster's producer.
    Away,
}

/// What is on its way over a connection.
pub enum Packet {
    /// With when its answer would be back.
    Request(Link, Ticket, Box<Request>, Duration),
    Answer(Link, Ticket, Response),
    /// It ends the connection if that still waits for this request.
    Cut(Link, Ticket),
}

#[derive(Default)]
struct Connection {
    unanswered: BTreeSet<Ticket>,
    last_arrival: Duration,
    last_answer: Duration,
}

#[derive(Default)]
pub struct Connections {
    open: BTreeMap<Link, Connection>,
    outbox: Outbox,
    pub inbox: Vec<Packet>,
}

pub fn cluster() -> ClusterSettings {
    let backoff = Backoff { first: Duration::from_millis(20), longest: Duration::from_millis(300) };
    ClusterSettings { bootstrap: vec![address(0)], refresh_interval: Duration::from_secs(15), backoff }
}

impl Connections {
    pub fn receive(&mut self, client: &mut impl Client, env: &Environment) {
        for packet in self.inbox.drain(..) {
            match packet {
                Packet::Answer(link, ticket, response) => {
                    if self.open.get_mut(&link).is_some_and(|connection| connection.unanswered.remove(&ticket)) {
                        client.hear(ticket, Ok(response), env.instant());
                    }
                }
                Packet::Cut(link, ticket) if self.open.get(&link).is_some_and(|it| it.unanswered.contains(&ticket)) => {
                    for ticket in self.open.remove(&link).unwrap_or_default().unanswered {
                        client.hear(ticket, Err(Unanswered { why: "cut".to_owned(), was_sent: true }), env.instant());
                    }
                }
                Packet::Cut(..) | Packet::Request(..) => {}
            }
        }
    }

    /// Adds each packet with the time at which it arrives. Returns when the client next wants to be asked.
    pub fn send(
        &mut self,
        client: &mut impl Client,
        env: &mut Environment,
        mut post: impl FnMut(Duration, Packet),
    ) -> Option<Duration> {
        let wake_at = client.proceed(&mut self.outbox, env.instant());
        for (ticket, link, request) in self.outbox.requests.drain(..) {
            let connection = self.open.entry(link.clone()).or_default();
            let mut delay = env.chance.latency();
            if env.chance.strikes(Fault::StalledConnection) {
                delay = env.chance.millis(100, 1500);
                post(env.now + env.chance.millis(20, 400), Packet::Cut(link.clone(), ticket));
            } else if env.chance.strikes(Fault::CutConnection) {
                post(env.now + env.chance.millis(0, 20), Packet::Cut(link.clone(), ticket));
            }
            connection.unanswered.insert(ticket);
            connection.last_arrival = connection.last_arrival.max(env.now + delay);
            connection.last_answer = connection.last_answer.max(connection.last_arrival + env.chance.latency());
            post(connection.last_arrival, Packet::Request(link, ticket, Box::new(request), connection.last_answer));
        }
        wake_at.map(|time| time.saturating_duration_since(env.epoch))
    }
}
