//! The capabilities that a check can require.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `net`, `native`, `port:N`, `read:PATH`, `write:PATH` or `env:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum RequiredCapability {
    Net,
    Native,
    Port(u16),
    Read(PathBuf),
    Write(PathBuf),
    Env(String),
}

impl TryFrom<String> for RequiredCapability {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (kind, argument) = text.split_once(':').unwrap_or((&text, ""));
        let need = match (kind.trim().to_lowercase().as_str(), argument.trim()) {
            ("net", "") => Some(Self::Net),
            ("native", "") => Some(Self::Native),
            (_, "") => None,
            ("port", port) => port.parse().ok().filter(|&port| port != 0).map(Self::Port),
            ("read", path) => Some(Self::Read(path.into())),
            ("write", path) => Some(Self::Write(path.into())),
            ("env", name) => Some(Self::Env(name.to_owned())),
            _ => None,
        };
        need.ok_or_else(|| format!("`{text}` is not a capability; write net, native, port:N, read:PATH, write:PATH or env:NAME"))
    }
}

impl From<RequiredCapability> for String {
    fn from(need: RequiredCapability) -> Self {
        need.to_string()
    }
}

impl fmt::Display for RequiredCapability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Net => f.write_str("net"),
            Self::Native => f.write_str("native"),
            Self::Port(port) => write!(f, "port:{port}"),
            Self::Read(path) => write!(f, "read:{}", path.display()),
            Self::Write(path) => write!(f, "write:{}", path.display()),
            Self::Env(name) => write!(f, "env:{name}"),
        }
    }
}

/// The flag that grants `need`.
pub fn format_grant_flag(need: &RequiredCapability) -> String {
    let quoted = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
    match need {
        RequiredCapability::Net => "--allow-net".to_owned(),
        RequiredCapability::Native => "no --no-native".to_owned(),
        RequiredCapability::Port(port) => format!("--allow-port {port}"),
        RequiredCapability::Read(path) => {
            format!("--allow-read {}", quoted(&path.to_string_lossy()))
        }
        RequiredCapability::Write(path) => {
            format!("--allow-write {}", quoted(&path.to_string_lossy()))
        }
        RequiredCapability::Env(name) => format!("--allow-env {}", quoted(name)),
    }
}
