//! The error of every tree operation.

use std::io;
use std::path::PathBuf;

use crate::paths::MAX_DEPTH;

/// A failure to read or store a tree.
#[derive(Debug, thiserror::Error)]
pub enum TreeError {
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("{} is not a git index of version 2 to 4; `git status` reports how to repair it", .0.display())]
    Index(PathBuf),
    // One message for a missing and an unrelated repository, so that neither can be probed.
    #[error("{} does not lead to the repository of this work tree; run `git worktree repair` in a linked worktree, run `git config core.worktree \"$PWD\"` with a separate git directory, or remove it", .0.display())]
    Pointer(PathBuf),
    #[error("{} is nested more than {} directories deep; remove it, or have git ignore it", .0.display(), MAX_DEPTH)]
    TooDeep(PathBuf),
}
