//! Parses Avro schemas as Java's library does for a registry: without checking names or defaults.
//!
//! apache-avro refuses many schemas that registries hold, so it cannot serve.

use std::collections::HashMap;
use std::sync::Arc;

use super::logical::Time;
use super::{Data, TimeUnit, TypeName, json};
use crate::{Context, Result, bail};

/// An index into [`Types`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TypeId(usize);

pub struct Type {
    /// The full name of a named type, and else that of its logical or its plain type.
    pub name: TypeName,
    pub aliases: Vec<String>,
    pub shape: Shape,
}

pub enum Shape {
    Null,
    Boolean,
    Integer {
        is_long: bool,
        time: Option<Time>,
    },
    Float,
    Double,
    String {
        is_uuid: bool,
    },
    /// `bytes`, or with a size `fixed`.
    Binary {
        size: Option<usize>,
        meaning: Meaning,
    },
    Enum(Vec<String>),
    Record(Vec<Field>),
    Array(TypeId),
    Map(TypeId),
    Union(Union),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Bytes,
    Uuid,
    Decimal { precision: u32, scale: u32 },
}

pub struct Field {
    pub name: String,
    pub kind: TypeId,
    pub default: Option<Data<'static>>,
}

pub struct Union {
    pub branches: Vec<TypeId>,
    /// The branches' names, if more than one is not null.
    pub names: Option<Arc<[Arc<str>]>>,
}

/// Every type of a schema and of its references.
pub struct Types {
    types: Vec<Type>,
    pub root: TypeId,
}

impl std::ops::Index<TypeId> for Types {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types[id.0]
    }
}

impl Type {
    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Null)
    }

    pub fn is_named(&self) -> bool {
        matches!(self.shape, Shape::Record(_) | Shape::Enum(_) | Shape::Binary { size: Some(_), .. })
    }
}

/// A schema's text as strict JSON. Java allows comments in it.
pub fn without_comments(text: &str) -> Result<String> {
    let mut text = text.to_owned();
    json_strip_comments::strip(&mut text)?;
    Ok(text)
}

/// Whether the values of the type that this JSON gives are read as dates or times.
pub fn is_time(text: &str) -> bool {
    Types::parse([text].into_iter())
        .is_ok_and(|types| matches!(types[types.root].shape, Shape::Integer { time: Some(_), .. }))
}

impl Types {
    /// The last text is the schema, and the others define what it refers to.
    pub fn parse<'t>(texts: impl Iterator<Item = &'t str>) -> Result<Self> {
        let texts = texts.map(without_comments).collect::<Result<Vec<_>>>()?;
        let schemas = texts.iter().map(|text| json::decode(text.as_bytes(), None)).collect::<Result<Vec<_>, _>>()?;
        let mut parser = Parser::default();
        // A name can be used before it is defined, so all are found first.
        for schema in &schemas {
            parser.declare(schema, "");
        }
        let roots = schemas.iter().map(|schema| parser.parse(schema, "")).collect::<Result<Vec<_>>>()?;
        Ok(Self { types: parser.types, root: *roots.last().context("it is empty")? })
    }
}

#[derive(Default)]
struct Parser {
    types: Vec<Type>,
    named: HashMap<String, TypeId>,
}

fn count(schema: &Data<'_>, key: &str) -> Option<u32> {
    str::from_utf8(&schema.field(key)?.to_bytes()).ok()?.parse().ok()
}

fn list<'d, 'a>(schema: &'d Data<'a>, key: &str) -> Option<&'d [Data<'a>]> {
    if let Data::List(items) = schema.field(key)? { Some(items) } else { None }
}

fn texts(items: &[Data<'_>]) -> Vec<String> {
    items.iter().map(|item| String::from_utf8_lossy(&item.to_bytes()).into_owned()).collect()
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.strip_prefix('.').unwrap_or(name).to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

fn namespace_of(full_name: &str) -> &str {
    full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace)
}

fn defined_name(schema: &Data<'_>, namespace: &str) -> Option<String> {
    let is_definition = matches!(schema.text_field("type")?, "record" | "error" | "enum" | "fixed");
    let name = schema.text_field("name").filter(|_| is_definition)?;
    Some(full_name(name, schema.text_field("namespace").unwrap_or(namespace)))
}

impl Parser {
    fn add(&mut self, name: &str, shape: Shape) -> TypeId {
        self.types.push(Type { name: name.into(), aliases: Vec::new(), shape });
        TypeId(self.types.len() - 1)
    }

    fn declare(&mut self, schema: &Data<'_>, namespace: &str) {
        let name = defined_name(schema, namespace);
        if let Some(name) = name.as_ref().filter(|name| !self.named.contains_key(*name)) {
            let id = self.add(name, Shape::Record(Vec::new()));
            self.named.insert(name.clone(), id);
        }
        let inner: Vec<_> = match (schema, schema.text_field("type")) {
            (Data::List(branches), _) => branches.iter().collect(),
            (_, Some("record" | "error")) => {
                list(schema, "fields").into_iter().flatten().filter_map(|field| field.field("type")).collect()
            }
            (_, Some("array")) => Vec::from_iter(schema.field("items")),
            (_, Some("map")) => Vec::from_iter(schema.field("values")),
            _ => Vec::from_iter(schema.field("type")),
        };
        for inner in inner {
            self.declare(inner, name.as_deref().map_or(namespace, namespace_of));
        }
    }

    fn parse(&mut self, schema: &Data<'_>, namespace: &str) -> Result<TypeId> {
        if let Some(name) = defined_name(schema, namespace) {
            return self.define(schema, &name).with_context(|| format!("in `{name}`"));
        }
        let name = match (schema, schema.field("type")) {
            (Data::List(branches), _) => return self.union(branches, namespace),
            (Data::Text(name), _) | (_, Some(Data::Text(name))) => &**name,
            (_, Some(inner)) => return self.parse(inner, namespace),
            _ => bail!("{} names no type", schema.kind()),
        };
        let shape = match (name, schema.field("items"), schema.field("values")) {
            ("array", Some(items), _) => Shape::Array(self.parse(items, namespace)?),
            ("map", _, Some(values)) => Shape::Map(self.parse(values, namespace)?),
            _ if let Some((name, shape)) = primitive(name, schema) => return Ok(self.add(name, shape)),
            _ => {
                let found = self.named.get(&full_name(name, namespace)).or_else(|| self.named.get(name));
                return found.copied().with_context(|| format!("it does not define the type `{name}`"));
            }
        };
        Ok(self.add(name, shape))
    }

    fn union(&mut self, branches: &[Data<'_>], namespace: &str) -> Result<TypeId> {
        let branches = branches.iter().map(|branch| self.parse(branch, namespace)).collect::<Result<Vec<_>>>()?;
        let types = || branches.iter().map(|branch| &self.types[branch.0]);
        let is_choice = types().filter(|branch| !branch.is_null()).count() > 1;
        let names = is_choice.then(|| types().map(|branch| Arc::clone(&branch.name.own)).collect());
        Ok(self.add("union", Shape::Union(Union { branches, names })))
    }

    fn define(&mut self, schema: &Data<'_>, name: &str) -> Result<TypeId> {
        let namespace = namespace_of(name);
        let shape = match schema.text_field("type") {
            Some("enum") => Shape::Enum(texts(list(schema, "symbols").context("it has no `symbols`")?)),
            Some("fixed") => binary(schema, Some(count(schema, "size").context("it has no `size`")? as usize)),
            _ => {
                let fields = list(schema, "fields").context("it has no `fields`")?;
                Shape::Record(fields.iter().map(|field| self.field(field, namespace)).collect::<Result<_>>()?)
            }
        };
        let id = *self.named.get(name).context("it stands where no type can")?;
        let aliases = texts(list(schema, "aliases").unwrap_or_default());
        self.types[id.0].aliases = aliases.iter().map(|alias| full_name(alias, namespace)).collect();
        self.types[id.0].shape = shape;
        Ok(id)
    }

    fn field(&mut self, field: &Data<'_>, namespace: &str) -> Result<Field> {
        let name = field.text_field("name").context("a field has no name")?;
        let kind = field.field("type").with_context(|| format!("the field `{name}` has no type"))?;
        let default = field.field("default").cloned().map(Data::into_owned);
        Ok(Field { name: name.to_owned(), kind: self.parse(kind, namespace)?, default })
    }
}

/// A logical type that is unknown, or does not suit its type, is ignored.
fn primitive<'d>(name: &'d str, schema: &'d Data<'_>) -> Option<(&'d str, Shape)> {
    use TimeUnit::{Days, Microseconds, Milliseconds, Nanoseconds};
    let logical = schema.text_field("logicalType").unwrap_or_default();
    let time = match (name, logical) {
        ("int", "date") => Some(Time::Since1970(Days)),
        ("int", "time-millis") => Some(Time::OfDay(Milliseconds)),
        ("long", "time-micros") => Some(Time::OfDay(Microseconds)),
        ("long", "timestamp-millis" | "local-timestamp-millis") => Some(Time::Since1970(Milliseconds)),
        ("long", "timestamp-micros" | "local-timestamp-micros") => Some(Time::Since1970(Microseconds)),
        ("long", "timestamp-nanos" | "local-timestamp-nanos") => Some(Time::Since1970(Nanoseconds)),
        _ => None,
    };
    let is_logical_time = time.is_some();
    // Kafka Connect's converter has no logical type for Debezium's times, and gives their names instead.
    let time = time.or_else(|| Time::of_connect_name(schema.text_field("connect.name")?));
    let shape = match name {
        "null" => Shape::Null,
        "boolean" => Shape::Boolean,
        "int" | "long" => Shape::Integer { is_long: name == "long", time },
        "float" => Shape::Float,
        "double" => Shape::Double,
        "string" => Shape::String { is_uuid: logical == "uuid" },
        "bytes" => binary(schema, None),
        _ => return None,
    };
    let is_logical = is_logical_time
        || matches!(shape, Shape::String { is_uuid: true } | Shape::Binary { meaning: Meaning::Decimal { .. }, .. });
    Some((if is_logical { logical } else { name }, shape))
}

fn binary(schema: &Data<'_>, size: Option<usize>) -> Shape {
    let meaning =
        match (schema.text_field("logicalType"), count(schema, "precision"), count(schema, "scale").unwrap_or(0)) {
            (Some("decimal"), Some(precision @ 1..), scale) if scale <= precision => {
                Meaning::Decimal { precision, scale }
            }
            (Some("uuid"), ..) if size == Some(16) => Meaning::Uuid,
            _ => Meaning::Bytes,
        };
    Shape::Binary { size, meaning }
}
