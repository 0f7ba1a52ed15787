//! One repository of a registry, through the OCI distribution API.
//!
//! Credentials go only to the registry's own address, and never after a redirect to another.

use std::net::IpAddr;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::uri::Authority;
use http::{HeaderName, Method, Request, Response, StatusCode};
use router_config::{Reference, digest_of};
use router_core::Problem;
use router_security::Http;

use super::{MANIFEST, login};

/// The distribution spec asks clients to take a manifest of this size.
const SMALL: u64 = 4 << 20;
const QUICK: Duration = Duration::from_secs(30);
const SLOW: Duration = Duration::from_secs(600);
const MOST_REDIRECTS: usize = 5;

#[derive(Clone, Copy)]
pub enum Access {
    Pull,
    Push,
}

pub struct Repository<'a> {
    http: Http,
    reference: &'a Reference,
    access: Access,
    /// The scheme and the host, once a request has needed them.
    origin: Option<String>,
    authorization: Option<String>,
}

#[derive(Clone)]
struct Call<'a> {
    method: Method,
    header: Option<(HeaderName, &'a str)>,
    body: &'a [u8],
    most_bytes: u64,
}

impl Call<'_> {
    fn new(method: Method) -> Self {
        Self { method, header: None, body: &[], most_bytes: SMALL }
    }
}

impl<'a> Repository<'a> {
    /// It connects to nothing yet.
    pub fn new(reference: &'a Reference, access: Access) -> Result<Self, Problem> {
        Ok(Self { http: Http::new(None)?, reference, access, origin: None, authorization: None })
    }

    pub fn manifest(&mut self) -> Result<Vec<u8>, Problem> {
        // Offered an index too, a registry gives that, and the error can say what it is not.
        let kinds = format!(
            "{MANIFEST}, application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.index.v1+json"
        );
        let url = self.url(&format!("manifests/{}", self.reference.version()));
        Ok(self.require(&url, &Call { header: Some((ACCEPT, &kinds)), ..Call::new(Method::GET) })?.into_body())
    }

    pub fn blob(&mut self, digest: &str, size: u64) -> Result<Vec<u8>, Problem> {
        let url = self.url(&format!("blobs/{digest}"));
        Ok(self.require(&url, &Call { most_bytes: size + SMALL, ..Call::new(Method::GET) })?.into_body())
    }

    pub fn put_blob(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let digest = digest_of(bytes);
        let (blob, uploads) = (self.url(&format!("blobs/{digest}")), self.url("blobs/uploads/"));
        if self.send(&blob, &Call::new(Method::HEAD))?.status().is_success() {
            return Ok(());
        }
        let begun = self.require(&uploads, &Call::new(Method::POST))?;
        let upload = self.location(&uploads, &begun)?;
        let url = format!("{upload}{}digest={digest}", if upload.contains('?') { '&' } else { '?' });
        let header = Some((CONTENT_TYPE, "application/octet-stream"));
        self.require(&url, &Call { header, body: bytes, ..Call::new(Method::PUT) }).map(drop)
    }

    pub fn put_manifest(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let url = self.url(&format!("manifests/{}", self.reference.version()));
        let header = Some((CONTENT_TYPE, MANIFEST));
        self.require(&url, &Call { header, body: bytes, ..Call::new(Method::PUT) }).map(drop)
    }

    fn url(&mut self, path: &str) -> String {
        let origin = self.origin.get_or_insert_with(|| origin_of(&self.http, &self.reference.host));
        format!("{origin}/v2/{}/{path}", self.reference.repository)
    }

    fn failure(&self, why: &str) -> Problem {
        let verb = if let Access::Pull = self.access { "pull" } else { "push" };
        Problem::failed(format!("cannot {verb} `{}`: {why}", self.reference)).help("check the registry's health")
    }

    fn require(&mut self, url: &str, call: &Call<'_>) -> Result<Response<Vec<u8>>, Problem> {
        let response = self.send(url, call)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let answer: serde_json::Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let reason = answer["errors"][0]["message"].as_str().map(|text| format!(": {text}")).unwrap_or_default();
        let problem = self.failure(&format!("the registry answers {}{reason}", response.status()));
        Err(match response.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => problem.help(login::help(&self.reference.host)),
            StatusCode::NOT_FOUND => problem.help("check the repository and the tag, or publish it with `router push`"),
            _ => problem,
        })
    }

    /// Logs in when it is asked to, and follows the redirects of a download.
    fn send(&mut self, url: &str, call: &Call<'_>) -> Result<Response<Vec<u8>>, Problem> {
        let mut url = url.to_owned();
        for _ in 0..=MOST_REDIRECTS {
            let mut response = self.exchange(&url, call)?;
            if response.status() == StatusCode::UNAUTHORIZED && self.is_own(&url) {
                let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok()).unwrap_or("");
                let actions = if let Access::Pull = self.access { "pull" } else { "pull,push" };
                let scope = format!("repository:{}:{actions}", self.reference.repository);
                let answer =
                    login::answer(&self.http, &self.reference.host, challenge, &scope, url.starts_with("http:"));
                self.authorization =
                    answer.map_err(|why| self.failure(&why).help(login::help(&self.reference.host)))?;
                response = self.exchange(&url, call)?;
            }
            if !response.status().is_redirection() || !call.method.is_safe() {
                return Ok(response);
            }
            url = self.location(&url, &response)?;
        }
        Err(self.failure("the registry redirects without end"))
    }

    fn is_own(&self, url: &str) -> bool {
        self.origin.as_ref().and_then(|origin| url.strip_prefix(origin)).is_some_and(|path| path.starts_with('/'))
    }

    fn exchange(&self, url: &str, call: &Call<'_>) -> Result<Response<Vec<u8>>, Problem> {
        let authorization = self.authorization.as_deref().filter(|_| self.is_own(url)).map(|it| (AUTHORIZATION, it));
        let request = Request::builder().method(&call.method).uri(url);
        let headers = call.header.clone().into_iter().chain(authorization);
        let request = headers.fold(request, |request, (name, value)| request.header(name, value)).body(call.body);
        let timeout = if call.most_bytes > SMALL || call.body.len() as u64 > SMALL { SLOW } else { QUICK };
        let response =
            request.map_err(|it| it.to_string()).and_then(|it| self.http.exchange(it, call.most_bytes, timeout));
        response.map_err(|why| {
            let help = "check the address and that the registry is up; for a private authority, set SSL_CERT_FILE";
            self.failure(why.split("; give its authority").next().unwrap_or_default()).help(help)
        })
    }

    fn location(&self, asked: &str, response: &Response<Vec<u8>>) -> Result<String, Problem> {
        let origin = asked.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        match response.headers().get(LOCATION).and_then(|value| value.to_str().ok()) {
            Some(path) if path.starts_with('/') => Ok(format!("{origin}{path}")),
            Some(url) if url.starts_with("https://") || (url.starts_with("http://") && asked.starts_with("http:")) => {
                Ok(url.to_owned())
            }
            _ => Err(self.failure("the registry points nowhere, or away from HTTPS")),
        }
    }
}

/// As with Docker, only a registry on loopback may do without TLS.
fn origin_of(http: &Http, host: &str) -> String {
    let host = if host == login::DOCKER_HUB { "registry-1.docker.io" } else { host };
    let is_loopback = host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    });
    let answers_plainly = || {
        let answer = http.request(&format!("http://{host}/v2/"), &[], None);
        answer.is_ok_and(|answer| answer.status != StatusCode::BAD_REQUEST)
    };
    format!("{}://{host}", if is_loopback && answers_plainly() { "http" } else { "https" })
}
