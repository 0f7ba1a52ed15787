//! The parts in which two records can differ, and how each is shown to a person.

use router_core::{Placement, Text, View};

/// A part of a copy that can differ, and how to show it.
type Aspect = (&'static str, fn(&View<'_>, &View<'_>) -> bool, fn(&View<'_>) -> String);

pub const ASPECTS: [Aspect; 5] = [
    ("key", |a, b| a.key() == b.key(), |view| shown(view.key())),
    ("value", |a, b| a.value() == b.value(), |view| shown(view.value())),
    (
        "headers",
        |a, b| a.headers().eq(b.headers()),
        |view| {
            let headers: Vec<_> =
                view.headers().map(|header| format!("{}={}", shown(Some(header.name)), shown(header.value))).collect();
            format!("[{}]", headers.join(", "))
        },
    ),
    (
        "timestamp",
        |a, b| a.timestamp() == b.timestamp(),
        |view| view.timestamp().map_or("none".to_owned(), |time| time.to_string()),
    ),
    ("partition", |a, b| placement(a) == placement(b), placement),
];

pub fn placement(view: &View<'_>) -> String {
    match view.placement() {
        Some(Placement::Number(number)) => number.to_string(),
        Some(Placement::ByHashOf(bytes)) => format!("by the hash of {}", bytes.escape_ascii()),
        Some(Placement::Any) => "any".to_owned(),
        None if view.key_was_set() => "by the new key".to_owned(),
        None => "by the partitioner".to_owned(),
    }
}

pub fn shown(bytes: Option<&[u8]>) -> String {
    const MOST: usize = 300;
    let Some(bytes) = bytes else { return "(null)".to_owned() };
    match str::from_utf8(bytes) {
        Ok("") => "(empty)".to_owned(),
        Ok(text) if text.len() > MOST => {
            format!("{}… ({} bytes)", Text(&text[..text.floor_char_boundary(MOST)]), text.len())
        }
        Ok(text) => Text(text).to_string(),
        Err(_) => format!("{} ({} bytes)", bytes[..bytes.len().min(MOST / 4)].escape_ascii(), bytes.len()),
    }
}
