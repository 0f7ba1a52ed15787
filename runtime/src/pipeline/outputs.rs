//! A worker's sinks: one for copies, and one for dead letters if those go to another cluster.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use crate::config::{DeadLetter, Time};
use crate::flow::{
    Choice, Draft, Failure, Held, OmitValue, Outcome, Partitioner, Pending, Purpose, Sink, Target, Topic, Write,
    dead_letter, is_omitted,
};
use crate::kafka::Directory;

pub struct Outputs {
    pub copies: Box<dyn Sink>,
    /// Each directory is `None` where its sink has no topics.
    pub directory: Option<Arc<Directory>>,
    /// `None` if dead letters share `copies`.
    pub dead_letters: Option<Box<dyn Sink>>,
    pub dead_letter_directory: Option<Arc<Directory>>,
}

impl Outputs {
    fn sinks(&mut self) -> impl Iterator<Item = &mut Box<dyn Sink>> {
        [&mut self.copies].into_iter().chain(&mut self.dead_letters)
    }

    fn dead_letter_sink(&mut self) -> &mut Box<dyn Sink> {
        self.dead_letters.as_mut().unwrap_or(&mut self.copies)
    }

    pub(super) fn flush(&mut self, now: Instant, hurry: bool) -> Result<Option<Instant>> {
        self.sinks().try_fold(None, |next, sink| Ok(sink.flush(now, hurry)?.into_iter().chain(next).min()))
    }

    pub(super) fn poll(&mut self, outcomes: &mut Vec<Outcome>) -> Result<()> {
        self.sinks().try_for_each(|sink| sink.poll(outcomes))
    }

    pub(super) fn abandon(&mut self, doomed: &dyn Fn(&Write) -> bool) {
        self.sinks().for_each(|sink| sink.abandon(doomed));
    }

    pub(super) fn trouble(&mut self, now: Instant) -> Option<String> {
        self.sinks().find_map(|sink| sink.trouble(now))
    }

    pub(super) fn send_dead_letter(
        &mut self,
        settings: &DeadLetter,
        held: &Rc<Held>,
        record: u32,
        failure: &Failure,
        pending: Pending,
    ) {
        let mut changes = dead_letter(&held.batch, record, failure, Time::now().0);
        let source = held.batch.record(record);
        if let (OmitValue::Always, Some(value), false) = (settings.omit_value, source.value(), is_omitted(&source)) {
            changes.omit_value(value.len());
        }
        let write = Write::new(held, Draft { record, changes: Some(Rc::new(changes)) }, Purpose::DeadLetter, pending);
        // By key, so that it fits a topic of any size and a key's dead letters stay in order.
        let facts = self.dead_letter_directory.as_ref().and_then(|directory| directory.entry(&settings.topic)?.facts);
        let partition = facts.map(|facts| match Partitioner::Murmur2.choose(held.batch.origin(), &write.view()) {
            Choice::Spread(spread) => spread.among(facts.partitions, &mut 0, |_| 0),
            Choice::Exactly(partition) => partition,
        });
        self.dead_letter_sink().send(Target { topic: Some(&settings.topic), partition }, write);
    }

    /// Gives the write back if it has no value to omit.
    pub(super) fn resend_without_value(
        &mut self,
        topic: &Topic,
        partition: i32,
        mut write: Write,
    ) -> Result<(), Write> {
        let length = write.view().value().map_or(0, <[u8]>::len);
        let Some(changes) = write.draft.changes.as_mut().filter(|_| length > 0) else { return Err(write) };
        Rc::make_mut(changes).omit_value(length);
        self.dead_letter_sink().resend(Target { topic: Some(topic), partition: Some(partition) }, write);
        Ok(())
    }
}
