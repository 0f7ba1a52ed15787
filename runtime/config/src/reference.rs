//! Names a module's bytes: by their digest, or by their place in an OCI registry.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

/// `sha256:` and the hash of these bytes.
pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

/// The same form of a hash as people paste it: with or without `sha256:`, and in either case.
pub fn parse_digest(text: &str) -> Option<String> {
    let text = text.trim().to_ascii_lowercase();
    let hash = text.strip_prefix("sha256:").unwrap_or(&text);
    (hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| format!("sha256:{hash}"))
}

/// `oci://HOST/REPOSITORY:TAG@DIGEST`. Every part is safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// With its port, if it has one.
    pub host: String,
    pub repository: String,
    pub tag: Option<String>,
    /// That of the manifest.
    pub digest: Option<String>,
}

impl Reference {
    const SCHEME: &str = "oci://";

    pub fn is_meant_by(text: &str) -> bool {
        text.get(..Self::SCHEME.len()).is_some_and(|start| start.eq_ignore_ascii_case(Self::SCHEME))
    }

    /// What a registry is asked for.
    pub fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }

    /// The last part of its repository.
    pub fn name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }
}

impl FromStr for Reference {
    type Err = &'static str;

    /// An error never shows the text, which could hold a password.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rest = text.get(Self::SCHEME.len()..).filter(|_| Self::is_meant_by(text));
        let (host, rest) = rest.and_then(|rest| rest.split_once('/')).ok_or("write it as oci://HOST/REPOSITORY:TAG")?;
        if host.contains('@') || !host.parse::<http::uri::Authority>().is_ok_and(|it| !it.host().is_empty()) {
            return Err("its host must be HOST or HOST:PORT; give credentials with `docker login`");
        }
        let (rest, digest) = rest.split_once('@').map_or((rest, None), |(rest, digest)| (rest, Some(digest)));
        let digest = digest.map(|it| parse_digest(it).ok_or("after `@` it needs `sha256:` and 64 hexadecimal digits"));
        let (repository, tag) = rest.split_once(':').map_or((rest, None), |(rest, tag)| (rest, Some(tag)));
        let is_word = |word: &str, is_plain: fn(char) -> bool| {
            word.starts_with(is_plain) && word.chars().all(|it| is_plain(it) || "._-".contains(it))
        };
        if !repository.split('/').all(|part| is_word(part, |it| it.is_ascii_lowercase() || it.is_ascii_digit())) {
            return Err("a repository has only lower-case letters, digits, `.`, `_`, `-` and `/`");
        }
        if tag.is_some_and(|tag| tag.len() > 128 || !is_word(tag, |it| it.is_ascii_alphanumeric() || it == '_')) {
            return Err("a tag has 1 to 128 letters, digits, `.`, `_` or `-`");
        }
        let (host, repository, tag) = (host.to_ascii_lowercase(), repository.to_owned(), tag.map(str::to_owned));
        Ok(Self { host, repository, tag, digest: digest.transpose()? })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}/{}", Self::SCHEME, self.host, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_reads_back_and_nothing_that_could_change_a_url_passes() {
        let digest = digest_of(b"");
        for text in ["oci://h/a", "oci://h:5000/a/b-c:1.4", &format!("oci://[::1]:1/a:v@{digest}")] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), text);
        }
        for rest in ["h", "/a", "h/", "h/A", "h/../a", "h/a?x", "h/a:", "h/a:x/y", "u:p@h/a", "h?x/a", "h/a@sha256:12"]
        {
            assert!(format!("oci://{rest}").parse::<Reference>().is_err(), "{rest}");
        }
    }
}
