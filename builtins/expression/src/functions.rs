//! The functions that the router adds to CEL.

use cel::common::types::{BYTES_TYPE, CelBool, CelInt, CelString, DYN_TYPE, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};
use hmac::{Hmac, Mac};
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
    env.add_overload("hmac_sha256", "hmac_sha256", vec![DYN_TYPE, DYN_TYPE], hmac_sha256)?;
    env.add_overload("hash", "hash", vec![DYN_TYPE], hash)?;
    env.add_overload("to_json", "to_json", vec![DYN_TYPE], to_json)?;
    env.add_overload("from_json", "text_from_json", texts(1), from_json)?;
    env.add_overload("from_json", "bytes_from_json", vec![BYTES_TYPE], from_json)
}

pub fn text<'a>(arguments: &'a Arguments<'_, '_>, index: usize) -> &'a str {
    arguments.get(index).and_then(|argument| argument.downcast_ref::<CelString>()).map_or("", CelString::inner)
}

pub fn answer<'b, 'v>(text: String) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelString::from(text)))
}

pub fn data(function: &str, argument: &dyn Val) -> Result<Data<'static>, ExecutionError> {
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

/// With an empty key, anyone could work the result out.
fn hmac_sha256<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let (key, message) = (data("hmac_sha256", arguments[0].as_ref())?, data("hmac_sha256", arguments[1].as_ref())?);
    let key = Some(key.to_bytes()).filter(|bytes| !bytes.is_empty() && key != Data::Null);
    let mac = key.and_then(|key| Hmac::<Sha256>::new_from_slice(&key).ok());
    let mac = mac.ok_or_else(|| ExecutionError::function_error("hmac_sha256", "its key is empty"))?;
    if message == Data::Null {
        return Ok(arguments.remove(1));
    }
    answer(format!("{:x}", mac.chain_update(message.to_bytes()).finalize().into_bytes()))
}

/// As Kafka's partitioner has it.
fn hash<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    Ok(match data("hash", arguments[0].as_ref())? {
        Data::Null => arguments.remove(0),
        data => CowVal::owned(CelInt::from(i64::from(
            murmur2::murmur2(&data.to_bytes(), murmur2::KAFKA_SEED) & 0x7fff_ffff,
        ))),
    })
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
