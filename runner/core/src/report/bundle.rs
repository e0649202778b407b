//! The bundles that checks were taken from.

use serde::{Deserialize, Serialize};

use crate::support::digest::Digest;
use crate::support::serde_helpers::is_default;

/// A resolved bundle that provided checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResolvedBundle {
    /// The registry reference or path, as written.
    #[serde(rename = "ref")]
    pub reference: String,
    /// The digest of the bundle.
    pub digest: Digest,
    /// The fingerprints of the keys with a valid signature. They are not necessarily trusted.
    pub signers: Vec<String>,
    /// The digest of the bundle that includes this one, whose signatures also cover it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub within: Option<Digest>,
    /// The checks that were not included.
    pub skipped: Vec<SkippedCheck>,
}

/// A check of a bundle that was not included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkippedCheck {
    /// The id of the check.
    pub id: String,
    /// The reason that it was skipped.
    pub reason: String,
    /// The digest of the bundle that marks the check as `mandatory`, if it does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mandatory_in: Option<Digest>,
}
