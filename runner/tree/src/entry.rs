//! The records of one file and one directory in a tree.

use std::path::Path;

use donegate_fs::StatSignature;
use serde::{Deserialize, Serialize};

use crate::paths::as_path;

/// What an entry is, and so what its digest covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    File = 0,
    Executable = 1,
    /// The digest is of the link's text.
    Symlink = 2,
    /// A FIFO, a device, or something unreadable or over 4 GiB. The digest is of its inode, size
    /// and times, so any write changes it.
    Opaque = 3,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub(crate) path: Box<[u8]>,
    pub kind: EntryKind,
    pub sha256: [u8; 32],
    /// Whether git's index lists it.
    pub tracked: bool,
    pub(crate) signature: StatSignature,
    /// Whether any later write will change `signature`, so that `sha256` may be reused.
    pub(crate) is_signature_reliable: bool,
}

impl Entry {
    /// Relative to the workspace.
    pub fn path(&self) -> &Path {
        as_path(&self.path)
    }
}

/// The state that reveals a file created and removed in a directory between two scans.
#[derive(Clone, Debug)]
pub(crate) struct DirectoryEntry {
    pub(crate) path: Box<[u8]>,
    pub(crate) signature: StatSignature,
    pub(crate) is_signature_reliable: bool,
    /// A hash of the signatures of its ignored entries, whose changes are not reported. `None` if
    /// the directory itself is ignored.
    pub(crate) ignored: Option<u64>,
}

pub(crate) fn find<'a>(entries: &'a [Entry], path: &[u8]) -> Option<&'a Entry> {
    let at = entries.binary_search_by(|entry| (*entry.path).cmp(path)).ok()?;
    Some(&entries[at])
}
