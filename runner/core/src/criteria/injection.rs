//! An entry of `inject`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A file or directory that replaces a workspace path before any check starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "RawInjection")]
pub struct Injection {
    pub from: String,
    pub to: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a path, or a table such as { from = \"hidden\", to = \"tests\" }"
)]
enum RawInjection {
    /// A path relative to the criteria file, injected at the same path under the start directory.
    SamePath(String),
    Mapping {
        /// The source file or directory, relative to the criteria file.
        from: String,
        /// The path to replace, relative to the start directory.
        to: String,
    },
}

impl From<RawInjection> for Injection {
    fn from(raw: RawInjection) -> Self {
        match raw {
            RawInjection::SamePath(path) => Self { from: path.clone(), to: path },
            RawInjection::Mapping { from, to } => Self { from, to },
        }
    }
}
