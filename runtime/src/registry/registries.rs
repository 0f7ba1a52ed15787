//! A job's registries as one: each question goes to the input's, or to that of the output which it is about.
//!
//! One id means different schemas in two registries, and a record does not say whose it has. So an id of an output's
//! registry is shown to modules as a negative stand-in, which the translator replaces before the copy is written.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use router_config::Job;
use router_core::{Answer, Problem, Question, Registration, Schema, SchemaCopy, SchemaId, Schemas, Unanswered};

use super::api::Api;
use super::cache::Cache;
use super::transfer::Transfer;

/// Those of the real id in a stand-in. The four above them are the output's index.
const ID_BITS: u32 = 27;
/// With all its bits set, a stand-in could be -1, which says that a schema has no id.
const LARGEST_ID: i32 = (1 << ID_BITS) - 2;
const MOST_STAND_INS: usize = 10_000;

pub struct Registries {
    input: Option<Cache>,
    /// By `Cluster::output_index`: its name, and its registry unless the input's serves it.
    outputs: Vec<(Option<String>, Option<Cache>)>,
    /// Those that modules were given. Any other negative id is no schema's.
    stand_ins: Mutex<HashMap<i32, Arc<Schema>>>,
}

/// The output's index, and the id in its registry.
fn behind(stand_in: i32) -> Option<(usize, i32)> {
    let rest = (stand_in < -1).then(|| stand_in - i32::MIN)?;
    Some(((rest >> ID_BITS) as usize, rest & ((1 << ID_BITS) - 1)))
}

fn refused(why: &str) -> Unanswered {
    Unanswered::Refused(why.to_owned())
}

impl Registries {
    pub fn new(job: &Job) -> Result<Self, Problem> {
        let open = |settings| Api::new(settings).map(Arc::new);
        let input = job.schema_registry.as_ref().map(open).transpose()?;
        let apis = job.separate_registries().map(|it| it.map(open).transpose()).collect::<Result<Vec<_>, _>>()?;
        let of_output = |own: &Arc<Api>| {
            let (own, input, outputs) = (Arc::clone(own), input.clone(), apis.clone());
            // Two at once could register a subject's versions out of order.
            let turn = Mutex::new(());
            Cache::of(move |question| {
                let Question::Copy(copy) = question else { return own.answer(question) };
                let (from, id) = match copy.id {
                    SchemaId::Number(id) if let Some((index, id)) = behind(id) => {
                        (outputs.get(index).and_then(Option::as_ref), SchemaId::Number(id))
                    }
                    id => (input.as_ref(), id),
                };
                let (from, _alone) = (from.ok_or_else(|| refused("no registry has given this id"))?, turn.lock());
                Transfer::new(from, &own).copy(&SchemaCopy { id, ..copy.clone() })
            })
        };
        let names = job.routing.outputs().map(|(_, output)| output.name.clone());
        Ok(Self {
            outputs: names.zip(apis.iter().map(|api| api.as_ref().map(of_output))).collect(),
            input: input.map(|api| Cache::of(move |question| api.answer(question))),
            stand_ins: Mutex::default(),
        })
    }

    fn ask_input(&self, question: Question) -> Answer {
        self.input
            .as_ref()
            .ok_or_else(|| refused("there is no `schema_registry` at the config's top level"))?
            .ask(question)
    }

    fn index_of(&self, name: Option<&str>) -> Option<usize> {
        self.outputs.iter().position(|(own, _)| own.as_deref() == name)
    }

    /// A subject that begins as a qualified topic does is one of that output's.
    fn ask_about(&self, subject: &str, question: impl FnOnce(String) -> Question) -> Answer {
        let named = subject.split_once(':').and_then(|(name, rest)| Some((self.index_of(Some(name))?, rest)));
        let (index, subject) = named.unwrap_or((0, subject));
        let Some(registry) = &self.outputs[index].1 else { return self.ask_input(question(subject.to_owned())) };
        let schema = registry.ask(question(subject.to_owned()))?;
        if !(0..=LARGEST_ID).contains(&schema.id) {
            return Err(refused(&format!(
                "a module cannot write with an id above {LARGEST_ID} of an output's registry"
            )));
        }
        let id = i32::MIN + ((index as i32) << ID_BITS) + schema.id;
        let mut stand_ins = self.stand_ins.lock();
        if let Some(known) = stand_ins.get(&id).filter(|it| it.subject == schema.subject && it.guid == schema.guid) {
            return Ok(Arc::clone(known));
        }
        if stand_ins.len() >= MOST_STAND_INS && !stand_ins.contains_key(&id) {
            return Err(refused(&format!("modules can write in {MOST_STAND_INS} schemas of the outputs' registries")));
        }
        let schema = Arc::new(Schema { id, ..Arc::unwrap_or_clone(schema) });
        stand_ins.insert(id, Arc::clone(&schema));
        Ok(schema)
    }

    fn by_stand_in(&self, id: i32) -> Answer {
        let known = self.stand_ins.lock().get(&id).cloned();
        known.ok_or_else(|| refused(&format!("the registry does not have the schema with the id {id}")))
    }

    fn copy(&self, copy: SchemaCopy) -> Answer {
        let index = self.index_of(copy.destination.output()).unwrap_or(0);
        let Some(registry) = &self.outputs[index].1 else {
            return Err(refused(
                "a module wrote it for another output's registry, and this output has no `schema_registry`; choose the topic before that module",
            ));
        };
        if let SchemaId::Number(stand_in) = copy.id
            && let Some((home, id)) = behind(stand_in)
        {
            let schema = self.by_stand_in(stand_in)?;
            if home == index {
                return Ok(Arc::new(Schema { id, ..Arc::unwrap_or_clone(schema) }));
            }
        }
        registry.ask(Question::Copy(copy))
    }
}

impl Schemas for Registries {
    fn has_contexts(&self) -> bool {
        true
    }

    fn ask(&self, question: Question) -> Answer {
        match question {
            Question::ById { id: stand_in @ ..-1, .. } => self.by_stand_in(stand_in),
            Question::ById { .. } | Question::ByGuid(_) => self.ask_input(question),
            Question::Latest(subject) => self.ask_about(&subject, Question::Latest),
            Question::Register(it) => {
                self.ask_about(&it.subject.clone(), |subject| Question::Register(Registration { subject, ..it }))
            }
            Question::LookUp(it) => {
                self.ask_about(&it.subject.clone(), |subject| Question::LookUp(Registration { subject, ..it }))
            }
            Question::Copy(copy) => self.copy(copy),
        }
    }
}
