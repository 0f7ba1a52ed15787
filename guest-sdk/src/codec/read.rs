//! Reads a key or a value in a codec's format, and notes how it was written.

use std::sync::Arc;

#[cfg(feature = "avro")]
use super::avro;
#[cfg(feature = "connect")]
use super::connect;
use super::frame::SchemaId;
use super::schema::{MessageId, described};
use super::{Codec, Data, Format, OnlyField, Part, Schema, Stored, json, ltsv};
use crate::malformed::{self, BYTE_ORDER_MARK};
use crate::scan::Malformed;
use crate::{Context, Record, Result, bail, schemas};

#[derive(Clone)]
#[non_exhaustive]
pub struct Decoded<'a> {
    pub data: Data<'a>,
    pub origin: Origin<'a>,
    /// How it was written, if it is Avro.
    #[cfg(feature = "avro")]
    pub avro: Option<avro::Written>,
}

/// How a value was written, so that it can be written so again. The default is for one that was not read.
#[derive(Clone, Default)]
pub struct Origin<'a> {
    pub(super) layout: Layout<'a>,
    /// The value with the names of its types, where the codec gave it without them.
    pub(super) original: Option<Arc<Data<'static>>>,
}

#[derive(Clone, Default)]
pub(super) enum Layout<'a> {
    #[default]
    Unknown,
    /// The frame is empty if it had none.
    Json {
        frame: &'a [u8],
        json: &'a [u8],
    },
    Registered(Registered<'a>),
    #[cfg(feature = "connect")]
    Wrapped(connect::Wrapper),
}

#[derive(Clone)]
pub(super) struct Registered<'a> {
    pub schema: Arc<Schema>,
    pub message: MessageId,
    /// The id and the indexes.
    pub frame: &'a [u8],
    pub is_in_header: bool,
}

impl Origin<'_> {
    /// The registry's, if the codec had to ask for one.
    pub fn schema(&self) -> Option<&Arc<Schema>> {
        if let Layout::Registered(registered) = &self.layout { Some(&registered.schema) } else { None }
    }

    /// Whether it came in Connect's wrapper, with a schema.
    #[cfg(feature = "connect")]
    pub fn is_wrapped(&self) -> bool {
        matches!(&self.layout, Layout::Wrapped(wrapper) if wrapper.has_schema())
    }

    /// The full name of its Avro record or its Protobuf message, or the title of its JSON Schema.
    pub fn record_name(&self) -> Option<String> {
        if let Layout::Registered(it) = &self.layout { it.schema.record_name(it.message) } else { None }
    }
}

impl<'a> Decoded<'a> {
    #[inline(always)]
    fn new(data: Data<'a>, layout: Layout<'a>) -> Self {
        Self {
            data,
            origin: Origin { layout, original: None },
            #[cfg(feature = "avro")]
            avro: None,
        }
    }
}

impl<'a> From<Data<'a>> for Decoded<'a> {
    fn from(data: Data<'a>) -> Self {
        Self::new(data, Layout::Unknown)
    }
}

/// No error repeats the bytes.
impl Codec {
    /// A record's key or value, whose schema a header may name. One that is absent is null.
    pub fn read<'a>(&self, record: &'a Record<'_>, part: Part) -> Result<Decoded<'a>> {
        self.locate(record, part).map_or(Ok(Data::Null.into()), |stored| self.read_stored(stored, None))
    }

    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Decoded<'a>> {
        self.read_stored(Stored { bytes, header: None }, None)
    }

    /// Checks all of it, but may leave out the top-level fields that are not among `names`.
    pub fn decode_some<'a>(&self, bytes: &'a [u8], names: &'a [String]) -> Result<Decoded<'a>> {
        self.read_stored(Stored { bytes, header: None }, Some(names))
    }

    /// The first half of [`read`](Self::read), which decodes nothing.
    #[inline(always)]
    pub fn locate<'a>(&self, record: &'a Record<'_>, part: Part) -> Option<Stored<'a>> {
        let header = if self.uses_registry() { record.header(part.header()) } else { None };
        Some(Stored { bytes: part.of(record)?, header })
    }

    /// The second half. `names` is as in [`decode_some`](Self::decode_some).
    #[inline]
    pub fn read_stored<'a>(&self, stored: Stored<'a>, names: Option<&'a [String]>) -> Result<Decoded<'a>> {
        if self.format == Format::Json { read_json(stored.bytes, names) } else { self.read_other(stored, names) }
    }

    /// A short cut to one top-level field of a framed value, for a codec that keeps types. It checks all of the value.
    #[inline(never)]
    pub fn only_field<'a>(&self, stored: Stored<'a>, name: &'a [String; 1]) -> OnlyField<'a> {
        let is_usual = self.keeps_types && self.uses_registry() && stored.header.is_none();
        let (id, rest) = SchemaId::split(stored.bytes).filter(|_| is_usual)?;
        let schema = self.schemas.by_id(id).ok()?;
        self.check_kind(&schema).ok()?;
        schema.only_field(rest, name)
    }

    #[inline(never)]
    fn read_other<'a>(&self, stored: Stored<'a>, names: Option<&'a [String]>) -> Result<Decoded<'a>> {
        let bytes = stored.bytes;
        let mut decoded: Decoded<'a> = match self.format {
            Format::Text => Data::from(str::from_utf8(bytes).context("the value is not UTF-8 text")?).into(),
            Format::Ltsv => ltsv::decode(bytes)?.into(),
            #[cfg(feature = "msgpack")]
            Format::Msgpack => super::msgpack::decode(bytes)?.into(),
            #[cfg(feature = "connect")]
            Format::Connect => match self.wrappers.unwrap(bytes, names)? {
                Some((payload, wrapper)) => Decoded::new(payload, Layout::Wrapped(wrapper)),
                None => return read_json(bytes, names),
            },
            #[cfg(feature = "protobuf")]
            Format::Protobuf if let Some(unframed) = &self.unframed => unframed.read(bytes, names)?.into(),
            _ => self.read_registered(stored, names)?,
        };
        if !self.keeps_types {
            decoded.origin.original = self.format.has_schemas().then(|| decoded.data.clone().into_owned().into());
            decoded.data.forget_types();
        }
        #[cfg(feature = "avro")]
        if let Some(Schema::Avro(schema)) = decoded.origin.schema().map(|schema| &**schema) {
            decoded.avro =
                Some(avro::Written { schema: Arc::clone(schema), original: decoded.origin.original.clone() });
        }
        Ok(decoded)
    }

    #[inline(always)]
    fn read_registered<'a>(&self, stored: Stored<'a>, names: Option<&'a [String]>) -> Result<Decoded<'a>> {
        let Stored { bytes, header } = stored;
        let Some(header) = header.filter(|header| SchemaId::split(header).is_some()) else {
            return self.read_framed(bytes, None, names);
        };
        // A tool that knows no such header may have framed the value anew, and left the header on.
        self.read_framed(header, Some(bytes), names).or_else(|error| match bytes {
            [0, ..] => self.read_framed(bytes, None, names).map_err(|_| error),
            _ => Err(error),
        })
    }

    /// Without `body`, that is what follows the frame.
    fn read_framed<'a>(
        &self,
        framed: &'a [u8],
        body: Option<&'a [u8]>,
        names: Option<&'a [String]>,
    ) -> Result<Decoded<'a>> {
        let Some((id, mut rest)) = SchemaId::split(framed) else {
            let what = if self.is_avro() { "Avro " } else { "" };
            let remedy = match framed {
                [b'{' | b'[', ..] => "; for JSON, use `format: json`",
                _ if self.format != Format::Registry && !self.is_avro() => "; for Protobuf with no frame, give `proto`",
                _ => "",
            };
            bail!(
                "the value is not {what}from a schema registry: it does not start with a zero byte and an id{remedy}"
            );
        };
        let schema = self.schemas.by_id(id)?;
        self.check_kind(&schema)?;
        let message = schema.take_indexes(&mut rest)?;
        let data = schema.read(message, body.unwrap_or(rest), names)?;
        let frame = &framed[..framed.len() - rest.len()];
        Ok(Decoded::new(data, Layout::Registered(Registered { schema, message, frame, is_in_header: body.is_some() })))
    }

    #[inline(always)]
    pub(super) fn check_kind(&self, schema: &Schema) -> Result<()> {
        let source = schema.source();
        if self.is_avro() && source.format != "AVRO" {
            bail!("{} is {}, and not Avro; use `registry` as the format", described(source), source.format);
        }
        Ok(())
    }
}

#[inline]
fn read_json<'a>(json: &'a [u8], names: Option<&'a [String]>) -> Result<Decoded<'a>> {
    match json::decode(json, names) {
        Ok(data) => Ok(Decoded::new(data, Layout::Json { frame: &[], json })),
        Err(fault) => read_after_prefix(json, names, fault),
    }
}

/// JSON can start with neither a byte-order mark nor a frame, so they are looked for only after it has failed.
#[inline(never)]
fn read_after_prefix<'a>(bytes: &'a [u8], names: Option<&'a [String]>, fault: Malformed) -> Result<Decoded<'a>> {
    let decode = |json| json::decode(json, names).map_err(|fault| malformed::explain(json, fault));
    if let Some(json) = bytes.strip_prefix(BYTE_ORDER_MARK) {
        return Ok(Decoded::new(decode(json)?, Layout::Json { frame: &[], json }));
    }
    if let Some((SchemaId::Number(id), json)) = SchemaId::split(bytes) {
        // Binary data can pass for a short number or text, so for those it takes the registry's word.
        let is_json = |data: &Data<'_>| {
            matches!(data, Data::Map(_) | Data::List(_)) || schemas::by_id(id).is_ok_and(|it| it.format == "JSON")
        };
        let frame = &bytes[..bytes.len() - json.len()];
        match decode(json) {
            Ok(data) if is_json(&data) => return Ok(Decoded::new(data, Layout::Json { frame, json })),
            Err(error) if json.starts_with(b"{\"") => return Err(error),
            _ => {}
        }
    }
    Err(malformed::explain(bytes, fault))
}
