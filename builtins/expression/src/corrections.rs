//! Rewrites an expression where the `cel` crate would lose what a value knows, or departs from CEL's definition.
//!
//! The functions that it puts in have a space in their names, so no expression can call them.

use std::cmp::Ordering;
use std::collections::HashMap;

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedEntryExpr, ListExpr, LiteralValue, MapEntryExpr, MapExpr,
    operators,
};
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelInt, CelList, CelOptional, CelString, CelTimestamp, DYN_TYPE, Kind, LIST_TYPE,
};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError, IdedExpr};
use wasm_router_sdk::codec::{Data, Number};

use crate::functions::{Answer, Arguments, CHECKED_REPLACE};
use crate::scope::Variable;
use crate::tree::{call, children_mut, node, operands, text_literal};
use crate::{decimals, paths, sourced, times};

const DIGITS: &str = "digits ";
const WHOLE_PART: &str = "whole part ";
const TIME: &str = "time ";
const AS_BYTES: &str = "as bytes ";
const AS_TEXT: &str = "as text ";
const SAME_CONTENT: &str = "same content ";
const ORDERED_MAP: &str = "ordered map ";
const IN_PLACE_OF: &str = "in place of ";
pub const NULL_AS_NONE: &str = "null as none ";

pub fn add(env: &mut Env) -> Result<(), cel::DeclarationError> {
    let mut add = |name, types, function| env.add_overload(name, name, types, function);
    add(DIGITS, vec![DYN_TYPE], digits)?;
    add(WHOLE_PART, vec![DYN_TYPE], whole_part)?;
    add(TIME, vec![DYN_TYPE], time)?;
    add(AS_BYTES, vec![DYN_TYPE], as_bytes)?;
    add(AS_TEXT, vec![DYN_TYPE], as_text)?;
    add(SAME_CONTENT, vec![DYN_TYPE, DYN_TYPE], same_content)?;
    add(ORDERED_MAP, vec![LIST_TYPE], ordered_map)?;
    add(IN_PLACE_OF, vec![DYN_TYPE, DYN_TYPE], in_place_of)?;
    add(NULL_AS_NONE, vec![DYN_TYPE], null_as_none)?;
    add("_<_ ", vec![DYN_TYPE, DYN_TYPE], |it| compare(operators::LESS, &it, Ordering::is_lt))?;
    add("_<=_ ", vec![DYN_TYPE, DYN_TYPE], |it| compare(operators::LESS_EQUALS, &it, Ordering::is_le))?;
    add("_>_ ", vec![DYN_TYPE, DYN_TYPE], |it| compare(operators::GREATER, &it, Ordering::is_gt))?;
    add("_>=_ ", vec![DYN_TYPE, DYN_TYPE], |it| compare(operators::GREATER_EQUALS, &it, Ordering::is_ge))
}

/// `has_unions` is for a format in which a list's elements can be of types that look alike.
pub fn apply(tree: &mut IdedExpr, has_unions: bool) {
    let table = match &tree.expr {
        Expr::Call(call) if matches!(&*call.func_name, operators::INDEX | operators::OPT_INDEX) => Some(0),
        Expr::Call(call) if call.func_name == operators::IN => Some(1),
        _ => None,
    };
    for (index, child) in children_mut(tree).into_iter().enumerate() {
        // A map that is only looked up in needs no order.
        if table == Some(index) && matches!(child.expr, Expr::Map(_)) {
            children_mut(child).into_iter().for_each(|inner| apply(inner, has_unions));
        } else {
            apply(child, has_unions);
        }
    }
    match &mut tree.expr {
        Expr::Map(map) if map.entries.len() > 1 => {
            let entries = map.entries.drain(..).map(|entry| node(Expr::Map(MapExpr { entries: vec![entry] })));
            *tree = call(ORDERED_MAP, vec![node(Expr::List(ListExpr::new(entries.collect())))]);
        }
        // A duration's is only its millisecond part, which a timestamp's is already.
        Expr::Call(method) if method.func_name == "getMilliseconds" => {
            let thousand = node(Expr::Literal(LiteralValue::Int(1000.into())));
            *tree = call(operators::MODULO, vec![std::mem::take(tree), thousand]);
        }
        // A key or a header is text whenever it can be, also where its writer meant bytes.
        Expr::Call(test)
            if matches!(&*test.func_name, operators::EQUALS | operators::NOT_EQUALS)
                && test.args.iter().any(is_key_or_header) =>
        {
            let is_negated = test.func_name == operators::NOT_EQUALS;
            SAME_CONTENT.clone_into(&mut test.func_name);
            if is_negated {
                wrap(tree, operators::LOGICAL_NOT);
            }
        }
        Expr::Call(call) => correct_call(call),
        Expr::Comprehension(it) if matches!(it.accu_init.expr, Expr::Map(_)) && it.iter_var2.is_some() => {
            it.accu_init = node(Expr::List(ListExpr::new(Vec::new())));
            list_entries(&mut it.loop_step);
            wrap(tree, ORDERED_MAP);
        }
        Expr::Comprehension(it) if has_unions => keep_element_types(it),
        _ => {}
    }
}

fn wrap(tree: &mut IdedExpr, function: &str) {
    *tree = call(function, vec![std::mem::take(tree)]);
}

fn correct_call(call: &mut CallExpr) {
    let has_literal_groups = operands(call).iter().skip(1).all(|operand| text_literal(operand).is_some());
    match (call.func_name.as_str(), call.target.as_deref_mut(), &mut call.args[..]) {
        ("string", None, [operand]) => wrap(operand, DIGITS),
        ("int" | "uint", None, [operand]) => wrap(operand, WHOLE_PART),
        ("timestamp", None, [operand]) => wrap(operand, TIME),
        (operators::LESS | operators::LESS_EQUALS | operators::GREATER | operators::GREATER_EQUALS, ..) => {
            call.func_name.push(' ');
        }
        (operators::IN, None, [item, list]) if is_key_or_header(item) && is_bytes(list) => wrap(item, AS_BYTES),
        (operators::OPT_SELECT | operators::OPT_INDEX, None, [parent, _]) => wrap(parent, NULL_AS_NONE),
        ("encode", _, [operand]) if is_key_or_header(operand) => wrap(operand, AS_BYTES),
        ("startsWith" | "endsWith" | "contains" | "matches", Some(target), _) if is_header(target) => {
            wrap(target, AS_TEXT);
        }
        ("regex_replace", ..) if has_literal_groups => {
            call.args.splice(..0, call.target.take().map(|target| *target));
            call.func_name = CHECKED_REPLACE.to_owned();
        }
        _ => {}
    }
}

fn is_key_or_header(tree: &IdedExpr) -> bool {
    paths::path_of(tree).is_some_and(|path| matches!(path.variable, Variable::Key | Variable::Headers))
}

fn is_header(tree: &IdedExpr) -> bool {
    paths::path_of(tree).is_some_and(|path| path.variable == Variable::Headers)
}

fn is_bytes(tree: &IdedExpr) -> bool {
    match &tree.expr {
        Expr::List(list) => list.elements.iter().all(is_bytes),
        other => matches!(other, Expr::Literal(LiteralValue::Bytes(_))),
    }
}

/// `map` adds `[RESULT]` to its list for each element, perhaps under a condition.
fn keep_element_types(comprehension: &mut ComprehensionExpr) {
    let mut step = &mut comprehension.loop_step;
    loop {
        let Expr::Call(CallExpr { func_name, args, .. }) = &mut step.expr else { return };
        match (func_name.as_str(), &mut args[..]) {
            (operators::CONDITIONAL, [_, then, _]) => step = then,
            (operators::ADD, [_, IdedExpr { expr: Expr::List(list), .. }]) => {
                for result in list.elements.iter_mut().filter(|result| !matches!(result.expr, Expr::Ident(_))) {
                    let element =
                        node(Expr::Ident(comprehension.iter_var2.as_ref().unwrap_or(&comprehension.iter_var).clone()));
                    *result = call(IN_PLACE_OF, vec![element, std::mem::take(result)]);
                }
                return;
            }
            _ => return,
        }
    }
}

/// `transformMap` would lose the order of its entries, so its step lists them instead, each as a map.
fn list_entries(step: &mut IdedExpr) {
    let Expr::Call(CallExpr { func_name, args, .. }) = &mut step.expr else { return };
    let entries = match (func_name.as_str(), &mut args[..]) {
        (operators::CONDITIONAL, [_, then, _]) => return list_entries(then),
        (_, [_, key, value]) => {
            let entry = MapEntryExpr { key: std::mem::take(key), value: std::mem::take(value), optional: false };
            node(Expr::Map(MapExpr { entries: vec![IdedEntryExpr { id: 0, expr: EntryExpr::MapEntry(entry) }] }))
        }
        (_, [_, entries]) => std::mem::take(entries),
        _ => return,
    };
    *step = call(operators::ADD, vec![args.swap_remove(0), node(Expr::List(ListExpr::new(vec![entries])))]);
}

/// The number that a double was read from.
fn source_number(val: &dyn Val) -> Option<Number<'static>> {
    val.downcast_ref::<CelDouble>()?;
    if let Data::Number(number) = sourced::origin_of(val)?.ok()?.plain() { Some(number.clone()) } else { None }
}

fn digits<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    Ok(match source_number(arguments[0].as_ref()) {
        Some(number) if number.is_decimal() || !number.survives_as_double() => {
            CowVal::owned(CelString::from(number.as_str().to_owned()))
        }
        _ => arguments.remove(0),
    })
}

fn whole_part<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let number = source_number(arguments[0].as_ref()).filter(|number| !number.as_str().contains(['e', 'E']));
    let whole = number.and_then(|number| number.as_str().split_once('.')?.0.parse::<i64>().ok());
    Ok(whole.map_or_else(|| arguments.remove(0), |whole| CowVal::owned(CelInt::from(whole))))
}

fn time<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let source = sourced::origin_of(arguments[0].as_ref()).and_then(Result::ok);
    let Some(nanoseconds) = source.and_then(|data| data.nanoseconds_since_1970()) else {
        return Ok(arguments.remove(0));
    };
    let time = times::from_nanoseconds(nanoseconds)
        .ok_or_else(|| ExecutionError::function_error("timestamp", "it is out of range"))?;
    Ok(CowVal::owned(CelTimestamp::from(time.fixed_offset())))
}

fn as_bytes<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let bytes = arguments[0].downcast_ref::<CelString>().map(|text| text.inner().as_bytes().to_vec());
    Ok(bytes.map_or_else(|| arguments.remove(0), |bytes| CowVal::owned(CelBytes::from(bytes))))
}

/// Only for a search, where the bytes that are no text match nothing.
fn as_text<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let text = arguments[0].downcast_ref::<CelBytes>().map(|bytes| String::from_utf8_lossy(bytes.inner()).into_owned());
    Ok(text.map_or_else(|| arguments.remove(0), |text| CowVal::owned(CelString::from(text))))
}

fn same_content<'b, 'v>(operands: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let (left, right) = (operands[0].as_ref(), operands[1].as_ref());
    let is_same = |text: &dyn Val, bytes: &dyn Val| {
        let both = text.downcast_ref::<CelString>().zip(bytes.downcast_ref::<CelBytes>());
        both.is_some_and(|(text, bytes)| text.inner().as_bytes() == bytes.inner())
    };
    Ok(CowVal::owned(CelBool::from(left.equals(right) || is_same(left, right) || is_same(right, left))))
}

/// It is given a list of maps, and joins them.
fn ordered_map<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let parts = arguments[0].downcast_ref::<CelList>().map_or(&[][..], CelList::inner);
    let (mut map, mut names) = (HashMap::with_capacity(parts.len()), Vec::with_capacity(parts.len()));
    for part in parts {
        let (Kind::Map, Some(own_names), Some(fields)) =
            (part.get_type().kind(), part.as_iterable(), part.as_indexer())
        else {
            return Err(ExecutionError::function_error("transformMapEntry", "it needs a map"));
        };
        let mut own_names = own_names.iter();
        while let Some(name) = own_names.next() {
            names.push(name.clone_as_boxed());
            if map.insert(name.clone_as_boxed().try_into()?, fields.get(name)?.into_owned()).is_some() {
                return Err(ExecutionError::DuplicateKey(cel::Value::Null));
            }
        }
    }
    Ok(CowVal::Owned(sourced::ordered_map(map.into(), names)))
}

fn in_place_of<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let new = arguments.remove(1);
    Ok(match sourced::origin_of(arguments[0].as_ref()) {
        Some(Ok(old)) if old.has_types() => CowVal::Owned(sourced::in_place_of(old, new.into_owned())),
        _ => new,
    })
}

/// A `.?` would fail on null, which counts as missing everywhere else.
fn null_as_none<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let parent = arguments[0].as_ref();
    let content = parent.downcast_ref::<CelOptional>().and_then(CelOptional::inner).unwrap_or(parent);
    let is_null = content.get_type().kind() == Kind::NullType;
    Ok(if is_null { CowVal::owned(CelOptional::none()) } else { arguments.remove(0) })
}

/// NaN is neither less nor greater than a number, where the crate has an error.
fn compare<'b, 'v>(operator: &str, operands: &Arguments<'b, 'v>, holds: fn(Ordering) -> bool) -> Answer<'b, 'v> {
    let is_number =
        |operand: &CowVal<'_, '_>| matches!(operand.get_type().kind(), Kind::Int | Kind::UInt | Kind::Double);
    let (left, right) = (operands[0].as_ref(), operands[1].as_ref());
    match decimals::compare(left, right).or_else(|| left.as_comparer()?.compare(right).ok()) {
        Some(order) => Ok(CowVal::owned(CelBool::from(holds(order)))),
        None if operands.iter().all(is_number) => Ok(CowVal::owned(CelBool::from(false))),
        None => {
            let types = operands.iter().map(|operand| operand.get_type().name().to_owned());
            Err(ExecutionError::no_such_overload(operator, types.collect()))
        }
    }
}
