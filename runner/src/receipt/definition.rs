//! The criteria recorded in a receipt, and their conversion back to a gate.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::bundle::BundleStore;
use donegate_core::criteria::{Criteria, FileContents};
use donegate_core::gate::{Draft, Gate};
use donegate_core::report::ResolvedBundle;
use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::paths::is_contained_relative_path;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The fields of criteria that bring ignored files into the tree.
const TREE_FIELDS: [&str; 5] =
    ["outputs", "protect", "restore", "included_protect", "included_restore"];

/// A gate, with digests in place of its files. A bundle's checks name it by its digest.
#[derive(Serialize, Deserialize)]
pub struct GateDefinition {
    criteria: Map<String, Value>,
    pub(super) start: PathBuf,
    pub(super) files: BTreeMap<String, String>,
}

impl GateDefinition {
    pub fn from_gate(gate: &Gate) -> Result<Self> {
        let files: BTreeMap<_, _> = gate
            .files()
            .iter()
            .map(|(name, bytes)| (name, Digest::from_content(&**bytes).to_hex()))
            .collect();
        let start = gate
            .start()
            .to_str()
            .ok_or_else(|| Error::invalid("the starting directory's name is not UTF-8"))?;
        serde_json::from_value(json!({"criteria": gate.criteria(), "start": start, "files": files}))
            .or_fault("cannot describe the criteria")
    }

    /// SHA-256 of the canonical JSON, so that tools which reorder keys do not change it.
    pub fn compute_digest(&self) -> String {
        let mut value = json!(self);
        value.sort_all_objects();
        Digest::from_content(value.to_string()).to_hex()
    }

    /// A gate with no checks that selects the same tree as the full gate.
    pub(super) fn build_tree_gate(&self) -> Result<Gate> {
        let mut fields = self.criteria.clone();
        fields.retain(|field, _| TREE_FIELDS.contains(&field.as_str()));
        Gate::new(parse_criteria(fields)?, self.validate_start()?, FileContents::new())
    }

    /// Rebuilds the evaluated gate. Its files are looked up by digest in `bundles` and in
    /// `workspace`.
    pub fn rebuild_gate(
        &self,
        bundles: &[ResolvedBundle],
        workspace: &Path,
        store: &BundleStore,
    ) -> Result<Gate> {
        let criteria = parse_criteria(self.criteria.clone())?;
        let start = self.validate_start()?;
        let mut directories = vec![workspace.join(&start)];
        for bundle in bundles {
            directories.push(bundle.fetch(store)?);
        }
        let mut found = BTreeMap::new();
        for (index, directory) in directories.into_iter().enumerate() {
            let mut draft =
                Draft::from_value("the receipt", criteria.to_json_with_bundle_paths()?)?;
            draft.search_directories = vec![directory];
            draft.workspace_root = Some(workspace.to_owned());
            draft.is_packed = index > 0;
            // The files may be spread over several directories, so a missing one is no error here.
            let _ = draft.read_files();
            found.extend(
                draft
                    .files
                    .into_values()
                    .map(|bytes| (Digest::from_content(&*bytes).to_hex(), bytes)),
            );
        }
        let files = self.files.iter().map(|(name, digest)| {
            let bytes = found.get(digest).ok_or_else(|| {
                Error::invalid(format!(
                    "the receipt's criteria need `{name}` as it then was; name them with --criteria FILE"
                ))
            })?;
            Ok((name.clone(), bytes.clone()))
        });
        let mut gate = Gate::restore(criteria, start, files.collect::<Result<_>>()?)?;
        gate.bundles = bundles.to_vec();
        Ok(gate)
    }

    fn validate_start(&self) -> Result<PathBuf> {
        if self.start != Path::new("") && !is_contained_relative_path(&self.start) {
            return Err(Error::invalid("the receipt's checks start outside the workspace"));
        }
        Ok(self.start.clone())
    }
}

fn parse_criteria(fields: Map<String, Value>) -> Result<Criteria> {
    serde_json::from_value(fields.into()).or_invalid("cannot read the receipt's criteria")
}
