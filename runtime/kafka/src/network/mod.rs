//! The connections of the router's own client. A worker's thread serves them, and never waits for one.
//!
//! A connection is made on a thread of its own when a request needs it, and again after it has failed.

mod connection;
mod dial;
mod sasl;

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use router_core::{Metrics, Text, Throttle};
use router_protocol::messages::Request;
use router_protocol::{Address, Client, Link, Outbox, Ticket, Unanswered};
use tracing::{debug, info, warn};

use self::connection::Connection;
pub use self::dial::{Dialer, SocketSettings};

/// The round trip is the shortest of this many samples, because a busy machine lengthens most.
const SAMPLES: usize = 8;

/// What a worker's thread must watch while it sleeps.
pub struct Sockets<'a> {
    /// Each with whether it has something to write.
    pub waiting: Vec<(BorrowedFd<'a>, bool)>,
    pub until: Instant,
}

enum State {
    Closed,
    Dialing(Receiver<Result<Connection, String>>),
    Open(Box<Connection>),
}

struct Channel {
    state: State,
    unsent: VecDeque<(Ticket, Request)>,
    /// Connections in a row that ended before they gave an answer.
    failures: u32,
    not_before: Instant,
}

pub struct Network {
    dialer: Arc<Dialer>,
    /// `input` or `output`.
    side: &'static str,
    channels: BTreeMap<Link, Channel>,
    outbox: Outbox,
    wake_at: Option<Instant>,
    round_trips: VecDeque<Duration>,
    pub throttled_until: Option<Instant>,
    warnings: Throttle,
    quota_notices: Throttle,
    metrics: Arc<Metrics>,
    waker: Waker,
}

impl Network {
    pub fn new(dialer: Dialer, side: &'static str, metrics: &Arc<Metrics>, waker: &Waker) -> Self {
        // So that the first throttle shows as a rise.
        metrics.count_throttle(side, Duration::ZERO);
        Self {
            dialer: Arc::new(dialer),
            side,
            channels: BTreeMap::new(),
            outbox: Outbox::default(),
            wake_at: None,
            round_trips: VecDeque::new(),
            throttled_until: None,
            warnings: Throttle::new(3, Duration::from_secs(30)),
            quota_notices: Throttle::new(1, Duration::from_secs(60)),
            metrics: Arc::clone(metrics),
            waker: waker.clone(),
        }
    }

    pub fn round_trip(&self) -> Duration {
        self.round_trips.iter().copied().min().unwrap_or_default()
    }

    /// Tells the client all that has come.
    pub fn receive(&mut self, client: &mut impl Client, now: Instant) {
        let mut channels = std::mem::take(&mut self.channels);
        for (link, channel) in &mut channels {
            if let Err(why) = self.receive_on(&link.address, channel, client, now) {
                self.close(&link.address, channel, &why, client, now);
            }
        }
        self.channels = channels;
    }

    fn receive_on(
        &mut self,
        address: &Address,
        channel: &mut Channel,
        client: &mut impl Client,
        now: Instant,
    ) -> Result<(), String> {
        if let State::Dialing(result) = &channel.state {
            let connection = match result.try_recv() {
                Ok(result) => result?,
                Err(TryRecvError::Empty) => return Ok(()),
                Err(TryRecvError::Disconnected) => return Err("no thread could connect to it".to_owned()),
            };
            self.note_round_trip(connection.round_trip);
            channel.state = State::Open(Box::new(connection));
        }
        let State::Open(connection) = &mut channel.state else { return Ok(()) };
        while let Some(heard) = connection.receive(now)? {
            channel.failures = 0;
            if let Some(time) = heard.round_trip {
                self.note_round_trip(time);
            }
            if !heard.throttle.is_zero() {
                self.note_throttle(address, heard.throttle, now);
            }
            client.hear(heard.ticket, Ok(heard.response), now);
        }
        Ok(())
    }

    fn note_round_trip(&mut self, time: Duration) {
        self.round_trips.truncate(SAMPLES - 1);
        self.round_trips.push_front(time);
    }

    fn note_throttle(&mut self, address: &Address, time: Duration, now: Instant) {
        self.throttled_until = self.throttled_until.max(Some(now + time));
        self.metrics.count_throttle(self.side, time);
        if self.quota_notices.admit(now).is_some() {
            let (side, address) = (self.side, Text(address));
            info!("a quota slows the {side} down: the broker at `{address}` holds this client back for {time:?}");
        }
    }

    /// Sends what the client has to ask, as far as the connections take it.
    pub fn send(&mut self, client: &mut impl Client, now: Instant) {
        self.wake_at = client.proceed(&mut self.outbox, now);
        for (ticket, link, request) in self.outbox.requests.drain(..) {
            let closed = || Channel { state: State::Closed, unsent: VecDeque::new(), failures: 0, not_before: now };
            self.channels.entry(link).or_insert_with(closed).unsent.push_back((ticket, request));
        }
        let mut channels = std::mem::take(&mut self.channels);
        for (link, channel) in &mut channels {
            if let Err(why) = self.send_on(&link.address, channel, now) {
                self.close(&link.address, channel, &why, client, now);
            }
        }
        channels.retain(|_, it| !matches!(it.state, State::Closed) || !it.unsent.is_empty() || it.failures > 0);
        self.channels = channels;
    }

    fn send_on(&mut self, address: &Address, channel: &mut Channel, now: Instant) -> Result<(), String> {
        if let State::Open(connection) = &mut channel.state
            && connection.is_spent(now)
        {
            channel.state = State::Closed;
        }
        match &mut channel.state {
            State::Closed if !channel.unsent.is_empty() && now >= channel.not_before => {
                let (dialer, address, waker) = (Arc::clone(&self.dialer), address.clone(), self.waker.clone());
                let (done, result) = mpsc::channel();
                let dial = move || {
                    let _ = done.send(dialer.dial(&address));
                    waker.wake();
                };
                thread::Builder::new().name("connect".to_owned()).spawn(dial).map_err(|error| error.to_string())?;
                channel.state = State::Dialing(result);
            }
            State::Open(connection) => connection.send(&mut channel.unsent, now)?,
            State::Closed | State::Dialing(_) => {}
        }
        Ok(())
    }

    /// Answers every request of the channel with the reason.
    fn close(&mut self, address: &Address, channel: &mut Channel, why: &str, client: &mut impl Client, now: Instant) {
        let why = format!("the broker at `{address}`: {why}");
        let sent = match std::mem::replace(&mut channel.state, State::Closed) {
            State::Open(connection) => connection.into_unanswered(),
            State::Closed | State::Dialing(_) => Vec::new(),
        };
        channel.failures = channel.failures.saturating_add(1);
        channel.not_before = now + self.dialer.settings.reconnect.after(channel.failures);
        // One cut is routine, and is mended at once.
        if channel.failures > 1 && self.warnings.admit(now).is_some() {
            warn!("{}", Text(&why));
        } else {
            debug!("{}", Text(&why));
        }
        let unsent = channel.unsent.drain(..).map(|(ticket, _)| (ticket, false));
        for (ticket, was_sent) in sent.into_iter().map(|ticket| (ticket, true)).chain(unsent) {
            client.hear(ticket, Err(Unanswered { why: why.clone(), was_sent }), now);
        }
        self.wake_at = Some(now);
    }

    pub fn watch<'a>(&'a self, sockets: &mut Sockets<'a>) {
        let mut wake_at =
            |time: Option<Instant>| sockets.until = time.map_or(sockets.until, |it| it.min(sockets.until));
        wake_at(self.wake_at);
        for channel in self.channels.values() {
            match &channel.state {
                State::Closed if !channel.unsent.is_empty() => wake_at(Some(channel.not_before)),
                State::Open(connection) => {
                    wake_at(connection.muted_until().filter(|_| !channel.unsent.is_empty()));
                    sockets.waiting.extend(connection.interest());
                }
                State::Closed | State::Dialing(_) => {}
            }
        }
    }
}
