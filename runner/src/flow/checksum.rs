//! Detects changes to the flow definition during a run, which a worker may have made. `--amend`
//! accepts them. Edits between runs need no confirmation.

use std::fs;

use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Error, Result};

use super::definition::Flow;
use crate::goal::Goals;

pub struct DefinitionChecksum<'a> {
    flow: &'a Flow,
    digest: String,
}

impl<'a> DefinitionChecksum<'a> {
    /// Fails if `flow` differs from its stored checksum, unless `amend` is set.
    pub fn verify(flow: &'a Flow, goals: &Goals, amend: bool) -> Result<Self> {
        let checksum = Self { flow, digest: compute_digest(flow) };
        if let Some((file, key)) = flow.file.as_ref().zip(checksum.get_note_key())
            && !amend
            && goals
                .ledger()
                .read_note::<String>(&key)?
                .is_some_and(|stored| stored != checksum.digest)
        {
            return Err(Error::invalid(format!(
                "{}, its settings or its modules changed while a loop ran, so a worker may have done it; \
                 undo the change, or accept it with `donegate loop --amend`",
                file.display()
            )));
        }
        Ok(checksum)
    }

    pub fn store(&self, goals: &Goals) -> Result<()> {
        self.update_stored(goals, true)
    }

    /// Removes the stored checksum, unless the flow has changed. A killed loop also leaves it.
    pub fn remove_if_unchanged(self, goals: &Goals) -> Result<()> {
        self.update_stored(goals, compute_digest(self.flow) != self.digest)
    }

    fn update_stored(&self, goals: &Goals, is_set: bool) -> Result<()> {
        self.get_note_key().map_or(Ok(()), |key| {
            goals.ledger().update_note(&key, |stored| *stored = is_set.then(|| self.digest.clone()))
        })
    }

    fn get_note_key(&self) -> Option<String> {
        self.flow.file.as_ref().map(|file| format!("flow {}", file.display()))
    }
}

fn compute_digest(flow: &Flow) -> String {
    // Reading a FIFO would block indefinitely.
    let contents = flow
        .list_sources()
        .filter(|file| file.is_file())
        .map(|file| Digest::from_content(fs::read(file).unwrap_or_default()).to_hex());
    Digest::from_content(
        contents.collect::<indexmap::IndexSet<_>>().into_iter().collect::<String>(),
    )
    .to_hex()
}
