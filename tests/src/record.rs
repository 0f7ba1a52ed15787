//! All of a record that the router must keep.

use std::fmt;

use rdkafka::Message;
use rdkafka::message::Headers;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Record {
    pub partition: i32,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::tombstone() }
    }

    pub fn tombstone() -> Self {
        Self { timestamp: Some(1_700_000_000_847), ..Self::default() }
    }

    pub fn key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn partition(self, partition: i32) -> Self {
        Self { partition, ..self }
    }

    pub fn at(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.to_owned(), Some(value.into())));
        self
    }

    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().unwrap_or(b"(null)")).expect("a text value")
    }

    /// The values of every header with this name.
    pub fn texts_of(&self, name: &str) -> Vec<&str> {
        let named = self.headers.iter().filter(|(known, _)| known == name);
        named.map(|(_, value)| str::from_utf8(value.as_deref().unwrap_or(b"(null)")).expect("a text header")).collect()
    }

    /// The value of the one header with this name.
    #[track_caller]
    pub fn text_of(&self, name: &str) -> &str {
        let texts = self.texts_of(name);
        assert_eq!(texts.len(), 1, "{self:?} should have one header {name}");
        texts[0]
    }

    pub fn without_headers(mut self, prefix: &str) -> Self {
        self.headers.retain(|(name, _)| !name.starts_with(prefix));
        self
    }

    pub(crate) fn read(message: &impl Message) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: message.partition(),
            timestamp: message.timestamp().to_millis(),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers.map(|header| (header.key.to_owned(), header.value.map(Vec::from))).collect(),
        }
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |bytes: &Option<Vec<u8>>| {
            bytes
                .as_ref()
                .map_or("null".to_owned(), |bytes| format!("'{}'", bytes[..bytes.len().min(200)].escape_ascii()))
        };
        write!(f, "<{} at {:?}: {} {}", self.partition, self.timestamp, shown(&self.key), shown(&self.value))?;
        self.headers.iter().try_for_each(|(name, value)| write!(f, " {name}={}", shown(value)))?;
        f.write_str(">")
    }
}
