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
mod avro_read;
#[cfg(feature = "avro")]
mod avro_write;
mod data;
mod json;
mod ltsv;
#[cfg(feature = "msgpack")]
mod msgpack;
mod path;

pub use data::{Data, Number};
pub use path::Path;
use serde::Deserialize;

use crate::{Context, Result};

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
    #[cfg(feature = "avro")]
    schemas: avro::Schemas,
}

#[derive(Clone)]
#[non_exhaustive]
pub struct Decoded<'a> {
    pub data: Data<'a>,
    /// How it was written, if it is Avro.
    #[cfg(feature = "avro")]
    pub avro: Option<avro::Written>,
}

impl<'a> From<Data<'a>> for Decoded<'a> {
    fn from(data: Data<'a>) -> Self {
        Self {
            data,
            #[cfg(feature = "avro")]
            avro: None,
        }
    }
}

impl Codec {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            #[cfg(feature = "avro")]
            schemas: avro::Schemas::default(),
        }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// No error repeats the bytes.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Decoded<'a>> {
        Ok(match self.format {
            Format::Json => json::decode(bytes, None)?.into(),
            Format::Text => Data::from(str::from_utf8(bytes).context("the value is not UTF-8 text")?).into(),
            Format::Ltsv => ltsv::decode(bytes)?.into(),
            #[cfg(feature = "msgpack")]
            Format::Msgpack => msgpack::decode(bytes)?.into(),
            #[cfg(feature = "avro")]
            Format::Avro => self.schemas.decode(bytes)?,
        })
    }

    /// Checks all of it, but may leave out the top-level fields that are not among `names`.
    #[inline]
    pub fn decode_some<'a>(&self, bytes: &'a [u8], names: &'a [String]) -> Result<Decoded<'a>> {
        match self.format {
            Format::Json => Ok(json::decode(bytes, Some(names))?.into()),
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

    /// Avro is written as `like` was if it has just that schema's fields. Else it is written in the latest
    /// schema of `subject`, or failing that as `like` was, with defaults.
    #[cfg(feature = "avro")]
    pub fn encode_for(&self, data: &Data<'_>, like: Option<&avro::Written>, subject: Option<&str>) -> Result<Vec<u8>> {
        if self.format != Format::Avro {
            return self.encode(data);
        }
        let own = match like.map(|like| like.schema.encode_noting_gaps(data, Some(like))) {
            Some(Ok((bytes, false))) => return Ok(bytes),
            Some(own) => own.map(|(bytes, _)| bytes),
            None => Err(crate::anyhow!("Avro needs a schema")),
        };
        match (subject.map(|subject| (subject, self.schemas.latest(subject))), own) {
            (Some((_, Ok(latest))), own) => latest.encode(data, None).or_else(|misfit| own.map_err(|_| misfit)),
            (_, Ok(bytes)) => Ok(bytes),
            (Some((subject, Err(error))), Err(misfit)) => {
                Err(error.context(format!("{misfit:#}; register a schema as `{subject}`")))
            }
            (None, Err(misfit)) => crate::bail!("{misfit:#}, and there is no destination to name a subject"),
        }
    }
}
