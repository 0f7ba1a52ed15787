//! Protobuf, in a registry's framing or with none.
//!
//! Fields have their `.proto` names. An enum is its name, a scalar without presence has its default, a field with
//! presence that is not set is missing, and fields that the schema does not name are written back.
//!
//! prost-reflect reorders maps and copies every string, so messages are read here, straight into [`Data`].

mod bundled;
mod read;
mod types;
mod well_known;
mod wire;
mod write;

use std::collections::BTreeMap;

use serde::Deserialize;

use self::read::Reader;
use self::types::Types;
pub use self::types::{Field, Kind, Label};
use self::write::Writer;
use super::schema::{MessageId, OnlyField, described};
use super::{Data, TextToBytes};
use crate::{Context, Result, anyhow, ensure, schemas};

/// The schema of messages that have no frame, as a config gives it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proto {
    /// The text of a `.proto` file.
    pub schema: String,
    /// Its full name. The default is the file's first.
    pub message: Option<String>,
    /// The texts of the files that it imports, by their names.
    #[serde(default)]
    pub imports: BTreeMap<String, String>,
}

pub struct Schema {
    pub(super) source: schemas::Schema,
    types: Types,
}

impl Schema {
    pub(super) fn parse(source: schemas::Schema) -> Result<Self> {
        let references = source.references.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let types = Types::parse(&source.text, references);
        Ok(Self { types: types.with_context(|| format!("{} is not valid Protobuf", described(&source)))?, source })
    }

    /// The field that a path leads to from a message.
    pub fn field(&self, message: &str, path: &[String]) -> Option<&Field> {
        let (last, parents) = path.split_last()?;
        let parent = parents.iter().try_fold(self.types.find(message)?, |parent, name| {
            let field = self.types[parent].field_named(name).filter(|field| !field.label.is_repeated())?;
            if let Kind::Message(inner) | Kind::Group(inner) = field.kind { Some(inner) } else { None }
        })?;
        self.types[parent].field_named(last)
    }

    /// The full name of a message that a field's [`Kind`] names.
    pub fn message_name(&self, index: usize) -> &str {
        self.types[index].name.as_str()
    }

    pub(super) fn name_of(&self, message: MessageId) -> &str {
        self.message_name(message.0)
    }

    /// Only a message of the schema's own file has indexes.
    pub(super) fn message_named(&self, name: Option<&str>) -> Result<MessageId> {
        let found = match name {
            Some(name) => self.types.find(name).filter(|&found| !self.types[found].indexes.is_empty()),
            None => self.types.top_level.first().copied(),
        };
        let name = || name.map(|name| format!(" `{name}`")).unwrap_or_default();
        found.map(MessageId).with_context(|| format!("{} has no message{}", described(&self.source), name()))
    }

    #[inline(always)]
    pub(super) fn take_indexes(&self, bytes: &mut &[u8]) -> Result<MessageId> {
        if let ([0, rest @ ..], Some(first)) = (*bytes, self.types.top_level.first()) {
            *bytes = rest;
            return Ok(MessageId(*first));
        }
        self.follow_indexes(bytes)
    }

    fn follow_indexes(&self, bytes: &mut &[u8]) -> Result<MessageId> {
        let mut take = || usize::try_from(wire::from_zigzag(wire::varint(bytes).ok()?)).ok();
        let mut follow = || {
            let count = take()?;
            let top = *self.types.top_level.get(if count == 0 { 0 } else { take()? })?;
            (1..count).try_fold(top, |parent, _| self.types.nested_at(parent, take()?))
        };
        follow().map(MessageId).with_context(|| format!("its indexes name no message of {}", described(&self.source)))
    }

    pub(super) fn write_indexes(&self, message: MessageId, bytes: &mut Vec<u8>) {
        let indexes = &self.types[message.0].indexes;
        let indexes = if indexes[..] == [0] { &[] } else { &indexes[..] };
        for number in [indexes.len()].iter().chain(indexes) {
            wire::put_varint(wire::to_zigzag(*number as i64), bytes);
        }
    }

    #[inline]
    pub(super) fn read<'a>(&self, message: MessageId, body: &'a [u8], names: Option<&'a [String]>) -> Result<Data<'a>> {
        Reader::read_all(&self.types, message.0, body, names).with_context(|| {
            format!("the value is not the message `{}` of {}", self.name_of(message), described(&self.source))
        })
    }

    #[inline(always)]
    pub(super) fn only_field<'a>(&self, message: MessageId, body: &'a [u8], name: &'a [String; 1]) -> OnlyField<'a> {
        let mut found = None;
        Reader::single_fields(&self.types, message.0, body, name, |_, data| found = Some(data))?;
        Some(found)
    }

    /// Whether `data`, which fits, lacks a field that a message always has when it has been read.
    pub(super) fn is_left_out_of(&self, message: MessageId, data: &Data<'_>) -> bool {
        let (message, is_always_there) = (&self.types[message.0], |field: &&Field| field.label != Label::Optional);
        let (Data::Map(entries), None) = (data.plain(), message.well_known) else { return false };
        let given = entries.iter().filter_map(|(name, _)| message.field_named(name)).filter(is_always_there);
        given.count() < message.fields.iter().filter(is_always_there).count()
    }

    pub(super) fn write(
        &self,
        message: MessageId,
        data: &Data<'_>,
        text_to_bytes: TextToBytes,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        Writer { types: &self.types, text_to_bytes }.message(message.0, data, 0, bytes).with_context(|| {
            format!("it does not fit the message `{}` of {}", self.name_of(message), described(&self.source))
        })
    }
}

/// One message type, known from the start.
pub(super) struct Unframed {
    types: Types,
    message: usize,
}

impl Unframed {
    /// An error starts with the key of `proto` that is at fault.
    pub(super) fn new(proto: &Proto) -> Result<Self> {
        ensure!(
            !proto.schema.trim().ends_with(".proto"),
            "schema: this is a file's name, and not its text\nhelp: write `${{file:{}}}`",
            proto.schema.trim()
        );
        let imports = proto.imports.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let types = Types::parse(&proto.schema, imports).map_err(|error| {
            anyhow!("schema: {error:#}\nhelp: give a proto2 or proto3 file, and under `imports` those that it imports")
        })?;
        let message = proto.message.as_deref().map_or(types.top_level.first().copied(), |name| types.find(name));
        let names = || types.top_level.iter().map(|&it| types[it].name.as_str()).collect::<Vec<_>>().join("`, `");
        ensure!(message.is_some() || !types.top_level.is_empty(), "schema: it has no message\nhelp: check its text");
        let message =
            message.with_context(|| format!("message: there is no such message\nhelp: the file has `{}`", names()))?;
        Ok(Self { types, message })
    }

    #[inline]
    pub(super) fn read<'a>(&self, bytes: &'a [u8], names: Option<&'a [String]>) -> Result<Data<'a>> {
        Reader::read_all(&self.types, self.message, bytes, names).with_context(|| {
            let framed = if bytes.starts_with(&[0]) {
                " (it starts as a registry's frame does, so leave `proto` out)"
            } else {
                ""
            };
            format!("the value is not the message `{}`{framed}", self.types[self.message].name.as_str())
        })
    }

    pub(super) fn write(&self, data: &Data<'_>, text_to_bytes: TextToBytes) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Writer { types: &self.types, text_to_bytes }
            .message(self.message, data, 0, &mut bytes)
            .with_context(|| format!("it does not fit the message `{}`", self.types[self.message].name.as_str()))?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::codec::{Codec, Format, Origin, Part, Stored, Target};

    const TREE: &str = r#"syntax = "proto3"; package t; import "google/protobuf/struct.proto";
        message Tree {
          Tree left = 1; repeated sint32 numbers = 2; map<int32, string> names = 3;
          oneof leaf { string text = 4; google.protobuf.Value any = 5; }
          message Bark { int32 age = 1; }
        }"#;

    fn codec() -> Codec {
        Codec::new(Format::Protobuf)
            .with_proto("proto", Some(&Proto { schema: TREE.into(), ..Proto::default() }))
            .unwrap()
    }

    #[test]
    fn a_codec_that_gives_plain_data_writes_unknown_fields_back_too() {
        let (codec, bytes) = (codec(), [0x0a, 2, 0x48, 7, 0x22, 1, b'a', 0x50, 9]);
        let mut value = codec.decode(&bytes).unwrap();

        value.data.remove(&"text".parse().unwrap()).unwrap();

        assert_eq!(
            codec.write(&value.data, &value.origin, Target::value(None)).unwrap().bytes,
            [0x0a, 2, 0x48, 7, 0x50, 9]
        );
    }

    #[test]
    fn a_message_after_a_map_is_found_by_either_way_of_counting() {
        let source = schemas::Schema { id: 1, format: "PROTOBUF".into(), text: TREE.into(), references: Vec::new() };
        let codec = Codec::new(Format::Registry).knowing(source);
        for position in [0, 2] {
            let bytes = [0, 0, 0, 0, 1, 4, 0, position, 8, 5];
            let value = codec.decode(&bytes).unwrap();
            assert_eq!(value.data.to_json(), br#"{"age":5}"#);
            assert_eq!(codec.write(&value.data, &value.origin, Target::value(None)).unwrap().bytes, bytes);
        }
        let schema = codec.decode(&[0, 0, 0, 0, 1, 0]).unwrap().origin.schema().unwrap().clone();
        let bark = schema.encode(&Data::Map(Vec::new()), Part::Value, Some("t.Tree.Bark")).unwrap();
        assert_eq!(bark.bytes, [0, 0, 0, 0, 1, 4, 0, 0]);
    }

    #[test]
    fn deep_nesting_is_an_error_and_not_a_stack_overflow() {
        let mut nested = Vec::new();
        for _ in 0..2000 {
            let mut outer = vec![0x0a];
            wire::put_varint(nested.len() as u64, &mut outer);
            nested = [outer, nested].concat();
        }
        for bytes in [nested, vec![0x4b; 100_000]] {
            for names in [None, Some(&[][..])] {
                let error = codec().unframed.unwrap().read(&bytes, names).unwrap_err();
                assert!(format!("{error:#}").ends_with("nested more than 128 deep"));
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn any_bytes_are_refused_or_come_back_the_same(
            bytes in vec(prop_oneof![6 => 0..5u8, 6 => (1..7u8).prop_map(|it| it << 3 | 2), 1 => any::<u8>()], 0..8),
        ) {
            let (codec, names) = (Codec { keeps_types: true, ..codec() }, ["text".to_owned(), "left".to_owned()]);
            let some = codec.decode_some(&bytes, &names);
            if let Ok(value) = codec.decode(&bytes) {
                let written = codec.write(&value.data, &Origin::default(), Target::value(None)).unwrap().bytes;
                let some = some.unwrap().data;
                prop_assert!(names.iter().all(|name| some.field(name) == value.data.field(name)));
                prop_assert_eq!(codec.decode(&written).unwrap().data, value.data);
            }
        }

        #[test]
        fn a_field_that_is_found_alone_is_that_of_the_whole(
            body in vec(prop_oneof![6 => 0..5u8, 6 => (1..7u8).prop_map(|it| it << 3 | 2), 1 => any::<u8>()], 0..8),
            name in prop::sample::select(&["left", "numbers", "text", "other"][..]),
        ) {
            let source = schemas::Schema { id: 1, format: "PROTOBUF".into(), text: TREE.into(), references: Vec::new() };
            let codec = Codec::keeping_types(Format::Registry).knowing(source);
            let (bytes, names) = ([&[0, 0, 0, 0, 1, 0], &body[..]].concat(), [name.to_owned()]);

            if let Some(found) = codec.only_field(Stored { bytes: &bytes, header: None }, &names) {
                let some = codec.decode_some(&bytes, &names).unwrap().data;
                prop_assert_eq!(found.as_ref(), some.field(name));
                prop_assert!(codec.decode(&bytes).is_ok_and(|all| all.data.field(name) == found.as_ref()));
            }
        }
    }
}
