//! The functions that the router adds to CEL.

use cel::common::types::{BYTES_TYPE, CelBool, CelString, DYN_TYPE, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};
use sha2::{Digest, Sha256};
use wasm_router_sdk::codec::{Codec, Data, Format};

use crate::{bridge, patterns, sourced};

/// `regex_replace` where its groups were checked at start. There, a missing one has had its warning.
pub const CHECKED_REPLACE: &str = "regex_replace ";

pub type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
pub type Answer<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub fn add(env: &mut Env) -> Result<(), cel::DeclarationError> {
    let texts = |count| (0..count).map(|_| STRING_TYPE).collect::<Vec<_>>();
    // The crate's own `matches` compiles its pattern for each record.
    env.add_overload("matches", "matches", texts(2), matches)?;
    env.add_member_overload("matches", "text_matches", STRING_TYPE, texts(1), matches)?;
    env.add_overload("regex_replace", "regex_replace", texts(3), |it| regex_replace(&it, false))?;
    env.add_member_overload("regex_replace", "text_regex_replace", STRING_TYPE, texts(2), |it| {
        regex_replace(&it, false)
    })?;
    env.add_overload(CHECKED_REPLACE, "checked_regex_replace", texts(3), |it| regex_replace(&it, true))?;
    env.add_overload("sha256", "sha256", vec![DYN_TYPE], sha256)?;
    env.add_overload("to_json", "to_json", vec![DYN_TYPE], to_json)?;
    env.add_overload("from_json", "text_from_json", texts(1), from_json)?;
    env.add_overload("from_json", "bytes_from_json", vec![BYTES_TYPE], from_json)
}

fn text<'a>(arguments: &'a Arguments<'_, '_>, index: usize) -> &'a str {
    arguments.get(index).and_then(|argument| argument.downcast_ref::<CelString>()).map_or("", CelString::inner)
}

fn answer<'b, 'v>(text: String) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelString::from(text)))
}

fn data(function: &str, argument: &dyn Val) -> Result<Data<'static>, ExecutionError> {
    bridge::to_data(argument).map_err(|error| ExecutionError::function_error(function, error))
}

fn matches<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let regex = patterns::get(text(&arguments, 1)).map_err(|error| ExecutionError::function_error("matches", error))?;
    Ok(CowVal::owned(CelBool::from(regex.is_match(text(&arguments, 0)))))
}

fn regex_replace<'b, 'v>(arguments: &Arguments<'b, 'v>, is_checked: bool) -> Answer<'b, 'v> {
    let refuse = |error| ExecutionError::function_error("regex_replace", error);
    let (regex, replacement) = (patterns::get(text(arguments, 1)).map_err(refuse)?, text(arguments, 2));
    if !is_checked && patterns::missing_group(&regex, replacement).is_some() {
        return Err(refuse("its replacement names a group that its pattern lacks".to_owned()));
    }
    answer(patterns::replace_all(&regex, text(arguments, 0), replacement))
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
    let given = data("from_json", arguments[0].as_ref())?;
    let json = given.to_bytes();
    let decoded = Codec::new(Format::Json).decode(&json);
    let decoded = decoded.map_err(|error| ExecutionError::function_error("from_json", error))?;
    Ok(CowVal::Owned(sourced::owned_val(decoded.data)))
}
