//! Avro in the schema registry's framing: a zero byte, the schema's id, and the datum.
//!
//! A union reads and writes as its plain value, an enum as text, a decimal as a number with its exact
//! digits, and dates and times as the numbers that they are stored as.

use std::sync::Arc;

pub use super::TextToBytes;
use super::avro_read::Reader;
use super::avro_schema::Types;
pub use super::avro_schema::{is_time, without_comments};
use super::avro_write::Writer;
use super::schema::described;
use super::{Data, frame};
use crate::{Context, Result, ensure, schemas};

pub struct Schema {
    source: schemas::Schema,
    types: Types,
}

/// How a value was written.
#[derive(Clone)]
pub struct Written {
    pub schema: Arc<Schema>,
    /// The value with the names of its types, where the codec gave it without them.
    pub(super) original: Option<Arc<Data<'static>>>,
}

impl Schema {
    pub fn parse(source: schemas::Schema) -> Result<Self> {
        ensure!(source.format == "AVRO", "{} is {}, and not Avro", described(&source), source.format);
        let texts = source.references.iter().map(|(_, text)| text).chain([&source.text]).map(String::as_str);
        let types = Types::parse(texts).with_context(|| format!("{} is not valid Avro", described(&source)))?;
        Ok(Self { source, types })
    }

    /// As the registry holds it.
    pub fn source(&self) -> &schemas::Schema {
        &self.source
    }

    /// A field that is left out gets its default, or null. With `like`, unions keep the branches that they had.
    pub fn encode(&self, data: &Data<'_>, like: Option<&Written>) -> Result<Vec<u8>> {
        let data = data.with_types_of(like.and_then(|like| like.original.as_deref()));
        self.write(&data, TextToBytes::Utf8, frame::start(self.source.id)).map(|(bytes, _)| bytes)
    }

    pub(super) fn name(&self) -> &str {
        self.types[self.types.root].name.as_str()
    }

    #[inline]
    pub(super) fn read<'a>(&self, body: &'a [u8], names: Option<&'a [String]>) -> Result<Data<'a>> {
        Reader::read_all(&self.types, body, names)
            .with_context(|| format!("the value is not Avro of {}", described(&self.source)))
    }

    /// Adds the datum to `bytes`, and also returns whether a field was left out.
    pub(super) fn write(&self, data: &Data<'_>, text_to_bytes: TextToBytes, bytes: Vec<u8>) -> Result<(Vec<u8>, bool)> {
        let mut writer = Writer::new(&self.types, text_to_bytes, bytes);
        let misfit = || format!("it does not fit {}", described(&self.source).replace("schema", "Avro schema"));
        writer.write_all(data).with_context(misfit)?;
        Ok((writer.bytes, writer.has_filled_in))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::bail;
    use crate::codec::{Codec, Format, json};

    const ORDER: &str = r#"{"type":"record","name":"Order","namespace":"shop","fields":[
        {"name":"id","type":"long"},
        {"name":"note","type":["null","string"],"default":null},
        {"name":"tier","type":["string","null"],"default":"basic"},
        {"name":"amount","type":["int","long"],"default":0},
        {"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":30,"scale":2},"default":"\u00ff"},
        {"name":"side","type":{"type":"enum","name":"Side","symbols":["BUY","SELL"]},"default":"BUY"},
        {"name":"sides","type":{"type":"array","items":"Side"},"default":[]},
        {"name":"tags","type":{"type":"map","values":"float"},"default":{}},
        {"name":"next","type":["null","Order"],"default":null}]}"#;

    const LEDGER: &str = r#"{"type":"array","items":[
        {"type":"record","name":"Debit","fields":[{"name":"amount","type":"int"}]},
        {"type":"record","name":"Credit","fields":[{"name":"amount","type":"int"}]}]}"#;

    fn source(text: &str) -> schemas::Schema {
        schemas::Schema { id: 7, format: "AVRO".into(), text: text.into(), references: Vec::new() }
    }

    fn codec(text: &str) -> Codec {
        Codec::new(Format::Avro).knowing(source(text))
    }

    fn through(json: &str) -> Result<String> {
        let bytes = Schema::parse(source(ORDER))?.encode(&json::decode(json.as_bytes(), None)?, None)?;
        Ok(String::from_utf8(codec(ORDER).decode(&bytes)?.data.to_json())?)
    }

    #[test]
    fn unions_are_plain_and_an_explicit_null_is_not_the_default() {
        let json = r#"{"id":9007199254740993,"note":"a","tier":null,"amount":5000000000,"price":-12345678901234567890.10,"side":"SELL","sides":["BUY"],"tags":{"z":0.1,"a":2.0},"next":null}"#;
        assert_eq!(through(json).unwrap(), json);
        assert_eq!(
            through(r#"{"id":1}"#).unwrap(),
            r#"{"id":1,"note":null,"tier":"basic","amount":0,"price":-0.01,"side":"BUY","sides":[],"tags":{},"next":null}"#
        );
    }

    #[test]
    fn what_does_not_fit_is_refused_by_name_and_never_dropped_or_rounded() {
        let why = |json| format!("{:#}", through(json).unwrap_err());
        assert!(why("{}").ends_with("`id` is missing, and has no default"));
        assert!(why(r#"{"id":1,"extra":2}"#).ends_with("it has a field that `shop.Order` does not: `extra`"));
        assert!(why(r#"{"id":1.5}"#).contains("in `id`"));
        assert!(why(r#"{"id":1,"price":0.001}"#).contains("in `price`"));
        assert!(
            why(r#"{"id":1,"next":{"id":"secret"}}"#).ends_with("in `next`: in `id`: text is not of the type `long`")
        );
    }

    #[test]
    fn a_codec_that_gives_plain_data_keeps_branches_too_or_says_that_it_cannot() {
        let codec = codec(LEDGER);
        let edited = |debit: u8, edit: fn(&mut Vec<Data<'_>>)| {
            let bytes = [0, 0, 0, 0, 7, 4, 0, debit * 2, 2, 4, 0];
            let mut value = codec.decode(&bytes)?;
            let Data::List(entries) = &mut value.data else { bail!("it is no plain list") };
            ensure!(matches!(entries[1], Data::Map(_)));
            edit(entries);
            Ok(codec.encode_for(&value.data, value.avro.as_ref(), None)?.split_off(5))
        };

        assert_eq!(edited(1, |entries| drop(entries.remove(0))).unwrap(), [2, 2, 4, 0]);
        assert_eq!(edited(1, |entries| entries.reverse()).unwrap(), [4, 2, 4, 0, 2, 0]);
        assert_eq!(edited(1, |entries| entries[0] = entries[1].clone()).unwrap(), [4, 0, 4, 2, 4, 0]);
        let twins = edited(2, |entries| drop(entries.remove(0))).unwrap_err();
        assert!(twins.to_string().contains("it fits both `Debit` and `Credit`"), "{twins}");
    }

    #[test]
    fn a_misfit_deep_in_recursive_unions_is_found_without_trying_every_way_down() {
        let node = |name: &str, next: &str| {
            format!(r#"{{"type":"record","name":"{name}","fields":[{{"name":"next","type":["null",{next}]}}]}}"#)
        };
        let schema = Schema::parse(source(&node("A", &format!(r#""A",{}"#, node("B", r#""A","B""#))))).unwrap();
        let json = format!("{}1{}", r#"{"next":"#.repeat(100), "}".repeat(100));
        assert!(schema.encode(&json::decode(json.as_bytes(), None).unwrap(), None).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn one_field_is_read_or_refused_as_the_whole_is(body in vec(prop_oneof![9 => 0..2u8, 2 => Just(2), 1 => any::<u8>()], 0..16)) {
            let bytes = [&[0, 0, 0, 0, 7], &body[..]].concat();
            let (codec, names) = (codec(ORDER), ["side".to_owned()]);

            let (all, some) = (codec.decode(&bytes).ok(), codec.decode_some(&bytes, &names).ok());

            prop_assert!(all.as_ref().is_none_or(|it| it.data.field("next").is_some()));
            prop_assert_eq!(all.map(|it| it.data.field("side").cloned()), some.map(|it| it.data.field("side").cloned()));
        }
    }
}
