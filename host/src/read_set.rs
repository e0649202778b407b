//! The paths on which one run of a check depended.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// It is a record, and never an authorization: a check that races against its own system calls can
/// omit a path from it.
#[derive(Clone, Debug, Default)]
pub struct ReadSet {
    /// Absolute host paths with no symlink in a parent. Each directory and symlink that a lookup
    /// passed through has its own entry. `/proc`, `/sys` and devices are omitted.
    pub paths: BTreeMap<PathBuf, PathUse>,
    /// If set, the run may have depended on more than `paths`.
    pub incomplete_reason: Option<String>,
    pub(crate) attempts: Vec<Attempt>,
    /// The limit on open files, if a process reached it.
    pub(crate) reached_file_limit: Option<u64>,
}

/// Every use depends on the path's existence, file type, permissions and link target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathUse {
    /// Its size and timestamps were readable.
    pub metadata: bool,
    /// The file was opened for reading, executed, linked or moved.
    pub content: bool,
    /// The directory's entries were readable.
    pub listing: bool,
    /// The check attempted to create, modify or remove it.
    pub write: bool,
    /// The check saw the sandbox's own file at this path, or none, instead of the host's.
    pub is_private: bool,
}

impl PathUse {
    pub(crate) fn merge(&mut self, other: Self) {
        self.metadata |= other.metadata;
        self.content |= other.content;
        self.listing |= other.listing;
        self.write |= other.write;
        self.is_private &= other.is_private;
    }
}

/// An operation that the sandbox may have denied.
#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub target: Target,
    /// The number of recorded calls that followed the last such attempt.
    pub later_call_count: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Target {
    /// A host path whose content the layout hides. It need not exist.
    HiddenPath(PathBuf),
    /// A host path that the layout does not let checks write.
    ReadOnlyPath(PathBuf),
    /// The source of a directory's rename.
    MovedDirectory(PathBuf),
    Address(SocketAddr),
}
