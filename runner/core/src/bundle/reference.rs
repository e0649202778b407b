//! Names of bundles in a registry.
//!
//! `oci-client` has a parser, but it compiles a large regular expression, which costs several
//! times as much as running a cached bundle; and it sends names without a host to Docker Hub.

use std::fmt;
use std::str::FromStr;

use crate::support::digest::{Digest, ParseDigestError};

const SCHEME: &str = "oci://";

/// `HOST/REPOSITORY`, with a `:TAG`, an `@DIGEST`, both or neither.
#[derive(Clone, Debug, PartialEq)]
pub struct RegistryReference {
    pub host: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

#[derive(Debug, thiserror::Error)]
pub enum ParseReferenceError {
    #[error("`{0}` is not a registry reference: {1}; write HOST/NAME:TAG or HOST/NAME@DIGEST")]
    Syntax(String, &'static str),
    #[error(transparent)]
    Digest(#[from] ParseDigestError),
}

impl RegistryReference {
    /// Whether `text` is a registry reference rather than a path. Only the syntax decides, so a
    /// file cannot shadow a published bundle and a mistyped file name causes no network request.
    pub fn is_reference_syntax(text: &str) -> bool {
        let tagged = |(host, rest): (&str, &str)| is_host(host) && rest.contains([':', '@']);
        text.starts_with(SCHEME) || text.split_once('/').is_some_and(tagged)
    }

    /// The tag to request when there is no digest.
    pub fn tag_or_latest(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }

    pub fn with_digest(&self, digest: Option<Digest>) -> Self {
        Self { digest, ..self.clone() }
    }

    pub fn with_tag(&self, tag: Option<&str>) -> Self {
        Self { tag: tag.map(str::to_owned), ..self.clone() }
    }
}

impl FromStr for RegistryReference {
    type Err = ParseReferenceError;

    fn from_str(text: &str) -> Result<Self, ParseReferenceError> {
        let bad = |reason| ParseReferenceError::Syntax(text.to_owned(), reason);
        let (host, rest) = (text.strip_prefix(SCHEME).unwrap_or(text))
            .split_once('/')
            .filter(|(host, _)| is_host(host))
            .ok_or_else(|| bad("it does not start with a host"))?;
        let (rest, digest) = split_off(rest, '@');
        let (repository, tag) = split_off(rest, ':');
        let name_part = |part: &str| {
            is_word(part, "._-")
                && part.ends_with(|c: char| c.is_ascii_alphanumeric())
                && !part.contains(|c: char| c.is_ascii_uppercase())
        };
        if repository.len() > 255 || !repository.split('/').all(name_part) {
            return Err(bad("a name has lower-case letters and digits, joined by . _ - or /"));
        }
        if tag.is_some_and(|tag| tag.len() > 128 || !is_word(&tag.replace('_', "a"), ".-")) {
            return Err(bad("a tag has up to 128 letters, digits and . _ -"));
        }
        Ok(Self {
            host: host.to_ascii_lowercase(),
            repository: repository.to_owned(),
            tag: tag.map(str::to_owned),
            digest: digest.map(str::parse).transpose()?,
        })
    }
}

impl fmt::Display for RegistryReference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        self.digest.map_or(Ok(()), |digest| write!(f, "@{digest}"))
    }
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(left, right)| (left, Some(right)))
}

fn is_word(text: &str, inner: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || inner.contains(c))
}

/// As for Docker, a host is `localhost` or has a dot or a port.
fn is_host(text: &str) -> bool {
    if let Some((address, port)) = text.strip_prefix('[').and_then(|rest| rest.split_once("]:")) {
        return address.parse::<std::net::Ipv6Addr>().is_ok() && port.parse::<u16>().is_ok();
    }
    let (name, port) = split_off(text, ':');
    name.split('.').all(|label| is_word(label, "-"))
        && port.map_or(name == "localhost" || name.contains('.'), |n| n.parse::<u16>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syntax_distinguishes_references_from_paths() {
        for text in ["registry.example/a/b:v1", "localhost:5000/a@sha256:0", "oci://localhost/a"] {
            assert!(RegistryReference::is_reference_syntax(text), "{text}");
        }
        for text in ["a.gate", "conf.d/a.toml", "./registry.example/a:v1", "../a:b", "dir/a:v1"] {
            assert!(!RegistryReference::is_reference_syntax(text), "{text}");
        }
    }

    #[test]
    fn references_round_trip_through_display() {
        let digest = Digest::from_content(b"");
        for text in [
            "registry.example/team/gate:V1.0_rc-1".to_owned(),
            "[::1]:5000/gate".to_owned(),
            format!("127.0.0.1:5000/a__b@{digest}"),
            format!("localhost/gate:v1@{digest}"),
        ] {
            assert_eq!(text.parse::<RegistryReference>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn parse_rejects_characters_that_alter_the_url() {
        for text in [
            "gate:v1",
            "user@registry.example/a:v1",
            "registry.example/../a:v1",
            "registry.example/a:v1?x",
            "registry.example/a:..",
            "registry.example/A:v1",
            "registry.example/a:",
            "registry.example/a@sha256:12",
        ] {
            assert!(text.parse::<RegistryReference>().is_err(), "{text}");
        }
    }
}
