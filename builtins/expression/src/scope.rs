//! The record that expressions see. Its value is parsed when one first reads it, and only once.

use std::cell::Cell;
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
        Self { codec: Codec::new(format), fields: Some(Vec::new()), needs_tree: format != Format::Json }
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
        Scope { record, value, only_field: Cell::new(None) }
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

    /// Any variable that is not `value`, `headers` or `item`.
    pub(crate) fn scalar(&self, variable: Variable) -> Data<'a> {
        let record = self.record;
        match variable {
            Variable::Key => record.key().map_or(Data::Null, text_or_bytes),
            Variable::Topic => record.topic().into(),
            Variable::Partition => i64::from(record.partition()).into(),
            Variable::Offset => record.offset().into(),
            Variable::Timestamp => record.timestamp().map_or(Data::Null, Data::from),
            Variable::Value | Variable::Headers | Variable::Item => Data::Null,
        }
    }

    pub(crate) fn header(&self, name: &str) -> Option<Data<'a>> {
        let last = self.record.headers().filter(|header| header.name == name).last();
        last.map(|header| header_text(header.value))
    }

    pub(crate) fn headers(&self) -> Data<'a> {
        Data::map(self.record.headers().map(|header| (header.name.into(), header_text(header.value))).collect())
    }
}

fn text_or_bytes(bytes: &[u8]) -> Data<'_> {
    str::from_utf8(bytes).map_or(Data::Bytes(bytes.into()), Data::from)
}

fn header_text(value: Option<&[u8]>) -> Data<'_> {
    value.map_or(Data::Null, |bytes| Data::Text(String::from_utf8_lossy(bytes)))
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
}

impl Variable {
    pub(crate) const NAMED: [(&str, Self); 8] = [
        ("value", Self::Value),
        ("key", Self::Key),
        ("headers", Self::Headers),
        ("topic", Self::Topic),
        ("partition", Self::Partition),
        ("offset", Self::Offset),
        ("timestamp", Self::Timestamp),
        ("item", Self::Item),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMED.into_iter().find(|(known, _)| *known == name).map(|(_, variable)| variable)
    }
}
