//! Decides who may use the routes that change something.

use std::net::SocketAddr;

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, ORIGIN, WWW_AUTHENTICATE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use router_config::digest_of;

use super::JobEntry;

pub async fn token_if_set(Extension(job): Extension<JobEntry>, request: Request, next: Next) -> Response {
    if job.name.is_some() && !job.has_config {
        return (StatusCode::SERVICE_UNAVAILABLE, "the job's config has not been read; see its status\n")
            .into_response();
    }
    let given = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim());
    // By their digests, so that the time which it takes tells nothing of the token.
    if job.token.is_some_and(|token| digest_of(token.expose().as_bytes()) != digest_of(given.as_bytes())) {
        let help = "give `admin.token` in the header `Authorization: Bearer TOKEN`\n";
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], help).into_response();
    }
    next.run(request).await
}

pub async fn token_or_loopback(job: Extension<JobEntry>, request: Request, next: Next) -> Response {
    if job.token.is_none() && !is_local(&request) {
        let help = "without `admin.token`, only a program on the router's own machine may do this\n";
        return (StatusCode::FORBIDDEN, help).into_response();
    }
    token_if_set(job, request, next).await
}

/// Any page can have a browser on this machine post to loopback, and the browser then names that page's origin.
fn is_local(request: &Request) -> bool {
    let peer = request.extensions().get::<SocketAddr>();
    peer.is_some_and(|peer| peer.ip().to_canonical().is_loopback()) && !request.headers().contains_key(ORIGIN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_address_is_local() {
        let from = |peer: &str| {
            let request = Request::builder().extension(peer.parse::<SocketAddr>().unwrap());
            is_local(&request.body(axum::body::Body::empty()).unwrap())
        };
        let peers = ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1"];
        assert_eq!(peers.map(from), [true, true, true, false, false]);
    }
}
