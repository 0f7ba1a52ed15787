//! The copies for one destination partition, and the round of them that is out.

use std::iter;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::STALL;
use super::native::{LOOKAHEAD, Report, TopicHandle, warm};
use crate::flow::{Lane, Outcome, Receipt, RoundLimits, Topic, Write};
use crate::problem::Problem;

const BACKOFF: Duration = Duration::from_millis(250);

pub struct Route {
    pub topic: Topic,
    pub partition: i32,
    pub handle: Option<Rc<TopicHandle>>,
    pub lane: Lane<Write>,
    /// What the broker has taken, in order. In a transaction it stays here until the commit.
    pub written: Vec<(Write, Receipt)>,
    /// When the oldest copy that is not out was queued.
    pub queued: Instant,
    /// The same for the round that is out, and when it left.
    pub round_queued: Instant,
    round_left: Instant,
    pub round_bytes: usize,
    /// The timestamp for the round's copies that have none.
    round_stamp: Option<i64>,
    reports: Vec<Report>,
    unreported: usize,
    /// Why the last round was put off, and until when.
    pub postponed: Option<(Code, Instant)>,
}

/// How a round ended.
pub enum Round {
    Written,
    /// With the copy to blame, once it has failed alone.
    Refused(Option<Outcome>),
    Postponed,
}

impl Route {
    pub fn new(topic: &Topic, partition: i32, handle: Option<Rc<TopicHandle>>, limits: RoundLimits) -> Self {
        let now = Instant::now();
        Self {
            topic: topic.clone(),
            partition,
            handle,
            lane: Lane::new(limits),
            written: Vec::new(),
            queued: now,
            round_queued: now,
            round_left: now,
            round_bytes: 0,
            round_stamp: None,
            reports: Vec::new(),
            unreported: 0,
            postponed: None,
        }
    }

    pub fn is_out(&self) -> bool {
        self.unreported > 0 || !self.reports.is_empty()
    }

    pub fn is_unanswered(&self, now: Instant) -> bool {
        self.is_out() && now.duration_since(self.round_left) > STALL
    }

    /// Returns true if the round is over already.
    pub fn hand_over(&mut self, tag: usize, length: usize, stamp: Option<i64>, now: Instant) -> Result<bool> {
        let handle = self.handle.as_ref().with_context(|| format!("librdkafka refuses the topic `{}`", self.topic))?;
        let mut accepted = 0;
        let ahead = self.lane.front(length).skip(LOOKAHEAD).map(Some).chain(iter::repeat(None));
        let handed = self.lane.front(length).zip(ahead).try_for_each(|(write, ahead)| {
            if let Some(next) = ahead {
                warm(next.held.batch.packed(next.draft.record));
            }
            let view = write.view();
            // Left out, librdkafka would use the current time.
            handle.produce(self.partition, &view, view.timestamp().or(stamp).unwrap_or(-1), tag).map(|()| accepted += 1)
        });
        if let (Err(code), 0) = (handed, accepted) {
            self.reports.push(Report { tag, count: 1, result: Err(code) });
        }
        self.lane.sent(accepted.max(1));
        (self.unreported, self.round_queued, self.round_left, self.round_stamp) = (accepted, self.queued, now, stamp);
        Ok(accepted == 0)
    }

    /// Returns true when the round has all its reports.
    pub fn hear(&mut self, report: Report) -> bool {
        self.unreported = self.unreported.saturating_sub(report.count);
        self.reports.push(report);
        self.unreported == 0
    }

    pub fn finish_round(&mut self) -> Result<Round> {
        let (topic, partition) = (self.topic.clone(), self.partition);
        let reports = std::mem::take(&mut self.reports);
        // It was called back, so its reports do not count.
        if self.lane.out() == 0 {
            return Ok(Round::Written);
        }
        let (good, bad) = reports.split_at(reports.iter().take_while(|report| report.result.is_ok()).count());
        if bad.iter().any(|report| report.result.is_ok()) {
            bail!("`{topic}` partition {partition} took records that follow one that it refused");
        }
        for (count, first) in good.iter().filter_map(|report| Some((report.count, report.result.ok()?))) {
            let stamp = self.round_stamp;
            self.written.extend(self.lane.written(count).zip(0..).map(|(write, index)| {
                let timestamp = first.timestamp.or(stamp.filter(|_| write.view().timestamp().is_none()));
                (write, Receipt { offset: first.offset.map(|offset| offset + index), timestamp })
            }));
        }
        self.postponed = None;
        let Some(code) = bad.first().and_then(|report| report.result.err()) else { return Ok(Round::Written) };
        if let Blame::Record { too_large } = blame(code) {
            let error = format!("the broker refused it: {code}");
            let guilty = self.lane.refused(too_large);
            return Ok(Round::Refused(guilty.map(|write| Outcome::Rejected {
                topic,
                partition,
                write,
                error,
                too_large,
            })));
        }
        self.lane.postponed();
        match blame(code) {
            Blame::Setup(help) => bail!(Problem::failed(format!("`{topic}` refuses every write: {code}")).help(help)),
            Blame::Transaction => {}
            _ => self.postponed = Some((code, Instant::now() + BACKOFF)),
        }
        Ok(Round::Postponed)
    }

    pub fn take_written(&mut self) -> Option<Outcome> {
        let (topic, partition) = (Some(self.topic.clone()), Some(self.partition));
        let writes = std::mem::take(&mut self.written);
        (!writes.is_empty()).then_some(Outcome::Written { topic, partition, writes })
    }

    /// Puts what an aborted transaction held back in its place.
    pub fn restore(&mut self) {
        for (write, _) in self.written.drain(..).rev() {
            let size = write.wire_size();
            self.lane.push_front(write, size);
        }
    }
}

enum Blame {
    Record {
        too_large: bool,
    },
    Outage,
    /// Something else has spoilt the transaction that it was in.
    Transaction,
    Setup(&'static str),
}

fn blame(code: Code) -> Blame {
    match code {
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => Blame::Record { too_large: true },
        Code::InvalidRecord | Code::InvalidTimestamp | Code::InvalidMessage | Code::InvalidDifferentRecord => {
            Blame::Record { too_large: false }
        }
        Code::UnsupportedCompressionType => {
            Blame::Setup("set `output.kafka.compression` to a codec that the broker takes, or `none`")
        }
        Code::UnsupportedForMessageFormat | Code::UnsupportedVersion | Code::UnsupportedFeature => {
            Blame::Setup("the router needs Kafka 0.11 or later, with its message format")
        }
        Code::PurgeQueue | Code::PurgeInflight | Code::State => Blame::Transaction,
        _ => Blame::Outage,
    }
}
