//! A registry's schema of any kind, parsed.

#[cfg(feature = "avro")]
use std::sync::Arc;

#[cfg(feature = "avro")]
use super::avro;
#[cfg(feature = "protobuf")]
use super::protobuf;
use super::{Data, Encoded, Part, TextToBytes, frame, json};
use crate::{Context, Result, bail, ensure, malformed, schemas};

/// With all that it refers to.
const MOST_BYTES: usize = 4 << 20;

#[non_exhaustive]
pub enum Schema {
    /// A value is read as the JSON that it is, and is not checked against it.
    Json(schemas::Schema),
    #[cfg(feature = "avro")]
    Avro(Arc<avro::Schema>),
    #[cfg(feature = "protobuf")]
    Protobuf(protobuf::Schema),
}

/// One of a Protobuf schema's messages. The other kinds have one type only.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct MessageId(pub usize);

/// The inner `None` is a field that is missing. The outer one leaves the value to be read in the usual way.
pub type OnlyField<'a> = Option<Option<Data<'a>>>;

pub(super) fn described(source: &schemas::Schema) -> String {
    match source.id {
        0.. => format!("the schema with the id {}", source.id),
        _ => "the schema that its header names".to_owned(),
    }
}

pub(super) fn size_of_texts(source: &schemas::Schema) -> usize {
    source.references.iter().map(|(_, text)| text.len()).sum::<usize>() + source.text.len()
}

#[cfg_attr(not(feature = "protobuf"), allow(unused_variables))]
impl Schema {
    pub fn parse(source: schemas::Schema) -> Result<Self> {
        ensure!(size_of_texts(&source) <= MOST_BYTES, "{} is over 4 MiB, counting its references", described(&source));
        match source.format.as_str() {
            "JSON" => Ok(Self::Json(source)),
            #[cfg(feature = "avro")]
            "AVRO" => Ok(Self::Avro(avro::Schema::parse(source)?.into())),
            #[cfg(feature = "protobuf")]
            "PROTOBUF" => Ok(Self::Protobuf(protobuf::Schema::parse(source)?)),
            other => bail!("{} is {other}, which this module is not built to read", described(&source)),
        }
    }

    /// As the registry holds it.
    pub fn source(&self) -> &schemas::Schema {
        match self {
            Self::Json(source) => source,
            #[cfg(feature = "avro")]
            Self::Avro(schema) => schema.source(),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(schema) => &schema.source,
        }
    }

    /// The full name of its Avro record or of its first Protobuf message, or the title of a JSON Schema.
    pub fn name(&self) -> Option<String> {
        self.record_name(self.message_named(None).ok()?)
    }

    /// In a frame with its id. `message` chooses among those of a Protobuf schema, where the default is the first.
    pub fn encode(&self, data: &Data<'_>, part: Part, message: Option<&str>) -> Result<Encoded> {
        let (frame, body) = self.encode_apart(data, message)?;
        Ok(Encoded::new(part, [frame, body].concat()))
    }

    /// The same as the frame and the body.
    pub fn encode_apart(&self, data: &Data<'_>, message: Option<&str>) -> Result<(Vec<u8>, Vec<u8>)> {
        let (message, mut frame) = (self.message_named(message)?, frame::start(self.source().id));
        self.write_indexes(message, &mut frame);
        Ok((frame, self.write(message, data, TextToBytes::Utf8, Vec::new())?.0))
    }

    /// Reads what has no frame.
    pub fn decode_body<'a>(&self, body: &'a [u8], message: Option<&str>) -> Result<Data<'a>> {
        self.read(self.message_named(message)?, body, None)
    }

    /// Reads what follows its id in a frame.
    pub fn decode_after_id<'a>(&self, mut bytes: &'a [u8]) -> Result<Data<'a>> {
        let message = self.take_indexes(&mut bytes)?;
        self.read(message, bytes, None)
    }

    pub(super) fn message_named(&self, name: Option<&str>) -> Result<MessageId> {
        match self {
            #[cfg(feature = "protobuf")]
            Self::Protobuf(schema) => schema.message_named(name),
            _ => Ok(MessageId::default()),
        }
    }

    pub(super) fn record_name(&self, message: MessageId) -> Option<String> {
        match self {
            Self::Json(source) => {
                let (names, text) = (["title".to_owned()], source.text.as_bytes());
                json::decode(text, Some(&names)).ok()?.text_field("title").map(str::to_owned)
            }
            #[cfg(feature = "avro")]
            Self::Avro(schema) => Some(schema.name().to_owned()),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(schema) => Some(schema.name_of(message).to_owned()),
        }
    }

    /// Takes the indexes that follow a Protobuf schema's id.
    #[inline(always)]
    pub(super) fn take_indexes(&self, bytes: &mut &[u8]) -> Result<MessageId> {
        match self {
            #[cfg(feature = "protobuf")]
            Self::Protobuf(schema) => schema.take_indexes(bytes),
            _ => Ok(MessageId::default()),
        }
    }

    #[cfg_attr(not(feature = "protobuf"), allow(clippy::ptr_arg))]
    pub(super) fn write_indexes(&self, message: MessageId, bytes: &mut Vec<u8>) {
        #[cfg(feature = "protobuf")]
        if let Self::Protobuf(schema) = self {
            schema.write_indexes(message, bytes);
        }
    }

    #[inline(always)]
    pub(super) fn read<'a>(&self, message: MessageId, body: &'a [u8], names: Option<&'a [String]>) -> Result<Data<'a>> {
        match self {
            Self::Json(source) => json::decode(body, names)
                .map_err(|fault| malformed::explain(body, fault))
                .with_context(|| format!("in {}", described(source))),
            #[cfg(feature = "avro")]
            Self::Avro(schema) => schema.read(body, names),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(schema) => schema.read(message, body, names),
        }
    }

    #[inline(always)]
    pub(super) fn only_field<'a>(&self, mut after_id: &'a [u8], name: &'a [String; 1]) -> OnlyField<'a> {
        let message = self.take_indexes(&mut after_id).ok()?;
        #[cfg(feature = "protobuf")]
        if let Self::Protobuf(schema) = self {
            return schema.only_field(message, after_id, name);
        }
        let data = self.read(message, after_id, Some(name)).ok()?;
        matches!(data.plain(), Data::Map(_)).then(|| data.field(&name[0]).cloned())
    }

    /// Adds the body to `bytes`, and also returns whether a default had to stand in for a field.
    pub(super) fn write(
        &self,
        message: MessageId,
        data: &Data<'_>,
        text_to_bytes: TextToBytes,
        mut bytes: Vec<u8>,
    ) -> Result<(Vec<u8>, bool)> {
        match self {
            Self::Json(_) => json::encode(data, &mut bytes),
            #[cfg(feature = "avro")]
            Self::Avro(schema) => return schema.write(data, text_to_bytes, bytes),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(schema) => {
                schema.write(message, data, text_to_bytes, &mut bytes)?;
                return Ok((bytes, schema.is_left_out_of(message, data)));
            }
        }
        Ok((bytes, false))
    }
}
