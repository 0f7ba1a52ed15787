//! Turns the interpreter's errors into ones that name the field, and do not repeat the record.

use cel::common::ast::{Expr, operators};
use cel::{Context, ExecutionError, IdedExpr, Value};
use wasm_router_sdk::__private::{ONE_ARRAY, is_no_break_space};
use wasm_router_sdk::codec::Data;
use wasm_router_sdk::{Error, anyhow};

use crate::lookup;
use crate::paths::{self, FieldPath};
use crate::scope::Variable;
use crate::tree::{children, selection};

/// A field under null is missing too, and so is null where an operator needs more.
pub fn is_missing_field(error: &ExecutionError) -> bool {
    use ExecutionError as Error;
    match error {
        Error::NoSuchKey(_) | Error::IndexOutOfBounds(_) => true,
        Error::NoSuchOverload(overload) => overload.argument_types().iter().any(|kind| kind == "null_type"),
        Error::UnexpectedType { got, .. } => got == "null_type",
        Error::UnsupportedBinaryOperator(_, left, right) => matches!(left, Value::Null) || matches!(right, Value::Null),
        _ => false,
    }
}

/// `data_of` gives a variable's content.
pub fn explain<'d>(
    error: &ExecutionError,
    (tree, source): (&IdedExpr, &str),
    context: &Context<'_, '_>,
    data_of: impl Fn(Variable) -> Option<&'d Data<'d>>,
) -> Error {
    const MOST_FIELDS: usize = 4;
    let culprit = culprit(tree, error, context);
    let fields = paths::named_in(culprit);
    let names: Vec<_> = fields.iter().take(MOST_FIELDS).map(|field| format!("`{}`", field.selector)).collect();
    let place = if names.is_empty() { String::new() } else { format!(", at {}", names.join(" and ")) };
    let cause = fields.iter().find_map(|field| cause(error, field, data_of(field.variable)?));
    let cause = cause.map(|cause| format!("; {cause}")).unwrap_or_default();
    match error {
        ExecutionError::NoSuchKey(name) if source.contains(&**name) => {
            anyhow!("there is no field `{name}`; guard it with `has()`, or write `.?{name}`{cause}")
        }
        _ if let Some((_, name)) = selection(culprit).filter(|(parent, _)| lookup::is_call(parent))
            && is_missing_field(error) =>
        {
            anyhow!("the table has nothing for this key{place}; write it as in `lookup(…).?{name}.orValue(0)`")
        }
        _ if is_missing_field(error) => {
            anyhow!("a field that it reads is missing or null{place}; write it as in `value.?a.?b.orValue(0)`{cause}")
        }
        _ => anyhow!("{}{place}{cause}", what_failed(error)),
    }
}

/// The innermost part that fails so by itself. Inside a macro, nothing can be evaluated alone.
fn culprit<'t>(tree: &'t IdedExpr, error: &ExecutionError, context: &Context<'_, '_>) -> &'t IdedExpr {
    let parts = if let Expr::Comprehension(it) = &tree.expr { vec![&it.iter_range] } else { children(tree) };
    let failing = parts.into_iter().find(|part| Value::resolve_val(part, context).is_err_and(|own| own == *error));
    failing.map_or(tree, |part| culprit(part, error, context))
}

/// What a person would not see in the record.
fn cause(error: &ExecutionError, field: &FieldPath, root: &Data<'_>) -> Option<String> {
    let FieldPath { variable, selector } = field;
    if is_missing_field(error) {
        return selector.near_miss(root);
    }
    let Ok(places) = selector.places(root) else {
        return (*variable == Variable::Value && matches!(root, Data::List(_))).then(|| ONE_ARRAY.to_owned());
    };
    let mut found = places.iter().filter_map(|place| root.at(place)).chain(selector.steps().is_empty().then_some(root));
    let has_space = found.any(|data| matches!(data.plain(), Data::Text(text) if text.contains(is_no_break_space)));
    has_space.then(|| format!("`{selector}` holds a no-break space"))
}

fn what_failed(error: &ExecutionError) -> String {
    use ExecutionError as Error;
    match error {
        Error::NoSuchOverload(overload) => match (overload.function(), overload.argument_types()) {
            ("_._" | operators::INDEX, [parent, _]) => {
                format!("it reads a field of something that is no map, but of the type `{parent}`")
            }
            (function, types) => {
                format!("`{}` does not take ({})", function.trim_matches(['_', '@', ' ']), types.join(", "))
            }
        },
        Error::UnsupportedBinaryOperator(operator, left, right) => {
            format!("`{operator}` does not take ({}, {})", left.type_of(), right.type_of())
        }
        Error::UnexpectedType { got, want } => format!("it has a {got} where it needs a {want}"),
        // The router's own messages show no payload.
        Error::FunctionError { function, message }
            if matches!(
                &**function,
                "from_json"
                    | "lookup"
                    | "matches"
                    | "regex_replace"
                    | "hmac_sha256"
                    | "decimal"
                    | "round"
                    | "format_time"
                    | "parse_time"
            ) =>
        {
            format!("`{function}` refuses what it is given ({message})")
        }
        Error::FunctionError { function, .. } => format!("`{function}` refuses what it is given"),
        Error::DivisionByZero(_) | Error::RemainderByZero(_) => "it divides by zero".to_owned(),
        Error::Overflow(operator, ..) => format!("`{operator}` overflows"),
        Error::DuplicateKey(_) => "it makes a map with a name twice".to_owned(),
        _ => "an operator or a function is given a type that it does not take".to_owned(),
    }
}
