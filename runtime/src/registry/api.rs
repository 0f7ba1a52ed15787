//! Confluent's schema registry API. Only the registry's own verdict on a schema is final: a proxy's
//! error page or a refused password says nothing about the record.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::config::SchemaRegistry;
use crate::flow::{Answer, Question, Reference, Schema, Unanswered};
use crate::problem::Problem;
use crate::security::{Http, basic_credentials, escaped};

const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const MOST_REFERENCES: usize = 256;

pub struct Api {
    http: Http,
    urls: Vec<String>,
    /// The index of the one that answered last.
    current: AtomicUsize,
    headers: Vec<(String, String)>,
}

impl Api {
    pub fn new(settings: &SchemaRegistry) -> Result<Self, Problem> {
        let basic = settings.username.as_ref().zip(settings.password.as_ref());
        let basic = basic.map(|(username, password)| basic_credentials(username, password.expose()));
        let credentials = basic.or(settings.token.as_ref().map(|token| format!("Bearer {}", token.expose())));
        let mut headers = vec![
            ("Accept".to_owned(), format!("{CONTENT_TYPE}, application/json")),
            ("Content-Type".to_owned(), CONTENT_TYPE.to_owned()),
        ];
        headers.extend(credentials.map(|credentials| ("Authorization".to_owned(), credentials)));
        headers.extend(settings.headers.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())));
        Ok(Self { http: Http::new(settings.tls.as_ref())?, urls: settings.url.clone(), current: 0.into(), headers })
    }

    pub fn answer(&self, question: &Question) -> Answer {
        let (found, known_id) = match question {
            Question::ById(id) => {
                (self.call(&format!("schemas/ids/{id}"), None, &format!("the schema with the id {id}"))?, Some(*id))
            }
            Question::Latest(subject) => (self.version(subject, "latest")?, None),
            Question::Register { subject, format, text } => {
                let mut schema = json!({"schema": text});
                // Registries from before there were other formats refuse the key.
                if format != "AVRO" {
                    schema["schemaType"] = format.as_str().into();
                }
                let what = format!("the schema for {subject:?}");
                schema["id"] = self.call(&versions(subject)?, Some(&schema.to_string()), &what)?["id"].take();
                (schema, None)
            }
        };
        let mut references = Vec::new();
        self.gather(&found, &mut Vec::new(), &mut references)?;
        let id = known_id.or(found["id"].as_i64().and_then(|id| id.try_into().ok())).ok_or_else(|| self.garbled())?;
        let format = found["schemaType"].as_str().unwrap_or("AVRO").to_owned();
        Ok(Arc::new(Schema { id, subject: None, format, text: self.text(&found["schema"])?, references }))
    }

    fn version(&self, subject: &str, version: &str) -> Result<Value, Unanswered> {
        self.call(&format!("{}/{version}", versions(subject)?), None, &format!("the subject {subject:?}"))
    }

    /// Each reference once, and after those that it refers to itself.
    fn gather(&self, schema: &Value, seen: &mut Vec<String>, all: &mut Vec<Reference>) -> Result<(), Unanswered> {
        for reference in schema["references"].as_array().into_iter().flatten() {
            let name = self.text(&reference["name"])?;
            if seen.contains(&name) {
                continue;
            } else if seen.len() == MOST_REFERENCES {
                return Err(Unanswered::Refused(format!("the schema refers to more than {MOST_REFERENCES} others")));
            }
            seen.push(name.clone());
            let version = reference["version"].as_u64().map_or("latest".to_owned(), |version| version.to_string());
            let referred = self.version(&self.text(&reference["subject"])?, &version)?;
            self.gather(&referred, seen, all)?;
            all.push(Reference { name, text: self.text(&referred["schema"])? });
        }
        Ok(())
    }

    /// `what` is the thing that it asks about.
    fn call(&self, path: &str, body: Option<&str>, what: &str) -> Result<Value, Unanswered> {
        let (first, mut outage) = (self.current.load(Ordering::Relaxed), String::new());
        for index in (0..self.urls.len()).map(|step| (first + step) % self.urls.len()) {
            let url = &self.urls[index];
            let why = match self.http.request(&format!("{url}/{path}"), &self.headers, body) {
                Ok((200..300, answer)) if answer.is_object() => {
                    self.current.store(index, Ordering::Relaxed);
                    return Ok(answer);
                }
                Ok((404, answer)) if matches!(answer["error_code"].as_u64(), Some(40401..=40499)) => {
                    return Err(Unanswered::Refused(format!("the registry does not have {what}")));
                }
                Ok((409 | 422, answer)) if answer["error_code"].is_number() => {
                    let why = answer["message"].as_str().unwrap_or("it gives no reason");
                    return Err(Unanswered::Refused(format!("the registry refuses {what}: {why}")));
                }
                Ok((status @ (401 | 403), _)) => format!("it refuses the credentials (HTTP {status})"),
                Ok((status @ (200..=405 | 410), _)) => {
                    format!("it does not answer as one (HTTP {status}); check its `url`")
                }
                Ok((status, _)) => format!("it answers HTTP {status}"),
                Err(why) => why,
            };
            outage = format!("the schema registry at `{url}` is not available: {why}");
        }
        Err(Unanswered::Outage(outage))
    }

    fn text(&self, value: &Value) -> Result<String, Unanswered> {
        value.as_str().map(str::to_owned).ok_or_else(|| self.garbled())
    }

    fn garbled(&self) -> Unanswered {
        Unanswered::Outage(format!("the answer from `{}` is not a schema registry's", self.urls.join(",")))
    }
}

fn versions(subject: &str) -> Result<String, Unanswered> {
    const LONGEST: usize = 1024;
    if matches!(subject, "" | "." | "..") || subject.len() > LONGEST {
        return Err(Unanswered::Refused(format!("a subject has 1 to {LONGEST} bytes, and is not `.` or `..`")));
    }
    Ok(format!("subjects/{}/versions", escaped(subject)))
}
