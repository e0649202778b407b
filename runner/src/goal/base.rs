//! Records the base of a goal or a turn.

use std::path::Path;

use donegate_core::rules::base::record_base;
use donegate_core::support::error::Result;
use donegate_fs::{StateDirectory, Subdirectory};
use donegate_host::Capabilities;
use donegate_tree::Tree;

use super::Goals;
use super::ledger::QueryExt;

impl Goals {
    /// Calls [`record_base`], and evicts the oldest recordings that no open goal refers to.
    pub(crate) fn record_base(
        &self,
        tree: &Tree,
        tree_digest: &str,
        workspace: &Path,
        load_capabilities: impl FnOnce() -> Option<Capabilities>,
    ) -> Result<String> {
        let (id, has_grown) =
            record_base(tree, tree_digest, workspace, &self.state, load_capabilities)?;
        if has_grown {
            let query = "SELECT coalesce(frozen ->> 'base', '') FROM terms WHERE id IN
                (SELECT state ->> 'terms' FROM goals
                 WHERE status IN ('active', 'paused', 'blocked') AND NOT standing)";
            let mut retained: Vec<String> =
                self.ledger.db().fetch_all(query, [], |row| row.get(0))?;
            retained.push(id.clone());
            let layers = StateDirectory::new(&self.state).list_entries(Subdirectory::Bases);
            let unreferenced = layers.filter(|layer| {
                !retained.iter().any(|id| id.contains(&*layer.file_name().to_string_lossy()))
            });
            StateDirectory::evict_among(Subdirectory::Bases, unreferenced);
        }
        Ok(id)
    }
}
