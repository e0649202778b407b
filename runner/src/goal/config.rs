//! The configuration that a goal freezes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_core::bundle::{self, BundleStore};
use donegate_core::criteria::{self, Argument, Criteria};
use donegate_core::evaluate::{Request, scan_workspace};
use donegate_core::gate::{Draft, Gate};
use donegate_core::report::Baseline;
use donegate_core::rules::base::Base;
use donegate_core::rules::protect::ProtectionSnapshot;
use donegate_core::rules::submission;
use donegate_core::support::digest::Digest;
use donegate_core::support::document::Document;
use donegate_core::support::error::{Context, Result};
use donegate_core::support::input_file;
use donegate_core::support::workspace::Workspace;
use donegate_host::Capabilities;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Goals;
use crate::policy::grants::Grants;
use crate::policy::session::settings::Snapshot;

/// The frozen configuration of a goal. Later edits to its source files have no effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GoalConfig {
    /// The frozen criteria.
    pub gate: Gate,
    /// The upper bound on the capabilities of its checks.
    pub capabilities: Capabilities,
    /// The agents' settings files in the workspace when the goal was frozen.
    pub(crate) settings: Snapshot,
    /// The protected files and their digests.
    pub(crate) protection: Arc<ProtectionSnapshot>,
    /// The id of the recording of the workspace when the goal was created. `None` for a session
    /// gate, whose base is each turn's start, and for a goal that was stored without one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) base: Option<String>,
    /// The tests that must continue to pass. Empty unless a baseline was taken.
    pub(crate) baseline: Baseline,
    /// Where an amendment reads the criteria again.
    pub(crate) source: Option<CriteriaSource>,
}

/// Where a goal's criteria come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CriteriaSource {
    /// The directory in which the command was run.
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    /// An absolute path or a bundle reference. Without `file` and `runs`, the nearest
    /// `donegate.toml` is used, if any.
    pub file: Option<PathBuf>,
    pub runs: Vec<String>,
    /// The names and values of a bundle's parameters.
    pub parameters: Vec<(String, String)>,
    /// A natural-language criterion.
    pub criterion: Option<String>,
    pub output_schema: Option<PathBuf>,
}

impl CriteriaSource {
    /// Merges an amendment into `earlier`: a file or commands in `self` replace the earlier ones,
    /// and unset fields are inherited. Returns `None` if there is no source to read.
    pub fn merge_over(self, earlier: Option<CriteriaSource>) -> Option<CriteriaSource> {
        let Some(earlier) = earlier else {
            return (self
                != CriteriaSource {
                    directory: self.directory.clone(),
                    ..CriteriaSource::default()
                })
            .then_some(self);
        };
        let criterion = self.criterion.clone().or(earlier.criterion.clone());
        let output_schema = self.output_schema.clone().or(earlier.output_schema.clone());
        if self.specifies_checks() {
            return Some(CriteriaSource { criterion, output_schema, ..self });
        }
        let parameters = [earlier.parameters, self.parameters].concat();
        Some(CriteriaSource { criterion, output_schema, parameters, ..earlier })
    }

    fn specifies_checks(&self) -> bool {
        self.file.is_some() || !self.runs.is_empty()
    }

    /// Loads the criteria. They may be natural-language or absent. An empty file, or one with only
    /// optional checks, is an error.
    pub fn load_gate(&self, root: &Path, bundles: &BundleStore) -> Result<Gate> {
        let workspace = Workspace { root: root.to_owned(), start: self.directory.clone() };
        let mut draft = if self.specifies_checks() || workspace.find_criteria().is_some() {
            Draft::load_with(&workspace, self.file.as_deref(), &self.runs, |file| {
                donegate_core::gate::Draft::from_argument(file, bundles)
            })?
        } else {
            Draft::from_value("the goal", json!({}))?
        };
        draft.expand(
            bundles,
            &self
                .parameters
                .iter()
                .map(|(name, value)| (name.clone(), Argument(value.clone())))
                .collect(),
        )?;
        if let Some(text) = &self.criterion {
            draft.criteria.criterion = Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        }
        if let Some(schema) = &self.output_schema {
            let schema = input_file::load(schema, Some(root), || Ok(Document::read(schema)?))?;
            draft.criteria.output_schema = Some(schema.value);
        }
        let Criteria { checks, criterion, .. } = &draft.criteria;
        let is_emptied = draft.file.is_some() && draft.criteria == Criteria::default();
        if criterion.is_some() || checks.is_empty() && !is_emptied {
            draft.freeze()
        } else {
            draft.freeze_measurable()
        }
    }
}

impl Goals {
    /// Validates the schemas of `gate`, and freezes it with the capabilities that `grants` allow in
    /// `workspace`, and with the current tree as its base.
    pub fn freeze(
        &mut self,
        workspace: &Workspace,
        gate: Gate,
        grants: &Grants,
    ) -> Result<GoalConfig> {
        let mut config = self.freeze_without_base(workspace, gate, grants)?;
        if config.gate.criteria().reads_workspace() {
            let root = &workspace.root;
            let tree = scan_workspace(&config.gate, root, &self.state)
                .or_fault("cannot record the base")?;
            let load_capabilities = || Some(config.capabilities.clone());
            let base = self.record_base(&tree, &tree.compute_digest(), root, load_capabilities)?;
            config.base = Some(base);
        }
        Ok(config)
    }

    pub(crate) fn freeze_without_base(
        &mut self,
        workspace: &Workspace,
        gate: Gate,
        grants: &Grants,
    ) -> Result<GoalConfig> {
        self.ledger.require_writable()?;
        bundle::verify_signers(gate.bundles(), &grants.trust)?;
        let request = grants.build_request(workspace, None)?;
        if criteria::requires_submission(gate.criteria()) {
            self.evaluator
                .with_json_guest(&request, |guest| submission::check_schemas(&gate, guest))?;
        }
        let capabilities = request.capabilities;
        // The ledger stores paths as text, so they must be valid UTF-8.
        serde_json::to_vec(&(&workspace.start, &capabilities))
            .or_invalid("cannot freeze the goal")?;
        Ok(GoalConfig {
            protection: Arc::new(ProtectionSnapshot::capture(&gate, &workspace.root, &self.state)?),
            base: None,
            baseline: Baseline::new(),
            gate,
            capabilities,
            settings: Snapshot::take(workspace)?,
            source: None,
        })
    }
}

impl GoalConfig {
    /// Restricts `request` to this configuration. Its own baseline applies to checks that have none
    /// here.
    pub(super) fn restrict_request(&self, mut request: Request) -> Request {
        request.baseline.extend(self.baseline.clone());
        Request {
            capabilities: self.capabilities.intersect(&request.capabilities),
            base: self.base.clone().map_or(request.base, Base::Recorded),
            protection: Some(Arc::clone(&self.protection)),
            ..request
        }
    }

    /// A line for each value that `earlier` had (`-`) or that `self` has (`+`), where they differ,
    /// and for each protected file that has changed (`~`).
    pub(crate) fn difference_from(&self, earlier: &GoalConfig) -> Vec<String> {
        let old = earlier.collect_values();
        let new = self.collect_values();
        let mut lines = Vec::new();
        for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
            if old.get(name) != new.get(name) {
                lines.extend(old.get(name).map(|value| format!("- {name} = {value}")));
                lines.extend(new.get(name).map(|value| format!("+ {name} = {value}")));
            }
        }
        let protected = self.protection.list_changes_since(&earlier.protection);
        lines.extend(protected.iter().map(|change| format!("~ protected {change}")));
        lines
    }

    /// Returns every frozen value by dotted name. Files are represented by their digests.
    fn collect_values(&self) -> IndexMap<String, Value> {
        let digest = |bytes: &[u8]| Value::from(Digest::from_content(bytes).to_string());
        let mut values = IndexMap::new();
        let mut criteria = json!(self.gate.criteria());
        let checks = &self.gate.criteria().checks;
        criteria["check"] = checks.iter().map(|check| (&check.id, json!(check))).collect();
        criteria["order"] = checks.iter().map(|check| &*check.id).collect();
        criteria["start"] = json!(self.gate.start());
        criteria["file"] =
            self.gate.files().iter().map(|(name, bytes)| (name, digest(bytes))).collect();
        let mut rest = json!(self);
        rest["baseline"] =
            self.baseline.iter().map(|(id, tests)| (id, tests.counts.to_string())).collect();
        for file in
            rest["settings"].as_object_mut().into_iter().flat_map(|files| files.values_mut())
        {
            *file = digest(file.as_str().unwrap_or_default().as_bytes());
        }
        let fields = [criteria, rest]
            .into_iter()
            .filter_map(|part| serde_json::from_value::<IndexMap<String, Value>>(part).ok());
        for (name, value) in fields
            .flatten()
            .filter(|(name, _)| !matches!(&**name, "base" | "gate" | "source" | "protection"))
        {
            flatten(name, value, &mut values);
        }
        values
    }
}

fn flatten(name: String, value: Value, values: &mut IndexMap<String, Value>) {
    match value {
        // Within a schema, even an empty object has a meaning.
        Value::Object(fields) if name != "output_schema" => {
            fields
                .into_iter()
                .for_each(|(key, value)| flatten(format!("{name}.{key}"), value, values));
        }
        value => drop(values.insert(name, value)),
    }
}
