//! Tells `router explain` how a condition came out, and what the record has in the fields that it names.

use wasm_router_sdk::codec::Data;
use wasm_router_sdk::host;

use crate::Expression;
use crate::paths::{self, FieldPath};
use crate::scope::{Scope, Variable};

const MOST_FIELDS: usize = 8;
const LONGEST_VALUE: usize = 100;

#[cold]
pub fn explain(condition: &Expression, scope: &Scope<'_>, matches: bool) {
    let outcome = if matches { "matches" } else { "does not match" };
    host::explain(&format!("{} {outcome}: {}", condition.key, condition.source.trim()));
    let (value, headers) = (scope.whole_value(), scope.headers());
    for field in paths::named_in(&condition.tree).iter().take(MOST_FIELDS) {
        let scalar = scope.scalar(field.variable);
        let root = match field.variable {
            Variable::Value => value.as_ref(),
            Variable::Headers => Some(&headers),
            Variable::Key => scope.key().map_or(Some(&scalar), |key| Some(&key.ok()?.data)),
            Variable::Item | Variable::Current => None,
            _ => Some(&scalar),
        };
        if let Some(root) = root {
            host::explain(&format!("  `{}` is {}", field.selector, content(field, root)));
        }
    }
}

fn content(FieldPath { selector, .. }: &FieldPath, root: &Data<'_>) -> String {
    let places = selector.places(root).unwrap_or_default();
    let found = places.iter().filter_map(|place| root.at(place));
    let found: Vec<_> = if selector.steps().is_empty() { vec![root] } else { found.take(MOST_FIELDS).collect() };
    match selector.near_miss(root) {
        Some(hint) if found.is_empty() => format!("missing; {hint}"),
        None if found.is_empty() => "missing".to_owned(),
        _ => found.into_iter().map(shown).collect::<Vec<_>>().join(", "),
    }
}

fn shown(data: &Data<'_>) -> String {
    let json = String::from_utf8_lossy(&data.to_json()).into_owned();
    match json.floor_char_boundary(LONGEST_VALUE) {
        end if end < json.len() => format!("{}…", &json[..end]),
        _ => json,
    }
}
