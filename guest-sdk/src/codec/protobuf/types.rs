//! Turns `.proto` files into the tables that reading and writing need.
//!
//! Of the options only `packed` and `map_entry` bear on the bytes. So the others are ignored, with the files that
//! define them, and what a registry has accepted is not refused for their sake.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost::Message as _;
use prost_types::field_descriptor_proto::{Label as Declared, Type};
use prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto, UninterpretedOption,
};

use super::bundled;
use super::well_known::WellKnown;
use super::wire::WireType;
use crate::codec::TypeName;
use crate::{Context, Result, anyhow, bail, ensure};

#[derive(Default)]
pub struct Types {
    messages: Vec<Message>,
    pub enums: Vec<Enum>,
    /// Those of the schema's own file.
    pub top_level: Vec<usize>,
    named: HashMap<String, Kind>,
}

pub struct Message {
    pub name: TypeName,
    /// As they are declared.
    pub fields: Vec<Field>,
    /// Each number with its position in `fields`, sorted.
    numbers: Vec<(u32, usize)>,
    positions: HashMap<String, usize>,
    pub oneofs: Vec<String>,
    nested: Vec<usize>,
    /// It is the entry of a `map<…>`, and has no text of its own.
    is_implied: bool,
    is_map_entry: bool,
    /// Where it is in the schema's own file, as Java counts. Empty for a message of another file.
    pub indexes: Vec<usize>,
    pub well_known: Option<WellKnown>,
}

#[non_exhaustive]
pub struct Field {
    pub name: String,
    pub number: u32,
    pub kind: Kind,
    pub label: Label,
    pub oneof: Option<usize>,
    /// That of `kind`, which is looked at for every field of every message.
    pub(super) wire_type: WireType,
}

/// The last three hold the index of their type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Scalar(Type),
    Enum(usize),
    Message(usize),
    Group(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// Its default cannot be told from no value.
    Implicit,
    Optional,
    Required,
    Repeated,
    Packed,
    Map,
}

pub struct Enum {
    pub name: String,
    values: Vec<(String, i32)>,
    names: HashMap<i32, usize>,
    numbers: HashMap<String, i32>,
}

impl Label {
    pub fn is_repeated(self) -> bool {
        matches!(self, Self::Repeated | Self::Packed | Self::Map)
    }
}

impl Kind {
    /// As a `.proto` file spells it.
    pub fn scalar_name(self) -> Option<String> {
        if let Self::Scalar(scalar) = self {
            Some(scalar.as_str_name()["TYPE_".len()..].to_ascii_lowercase())
        } else {
            None
        }
    }

    #[inline(always)]
    pub(super) fn wire_type(self) -> WireType {
        match self {
            Self::Scalar(Type::String | Type::Bytes) | Self::Message(_) => WireType::Counted,
            Self::Scalar(Type::Double | Type::Fixed64 | Type::Sfixed64) => WireType::Fixed64,
            Self::Scalar(Type::Float | Type::Fixed32 | Type::Sfixed32) => WireType::Fixed32,
            Self::Group(_) => WireType::StartGroup,
            Self::Scalar(_) | Self::Enum(_) => WireType::Varint,
        }
    }

    pub(super) fn can_be_packed(self) -> bool {
        !matches!(self.wire_type(), WireType::Counted | WireType::StartGroup)
    }
}

impl Enum {
    /// Of aliases, the first.
    pub(super) fn name_of(&self, number: i32) -> Option<&str> {
        self.names.get(&number).map(|&position| self.values[position].0.as_str())
    }

    pub(super) fn number_of(&self, name: &str) -> Option<i32> {
        self.numbers.get(name).copied()
    }
}

impl Message {
    #[inline(always)]
    pub fn position_of(&self, number: u32) -> Option<usize> {
        // Most messages number their fields from 1, with no gap.
        let usual = self.numbers.get(number.wrapping_sub(1) as usize).filter(|(known, _)| *known == number);
        let search =
            || self.numbers.binary_search_by_key(&number, |(known, _)| *known).ok().map(|at| &self.numbers[at]);
        usual.or_else(search).map(|(_, position)| *position)
    }

    pub fn position_named(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn field_named(&self, name: &str) -> Option<&Field> {
        self.position_named(name).map(|position| &self.fields[position])
    }

    pub fn positions_by_number(&self) -> impl Iterator<Item = usize> {
        self.numbers.iter().map(|(_, position)| *position)
    }
}

impl std::ops::Index<usize> for Types {
    type Output = Message;

    fn index(&self, index: usize) -> &Message {
        &self.messages[index]
    }
}

struct File {
    descriptor: FileDescriptorProto,
    is_text: bool,
}

impl File {
    /// Some clients register a descriptor in base64, and some registries give that back.
    fn parse(name: &str, text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let decoded = BASE64_STANDARD.decode(text).ok().and_then(|bytes| FileDescriptorProto::decode(&bytes[..]).ok());
        let is_text = decoded.is_none();
        let descriptor = decoded.map_or_else(|| protox_parse::parse(name, text), Ok).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow!("at line {}, {error}", before.matches('\n').count() + 1)
        })?;
        ensure!(matches!(descriptor.syntax(), "" | "proto2" | "proto3"), "it uses editions, and not proto2 or proto3");
        Ok(Self { descriptor, is_text })
    }
}

/// A message whose fields wait until every name is known.
struct Declaration<'f> {
    descriptor: &'f DescriptorProto,
    is_proto3: bool,
}

fn option(options: &[UninterpretedOption], name: &str) -> Option<bool> {
    let is_it =
        |option: &&UninterpretedOption| matches!(&option.name[..], [it] if !it.is_extension && it.name_part == name);
    options.iter().find(is_it).map(|option| option.identifier_value() == "true")
}

fn full_name(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") }
}

impl Types {
    pub fn parse<'t>(text: &str, imports: impl Iterator<Item = (&'t str, &'t str)>) -> Result<Self> {
        let mut files = vec![File::parse("", text)?];
        for (name, text) in imports {
            files.push(File::parse(name, text).with_context(|| format!("in `{name}`"))?);
        }
        for (folder, text) in bundled::FOLDERS {
            if files.iter().flat_map(|file| &file.descriptor.dependency).any(|name| name.starts_with(folder)) {
                files.push(File::parse(folder, text)?);
            }
        }

        let (mut types, mut declarations) = (Self::default(), Vec::new());
        for (index, file) in files.iter().enumerate() {
            let FileDescriptorProto { message_type, enum_type, .. } = &file.descriptor;
            let indexes = (index == 0).then_some(&[][..]);
            let declared =
                types.declare(file, file.descriptor.package(), (message_type, enum_type), indexes, &mut declarations);
            if index == 0 {
                types.top_level = declared;
            }
        }
        for (index, declaration) in declarations.iter().enumerate() {
            types.define(index, declaration).with_context(|| format!("in `{}`", types[index].name.as_str()))?;
        }
        Ok(types)
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        if let Kind::Message(index) = self.named.get(name.trim_start_matches('.'))? { Some(*index) } else { None }
    }

    /// Java counts the messages in the text, and Python the entries of maps too. Where both name one, Java's wins.
    pub fn nested_at(&self, parent: usize, position: usize) -> Option<usize> {
        let nested = &self[parent].nested;
        nested.iter().filter(|&&inner| !self[inner].is_implied).nth(position).or(nested.get(position)).copied()
    }

    /// Of two types with one name the first stands, so a file that is given wins over one that is bundled.
    fn declare<'f>(
        &mut self,
        file: &File,
        scope: &str,
        (messages, enums): (&'f [DescriptorProto], &[EnumDescriptorProto]),
        indexes: Option<&[usize]>,
        declarations: &mut Vec<Declaration<'f>>,
    ) -> Vec<usize> {
        for descriptor in enums {
            let name = full_name(scope, descriptor.name());
            let values: Vec<_> =
                descriptor.value.iter().map(|value| (value.name().to_owned(), value.number())).collect();
            let names = values.iter().enumerate().rev().map(|(position, (_, number))| (*number, position)).collect();
            self.named.entry(name.clone()).or_insert(Kind::Enum(self.enums.len()));
            self.enums.push(Enum { name, names, numbers: values.iter().cloned().collect(), values });
        }
        let (mut declared, mut position) = (Vec::new(), 0);
        for descriptor in messages {
            let (index, name, options) =
                (self.messages.len(), full_name(scope, descriptor.name()), descriptor.options.as_ref());
            let is_marked = options.is_some_and(|options| options.map_entry());
            let is_spelt_out = options.and_then(|it| option(&it.uninterpreted_option, "map_entry")) == Some(true);
            let has_two_fields =
                matches!(&descriptor.field[..], [key, value] if (key.number(), value.number()) == (1, 2));
            let is_implied = is_marked && file.is_text;
            let indexes = indexes.filter(|_| !is_implied).map(|outer| [outer, &[position]].concat());
            position += usize::from(!is_implied);
            self.named.entry(name.clone()).or_insert(Kind::Message(index));
            self.messages.push(Message {
                name: name.as_str().into(),
                fields: Vec::new(),
                numbers: Vec::new(),
                positions: HashMap::new(),
                oneofs: descriptor.oneof_decl.iter().map(|oneof| oneof.name().to_owned()).collect(),
                nested: Vec::new(),
                is_implied,
                is_map_entry: (is_marked || is_spelt_out) && has_two_fields,
                indexes: indexes.clone().unwrap_or_default(),
                well_known: WellKnown::named(&name),
            });
            declarations.push(Declaration { descriptor, is_proto3: file.descriptor.syntax() == "proto3" });
            let inner = (&descriptor.nested_type[..], &descriptor.enum_type[..]);
            self.messages[index].nested = self.declare(file, &name, inner, indexes.as_deref(), declarations);
            declared.push(index);
        }
        declared
    }

    fn define(&mut self, index: usize, declaration: &Declaration<'_>) -> Result<()> {
        let fields = declaration.descriptor.field.iter().map(|field| self.field(index, field, declaration.is_proto3));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        let message = &mut self.messages[index];
        message.numbers = fields.iter().map(|field| field.number).zip(0..).collect();
        message.numbers.sort_unstable();
        message.positions = fields.iter().map(|field| field.name.clone()).zip(0..).collect();
        let has_twins =
            message.positions.len() < fields.len() || message.numbers.windows(2).any(|two| two[0].0 == two[1].0);
        ensure!(!has_twins, "two fields have the same name or number");
        message.fields = fields;
        Ok(())
    }

    fn field(&self, parent: usize, field: &FieldDescriptorProto, is_proto3: bool) -> Result<Field> {
        let (name, parent) = (field.name().to_owned(), &self[parent]);
        let kind =
            match (field.type_name.as_deref().map(|name| self.resolve(parent.name.as_str(), name)), field.r#type()) {
                (Some(Some(Kind::Message(index))), Type::Group) => Kind::Group(index),
                (Some(Some(kind)), _) => kind,
                (Some(None), _) | (None, Type::Message | Type::Enum | Type::Group) => {
                    bail!("`{name}` is of the type `{}`, which no file that it is given defines", field.type_name())
                }
                (None, scalar) => Kind::Scalar(scalar),
            };
        let oneof = field.oneof_index.map(|index| index as usize).filter(|&index| index < parent.oneofs.len());
        let packed = field.options.as_ref().and_then(|it| it.packed.or(option(&it.uninterpreted_option, "packed")));
        let label = match (field.label(), kind) {
            (Declared::Repeated, Kind::Message(entry)) if self[entry].is_map_entry => Label::Map,
            (Declared::Repeated, _) if kind.can_be_packed() && packed.unwrap_or(is_proto3) => Label::Packed,
            (Declared::Repeated, _) => Label::Repeated,
            (Declared::Required, _) => Label::Required,
            (_, Kind::Message(_) | Kind::Group(_)) => Label::Optional,
            _ if parent.is_map_entry || (is_proto3 && oneof.is_none() && !field.proto3_optional()) => Label::Implicit,
            _ => Label::Optional,
        };
        let number = u32::try_from(field.number()).ok().filter(|number| (1..1 << 29).contains(number));
        let number = number.with_context(|| format!("`{name}` has no valid number"))?;
        Ok(Field { number, name, kind, label, oneof, wire_type: kind.wire_type() })
    }

    /// From the innermost scope outwards.
    fn resolve(&self, mut scope: &str, name: &str) -> Option<Kind> {
        if let Some(full) = name.strip_prefix('.') {
            return self.named.get(full).copied();
        }
        loop {
            match self.named.get(&full_name(scope, name)) {
                None if !scope.is_empty() => scope = scope.rsplit_once('.').map_or("", |(outer, _)| outer),
                found => return found.copied(),
            }
        }
    }
}
