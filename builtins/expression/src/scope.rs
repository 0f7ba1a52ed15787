//! The record that expressions see. Its value is parsed when one first reads it, and only once.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::OnceLock;

use wasm_router_sdk::codec::{Codec, Data, Decoded, Format};
use wasm_router_sdk::{Field, Record, Result, anyhow};

use crate::analysis::Analysis;

/// How a module reads values: in which format, and which top-level fields.
pub struct Values {
    codec: Codec,
    /// `None` is all of them.
    fields: Option<Vec<String>>,
    needs_tree: bool,
}

impl Values {
    pub fn new(format: Format) -> Self {
        Self { codec: Codec::keeping_types(format), fields: Some(Vec::new()), needs_tree: format != Format::Json }
    }

    pub fn read_every_field(&mut self) {
        self.fields = None;
    }

    pub fn codec(&self) -> &Codec {
        &self.codec
    }

    #[inline]
    pub fn scope<'a>(&'a self, record: &'a Record<'a>) -> Scope<'a> {
        let value = LazyValue { values: self, bytes: record.value(), decoded: OnceLock::new() };
        Scope { record, value, only_field: Cell::new(None), watching: OnceCell::new() }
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

pub struct Scope<'a> {
    pub(crate) record: &'a Record<'a>,
    pub(crate) value: LazyValue<'a>,
    only_field: Cell<Option<Field<'a>>>,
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
    values: &'a Values,
    bytes: Option<&'a [u8]>,
    decoded: OnceLock<Result<Decoded<'a>>>,
}

impl<'a> LazyValue<'a> {
    #[inline(always)]
    pub(crate) fn get(&self) -> Result<&Decoded<'a>> {
        let Values { codec, fields, .. } = self.values;
        let decoded = self.decoded.get_or_init(|| match (self.bytes, fields) {
            (None, _) => Ok(Data::Null.into()),
            (Some(bytes), Some(fields)) => codec.decode_some(bytes, fields),
            (Some(bytes), None) => codec.decode(bytes),
        });
        decoded.as_ref().map_err(|error| anyhow!("{error:#}"))
    }
}

impl<'a> Scope<'a> {
    /// A tombstone's is null.
    #[inline]
    pub fn value(&self) -> Result<&Decoded<'a>> {
        self.value.get()
    }

    /// The value, if an expression has needed it.
    pub(crate) fn decoded_value(&self) -> Option<&Decoded<'a>> {
        self.value.decoded.get()?.as_ref().ok()
    }

    /// The value if a condition has read it, with the names that no expression has too, unless it is large.
    pub(crate) fn value_with_names(&self) -> Option<&Data<'a>> {
        const LARGE: usize = 64 << 10;
        let is_read = self.decoded_value().is_some() || self.only_field.get().is_some();
        let (bytes, values) = (self.value.bytes.filter(|_| is_read)?, self.value.values);
        if values.fields.is_none() || values.codec.format() != Format::Json || bytes.len() > LARGE {
            return Some(&self.value().ok()?.data);
        }
        self.watching().whole.get_or_init(|| Some(values.codec.decode(bytes).ok()?.data)).as_ref()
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
        if let Values { fields: Some(names), needs_tree: false, .. } = self.value.values
            && let ([name], Some([b'{', ..]), None) = (&names[..], self.value.bytes, self.only_field.get())
        {
            self.only_field.set(self.record.field_at(&[name]).ok());
        }
        self.only_field.get()
    }

    pub(crate) fn codec(&self) -> &Codec {
        self.value.values.codec()
    }

    /// Any variable that is not `value`, `headers` or one of the `Locals`.
    pub(crate) fn scalar(&self, variable: Variable) -> Data<'a> {
        let record = self.record;
        match variable {
            Variable::Key => record.key().map_or(Data::Null, text_or_bytes),
            Variable::Topic => record.topic().into(),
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
    Partition,
    Offset,
    Timestamp,
    Item,
    Current,
}

impl Variable {
    pub(crate) const NAMED: [(&str, Self); 9] = [
        ("value", Self::Value),
        ("key", Self::Key),
        ("headers", Self::Headers),
        ("topic", Self::Topic),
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
