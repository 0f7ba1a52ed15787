//! The contract's `schemas` interface.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use router_core::{Drafts, Guid, Question, Registration, Schema, Topic, Unanswered};
use wasmtime::{Result, bail};

use super::bindings::schemas;
use super::bindings::types::Failure;
use super::host::{Interruption, State};

/// What one call has asked of the registry.
#[derive(Default)]
pub struct Waits {
    count: u32,
    total: Duration,
}

/// What the records in hand say about where their schemas are registered. The contract's `by-id` has only an id,
/// and that is unique only within the context of a subject.
pub struct Subjects {
    topic: Topic,
    /// The ids that frame a key and no value.
    key_ids: BTreeSet<i32>,
}

impl Subjects {
    pub fn of(Drafts { batch, drafts, .. }: Drafts<'_>) -> Self {
        let id = |part: Option<&[u8]>| part?.strip_prefix(&[0])?.first_chunk().copied().map(i32::from_be_bytes);
        let views = || drafts.iter().map(|draft| draft.view(batch));
        let mut key_ids: BTreeSet<_> = views().filter_map(|view| id(view.key())).collect();
        if !key_ids.is_empty() {
            for value_id in views().filter_map(|view| id(view.value())) {
                key_ids.remove(&value_id);
            }
        }
        Self { topic: batch.origin().topic.clone(), key_ids }
    }

    fn of_id(&self, id: i32) -> String {
        format!("{}-{}", self.topic, if self.key_ids.contains(&id) { "key" } else { "value" })
    }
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
        let subject = self.subjects.as_ref().map(|subjects| subjects.of_id(id));
        Ok(self.ask(Question::ById { id, subject })?.map(lower))
    }

    fn by_guid(&mut self, guid: String) -> Result<Result<schemas::Schema, Failure>> {
        match Guid::try_from(guid) {
            Ok(guid) => Ok(self.ask(Question::ByGuid(guid))?.map(lower)),
            Err(why) => Ok(Err(Failure { message: why.to_owned() })),
        }
    }

    fn latest(&mut self, subject: String) -> Result<Result<schemas::Schema, Failure>> {
        Ok(self.ask(Question::Latest(subject))?.map(lower))
    }

    fn register(&mut self, subject: String, format: String, text: String) -> Result<Result<i32, Failure>> {
        if !matches!(format.as_str(), "AVRO" | "JSON" | "PROTOBUF") {
            return Ok(Err(Failure { message: "a schema's format is `AVRO`, `JSON` or `PROTOBUF`".to_owned() }));
        }
        Ok(self.ask(Question::Register(Registration { subject, format, text }))?.map(|schema| schema.id))
    }
}
