//! Derives JSON Schemas. It follows `properties` and a `$ref` within the schema, and no other keyword.

use serde_json::{Map, Value, json};
use wasm_router_sdk::schemas::Schema;
use wasm_router_sdk::{Context, Result, ensure};

use crate::NamedField;

fn parse(schema: &Schema) -> Result<Value> {
    serde_json::from_str(&schema.text).context("its JSON Schema is not JSON")
}

/// The JSON Pointer of the schema that describes the field at `path`.
fn pointer_to(root: &Value, path: &[String]) -> String {
    const MOST_HOPS: usize = 16;
    let follow = |start: String| {
        let next = |pointer: &String| Some(root.pointer(pointer)?["$ref"].as_str()?.strip_prefix('#')?.to_owned());
        std::iter::successors(Some(start), next).take(MOST_HOPS).last().unwrap_or_default()
    };
    let step =
        |parent, name: &String| follow(format!("{parent}/properties/{}", name.replace('~', "~0").replace('/', "~1")));
    path.iter().fold(follow(String::new()), step)
}

/// Each field has the `type` that the source gives it. With other fields beside it, it can be null too.
pub fn key(schema: &Schema, fields: &[NamedField], title: &str) -> Result<String> {
    let root = parse(schema)?;
    let properties = fields.iter().map(|NamedField { name, path }| {
        let property = match root.pointer(&pointer_to(&root, path.parts())).map(|own| &own["type"]) {
            Some(Value::String(kind)) if fields.len() == 1 => json!({"type": kind}),
            Some(Value::String(kind)) if kind != "null" => json!({"type": [kind, "null"]}),
            _ => json!({}),
        };
        (name.clone(), property)
    });
    let properties: Map<_, _> = properties.collect();
    Ok(json!({"title": title, "type": "object", "properties": properties, "additionalProperties": false}).to_string())
}

/// The fields are no longer required.
pub fn without(schema: &Schema, removed: &[&[String]]) -> Result<String> {
    ensure!(
        schema.references.is_empty(),
        "a JSON Schema with references cannot be registered without the key's fields; turn `remove_from_value` off"
    );
    let mut root = parse(schema)?;
    for (name, parent) in removed.iter().filter_map(|path| path.split_last()) {
        let pointer = format!("{}/required", pointer_to(&root, parent));
        if let Some(Value::Array(required)) = root.pointer_mut(&pointer) {
            required.retain(|known| known != name);
        }
    }
    Ok(root.to_string())
}
