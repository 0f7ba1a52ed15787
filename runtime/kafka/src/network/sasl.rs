//! Authenticates a new connection. One whose session is about to end is replaced, and so takes the newest token.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use router_config::{Mechanism, Sasl};
use router_protocol::messages::{Request, Response, SaslReply};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};

use super::connection::Connection;
use crate::tokens;

/// Kafka allows 16,384. Each costs time, so a broker must not be able to ask for any number.
const MOST_ITERATIONS: u32 = 1_000_000;

/// Returns how long the session lasts, if it ends.
pub fn authenticate(connection: &mut Connection, sasl: &Arc<Sasl>) -> Result<Option<Duration>, String> {
    let name = sasl.mechanism.name();
    let handshake = Request::SaslHandshake(SaslHandshakeRequest::default().with_mechanism(name.into()));
    if let Response::SaslHandshake(Err(offered)) = connection.ask(handshake)? {
        return Err(format!("it does not take {name}, but {}", offered.join(", ")));
    }
    let username = sasl.username.as_deref().unwrap_or_default();
    let password = sasl.password.as_ref().map_or("", |password| password.expose());
    let last = match sasl.mechanism {
        Mechanism::Plain => exchange(connection, format!("\0{username}\0{password}").into())?,
        Mechanism::ScramSha256 | Mechanism::ScramSha512 => scram(connection, name, username, password)?,
        Mechanism::OauthBearer => {
            let token = tokens::current(sasl).map_err(|problem| problem.message)?;
            let extensions: String =
                sasl.extensions.iter().map(|(name, value)| format!("{name}={value}\x01")).collect();
            let reply = exchange(connection, format!("n,,\x01auth=Bearer {token}\x01{extensions}\x01").into())?;
            // A broker that refuses a token sends the reason as a challenge.
            if !reply.bytes.is_empty() {
                return Err(format!("it refuses the token: {}", String::from_utf8_lossy(&reply.bytes)));
            }
            reply
        }
    };
    Ok(last.lifetime)
}

fn exchange(connection: &mut Connection, message: Vec<u8>) -> Result<SaslReply, String> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
    match connection.ask(Request::SaslAuthenticate(request))? {
        Response::SaslAuthenticate(reply) => reply.map_err(|why| format!("it refuses the credentials: {why}")),
        _ => Err("it does not answer the credentials".to_owned()),
    }
}

fn scram(connection: &mut Connection, name: &str, username: &str, password: &str) -> Result<SaslReply, String> {
    let failed = |error: &dyn std::fmt::Display| format!("{name} fails: {error}");
    let config =
        SASLConfig::with_credentials(None, username.to_owned(), password.to_owned()).map_err(|it| failed(&it))?;
    let mechanism = Mechname::parse(name.as_bytes()).map_err(|it| failed(&it))?;
    let mut session = SASLClient::new(config).start_suggested(&[mechanism]).map_err(|it| failed(&it))?;
    let mut step = |challenge: Option<&[u8]>| {
        let mut message = Vec::new();
        session.step(challenge, &mut message).map(|_| message).map_err(|it| failed(&it))
    };
    let challenge = exchange(connection, step(None)?)?.bytes;
    let mut iterations = challenge.split(|&byte| byte == b',').filter_map(|field| field.strip_prefix(b"i="));
    if iterations.any(|count| !String::from_utf8_lossy(count).parse().is_ok_and(|count: u32| count <= MOST_ITERATIONS))
    {
        return Err(failed(&format!("the broker asks for more than {MOST_ITERATIONS} iterations")));
    }
    let last = exchange(connection, step(Some(&challenge))?)?;
    // This checks that the broker knows the password too.
    step(Some(&last.bytes))?;
    Ok(last)
}
