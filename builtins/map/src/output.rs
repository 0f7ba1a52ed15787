//! Writes a new key or value in the format that the config gives it.

use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::codec::{Codec, Data, Decoded, Encoded, Format, Origin, Part, Subjects, Target, TextToBytes};
use wasm_router_sdk::{Result, schemas};

/// The config's keys about one part.
pub struct OutputSettings<'a> {
    pub part: Part,
    pub read_as: Option<Format>,
    pub proto: Option<&'a Proto>,
    pub output_format: Option<Format>,
    pub output_proto: Option<&'a Proto>,
    pub subjects: Subjects,
    pub text_to_bytes: TextToBytes,
}

pub struct Output {
    pub codec: Codec,
    /// The config names the format to write.
    pub is_named: bool,
    /// So the part is written anew even if nothing edits it.
    pub converts: bool,
    subjects: Subjects,
}

pub fn is_raw(data: &Data<'_>) -> bool {
    matches!(data.plain(), Data::Text(_) | Data::Bytes(_))
}

impl OutputSettings<'_> {
    /// `default` is for a part that has no format at all.
    pub fn into_output(self, default: Format) -> Result<Output> {
        let format = self.output_format.or(self.read_as).unwrap_or(default);
        let key = if self.part == Part::Key { "output_key_proto" } else { "output_proto" };
        let proto = self.output_proto.or(self.proto.filter(|_| format == Format::Protobuf));
        let codec = Codec::new(format).with_proto(key, proto)?;
        let codec = codec.with_subjects(self.subjects.clone()).with_text_to_bytes(self.text_to_bytes);
        let is_named = self.output_format.is_some() || self.output_proto.is_some();
        let takes_new_schema = format.has_schemas() && format != Format::Avro;
        let converts = is_named && (Some(format) != self.read_as || takes_new_schema);
        let stays = !is_named && self.read_as.is_some();
        Ok(Output {
            codec: if stays { codec } else { codec.converting() },
            is_named,
            converts,
            subjects: self.subjects,
        })
    }
}

impl Output {
    /// `source` is what it replaces.
    pub fn write(&self, data: &Data<'_>, source: Option<&Decoded<'_>>, target: Target<'_>) -> Result<Encoded> {
        self.codec.write(data, source.map_or(&Origin::default(), |source| &source.origin), target)
    }

    pub fn write_key(&self, key: &Data<'_>, source: Option<&Decoded<'_>>, target: Target<'_>) -> Result<Encoded> {
        if is_raw(key) && !self.is_named && !source.is_some_and(|source| is_raw(&source.data)) {
            return Ok(as_it_is(key, target));
        }
        self.write(key, source, target)
    }

    /// Text and bytes are written as they are, unless a schema of just that is meant.
    pub fn write_raw(&self, data: &Data<'_>, source: Option<&Decoded<'_>>, target: Target<'_>) -> Result<Encoded> {
        let format = self.codec.format();
        if !format.has_schemas() {
            return Ok(as_it_is(data, target));
        }
        if source.is_some_and(|source| is_raw(&source.data)) || (self.is_named && format != Format::Avro) {
            return self.write(data, source, target);
        }
        if !self.is_named {
            return Ok(as_it_is(data, target));
        }
        // Without a schema for values, `output_format: avro` is meant for the key. Bytes may be Avro already.
        let subject = || self.subjects.strategy.subject(target, || self.subjects.record_name.clone());
        let is_framed = matches!(data.plain(), Data::Bytes(bytes) if bytes.starts_with(&[0]));
        match self.write(data, None, target) {
            Err(_) if is_framed || subject().and_then(|subject| schemas::latest(&subject)).is_err() => {
                Ok(as_it_is(data, target))
            }
            encoded => encoded,
        }
    }
}

fn as_it_is(data: &Data<'_>, target: Target<'_>) -> Encoded {
    Encoded::new(target.part, data.to_bytes().into_owned())
}
