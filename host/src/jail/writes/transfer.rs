//! Copies what one check wrote in its jail to another jail.
//!
//! No process runs in either jail meanwhile, so a path cannot change between two calls.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cap_std::fs::{Dir, OpenOptions};
use donegate_fs::{StatSignature, get_unix_nanos};

use crate::deadline::Deadline;
use crate::job::Termination;
use crate::scratch::{ScratchDirectory, edit};

/// A directory whose writes are discarded with its jail.
pub struct WritableRoot {
    /// Identifies it in every jail of an evaluation.
    pub name: PathBuf,
    /// Has an entry for every write: an overlay's upper directory, or the directory itself.
    pub backing: PathBuf,
    pub overlay: Option<OverlayPaths>,
    /// Whether it started with an earlier evaluation's `cache` directories.
    pub has_restored_cache: bool,
}

pub struct OverlayPaths {
    pub mount_point: PathBuf,
    pub lower: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum EntryState {
    /// Also a socket, a FIFO or a device, which has no content to copy.
    Absent,
    Directory {
        mode: u32,
        owner: (u32, u32),
    },
    File(StatSignature),
}

type EntryStates = BTreeMap<PathBuf, EntryState>;

/// The state of each [`WritableRoot`] before a check.
pub struct WriteBaseline {
    roots: Vec<EntryStates>,
    /// Whether the jail started for this check, so that its restored cache is exported too.
    is_initial: bool,
}

/// Contains the regular files of any number of [`Writes`], which it must outlive.
#[derive(Default)]
pub struct WriteStorage {
    directory: OnceLock<ScratchDirectory>,
    file_count: AtomicU64,
}

impl WriteStorage {
    fn allocate_path(&self, state_directory: &Path) -> io::Result<PathBuf> {
        let directory = match self.directory.get() {
            Some(directory) => directory,
            None => {
                let directory = ScratchDirectory::new(state_directory)?;
                self.directory.get_or_init(|| directory)
            }
        };
        Ok(directory.path.join(self.file_count.fetch_add(1, Ordering::Relaxed).to_string()))
    }
}

/// The files that one check created, modified or removed.
#[derive(Default)]
pub struct Writes {
    /// The name of each root, and its entries with parents first.
    roots: Vec<(PathBuf, Vec<WrittenEntry>)>,
    /// The directory in whose path the jail differs from others, if it has no mounts.
    prefix: Option<PathBuf>,
}

struct WrittenEntry {
    path: PathBuf,
    /// `None` if it was removed.
    metadata: Option<Metadata>,
    /// A symlink's target, or the path of a regular file's content.
    content: PathBuf,
    /// Whether it comes from the restored cache, and so never replaces a newer file.
    is_cached: bool,
}

impl WritableRoot {
    fn scan_entries(&self) -> EntryStates {
        let mut states = EntryStates::new();
        let mut directories = vec![PathBuf::new()];
        while let Some(directory) = directories.pop() {
            for entry in list_entries(&self.backing.join(&directory)) {
                let path = directory.join(entry.file_name());
                let state = match entry.metadata() {
                    Ok(metadata) if metadata.is_dir() => {
                        directories.push(path.clone());
                        let owner = (metadata.uid(), metadata.gid());
                        EntryState::Directory { mode: metadata.mode(), owner }
                    }
                    Ok(metadata) if metadata.is_file() || metadata.is_symlink() => {
                        EntryState::File(StatSignature::from_metadata(&metadata))
                    }
                    _ => EntryState::Absent,
                };
                states.insert(path, state);
            }
            // A directory that was removed and recreated hides its old entries with no whiteout.
            if let Some(OverlayPaths { mount_point, lower }) = &self.overlay
                && let path = mount_point.join(&directory)
                // The entries of another mount are not the overlay's.
                && get_device(&path) == get_device(mount_point)
                && let Ok(visible) = path.read_dir()
            {
                let names: HashSet<_> = visible.flatten().map(|entry| entry.file_name()).collect();
                let lower = list_entries(&lower.join(&directory)).map(|it| it.file_name());
                let hidden = lower.filter(|name| !names.contains(name));
                states.extend(hidden.map(|name| (directory.join(name), EntryState::Absent)));
            }
        }
        states
    }
}

fn get_device(directory: &Path) -> Option<u64> {
    directory.metadata().ok().map(|metadata| metadata.dev())
}

/// An unreadable directory has no entries, as in a copy of the workspace.
fn list_entries(directory: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    directory.read_dir().into_iter().flatten().flatten()
}

impl WriteBaseline {
    pub fn capture(roots: &[WritableRoot], is_initial: bool) -> Self {
        let roots: Vec<_> = roots.iter().map(WritableRoot::scan_entries).collect();
        // A write in the same clock tick as the previous one would leave the signature unchanged.
        let now = get_unix_nanos();
        let signatures =
            roots.iter().flat_map(|states| states.values()).filter_map(|it| match it {
                EntryState::File(signature) if signature.changed <= now => Some(signature),
                _ => None,
            });
        if let Some(newest) = signatures.max_by_key(|signature| signature.changed) {
            while !newest.is_settled(get_unix_nanos()) {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        Self { roots, is_initial }
    }
}

/// The inputs of a copy out of or into one jail.
pub struct WriteTransfer<'a> {
    pub roots: Vec<WritableRoot>,
    /// The jail's scratch directory, if checks see it in their paths.
    pub prefix: Option<&'a Path>,
    pub state_directory: &'a Path,
    pub max_bytes: u64,
    pub deadline: &'a Deadline,
}

impl WriteTransfer<'_> {
    pub fn export_writes(
        &self,
        baseline: &WriteBaseline,
        storage: &WriteStorage,
    ) -> Result<Writes, Termination> {
        let mut writes = Writes { prefix: self.prefix.map(Path::to_owned), ..Writes::default() };
        let mut total_bytes = 0u64;
        for (root, before) in self.roots.iter().zip(&baseline.roots) {
            let after = root.scan_entries();
            let includes_cache = baseline.is_initial && root.has_restored_cache;
            let mut entries = Vec::new();
            for (path, is_cached) in list_written_paths(before, &after, includes_cache) {
                self.deadline.ensure_not_expired()?;
                let source = root.backing.join(path);
                let exists = after.get(path).is_some_and(|state| *state != EntryState::Absent);
                let create_error =
                    |error: io::Error| create_copy_error(&root.name.join(path), &error);
                let metadata =
                    exists.then(|| source.symlink_metadata()).transpose().map_err(create_error)?;
                let mut content = PathBuf::new();
                match &metadata {
                    Some(link) if link.is_symlink() => content = source.read_link()?,
                    Some(file) if file.is_file() => {
                        total_bytes = total_bytes.saturating_add(file.len());
                        if total_bytes > self.max_bytes {
                            return Err(create_size_error(self.max_bytes));
                        }
                        content = storage.allocate_path(self.state_directory)?;
                        let mut original = open_source(&source, file).map_err(create_error)?;
                        io::copy(&mut original, &mut File::create_new(&content)?)?;
                    }
                    _ => {}
                }
                entries.push(WrittenEntry { path: path.into(), metadata, content, is_cached });
            }
            if !entries.is_empty() {
                writes.roots.push((root.name.clone(), entries));
            }
        }
        Ok(writes)
    }

    pub fn import_writes(&self, writes: &Writes) -> Result<(), Termination> {
        // Scratch directories have names of one length, so even a binary file can be relocated.
        let relocation = (writes.prefix.as_deref().zip(self.prefix))
            .map(|(old, new)| (old.as_os_str().as_bytes(), new.as_os_str().as_bytes()))
            .filter(|(old, new)| old.len() == new.len());
        for (name, entries) in &writes.roots {
            let root = self.roots.iter().find(|root| root.name == *name).ok_or_else(|| {
                io::Error::other(format!("{} is not writable in this check's jail", name.display()))
            })?;
            let path = root.overlay.as_ref().map_or(&root.backing, |it| &it.mount_point);
            let target = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
            let create_error = |entry: &WrittenEntry, error: io::Error| {
                create_copy_error(&name.join(&entry.path), &error)
            };
            for entry in entries {
                self.deadline.ensure_not_expired()?;
                entry.create_in(&target, relocation).map_err(|error| create_error(entry, error))?;
            }
            // Last, since a directory may be read-only.
            for entry in entries.iter().rev() {
                if let Some(metadata) = entry.metadata.as_ref().filter(|it| it.is_dir()) {
                    let directory = target.open(&entry.path).map(|it| it.into_std());
                    directory
                        .and_then(|directory| copy_attributes(metadata, &directory))
                        .map_err(|error| create_error(entry, error))?;
                }
            }
        }
        Ok(())
    }
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.roots.is_empty()
    }
}

/// Each changed path with its ancestors, and whether it is included only for `includes_cache`.
fn list_written_paths<'a>(
    before: &'a EntryStates,
    after: &'a EntryStates,
    includes_cache: bool,
) -> BTreeMap<&'a Path, bool> {
    let is_directory = |path: &Path| {
        path.as_os_str().is_empty() || matches!(after.get(path), Some(EntryState::Directory { .. }))
    };
    let present = after.iter().filter_map(|(path, state)| {
        let is_unchanged = before.get(path) == Some(state);
        (!is_unchanged || includes_cache && *state != EntryState::Absent)
            .then_some((path, is_unchanged))
    });
    let removed = before
        .keys()
        .filter(|path| !after.contains_key(*path) && path.parent().is_some_and(is_directory))
        .map(|path| (path, false));
    let mut paths = BTreeMap::new();
    for (path, is_cached) in present.chain(removed) {
        for ancestor in path.ancestors().take_while(|it| !it.as_os_str().is_empty()) {
            paths.entry(ancestor).or_insert(is_cached);
        }
    }
    paths
}

impl WrittenEntry {
    /// `relocation` replaces one absolute path with another, in content and in link targets.
    fn create_in(&self, root: &Dir, relocation: Option<(&[u8], &[u8])>) -> io::Result<()> {
        let Some(metadata) = &self.metadata else {
            return edit::remove(root, &self.path);
        };
        let existing = root.symlink_metadata(&self.path).ok();
        if metadata.is_dir() {
            let Some(existing) = existing.filter(|existing| existing.is_dir()) else {
                edit::remove(root, &self.path)?;
                return root.create_dir(&self.path);
            };
            if cap_std::fs::MetadataExt::mode(&existing) & 0o700 != 0o700 {
                let permissions = cap_std::fs::Permissions::from_std(Permissions::from_mode(0o700));
                root.set_permissions(&self.path, permissions)?;
            }
            return Ok(());
        }
        if let Some(existing) = existing {
            if self.is_cached && existing.modified()?.into_std() >= metadata.modified()? {
                return Ok(());
            }
            edit::remove(root, &self.path)?;
        }
        if metadata.is_symlink() {
            let target = self.content.as_os_str().as_bytes();
            let relocated =
                relocation.and_then(|(old, new)| Some([new, target.strip_prefix(old)?].concat()));
            let target = OsString::from_vec(relocated.unwrap_or_else(|| target.into()));
            return root.symlink_contents(target, &self.path);
        }
        let mut options = OpenOptions::new();
        options.read(true).write(true).create_new(true);
        let file = root.open_with(&self.path, &options)?.into_std();
        io::copy(&mut File::open(&self.content)?, &mut &file)?;
        if let Some((old, new)) = relocation {
            replace_bytes(&file, metadata.len(), old, new)?;
        }
        file.set_modified(metadata.modified()?)?;
        copy_attributes(metadata, &file)
    }
}

/// Opens a file even if its mode denies that to its owner.
fn open_source(path: &Path, metadata: &Metadata) -> io::Result<File> {
    if metadata.mode() & 0o400 != 0 {
        return File::open(path);
    }
    fs::set_permissions(path, Permissions::from_mode(0o400))?;
    let file = File::open(path);
    fs::set_permissions(path, metadata.permissions())?;
    file
}

/// Sets only what differs, since a directory of the workspace may belong to another user.
fn copy_attributes(source: &Metadata, target: &File) -> io::Result<()> {
    let current = target.metadata()?;
    if (current.uid(), current.gid()) != (source.uid(), source.gid()) {
        // This succeeds only for root.
        let _ = std::os::unix::fs::fchown(target, Some(source.uid()), Some(source.gid()));
    }
    if current.mode() == source.mode() {
        return Ok(());
    }
    target.set_permissions(source.permissions())
}

/// Replaces each occurrence of `old` with `new`, which has the same length.
fn replace_bytes(file: &File, length: u64, old: &[u8], new: &[u8]) -> io::Result<()> {
    const CHUNK_BYTES: usize = 1 << 20;
    let mut buffer = Vec::new();
    for offset in (0..length).step_by(CHUNK_BYTES) {
        buffer.resize((length - offset).min((CHUNK_BYTES + old.len()) as u64) as usize, 0);
        file.read_exact_at(&mut buffer, offset)?;
        for index in memchr::memmem::find_iter(&buffer, old) {
            file.write_all_at(new, offset + index as u64)?;
        }
    }
    Ok(())
}

/// A check can cause only these errors, and they must not excuse it as a fault of the machine.
fn create_copy_error(path: &Path, error: &io::Error) -> Termination {
    let reason = format!("{error}: {}", path.display());
    match error.kind() {
        io::ErrorKind::InvalidFilename | io::ErrorKind::PermissionDenied => {
            Termination::SpawnFailed(reason)
        }
        _ => Termination::InternalError(reason),
    }
}

fn create_size_error(max_bytes: u64) -> Termination {
    Termination::Limit(format!(
        "its files exceed the limit of {}; raise limits.disk in the policy",
        bytesize::ByteSize(max_bytes)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replace_bytes_replaces_matches_across_chunk_boundaries() {
        let padding = ".".repeat((1 << 20) - 7);
        let file = tempfile::tempfile().unwrap();
        let content = format!("/old{padding}/old/old");
        file.write_all_at(content.as_bytes(), 0).unwrap();
        replace_bytes(&file, content.len() as u64, b"/old", b"/new").unwrap();
        assert!(io::read_to_string(file).unwrap() == format!("/new{padding}/new/new"));
    }
}
