//! Fingerprints the paths of a read set.
//!
//! A host file's fingerprint is its inode, size, mtime and ctime. No user can set a ctime, so an
//! edit that preserves the size and the mtime still changes it, and no content has to be hashed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cap_std::fs::MetadataExt as _;
use donegate_fs::{StatSignature, is_under_any};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::files::{JailFiles, is_missing};
use super::overlay::{Node, Overlay};
use crate::read_set::{PathUse, ReadSet};
use crate::sandbox::Sandbox;

type Fingerprint = [u8; 16];

/// No state has this fingerprint.
const UNMATCHED: Fingerprint = [0; 16];

/// The paths that a run depended on, and their state before it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Inputs {
    pub(super) paths: Vec<(PathBuf, PathUse, Fingerprint)>,
    /// Whether some are in an overlay's `cache` directories. Those have their state after the run,
    /// which is the one that the next evaluation restores.
    has_cached_paths: bool,
}

/// What a check can observe at one path.
#[derive(Serialize)]
enum PathState<'a> {
    Missing,
    Error(Option<i32>),
    Directory { mode: u32, owner: Option<[u32; 2]>, entries: Vec<(OsString, EntryType)> },
    Symlink { target: PathBuf, signature: Option<[u64; 4]> },
    File { mode: u32, owner: [u32; 2], signature: Option<[u64; 4]> },
    Written(&'a Node),
}

#[derive(Clone, Copy, Serialize)]
enum EntryType {
    Directory,
    Symlink,
    File,
    Other,
}

impl EntryType {
    /// `flags` are `is_dir`, `is_symlink` and `is_file`.
    fn from_flags(flags: [bool; 3]) -> Self {
        match flags {
            [true, _, _] => Self::Directory,
            [_, true, _] => Self::Symlink,
            [_, _, true] => Self::File,
            _ => Self::Other,
        }
    }
}

impl Inputs {
    /// Call it straight after the run that produced `read_set` in the directory `cwd`. `overlay`
    /// is the state before that run.
    pub fn capture(sandbox: &Sandbox, read_set: &ReadSet, cwd: &Path, overlay: &Overlay) -> Self {
        let reader = StateReader::new(sandbox, overlay);
        let workspace = &sandbox.context.spec.workspace;
        let paths = read_set.paths.iter().map(|(path, uses)| {
            // A directory's listing stands for its mtime, which an unrelated edit changes too. Every
            // shell stats its working directory.
            let is_dated = uses.metadata
                && path.starts_with(workspace)
                && !cwd.starts_with(path)
                // Later checks add files to a `cache` directory.
                && reader.find_cache(path).is_none();
            let uses = PathUse { listing: uses.listing || is_dated, ..*uses };
            // The run removed an earlier check's file. Its state after the run would also match an
            // evaluation in which that check no longer creates it.
            let is_consumed = uses.write
                && overlay.cache_paths.contains(path)
                && reader.find_cache(path).is_some_and(|files| !files.has_path(path));
            let fingerprint =
                if is_consumed { UNMATCHED } else { reader.compute_fingerprint(path, uses) };
            (path.clone(), uses, fingerprint)
        });
        let paths: Vec<_> = paths.collect();
        let has_cached_paths = paths.iter().any(|(path, ..)| reader.find_cache(path).is_some());
        Self { paths, has_cached_paths }
    }

    pub fn to_read_set(&self) -> ReadSet {
        let paths = self.paths.iter().map(|(path, uses, _)| (path.clone(), *uses)).collect();
        ReadSet { paths, ..ReadSet::default() }
    }

    pub fn list_paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(|(path, ..)| path.as_path())
    }

    /// Returns a host path that may have changed since `start_nanos`, so that its fingerprint need
    /// not be of what the run saw. Call it after [`Inputs::capture`].
    pub fn find_unstable_path(&self, sandbox: &Sandbox, start_nanos: u64) -> Option<&Path> {
        // A removal changes the ctime of the parent, which has its own entry.
        let is_unstable = |path: &Path| {
            (path.symlink_metadata())
                .is_ok_and(|file| !StatSignature::from_metadata(&file).predates(start_nanos))
                && sandbox.can_read(path)
        };
        let mut host_paths = self.paths.iter().filter(|(_, uses, _)| !uses.is_private);
        host_paths.find(|(path, ..)| is_unstable(path)).map(|(path, ..)| path.as_path())
    }

    /// Returns a path that a check in `sandbox` over `overlay` would see differently.
    pub fn find_changed_path(&self, sandbox: &mut Sandbox, overlay: &Overlay) -> Option<&Path> {
        if self.has_cached_paths {
            // Without the jail, the cached paths are compared with the host's, and so differ.
            let _ = sandbox.start_jail();
        }
        let reader = StateReader::new(sandbox, overlay);
        let is_changed = |(path, uses, fingerprint): &&(PathBuf, PathUse, Fingerprint)| {
            reader.compute_fingerprint(path, *uses) != *fingerprint
        };
        let mut changed = self.paths.iter().filter(is_changed).map(|(path, ..)| path.as_path());
        // A changed listing comes before the child that caused it, which is the better reason.
        let first = changed.next()?;
        Some(changed.next().filter(|next| next.starts_with(first)).unwrap_or(first))
    }
}

struct StateReader<'a> {
    overlay: &'a Overlay,
    cache_directories: Vec<PathBuf>,
    jail_files: Option<JailFiles<'a>>,
}

impl<'a> StateReader<'a> {
    fn new(sandbox: &'a Sandbox, overlay: &'a Overlay) -> Self {
        let jail_files = sandbox.context.jail.as_ref().and_then(|jail| JailFiles::open(jail).ok());
        Self { overlay, cache_directories: list_cache_directories(sandbox), jail_files }
    }

    fn find_cache(&self, path: &Path) -> Option<&JailFiles<'a>> {
        self.jail_files.as_ref().filter(|_| is_under_any(path, &self.cache_directories))
    }

    fn compute_fingerprint(&self, path: &Path, uses: PathUse) -> Fingerprint {
        let state = match self.find_cache(path) {
            Some(files) => read_cached_state(files, path, uses),
            None => self.read_state(path, uses),
        };
        let state = state.unwrap_or_else(|error| PathState::Error(error.raw_os_error()));
        // Only a link target that is not UTF-8 fails to serialize. It then never matches.
        let bytes = postcard::to_vec(&state)
            .unwrap_or_else(|_| donegate_fs::get_unix_nanos().to_le_bytes().into());
        let digest = Sha256::digest(bytes);
        std::array::from_fn(|index| digest[index])
    }

    fn read_state(&self, path: &Path, uses: PathUse) -> io::Result<PathState<'a>> {
        let lookup = self.overlay.look_up(path);
        let host =
            match (lookup.is_host_visible && !uses.is_private).then(|| path.symlink_metadata()) {
                Some(Err(error)) if is_missing(&error) => None,
                result => result.transpose()?,
            };
        let host_directory = host.as_ref().filter(|file| file.is_dir());
        let mode = match (lookup.node, &host) {
            (Some(Node::Directory { mode, .. }), _) => *mode,
            (None, Some(file)) if file.is_dir() => file.mode() & 0o7777,
            // A directory that the sandbox creates.
            (None, None) if uses.is_private && uses.listing => 0,
            (Some(Node::Removed), _) | (None, None) => return Ok(PathState::Missing),
            (Some(node), _) => return Ok(PathState::Written(node)),
            (None, Some(file)) if file.is_symlink() => {
                let signature =
                    uses.metadata.then(|| StatSignature::from_metadata(file).to_words());
                return Ok(PathState::Symlink { target: path.read_link()?, signature });
            }
            (None, Some(file)) => {
                let signature = StatSignature::from_metadata(file).to_words();
                return Ok(PathState::File {
                    mode: file.mode(),
                    owner: get_owner(file),
                    signature: (uses.metadata || uses.content || uses.write).then_some(signature),
                });
            }
        };
        let entries = if uses.listing {
            self.list_entries(path, host_directory.is_some())?
        } else {
            Vec::new()
        };
        Ok(PathState::Directory { mode, owner: host_directory.map(get_owner), entries })
    }

    fn list_entries(
        &self,
        path: &Path,
        is_on_host: bool,
    ) -> io::Result<Vec<(OsString, EntryType)>> {
        let mut entries = BTreeMap::new();
        for entry in is_on_host.then(|| path.read_dir()).transpose()?.into_iter().flatten() {
            let entry = entry?;
            let kind = entry.file_type()?;
            let flags = [kind.is_dir(), kind.is_symlink(), kind.is_file()];
            entries.insert(entry.file_name(), EntryType::from_flags(flags));
        }
        for (name, node) in self.overlay.list_children(path) {
            match node {
                Node::Removed => entries.remove(name),
                Node::Directory { .. } => entries.insert(name.into(), EntryType::Directory),
                Node::Symlink(_) => entries.insert(name.into(), EntryType::Symlink),
                Node::File { .. } => entries.insert(name.into(), EntryType::File),
            };
        }
        Ok(entries.into_iter().collect())
    }
}

/// The absolute `cache` directories, if `sandbox` has started a jail that retains them.
pub(super) fn list_cache_directories(sandbox: &Sandbox) -> Vec<PathBuf> {
    let spec = &sandbox.context.spec;
    let directories = spec.cache.iter().filter(|_| sandbox.has_overlay());
    directories.map(|directory| spec.workspace.join(directory)).collect()
}

fn get_owner(file: &Metadata) -> [u32; 2] {
    [file.uid(), file.gid()]
}

fn read_cached_state(
    files: &JailFiles,
    path: &Path,
    uses: PathUse,
) -> io::Result<PathState<'static>> {
    let Some(file) = files.read_metadata(path)? else { return Ok(PathState::Missing) };
    let location = files.locate_path(path);
    if file.is_symlink() {
        let target = files.root.read_link_contents(location)?;
        return Ok(PathState::Symlink { target, signature: None });
    }
    if !file.is_dir() {
        // An overlay's inode numbers do not persist.
        let signature = [file.mtime(), file.mtime_nsec(), file.ctime_nsec(), file.len() as i64];
        let signature = Some(signature.map(i64::cast_unsigned));
        return Ok(PathState::File { mode: file.mode(), owner: [0; 2], signature });
    }
    let mut entries = BTreeMap::new();
    for entry in
        uses.listing.then(|| files.root.read_dir(location)).transpose()?.into_iter().flatten()
    {
        let entry = entry?;
        let kind = entry.file_type()?;
        let flags = [kind.is_dir(), kind.is_symlink(), kind.is_file()];
        entries.insert(entry.file_name(), EntryType::from_flags(flags));
    }
    let entries = entries.into_iter().collect();
    Ok(PathState::Directory { mode: file.mode(), owner: None, entries })
}
