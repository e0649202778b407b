//! Freezes a session gate's configuration, and compares it with the workspace.

use std::collections::BTreeSet;
use std::sync::Arc;

use donegate_core::gate::{Draft, Gate};
use donegate_core::support::digest::Digest;
use donegate_core::support::error::Result;
use donegate_core::support::text::format_one_line;
use donegate_core::support::workspace::Workspace;
use serde::Serialize;
use serde_json::json;

use super::handler::CallHandler;
use crate::agent::hook::rules::Inheritance;
use crate::agent::session_gate::{ConfigPart, Difference, GateKey};
use crate::goal::{CriteriaSource, GoalConfig, GoalStatus, NewGoal, Origin};
use crate::policy::session::settings::Snapshot;

impl CallHandler<'_> {
    pub fn compare_config(
        &mut self,
        key: &GateKey,
        goal_id: &str,
        includes_protected: bool,
    ) -> Result<BTreeSet<Difference>> {
        let snapshot = self.load_snapshot(goal_id)?;
        let config = &snapshot.terms;
        let workspace = self.get_workspace(&key.root);
        let mut differences = BTreeSet::new();
        let mut compare = |part, frozen, current| {
            if frozen != current {
                differences.insert(Difference { part, digest: Some(current) });
            }
        };
        if !has_custom_source(config, key) {
            let frozen = compute_digest(Ok(&config.gate));
            compare(ConfigPart::Criteria, frozen, compute_digest(load_gate(key)));
        }
        let settings = compute_digest(Snapshot::take(&workspace));
        compare(ConfigPart::Settings, compute_digest(Ok(&config.settings)), settings);
        let granted = compute_digest(self.get_user_grants().resolve(&workspace));
        compare(ConfigPart::Grants, compute_digest(Ok(&config.capabilities)), granted);
        if includes_protected && let Some(tree) = &self.load_scan(key, Some(goal_id)).tree {
            let protected = config.protection.list_differences(&config.gate, &key.root, tree);
            differences.extend(protected.iter().map(Difference::from));
        }
        Ok(differences)
    }

    pub fn store_config(
        &mut self,
        key: &GateKey,
        goal_id: Option<&str>,
        inheritance: Option<Inheritance>,
    ) -> Result<Option<String>> {
        let Some(config) = self.build_config(key, goal_id, inheritance)? else { return Ok(None) };
        let Some(goal_id) = goal_id else {
            let file = key.directory.join("donegate.toml");
            let objective =
                config.gate.criteria().goal.as_deref().filter(|it| !it.trim().is_empty());
            let new = NewGoal {
                objective: objective.map_or_else(
                    || format!("pass the checks of {}", file.display()),
                    |objective| format_one_line(objective, 1000),
                ),
                workspace: key.root.clone(),
                session: self.call.session.clone(),
                origin: Origin::SessionGate,
                ..NewGoal::default()
            };
            return Ok(Some(self.goals.create(new, &config)?.id));
        };
        let current = self.load_snapshot(goal_id)?;
        if current.goal.status != GoalStatus::Cancelled
            && !config.difference_from(&current.terms).is_empty()
        {
            self.goals.amend(goal_id, &config)?;
        }
        Ok(Some(goal_id.to_owned()))
    }

    fn build_config(
        &mut self,
        key: &GateKey,
        goal_id: Option<&str>,
        inheritance: Option<Inheritance>,
    ) -> Result<Option<GoalConfig>> {
        let workspace = self.get_workspace(&key.root);
        let grants = self.get_user_grants();
        let default_source = Some(build_default_source(key));
        let Some(Inheritance { goal_id: earlier_id, parts }) = inheritance else {
            let Some(gate) = load_gate(key)? else { return Ok(None) };
            let config = self.goals.freeze_without_base(&workspace, gate, &grants)?;
            return Ok(Some(GoalConfig { source: default_source, ..config }));
        };
        let earlier = &self.load_snapshot(earlier_id)?.terms;
        let is_custom = goal_id == Some(earlier_id) && has_custom_source(earlier, key);
        let source = if is_custom { earlier.source.clone() } else { default_source };
        let Some(parts) = parts else {
            let capabilities = grants.resolve(&workspace)?;
            return Ok(Some(GoalConfig { capabilities, source, ..earlier.clone() }));
        };
        let keeps_criteria = is_custom || parts.iter().any(|it| it.part == ConfigPart::Criteria);
        let gate = if keeps_criteria { Some(earlier.gate.clone()) } else { load_gate(key)? };
        let Some(gate) = gate else { return Ok(None) };
        let mut config = self.goals.freeze_without_base(&workspace, gate, &grants)?;
        for Difference { part, .. } in parts {
            match part {
                ConfigPart::Protected(label) => {
                    Arc::make_mut(&mut config.protection)
                        .inherit_digest(&earlier.protection, label);
                }
                ConfigPart::Settings => config.settings = earlier.settings.clone(),
                ConfigPart::Criteria | ConfigPart::Grants => {}
            }
        }
        Ok(Some(GoalConfig { source, ..config }))
    }
}

/// Loads the criteria in exactly the directory of `key`, if there are any.
fn load_gate(key: &GateKey) -> Result<Option<Gate>> {
    let workspace = Workspace { root: key.root.clone(), start: key.get_path() };
    let file = workspace.find_criteria().filter(|file| file.parent() == Some(&workspace.start));
    file.map(|_| Draft::load(&workspace, None, &[])?.freeze_measurable()).transpose()
}

fn build_default_source(key: &GateKey) -> CriteriaSource {
    CriteriaSource { directory: key.get_path(), ..CriteriaSource::default() }
}

/// Whether `goal amend` has given the gate criteria other than its file's.
fn has_custom_source(config: &GoalConfig, key: &GateKey) -> bool {
    config.source.clone().is_some_and(|source| {
        CriteriaSource { directory: key.get_path(), ..source } != build_default_source(key)
    })
}

/// A value that cannot be loaded is identified by its error.
fn compute_digest(value: Result<impl Serialize>) -> String {
    let value = value.map_err(|error| error.to_string());
    let mut value = serde_json::to_value(value).unwrap_or_else(|error| json!(error.to_string()));
    value.sort_all_objects();
    Digest::from_content(value.to_string()).to_hex()
}
