//! Reads and writes whole values, keeping the order of fields and the exact digits of numbers.
//!
//! The feature `codecs` brings JSON, text and LTSV. `msgpack` and `avro` each add their format.
//!
//! ```
//! use wasm_router_sdk::codec::{Codec, Data, Format};
//!
//! let mut value = Codec::new(Format::Json).decode(br#"{"price":1.10,"card":"4111"}"#)?;
//! value.data.set(&"card".parse()?, Data::from("hidden"))?;
//!
//! assert_eq!(Codec::new(Format::Ltsv).encode(&value.data)?, b"price:1.10\tcard:hidden");
//! # wasm_router_sdk::Result::<()>::Ok(())
//! ```

#[cfg(feature = "avro")]
pub mod avro;
#[cfg(feature = "avro")]
mod avro_logical;
#[cfg(feature = "avro")]
mod avro_read;
#[cfg(feature = "avro")]
mod avro_schema;
#[cfg(feature = "avro")]
mod avro_union;
#[cfg(feature = "avro")]
mod avro_write;
mod data;
mod edit;
mod frame;
mod json;
mod ltsv;
#[cfg(feature = "msgpack")]
mod msgpack;
mod number;
mod path;
mod selector;
mod time;
mod typed;
mod watch;

pub use data::Data;
pub use number::{Number, NumberKind, TimeUnit};
pub use path::Path;
pub use selector::{Place, Selector, Step};
use serde::Deserialize;
pub use typed::{TypeName, Typed};
pub use watch::FieldWatch;

use crate::malformed::{self, BYTE_ORDER_MARK};
use crate::scan::Malformed;
use crate::{Context, Result, schemas};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    #[default]
    Json,
    /// UTF-8, as one [`Data::Text`].
    Text,
    Ltsv,
    #[cfg(feature = "msgpack")]
    Msgpack,
    /// In the schema registry's framing.
    #[cfg(feature = "avro")]
    Avro,
}

/// Keep it from record to record: it remembers the schemas that it has parsed.
pub struct Codec {
    format: Format,
    keeps_types: bool,
    #[cfg(feature = "avro")]
    text_to_bytes: avro::TextToBytes,
    #[cfg(feature = "avro")]
    schemas: avro::Schemas,
}

#[derive(Clone)]
#[non_exhaustive]
pub struct Decoded<'a> {
    pub data: Data<'a>,
    /// The id in the registry's frame around it, if it is JSON and has one.
    pub json_schema_id: Option<i32>,
    /// How it was written, if it is Avro.
    #[cfg(feature = "avro")]
    pub avro: Option<avro::Written>,
}

impl<'a> From<Data<'a>> for Decoded<'a> {
    fn from(data: Data<'a>) -> Self {
        Self {
            data,
            json_schema_id: None,
            #[cfg(feature = "avro")]
            avro: None,
        }
    }
}

impl Codec {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            keeps_types: false,
            #[cfg(feature = "avro")]
            text_to_bytes: avro::TextToBytes::default(),
            #[cfg(feature = "avro")]
            schemas: avro::Schemas::default(),
        }
    }

    /// Its values hold [`Data::Typed`] where the source names a type, so that each part keeps its own wherever it moves.
    pub fn keeping_types(format: Format) -> Self {
        Self { keeps_types: true, ..Self::new(format) }
    }

    #[cfg(feature = "avro")]
    pub fn with_text_to_bytes(self, text_to_bytes: avro::TextToBytes) -> Self {
        Self { text_to_bytes, ..self }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// No error repeats the bytes.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Decoded<'a>> {
        let mut decoded: Decoded<'a> = match self.format {
            Format::Json => return decode_json(bytes, None),
            Format::Text => Data::from(str::from_utf8(bytes).context("the value is not UTF-8 text")?).into(),
            Format::Ltsv => ltsv::decode(bytes)?.into(),
            #[cfg(feature = "msgpack")]
            Format::Msgpack => msgpack::decode(bytes)?.into(),
            #[cfg(feature = "avro")]
            Format::Avro => {
                let (data, schema) = self.schemas.decode(bytes)?;
                let original = (!self.keeps_types).then(|| data.clone().into_owned().into());
                Decoded { avro: Some(avro::Written { schema, original }), ..data.into() }
            }
        };
        if !self.keeps_types {
            decoded.data.forget_types();
        }
        Ok(decoded)
    }

    /// Checks all of it, but may leave out the top-level fields that are not among `names`.
    #[inline]
    pub fn decode_some<'a>(&self, bytes: &'a [u8], names: &'a [String]) -> Result<Decoded<'a>> {
        match self.format {
            Format::Json => decode_json(bytes, Some(names)),
            _ => self.decode(bytes),
        }
    }

    /// Avro needs a schema, so it takes [`encode_for`](Self::encode_for).
    pub fn encode(&self, data: &Data<'_>) -> Result<Vec<u8>> {
        match self.format {
            Format::Json => Ok(data.to_json()),
            Format::Text => Ok(data.to_bytes().into_owned()),
            Format::Ltsv => ltsv::encode(data),
            #[cfg(feature = "msgpack")]
            Format::Msgpack => msgpack::encode(data),
            #[cfg(feature = "avro")]
            Format::Avro => crate::bail!("Avro cannot be written without a schema"),
        }
    }

    /// The same, but JSON goes back into the frame that it came in. See [`Decoded::json_schema_id`].
    pub fn encode_framed(&self, data: &Data<'_>, json_schema_id: Option<i32>) -> Result<Vec<u8>> {
        let (Format::Json, Some(id)) = (self.format, json_schema_id) else { return self.encode(data) };
        let mut framed = frame::start(id);
        json::encode(data, &mut framed);
        Ok(framed)
    }

    /// The same, and quicker for JSON of which most fields still borrow from `source`. Of `source`, `data` must hold
    /// only what [`decode`](Self::decode) has made of it.
    pub fn encode_edited(&self, data: &Data<'_>, source: &[u8], json_schema_id: Option<i32>) -> Result<Vec<u8>> {
        const ROOM_TO_GROW: usize = 64;
        if self.format != Format::Json {
            return self.encode(data);
        }
        let mut json = json_schema_id.map(frame::start).unwrap_or_default();
        json.reserve(source.len() + ROOM_TO_GROW);
        json::encode_edited(data, source, &mut json);
        Ok(json)
    }

    /// Avro is written as `like` was if it has just that schema's fields. Else it is written in the latest
    /// schema of `subject`, or failing that as `like` was, with defaults.
    #[cfg(feature = "avro")]
    pub fn encode_for(&self, data: &Data<'_>, like: Option<&avro::Written>, subject: Option<&str>) -> Result<Vec<u8>> {
        if self.format != Format::Avro {
            return self.encode(data);
        }
        let encode = |schema: &avro::Schema| schema.encode_noting_gaps(data, like, self.text_to_bytes);
        let own = match like.map(|like| encode(&like.schema)) {
            Some(Ok((bytes, false))) => return Ok(bytes),
            Some(own) => own.map(|(bytes, _)| bytes),
            None => Err(crate::anyhow!("Avro needs a schema")),
        };
        match (subject.map(|subject| (subject, self.schemas.latest(subject))), own) {
            (Some((_, Ok(latest))), own) => {
                encode(&latest).map(|(bytes, _)| bytes).or_else(|misfit| own.map_err(|_| misfit))
            }
            (_, Ok(bytes)) => Ok(bytes),
            (Some((subject, Err(error))), Err(misfit)) => {
                Err(error.context(format!("{misfit:#}; register a schema as `{subject}`")))
            }
            (None, Err(misfit)) => crate::bail!("{misfit:#}, and there is no destination to name a subject"),
        }
    }
}

#[inline]
fn decode_json<'a>(bytes: &'a [u8], names: Option<&'a [String]>) -> Result<Decoded<'a>> {
    match json::decode(bytes, names) {
        Ok(data) => Ok(data.into()),
        Err(fault) => decode_after_prefix(bytes, names, fault),
    }
}

/// JSON can start with neither a byte-order mark nor a frame, so they are looked for only after it has failed.
#[inline(never)]
fn decode_after_prefix<'a>(bytes: &'a [u8], names: Option<&'a [String]>, fault: Malformed) -> Result<Decoded<'a>> {
    let decode = |json| json::decode(json, names).map_err(|fault| malformed::explain(json, fault));
    if let Some(json) = bytes.strip_prefix(BYTE_ORDER_MARK) {
        return Ok(decode(json)?.into());
    }
    if let Some((id, body)) = frame::split(bytes) {
        // Binary data can pass for a short number or text, so for those it takes the registry's word.
        let is_json = |data: &Data<'_>| {
            matches!(data, Data::Map(_) | Data::List(_)) || schemas::by_id(id).is_ok_and(|it| it.format == "JSON")
        };
        match decode(body) {
            Ok(data) if is_json(&data) => return Ok(Decoded { json_schema_id: Some(id), ..data.into() }),
            Err(error) if body.starts_with(b"{\"") => return Err(error),
            _ => {}
        }
    }
    Err(malformed::explain(bytes, fault))
}
