//! Answers a registry's challenge with the credentials that `docker login` has stored.

use docker_credential::{CredentialRetrievalError as Refusal, DockerCredential};
use http_auth::ChallengeRef;
use router_security::{Http, basic_credentials, escaped};

pub const DOCKER_HUB: &str = "docker.io";

pub fn help(host: &str) -> String {
    format!("log in with `docker login {host}` or `oras login {host}`, as someone who may use that repository")
}

/// The `Authorization` header, if there is one to give. `is_plain` is whether the registry itself has no TLS.
pub fn answer(
    http: &Http,
    host: &str,
    challenges: &str,
    scope: &str,
    is_plain: bool,
) -> Result<Option<String>, String> {
    let (challenges, credential) = (http_auth::parse_challenges(challenges).unwrap_or_default(), credential(host)?);
    let basic = match &credential {
        Some(DockerCredential::UsernamePassword(name, password)) => Some(basic_credentials(name, password)),
        Some(DockerCredential::IdentityToken(_)) | None => None,
    };
    let Some(bearer) = challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else { return Ok(basic) };
    let realm = parameter(bearer, "realm").filter(|realm| is_plain || realm.starts_with("https://"));
    let realm = realm.ok_or("the registry names no HTTPS address to get a token from")?;
    let service = parameter(bearer, "service").unwrap_or_default();
    let query = format!("service={}&scope={}", escaped(&service), escaped(scope));
    let response = if let Some(DockerCredential::IdentityToken(token)) = &credential {
        let form = format!("grant_type=refresh_token&client_id=wasm-router&refresh_token={}&{query}", escaped(token));
        http.request(
            &realm,
            &[("Content-Type".to_owned(), "application/x-www-form-urlencoded".to_owned())],
            Some(&form),
        )
    } else {
        let headers: Vec<_> = basic.map(|basic| ("Authorization".to_owned(), basic)).into_iter().collect();
        http.request(&format!("{realm}{}{query}", if realm.contains('?') { '&' } else { '?' }), &headers, None)
    };
    let response = response.map_err(|why| format!("its token service does not answer: {why}"))?;
    let token = response.json["token"].as_str().or(response.json["access_token"].as_str());
    let token = token.ok_or_else(|| format!("its token service answers {} and gives no token", response.status))?;
    Ok(Some(format!("Bearer {token}")))
}

fn parameter(challenge: &ChallengeRef<'_>, name: &str) -> Option<String> {
    challenge.params.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
}

fn credential(host: &str) -> Result<Option<DockerCredential>, String> {
    match docker_credential::get_credential(if host == DOCKER_HUB { "https://index.docker.io/v1/" } else { host }) {
        Ok(credential) => Ok(Some(credential)),
        Err(Refusal::ConfigNotFound | Refusal::NoCredentialConfigured) => Ok(None),
        // That is how a helper says that it has none. What else it prints could be a secret.
        Err(Refusal::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => Ok(None),
        Err(Refusal::HelperFailure { helper, .. }) => Err(format!("the credential helper `{helper}` fails")),
        Err(other) => Err(format!("Docker's credentials cannot be used: {other}")),
    }
}
