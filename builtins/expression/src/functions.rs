//! The functions that the router adds to CEL.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use cel::common::types::{CelBool, CelString, DYN_TYPE, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};
use regex::Regex;
use sha2::{Digest, Sha256};
use wasm_router_sdk::codec::{Codec, Data, Format};

use crate::bridge;

/// CEL's own `matches` compiles its pattern for each record.
pub const CACHED_MATCHES: &str = "matches ";

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Answer<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub fn add(env: &mut Env) -> Result<(), cel::DeclarationError> {
    let texts = |count| (0..count).map(|_| STRING_TYPE).collect::<Vec<_>>();
    env.add_overload(CACHED_MATCHES, "cached_matches", texts(2), matches)?;
    env.add_overload("regex_replace", "regex_replace", texts(3), regex_replace)?;
    env.add_member_overload("regex_replace", "text_regex_replace", STRING_TYPE, texts(2), regex_replace)?;
    env.add_overload("sha256", "sha256", vec![DYN_TYPE], sha256)?;
    env.add_overload("to_json", "to_json", vec![DYN_TYPE], to_json)?;
    env.add_overload("from_json", "from_json", texts(1), from_json)
}

pub fn pattern(source: &str) -> Result<Rc<Regex>, String> {
    const MOST_PATTERNS: usize = 64;
    thread_local! {
        static COMPILED: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default();
    }
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(source) {
            return Ok(Rc::clone(regex));
        }
        let regex = Regex::new(source).map(Rc::new).map_err(|error| {
            let why = error.to_string();
            format!("a pattern is not valid: {}", why.lines().last().unwrap_or_default().trim_start_matches("error: "))
        })?;
        if compiled.len() >= MOST_PATTERNS {
            compiled.clear();
        }
        compiled.insert(source.to_owned(), Rc::clone(&regex));
        Ok(regex)
    })
}

fn text<'a>(arguments: &'a Arguments<'_, '_>, index: usize) -> &'a str {
    arguments.get(index).and_then(|argument| argument.downcast_ref::<CelString>()).map_or("", CelString::inner)
}

fn answer<'b, 'v>(text: String) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelString::from(text)))
}

fn data<'a>(function: &str, argument: &'a dyn Val) -> Result<Data<'a>, ExecutionError> {
    bridge::to_data(argument, &[]).map_err(|error| ExecutionError::function_error(function, error))
}

fn matches<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let regex = pattern(text(&arguments, 1)).map_err(|error| ExecutionError::function_error("matches", error))?;
    Ok(CowVal::owned(CelBool::from(regex.is_match(text(&arguments, 0)))))
}

fn regex_replace<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let compile = |source| pattern(source).map_err(|error| ExecutionError::function_error("regex_replace", error));
    // The library would read `$1_old` as one name, and replace it with nothing.
    let replacement = compile(r"\$(\$|\d+)")?.replace_all(text(&arguments, 2), |found: &regex::Captures<'_>| {
        if &found[1] == "$" { "$$".to_owned() } else { format!("${{{}}}", &found[1]) }
    });
    answer(compile(text(&arguments, 1))?.replace_all(text(&arguments, 0), &*replacement).into_owned())
}

fn sha256<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let digest = match data("sha256", arguments[0].as_ref())? {
        Data::Null => None,
        data => Some(format!("{:x}", Sha256::digest(data.to_bytes()))),
    };
    digest.map_or_else(|| Ok(arguments.remove(0)), answer)
}

fn to_json<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    answer(String::from_utf8_lossy(&data("to_json", arguments[0].as_ref())?.to_json()).into_owned())
}

fn from_json<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let decoded = Codec::new(Format::Json).decode(text(&arguments, 0).as_bytes());
    let decoded = decoded.map_err(|error| ExecutionError::function_error("from_json", error))?;
    Ok(CowVal::Owned(bridge::owned_val(decoded.data)))
}
