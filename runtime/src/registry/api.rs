//! Confluent's schema registry API. Only the registry's own verdict on a schema is final: a proxy's
//! error page or a refused password says nothing about the record.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use router_config::SchemaRegistry;
use router_core::{Answer, Problem, Question, Reference, Registration, Schema, Unanswered};
use router_security::{Http, basic_credentials, escaped};
use serde_json::{Value, json};

const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const MOST_REFERENCES: usize = 256;
/// The error code for a write to a registry, or a subject, that is read-only or importing.
const NOT_PERMITTED_IN_MODE: u32 = 42205;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

enum Failure {
    Mode,
    Other(Unanswered),
}

impl From<Unanswered> for Failure {
    fn from(unanswered: Unanswered) -> Self {
        Self::Other(unanswered)
    }
}

impl From<Failure> for Unanswered {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Mode => Self::Outage("the schema registry's mode does not allow the request".to_owned()),
            Failure::Other(unanswered) => unanswered,
        }
    }
}

pub struct Api {
    http: Http,
    urls: Vec<String>,
    /// The index of the one that answered last.
    current: AtomicUsize,
    /// For each URL: until when it has asked to be left alone, and with which status.
    pauses: Vec<Mutex<Option<(Instant, u16)>>>,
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
        let (urls, pauses) = (settings.url.clone(), settings.url.iter().map(|_| Mutex::default()).collect());
        Ok(Self { http: Http::new(settings.tls.as_ref())?, urls, current: 0.into(), pauses, headers })
    }

    pub fn answer(&self, question: &Question) -> Answer {
        let (found, known_id) = match question {
            Question::ById { id, subject } => {
                let query =
                    subject.as_ref().map(|subject| format!("?subject={}", escaped(subject))).unwrap_or_default();
                (
                    self.call(&format!("schemas/ids/{id}{query}"), None, &format!("the schema with the id {id}"))?,
                    Some(*id),
                )
            }
            Question::ByGuid(guid) => {
                let found =
                    self.call(&format!("schemas/guids/{guid}"), None, &format!("the schema with the GUID {guid}"))?;
                // A GUID is the same in every context, where the ids differ.
                (found, Some(-1))
            }
            Question::Latest(subject) => (self.version(subject, "latest")?, None),
            Question::LookUp(registration) => (self.post(registration, "")?, None),
            Question::Register(registration) => (self.register(registration)?, None),
        };
        let asked_subject = match question {
            Question::ById { subject, .. } => subject.as_deref(),
            Question::ByGuid(_) => None,
            Question::Latest(subject) => Some(subject.as_str()),
            Question::LookUp(registration) | Question::Register(registration) => Some(registration.subject.as_str()),
        };
        let mut references = Vec::new();
        self.gather(&found, asked_subject.unwrap_or_default(), &mut Vec::new(), &mut references)?;
        let id = known_id.or(found["id"].as_i64().and_then(|id| id.try_into().ok())).ok_or_else(|| self.garbled())?;
        let format = found["schemaType"].as_str().unwrap_or("AVRO").to_owned();
        Ok(Arc::new(Schema { id, guid: None, subject: None, format, text: self.text(&found["schema"])?, references }))
    }

    /// A registry that takes no writes may have the schema already. If not, that is no record's fault.
    fn register(&self, registration: &Registration) -> Result<Value, Unanswered> {
        match self.post(registration, "/versions") {
            Err(Failure::Mode) => match self.post(registration, "") {
                Err(Failure::Other(Unanswered::Refused(_))) => Err(Unanswered::Outage(format!(
                    "the schema registry's mode does not allow a new schema for {:?}; make it READWRITE, or register the schema",
                    registration.subject
                ))),
                found => Ok(found?),
            },
            registered => Ok(registered?),
        }
    }

    /// Returns the schema as it was sent, with its id.
    fn post(&self, Registration { subject, format, text }: &Registration, suffix: &str) -> Result<Value, Failure> {
        let mut schema = json!({"schema": text});
        // Registries from before there were other formats refuse the key.
        if format != "AVRO" {
            schema["schemaType"] = format.as_str().into();
        }
        let (path, what) = (format!("{}{suffix}", subject_path(subject)?), format!("the schema for {subject:?}"));
        schema["id"] = self.call(&path, Some(&schema.to_string()), &what)?["id"].take();
        Ok(schema)
    }

    fn version(&self, subject: &str, version: &str) -> Result<Value, Failure> {
        self.call(&format!("{}/versions/{version}", subject_path(subject)?), None, &format!("the subject {subject:?}"))
    }

    /// Each reference once, and after those that it refers to itself. `subject` is what `schema` was asked for by.
    fn gather(
        &self,
        schema: &Value,
        subject: &str,
        seen: &mut Vec<String>,
        all: &mut Vec<Reference>,
    ) -> Result<(), Unanswered> {
        let context = context_of(schema["subject"].as_str().unwrap_or(subject)).or(context_of(subject));
        for reference in schema["references"].as_array().into_iter().flatten() {
            let name = self.text(&reference["name"])?;
            if seen.contains(&name) {
                continue;
            } else if seen.len() == MOST_REFERENCES {
                return Err(Unanswered::Refused(format!("the schema refers to more than {MOST_REFERENCES} others")));
            }
            seen.push(name.clone());
            let mut subject = self.text(&reference["subject"])?;
            if context_of(&subject).is_none() {
                subject.insert_str(0, context.unwrap_or_default());
            }
            // A version that is referred to can have been soft-deleted.
            let version =
                reference["version"].as_u64().map_or("latest".to_owned(), |version| format!("{version}?deleted=true"));
            let referred = self.version(&subject, &version)?;
            self.gather(&referred, &subject, seen, all)?;
            all.push(Reference { name, text: self.text(&referred["schema"])? });
        }
        Ok(())
    }

    /// `what` is the thing that it asks about.
    fn call(&self, path: &str, body: Option<&str>, what: &str) -> Result<Value, Failure> {
        let (first, mut outage) = (self.current.load(Ordering::Relaxed), String::new());
        for index in (0..self.urls.len()).map(|step| (first + step) % self.urls.len()) {
            let url = &self.urls[index];
            let why = match self.request(index, path, body) {
                Ok((200..300, answer)) if answer.is_object() => {
                    self.current.store(index, Ordering::Relaxed);
                    return Ok(answer);
                }
                Ok((404, answer)) if matches!(answer["error_code"].as_u64(), Some(40401..=40499)) => {
                    return Err(Unanswered::Refused(format!("the registry does not have {what}")).into());
                }
                Ok((422, answer)) if answer["error_code"] == NOT_PERMITTED_IN_MODE => return Err(Failure::Mode),
                Ok((409 | 422, answer)) if answer["error_code"].is_number() => {
                    let why = answer["message"].as_str().unwrap_or("it gives no reason");
                    return Err(Unanswered::Refused(format!("the registry refuses {what}: {why}")).into());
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
        Err(Unanswered::Outage(outage).into())
    }

    fn request(&self, index: usize, path: &str, body: Option<&str>) -> Result<(u16, Value), String> {
        if let Some((_, status)) = self.pauses[index].lock().filter(|(until, _)| Instant::now() < *until) {
            return Err(format!("it has asked for a pause (HTTP {status}, with `Retry-After`)"));
        }
        let response = self.http.request(&format!("{}/{path}", self.urls[index]), &self.headers, body)?;
        if let (Some(pause), 400..) = (response.retry_after, response.status) {
            *self.pauses[index].lock() = Some((Instant::now() + pause.min(LONGEST_PAUSE), response.status));
        }
        Ok((response.status, response.json))
    }

    fn text(&self, value: &Value) -> Result<String, Unanswered> {
        value.as_str().map(str::to_owned).ok_or_else(|| self.garbled())
    }

    fn garbled(&self) -> Unanswered {
        Unanswered::Outage(format!("the answer from `{}` is not a schema registry's", self.urls.join(",")))
    }
}

/// The `:.context:` that a subject starts with.
fn context_of(subject: &str) -> Option<&str> {
    Some(&subject[..subject.strip_prefix(":.")?.find(':')? + ":.:".len()])
}

fn subject_path(subject: &str) -> Result<String, Unanswered> {
    const LONGEST: usize = 1024;
    if matches!(subject, "" | "." | "..") || subject.len() > LONGEST {
        return Err(Unanswered::Refused(format!("a subject has 1 to {LONGEST} bytes, and is not `.` or `..`")));
    }
    Ok(format!("subjects/{}", escaped(subject)))
}
