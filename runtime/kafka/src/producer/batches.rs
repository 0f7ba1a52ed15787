//! The router's own producer, on its connections.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use router_config::now;
use router_core::{Cluster, CommitRequest, Event, Metrics, Problem, WriteEvent, WriteRequest};
use router_protocol::Producer;

use super::ProducerSettings;
use crate::client_settings;
use crate::network::{Network, Sockets};

pub struct BatchProducer {
    cluster: Cluster,
    producer: Producer,
    network: Network,
    /// What the core was last told.
    round_trip: Duration,
}

impl BatchProducer {
    pub fn new(settings: &ProducerSettings, metrics: &Arc<Metrics>, waker: &Waker) -> Result<Self, Problem> {
        let (cluster, producing) =
            (client_settings::cluster(&settings.connection), client_settings::producing(settings));
        Ok(Self {
            cluster: settings.cluster,
            producer: Producer::new(cluster, producing, metrics, Instant::now()),
            network: Network::new(client_settings::dialer(&settings.connection)?, "output", metrics, waker),
            round_trip: Duration::ZERO,
        })
    }

    pub fn request(&mut self, request: WriteRequest) {
        self.producer.request(request, now());
    }

    pub fn request_of_transaction(&mut self, request: CommitRequest) {
        self.producer.request_of_transaction(request, now());
    }

    pub fn poll(&mut self, events: &mut Vec<Event>) {
        self.exchange();
        self.producer.take_events(events);
        if let Some(until) = self.network.throttled_until.take() {
            events.push(Event::Write(WriteEvent::Throttled(self.cluster, until)));
        }
        if std::mem::replace(&mut self.round_trip, self.network.round_trip()) != self.round_trip {
            events.push(Event::Write(WriteEvent::RoundTrip(self.cluster, self.round_trip)));
        }
    }

    fn exchange(&mut self) {
        let now = Instant::now();
        self.network.receive(&mut self.producer, now);
        self.network.send(&mut self.producer, now);
    }

    pub fn watch<'a>(&'a self, sockets: &mut Sockets<'a>) {
        self.network.watch(sockets);
    }

    pub fn wind_up(&mut self) -> bool {
        self.producer.wind_up(Instant::now()) || {
            self.exchange();
            self.producer.wind_up(Instant::now())
        }
    }
}
