//! A snapshot of a workspace, and its digest.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

use crate::entry::{DirectoryEntry, Entry, find};

/// A workspace's files at one moment, sorted by the bytes of their paths.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub(crate) entries: Vec<Entry>,
    pub(crate) directories: Vec<DirectoryEntry>,
}

impl Tree {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn retain(&mut self, keep: impl FnMut(&Entry) -> bool) {
        self.entries.retain(keep);
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        find(&self.entries, path.as_os_str().as_bytes())
    }

    /// SHA-256, in hex, of every path with its kind and content. Equal trees have equal digests
    /// on any machine, whatever is committed.
    pub fn compute_digest(&self) -> String {
        self.compute_digest_under(Path::new(""))
    }

    /// [`Tree::compute_digest`], of the files under the relative `directory`.
    pub fn compute_digest_under(&self, directory: &Path) -> String {
        let prefix = directory.join("");
        let prefix = prefix.as_os_str().as_bytes();
        let mut hash = Sha256::new_with_prefix(b"donegate tree 1\0");
        for entry in self.entries.iter().filter(|entry| entry.path.starts_with(prefix)) {
            hash.update(&entry.path);
            hash.update([0, entry.kind as u8]);
            hash.update(entry.sha256);
        }
        HEXLOWER.encode(&hash.finalize())
    }
}
