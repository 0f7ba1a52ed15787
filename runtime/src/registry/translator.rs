//! The last step of a chain whose outputs have registries of their own: it gives each copy the schema ids of its output.
//!
//! It takes part as a module does, so a registry's outage and its refusal are treated as they are in a hook.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use router_config::Job;
use router_core::{
    Call, Cause, Changes, Drafts, Edit, Fault, Guid, Hook, Instance, Placement, Profile, Question, RecordPart,
    SchemaCopy, SchemaId, Schemas, Topic, Unanswered, Verdict, View,
};
use wasm_router_sdk::codec::Part;

const MOST_KNOWN: usize = 10_000;

/// For each output of a job that writes to Kafka: its name, and the parts in its `copy`.
#[derive(Clone)]
pub struct Translation {
    outputs: Vec<(Option<String>, Vec<RecordPart>)>,
    has_stand_ins: bool,
}

impl Translation {
    pub fn of(job: &Job) -> Self {
        let outputs = || job.kafka_outputs().zip(job.separate_registries());
        let parts =
            outputs().map(|((_, rules, _), it)| (rules.name.clone(), it.map(|it| it.copy.clone()).unwrap_or_default()));
        Self { outputs: parts.collect(), has_stand_ins: outputs().any(|(_, registry)| registry.is_some()) }
    }

    /// `None` if there is nothing to translate.
    pub fn step(&self, schemas: &Arc<dyn Schemas>, has_modules: bool) -> Option<Box<dyn Instance>> {
        let profile = Profile {
            name: "schema_registry".into(),
            hooks: vec![Hook::OnSend],
            on_error: None,
            time_limit: Duration::from_secs(1),
            takes_batches: true,
            uses_state: false,
            declared_topics: Default::default(),
            mistakes: Vec::new(),
        };
        let is_needed = self.outputs.iter().any(|(_, parts)| !parts.is_empty()) || (self.has_stand_ins && has_modules);
        let (translation, schemas) = (self.clone(), Arc::clone(schemas));
        is_needed.then(|| {
            Box::new(Translator { translation, schemas, profile, known: HashMap::new(), last: [None, None] }) as _
        })
    }

    fn copies(&self, part: RecordPart, destination: &Topic) -> bool {
        let output = if self.outputs.len() > 1 { destination.output() } else { None };
        self.outputs.iter().any(|(name, parts)| name.as_deref() == output && parts.contains(&part))
    }
}

struct Translator {
    translation: Translation,
    schemas: Arc<dyn Schemas>,
    profile: Profile,
    known: HashMap<SchemaCopy, SchemaId>,
    /// By part. Most records have the schema of the one before.
    last: [Option<(SchemaCopy, SchemaId)>; 2],
}

/// It is a zero byte and an id, or the byte 1 and a GUID. Also returns what follows.
fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => rest.split_first_chunk().map(|(id, rest)| (SchemaId::Number(i32::from_be_bytes(*id)), rest)),
        (1, rest) => rest.split_first_chunk().map(|(id, rest)| (SchemaId::Guid(Guid(u128::from_be_bytes(*id))), rest)),
        _ => None,
    }
}

fn join_id(id: SchemaId, rest: &[u8]) -> Bytes {
    match id {
        SchemaId::Number(id) => [&[0][..], &id.to_be_bytes(), rest].concat().into(),
        SchemaId::Guid(Guid(guid)) => [&[1][..], &guid.to_be_bytes(), rest].concat().into(),
    }
}

impl Translator {
    fn decide(&mut self, Drafts { batch, drafts, default_topic }: Drafts<'_>) -> Result<Vec<Verdict>, Fault> {
        let mut verdicts = Vec::with_capacity(drafts.len());
        for draft in drafts {
            let translated = match draft.topic().or(default_topic) {
                Some(destination) => self.translate(&draft.view(batch), &batch.origin().topic, destination),
                None => Ok(None),
            };
            verdicts.push(match translated {
                Ok(changes) => changes.map_or(Verdict::Keep, |changes| Verdict::Edit(Rc::new(changes))),
                Err(Unanswered::Refused(why)) => Verdict::fail(Cause::Error, &why),
                Err(Unanswered::Outage(why)) => return Err(Fault::Outage(why)),
            });
        }
        Ok(verdicts)
    }

    fn translate(
        &mut self,
        view: &View<'_>,
        source: &Topic,
        destination: &Topic,
    ) -> Result<Option<Changes>, Unanswered> {
        let (mut changes, mut new_headers) = (None::<Changes>, Vec::new());
        let (key, value, headers) = view.parts();
        // As readers do, it trusts the last header of its name before a frame.
        let mut in_headers = [None; 2];
        for (index, header) in headers.enumerate() {
            if let Some(part) = [Part::Key, Part::Value].iter().position(|it| it.header().as_bytes() == header.name) {
                in_headers[part] = header.value.map(|value| (index, value));
            }
        }
        for (part, bytes) in [(RecordPart::Key, key), (RecordPart::Value, value)] {
            let Some(bytes) = bytes else { continue };
            let header = in_headers[part as usize];
            let (id, rest) = match (
                split_id(header.map_or(bytes, |(_, it)| it)),
                self.translation.copies(part, destination),
            ) {
                (Some(framed), true) => framed,
                (Some(framed), false) if view.changes.is_some() && self.is_stand_in(framed.0)? => framed,
                (_, false) => continue,
                (None, true) => {
                    let part = part.name();
                    return Err(Unanswered::Refused(format!(
                        "the {part} has no schema id, in a frame or a header; if it needs none, take `{part}` out of `copy`"
                    )));
                }
            };
            let new_id = self.id_for(id, part, source, destination)?;
            match (header, part) {
                _ if new_id == id => {}
                (Some((index, _)), _) => new_headers.push((index, join_id(new_id, rest))),
                (None, RecordPart::Key) => {
                    let (changes, key) = (changes.get_or_insert_default(), join_id(new_id, rest));
                    // A module that places a copy by its key means the key that is written.
                    if matches!(view.placement(), Some(Placement::ByHashOf(hashed)) if hashed == bytes) {
                        changes.placement = Some(Placement::ByHashOf(key.clone()));
                    }
                    changes.rewrite_key(key);
                }
                (None, RecordPart::Value) => changes.get_or_insert_default().value = Some(Some(join_id(new_id, rest))),
            }
        }
        if !new_headers.is_empty() {
            // All are written anew, so that each keeps its place.
            let changes = changes.get_or_insert_default();
            changes.apply(Edit::ClearHeaders);
            for (index, header) in view.headers().enumerate() {
                let new = new_headers.iter().find(|(at, _)| *at == index).map(|(_, value)| value.clone());
                let value = new.or_else(|| header.value.map(Bytes::copy_from_slice));
                changes.apply(Edit::AddHeader(Bytes::copy_from_slice(header.name), value));
            }
        }
        Ok(changes)
    }

    /// Other bytes can look like a frame, so only an id that a module was given counts.
    fn is_stand_in(&self, id: SchemaId) -> Result<bool, Unanswered> {
        let SchemaId::Number(id @ ..-1) = id else { return Ok(false) };
        if self.last.iter().flatten().any(|(copy, _)| copy.id == SchemaId::Number(id)) {
            return Ok(true);
        }
        match self.schemas.ask(Question::ById { id, subject: None }) {
            Err(Unanswered::Refused(_)) => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    fn id_for(
        &mut self,
        id: SchemaId,
        part: RecordPart,
        source: &Topic,
        destination: &Topic,
    ) -> Result<SchemaId, Unanswered> {
        if let Some((last, new_id)) = &self.last[part as usize]
            && (last.id, &last.source, &last.destination) == (id, source, destination)
        {
            return Ok(*new_id);
        }
        let copy = SchemaCopy { id, part, source: source.clone(), destination: destination.clone() };
        let new_id = match self.known.get(&copy) {
            Some(new_id) => *new_id,
            None => {
                let schema = self.schemas.ask(Question::Copy(copy.clone()))?;
                if self.known.len() >= MOST_KNOWN {
                    self.known.clear();
                }
                // A registry that has no GUIDs has ids, which a reader takes in the same place.
                let guid = schema.guid.filter(|_| matches!(id, SchemaId::Guid(_)));
                *self.known.entry(copy.clone()).or_insert(guid.map_or(SchemaId::Number(schema.id), SchemaId::Guid))
            }
        };
        self.last[part as usize] = Some((copy, new_id));
        Ok(new_id)
    }
}

impl Instance for Translator {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn is_fresh(&self) -> bool {
        true
    }

    fn call(&mut self, call: Call<'_>) -> (Result<(), Fault>, Duration) {
        let began = Instant::now();
        let result = match call {
            Call::Decide(_, drafts, _, verdicts) => self.decide(drafts).map(|new| verdicts.extend(new)),
            Call::Acknowledge(_) | Call::Commit(_) | Call::Close => Ok(()),
        };
        (result, began.elapsed())
    }
}
