//! The JSON Schema of the config, for editors. It is generated from the types that read the config.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::file::File;

pub fn json_schema() -> String {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<File>().to_value();
    loosen(&mut schema);
    schema["title"] = "wasm-router config".into();
    format!("{schema:#}\n")
}

/// Describes what the router's own reader accepts, beyond what serde would.
fn loosen(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.shift_remove("format");
    fields.shift_remove("default");
    // An optional key may be left out, but not left empty.
    for list in ["type", "enum"] {
        if let Some(Value::Array(choices)) = fields.get_mut(list) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    if let Some(Value::Array(kinds)) =
        fields.get("type").cloned().filter(|kinds| kinds.as_array().is_some_and(|kinds| kinds.len() == 1))
    {
        fields["type"] = kinds[0].clone();
    }
    if let Some(Value::Object(properties)) = fields.get_mut("properties") {
        for part in properties.values_mut() {
            loosen(part);
        }
        if let Some(tls) = properties.get_mut("tls") {
            *tls = json!({"anyOf": [tls.take(), {"type": "boolean"}, {"type": "string", "pattern": "\\$\\{"}]});
        }
        fields.insert("additionalProperties".to_owned(), false.into());
    } else if let Some(values) = fields.get_mut("additionalProperties") {
        match values.get("properties") {
            Some(_) => loosen(values),
            None => *values = json!({"type": ["string", "number", "boolean"]}),
        }
    }
    if let Some(part) = fields.get_mut("items") {
        loosen(part);
    }

    let alternative = match fields.get("type").and_then(Value::as_str) {
        Some("array") if fields["items"]["type"] == "string" => json!({"type": "string"}),
        Some("integer" | "boolean") => json!({"type": "string", "pattern": "\\$\\{"}),
        _ if fields.contains_key("enum") => json!({"type": "string", "pattern": "\\$\\{"}),
        _ => return,
    };
    let description = fields.shift_remove("description");
    *schema = json!({"anyOf": [schema.take(), alternative]});
    if let Some(description) = description {
        schema["description"] = description;
    }
}
