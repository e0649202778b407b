//! Records what one check wrote, and replays it in another evaluation's sandbox.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cap_std::fs::{Metadata, MetadataExt, Permissions, PermissionsExt};
use donegate_fs::is_under_any;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::files::JailFiles;
use super::fingerprint::{Inputs, list_cache_directories};
use super::overlay::{Node, Overlay};
use crate::capabilities::Tier;
use crate::layout::Access;
use crate::read_set::ReadSet;
use crate::sandbox::Sandbox;
use crate::scratch::{changes, edit, tool_caches};

const MAX_REPLAYED_FILES: usize = 10_000;
const MAX_REPLAYED_BYTES: u64 = 64 << 20;

/// The net effect of one check's writes, except those to `cache` directories and tools' caches.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RecordedWrites {
    /// By host path.
    pub(super) nodes: BTreeMap<PathBuf, Node>,
    /// Each file's range in the contents, oldest file first. `None` if they cannot be replayed.
    files: Option<Vec<(PathBuf, Range<usize>)>>,
    /// The paths that it wrote in `cache` directories, and did not remove.
    pub(super) cache_paths: Vec<PathBuf>,
}

impl RecordedWrites {
    /// Call it straight after the run that started at `start_nanos` and produced `read_set`.
    /// `overlay` is the state before it. Also returns the files' contents, for `replay`. Fails if a
    /// [`Node`] cannot describe some write.
    pub fn capture(
        sandbox: &Sandbox,
        read_set: &ReadSet,
        overlay: &Overlay,
        start_nanos: u64,
    ) -> io::Result<(Self, Vec<u8>)> {
        // Without a jail, nothing is writable.
        let Some(jail) = &sandbox.context.jail else { return Ok(Default::default()) };
        let files = JailFiles::open(jail)?;
        let start_time = UNIX_EPOCH + Duration::from_nanos(start_nanos);
        let (mut nodes, mut written_files) =
            list_writes(sandbox, &files, read_set, overlay, start_time)?;
        written_files.sort_by_key(|(_, file)| (file.mtime(), file.mtime_nsec()));

        let total_bytes = written_files.iter().fold(0, |sum, (_, it)| it.len().saturating_add(sum));
        let is_small =
            total_bytes <= MAX_REPLAYED_BYTES && written_files.len() <= MAX_REPLAYED_FILES;
        // The path of a workspace's copy differs in each evaluation.
        let names_copy = |bytes: &[u8]| {
            jail.get_path_prefix().is_some_and(|root| {
                memchr::memmem::find(bytes, root.as_os_str().as_bytes()).is_some()
            })
        };
        let mut is_replayable = is_small
            && !nodes.values().any(
                |node| matches!(node, Node::Symlink(it) if names_copy(it.as_os_str().as_bytes())),
            );
        let hard_links = group_hard_links(&written_files);
        let mut contents = Vec::new();
        let mut ranges = Vec::new();
        for (path, file) in written_files {
            let start = contents.len();
            let modified = Some(file.modified()?.into_std())
                .filter(|time| !(start_time..=SystemTime::now()).contains(time));
            let group = hard_links.get(&(file.dev(), file.ino()));
            if let Some((first_path, path_count)) = group {
                // The inode also has a path that the run did not write.
                if *path_count < file.nlink() {
                    if modified.is_none() {
                        return Err(create_unrecordable_error(&path, "other hard links"));
                    }
                    is_replayable = false;
                }
                if let Some(node) = nodes.get(first_path).cloned() {
                    ranges.push((path.clone(), start..start));
                    nodes.insert(path, node);
                    continue;
                }
            }
            let digest = if is_small && file.is_file() {
                let reader = changes::open(&files.root, &files.locate_path(&path))?;
                reader.take(file.len()).read_to_end(&mut contents)?;
                // Python corrects the path in bytecode when it loads it.
                is_replayable &= path.extension().is_some_and(|extension| extension == "pyc")
                    || !names_copy(&contents[start..]);
                Sha256::digest(&contents[start..])
            } else {
                is_replayable = false;
                // Identifies this run, in place of the content.
                Sha256::digest(start_nanos.to_le_bytes())
            };
            let node = Node::File {
                mode: file.mode() & 0o7777,
                digest: digest.into(),
                modified,
                owner: Some([file.uid(), file.gid()]),
                hard_link: group.map(|(first_path, _)| (first_path.clone(), file.nlink())),
            };
            ranges.push((path.clone(), start..contents.len()));
            nodes.insert(path, node);
        }
        let cache_directories = list_cache_directories(sandbox);
        let cache_paths = (read_set.paths.iter())
            .filter(|(path, uses)| {
                uses.write && is_under_any(path, &cache_directories) && files.has_path(path)
            })
            .map(|(path, _)| path.clone())
            .collect();
        Ok((Self { nodes, files: is_replayable.then_some(ranges), cache_paths }, contents))
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn is_replayable(&self) -> bool {
        self.files.is_some() || self.is_empty()
    }

    pub fn list_link_targets(&self) -> impl Iterator<Item = &Path> {
        self.nodes.values().filter_map(|node| match node {
            Node::Symlink(target) => Some(target.as_path()),
            _ => None,
        })
    }

    pub fn disable_replay(&mut self) {
        self.files = None;
    }

    /// Whether a run with `inputs` can tell these writes from their absence.
    pub fn affects(&self, inputs: &Inputs) -> bool {
        let parents: HashSet<_> = self.nodes.keys().filter_map(|path| path.parent()).collect();
        // Each ancestor of an input is an input too.
        inputs.paths.iter().any(|(path, uses, _)| {
            self.nodes.contains_key(path) || uses.listing && parents.contains(path.as_path())
        })
    }

    /// Starts the jail if necessary. After an error, it may have some of the writes.
    pub fn replay(&self, sandbox: &mut Sandbox, contents: &[u8]) -> io::Result<()> {
        let jail = sandbox.context.try_start_jail().ok().flatten();
        let files = JailFiles::open(jail.ok_or(io::ErrorKind::Unsupported)?)?;
        let root = &files.root;
        for (path, node) in &self.nodes {
            let location = files.locate_path(path);
            if node.hides_descendants() {
                edit::remove(root, &location)?;
            }
            match node {
                Node::Removed => {}
                Node::Directory { .. } => root.create_dir_all(&location)?,
                // The parent may be from a check whose writes were omitted.
                _ => root.create_dir_all(location.parent().unwrap_or(&location))?,
            }
            if let Node::Symlink(target) = node {
                root.symlink_contents(target, location)?;
            }
        }
        for (path, range) in self.files.as_ref().ok_or(io::ErrorKind::Unsupported)? {
            let (Some(Node::File { mode, digest, modified, owner, hard_link }), Some(bytes)) =
                (self.nodes.get(path), contents.get(range.clone()))
            else {
                return Err(io::ErrorKind::InvalidData.into());
            };
            if let Some((first_path, _)) = hard_link.as_ref().filter(|(first, _)| first != path) {
                root.hard_link(files.locate_path(first_path), root, files.locate_path(path))?;
                continue;
            }
            if Sha256::digest(bytes)[..] != digest[..] {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let mut file = root.create(files.locate_path(path))?;
            file.write_all(bytes)?;
            if let Some([uid, gid]) = *owner {
                std::os::unix::fs::fchown(&file, Some(uid), Some(gid))?;
            }
            // After the owner, whose change clears the set-user-ID bit.
            file.set_permissions(Permissions::from_mode(*mode))?;
            modified.map_or(Ok(()), |time| file.into_std().set_modified(time))?;
        }
        for (path, node) in self.nodes.iter().rev() {
            if let Node::Directory { mode, .. } = node {
                root.set_permissions(files.locate_path(path), Permissions::from_mode(*mode))?;
            }
        }
        Ok(())
    }
}

type WrittenFiles = Vec<(PathBuf, Metadata)>;

/// For each device and inode with several hard links, its first path in `files` and its path count.
fn group_hard_links(files: &WrittenFiles) -> HashMap<(u64, u64), (PathBuf, u64)> {
    let mut groups = HashMap::new();
    for (path, file) in files.iter().filter(|(_, file)| file.nlink() > 1) {
        groups.entry((file.dev(), file.ino())).or_insert_with(|| (path.clone(), 0)).1 += 1;
    }
    groups
}

fn create_unrecordable_error(path: &Path, property: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("{} has {property}", path.display()))
}

/// Compares the paths that a run attempted to write with their earlier state. Returns the nodes
/// other than files, and the files.
fn list_writes(
    sandbox: &Sandbox,
    files: &JailFiles,
    read_set: &ReadSet,
    overlay: &Overlay,
    start_time: SystemTime,
) -> io::Result<(BTreeMap<PathBuf, Node>, WrittenFiles)> {
    let context = &sandbox.context;
    let layout = context.layout_inputs.build_layout();
    let is_remapped = sandbox.tier() == Tier::Landlock;
    let mut cache_directories = list_cache_directories(sandbox);
    let go_cache = tool_caches::find_go_cache(context.get_host_environment());
    cache_directories.extend(go_cache.clone());
    let is_written = |path: &Path| read_set.paths.get(path).is_some_and(|uses| uses.write);
    // The sandbox creates the paths of its rules and links, and their ancestors.
    let is_provided = |path: &Path| {
        layout.get_access(path) != Some(Access::Scratch)
            && (layout.rules.keys().chain(layout.links.keys()).chain(&go_cache))
                .any(|provided| provided.starts_with(path))
    };
    // The mode of `path` before the run, if it existed. A file's is 0.
    let find_old_mode = |path: &Path| {
        let lookup = overlay.look_up(path);
        match lookup.node {
            Some(Node::Removed) => None,
            Some(Node::Directory { mode, .. }) => Some(*mode),
            Some(_) => Some(0),
            None if is_provided(path) => Some(files.read_metadata(path).ok()??.mode() & 0o7777),
            None if lookup.is_host_visible && layout.get_access(path) == Some(Access::Scratch) => {
                let file = Metadata::from_just_metadata(path.symlink_metadata().ok()?);
                Some(if file.is_dir() { file.mode() & 0o7777 } else { 0 })
            }
            None => None,
        }
    };

    let mut nodes = BTreeMap::new();
    let mut written_files = Vec::new();
    let mut last_leaf: Option<&Path> = None;
    for (path, _) in read_set.paths.iter().filter(|(_, uses)| uses.write) {
        if last_leaf.is_some_and(|leaf| path.starts_with(leaf))
            || !matches!(layout.get_access(path), Some(Access::Scratch | Access::Private))
            || is_under_any(path, &cache_directories)
            || tool_caches::is_in_disposable_directory(path)
        {
            continue;
        }
        let file = match files.read_metadata(path) {
            // Without mounts, a toolchain's directory is a symlink to the read-only original.
            Err(_) if is_remapped && !path.starts_with(&context.spec.workspace) => continue,
            result => result?,
        };
        if let Some(file) = file.as_ref().filter(|file| is_changed_since(file, start_time)) {
            if files.has_user_xattr(path) {
                return Err(create_unrecordable_error(path, "extended attributes"));
            }
            // Only a file's node has an owner.
            if (file.is_dir() || file.is_symlink())
                && file.uid() != rustix::process::geteuid().as_raw()
                && !(path.symlink_metadata())
                    .is_ok_and(|host| Metadata::from_just_metadata(host).uid() == file.uid())
            {
                return Err(create_unrecordable_error(path, "a new owner"));
            }
        }
        let old_mode = find_old_mode(path);
        if let Some(directory) = file.as_ref().filter(|file| file.is_dir()) {
            let mode = directory.mode() & 0o7777;
            let is_opaque = old_mode.is_none_or(|mode| mode == 0);
            if is_opaque || old_mode != Some(mode) {
                nodes.insert(path.clone(), Node::Directory { mode, is_opaque });
            }
            continue;
        }
        last_leaf = Some(path);
        match file {
            None => nodes.extend(old_mode.map(|_| (path.clone(), Node::Removed))),
            // The attempt failed or only opened the file. A parent's rename leaves the ctime too.
            Some(file)
                if old_mode.is_some()
                    && !is_changed_since(&file, start_time)
                    && !path.parent().is_some_and(is_written) => {}
            Some(file) if file.is_symlink() => {
                let target = files.root.read_link_contents(files.locate_path(path))?;
                nodes.insert(path.clone(), Node::Symlink(target));
            }
            Some(file) => written_files.push((path.clone(), file)),
        }
    }
    Ok((nodes, written_files))
}

fn is_changed_since(file: &Metadata, time: SystemTime) -> bool {
    UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32) >= time
}
