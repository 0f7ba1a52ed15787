//! Says how a case's outcome differs from what it expects.

use router_config::{CaseRecord, CaseSchema, Content, Expectation, IdPlace};
use router_core::Schemas;
use wasm_router_sdk::codec::Part;

use super::cluster::Written;
use super::runner::Outcome;
use super::{framing, json};

/// One line for each, ready to print. None means that the case passes.
pub fn differences(expect: &Expectation, outcome: &Outcome) -> Vec<String> {
    let mut lines = Vec::new();
    let error = outcome.error.as_ref().map(|problem| match &problem.help {
        Some(help) => format!("{} (help: {help})", problem.message),
        None => problem.message.clone(),
    });
    match (&expect.error, error.as_deref()) {
        (None, None) => {}
        (Some(part), Some(error)) if error.contains(part) => {}
        (None, Some(error)) => lines.push(format!("the run failed: {error}")),
        (Some(part), error) => {
            lines.extend(pair("the error", &format!("one that says {part:?}"), error.unwrap_or("none")))
        }
    }

    let (dead_letters, records): (Vec<_>, Vec<_>) = outcome.written.iter().partition(|written| written.is_dead_letter);
    lines.extend(compare_lists("record", &expect.records, &records, &*outcome.schemas));
    lines.extend(compare_lists("dead letter", &expect.dead_letters, &dead_letters, &*outcome.schemas));

    let discards = outcome.metrics.records_discarded.get();
    if let Some(expected) = expect.discards.filter(|&expected| expected != discards) {
        lines.extend(pair("discards", &expected.to_string(), &discards.to_string()));
    }
    for (name, expected) in &expect.counters {
        let total = outcome.metrics.guests.total(name);
        if total != *expected {
            lines.extend(pair(&format!("counter {name}"), &expected.to_string(), &total.to_string()));
        }
    }
    let mut logs = outcome.logs.iter();
    if let Some(missing) = expect.logs.iter().find(|part| !logs.any(|line| line.contains(*part))) {
        lines.push(format!("no log line says {missing:?}, after those expected before it"));
    }
    lines
}

fn pair(what: &str, expected: &str, actual: &str) -> [String; 3] {
    [format!("{what}:"), format!("  - expected {expected}"), format!("  + actual   {actual}")]
}

fn compare_lists(noun: &str, expected: &[CaseRecord], actual: &[&Written], schemas: &dyn Schemas) -> Vec<String> {
    if expected.len() == actual.len() {
        let pairs = (1..).zip(expected.iter().zip(actual));
        let differing = pairs.flat_map(|(number, (expected, written))| {
            let wrong = fields(expected, written, schemas).into_iter().filter(|field| !field.matches);
            wrong.flat_map(move |field| {
                pair(&format!("{noun} {number}, {}", field.name), &field.expected, &field.actual)
            })
        });
        return differing.collect();
    }

    let mut lines = vec![format!("{noun}s: expected {}, actual {}", expected.len(), actual.len())];
    let extra = |written: &&Written| format!("  + extra    {}", summary(written, schemas));
    let mut rest = actual;
    for (number, expected) in (1..).zip(expected) {
        match rest.iter().position(|written| fields(expected, written, schemas).iter().all(|field| field.matches)) {
            Some(at) => {
                lines.extend(rest[..at].iter().map(extra));
                rest = &rest[at + 1..];
            }
            None => lines.push(format!("  - missing  {noun} {number}: {}", describe_expected(expected))),
        }
    }
    lines.extend(rest.iter().map(extra));
    lines
}

struct Field {
    name: &'static str,
    matches: bool,
    expected: String,
    actual: String,
}

/// Only those that the expected gives.
fn fields(expected: &CaseRecord, written: &Written, schemas: &dyn Schemas) -> Vec<Field> {
    fn plain<T: PartialEq + ToString>(
        name: &'static str,
        expected: Option<&T>,
        actual: Option<&T>,
        absent: &str,
    ) -> Option<Field> {
        let shown = actual.map_or(absent.to_owned(), T::to_string);
        Some(Field { name, matches: Some(expected?) == actual, expected: expected?.to_string(), actual: shown })
    }
    let content = |part: Part, expected: &Option<Content>, schema: &Option<CaseSchema>| {
        let (name, expected, actual) = (part.name(), expected.as_ref()?, written.part(part));
        let (Some(schema), Some(_)) = (schema, expected.bytes()) else {
            return Some(Field {
                name,
                matches: is_same(expected, actual),
                expected: shown(expected.bytes()),
                actual: shown(actual),
            });
        };
        let compared = framing::compare(expected, schema, written, part, schemas);
        let (matches, expected) =
            compared.unwrap_or_else(|error| (false, format!("what cannot be written: {error:#}")));
        Some(Field { name, matches, expected, actual: readable(written, part, Some(schema), schemas) })
    };
    let headers = expected.headers.as_ref().map(|listed| {
        // Such a header is compared with its part.
        let names_schema = |name| {
            let mut parts = [(Part::Key, &expected.key_schema), (Part::Value, &expected.value_schema)].into_iter();
            parts.any(|(part, schema)| {
                part.header() == name && schema.as_ref().is_some_and(|it| it.id_in == IdPlace::Header)
            })
        };
        let (expected, mut own) = (listed, own_headers(written));
        own.retain(|(name, _)| !names_schema(*name));
        let matches =
            expected.len() == own.len() && expected.iter().zip(&own).all(|(a, b)| a.0 == b.0 && is_same(&a.1, b.1));
        Field { name: "headers", matches, expected: expected_headers(expected), actual: shown_headers(own) }
    });
    let error = expected.error.as_ref().map(|part| {
        let error = router_header(written, "router.error").unwrap_or_default();
        Field {
            name: "error",
            matches: error.contains(part),
            expected: format!("one that says {part:?}"),
            actual: error,
        }
    });
    let time = |time: Option<i64>| time.map_or("null".to_owned(), |time| time.to_string());
    let all = [
        plain("topic", expected.topic.as_ref(), Some(&written.topic), ""),
        plain(
            "partition",
            expected.partition.as_ref(),
            written.partition.as_ref(),
            "unknown; give the topic's count under `partitions`",
        ),
        plain("offset", expected.offset.as_ref(), Some(&written.offset), ""),
        plain("timestamp", expected.timestamp.map(time).as_ref(), Some(&time(written.timestamp)), ""),
        content(Part::Key, &expected.key, &expected.key_schema),
        content(Part::Value, &expected.value, &expected.value_schema),
        headers,
        plain("cause", expected.cause.as_ref(), router_header(written, "router.cause").as_ref(), "none"),
        error,
    ];
    all.into_iter().flatten().collect()
}

fn is_same(expected: &Content, actual: Option<&[u8]>) -> bool {
    expected.bytes() == actual
        || matches!((expected, actual), (Content::Json(expected), Some(actual)) if json::is_same(expected, actual))
}

fn own_headers(written: &Written) -> Vec<(&str, Option<&[u8]>)> {
    let own = written.headers.iter().filter(|(name, _)| !(written.is_dead_letter && name.starts_with("router.")));
    own.map(|(name, value)| (name.as_str(), value.as_deref())).collect()
}

fn router_header(written: &Written, name: &str) -> Option<String> {
    let (_, value) = written.headers.iter().find(|(known, _)| known == name)?;
    Some(String::from_utf8_lossy(value.as_deref()?).into_owned())
}

fn shown(bytes: Option<&[u8]>) -> String {
    match bytes.map(|bytes| (bytes, str::from_utf8(bytes))) {
        None => "null".to_owned(),
        Some((_, Ok(text))) => format!("'{text}'"),
        Some((bytes, Err(_))) => format!("b'{}'", bytes.escape_ascii()),
    }
}

fn readable(written: &Written, part: Part, schema: Option<&CaseSchema>, schemas: &dyn Schemas) -> String {
    framing::describe(written, part, schema, schemas).unwrap_or_else(|| shown(written.part(part)))
}

fn shown_headers(headers: Vec<(&str, Option<&[u8]>)>) -> String {
    format!(
        "[{}]",
        headers.into_iter().map(|(name, value)| format!("{name}={}", shown(value))).collect::<Vec<_>>().join(", ")
    )
}

fn expected_headers(headers: &[(String, Content)]) -> String {
    shown_headers(headers.iter().map(|(name, value)| (name.as_str(), value.bytes())).collect())
}

fn summary(written: &Written, schemas: &dyn Schemas) -> String {
    let failure =
        ["router.cause", "router.error"].map(|name| router_header(written, name).filter(|_| written.is_dead_letter));
    let why = if let [Some(cause), Some(error)] = failure { format!(" ({cause}: {error})") } else { String::new() };
    let [key, value] = [Part::Key, Part::Value].map(|part| readable(written, part, None, schemas));
    format!("topic {}, key {key}, value {value}, headers {}{why}", written.topic, shown_headers(own_headers(written)))
}

fn describe_expected(expected: &CaseRecord) -> String {
    let parts = [
        expected.topic.as_ref().map(|topic| format!("topic {topic}")),
        expected.key.as_ref().map(|key| format!("key {}", shown(key.bytes()))),
        expected.value.as_ref().map(|value| format!("value {}", shown(value.bytes()))),
        expected.headers.as_ref().map(|headers| format!("headers {}", expected_headers(headers))),
        expected.cause.as_ref().map(|cause| format!("cause {cause}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
