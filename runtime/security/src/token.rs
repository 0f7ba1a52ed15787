//! Gets an OAUTHBEARER token from an identity provider, a file or a command. No error shows one.

use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use router_config::{Oidc, Sasl, Time};
use serde_json::Value;

use super::{Http, basic_credentials, escaped};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);
const MOST_BYTES: u64 = 1 << 20;
/// For a token that does not say. MSK's last three times as long.
const ASSUMED_MILLISECONDS: i64 = 300_000;

pub struct Token {
    pub value: String,
    pub expires: Time,
}

impl Token {
    pub fn fetch(sasl: &Sasl) -> Result<Self, String> {
        let (answer, source) = match (&sasl.oidc, &sasl.token_file, sasl.token_command.as_deref()) {
            (Some(oidc), ..) => (ask_provider(oidc), oidc.token_url.clone()),
            (_, Some(path), _) => {
                (fs::read_to_string(path).map_err(|error| error.to_string()), path.display().to_string())
            }
            (.., Some([program, arguments @ ..])) => (run(program, arguments, &sasl.folder), program.clone()),
            _ => return Err("`sasl` names no source of tokens".to_owned()),
        };
        answer
            .and_then(|answer| Self::read(&answer, Time::now()))
            .map_err(|why| format!("cannot get a token from `{source}`: {why}"))
    }

    /// The token itself, or OAuth's JSON answer with `access_token` and perhaps `expires_in`.
    fn read(answer: &str, now: Time) -> Result<Self, String> {
        let answer = answer.trim_start_matches('\u{feff}').trim();
        let json: Value = serde_json::from_str(answer).unwrap_or_default();
        let value = if json.is_object() { json["access_token"].as_str().unwrap_or_default() } else { answer };
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte);
        if value.is_empty() || !value.bytes().all(is_legal) {
            return Err("it gives neither a bare token nor JSON with an `access_token`".to_owned());
        }
        let claims = value.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
        let claims: Value = claims.and_then(|claims| serde_json::from_slice(&claims).ok()).unwrap_or_default();
        let milliseconds = |seconds: &Value| seconds.as_f64().map(|seconds| (seconds * 1000.0) as i64);
        let stated = milliseconds(&json["expires_in"]).map(|lifetime| now.0.saturating_add(lifetime));
        let expires =
            Time(stated.into_iter().chain(milliseconds(&claims["exp"])).min().unwrap_or(now.0 + ASSUMED_MILLISECONDS));
        if expires <= now {
            return Err(format!("its token expired at {expires}"));
        }
        // librdkafka counts in microseconds.
        Ok(Self { value: value.to_owned(), expires: expires.min(Time(i64::MAX / 2000)) })
    }
}

fn ask_provider(oidc: &Oidc) -> Result<String, String> {
    let credentials = basic_credentials(&escaped(&oidc.client_id), &escaped(oidc.client_secret.expose()));
    let headers = [("Authorization", &*credentials), ("Content-Type", "application/x-www-form-urlencoded")];
    let wishes = [("scope", &oidc.scope), ("audience", &oidc.audience)];
    let wishes = wishes.iter().filter_map(|(name, value)| Some(format!("&{name}={}", escaped(value.as_ref()?))));
    let form = format!("grant_type=client_credentials{}", wishes.collect::<String>());
    let http = Http::new(oidc.tls.as_ref()).map_err(|problem| problem.message)?;
    let response =
        http.request(&oidc.token_url, &headers.map(|(name, value)| (name.to_owned(), value.to_owned())), Some(&form))?;
    match (response.status, response.json) {
        (200, answer) if answer.is_object() => Ok(answer.to_string()),
        // The code is from a fixed list, while a description may repeat the request.
        (status, answer) => Err(match answer["error"].as_str().filter(|code| code.len() <= 32) {
            Some(code) => format!("it answers HTTP {status}, `{code}`"),
            None => format!("it answers HTTP {status}, and no token"),
        }),
    }
}

/// Its stderr is not passed on, because a script may trace its secrets there.
fn run(program: &str, arguments: &[String], folder: &Path) -> Result<String, String> {
    let explain = |error: std::io::Error| error.to_string();
    // A file, because a pipe would stay open for as long as a child of the command lives.
    let mut output = tempfile::tempfile().map_err(explain)?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).stdin(Stdio::null()).stderr(Stdio::null());
    let mut child = command.stdout(output.try_clone().map_err(explain)?).spawn().map_err(explain)?;
    let started = Instant::now();
    let status = loop {
        match child.try_wait().map_err(explain)? {
            Some(status) => break status,
            None if started.elapsed() < COMMAND_TIMEOUT => thread::sleep(Duration::from_millis(10)),
            None => {
                child.kill().and_then(|()| child.wait()).map_err(explain)?;
                return Err(format!("it does not finish within {COMMAND_TIMEOUT:?}"));
            }
        }
    };
    if !status.success() {
        return Err(format!("it fails ({status}); run it by hand to see why"));
    }
    let mut answer = String::new();
    output.rewind().and_then(|()| output.take(MOST_BYTES).read_to_string(&mut answer)).map_err(explain)?;
    Ok(answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_expires_when_the_earliest_of_its_sources_says() {
        let jwt = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":50}"#));
        let expires = |answer: &str| Token::read(answer, Time(1000)).map(|token| token.expires.0);
        assert_eq!(expires(&format!("\u{feff}{jwt}\r\n")), Ok(50_000));
        assert_eq!(expires(&format!(r#"{{"access_token":"{jwt}","expires_in":9}}"#)), Ok(10_000));
        assert_eq!(expires("opaque"), Ok(301_000));
        assert!(
            ["", "Bearer secret", r#"{"error":"secret"}"#]
                .iter()
                .all(|it| !expires(it).unwrap_err().contains("secret"))
        );
        assert!(Token::read(&jwt, Time(50_000)).is_err());
    }
}
