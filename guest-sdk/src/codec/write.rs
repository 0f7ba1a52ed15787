//! Writes a key or a value in a codec's format, and chooses its schema.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use super::frame::{self, HeaderChange, SchemaId};
use super::read::{Layout, Registered};
use super::{Codec, Data, Decoded, Format, Origin, Part, Schema, TypeName, json, ltsv};
use crate::scan::is_same;
use crate::{Context, Result, anyhow, bail, ensure};

/// How text is written into a field that a schema gives as bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TextToBytes {
    #[default]
    Utf8,
    /// It undoes what JSON does to bytes.
    Base64,
}

impl TextToBytes {
    pub fn apply(self, text: &str) -> Result<Cow<'_, [u8]>> {
        Ok(match self {
            Self::Utf8 => text.as_bytes().into(),
            Self::Base64 => BASE64_STANDARD.decode(text).ok().context("the text is not base64")?.into(),
        })
    }
}

/// Confluent's three ways to name a subject.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubjectStrategy {
    /// `TOPIC-key` or `TOPIC-value`.
    #[default]
    Topic,
    /// The record's full name.
    Record,
    /// `TOPIC-` and the record's full name.
    TopicRecord,
}

#[derive(Clone, Debug, Default)]
pub struct Subjects {
    pub strategy: SubjectStrategy,
    /// The record or the message to write. The default is the one that was read.
    pub record_name: Option<String>,
}

impl SubjectStrategy {
    pub fn subject(self, target: Target<'_>, record_name: impl FnOnce() -> Option<String>) -> Result<String> {
        let topic = || target.topic.context("there is no destination to name a subject; give `--to`");
        let key = if target.part == Part::Key { "key_record_name" } else { "record_name" };
        let record = || record_name().with_context(|| format!("there is no record's name for a subject; give `{key}`"));
        Ok(match self {
            Self::Topic => format!("{}-{}", topic()?, target.part.name()),
            // The name of an output, as in `eu:orders`, chooses the registry.
            Self::Record => match target.topic.and_then(|topic| topic.split_once(':')) {
                Some((output, _)) => format!("{output}:{}", record()?),
                None => record()?,
            },
            Self::TopicRecord => format!("{}-{}", topic()?, record()?),
        })
    }
}

/// Where data goes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Target<'a> {
    pub topic: Option<&'a str>,
    pub part: Part,
    /// The data is a piece of what was read, and so JSON is no longer in its schema.
    pub is_piece: bool,
}

impl<'a> Target<'a> {
    pub fn key(topic: Option<&'a str>) -> Self {
        Self { topic, part: Part::Key, is_piece: false }
    }

    pub fn value(topic: Option<&'a str>) -> Self {
        Self { topic, part: Part::Value, is_piece: false }
    }

    pub fn piece(self, is_piece: bool) -> Self {
        Self { is_piece, ..self }
    }
}

/// For [`Edits::rewrite`](crate::Edits::rewrite).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded {
    pub bytes: Vec<u8>,
    pub(super) part: Part,
    pub(super) header: HeaderChange,
}

impl Encoded {
    /// Bytes whose schema no header names.
    pub fn new(part: Part, bytes: Vec<u8>) -> Self {
        Self { bytes, part, header: HeaderChange::Remove }
    }
}

impl Codec {
    /// For a format that needs no registry.
    pub fn encode(&self, data: &Data<'_>) -> Result<Vec<u8>> {
        match self.format {
            Format::Json => Ok(data.to_json()),
            Format::Text => Ok(data.to_bytes().into_owned()),
            Format::Ltsv => ltsv::encode(data),
            #[cfg(feature = "msgpack")]
            Format::Msgpack => super::msgpack::encode(data),
            #[cfg(feature = "connect")]
            Format::Connect => super::connect::Wrapper::inferring().wrap(data),
            #[cfg(feature = "protobuf")]
            Format::Protobuf if let Some(unframed) = &self.unframed => unframed.write(data, self.text_to_bytes),
            _ => bail!("{} cannot be written without a schema", if self.is_avro() { "Avro" } else { "it" }),
        }
    }

    /// Writes `data` as the value of `origin` was written, if it has just that schema's fields. Else it takes the latest
    /// schema of the target's subject, or failing that the origin's, with defaults.
    pub fn write(&self, data: &Data<'_>, origin: &Origin<'_>, target: Target<'_>) -> Result<Encoded> {
        if self.format == Format::Json {
            return Ok(self.write_json(data, origin, target));
        }
        let data = data.with_types_of(origin.original.as_deref());
        let bytes = match (self.format, &origin.layout) {
            _ if self.uses_registry() => {
                let record_name = || {
                    let given = self.subjects.record_name.clone();
                    given.or_else(|| type_name(&data).map(str::to_owned)).or_else(|| origin.record_name())
                };
                let subject = || self.subjects.strategy.subject(target, record_name);
                return self.write_registered(&data, origin, target, subject);
            }
            #[cfg(feature = "connect")]
            (Format::Connect, Layout::Wrapped(wrapper)) if wrapper.has_schema() || !self.converts => {
                wrapper.wrap(&data)?
            }
            #[cfg(feature = "connect")]
            (Format::Connect, _) if !self.converts => return Ok(self.write_json(&data, origin, target)),
            _ => self.encode(&data)?,
        };
        Ok(Encoded::new(target.part, bytes))
    }

    /// As [`write`](Self::write), in a frame, for a subject that the caller names.
    #[cfg(feature = "avro")]
    pub fn encode_for(
        &self,
        data: &Data<'_>,
        like: Option<&super::avro::Written>,
        subject: Option<&str>,
    ) -> Result<Vec<u8>> {
        if !self.uses_registry() {
            return self.encode(data);
        }
        let frame = like.map(|like| frame::start(like.schema.source().id)).unwrap_or_default();
        // A schema that was found by its GUID may have no id.
        let layout = like.filter(|like| like.schema.source().id != -1).map_or(Layout::Unknown, |like| {
            let schema = Schema::Avro(like.schema.clone()).into();
            Layout::Registered(Registered { schema, message: Default::default(), frame: &frame, is_in_header: false })
        });
        let data = data.with_types_of(like.and_then(|like| like.original.as_deref()));
        let subject = || subject.map(str::to_owned).context("there is no destination to name a subject");
        Ok(self.write_registered(&data, &Origin { layout, original: None }, Target::value(None), subject)?.bytes)
    }

    /// JSON that stays JSON stays in its schema, whether a frame or a header names that.
    #[inline]
    /// A short cut that copies no tree: it gives what [`write`](Self::write) does once these top-level fields are set.
    /// `None` unless a JSON object is written as JSON.
    pub fn write_with_fields(
        &self,
        source: &Decoded<'_>,
        fields: &[(&str, Cow<'_, Data<'_>>)],
        part: Part,
    ) -> Option<Encoded> {
        let (Format::Json, Data::Map(entries), Layout::Json { frame, json }) =
            (self.format, &source.data, &source.origin.layout)
        else {
            return None;
        };
        let mut all = Vec::with_capacity(entries.len() + fields.len());
        all.extend(entries.iter().map(|(name, data)| (&**name, data)));
        for (name, data) in fields {
            match all.iter_mut().find(|(known, _)| is_same(known.as_bytes(), name.as_bytes())) {
                Some((_, old)) => *old = data,
                None => all.push((name, data)),
            }
        }
        Some(self.rewrite_json(frame, json, part, |bytes| json::encode_object(all.into_iter(), json, bytes)))
    }

    fn write_json(&self, data: &Data<'_>, origin: &Origin<'_>, Target { part, is_piece, .. }: Target<'_>) -> Encoded {
        match origin.layout {
            _ if is_piece => Encoded::new(part, data.to_json()),
            Layout::Json { frame, json } => {
                self.rewrite_json(frame, json, part, |bytes| json::encode_edited(data, json, bytes))
            }
            _ => self.keeping_header(part, data.to_json()),
        }
    }

    fn rewrite_json(&self, frame: &[u8], json: &[u8], part: Part, encode: impl FnOnce(&mut Vec<u8>)) -> Encoded {
        const ROOM_TO_GROW: usize = 64;
        let mut bytes = Vec::with_capacity(frame.len() + json.len() + ROOM_TO_GROW);
        if !self.converts && !frame.is_empty() {
            bytes.extend_from_slice(frame);
        }
        encode(&mut bytes);
        // A large value can make thousands of small copies.
        bytes.shrink_to(2 * bytes.len() + ROOM_TO_GROW);
        self.keeping_header(part, bytes)
    }

    /// Unless it converts, and so leaves the schema that the header names.
    fn keeping_header(&self, part: Part, bytes: Vec<u8>) -> Encoded {
        Encoded { bytes, part, header: if self.converts { HeaderChange::Remove } else { HeaderChange::Keep } }
    }

    fn write_registered(
        &self,
        data: &Data<'_>,
        origin: &Origin<'_>,
        target: Target<'_>,
        subject: impl FnOnce() -> Result<String>,
    ) -> Result<Encoded> {
        let own = match &origin.layout {
            Layout::Registered(own) if (!self.converts || self.is_avro()) && self.check_kind(&own.schema).is_ok() => {
                self.write_as_read(data, own, target)
            }
            _ => Err(anyhow!("{} needs a schema", if self.is_avro() { "Avro" } else { "the output's format" })),
        };
        let own = match own {
            Ok((encoded, false)) => return Ok(encoded),
            own => own.map(|(encoded, _)| encoded),
        };
        match (subject().map(|subject| (self.schemas.latest(&subject), subject)), own) {
            (Ok((Ok(latest), _)), own) => {
                self.write_in(&latest, data, origin, target).or_else(|misfit| own.map_err(|_| misfit))
            }
            (_, Ok(encoded)) => Ok(encoded),
            (Ok((Err(error), subject)), Err(misfit)) => {
                Err(error.context(format!("{misfit:#}; register a schema as `{subject}`")))
            }
            (Err(nameless), Err(misfit)) => bail!("{misfit:#}, and {nameless}"),
        }
    }

    /// Also returns whether the destination's own schema may suit it better.
    fn write_as_read(&self, data: &Data<'_>, own: &Registered<'_>, target: Target<'_>) -> Result<(Encoded, bool)> {
        let Registered { schema, is_in_header, .. } = own;
        let is_json = matches!(**schema, Schema::Json(_));
        ensure!(!(is_json && target.is_piece), "a piece of a value is not in the value's JSON Schema");
        let message = match self.subjects.record_name.as_deref().or(type_name(data)) {
            Some(name) => schema.message_named(Some(name))?,
            None => own.message,
        };
        let (mut frame, is_other) = (own.frame.to_vec(), message != own.message);
        if is_other {
            frame.truncate(frame.len() - SchemaId::split(own.frame).map_or(0, |(_, indexes)| indexes.len()));
            schema.write_indexes(message, &mut frame);
        }
        let (start, header) = match is_in_header {
            true if is_other => (Vec::new(), HeaderChange::Set(frame)),
            true => (Vec::new(), HeaderChange::Keep),
            false => (frame, HeaderChange::Remove),
        };
        let (bytes, has_gaps) = schema.write(message, data, self.text_to_bytes, start)?;
        Ok((Encoded { bytes, part: target.part, header }, has_gaps || is_other))
    }

    fn write_in(&self, schema: &Schema, data: &Data<'_>, origin: &Origin<'_>, target: Target<'_>) -> Result<Encoded> {
        self.check_kind(schema)?;
        let named = |name: Option<&str>| schema.message_named(Some(name?)).ok();
        let message = match &self.subjects.record_name {
            None if let Some(namesake) = named(type_name(data)).or_else(|| named(origin.record_name().as_deref())) => {
                namesake
            }
            given => schema.message_named(given.as_deref())?,
        };
        let mut frame = frame::start(schema.source().id);
        schema.write_indexes(message, &mut frame);
        Ok(Encoded::new(target.part, schema.write(message, data, self.text_to_bytes, frame)?.0))
    }
}

fn type_name<'d>(data: &'d Data<'_>) -> Option<&'d str> {
    data.own_type().map(TypeName::as_str).filter(|name| !name.is_empty())
}
