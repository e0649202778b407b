//! The trusted public keys.

use std::path::Path;

use ssh_key::PublicKey;

use super::{format_fingerprint, read_key_file};
use crate::support::error::{Error, Result};

const KEY_TYPE: &str = "ssh-ed25519";

/// The public keys that the user trusts. An empty set trusts no key.
#[derive(Clone, Debug, Default)]
pub struct TrustedKeys {
    keys: Vec<PublicKey>,
}

impl TrustedKeys {
    /// Each entry is a public key, or a file of them (relative to `base`) in the format of a
    /// `.pub`, `authorized_keys` or `allowed_signers` file. Keys limited to other namespaces are
    /// left out.
    pub fn load(entries: &[String], base: &Path, namespace: &str) -> Result<Self> {
        let mut keys = Vec::new();
        for entry in entries {
            let inline = entry.trim_start().starts_with("ssh-") && entry.contains(" AAAA");
            let text = if inline { entry.clone() } else { read_key_file(&base.join(entry))? };
            let known = keys.len();
            for (index, line) in text.lines().enumerate() {
                keys.extend(
                    parse_line(line, namespace).map_err(|cause| {
                        Error::invalid(format!("{entry}:{}: {cause}", index + 1))
                    })?,
                );
            }
            if keys.len() == known {
                return Err(Error::invalid(format!(
                    "{entry} has no Ed25519 public key that may sign for `{namespace}`; \
                     name a file such as id_ed25519.pub"
                )));
            }
        }
        Ok(Self { keys })
    }

    pub fn extend(&mut self, more: Self) {
        self.keys.extend(more.keys);
    }

    pub fn keys(&self) -> &[PublicKey] {
        &self.keys
    }

    /// The trusted key with this fingerprint.
    pub fn find(&self, expected: &str) -> Option<&PublicKey> {
        self.keys.iter().find(|key| format_fingerprint(key) == expected)
    }
}

fn parse_line(line: &str, namespace: &str) -> Result<Option<PublicKey>, String> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let key_index = words.iter().position(|word| *word == KEY_TYPE);
    let Some(key_index) = key_index.filter(|_| !words[0].starts_with('#')) else {
        return Ok(None);
    };
    let mut key = PublicKey::from_openssh(&words[key_index..].join(" "))
        .map_err(|cause| format!("the key is damaged ({cause}); copy the whole line again"))?;

    // Ignoring a restriction would grant the key more trust than its file does.
    let options = words[..key_index].join(" ").to_ascii_lowercase();
    let unsupported =
        ["cert-authority", "valid-after=", "valid-before=", "expiry-time=", "@revoked"];
    if let Some(option) = unsupported.iter().find(|option| options.contains(**option)) {
        let option = option.trim_end_matches('=');
        return Err(format!("`{option}` is not supported; list the keys that are trusted today"));
    }
    if let Some((_, rest)) = options.split_once("namespaces=") {
        let list = rest.trim_start_matches('"').split('"').next().unwrap_or_default();
        let names = |pattern: &str| {
            pattern
                .strip_suffix('*')
                .map_or(pattern == namespace, |stem| namespace.starts_with(stem))
        };
        if list.contains('!') || !list.split(',').any(names) {
            return Ok(None);
        }
    }
    if key.comment().is_empty() && key_index > 0 {
        key.set_comment(words[0]);
    }
    Ok(Some(key))
}
