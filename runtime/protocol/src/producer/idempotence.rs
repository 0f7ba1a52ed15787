//! The id of a producer without transactions.
//!
//! No coordinator knows it, so it raises its own epoch. A broker tracks the epoch for each partition, so the
//! partitions that do not need the new one keep theirs, and with it their protection from duplicates.

use std::time::Instant;

use kafka_protocol::messages::InitProducerIdRequest;
use router_core::Problem;
use router_records::ProducerEpoch;

use crate::leaders::Leaders;
use crate::messages::{Request, Response, ResponseError, explain};
use crate::outbox::Alarm;
use crate::{Answer, Outbox, Ticket, Unanswered};

pub struct Idempotence {
    /// For a partition that begins, or begins again.
    pub newest: Option<ProducerEpoch>,
    pub asked: Option<Ticket>,
    failures: u32,
    not_before: Instant,
}

impl Idempotence {
    pub fn new(now: Instant) -> Self {
        Self { newest: None, asked: None, failures: 0, not_before: now }
    }

    /// After the last epoch it asks for a new id.
    pub fn bump(&mut self) {
        self.newest = self.newest.and_then(|it| Some(ProducerEpoch { epoch: it.epoch.checked_add(1)?, ..it }));
    }

    pub fn proceed(&mut self, leaders: &mut Leaders, outbox: &mut Outbox, alarm: &mut Alarm, now: Instant) {
        if self.newest.is_none() && self.asked.is_none() && alarm.has_come(self.not_before, now) {
            let request = InitProducerIdRequest::default().with_transactional_id(None);
            self.asked = Some(leaders.ask_any(Request::InitProducerId(request), outbox));
        }
    }

    /// Returns why it must ask again, if it must.
    pub fn hear(&mut self, answer: Answer, leaders: &mut Leaders, now: Instant) -> Result<Option<String>, Problem> {
        let Some(ticket) = self.asked.take() else { return Ok(None) };
        let why = match answer {
            Ok(Response::InitProducerId(Ok(producer))) => {
                (self.newest, self.failures) = (Some(producer), 0);
                return Ok(None);
            }
            Ok(Response::InitProducerId(Err(ResponseError::ClusterAuthorizationFailed))) => {
                let problem = Problem::failed("the cluster's ACLs refuse an idempotent producer");
                return Err(
                    problem.help("allow this principal to write a topic, or before Kafka 2.8 `IdempotentWrite`")
                );
            }
            Ok(Response::InitProducerId(Err(error))) => explain(error),
            other => Unanswered::of(other).why,
        };
        self.failures = self.failures.saturating_add(1);
        self.not_before = now + leaders.backoff().after(self.failures);
        leaders.try_another_broker(ticket);
        Ok(Some(why))
    }
}
