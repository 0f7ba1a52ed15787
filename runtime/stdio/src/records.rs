//! The `records` format: one JSON object for each record. What `kcat -J` prints is read too.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use router_core::{Header, Topic, View};
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Deserializer, Serialize};

pub struct Parsed {
    pub topic: Option<Topic>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
pub struct Written {
    topic: Option<Topic>,
    partition: Option<i32>,
    offset: Option<i64>,
    #[serde(alias = "ts")]
    timestamp: Option<i64>,
    key: Option<Text>,
    key_base64: Option<String>,
    #[serde(default, alias = "payload", deserialize_with = "present")]
    value: Option<Option<Text>>,
    value_base64: Option<String>,
    headers: Option<Headers>,
    #[serde(rename = "tstype")]
    _timestamp_type: Option<IgnoredAny>,
    #[serde(rename = "broker")]
    _broker: Option<IgnoredAny>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<Text>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

fn either(name: &str, text: Option<Text>, base64: Option<String>) -> Result<Option<Vec<u8>>, String> {
    match (text, base64) {
        (Some(_), Some(_)) => Err(format!("it has both `{name}` and `{name}_base64`")),
        (text, None) => Ok(text.map(|text| text.0)),
        (None, Some(base64)) => {
            BASE64_STANDARD.decode(base64).map(Some).map_err(|_| format!("`{name}_base64` is not base64"))
        }
    }
}

impl TryFrom<Written> for Parsed {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        if written.value.is_none() && written.value_base64.is_none() {
            return Err("it has no `value`; a tombstone says `\"value\": null`".to_owned());
        }
        // As in Kafka, -1 means none.
        let known = |name: &str, number: Option<i64>| match number {
            Some(..-1) => Err(format!("`{name}` is negative")),
            number => Ok(number.filter(|&number| number >= 0)),
        };
        Ok(Self {
            topic: written.topic,
            partition: known("partition", written.partition.map(i64::from))?.map(|partition| partition as i32),
            offset: known("offset", written.offset)?,
            timestamp: known("timestamp", written.timestamp)?,
            key: either("key", written.key, written.key_base64)?,
            value: either("value", written.value.flatten(), written.value_base64)?,
            headers: written.headers.map_or_else(Vec::new, |headers| headers.0),
        })
    }
}

/// A JSON string. kcat puts bytes that are not UTF-8 in one as they are.
struct Text(Vec<u8>);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl Visitor<'_> for Bytes {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or null; JSON inside a key or a value is written as a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text, E> {
                Ok(Text(bytes.to_vec()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}

/// A list of `{key, value}`; or kcat's forms, a flat list of names and values, or an object.
struct Headers(Vec<(Vec<u8>, Option<Vec<u8>>)>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenHeader {
    key: Option<Text>,
    key_base64: Option<String>,
    value: Option<Text>,
    value_base64: Option<String>,
}

/// An item of the list that is either a whole header or the name of one.
enum Item {
    Header(WrittenHeader),
    Name(String),
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Item;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a header, as in {\"key\": \"name\", \"value\": \"text\"}")
            }

            fn visit_str<E>(self, name: &str) -> Result<Item, E> {
                Ok(Item::Name(name.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Item, A::Error> {
                WrittenHeader::deserialize(de::value::MapAccessDeserializer::new(map)).map(Item::Header)
            }
        }
        deserializer.deserialize_any(Either)
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnyForm;
        impl<'de> Visitor<'de> for AnyForm {
            type Value = Headers;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of headers")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Headers, A::Error> {
                let mut headers = Vec::new();
                while let Some(item) = items.next_element()? {
                    headers.push(match item {
                        Item::Name(name) => {
                            let value = items
                                .next_element::<Option<Text>>()?
                                .ok_or_else(|| de::Error::custom("a header has no value"))?;
                            (name.into_bytes(), value.map(|text| text.0))
                        }
                        Item::Header(header) => (
                            either("key", header.key, header.key_base64)
                                .map_err(de::Error::custom)?
                                .ok_or_else(|| de::Error::missing_field("key"))?,
                            either("value", header.value, header.value_base64).map_err(de::Error::custom)?,
                        ),
                    });
                }
                Ok(Headers(headers))
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Headers, A::Error> {
                let mut headers = Vec::new();
                while let Some((name, value)) = map.next_entry::<String, Option<Text>>()? {
                    headers.push((name.into_bytes(), value.map(|text| text.0)));
                }
                Ok(Headers(headers))
            }
        }
        deserializer.deserialize_any(AnyForm)
    }
}

/// Appends the record as one JSON object, without a newline.
pub fn write_record(out: &mut Vec<u8>, topic: &Topic, partition: Option<i32>, view: &View<'_>) {
    let write = |out: &mut Vec<u8>| {
        let mut json = serde_json::Serializer::new(out);
        let mut map = json.serialize_map(None)?;
        map.serialize_entry("topic", topic.as_str())?;
        map.serialize_entry("partition", &partition)?;
        map.serialize_entry("offset", &view.record.offset)?;
        map.serialize_entry("timestamp", &view.timestamp())?;
        put(&mut map, "key", view.key())?;
        put(&mut map, "value", view.value())?;
        map.serialize_entry("headers", &view.headers().map(Shown).collect::<Vec<_>>())?;
        map.end()
    };
    // Writing plain values to memory cannot fail.
    let _ = write(out);
}

fn put<M: SerializeMap>(map: &mut M, name: &str, bytes: Option<&[u8]>) -> Result<(), M::Error> {
    match bytes.map(str::from_utf8).transpose() {
        Ok(text) => map.serialize_entry(name, &text),
        Err(_) => map.serialize_entry(&format!("{name}_base64"), &bytes.map(|bytes| BASE64_STANDARD.encode(bytes))),
    }
}

struct Shown<'a>(Header<'a>);

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        put(&mut map, "key", Some(self.0.name))?;
        put(&mut map, "value", self.0.value)?;
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;
    use router_core::Batch;

    use super::*;

    fn bytes() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![vec(any::<u8>(), 0..4), "[a\"\\\\\n\0é]{0,4}".prop_map(String::into_bytes)]
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn what_is_written_reads_back_the_same(
            timestamp in option::of(0..i64::MAX),
            key in option::of(bytes()),
            value in option::of(bytes()),
            headers in vec((bytes(), option::of(bytes())), 0..3),
        ) {
            let mut batch = Batch::new(router_core::Origin { topic: "trades".parse().unwrap(), partition: Some(2), partition_count: None });
            let given = headers.iter().map(|(name, value)| Header { name, value: value.as_deref() });
            batch.push(7, timestamp, key.as_deref(), value.as_deref(), given);
            let mut json = Vec::new();
            write_record(&mut json, &batch.origin().topic, Some(2), &View { record: batch.record(0), changes: None });

            let read = Parsed::try_from(serde_json::from_slice::<Written>(&json).unwrap()).unwrap();

            prop_assert!(!json.contains(&b'\n'));
            prop_assert_eq!((read.partition, read.offset, read.timestamp), (Some(2), Some(7), timestamp));
            prop_assert_eq!((read.key, read.value, read.headers), (key, value, headers));
        }
    }
}
