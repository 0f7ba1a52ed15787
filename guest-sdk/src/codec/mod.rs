//! Reads and writes whole values, keeping the order of fields and the exact digits of numbers.
//!
//! The feature `codecs` brings JSON, text and LTSV. `msgpack`, `avro`, `protobuf` and `connect` each add their format,
//! and `registry` adds all that a schema registry holds.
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
//!
//! A hook that changes a field, and writes the value back in whichever schema it came in:
//!
//! ```
//! use wasm_router_sdk::codec::{Codec, Data, Part, Target};
//! use wasm_router_sdk::{Edits, Record, Result, Verdict};
//!
//! fn mask(codec: &Codec, record: &Record) -> Result<Verdict> {
//!     let mut value = codec.read(record, Part::Value)?;
//!     if value.data.remove(&"card".parse()?)?.is_none() {
//!         return Ok(Verdict::Keep);
//!     }
//!     let encoded = codec.write(&value.data, &value.origin, Target::value(record.destination()))?;
//!     Ok(Edits::new().rewrite(record, encoded).into())
//! }
//! ```

#[cfg(feature = "avro")]
pub mod avro;
#[cfg(feature = "avro")]
mod avro_read;
#[cfg(feature = "avro")]
mod avro_schema;
#[cfg(feature = "avro")]
mod avro_union;
#[cfg(feature = "avro")]
mod avro_write;
#[cfg(feature = "connect")]
mod connect;
mod data;
#[cfg(feature = "decimals")]
mod decimal;
mod edit;
mod frame;
mod json;
#[cfg(feature = "decimals")]
mod logical;
mod ltsv;
#[cfg(feature = "msgpack")]
mod msgpack;
mod number;
mod path;
#[cfg(feature = "protobuf")]
pub mod protobuf;
mod read;
mod schema;
mod schema_cache;
mod selector;
mod time;
mod typed;
mod watch;
mod write;

pub use data::Data;
pub use frame::{Part, Stored};
pub use number::{Number, NumberKind, TimeUnit};
pub use path::Path;
pub use read::{Decoded, Origin};
pub use schema::{OnlyField, Schema};
pub use schema_cache::NoSchema;
pub(crate) use schema_cache::enter_topic;
pub use selector::{Place, Selector, Step};
use serde::Deserialize;
pub use typed::{TypeName, Typed};
pub use watch::FieldWatch;
pub use write::{Encoded, SubjectStrategy, Subjects, Target, TextToBytes};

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
    /// JSON Schema, Avro or Protobuf, whichever the record's schema is. The last two need their features.
    Registry,
    /// Unframed if the codec has a [`Proto`](protobuf::Proto), and else as `Registry`.
    #[cfg(feature = "protobuf")]
    Protobuf,
    /// Kafka Connect's JSON, with or without its wrapper.
    #[cfg(feature = "connect")]
    Connect,
}

impl Format {
    /// Whether a schema gives its values their types.
    pub fn has_schemas(self) -> bool {
        match self {
            Self::Json | Self::Text | Self::Ltsv => false,
            #[cfg(feature = "msgpack")]
            Self::Msgpack => false,
            _ => true,
        }
    }
}

/// Keep it from record to record: it remembers the schemas that it has parsed.
pub struct Codec {
    format: Format,
    keeps_types: bool,
    converts: bool,
    text_to_bytes: TextToBytes,
    subjects: Subjects,
    schemas: schema_cache::SchemaCache,
    #[cfg(feature = "protobuf")]
    unframed: Option<protobuf::Unframed>,
    #[cfg(feature = "connect")]
    wrappers: connect::Wrappers,
}

impl Codec {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            keeps_types: false,
            converts: false,
            text_to_bytes: TextToBytes::default(),
            subjects: Subjects::default(),
            schemas: schema_cache::SchemaCache::default(),
            #[cfg(feature = "protobuf")]
            unframed: None,
            #[cfg(feature = "connect")]
            wrappers: connect::Wrappers::default(),
        }
    }

    /// Its values hold [`Data::Typed`] where the source names a type, so that each part keeps its own wherever it moves.
    pub fn keeping_types(format: Format) -> Self {
        Self { keeps_types: true, ..Self::new(format) }
    }

    /// It does not write a value back as it came: JSON gets no frame, Connect gets its wrapper, and `Registry` takes the
    /// latest schema of the destination's subject.
    pub fn converting(self) -> Self {
        Self { converts: true, ..self }
    }

    pub fn with_text_to_bytes(self, text_to_bytes: TextToBytes) -> Self {
        Self { text_to_bytes, ..self }
    }

    pub fn with_subjects(self, subjects: Subjects) -> Self {
        Self { subjects, ..self }
    }

    /// With one, it reads and writes messages that have no frame. `key` is where that stands in the module's config.
    #[cfg(feature = "protobuf")]
    pub fn with_proto(self, key: &str, proto: Option<&protobuf::Proto>) -> crate::Result<Self> {
        let Some(proto) = proto else { return Ok(self) };
        let format = key.replace("proto", "format");
        crate::ensure!(self.format == Format::Protobuf, "{key}: it is not used\nhelp: set `{format}: protobuf`");
        let unframed = protobuf::Unframed::new(proto).map_err(|error| crate::anyhow!("{key}.{error:#}"))?;
        Ok(Self { unframed: Some(unframed), ..self })
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether its values name their schemas in a registry.
    #[inline]
    pub fn uses_registry(&self) -> bool {
        match self.format {
            #[cfg(feature = "avro")]
            Format::Avro => true,
            #[cfg(feature = "protobuf")]
            Format::Protobuf => self.unframed.is_none(),
            format => format == Format::Registry,
        }
    }

    fn is_avro(&self) -> bool {
        #[cfg(feature = "avro")]
        return self.format == Format::Avro;
        #[cfg(not(feature = "avro"))]
        false
    }
}
