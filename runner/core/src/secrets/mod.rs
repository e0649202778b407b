//! Finds the secret values that a process can read, and masks them in what it prints.

mod classify;
mod encodings;
mod expand;
mod matcher;
mod parse;
mod report;
mod sources;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

pub use self::matcher::MASK;
use self::matcher::{Matcher, StreamState};
pub use self::report::{MaskedOutput, mask_check, mask_report};

/// The secret values of a workspace and an environment. Files are read on first use, so an
/// evaluation with no text to mask reads none. The default masks nothing.
#[derive(Default)]
pub struct Secrets {
    workspace: Option<PathBuf>,
    variables: Vec<(String, String)>,
    loaded: OnceLock<(Matcher, Vec<String>)>,
    /// Checks that run in parallel have a thread each.
    masking_threads: Mutex<HashSet<ThreadId>>,
}

impl Secrets {
    pub fn new(workspace: &Path, variables: Vec<(String, String)>) -> Self {
        Self { workspace: Some(workspace.to_owned()), variables, ..Self::default() }
    }

    /// Reads the sources now, for a process that may change them.
    pub fn preload(&self) {
        self.get_matcher();
    }

    /// Returns whether this thread has masked any value since its last call.
    pub fn take_masked_flag(&self) -> bool {
        self.lock_masking_threads().remove(&thread::current().id())
    }

    fn lock_masking_threads(&self) -> MutexGuard<'_, HashSet<ThreadId>> {
        self.masking_threads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a description of each source that exceeded a limit, and so is not masked.
    pub fn list_skipped_sources(&self) -> &[String] {
        self.loaded.get().map_or(&[], |(_, skipped)| skipped)
    }

    /// Replaces each secret value in `text` with [`MASK`].
    pub fn mask_text(&self, text: &mut String) {
        if text.is_empty() || self.get_matcher().is_empty() {
            return;
        }
        let masked = self.mask_bytes(&mut StreamState::default(), text.as_bytes(), true);
        *text = String::from_utf8_lossy(&masked).into_owned();
    }

    fn mask_bytes(&self, state: &mut StreamState, bytes: &[u8], is_last: bool) -> Vec<u8> {
        let output = self.get_matcher().mask_chunk(state, bytes, is_last);
        if state.has_masked {
            self.lock_masking_threads().insert(thread::current().id());
        }
        output
    }

    fn get_matcher(&self) -> &Matcher {
        let load = || {
            let Some(workspace) = &self.workspace else { return Default::default() };
            let found = sources::collect_values(workspace, &self.variables);
            (
                Matcher::new(
                    found.values.iter().flat_map(|value| encodings::list_encodings(value)),
                ),
                found.skipped,
            )
        };
        &self.loaded.get_or_init(load).0
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// Masks one output stream, whatever its chunk boundaries are.
pub struct StreamMasker<'a> {
    secrets: &'a Secrets,
    state: StreamState,
}

impl<'a> StreamMasker<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, state: StreamState::default() }
    }

    /// Passes the masked form of `bytes` to `emit`, buffering a suffix that may start a secret.
    pub fn write_chunk(&mut self, bytes: &[u8], emit: impl FnOnce(&[u8])) {
        if self.secrets.get_matcher().is_empty() {
            return emit(bytes);
        }
        let output = self.secrets.mask_bytes(&mut self.state, bytes, false);
        if !output.is_empty() {
            emit(&output);
        }
    }

    /// Passes the buffered suffix, if any, to `emit` at the end of the stream.
    pub fn flush_buffer(&mut self, emit: impl FnOnce(&[u8])) {
        if !self.state.pending.is_empty() {
            emit(&self.secrets.mask_bytes(&mut self.state, &[], true));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_without_text_to_mask_read_no_source() {
        let directory = tempfile::tempdir().unwrap();
        let secrets = Secrets::new(directory.path(), Vec::new());
        StreamMasker::new(&secrets).flush_buffer(|_| panic!("the stream is empty"));
        secrets.mask_text(&mut String::new());
        assert!(secrets.list_skipped_sources().is_empty());
        assert!(secrets.loaded.get().is_none());
    }
}
