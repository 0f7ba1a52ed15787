//! Registries that write nowhere, for `router test`, `router diff` and a run that prints to stdout.

use std::sync::{Arc, LazyLock, Once};

use parking_lot::Mutex;
use router_core::{Answer, Guid, Question, Registration, Schema, Schemas, Text, Unanswered};
use tracing::warn;

pub struct Memory(Mutex<Vec<Arc<Schema>>>);

impl Memory {
    pub fn new(schemas: &[Schema]) -> Self {
        Self(Mutex::new(schemas.iter().cloned().map(Arc::new).collect()))
    }
}

/// A test need not make one up.
pub fn guid_of(schema: &Schema) -> Guid {
    schema.guid.unwrap_or(Guid(schema.id.unsigned_abs().into()))
}

impl Schemas for Memory {
    fn ask(&self, question: Question) -> Answer {
        let mut all = self.0.lock();
        match question {
            Question::Copy(_) => Err("a test has no registry to copy to".to_owned()),
            Question::ById { id, .. } => {
                all.iter().find(|schema| schema.id == id).cloned().ok_or(format!("there is no schema with the id {id}"))
            }
            Question::ByGuid(guid) => {
                let found = all.iter().find(|schema| guid_of(schema) == guid);
                found.cloned().ok_or_else(|| format!("there is no schema with the GUID {guid}"))
            }
            Question::Latest(subject) => {
                let latest = all.iter().rfind(|schema| schema.subject.as_ref() == Some(&subject));
                latest.cloned().ok_or_else(|| format!("there is no subject {subject:?}"))
            }
            Question::Register(registration) => register(&mut all, registration),
            Question::LookUp(Registration { subject, text, .. }) => {
                let same = all.iter().find(|schema| schema.subject.as_ref() == Some(&subject) && schema.text == text);
                same.cloned().ok_or_else(|| format!("the subject {subject:?} has no such schema"))
            }
        }
        .map_err(Unanswered::Refused)
    }
}

/// As in a registry, the same schema has the same id under every subject.
fn register(
    all: &mut Vec<Arc<Schema>>,
    Registration { subject, format, text }: Registration,
) -> Result<Arc<Schema>, String> {
    const MOST_SCHEMAS: usize = 1000;
    const MOST_BYTES: usize = 1 << 20;
    let same = all.iter().find(|schema| (&schema.format, &schema.text) == (&format, &text)).map(|schema| schema.id);
    let id = same.unwrap_or_else(|| all.iter().map(|schema| schema.id).max().unwrap_or(0).saturating_add(1));
    if let Some(known) = all.iter().find(|schema| schema.id == id && schema.subject.as_ref() == Some(&subject)) {
        return Ok(Arc::clone(known));
    }
    if all.len() >= MOST_SCHEMAS || subject.len() + format.len() + text.len() > MOST_BYTES {
        return Err(format!("a test holds at most {MOST_SCHEMAS} schemas of 1 MiB"));
    }
    Ok(Arc::clone(all.push_mut(Arc::new(Schema {
        id,
        guid: None,
        subject: Some(subject),
        format,
        text,
        references: Vec::new(),
    }))))
}

/// Reads from a registry, and keeps what is registered to itself.
pub struct ReadOnly {
    real: Arc<dyn Schemas>,
    warning: Once,
}

/// One for the process, so that the two sides of `router diff` never give one id to different schemas.
static MADE_UP: LazyLock<Memory> = LazyLock::new(|| {
    let (format, text) = (String::new(), String::new());
    Memory::new(&[Schema {
        id: ReadOnly::FIRST_ID - 1,
        guid: None,
        subject: None,
        format,
        text,
        references: Vec::new(),
    }])
});

impl ReadOnly {
    /// Far above any id that a registry has given.
    const FIRST_ID: i32 = 2_000_000_000;

    pub fn new(real: Arc<dyn Schemas>) -> Self {
        Self { real, warning: Once::new() }
    }
}

impl Schemas for ReadOnly {
    fn ask(&self, question: Question) -> Answer {
        match question {
            Question::ById { id: Self::FIRST_ID.., .. } => MADE_UP.ask(question),
            Question::Copy(copy) => copy.rehearse(self),
            Question::Register(registration) => match self.real.ask(Question::LookUp(registration.clone())) {
                Err(Unanswered::Refused(_)) => {
                    self.warning.call_once(|| {
                        let (subject, first) = (Text(&registration.subject), Self::FIRST_ID);
                        warn!("a run that writes no topic registers no schema, so the new one for `{subject}` has a made-up id, from {first} on");
                    });
                    MADE_UP.ask(Question::Register(registration))
                }
                answer => answer,
            },
            _ => self.real.ask(question),
        }
    }

    fn has_contexts(&self) -> bool {
        self.real.has_contexts()
    }
}
