//! A line of a batch's input.

use std::path::{Path, PathBuf};

use donegate_core::criteria::Arguments;
use donegate_core::support::document::Document;
use donegate_core::support::error::Result;
use donegate_core::support::time_limit::TimeLimit;
use donegate_host::{Capabilities, Limits, Mount, MountTarget};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `id`, `workspace` and `criteria`")]
pub(super) struct Job {
    id: Value,
    pub workspace: Option<PathBuf>,
    pub archive: Option<PathBuf>,
    /// A unified diff against `base`.
    pub patch: Option<String>,
    /// Inline, or a path.
    pub criteria: Option<Value>,
    #[serde(default)]
    pub params: Arguments,
    pub base: Option<String>,
    /// The worker's result, for `require_result`.
    pub result: Option<String>,
    /// The output, for `output_schema` and `assertions`.
    pub submission: Option<Value>,
    pub timeout: Option<TimeLimit>,
    #[serde(default)]
    limits: Limits,
    root: Option<PathBuf>,
    #[serde(default)]
    mount: Vec<Mount>,
    workspace_path: Option<MountTarget>,
    /// The report repeats it, even if the line is invalid.
    #[serde(rename = "metadata")]
    _metadata: Option<IgnoredAny>,
}

impl Job {
    pub fn decode(document: &Document) -> Result<Self> {
        let job: Self = document.decode()?;
        if !job.id.is_string() && !job.id.is_number() {
            return Err(document.error_at("/id", "expected a string or a number").into());
        }
        if let Some((name, minimum)) = job.limits.find_below_minimum() {
            let message = format!("must be at least {minimum}; omit it to use the batch's limit");
            return Err(document.error_at(&format!("/limits/{name}"), message).into());
        }
        Ok(job)
    }

    /// What the job sets in addition to the batch's flags.
    pub fn build_capabilities(&self) -> Result<Capabilities> {
        let mut capabilities = Capabilities {
            root: self.root.clone(),
            mount: self.mount.clone(),
            workspace_path: self.workspace_path.clone(),
            limits: self.limits,
            ..Capabilities::default()
        };
        crate::image::resolve_sources(&mut capabilities, Path::new(""))?;
        Ok(capabilities)
    }
}
