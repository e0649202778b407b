//! Batches the files of a traversal, so that the host can prefilter many in one call.

use super::searcher::Searcher;
use crate::state::ShellState;

/// The first batch is small, because `-q` stops at the first match.
const MIN_BATCH_SIZE: usize = 64;
const MAX_BATCH_SIZE: usize = 4096;
/// Below this file count, prefiltering is no faster than reading in the guest.
const MIN_PREFILTER_FILES: usize = 8;

pub struct SearchTarget {
    pub path: String,
    /// False if the file is known to have no selected line.
    pub may_match: bool,
}

#[derive(Default)]
pub struct BatchQueue {
    paths: Vec<String>,
    dequeued_count: usize,
}

impl BatchQueue {
    /// Returns whether a batch is ready.
    pub fn push(&mut self, path: String) -> bool {
        self.paths.push(path);
        self.paths.len() >= (self.dequeued_count * 3).clamp(MIN_BATCH_SIZE, MAX_BATCH_SIZE)
    }

    pub fn take(&mut self, shell: &ShellState, search: &Searcher) -> Vec<SearchTarget> {
        let paths = std::mem::take(&mut self.paths);
        self.dequeued_count += paths.len();
        let match_flags = if search.settings.is_inverted || paths.len() < MIN_PREFILTER_FILES {
            vec![true; paths.len()]
        } else {
            let full_paths: Vec<_> = paths.iter().map(|path| shell.resolve_path(path)).collect();
            shell.system.prefilter_files(&full_paths, search.matcher.get_prefilter())
        };
        paths
            .into_iter()
            .zip(match_flags)
            .map(|(path, may_match)| SearchTarget { path, may_match })
            .collect()
    }
}
