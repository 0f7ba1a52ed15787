//! The read port of a job, whichever input it has.

use std::time::Instant;

use router_core::{Event, ReadRequest};
use router_kafka::{KafkaConsumer, Sockets};
use router_stdio::Stdin;

pub enum Input {
    Stdin(Stdin),
    Kafka(Box<KafkaConsumer>),
}

impl Input {
    pub fn request(&mut self, request: ReadRequest) {
        match self {
            Self::Stdin(stdin) => stdin.request(&request),
            Self::Kafka(consumer) => consumer.request(request),
        }
    }

    pub fn poll(&mut self, is_committing: bool, events: &mut Vec<Event>) {
        match self {
            Self::Stdin(stdin) => stdin.poll(events),
            Self::Kafka(consumer) => consumer.poll(is_committing, events),
        }
    }

    pub fn watch<'a>(&'a self, sockets: &mut Sockets<'a>) {
        if let Self::Kafka(consumer) = self {
            consumer.watch(sockets);
        }
    }

    pub fn close(self, deadline: Instant) {
        if let Self::Kafka(consumer) = self {
            consumer.close(deadline);
        }
    }
}
