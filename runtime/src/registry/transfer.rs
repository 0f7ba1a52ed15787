//! Copies one schema to another registry: its references first, then the earlier versions of its subject.
//!
//! Records come in no order of versions. Without the earlier ones, an old schema could become the latest, or be refused
//! as incompatible with a newer one.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use router_core::{Answer, Guid, Schema, SchemaCopy, SchemaId, Unanswered};
use serde_json::{Value, json};

use super::api::{Api, MOST_REFERENCES, context_of};

const MOST_EARLIER_VERSIONS: usize = 100;
const MOST_NESTED: usize = 64;

/// A subject of the first registry, and a version of it.
type Home = (String, u64);

pub struct Transfer<'a> {
    from: &'a Api,
    to: &'a Api,
    /// The version that each has in the second registry.
    references: HashMap<Home, u64>,
    depth: usize,
}

impl<'a> Transfer<'a> {
    pub fn new(from: &'a Api, to: &'a Api) -> Self {
        Self { from, to, references: HashMap::new(), depth: 0 }
    }

    /// The answer has the schema's id in the second registry, and its GUID if that gives one.
    pub fn copy(mut self, copy: &SchemaCopy) -> Answer {
        let usual = copy.source_subject();
        let schema = self.from.find(copy.id, Some(&usual))?;
        let homes = match copy.id {
            SchemaId::Number(id) => self.from.versions_with(id, &usual)?,
            SchemaId::Guid(_) => {
                let found = unless_refused(self.from.look_up(&usual, &body_of(&schema)).map_err(Unanswered::from))?;
                found.and_then(|found| found["version"].as_u64()).map(|it| (usual.clone(), it)).into_iter().collect()
            }
        };
        let (home, subject) = choose_subject(&homes, copy);
        let context = context_of(schema["subject"].as_str().or(homes.first().map(|(it, _)| &**it)).unwrap_or_default());
        let placed = self.place(&schema, home, context, &subject)?;
        let id = placed["id"].as_i64().and_then(|id| id.try_into().ok()).ok_or_else(|| self.to.garbled())?;
        let guid = placed["guid"].as_str().and_then(|guid| Guid::try_from(guid.to_owned()).ok());
        let (format, text) = (String::new(), String::new());
        Ok(Arc::new(Schema { id, guid, subject: Some(subject), format, text, references: Vec::new() }))
    }

    /// Returns what the second registry says of it.
    fn place(
        &mut self,
        schema: &Value,
        home: Option<&Home>,
        context: Option<&str>,
        subject: &str,
    ) -> Result<Value, Unanswered> {
        let body = self.translated(schema, context)?;
        if let Some(found) = self.look_up(subject, &body)? {
            return Ok(found);
        }
        if let Some((own_subject, own_version)) = home {
            let mut earlier = self.from.versions_of(own_subject)?;
            earlier.retain(|version| version < own_version);
            earlier.sort_unstable();
            for version in &earlier[earlier.len().saturating_sub(MOST_EARLIER_VERSIONS)..] {
                // No record may need it, so only its own record fails for it.
                unless_refused(self.copy_version(own_subject, *version, subject))?;
            }
        }
        let registered = match self.to.register(subject, &body) {
            // Some registries refuse a schema that another router is registering at that moment.
            Err(Unanswered::Refused(_)) => {
                thread::sleep(Duration::from_millis(300));
                self.to.register(subject, &body)?
            }
            registered => registered?,
        };
        Ok(self.look_up(subject, &body)?.unwrap_or(registered))
    }

    fn copy_version(&mut self, own_subject: &str, version: u64, subject: &str) -> Result<Value, Unanswered> {
        let schema = self.from.version(own_subject, &version.to_string())?;
        self.to.register(subject, &self.translated(&schema, context_of(own_subject))?)
    }

    fn look_up(&self, subject: &str, body: &Value) -> Result<Option<Value>, Unanswered> {
        unless_refused(self.to.look_up(subject, body).map_err(Unanswered::from))
    }

    /// What registers it in the second registry, where its references have other versions.
    fn translated(&mut self, schema: &Value, context: Option<&str>) -> Result<Value, Unanswered> {
        let mut body = body_of(schema);
        for reference in body.get_mut("references").and_then(Value::as_array_mut).into_iter().flatten() {
            let (own_subject, referred) = self.from.referred(reference, context)?;
            let subject = without_context(&own_subject).to_owned();
            let version = self.copy_reference((own_subject, referred["version"].as_u64().unwrap_or(0)), &referred)?;
            *reference = json!({"name": reference["name"], "subject": subject, "version": version});
        }
        Ok(body)
    }

    fn copy_reference(&mut self, home: Home, schema: &Value) -> Result<u64, Unanswered> {
        if let Some(version) = self.references.get(&home) {
            return Ok(*version);
        } else if self.references.len() >= MOST_REFERENCES * MOST_EARLIER_VERSIONS || self.depth >= MOST_NESTED {
            let why = format!("the schema's references are too many, or more than {MOST_NESTED} deep");
            return Err(Unanswered::Refused(why));
        }
        let subject = without_context(&home.0);
        self.depth += 1;
        let placed = self.place(schema, Some(&home), context_of(&home.0), subject);
        self.depth -= 1;
        let lagging =
            || Unanswered::Outage(format!("the output's registry does not show its new version of {subject:?}"));
        let version = placed?["version"].as_u64().ok_or_else(lagging)?;
        self.references.insert(home, version);
        Ok(version)
    }
}

fn unless_refused(answer: Result<Value, Unanswered>) -> Result<Option<Value>, Unanswered> {
    match answer {
        Err(Unanswered::Refused(_)) => Ok(None),
        answer => answer.map(Some),
    }
}

/// All that makes it the schema that it is. Its rules may be what decrypts its fields.
fn body_of(schema: &Value) -> Value {
    let mut body = json!({});
    for key in ["schema", "schemaType", "references", "metadata", "ruleSet"] {
        let value = &schema[key];
        // Older registries refuse the keys that they do not know.
        if !value.is_null() && *value != json!([]) && (key, value.as_str()) != ("schemaType", Some("AVRO")) {
            body[key] = value.clone();
        }
    }
    // A registry refuses a version that is not its next.
    if let Some(Value::Object(properties)) = body.pointer_mut("/metadata/properties") {
        properties.shift_remove("confluent:version");
    }
    body
}

fn without_context(subject: &str) -> &str {
    &subject[context_of(subject).map_or(0, str::len)..]
}

/// It follows the naming strategy that the schema was registered by: the topic's, the topic's and record's, or the record's.
fn choose_subject<'h>(homes: &'h [Home], copy: &SchemaCopy) -> (Option<&'h Home>, String) {
    let (usual, destination) = (copy.source_subject(), copy.destination.unqualified());
    let find = |wanted: &dyn Fn(&str) -> bool| homes.iter().find(|(subject, _)| wanted(without_context(subject)));
    let names_record = |subject: &str| !subject.ends_with("-key") && !subject.ends_with("-value");
    let prefix = format!("{}-", copy.source);
    let of_topic = find(&|it| it == usual).or_else(|| find(&|it| it.starts_with(&prefix) && names_record(it)));
    match (of_topic, find(&|it| !it.contains('-'))) {
        (Some(home), _) => (Some(home), format!("{destination}-{}", &without_context(&home.0)[prefix.len()..])),
        (None, Some(home)) => (Some(home), without_context(&home.0).to_owned()),
        (None, None) => (None, format!("{destination}-{}", copy.part.name())),
    }
}

#[cfg(test)]
mod tests {
    use router_core::{RecordPart, Topic};

    use super::*;

    #[test]
    fn the_new_subject_follows_the_strategy_of_the_old() {
        let subject = |homes: &[&str]| {
            let homes: Vec<_> = homes.iter().map(|subject| ((*subject).to_owned(), 1)).collect();
            let [source, destination] = ["orders", "eu:copy"].map(|name| Topic::destination(name).unwrap());
            choose_subject(
                &homes,
                &SchemaCopy { id: SchemaId::Number(1), part: RecordPart::Value, source, destination },
            )
            .1
        };

        assert_eq!(subject(&["shop.Order", "orders-key", ":.team:orders-value"]), "copy-value");
        assert_eq!(subject(&["shop.Order", "orders-old-value", "orders-shop.Order"]), "copy-shop.Order");
        assert_eq!(subject(&["other-value", "shop.Order"]), "shop.Order");
        assert_eq!(subject(&["other-value"]), "copy-value");
    }
}
