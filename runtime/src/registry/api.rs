//! Confluent's schema registry API. Only the registry's own verdict on a schema is final: a proxy's
//! error page or a refused password says nothing about the record.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use router_config::SchemaRegistry;
use router_core::{Answer, Problem, Question, Reference, Registration, Schema, SchemaId, Unanswered};
use router_security::{Http, basic_credentials, escaped};
use serde_json::{Value, json};

const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
pub(super) const MOST_REFERENCES: usize = 256;
/// The error code for a write to a registry, or a subject, that is read-only or importing.
const NOT_PERMITTED_IN_MODE: u32 = 42205;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub(super) enum Failure {
    Mode,
    /// With why that is an outage, for a path that every registry has.
    NoSuchPath(String),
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
            Failure::NoSuchPath(why) => Self::Outage(why),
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
        let (found, known_id, asked_subject) = match question {
            Question::ById { id, subject } => {
                (self.find(SchemaId::Number(*id), subject.as_deref())?, Some(*id), subject.as_deref())
            }
            // A GUID is the same in every context, where the ids differ.
            Question::ByGuid(guid) => (self.find(SchemaId::Guid(*guid), None)?, Some(-1), None),
            Question::Latest(subject) => (self.version(subject, "latest")?, None, Some(subject.as_str())),
            Question::LookUp(it) => {
                (with_id(it, |body| Ok(self.look_up(&it.subject, body)?))?, None, Some(&*it.subject))
            }
            Question::Register(it) => (with_id(it, |body| self.register(&it.subject, body))?, None, Some(&*it.subject)),
            Question::Copy(_) => return Err(Unanswered::Refused("the output has no `schema_registry`".to_owned())),
        };
        let mut references = Vec::new();
        self.gather(&found, asked_subject.unwrap_or_default(), &mut Vec::new(), &mut references)?;
        let id = known_id.or(found["id"].as_i64().and_then(|id| id.try_into().ok())).ok_or_else(|| self.garbled())?;
        let format = found["schemaType"].as_str().unwrap_or("AVRO").to_owned();
        Ok(Arc::new(Schema { id, guid: None, subject: None, format, text: self.text(&found["schema"])?, references }))
    }

    /// The subject, if one is known, chooses among the registry's contexts.
    pub(super) fn find(&self, id: SchemaId, subject: Option<&str>) -> Result<Value, Failure> {
        match id {
            SchemaId::Number(id) => self.call(
                &format!("schemas/ids/{id}{}", in_context(subject)),
                None,
                &format!("the schema with the id {id}"),
            ),
            SchemaId::Guid(guid) => {
                self.call(&format!("schemas/guids/{guid}"), None, &format!("the schema with the GUID {guid}"))
            }
        }
    }

    /// The subjects and versions that have this id. A registry before Confluent 5.5 cannot say.
    pub(super) fn versions_with(&self, id: i32, subject: &str) -> Result<Vec<(String, u64)>, Unanswered> {
        let path = format!("schemas/ids/{id}/versions{}", in_context(Some(subject)));
        let version = |it: &Value| Some((it["subject"].as_str()?.to_owned(), it["version"].as_u64()?));
        Ok(self.list(&path)?.iter().filter_map(version).collect())
    }

    pub(super) fn versions_of(&self, subject: &str) -> Result<Vec<u64>, Unanswered> {
        Ok(self.list(&format!("{}/versions", subject_path(subject)?))?.iter().filter_map(Value::as_u64).collect())
    }

    /// One that the registry does not have is empty.
    fn list(&self, path: &str) -> Result<Vec<Value>, Unanswered> {
        match self.call_for(Value::is_array, path, None, "the list") {
            Ok(Value::Array(items)) => Ok(items),
            Ok(_) | Err(Failure::NoSuchPath(_) | Failure::Other(Unanswered::Refused(_))) => Ok(Vec::new()),
            Err(failure) => Err(failure.into()),
        }
    }

    /// A registry that takes no writes may have the schema already. If not, that is no record's fault.
    pub(super) fn register(&self, subject: &str, body: &Value) -> Result<Value, Unanswered> {
        match self.post(subject, "/versions", body) {
            Err(Failure::Mode) => match self.look_up(subject, body) {
                Err(Failure::Other(Unanswered::Refused(_))) => Err(Unanswered::Outage(format!(
                    "the schema registry's mode does not allow a new schema for {subject:?}; make it READWRITE, or register the schema"
                ))),
                found => Ok(found?),
            },
            // Apicurio refuses the second of two requests that make one subject at the same time.
            Err(refusal @ Failure::Other(Unanswered::Refused(_))) => match self.look_up(subject, body) {
                Err(_) => Err(refusal.into()),
                found => Ok(found?),
            },
            registered => Ok(registered?),
        }
    }

    pub(super) fn look_up(&self, subject: &str, body: &Value) -> Result<Value, Failure> {
        self.post(subject, "", body)
    }

    fn post(&self, subject: &str, suffix: &str, body: &Value) -> Result<Value, Failure> {
        let (path, what) = (format!("{}{suffix}", subject_path(subject)?), format!("the schema for {subject:?}"));
        self.call(&path, Some(&body.to_string()), &what)
    }

    /// The version that a reference names, with its subject in the context of the schema that refers to it.
    pub(super) fn referred(&self, reference: &Value, context: Option<&str>) -> Result<(String, Value), Unanswered> {
        let mut subject = self.text(&reference["subject"])?;
        if context_of(&subject).is_none() {
            subject.insert_str(0, context.unwrap_or_default());
        }
        // A version that is referred to can have been soft-deleted.
        let version =
            reference["version"].as_u64().map_or("latest".to_owned(), |version| format!("{version}?deleted=true"));
        let referred = self.version(&subject, &version)?;
        Ok((subject, referred))
    }

    pub(super) fn version(&self, subject: &str, version: &str) -> Result<Value, Failure> {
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
            let (subject, referred) = self.referred(reference, context)?;
            self.gather(&referred, &subject, seen, all)?;
            all.push(Reference { name, text: self.text(&referred["schema"])? });
        }
        Ok(())
    }

    /// `what` is the thing that it asks about.
    fn call(&self, path: &str, body: Option<&str>, what: &str) -> Result<Value, Failure> {
        self.call_for(Value::is_object, path, body, what)
    }

    fn call_for(
        &self,
        is_answer: fn(&Value) -> bool,
        path: &str,
        body: Option<&str>,
        what: &str,
    ) -> Result<Value, Failure> {
        let (first, mut outage, mut lacks_path) = (self.current.load(Ordering::Relaxed), String::new(), false);
        for index in (0..self.urls.len()).map(|step| (first + step) % self.urls.len()) {
            let url = &self.urls[index];
            let why = match self.request(index, path, body) {
                Ok((200..300, answer)) if is_answer(&answer) => {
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
                    lacks_path |= matches!(status, 404 | 405);
                    format!("it does not answer as one (HTTP {status}); check its `url`")
                }
                Ok((status, _)) => format!("it answers HTTP {status}"),
                Err(why) => why,
            };
            outage = format!("the schema registry at `{url}` is not available: {why}");
        }
        Err(if lacks_path { Failure::NoSuchPath(outage) } else { Unanswered::Outage(outage).into() })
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

    pub(super) fn text(&self, value: &Value) -> Result<String, Unanswered> {
        value.as_str().map(str::to_owned).ok_or_else(|| self.garbled())
    }

    pub(super) fn garbled(&self) -> Unanswered {
        Unanswered::Outage(format!("the answer from `{}` is not a schema registry's", self.urls.join(",")))
    }
}

/// Returns the schema as it was sent, with its id.
fn with_id(
    Registration { format, text, .. }: &Registration,
    send: impl FnOnce(&Value) -> Result<Value, Unanswered>,
) -> Result<Value, Unanswered> {
    let mut schema = json!({"schema": text});
    // Registries from before there were other formats refuse the key.
    if format != "AVRO" {
        schema["schemaType"] = format.as_str().into();
    }
    schema["id"] = send(&schema)?["id"].take();
    Ok(schema)
}

fn in_context(subject: Option<&str>) -> String {
    subject.map(|subject| format!("?subject={}", escaped(subject))).unwrap_or_default()
}

/// The `:.context:` that a subject starts with.
pub(super) fn context_of(subject: &str) -> Option<&str> {
    Some(&subject[..subject.strip_prefix(":.")?.find(':')? + ":.:".len()])
}

fn subject_path(subject: &str) -> Result<String, Unanswered> {
    const LONGEST: usize = 1024;
    if matches!(subject, "" | "." | "..") || subject.len() > LONGEST {
        return Err(Unanswered::Refused(format!("a subject has 1 to {LONGEST} bytes, and is not `.` or `..`")));
    }
    Ok(format!("subjects/{}", escaped(subject)))
}
