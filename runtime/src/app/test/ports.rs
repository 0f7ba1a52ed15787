//! A source and a sink in memory. They acknowledge and commit as Kafka would, so every hook runs.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;

use crate::config::{Case, Content};
use crate::flow::{
    Batch, Choice, Claim, Event, Header, Input, Origin, Outcome, Partitioner, Position, Purpose, Receipt, ResumeAt,
    Sink, Source, Target, Topic, Write,
};

pub struct CaseSource {
    inputs: Vec<Input>,
    /// By claim: where each has settled.
    partitions: Vec<(Position, Option<i64>)>,
    is_committing: bool,
    has_committed: bool,
}

impl CaseSource {
    pub fn new(case: &Case) -> Self {
        let named = case.job.kafka_input().and_then(|input| input.selection.topics().into_iter().next());
        let default_topic = named.unwrap_or_else(Topic::test);
        let (mut inputs, mut partitions) = (Vec::new(), Vec::<(Position, Option<i64>)>::new());
        for record in &case.input {
            let (topic, partition) =
                (record.topic.clone().unwrap_or_else(|| default_topic.clone()), record.partition.unwrap_or(0));
            let known = partitions.iter().position(|(next, _)| (&next.topic, next.partition) == (&topic, partition));
            let index = known.unwrap_or_else(|| {
                partitions.push((Position { topic: topic.clone(), partition, offset: 0 }, None));
                partitions.len() - 1
            });
            let offset = record.offset.unwrap_or(partitions[index].0.offset);
            partitions[index].0.offset = offset.saturating_add(1);

            let claim = Claim(index as u64);
            if !matches!(inputs.last(), Some(Input::Records(last, batch)) if *last == claim && !batch.is_full()) {
                let partition_count = case.partitions.get(&topic).copied();
                inputs.push(Input::Records(
                    claim,
                    Batch::new(Origin { topic, partition: Some(partition), partition_count }),
                ));
            }
            if let Some(Input::Records(_, batch)) = inputs.last_mut() {
                let headers = record
                    .headers
                    .iter()
                    .flatten()
                    .map(|(name, value)| Header { name: name.as_bytes(), value: value.bytes() });
                let (key, value) =
                    (record.key.as_ref().and_then(Content::bytes), record.value.as_ref().and_then(Content::bytes));
                batch.push(offset, record.timestamp.flatten(), key, value, headers);
            }
        }
        Self { inputs, partitions, is_committing: false, has_committed: false }
    }
}

impl Source for CaseSource {
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        if self.is_committing && !std::mem::replace(&mut self.has_committed, true) {
            let settled = self
                .partitions
                .iter()
                .filter_map(|(position, settled)| Some(Position { offset: (*settled)?, ..position.clone() }));
            events
                .extend(Some(settled.collect::<Vec<_>>()).filter(|settled| !settled.is_empty()).map(Event::Committed));
        }
        Ok(())
    }

    fn read(&mut self, inputs: &mut Vec<Input>) -> Result<()> {
        inputs.append(&mut self.inputs);
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.inputs.is_empty()
    }

    fn stop(&mut self) {
        self.inputs.clear();
    }

    fn advance(&mut self, claim: Claim, resume_at: ResumeAt) {
        self.partitions[claim.0 as usize].1 = Some(resume_at.offset());
    }

    fn commit(&mut self) {
        self.is_committing = true;
        std::thread::current().unpark();
    }

    fn is_all_committed(&self) -> bool {
        self.has_committed
    }
}

/// A copy or a dead letter that was written.
pub struct Landed {
    pub is_dead_letter: bool,
    pub topic: Topic,
    /// `None` where it takes a partition count that the case does not give.
    pub partition: Option<i32>,
    /// The source record's.
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

pub struct CaseSink {
    landed: Rc<RefCell<Vec<Landed>>>,
    outcomes: Vec<Outcome>,
    partitioner: Partitioner,
    counts: BTreeMap<Topic, u32>,
    turns: HashMap<Topic, u32>,
    ends: HashMap<(Topic, Option<i32>), i64>,
}

impl CaseSink {
    pub fn new(case: &Case, landed: &Rc<RefCell<Vec<Landed>>>) -> Self {
        Self {
            landed: Rc::clone(landed),
            outcomes: Vec::new(),
            partitioner: case.job.routing.partitioner,
            counts: case.partitions.clone(),
            turns: HashMap::new(),
            ends: HashMap::new(),
        }
    }
}

impl Sink for CaseSink {
    fn send(&mut self, target: Target<'_>, write: Write) {
        if let (Some(topic), Some(partition)) = (target.topic, target.partition)
            && let Some(count) = self.counts.get(topic).filter(|&&count| partition as u32 >= count)
        {
            let error = format!("it has {count} partitions, so it has no partition {partition}");
            return self.outcomes.push(Outcome::Rejected {
                topic: topic.clone(),
                partition,
                write,
                error,
                too_large: false,
            });
        }
        let (origin, view) = (write.held.batch.origin(), write.view());
        let topic = target.topic.unwrap_or(&origin.topic).clone();
        let is_dead_letter = matches!(write.purpose, Purpose::DeadLetter);
        let partitioner = if is_dead_letter { Partitioner::Murmur2 } else { self.partitioner };
        let partition = match (partitioner.choose(origin, &view), self.counts.get(&topic)) {
            (Choice::Spread(spread), Some(&count)) => {
                Some(spread.among(count, self.turns.entry(topic.clone()).or_default(), |_| 0))
            }
            _ => target.partition,
        };
        let headers = view
            .headers()
            .map(|header| (String::from_utf8_lossy(header.name).into_owned(), header.value.map(Vec::from)));
        self.landed.borrow_mut().push(Landed {
            is_dead_letter,
            topic: topic.clone(),
            partition,
            offset: view.record.offset,
            timestamp: view.timestamp(),
            key: view.key().map(Vec::from),
            value: view.value().map(Vec::from),
            headers: headers.collect(),
        });
        let end = self.ends.entry((topic.clone(), partition)).or_default();
        let receipt = Receipt { offset: Some(std::mem::replace(end, *end + 1)), timestamp: None };
        self.outcomes.push(Outcome::Written { topic: Some(topic), partition, writes: vec![(write, receipt)] });
    }

    fn flush(&mut self, now: Instant, _: bool) -> Result<Option<Instant>> {
        Ok((!self.outcomes.is_empty()).then_some(now))
    }

    fn poll(&mut self, outcomes: &mut Vec<Outcome>) -> Result<()> {
        outcomes.append(&mut self.outcomes);
        Ok(())
    }

    /// Every copy has left by the time that `send` returns.
    fn abandon(&mut self, _: &dyn Fn(&Write) -> bool) {}
}
