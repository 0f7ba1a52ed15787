//! Derives a Protobuf message for a key.

use std::collections::BTreeSet;

use wasm_router_sdk::codec::protobuf::{Kind, Label, Schema};
use wasm_router_sdk::{Context, Result, bail, ensure};

use crate::NamedField;

/// An enum becomes its name, since its definition is in a file that the key's schema cannot refer to.
pub fn key(schema: &Schema, message: &str, fields: &[NamedField], package: &str, name: &str) -> Result<String> {
    let (mut imports, mut lines) = (BTreeSet::new(), String::new());
    for (number, NamedField { name, path }) in (1..).zip(fields) {
        let field =
            schema.field(message, path.parts()).with_context(|| format!("`{message}` has no field `{path}`"))?;
        ensure!(
            !field.label.is_repeated(),
            "a Protobuf key cannot hold `{path}`, which is repeated; use `key_format: json`"
        );
        let presence = if field.label == Label::Implicit { "" } else { "optional " };
        let kind = match field.kind {
            Kind::Message(index) | Kind::Group(index) => {
                let kind = schema.message_name(index);
                let Some(file) = file_of(kind) else {
                    bail!("a Protobuf key cannot hold `{path}`, which is a message; list its fields instead")
                };
                imports.insert(format!("import \"{file}.proto\";\n"));
                format!(".{kind}")
            }
            other => format!("{presence}{}", other.scalar_name().as_deref().unwrap_or("string")),
        };
        lines.push_str(&format!("  {kind} {name} = {number};\n"));
    }
    let package = if package.is_empty() { String::new() } else { format!("package {package};\n") };
    Ok(format!("syntax = \"proto3\";\n{package}{}\nmessage {name} {{\n{lines}}}\n", String::from_iter(imports)))
}

/// Of the types that stand for one plain value, and that every registry knows.
fn file_of(kind: &str) -> Option<&'static str> {
    match kind.strip_prefix("google.protobuf.") {
        Some("Timestamp") => Some("google/protobuf/timestamp"),
        Some("Duration") => Some("google/protobuf/duration"),
        Some(name) if name.ends_with("Value") && !matches!(name, "Value" | "ListValue") => {
            Some("google/protobuf/wrappers")
        }
        _ => (kind == "confluent.type.Decimal").then_some("confluent/type/decimal"),
    }
}
