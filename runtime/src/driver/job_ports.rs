//! The ports of a worker in `router run`: passes each request to the client or the stream that serves it.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use anyhow::{Context, Result};
use router_core::{Cluster, Event, MetadataEvent, MetadataRequest, Problem, Request, WriteEvent, WriteRequest};
use router_kafka::{ClusterMetadata, KafkaCommits, KafkaProducer, Sockets};
use router_stdio::Stdout;

use super::{Input, Poller, Ports, Restorer};

pub enum Output {
    Stdout(Box<Stdout>),
    Kafka(KafkaProducer),
}

pub struct JobPorts {
    pub input: Input,
    pub output: Output,
    /// Those of `outputs` with their names, by `Cluster::Named`.
    pub named_outputs: Vec<(String, KafkaProducer)>,
    /// `Some` if dead letters have a producer of their own.
    pub dead_letters: Option<KafkaProducer>,
    /// `Some` if the input is Kafka.
    pub commits: Option<KafkaCommits>,
    /// Whether the output's producer writes in transactions.
    pub is_transactional: bool,
    /// `Some` if state is committed at least once, when that producer has no transaction to take it.
    pub state: Option<KafkaProducer>,
    /// `Some` if state is committed at all.
    pub restorer: Option<Restorer>,
    /// For each cluster that is written to.
    pub metadata: Vec<(Arc<ClusterMetadata>, Receiver<MetadataEvent>)>,
    pub poller: Poller,
}

impl JobPorts {
    fn write(&mut self, request: WriteRequest) {
        match (request.cluster(), &mut self.dead_letters, &mut self.output) {
            (Cluster::Named(index), ..) => self.named_outputs[usize::from(index)].1.request(request.unqualified()),
            (Cluster::Input, Some(producer), _) | (.., Output::Kafka(producer)) => producer.request(request),
            (.., Output::Stdout(stdout)) => stdout.request(request),
        }
    }

    fn describe(&self, request: MetadataRequest) {
        use MetadataRequest::{Describe, Forget, Retain};
        let (Describe { cluster, .. } | Retain(cluster, _) | Forget(cluster, _)) = request;
        if let Some((metadata, _)) = self.metadata.iter().find(|(metadata, _)| metadata.cluster == cluster) {
            metadata.request(request);
        }
    }

    fn producers(&mut self) -> impl Iterator<Item = &mut KafkaProducer> {
        let output = match &mut self.output {
            Output::Kafka(producer) => Some(producer),
            Output::Stdout(_) => None,
        };
        output.into_iter().chain(&mut self.dead_letters).chain(&mut self.state)
    }

    fn poll_outputs(&mut self, events: &mut Vec<Event>) -> Result<()> {
        if let Output::Stdout(stdout) = &mut self.output {
            stdout.poll(events);
        }
        for (name, producer) in &mut self.named_outputs {
            let first = events.len();
            let polled = producer.poll(events);
            events[first..].iter_mut().for_each(|event| event.qualify(name));
            polled.with_context(|| format!("in the output `{name}`"))?;
        }
        self.producers().try_for_each(|producer| producer.poll(events))
    }
}

impl Ports for JobPorts {
    fn request(&mut self, requests: impl Iterator<Item = Request>) {
        for request in requests {
            match (request, &mut self.input, &mut self.commits) {
                (Request::Read(request), input, _) => input.request(request),
                (Request::Write(request), ..) => self.write(request),
                (Request::Metadata(request), ..) => self.describe(request),
                (Request::Restore(restorations), ..) => {
                    self.restorer.as_ref().expect("only state with a group is restored").request(restorations);
                }
                (Request::Group(request), Input::Kafka(consumer), _) => consumer.request_of_group(request),
                (Request::Commit(request), Input::Kafka(consumer), Some(commits)) => match &mut self.output {
                    Output::Kafka(producer) if self.is_transactional => {
                        commits.request(request, consumer, Some(producer))
                    }
                    _ => commits.request(request, consumer, self.state.as_mut()),
                },
                (Request::Group(_) | Request::Commit(_), ..) => unreachable!("stdin has no group and no offsets"),
            }
        }
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        for (_, news) in &self.metadata {
            events.extend(news.try_iter().map(Event::Metadata));
        }
        let mut is_committing = false;
        if let Some(commits) = &mut self.commits {
            commits.poll(events);
            // A transaction's offsets need no such care, because Kafka holds them back until it has ended.
            is_committing = commits.is_busy() && !self.is_transactional && self.state.is_none();
        }
        if let Some(restorer) = &self.restorer {
            restorer.poll(events);
        }
        self.input.poll(is_committing, events);
        if let Err(error) = self.poll_outputs(events) {
            events.push(Event::Write(WriteEvent::Failed(Problem::from_error(&error))));
        }
    }

    fn wait(&mut self, until: Instant) {
        let mut sockets = Sockets { waiting: Vec::new(), until };
        self.input.watch(&mut sockets);
        if let Output::Kafka(producer) = &self.output {
            producer.watch(&mut sockets);
        }
        for producer in self.named_outputs.iter().map(|(_, it)| it).chain(&self.dead_letters).chain(&self.state) {
            producer.watch(&mut sockets);
        }
        self.poller.wait(sockets);
    }

    fn close(mut self, deadline: Instant) {
        let output = if let Output::Kafka(producer) = &mut self.output { Some(producer) } else { None };
        let mut transactional = self.state.as_mut().or(output);
        while let Some(producer) = &mut transactional
            && !producer.wind_up()
            && Instant::now() < deadline
        {
            let mut sockets = Sockets { waiting: Vec::new(), until: deadline };
            producer.watch(&mut sockets);
            self.poller.wait(sockets);
        }
        if let Some(commits) = self.commits {
            commits.close(deadline);
        }
        self.input.close(deadline);
    }
}
