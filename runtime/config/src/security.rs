//! The keys that secure a connection, and the schema registry's: as they are written, and checked.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use router_core::RecordPart;
use schemars::JsonSchema;
use serde::Deserialize;

use super::ends::kafka_sections;
use super::node::Node;
use super::resolve::Resolver;

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

/// PEM files, relative to the config. `true` trusts the system's roots.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Tls {
    /// The certificates to trust, instead of the system's.
    pub ca: Option<PathBuf>,
    /// The client's certificate, for mutual TLS.
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub key_password: Option<Secret>,
    #[serde(skip)]
    pub place: Place,
}

/// Where a section is written, which does not make it another section.
#[derive(Clone, Debug, Default)]
pub struct Place(pub Option<String>);

impl PartialEq for Place {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Sasl {
    pub mechanism: Mechanism,
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// For OAUTHBEARER: asks an identity provider for tokens.
    pub oidc: Option<Oidc>,
    /// For OAUTHBEARER: a file that something else keeps current.
    pub token_file: Option<PathBuf>,
    /// For OAUTHBEARER: a program that prints a token, and its arguments.
    pub token_command: Option<Vec<String>>,
    /// For OAUTHBEARER: SASL extensions.
    #[serde(default)]
    pub extensions: BTreeMap<String, String>,
    /// Where `token_command` runs.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Mechanism {
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
    #[serde(rename = "OAUTHBEARER")]
    OauthBearer,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::OauthBearer => "OAUTHBEARER",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Oidc {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
    pub audience: Option<String>,
    pub tls: Option<Tls>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct SchemaRegistry {
    /// With several, as a list or separated by commas, the next is asked when one is down.
    pub url: Vec<String>,
    /// For Basic authentication.
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// For Bearer authentication.
    pub token: Option<Secret>,
    /// Sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    pub tls: Option<Tls>,
    /// Only in an output: the parts whose schemas are copied to its registry, and get their ids there.
    #[serde(default)]
    pub copy: Vec<RecordPart>,
}

/// `tls: true` is a section with no keys, and `tls: false` is none.
pub fn expand_tls_switches(root: &mut Node) {
    let sections = kafka_sections(root);
    let tails = [&["tls"][..], &["sasl", "oidc", "tls"], &["schema_registry", "tls"]];
    let kafka = sections.iter().flat_map(|(side, name)| tails.map(|tail| [&[*side, name][..], tail].concat()));
    for path in kafka.chain([vec!["schema_registry", "tls"], vec!["telemetry", "otlp", "tls"]]) {
        match root.get(&path).and_then(|node| Some((node.as_bool()?, Node::empty_map(&node.place)))) {
            Some((true, empty)) => root.set(&path, empty),
            Some((false, _)) => root.remove(&path),
            None => {}
        }
    }
}

impl Resolver<'_> {
    fn folder(&self) -> &Path {
        self.invocation.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    /// `parent` is the key of the section that holds it.
    pub fn tls(&self, parent: &str, tls: Option<&Tls>) -> Option<Tls> {
        let (tls, key) = (tls?, format!("{parent}.tls"));
        if tls.cert.is_some() != tls.key.is_some() || (tls.key_password.is_some() && tls.key.is_none()) {
            self.report(&key, "a client's certificate needs both `cert` and `key`", "give both; they may be one file");
        }
        let beside_config = |path: &Option<PathBuf>| path.as_ref().map(|path| self.folder().join(path));
        Some(Tls {
            ca: beside_config(&tls.ca),
            cert: beside_config(&tls.cert),
            key: beside_config(&tls.key),
            key_password: tls.key_password.clone(),
            place: Place(self.place_of(&key)),
        })
    }

    pub fn sasl(&self, parent: &str, sasl: Option<&Sasl>) -> Option<Sasl> {
        let (mut sasl, key) = (sasl?.clone(), format!("{parent}.sasl"));
        let sources = [sasl.oidc.is_some(), sasl.token_file.is_some(), sasl.token_command.is_some()];
        let sources = sources.into_iter().filter(|&is_given| is_given).count();
        let credentials = [sasl.username.as_deref(), sasl.password.as_ref().map(Secret::expose)];
        if sasl.mechanism == Mechanism::OauthBearer {
            if sources != 1 || credentials != [None, None] || sasl.token_command.as_ref().is_some_and(Vec::is_empty) {
                let help = "give one of `oidc`, `token_file` and `token_command`, and no `username` or `password`";
                self.report(&key, "OAUTHBEARER needs one source of tokens", help);
            }
        } else if sources > 0 || !sasl.extensions.is_empty() {
            self.report(&key, "only OAUTHBEARER takes tokens and extensions", "remove them, or change `mechanism`");
        } else if credentials.iter().any(|text| text.is_none_or(|text| text.is_empty() || text.contains('\0'))) {
            let message = format!("{} needs a `username` and a `password`", sasl.mechanism.name());
            self.report(&key, &message, "give both, the password best as a variable: \"${PASSWORD}\"");
        }
        if let Some(oidc) = &mut sasl.oidc {
            oidc.tls = self.tls(&format!("{key}.oidc"), oidc.tls.as_ref());
            self.check_url(&format!("{key}.oidc.token_url"), &oidc.token_url, oidc.tls.is_some());
        }
        sasl.token_file = sasl.token_file.map(|path| self.folder().join(path));
        Some(Sasl { folder: Path::new(".").join(self.folder()), ..sasl })
    }

    pub fn schema_registry(&self, key: &str, section: SchemaRegistry) -> SchemaRegistry {
        let urls = section.url.iter().flat_map(|list| list.split(',')).map(|url| url.trim().trim_end_matches('/'));
        let url: Vec<_> = urls.map(str::to_owned).collect();
        for url in url.iter().map(String::as_str).chain(url.is_empty().then_some("")) {
            self.check_url(&format!("{key}.url"), url, section.tls.is_some());
        }
        if section.username.is_some() != section.password.is_some()
            || (section.username.is_some() && section.token.is_some())
        {
            let message = "the registry takes a `username` with a `password`, or a `token`";
            self.report(key, message, "give the first two for Basic, or the last for Bearer");
        }
        let headers = section.headers.iter().map(|(name, value)| (name.as_str(), value));
        self.check_headers(key, headers.chain(section.token.iter().map(|it| ("Authorization", it))));
        SchemaRegistry { url, tls: self.tls(key, section.tls.as_ref()), ..section }
    }

    pub fn check_headers<'a>(&self, key: &str, headers: impl Iterator<Item = (&'a str, &'a Secret)>) {
        for (name, value) in headers {
            if name.parse::<http::HeaderName>().is_err() || value.0.parse::<http::HeaderValue>().is_err() {
                let message = format!("the header `{name}` has a character that HTTP does not allow");
                self.report(key, &message, "look for a line break at the end of its value");
            }
        }
    }

    /// A URL is logged, so one that could hold a password is refused unseen.
    pub fn check_url(&self, key: &str, url: &str, has_tls: bool) {
        let parsed = url.parse::<http::Uri>().ok().filter(|url| url.host().is_some_and(|host| !host.is_empty()));
        match parsed.as_ref().and_then(|url| url.scheme_str()) {
            _ if url.contains('@') => self.report(key, "this URL has an `@`", "give credentials under their own keys"),
            Some("http") if has_tls => self.report(key, "`tls` is given, but the URL is not https", "write `https://`"),
            Some("http" | "https") => {}
            _ => self.report(key, "this is not a URL", "write it as in `https://host:8081`"),
        }
    }
}
