//! The directory that contains one evaluation's writes.

pub mod build_cache;
pub mod changes;
pub mod copy;
pub mod edit;
mod relocate;
pub mod tool_caches;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use donegate_fs::{StateDirectory, Subdirectory, remove_tree};
use rustix::fs::{self as raw};

/// The names of the overlay's directories, and of the copy, in the scratch directory.
pub const UPPER: &str = "upper";
pub const WORK: &str = "work";
pub const COPY: &str = "copy";
/// The directories of the overlay over Go's build cache.
pub const GO_UPPER: &str = "go-upper";
pub const GO_WORK: &str = "go-work";

/// Locked while in use, and removed when dropped. One that a killed process left is unlocked,
/// and the next evaluation removes it.
pub struct ScratchDirectory {
    pub path: PathBuf,
    _lock: File,
}

impl ScratchDirectory {
    pub fn new(state: &Path) -> io::Result<Self> {
        let directory = StateDirectory::new(state);
        Self::new_in(directory, &directory.get_path(Subdirectory::Scratch)).or_else(|error| {
            Self::new_in(directory, &StateDirectory::get_fallback_scratch_path()).map_err(|_| {
                let state = state.display();
                io::Error::other(format!("cannot create a scratch directory in {state}: {error}; free some space, or set DONEGATE_HOME to a writable directory"))
            })
        })
    }

    fn new_in(state: StateDirectory, parent: &Path) -> io::Result<Self> {
        state.create_directory(parent)?;
        if parent.symlink_metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        let parent = parent.canonicalize()?;
        // Locking an orphaned directory and dropping it removes it.
        Subdirectory::Scratch
            .list_entries_in(&parent)
            .for_each(|entry| drop(Self::try_lock(entry.path())));
        Self::create_in(&parent)
    }

    /// Like `new`, but does not search for orphaned directories again.
    pub fn create_sibling(&self) -> io::Result<Self> {
        Self::create_in(self.path.parent().expect("it was created in a directory"))
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        loop {
            let path = tempfile::Builder::new()
                .prefix("")
                .suffix(StateDirectory::TEMPORARY_SUFFIX)
                .tempdir_in(parent)?
                .keep();
            // Another process may remove it before it is locked.
            if let Some(scratch) = Self::try_lock(path)? {
                return Ok(scratch);
            }
        }
    }

    fn try_lock(path: PathBuf) -> io::Result<Option<Self>> {
        let lock = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            lock => lock?,
        };
        match lock.try_lock() {
            Ok(()) => Ok(path.exists().then(|| Self { path, _lock: lock })),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for ScratchDirectory {
    fn drop(&mut self) {
        let _ = remove_tree(raw::CWD, &self.path);
    }
}
