//! The state directory's layout, permissions and size limits.

use std::ffi::OsStr;
use std::fs::{self, DirEntry, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::paths::{create_private_directory, get_ctime, measure_disk_usage};
use crate::remove::remove_tree;

/// The directory that `DONEGATE_HOME` names. It may also contain the user's own files.
#[derive(Clone, Copy, Debug)]
pub struct StateDirectory<'a> {
    root: &'a Path,
}

/// A subdirectory of the [`StateDirectory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subdirectory {
    BaseRuns,
    Bases,
    BuildCaches,
    BundleNames,
    Bundles,
    Code,
    Grants,
    Images,
    Installs,
    LatestTrees,
    Layers,
    OpenGoalMarkers,
    OutputLogs,
    PythonRuntimes,
    Results,
    RetainedTrees,
    Runs,
    Scratch,
    Sessions,
}

impl Subdirectory {
    fn get_relative_path(self) -> &'static str {
        match self {
            Self::BaseRuns => "bases/runs",
            Self::Bases => "bases/v1",
            Self::BuildCaches => "caches",
            Self::BundleNames => "bundles/v1/names",
            Self::Bundles => "bundles/v1",
            Self::Code => "code",
            Self::Grants => "grants",
            Self::Images => "images/v1",
            Self::Installs => "installs",
            Self::LatestTrees => "trees/latest",
            Self::Layers => "layers/v1",
            Self::OpenGoalMarkers => "open",
            Self::OutputLogs => "output",
            Self::PythonRuntimes => "python",
            Self::Results => "results",
            Self::RetainedTrees => "trees/kept",
            Self::Runs => "runs",
            Self::Scratch => "scratch",
            Self::Sessions => "sessions",
        }
    }

    /// The maximum total size in bytes and the maximum entry count.
    fn get_limits(self) -> (u64, usize) {
        match self {
            Self::BaseRuns => (64 << 20, 256),
            Self::Bases => (1 << 30, 512),
            Self::BuildCaches => (32 << 30, 256),
            Self::Bundles => (1 << 30, 256),
            Self::Code => (2 << 30, 1024),
            Self::Images => (128 << 30, 256),
            Self::LatestTrees => (256 << 20, 256),
            Self::Layers => (128 << 30, 4096),
            Self::OutputLogs => (32 << 20, 64),
            Self::PythonRuntimes => (256 << 20, 4),
            Self::Results => (1 << 30, 2048),
            Self::RetainedTrees | Self::Runs => (256 << 20, 4096),
            Self::BundleNames | Self::Sessions => (u64::MAX, 1024),
            Self::Grants | Self::Installs | Self::OpenGoalMarkers | Self::Scratch => {
                (u64::MAX, usize::MAX)
            }
        }
    }

    /// Whether `name` has a form that only donegate generates here. Goal ids are too short to
    /// show that, so entries named after a goal are identified through the ledger instead.
    fn is_generated_name(self, name: &str) -> bool {
        let after_digest = |length| {
            let (digest, suffix) = name.split_at_checked(length)?;
            digest.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')).then_some(suffix)
        };
        name.ends_with(StateDirectory::TEMPORARY_SUFFIX)
            || match self {
                Self::BuildCaches => after_digest(32) == Some(""),
                Self::Code => after_digest(64).is_some_and(|suffix| suffix.ends_with(".cwasm")),
                Self::Grants => after_digest(64) == Some(".json"),
                Self::LatestTrees => matches!(after_digest(64), Some("" | ".base" | ".record")),
                Self::OutputLogs | Self::Runs | Self::Scratch => false,
                _ => after_digest(64) == Some(""),
            }
    }

    /// The entries of `directory`, which has this role, that donegate created.
    pub fn list_entries_in(self, directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
        fs::read_dir(directory).into_iter().flatten().flatten().filter(move |entry| {
            entry.file_name().to_str().is_some_and(|name| self.is_generated_name(name))
        })
    }

    /// Of `entries`, given as path, metadata and size in bytes, selects the least recently
    /// changed that exceed this subdirectory's limits. The newest entry is never selected.
    pub fn select_evictions(
        self,
        entries: impl Iterator<Item = (PathBuf, Metadata, u64)>,
    ) -> impl Iterator<Item = PathBuf> {
        let (max_bytes, max_count) = self.get_limits();
        let mut entries: Vec<_> =
            entries.map(|(path, metadata, size)| (get_ctime(&metadata), size, path)).collect();
        entries.sort();
        let mut total_bytes = 0;
        entries.into_iter().rev().enumerate().filter_map(move |(index, (_, size, path))| {
            total_bytes += size;
            (index >= max_count || (index > 0 && total_bytes > max_bytes)).then_some(path)
        })
    }
}

impl<'a> StateDirectory<'a> {
    /// Ends the name of every temporary entry, so that one left by a killed process is recognized.
    pub const TEMPORARY_SUFFIX: &'static str = ".donegate";

    /// Accesses no file.
    pub fn new(root: &'a Path) -> Self {
        Self { root }
    }

    /// The parent of scratch directories when the state directory is not writable.
    pub fn get_fallback_scratch_path() -> PathBuf {
        let uid = rustix::process::geteuid().as_raw();
        std::env::temp_dir().join(format!("donegate-scratch-{uid}"))
    }

    pub fn get_ledger_path(self) -> PathBuf {
        self.root.join("ledger.sqlite")
    }

    pub fn get_path(self, subdirectory: Subdirectory) -> PathBuf {
        self.root.join(subdirectory.get_relative_path())
    }

    /// The entry of `subdirectory` that is named by the SHA-256 digest of `key`.
    pub fn get_entry_path(self, subdirectory: Subdirectory, key: impl AsRef<OsStr>) -> PathBuf {
        let digest = Sha256::digest(key.as_ref().as_bytes());
        let length = match subdirectory {
            Subdirectory::BuildCaches | Subdirectory::Runs => 16,
            _ => digest.len(),
        };
        self.get_path(subdirectory).join(data_encoding::HEXLOWER.encode(&digest[..length]))
    }

    /// The entries of `subdirectory` that donegate created.
    pub fn list_entries(
        self,
        subdirectory: Subdirectory,
    ) -> impl Iterator<Item = DirEntry> + use<> {
        subdirectory.list_entries_in(&self.get_path(subdirectory))
    }

    /// Makes the state directory private, if it exists.
    pub fn restrict_access(self) {
        Self::restrict_path(self.root);
    }

    /// Removes the group's and others' permissions from `path`, unless it belongs to another
    /// user or is a shared directory with the sticky bit, such as `/tmp`.
    pub fn restrict_path(path: &Path) {
        if let Ok(metadata) = path.metadata()
            && metadata.mode() & 0o077 != 0
            && metadata.mode() & 0o1000 == 0
            && metadata.uid() == rustix::process::geteuid().as_raw()
        {
            // This fails on a read-only file system, where the state must remain readable.
            let _ = fs::set_permissions(path, Permissions::from_mode(metadata.mode() & 0o700));
        }
    }

    /// Creates `directory`, and makes it and its ancestors up to the state directory private.
    pub fn create_directory(self, directory: &Path) -> io::Result<()> {
        create_private_directory(directory)?;
        let ancestors = directory.ancestors().take_while(|path| path.starts_with(self.root));
        ancestors.for_each(Self::restrict_path);
        Ok(())
    }

    /// Opens the private file at `path` for reading and appending, and creates it if necessary.
    pub fn open_file(self, path: &Path) -> io::Result<File> {
        self.create_directory(path.parent().unwrap_or(self.root))?;
        File::options().read(true).append(true).create(true).mode(0o600).open(path)
    }

    /// Atomically replaces `path` with a private file that contains what `write` writes.
    pub fn write_file(
        self,
        path: &Path,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let directory = path.parent().unwrap_or(self.root);
        self.create_directory(directory)?;
        let mut file =
            tempfile::Builder::new().suffix(Self::TEMPORARY_SUFFIX).tempfile_in(directory)?;
        write(file.as_file_mut())?;
        file.persist(path)?;
        Ok(())
    }

    /// Removes the oldest entries of `subdirectory` that exceed its limits.
    pub fn evict_oldest(self, subdirectory: Subdirectory) {
        Self::evict_among(subdirectory, self.list_entries(subdirectory));
    }

    /// Removes the oldest of `entries` that exceed the limits of `subdirectory`.
    pub fn evict_among(subdirectory: Subdirectory, entries: impl Iterator<Item = DirEntry>) {
        let entries = entries.filter_map(|entry| {
            let path = entry.path();
            let metadata = entry.metadata().ok()?;
            let size = if metadata.is_dir() { measure_disk_usage(&path) } else { metadata.len() };
            Some((path, metadata, size))
        });
        for path in subdirectory.select_evictions(entries) {
            // The next eviction retries an entry that cannot be removed now.
            let _ = remove_tree(rustix::fs::CWD, &path);
        }
    }
}
