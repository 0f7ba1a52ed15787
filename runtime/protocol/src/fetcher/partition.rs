//! Where one partition is read, and what a `read_committed` reader takes from each answer.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use router_core::{DAMAGE_HELP, Problem, TopicPartition};
use router_records::{RecordBatch, RecordReader, Records, Unreadable};
use tracing::warn;

use crate::Ticket;
use crate::messages::{FetchedLog, TopicId};

/// What a partition gives its reader, in order.
pub enum News {
    /// It shares its memory with the whole answer that it came in.
    Batch(RecordBatch),
    /// There are no more records before this offset.
    Reached(i64),
    /// The log has begun anew, and reading goes on at this offset.
    Restarted(i64),
    /// The partition does not hold this offset. Nothing follows.
    OutOfRange(i64),
    /// Nothing follows.
    Failed(Problem),
}

impl News {
    pub fn size(&self) -> usize {
        size_of::<Self>() + if let Self::Batch(batch) = self { batch.size() } else { 0 }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    /// The partition's first offset, which the leader must give. `after` is the place that was lost, if any.
    Beginning { after: Option<i64> },
    /// With the leader epoch of the last batch, or -1.
    Offset(i64, i32),
    /// It is read no further.
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    pub place: Place,
    pub topic_id: Option<TopicId>,
}

#[derive(Clone, Copy)]
pub(super) struct Asked {
    pub ticket: Ticket,
    pub broker: i32,
}

pub(super) struct Partition {
    /// That of the next fetch.
    pub position: Position,
    /// Each with the position after it.
    buffer: VecDeque<(News, Position)>,
    /// The position after what the reader has taken.
    taken: Position,
    pub buffered_bytes: usize,
    pub is_paused: bool,
    /// By its last answer, the broker has more records for it.
    pub is_behind: bool,
    /// How many offsets the broker had beyond the last records that it gave.
    pub backlog: usize,
    pub asked: Option<Asked>,
    /// The follower to read from, and until when.
    pub replica: Option<(i32, Instant)>,
    /// Those that were served longest ago come first in a fetch, because the last may get nothing.
    pub served: u64,
    pub failures: u32,
    pub not_before: Instant,
    /// Since when it has failed, and why it last did.
    pub trouble: Option<(Instant, String)>,
}

impl Partition {
    pub fn new(position: Position, now: Instant) -> Self {
        Self {
            position,
            buffer: VecDeque::new(),
            taken: position,
            buffered_bytes: 0,
            is_paused: false,
            is_behind: false,
            backlog: 0,
            asked: None,
            replica: None,
            served: 0,
            failures: 0,
            not_before: now,
            trouble: None,
        }
    }

    pub fn has_news(&self) -> bool {
        !self.buffer.is_empty()
    }

    pub fn take(&mut self) -> Option<News> {
        let (news, position) = self.buffer.pop_front()?;
        self.taken = position;
        self.buffered_bytes -= news.size();
        Some(news)
    }

    /// Throws away what the reader has not taken, which would keep whole answers in memory.
    pub fn pause(&mut self) {
        (self.buffer, self.buffered_bytes, self.position) = (VecDeque::new(), 0, self.taken);
        (self.is_paused, self.asked, self.trouble) = (true, None, None);
    }

    fn give(&mut self, news: News, place: Place) {
        self.position.place = place;
        self.buffered_bytes += news.size();
        self.buffer.push_back((news, self.position));
    }

    fn offset(&self) -> Option<i64> {
        if let Place::Offset(offset, _) = self.position.place { Some(offset) } else { None }
    }

    pub fn note_trouble(&mut self, why: String, now: Instant) {
        self.trouble = Some((self.trouble.take().map_or(now, |(since, _)| since), why));
    }

    pub fn hear_beginning(&mut self, first: i64) {
        let Place::Beginning { after } = self.position.place else { return };
        let news = if after.is_some_and(|lost| first < lost) { News::Restarted(first) } else { News::Reached(first) };
        self.give(news, Place::Offset(first, -1));
    }

    pub fn hear_out_of_range(&mut self, name: &TopicPartition, skips: bool) {
        let Some(offset) = self.offset() else { return };
        if skips {
            warn!("{name} does not hold offset {offset}, so reading goes on at its first record");
            self.position.place = Place::Beginning { after: Some(offset) };
        } else {
            self.give(News::OutOfRange(offset), Place::End);
        }
    }

    pub fn hear_of_new_topic(&mut self, name: &TopicPartition, id: TopicId, skips: bool) {
        let message = format!("the topic `{}` was deleted and made again while it was being read", name.topic);
        (self.position.topic_id, self.asked, self.replica) = (Some(id), None, None);
        if skips {
            warn!("{message}, so partition {} is read from its first record", name.partition);
            self.position.place = Place::Beginning { after: Some(i64::MAX) };
        } else {
            let help = "start the router again with `start: earliest`; nothing of the new topic is committed";
            self.give(News::Failed(Problem::failed(message).help(help)), Place::End);
        }
    }

    /// A new leader lacks records that were read, and may have others at their offsets.
    pub fn hear_of_truncation(&mut self, name: &TopicPartition, end: i64, skips: bool) {
        let Some(offset) = self.offset() else { return };
        let message = format!("{name} has lost offsets {end} to {} after they were read", offset - 1);
        if end >= offset {
            self.position.place = Place::Offset(offset, -1);
        } else if skips {
            warn!("{message}, so reading goes back to offset {end}");
            self.give(News::Restarted(end), Place::Offset(end, -1));
        } else {
            let help =
                format!("move the group's offset back to {end}, so that the records which took their place are read");
            self.give(News::Failed(Problem::failed(message).help(help)), Place::End);
        }
    }

    pub fn hear_log(&mut self, name: &TopicPartition, log: FetchedLog) {
        let (last_stable_offset, before) = (log.last_stable_offset, self.offset());
        if let Err(error) = self.read_log(log) {
            let batch = format!("the batch at offset {} of {name}", self.offset().unwrap_or(0));
            let problem = Problem::failed(format!("cannot read {batch}: {error}")).help(DAMAGE_HELP);
            self.give(News::Failed(problem), Place::End);
        }
        let beyond = self.offset().map_or(0, |offset| last_stable_offset.saturating_sub(offset));
        self.is_behind = beyond > 0;
        if self.offset() != before {
            self.backlog = beyond.try_into().unwrap_or(0);
        }
    }

    fn read_log(&mut self, FetchedLog { mut records, mut aborted, .. }: FetchedLog) -> Result<(), Unreadable> {
        aborted.sort_unstable();
        let (mut aborted, mut aborting) = (aborted.into_iter().peekable(), BTreeSet::new());
        while let Some(offset) = self.offset()
            && let Some(mut batch) = RecordBatch::split_from(&mut records)?
        {
            let next = batch.next_offset();
            while let Some((_, producer)) = aborted.next_if(|&(first, _)| first < next) {
                aborting.insert(producer);
            }
            let transaction = batch.stamp().filter(|stamp| stamp.is_transactional).map(|stamp| stamp.producer.id);
            let in_aborted = transaction.filter(|producer| aborting.contains(producer));
            if let Some(producer) = in_aborted
                && batch.is_control()
                && is_abort_marker(&batch)?
            {
                aborting.remove(&producer);
            }
            if next <= offset {
                continue;
            }
            let place = Place::Offset(next, batch.leader_epoch());
            let has_records = in_aborted.is_none() && !batch.is_control() && batch.count() > 0;
            batch.clip(offset..i64::MAX);
            let ends_in_record = has_records && batch.is_forwardable();
            if has_records {
                self.give(News::Batch(batch), place);
            }
            if !ends_in_record {
                self.give(News::Reached(next), place);
            }
        }
        Ok(())
    }
}

/// A marker's key is a version and a type, and that of an abort is 0.
fn is_abort_marker(batch: &RecordBatch) -> Result<bool, Unreadable> {
    const LARGEST: usize = 64 << 10;
    let mut markers = Records::default();
    RecordReader::new(batch, LARGEST)?.read_into(&mut markers, LARGEST)?;
    Ok(!markers.is_empty() && markers.get(0).key().and_then(|key| key.get(2..4)) == Some(&[0, 0]))
}
