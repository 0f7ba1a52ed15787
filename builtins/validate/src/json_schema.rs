//! Compiles JSON Schemas, and says which of their rules a value breaks without showing the value.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use jsonschema::{Draft, Retrieve, Uri, ValidationError, Validator};
use serde_json::{Number, Value};
use wasm_router_sdk::codec::{Codec, Data, Format, Schema};
use wasm_router_sdk::{Context, Result, anyhow, bail, schemas};

pub struct Contract(Validator);

/// All that a `$ref` can reach, by the names that the registry or the config gives them.
struct References(Vec<(String, Value)>);

impl Retrieve for References {
    /// A relative name has been resolved against the `$id` of the schema that holds it.
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let is_it = |name: &str| {
            let before = uri.as_str().strip_suffix(name.trim_start_matches(['.', '/']));
            before.is_some_and(|before| before.is_empty() || before.ends_with('/'))
        };
        let found = self.0.iter().filter(|(name, _)| is_it(name)).max_by_key(|(name, _)| name.len());
        Ok(found.ok_or("it is not among the schema's references, and nothing else is fetched")?.1.clone())
    }
}

impl Contract {
    /// Each schema is JSON text, or is written out in the config.
    pub fn from_config(schema: &Value, references: &BTreeMap<String, Value>) -> Result<Self> {
        const HELP: &str = "help: give a JSON Schema, as in `${file:order.schema.json}`, and under `references` those that it refers to";
        let read = |key: &str, schema: &Value| match schema {
            Value::String(text) => parse(text).map_err(|error| anyhow!("{key}: {error:#}\n{HELP}")),
            written => Ok(written.clone()),
        };
        let references =
            references.iter().map(|(name, it)| Ok((name.clone(), read(&format!("references.{name}"), it)?)));
        let (schema, references) = (read("schema", schema)?, References(references.collect::<Result<_>>()?));
        Self::compile(&schema, references, Draft::Draft202012).map_err(|error| anyhow!("schema: {error:#}\n{HELP}"))
    }

    fn from_registry(schema: &schemas::Schema) -> Result<Self> {
        let references = schema.references.iter().map(|(name, text)| Ok((name.clone(), parse(text)?)));
        Self::compile(&parse(&schema.text)?, References(references.collect::<Result<_>>()?), Draft::Draft7)
    }

    fn compile(schema: &Value, references: References, default: Draft) -> Result<Self> {
        let options = jsonschema::options().with_retriever(references);
        let options = if schema.get("$schema").is_some() { options } else { options.with_draft(default) };
        options
            .build(schema)
            .map(Self)
            .map_err(|error| anyhow!("at `{}`, {}", place(&error), error.masked_with("this")))
    }

    pub fn check(&self, data: &Data<'_>) -> Result<()> {
        let value = to_value(data)?;
        let Err(error) = self.0.validate(&value) else { return Ok(()) };
        let (rule, rule_path) = (error.kind().keyword(), error.schema_path());
        bail!("`{}` breaks the rule `{rule}` at `#{rule_path}`: {}", place(&error), error.masked_with("it"))
    }
}

fn place<'e>(error: &'e ValidationError<'_>) -> &'e str {
    Some(error.instance_path().as_str()).filter(|path| !path.is_empty()).unwrap_or("/")
}

fn parse(text: &str) -> Result<Value> {
    to_value(&Codec::new(Format::Json).decode(text.as_bytes())?.data)
}

fn to_value(data: &Data<'_>) -> Result<Value> {
    Ok(match data.plain() {
        Data::Text(text) => Value::from(&**text),
        Data::Number(number) if let Ok(number) = number.as_str().parse::<Number>() => number.into(),
        Data::List(items) => items.iter().map(to_value).collect::<Result<_>>()?,
        Data::Map(entries) => {
            entries.iter().map(|(name, data)| Ok((name.to_string(), to_value(data)?))).collect::<Result<_>>()?
        }
        other => serde_json::from_slice(&other.to_json()).ok().context("a number is too large to be checked")?,
    })
}

/// Those that records name, each compiled once. The schema is held, so that no other gets its address.
#[derive(Default)]
pub struct OwnContracts(HashMap<usize, (Arc<Schema>, Result<Rc<Contract>>)>);

impl OwnContracts {
    /// `None` for Avro and Protobuf, which a value that has been read is known to fit.
    pub fn get(&mut self, schema: &Arc<Schema>) -> Result<Option<Rc<Contract>>> {
        const MOST: usize = 100;
        let (Schema::Json(source), address) = (&**schema, Arc::as_ptr(schema).addr()) else { return Ok(None) };
        if self.0.len() >= MOST && !self.0.contains_key(&address) {
            self.0.clear();
        }
        let (_, contract) =
            self.0.entry(address).or_insert_with(|| (Arc::clone(schema), Contract::from_registry(source).map(Rc::new)));
        contract
            .as_ref()
            .map(|contract| Some(Rc::clone(contract)))
            .map_err(|error| anyhow!("its schema, with the id {}, cannot be used: {error:#}", source.id))
    }
}
