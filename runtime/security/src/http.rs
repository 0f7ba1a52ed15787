//! A blocking HTTP client on the same OpenSSL as Kafka's. It follows no redirect, so credentials stay where they are sent.

use std::env;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use openssl::x509::X509;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use router_config::Tls;
use router_core::Problem;
use ureq::http::header::RETRY_AFTER;
use ureq::http::uri::Scheme;
use ureq::http::{Method, Request, Uri};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, AsSendBody, Body, Proxy};

use super::Certificates;

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_BYTES: u64 = 8 << 20;

pub struct Http(Agent);

pub struct Response {
    pub status: u16,
    /// Null if the body is not JSON.
    pub json: serde_json::Value,
    pub retry_after: Option<Duration>,
}

impl Http {
    pub fn new(tls: Option<&Tls>) -> Result<Self, Problem> {
        let Certificates { roots, identity } = tls.map(Certificates::read).transpose()?.unwrap_or_default();
        let convert = |all: &[X509]| -> Vec<_> {
            all.iter().filter_map(|one| Some(Certificate::from_der(&one.to_der().ok()?).to_owned())).collect()
        };
        let roots =
            if roots.is_empty() { RootCerts::PlatformVerifier } else { RootCerts::new_with_certs(&convert(&roots)) };
        let identity = identity.and_then(|(chain, key)| {
            let key = PrivateKey::from_pem(&key.private_key_to_pem_pkcs8().ok()?).ok()?;
            Some(ClientCert::new_with_certs(&convert(&chain), key))
        });
        let config = Agent::config_builder()
            .tls_config(
                TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).client_cert(identity).build(),
            )
            .user_agent(concat!("wasm-router/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(TIMEOUT / 3))
            .http_status_as_error(false)
            .max_redirects(0);
        Ok(Self(config.build().into()))
    }

    /// With a body it is a POST.
    pub fn request(&self, url: &str, headers: &[(String, String)], body: Option<&str>) -> Result<Response, String> {
        let request = Request::builder().method(if body.is_some() { Method::POST } else { Method::GET }).uri(url);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(body.unwrap_or_default().as_bytes()).map_err(|error| error.to_string())?;
        let response = self.exchange(request, MOST_BYTES, TIMEOUT)?;
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Ok(Response {
            status: response.status().as_u16(),
            json: serde_json::from_slice(response.body()).unwrap_or_default(),
            retry_after: seconds.map(Duration::from_secs),
        })
    }

    /// `most_bytes` is for the answer's body.
    pub fn exchange(
        &self,
        request: Request<&[u8]>,
        most_bytes: u64,
        timeout: Duration,
    ) -> Result<ureq::http::Response<Vec<u8>>, String> {
        let response = match *request.method() {
            Method::GET | Method::HEAD => self.send(request.map(drop), timeout),
            _ => self.send(request, timeout),
        };
        let (head, mut body) = response.map_err(|error| explain(&error))?.into_parts();
        let bytes = body.with_config().limit(most_bytes).read_to_vec().map_err(|error| explain(&error))?;
        Ok(ureq::http::Response::from_parts(head, bytes))
    }

    fn send(
        &self,
        request: Request<impl AsSendBody>,
        timeout: Duration,
    ) -> Result<ureq::http::Response<Body>, ureq::Error> {
        let proxy = proxy_for(request.uri());
        self.0.run(self.0.configure_request(request).proxy(proxy).timeout_global(Some(timeout)).build())
    }
}

/// As curl chooses it, by the address's scheme. ureq would take the first variable that is set.
fn proxy_for(uri: &Uri) -> Option<Proxy> {
    let own = if uri.scheme() == Some(&Scheme::HTTPS) {
        ["https_proxy", "HTTPS_PROXY"]
    } else {
        ["http_proxy", "HTTP_PROXY"]
    };
    let proxy =
        own.into_iter().chain(["all_proxy", "ALL_PROXY"]).find_map(|name| Proxy::new(&env::var(name).ok()?).ok());
    // Only a proxy that ureq has found itself knows `NO_PROXY`.
    proxy.filter(|_| !Proxy::try_from_env().is_some_and(|found| found.is_no_proxy(uri)))
}

fn explain(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::NativeTls(error)
            if let Some((_, why)) = error.to_string().split_once("certificate verify failed") =>
        {
            let why = why.rsplit_once('(').map_or("", |(_, why)| why.trim_end_matches(')'));
            format!("its certificate is not trusted ({why}); give its authority's as `tls.ca`")
        }
        other => other.to_string(),
    }
}

/// The value of an `Authorization` header.
pub fn basic_credentials(username: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")))
}

/// For one segment of a path, or one value of a form.
pub fn escaped(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}
