//! Reads and builds the nodes of a parsed expression.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

pub fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

pub fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args }))
}

pub fn text_literal(tree: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &tree.expr { Some(text.inner()) } else { None }
}

/// `parent.name`, `has(parent.name)` or `parent["name"]`.
pub fn selection(tree: &IdedExpr) -> Option<(&IdedExpr, &str)> {
    match &tree.expr {
        Expr::Select(select) => Some((&select.operand, &select.field)),
        Expr::Call(CallExpr { func_name, args, .. }) if func_name == operators::INDEX => {
            Some((args.first()?, text_literal(args.get(1)?)?))
        }
        _ => None,
    }
}

/// A method's target, and then the arguments.
pub fn operands(call: &CallExpr) -> Vec<&IdedExpr> {
    call.target.as_deref().into_iter().chain(&call.args).collect()
}

macro_rules! children {
    ($name:ident, $iter:ident, $deref:ident $(, $mutable:tt)?) => {
        pub fn $name(tree: &$($mutable)? IdedExpr) -> Vec<&$($mutable)? IdedExpr> {
            match &$($mutable)? tree.expr {
                Expr::Call(call) => call.target.$deref().into_iter().chain(call.args.$iter()).collect(),
                Expr::Select(select) => vec![&$($mutable)? *select.operand],
                Expr::List(list) => list.elements.$iter().collect(),
                Expr::Map(map) => {
                    let entries = map.entries.$iter().filter_map(|entry| match &$($mutable)? entry.expr {
                        EntryExpr::MapEntry(entry) => Some([&$($mutable)? entry.key, &$($mutable)? entry.value]),
                        EntryExpr::StructField(_) => None,
                    });
                    entries.flatten().collect()
                }
                Expr::Comprehension(it) => vec![
                    &$($mutable)? it.iter_range,
                    &$($mutable)? it.accu_init,
                    &$($mutable)? it.loop_cond,
                    &$($mutable)? it.loop_step,
                    &$($mutable)? it.result,
                ],
                Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
            }
        }
    };
}

children!(children, iter, as_deref);
children!(children_mut, iter_mut, as_deref_mut, mut);
