//! The record that expressions see. Its value is parsed when one first reads it, and only once.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::OnceLock;

use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::codec::{Codec, Data, Decoded, Format, NoSchema, OnlyField, Part, Stored};
use wasm_router_sdk::{Error, Field, Record, Result, anyhow};

use crate::analysis::Analysis;

/// How a module reads values: in which format, and which top-level fields.
pub struct Values {
    codec: Codec,
    /// Without one, `key` is text or bytes.
    key_codec: Option<Codec>,
    /// `None` is all of them.
    fields: Option<Vec<String>>,
    needs_tree: bool,
}

impl Values {
    pub fn new(format: Format) -> Self {
        Self { codec: Codec::keeping_types(format), key_codec: None, fields: Some(Vec::new()), needs_tree: false }
    }

    /// From the config's keys of the same names.
    pub fn configured(
        format: Format,
        proto: Option<&Proto>,
        key_format: Option<Format>,
        key_proto: Option<&Proto>,
    ) -> Result<Self> {
        let key_codec = Codec::keeping_types(key_format.unwrap_or_default()).with_proto("key_proto", key_proto)?;
        let codec = Codec::keeping_types(format).with_proto("proto", proto)?;
        Ok(Self { codec, key_codec: key_format.map(|_| key_codec), ..Self::new(format) })
    }

    pub(crate) fn formats(&self) -> Formats {
        Formats { value: self.codec.format(), key: self.key_codec.as_ref().map(Codec::format) }
    }

    pub fn read_every_field(&mut self) {
        self.fields = None;
    }

    pub fn codec(&self) -> &Codec {
        &self.codec
    }

    #[inline]
    pub fn scope<'a>(&'a self, record: &'a Record<'a>) -> Scope<'a> {
        let value = LazyValue::new(&self.codec, record, Part::Value, self.fields.as_deref());
        let key = self.key_codec.as_ref().map(|codec| Box::new(LazyValue::new(codec, record, Part::Key, None)));
        let (only_field, only_framed_field) = (Cell::new(None), OnceCell::new());
        Scope {
            values: self,
            record,
            value,
            key,
            only_field,
            only_framed_field,
            was_read_ahead: Cell::new(false),
            watching: OnceCell::new(),
        }
    }

    pub(crate) fn add(&mut self, analysis: &Analysis, needs_tree: bool) {
        self.needs_tree |= needs_tree;
        match &mut self.fields {
            Some(fields) if !analysis.reads_whole_value => {
                fields.extend(analysis.fields.iter().cloned());
                fields.sort();
                fields.dedup();
            }
            _ => self.read_every_field(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Formats {
    pub value: Format,
    pub key: Option<Format>,
}

pub struct Scope<'a> {
    values: &'a Values,
    pub(crate) record: &'a Record<'a>,
    pub(crate) value: LazyValue<'a>,
    /// If it has a format.
    pub(crate) key: Option<Box<LazyValue<'a>>>,
    only_field: Cell<Option<Field<'a>>>,
    only_framed_field: OnceCell<OnlyField<'a>>,
    /// A condition has used a field of the value that was found for the whole batch.
    pub(crate) was_read_ahead: Cell<bool>,
    /// Boxed, because only the first records need it.
    watching: OnceCell<Box<Watching<'a>>>,
}

#[derive(Default)]
struct Watching<'a> {
    whole: OnceCell<Option<Data<'a>>>,
    /// The watched fields that a condition has already looked for in this record.
    looks: RefCell<Vec<(Variable, usize)>>,
}

/// The variables that only some expressions have.
#[derive(Clone, Copy, Default)]
pub struct Locals<'a> {
    pub item: Option<&'a Data<'a>>,
    pub current: Option<&'a Data<'a>>,
}

impl<'a> Locals<'a> {
    pub(crate) fn get(self, variable: Variable) -> Option<&'a Data<'a>> {
        match variable {
            Variable::Item => self.item,
            Variable::Current => self.current,
            _ => None,
        }
    }
}

/// Apart from the record, because the interpreter wants what it is lent to be `Sync`.
pub(crate) struct LazyValue<'a> {
    codec: &'a Codec,
    part: Part,
    stored: Option<Stored<'a>>,
    fields: Option<&'a [String]>,
    decoded: OnceLock<Result<Decoded<'a>>>,
}

impl<'a> LazyValue<'a> {
    #[inline(always)]
    fn new(codec: &'a Codec, record: &'a Record<'a>, part: Part, fields: Option<&'a [String]>) -> Self {
        Self { codec, part, stored: codec.locate(record, part), fields, decoded: OnceLock::new() }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Result<&Decoded<'a>> {
        let decoded = self.decoded.get_or_init(|| match self.stored {
            Some(stored) => self.codec.read_stored(stored, self.fields),
            None => Ok(Data::Null.into()),
        });
        decoded.as_ref().map_err(|error| self.repeat(error))
    }

    #[cold]
    fn repeat(&self, error: &Error) -> Error {
        let prefix = if self.part == Part::Key { "reading the key as a value: " } else { "" };
        anyhow!("{prefix}{error:#}")
    }

    fn lacks_schema(&self) -> bool {
        matches!(self.decoded.get(), Some(Err(error)) if error.is::<NoSchema>())
    }

    /// If an expression has needed it.
    pub(crate) fn known(&self) -> Option<&Data<'a>> {
        Some(&self.decoded.get()?.as_ref().ok()?.data)
    }
}

impl<'a> Scope<'a> {
    /// A tombstone's is null.
    #[inline]
    pub fn value(&self) -> Result<&Decoded<'a>> {
        self.value.get()
    }

    /// `None` if the config gives it no format.
    pub fn key(&self) -> Option<Result<&Decoded<'a>>> {
        self.key.as_ref().map(|key| key.get())
    }

    /// Whether its key or its value could not be read for want of a schema.
    pub fn lacks_schema(&self) -> bool {
        self.value.lacks_schema() || self.key.as_ref().is_some_and(|key| key.lacks_schema())
    }

    /// The value if a condition has read it, with the names that no expression has too, unless it is large.
    pub(crate) fn value_with_names(&self) -> Option<&Data<'a>> {
        const LARGE: usize = 64 << 10;
        let is_found_alone = self.only_field.get().is_some() || matches!(self.only_framed_field.get(), Some(Some(_)));
        let is_read = self.value.known().is_some() || is_found_alone || self.was_read_ahead.get();
        let (stored, values) = (self.value.stored.filter(|_| is_read)?, self.values);
        if values.fields.is_none() || stored.bytes.len() > LARGE {
            return Some(&self.value().ok()?.data);
        }
        self.watching().whole.get_or_init(|| Some(values.codec.read_stored(stored, None).ok()?.data)).as_ref()
    }

    /// With every field, whatever its size. `None` if it is malformed.
    pub(crate) fn whole_value(&self) -> Option<Data<'a>> {
        let Some(stored) = self.value.stored else { return Some(Data::Null) };
        Some(self.values.codec.read_stored(stored, None).ok()?.data)
    }

    /// True once for each watched field, so that a record counts once however many conditions name the field.
    pub(crate) fn is_first_look(&self, variable: Variable, field: usize) -> bool {
        let mut looks = self.watching().looks.borrow_mut();
        let is_first = !looks.contains(&(variable, field));
        looks.extend(is_first.then_some((variable, field)));
        is_first
    }

    fn watching(&self) -> &Watching<'a> {
        self.watching.get_or_init(Box::default)
    }

    /// The field, if all that the module does with a JSON object is to test that one. Finding it builds no tree.
    ///
    /// `None` also for a value that is malformed, which `value` then reports.
    #[inline(always)]
    pub(crate) fn only_field(&self) -> Option<Field<'a>> {
        if self.codec().format() == Format::Json
            && let (Some([name]), Some([b'{', ..]), None) =
                (self.only_name(), self.record.value(), self.only_field.get())
        {
            self.only_field.set(self.record.field_at(&[name]).ok());
        }
        self.only_field.get()
    }

    /// The same for a value in a registry's schema, where the inner `None` is a field that is missing.
    #[inline(always)]
    pub(crate) fn only_framed_field(&self) -> Option<Option<&Data<'a>>> {
        let (name, stored) = (self.only_name()?, self.value.stored?);
        self.only_framed_field.get_or_init(|| self.codec().only_field(stored, name)).as_ref().map(Option::as_ref)
    }

    #[inline(always)]
    fn only_name(&self) -> Option<&'a [String; 1]> {
        self.values.fields.as_deref().filter(|_| !self.values.needs_tree)?.as_array()
    }

    #[inline(always)]
    pub(crate) fn codec(&self) -> &Codec {
        self.values.codec()
    }

    /// Any variable that is not `value`, `headers` or one of the `Locals`.
    pub(crate) fn scalar(&self, variable: Variable) -> Data<'a> {
        let record = self.record;
        match variable {
            Variable::Key => record.key().map_or(Data::Null, text_or_bytes),
            Variable::Topic => record.topic().into(),
            Variable::Destination => record.destination().map_or(Data::Null, Data::from),
            Variable::Partition => i64::from(record.partition()).into(),
            Variable::Offset => record.offset().into(),
            Variable::Timestamp => record.timestamp().map_or(Data::Null, |time| Data::timestamp(time, 0)),
            Variable::Value | Variable::Headers | Variable::Item | Variable::Current => Data::Null,
        }
    }

    pub(crate) fn header(&self, name: &str) -> Option<Data<'a>> {
        let null = || self.record.headers().any(|header| header.name == name).then_some(Data::Null);
        self.record.header(name).map(text_or_bytes).or_else(null)
    }

    pub(crate) fn headers(&self) -> Data<'a> {
        Data::map(self.record.headers().map(|header| (header.name.into(), header_data(header.value))).collect())
    }
}

fn text_or_bytes(bytes: &[u8]) -> Data<'_> {
    str::from_utf8(bytes).map_or(Data::Bytes(bytes.into()), Data::from)
}

fn header_data(value: Option<&[u8]>) -> Data<'_> {
    value.map_or(Data::Null, text_or_bytes)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Variable {
    Value,
    Key,
    Headers,
    Topic,
    Destination,
    Partition,
    Offset,
    Timestamp,
    Item,
    Current,
}

impl Variable {
    pub(crate) const NAMED: [(&str, Self); 10] = [
        ("value", Self::Value),
        ("key", Self::Key),
        ("headers", Self::Headers),
        ("topic", Self::Topic),
        ("destination", Self::Destination),
        ("partition", Self::Partition),
        ("offset", Self::Offset),
        ("timestamp", Self::Timestamp),
        ("item", Self::Item),
        ("current", Self::Current),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMED.into_iter().find(|(known, _)| *known == name).map(|(_, variable)| variable)
    }
}
