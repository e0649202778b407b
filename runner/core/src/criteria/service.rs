//! A process that runs for as long as the checks do.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::serde_helpers::is_default;
use crate::support::time_limit::TimeLimit;

/// A server that the checks can reach on their private loopback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a service: a table with `id`, `run` and `ready`")]
pub struct Service {
    /// The name in reports.
    pub id: String,
    /// A bash command that stays in the foreground.
    pub run: String,
    /// A bash command that is repeated until it exits 0, before any check starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready: Option<String>,
    /// The maximum time until `ready` succeeds. Defaults to one minute.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<TimeLimit>,
    /// Environment variables to set for `run` and `ready`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// Globs of existing files that the service may rewrite in its scratch layer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_change: Vec<String>,
}

impl Service {
    pub fn get_ready_timeout(&self) -> TimeLimit {
        self.timeout.unwrap_or(TimeLimit(Duration::from_mins(1)))
    }
}
