//! A fast check that a tree is unchanged, at half the cost of a scan: if no directory's signature
//! changed, no entry was added or removed, so nothing is listed or matched again.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use donegate_fs::StatSignature;
use rayon::prelude::*;
use rustix::fs::{Mode, openat};

use crate::digest::hash_entry;
use crate::entry::Entry;
use crate::paths::to_syscall_path;
use crate::snapshot::Tree;
use crate::walk::{DIRECTORY_FLAGS, MIN_PARALLEL_FILES, lstat, run_in_pool};

impl Tree {
    /// True only if nothing in this tree of `workspace` was written since its scan. Otherwise
    /// [`Tree::rescan`] finds the changes, if any.
    pub fn is_unchanged(&self, workspace: &Path) -> bool {
        let Ok(root) = rustix::fs::open(workspace, DIRECTORY_FLAGS, Mode::empty()) else {
            return false;
        };
        let root = root.as_fd();
        let same_names = !self.directories.is_empty()
            && self.directories.iter().all(|directory| {
                directory.is_signature_reliable
                    && lstat(root, to_syscall_path(&directory.path))
                        .is_ok_and(|stat| StatSignature::from_stat(&stat) == directory.signature)
            });
        let are_unchanged = |entries: &[Entry]| {
            entries.chunk_by(|a, b| a.get_parent() == b.get_parent()).all(|siblings| {
                let directory = openat(
                    root,
                    to_syscall_path(siblings[0].get_parent()),
                    DIRECTORY_FLAGS,
                    Mode::empty(),
                );
                directory.is_ok_and(|directory| {
                    siblings.iter().all(|entry| entry.is_unchanged(directory.as_fd()))
                })
            })
        };
        if !same_names || self.entries.len() < MIN_PARALLEL_FILES {
            return same_names && are_unchanged(&self.entries);
        }
        run_in_pool(|| self.entries.par_chunks(MIN_PARALLEL_FILES).all(are_unchanged))
            .unwrap_or(false)
    }
}

impl Entry {
    /// Empty, or ending in a slash. The path of a directory that cannot be read ends in one itself.
    fn get_parent(&self) -> &[u8] {
        let slash = memchr::memrchr(b'/', &self.path[..self.path.len() - 1]);
        &self.path[..slash.map_or(0, |slash| slash + 1)]
    }

    fn is_unchanged(&self, directory: BorrowedFd) -> bool {
        let name = &self.path[self.get_parent().len()..];
        lstat(directory, name).is_ok_and(|stat| {
            let same_content = || {
                hash_entry(directory, name, &stat).is_ok_and(|now| now == (self.kind, self.sha256))
            };
            StatSignature::from_stat(&stat) == self.signature
                && (self.is_signature_reliable || same_content())
        })
    }
}
