//! A Connect schema. What the router has no use for, such as a `doc`, is kept to be written again.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use crate::codec::data::Entries;
use crate::codec::logical::Time;
use crate::codec::{Data, TypeName};
use crate::{Context, Result, bail};

pub const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";
const VARIABLE_SCALE_DECIMAL: &str = "io.debezium.data.VariableScaleDecimal";

pub struct Type {
    pub shape: Shape,
    /// As they were given, with null in the place of the types inside it.
    properties: Entries<'static>,
    name: Arc<str>,
    text: OnceLock<Vec<u8>>,
    with_text_times: OnceLock<Option<Arc<Self>>>,
    required: OnceLock<Arc<Self>>,
}

#[derive(Clone)]
pub enum Shape {
    Boolean,
    Integer {
        bits: u32,
        time: Option<Time>,
    },
    Float,
    Double,
    String,
    Bytes,
    Decimal {
        scale: i64,
        precision: Option<u32>,
    },
    /// Debezium's struct of a scale and the unscaled bytes.
    VariableScaleDecimal(Fields),
    Struct(Fields),
    Array(Arc<Type>),
    /// With keys that are no strings, it is written as a list of pairs.
    Map {
        keys: Arc<Type>,
        values: Arc<Type>,
    },
}

#[derive(Clone, Default)]
pub struct Fields {
    pub all: Vec<(String, Arc<Type>)>,
    positions: HashMap<String, usize>,
}

impl Fields {
    pub fn new(all: Vec<(String, Arc<Type>)>) -> Self {
        Self { positions: all.iter().map(|(name, _)| name.clone()).zip(0..).collect(), all }
    }

    /// It is most often at `position`, since a payload has its fields in the schema's order.
    pub fn get(&self, name: &str, position: usize) -> Option<&Arc<Type>> {
        let usual = self.all.get(position).filter(|(known, _)| known == name);
        usual.or_else(|| Some(&self.all[*self.positions.get(name)?])).map(|(_, kind)| kind)
    }
}

impl Type {
    pub fn is_named_by(json: &Data<'_>) -> bool {
        const TYPES: [&str; 12] = [
            "boolean", "int8", "int16", "int32", "int64", "float", "double", "bytes", "string", "array", "map",
            "struct",
        ];
        json.text_field("type").is_some_and(|name| TYPES.contains(&name))
    }

    pub fn new(shape: Shape, properties: Entries<'static>) -> Arc<Self> {
        let name =
            properties.iter().find(|(key, _)| key == "name").map(|(_, name)| name.to_bytes()).unwrap_or_default();
        Arc::new(Self {
            name: String::from_utf8_lossy(&name).into(),
            shape,
            properties,
            text: OnceLock::new(),
            with_text_times: OnceLock::new(),
            required: OnceLock::new(),
        })
    }

    pub fn parse(mut json: Data<'static>) -> Result<Arc<Self>> {
        let (kind, name) = (
            json.text_field("type").unwrap_or_default().to_owned(),
            json.text_field("name").unwrap_or_default().to_owned(),
        );
        let parameter =
            |name| str::from_utf8(&json.field("parameters")?.field(name)?.to_bytes()).ok()?.parse::<i32>().ok();
        let (scale, precision) = (parameter("scale"), parameter("connect.decimal.precision"));
        let Data::Map(properties) = &mut json else { bail!("{} names no type", json.kind()) };
        let mut take = |key: &str| {
            let found = properties.iter_mut().find(|(known, _)| known == key);
            found.map(|(_, data)| std::mem::replace(data, Data::Null)).with_context(|| format!("it has no `{key}`"))
        };
        let shape = match kind.as_str() {
            "boolean" => Shape::Boolean,
            "int8" | "int16" | "int32" | "int64" => {
                Shape::Integer { bits: kind["int".len()..].parse()?, time: Time::of_connect_name(&name) }
            }
            "float" => Shape::Float,
            "double" => Shape::Double,
            "string" => Shape::String,
            "bytes" if name == DECIMAL => Shape::Decimal {
                scale: scale.context("a decimal has no `scale`")?.into(),
                precision: precision.and_then(|precision| precision.try_into().ok()),
            },
            "bytes" => Shape::Bytes,
            "array" => Shape::Array(Self::parse(take("items")?)?),
            "map" => Shape::Map { keys: Self::parse(take("keys")?)?, values: Self::parse(take("values")?)? },
            "struct" => {
                let Data::List(fields) = take("fields")? else { bail!("its `fields` are no list") };
                let fields = Fields::new(fields.into_iter().map(Self::parse_field).collect::<Result<_>>()?);
                if name == VARIABLE_SCALE_DECIMAL { Shape::VariableScaleDecimal(fields) } else { Shape::Struct(fields) }
            }
            _ => bail!("it has a type that Connect does not"),
        };
        properties.retain(|(key, _)| key != "field");
        Ok(Self::new(shape, std::mem::take(properties)))
    }

    fn parse_field(json: Data<'static>) -> Result<(String, Arc<Self>)> {
        let name = json.text_field("field").context("a field has no name")?.to_owned();
        let kind = Self::parse(json).with_context(|| format!("in `{name}`"))?;
        Ok((name, kind))
    }

    pub fn property(&self, key: &str) -> Option<&Data<'static>> {
        self.properties.iter().find(|(known, _)| known == key).map(|(_, data)| data)
    }

    pub fn is_optional(&self) -> bool {
        self.property("optional") == Some(&Data::Bool(true))
    }

    pub fn is_decimal(&self) -> bool {
        matches!(self.shape, Shape::Decimal { .. } | Shape::VariableScaleDecimal(_))
    }

    /// So that data of this type still has it when it has been moved.
    pub fn as_name(self: &Arc<Self>) -> TypeName {
        TypeName { own: Arc::clone(&self.name), union: None, definition: Some(Arc::clone(self) as _) }
    }

    pub fn of(name: &TypeName) -> Option<Arc<Self>> {
        Arc::clone(name.definition.as_ref()?).downcast().ok()
    }

    /// With `string` in the place of each date and time. `None` if it has none.
    pub fn with_text_times(&self) -> Option<&Arc<Self>> {
        let or_same = |kind: &Arc<Self>| Arc::clone(kind.with_text_times().unwrap_or(kind));
        let derive = || {
            let shape = match &self.shape {
                Shape::Integer { time: Some(_), .. } => {
                    let properties =
                        vec![("type".into(), "string".into()), ("optional".into(), Data::Bool(self.is_optional()))];
                    return Some(Self::new(Shape::String, properties));
                }
                Shape::Struct(fields) if fields.all.iter().any(|(_, kind)| kind.with_text_times().is_some()) => {
                    Shape::Struct(Fields::new(
                        fields.all.iter().map(|(name, kind)| (name.clone(), or_same(kind))).collect(),
                    ))
                }
                Shape::Array(items) => Shape::Array(Arc::clone(items.with_text_times()?)),
                Shape::Map { keys, values } => {
                    Shape::Map { keys: Arc::clone(keys), values: Arc::clone(values.with_text_times()?) }
                }
                _ => return None,
            };
            Some(self.changed(shape, self.is_optional()))
        };
        self.with_text_times.get_or_init(derive).as_ref()
    }

    pub fn required(&self) -> Arc<Self> {
        Arc::clone(self.required.get_or_init(|| self.changed(self.shape.clone(), false)))
    }

    /// It loses its default, which may no longer be of the type.
    pub fn changed(&self, shape: Shape, is_optional: bool) -> Arc<Self> {
        let mut properties = self.properties.clone();
        properties.retain(|(key, _)| key != "default" && key != "optional");
        properties.push(("optional".into(), Data::Bool(is_optional)));
        Self::new(shape, properties)
    }

    pub fn text(&self) -> &[u8] {
        self.text.get_or_init(|| Data::Map(self.entries()).to_json())
    }

    fn entries(&self) -> Entries<'_> {
        let entries = self.properties.iter().map(|(key, data)| {
            let data = match (&**key, &self.shape) {
                ("items", Shape::Array(inner))
                | ("keys", Shape::Map { keys: inner, .. })
                | ("values", Shape::Map { values: inner, .. }) => Data::Map(inner.entries()),
                ("fields", Shape::Struct(fields) | Shape::VariableScaleDecimal(fields)) => {
                    let fields = fields.all.iter().map(|(name, kind)| {
                        let mut entries = kind.entries();
                        entries.push(("field".into(), name.as_str().into()));
                        Data::Map(entries)
                    });
                    Data::List(fields.collect())
                }
                _ => data.clone(),
            };
            (key.clone(), data)
        });
        entries.collect()
    }
}
