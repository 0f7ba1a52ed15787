//! The contract's `schemas` interface.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmtime::{Result, bail};

use super::bindings::schemas;
use super::bindings::types::Failure;
use super::host::{Interruption, State};
use crate::flow::{Question, Schema, Unanswered};

/// What one call has asked of the registry.
#[derive(Default)]
pub struct Waits {
    count: u32,
    total: Duration,
}

fn lower(schema: Arc<Schema>) -> schemas::Schema {
    let Schema { id, format, text, references, .. } = Arc::unwrap_or_clone(schema);
    let references = references.into_iter().map(|reference| (reference.name, reference.text)).collect();
    schemas::Schema { id, format, text, references }
}

impl State {
    /// The registry's time is not the module's, or a slow one would fail good records. A module that
    /// asks without end still meets its limit.
    fn ask(&mut self, question: Question) -> Result<Result<Arc<Schema>, Failure>> {
        const FROM_MEMORY: Duration = Duration::from_micros(200);
        const FREE_QUESTIONS: u32 = 100;
        const LONGEST_WAIT: Duration = Duration::from_secs(3);
        if self.waits.total > LONGEST_WAIT {
            bail!(Interruption::Outage("the schema registry is slow".to_owned()));
        }
        let asked = Instant::now();
        let answer = self.services.schemas.ask(question);
        let waited = asked.elapsed();
        if waited > FROM_MEMORY && self.waits.count < FREE_QUESTIONS {
            self.waits = Waits { count: self.waits.count + 1, total: self.waits.total + waited };
            self.deadline += waited;
        }
        match answer {
            Ok(schema) => Ok(Ok(schema)),
            Err(Unanswered::Refused(message)) => Ok(Err(Failure { message })),
            Err(Unanswered::Outage(why)) => bail!(Interruption::Outage(why)),
        }
    }
}

impl schemas::Host for State {
    fn by_id(&mut self, id: i32) -> Result<Result<schemas::Schema, Failure>> {
        Ok(self.ask(Question::ById(id))?.map(lower))
    }

    fn latest(&mut self, subject: String) -> Result<Result<schemas::Schema, Failure>> {
        Ok(self.ask(Question::Latest(subject))?.map(lower))
    }

    fn register(&mut self, subject: String, format: String, text: String) -> Result<Result<i32, Failure>> {
        if !matches!(format.as_str(), "AVRO" | "JSON" | "PROTOBUF") {
            return Ok(Err(Failure { message: "a schema's format is `AVRO`, `JSON` or `PROTOBUF`".to_owned() }));
        }
        Ok(self.ask(Question::Register { subject, format, text })?.map(|schema| schema.id))
    }
}
