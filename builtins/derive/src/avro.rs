//! Derives Avro schemas from the source's.
//!
//! It works on the schema's JSON, so that every default, logical type and custom property is kept.
//! A named type must be defined where it is first used, and that place changes when a field moves.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use wasm_router_sdk::codec::avro;
use wasm_router_sdk::schemas::Schema;
use wasm_router_sdk::{Context, Result, ensure};

use crate::{NamedField, split_name};

const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
const COMPLEX: [&str; 6] = ["record", "error", "enum", "fixed", "array", "map"];

/// A schema with its named types taken out, and referred to by their full names.
pub struct Outline {
    root: Value,
    named: HashMap<String, Value>,
    uses: HashMap<String, usize>,
}

fn full_name(name: &str, namespace: &str) -> String {
    let is_full = name.contains('.') || namespace.is_empty();
    if is_full { name.strip_prefix('.').unwrap_or(name).to_owned() } else { format!("{namespace}.{name}") }
}

/// The types directly inside one, each with the name of its field.
fn inner_types(kind: &mut Value) -> Vec<(Option<String>, &mut Value)> {
    // Any other type may have these keys as properties of its own.
    let own = kind["type"].as_str().unwrap_or_default().to_owned();
    let inner = match kind {
        Value::Array(branches) => return branches.iter_mut().map(|branch| (None, branch)).collect(),
        Value::Object(keys) => keys.iter_mut(),
        _ => return Vec::new(),
    };
    let types = inner.flat_map(|(key, value)| match (own.as_str(), key.as_str(), value) {
        ("record" | "error", "fields", Value::Array(fields)) => {
            let typed = fields.iter_mut().map(|field| (field["name"].as_str().map(str::to_owned), &mut field["type"]));
            typed.collect()
        }
        ("array", "items", inner) | ("map", "values", inner) | ("", "type", inner) => vec![(None, inner)],
        _ => Vec::new(),
    });
    types.collect()
}

/// Returns whether the type, or one inside it, was a date or a time.
fn make_times_text(kind: &mut Value) -> bool {
    if matches!(kind["type"].as_str(), Some("int" | "long")) && avro::is_time(&kind.to_string()) {
        *kind = "string".into();
        return true;
    }
    let changed = inner_types(kind).into_iter().filter_map(|(field, inner)| make_times_text(inner).then_some(field));
    let changed: Vec<_> = changed.collect();
    // A default that is a number would no longer be of its field's type.
    for field in
        kind.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
    {
        let is_changed = changed.iter().flatten().any(|name| field.get("name").is_some_and(|own| own == name));
        field.retain(|key, value| !is_changed || key != "default" || value.is_null());
    }
    !changed.is_empty()
}

impl Outline {
    /// The schema has been parsed, so it is known to be valid.
    pub fn of(schema: &Schema) -> Result<Self> {
        let mut outline = Self { root: Value::Null, named: HashMap::new(), uses: HashMap::new() };
        for text in schema.references.iter().map(|(_, text)| text).chain([&schema.text]) {
            let mut root = serde_json::from_str(&avro::without_comments(text)?)?;
            outline.take_out(&mut root, "");
            outline.root = root;
        }
        Ok(outline)
    }

    fn take_out(&mut self, kind: &mut Value, namespace: &str) {
        // `{"type": "Row"}` is another way to write `"Row"`.
        if kind["type"].as_str().is_some_and(|name| !PRIMITIVES.contains(&name) && !COMPLEX.contains(&name)) {
            *kind = kind["type"].take();
        }
        let full = match &*kind {
            Value::String(name) if PRIMITIVES.contains(&name.as_str()) => return,
            // As in Java, a name that is not in the namespace may be in none.
            Value::String(name)
                if self.named.contains_key(name) && !self.named.contains_key(&full_name(name, namespace)) =>
            {
                name.clone()
            }
            Value::String(name) => full_name(name, namespace),
            _ if matches!(kind["type"].as_str(), Some("record" | "error" | "enum" | "fixed")) => {
                let name = kind["name"].as_str().unwrap_or_default();
                let full = full_name(name, kind["namespace"].as_str().unwrap_or(namespace));
                inner_types(kind).into_iter().for_each(|(_, inner)| self.take_out(inner, split_name(&full).0));
                self.named.insert(full.clone(), kind.take());
                full
            }
            _ => return inner_types(kind).into_iter().for_each(|(_, inner)| self.take_out(inner, namespace)),
        };
        *self.uses.entry(full.clone()).or_default() += 1;
        *kind = full.into();
    }

    fn field(&self, kind: &Value, name: &str) -> Option<&Value> {
        match kind {
            Value::Array(branches) => branches.iter().find_map(|branch| self.field(branch, name)),
            _ => self.named.get(kind.as_str()?)?["fields"].as_array()?.iter().find(|field| field["name"] == name),
        }
    }

    pub fn key(&self, fields: &[NamedField], name: Option<&str>, namespace: Option<&str>) -> Result<String> {
        let (own_namespace, own_name) = split_name(self.root.as_str().unwrap_or_default());
        let name = name.map_or(format!("{own_name}Key"), str::to_owned);
        let full = full_name(&name, namespace.unwrap_or(own_namespace));
        ensure!(
            !self.named.contains_key(&full),
            "the Avro schema has a type `{full}` already; give the key another `name`"
        );
        let fields = fields.iter().map(|field| self.moved(field));
        let mut key = json!({"type": "record", "name": "", "fields": fields.collect::<Result<Vec<_>>>()?});
        self.define(&mut key, &full, "", &[], &mut HashSet::from([full.clone()]));
        Ok(key.to_string())
    }

    /// The record in one of the root's fields, with more fields at its end. Those may be null.
    pub fn row(&self, field: &str, added_texts: &[&str], added: &[NamedField], has_text_times: bool) -> Result<String> {
        let kind =
            &self.field(&self.root, field).with_context(|| format!("the Avro schema has no field `{field}`"))?["type"];
        let mut names =
            kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice).iter().filter_map(Value::as_str);
        let record = names.find_map(|name| self.named.get_key_value(name).filter(|(_, it)| it["fields"].is_array()));
        let (full, record) = record.with_context(|| format!("in the Avro schema, `{field}` is no record"))?;
        let added = added.iter().map(|field| Ok((field.name.as_str(), self.moved(field)?["type"].take())));
        let added = added_texts.iter().map(|name| Ok((*name, "string".into()))).chain(added).map(|field: Result<_>| {
            let (name, kind) = field?;
            let branches =
                kind.as_array().map_or(std::slice::from_ref(&kind), Vec::as_slice).iter().filter(|it| *it != "null");
            let branches: Vec<_> = ["null".into()].into_iter().chain(branches.cloned()).collect();
            Ok(json!({"name": name, "type": branches, "default": null}))
        });
        let mut row = record.clone();
        row["fields"] =
            record["fields"].as_array().into_iter().flatten().cloned().map(Ok).chain(added).collect::<Result<_>>()?;
        self.define(&mut row, full, "", &[], &mut HashSet::from([full.clone()]));
        if has_text_times {
            make_times_text(&mut row);
        }
        Ok(row.to_string())
    }

    /// The field at its path, under its new name.
    fn moved(&self, NamedField { name, path }: &NamedField) -> Result<Value> {
        let root = json!({"type": self.root});
        let found = path.parts().iter().try_fold(&root, |parent, part| self.field(&parent["type"], part));
        let mut field = found.with_context(|| format!("the Avro schema has no field `{path}`"))?.clone();
        field["name"] = name.as_str().into();
        Ok(field)
    }

    pub fn value(&self, removed: &[&[String]]) -> String {
        let mut value = self.root.clone();
        self.put_back(&mut value, "", removed, &mut HashSet::new());
        value.to_string()
    }

    fn put_back(&self, kind: &mut Value, namespace: &str, removed: &[&[String]], defined: &mut HashSet<String>) {
        let Some((full, definition)) = kind.as_str().and_then(|name| self.named.get_key_value(name)) else {
            let removed = if kind.is_array() { removed } else { &[] };
            return inner_types(kind).into_iter().for_each(|(_, it)| self.put_back(it, namespace, removed, defined));
        };
        // Where the type is used again it keeps all its fields, so the one that loses some needs its own name.
        let is_variant = !removed.is_empty() && definition["fields"].is_array() && self.uses[full] > 1;
        let mut names = (1..).map(|number| if is_variant { format!("{full}_{number}") } else { full.clone() });
        let name = names.find(|name| !is_variant || !(defined.contains(name) || self.named.contains_key(name)));
        if let Some(name) = name.filter(|name| defined.insert(name.clone())) {
            *kind = definition.clone();
            self.define(kind, &name, namespace, removed, defined);
        }
    }

    fn define(&self, kind: &mut Value, full: &str, outer: &str, removed: &[&[String]], defined: &mut HashSet<String>) {
        let (namespace, name) = split_name(full);
        kind["name"] = name.into();
        if namespace != outer || kind.get("namespace").is_some() {
            kind["namespace"] = namespace.into();
        }
        if let Some(fields) = kind.get_mut("fields").and_then(Value::as_array_mut) {
            fields.retain(|field| !removed.iter().any(|path| matches!(path, [only] if field["name"] == **only)));
        }
        for (field, inner) in inner_types(kind) {
            let below = removed.iter().filter(|path| path.first() == field.as_ref()).map(|path| &path[1..]);
            self.put_back(inner, namespace, &below.collect::<Vec<_>>(), defined);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema(text: &str) -> Schema {
        Schema { id: 1, format: "AVRO".into(), text: text.into(), references: Vec::new() }
    }

    #[test]
    fn every_way_to_refer_to_a_type_is_followed_and_a_property_is_no_type() {
        for reference in [json!("Row"), json!(".Row"), json!({"type": "Row"})] {
            let row = json!({"type": "record", "name": "Row", "fields": [
                {"name": "id", "type": {"type": "int", "fields": ["x"], "items": "y"}}]});
            let source = json!({"type": "record", "name": "Change", "fields": [
                {"name": "before", "type": row}, {"name": "after", "type": reference}]});
            let outline = Outline::of(&schema(&source.to_string())).unwrap();

            let key = outline.key(&[NamedField { name: "id".into(), path: "after.id".parse().unwrap() }], None, None);

            assert_eq!(key.unwrap().parse::<Value>().unwrap()["fields"], row["fields"]);
        }
    }

    #[test]
    fn a_named_type_is_defined_on_both_sides_and_a_shared_one_keeps_its_fields() {
        let source = json!({"type": "record", "name": "Change", "namespace": "db", "fields": [
            {"name": "op", "type": {"type": "enum", "name": "Op", "symbols": ["c"]}, "default": "c"},
            {"name": "before", "type": ["null", {"type": "record", "name": "Row", "fields": [
                {"name": "id", "type": {"type": "long", "connect.name": "x"}, "default": 0},
                {"name": "last", "type": "Op"}]}]},
            {"name": "after", "type": ["null", "Row"]}]});
        let outline = Outline::of(&schema(&source.to_string())).unwrap();
        let field = |name: &str, path: &str| NamedField { name: name.into(), path: path.parse().unwrap() };
        let fields = [field("OP", "op"), field("ID", "after.id")];

        let key = outline.key(&fields, None, None).unwrap();
        let value = outline.value(&fields.iter().map(|field| field.path.parts()).collect::<Vec<_>>());

        let op = json!({"type": "enum", "name": "Op", "symbols": ["c"]});
        let id = json!({"type": "long", "connect.name": "x"});
        assert_eq!(
            key.parse::<Value>().unwrap(),
            json!({"type": "record", "name": "ChangeKey", "namespace": "db", "fields": [
                {"name": "OP", "type": op, "default": "c"}, {"name": "ID", "type": id, "default": 0}]})
        );
        assert_eq!(
            value.parse::<Value>().unwrap()["fields"],
            json!([
                {"name": "before", "type": ["null", {"type": "record", "name": "Row", "fields": [
                    {"name": "id", "type": id, "default": 0}, {"name": "last", "type": op}]}]},
                {"name": "after", "type": ["null", {"type": "record", "name": "Row_1", "fields": [
                    {"name": "last", "type": "db.Op"}]}]}])
        );
        assert!([key, value].iter().all(|text| avro::Schema::parse(schema(text)).is_ok()));
        assert!(outline.key(&[field("X", "after.x")], None, None).is_err());
    }
}
