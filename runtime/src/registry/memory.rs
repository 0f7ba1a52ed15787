//! Registries that write nowhere, for `router test` and `router diff`.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::flow::{Answer, Question, Schema, Schemas, Unanswered};

pub struct Memory(Mutex<Vec<Arc<Schema>>>);

impl Memory {
    pub fn new(schemas: &[Schema]) -> Self {
        Self(Mutex::new(schemas.iter().cloned().map(Arc::new).collect()))
    }
}

impl Schemas for Memory {
    fn ask(&self, question: Question) -> Answer {
        let mut all = self.0.lock();
        match question {
            Question::ById(id) => {
                all.iter().find(|schema| schema.id == id).cloned().ok_or(format!("there is no schema with the id {id}"))
            }
            Question::Latest(subject) => {
                let latest = all.iter().rfind(|schema| schema.subject.as_ref() == Some(&subject));
                latest.cloned().ok_or_else(|| format!("there is no subject {subject:?}"))
            }
            Question::Register { subject, format, text } => register(&mut all, subject, format, text),
        }
        .map_err(Unanswered::Refused)
    }
}

/// As in a registry, the same schema has the same id under every subject.
fn register(all: &mut Vec<Arc<Schema>>, subject: String, format: String, text: String) -> Result<Arc<Schema>, String> {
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
    Ok(Arc::clone(all.push_mut(Arc::new(Schema { id, subject: Some(subject), format, text, references: Vec::new() }))))
}

/// Reads from a registry, and keeps what is registered to itself.
pub struct ReadOnly {
    real: Arc<dyn Schemas>,
    registered: Memory,
}

impl ReadOnly {
    /// Far above any id that a registry has given.
    const FIRST_ID: i32 = 2_000_000_000;

    pub fn new(real: Arc<dyn Schemas>) -> Self {
        let (format, text) = (String::new(), String::new());
        let floor = Schema { id: Self::FIRST_ID - 1, subject: None, format, text, references: Vec::new() };
        Self { real, registered: Memory::new(&[floor]) }
    }
}

impl Schemas for ReadOnly {
    fn ask(&self, question: Question) -> Answer {
        match question {
            Question::Register { .. } | Question::ById(Self::FIRST_ID..) => self.registered.ask(question),
            _ => self.real.ask(question),
        }
    }
}
