//! Deletes old output. Goals, logs, verdicts and submissions are retained.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use donegate_core::support::error::Result;
use donegate_fs::{StateDirectory, Subdirectory};
use serde::Serialize;

use super::Goals;
use super::ledger::{QueryExt, get_unix_millis};

/// What [`Goals::prune`] deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Pruned {
    /// The number of evaluations whose output was deleted.
    pub evaluations: usize,
    /// The total size of the deleted output and files.
    pub bytes: u64,
}

impl Goals {
    /// Deletes the check output, worker logs and file lists that are older than `age`. Those of a
    /// proof are deleted only if `proofs` is set.
    pub fn prune(&self, age: Duration, proofs: bool) -> Result<Pruned> {
        let mut pruned = Pruned::default();
        // Files are deleted first: on a full disk, that frees space for the transaction.
        let query = "SELECT tree FROM goals JOIN evaluations ON evaluations.id = proof
                     WHERE tree NOTNULL AND NOT ?";
        let proof_trees: HashSet<String> =
            HashSet::from_iter(self.ledger.db().fetch_all(query, [proofs], |row| row.get(0))?);
        let trees = StateDirectory::new(&self.state).list_entries(Subdirectory::RetainedTrees);
        for file in trees.chain(self.list_output_logs()?).chain(self.list_worker_logs("true")?) {
            if let Ok(metadata) = file.metadata()
                && metadata
                    .modified()
                    .is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed >= age))
                && !proof_trees.contains(&*file.file_name().to_string_lossy())
                && fs::remove_file(file.path()).is_ok()
            {
                pruned.bytes += metadata.len();
            }
        }
        let cutoff =
            get_unix_millis().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
        self.ledger.delete_in_batches(|db, row_limit| {
            let delete = "DELETE FROM outputs WHERE evaluation IN (
                SELECT evaluation FROM outputs JOIN events ON id = evaluation WHERE at <= ?1
                AND (?2 OR evaluation NOT IN (SELECT proof FROM goals WHERE proof NOTNULL)) LIMIT ?3
            ) RETURNING octet_length(streams)";
            let sizes: Vec<u32> =
                db.fetch_all(delete, (cutoff, proofs, row_limit), |row| row.get(0))?;
            pruned.evaluations += sizes.len();
            pruned.bytes += sizes.iter().copied().map(u64::from).sum::<u64>();
            Ok(sizes.len())
        })?;
        Ok(pruned)
    }
}
