//! Lists the private files in a system directory, for a jail in which the kernel cannot apply an
//! unprivileged user's permissions. An index on disk replaces the listing of unchanged directories.

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use donegate_fs::{StatSignature, StateDirectory, Subdirectory, get_unix_nanos};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::Layout;
use super::system::is_private_mode;

/// `chmod` on a file does not change its directory's ctime, so listings expire.
const MAX_LISTING_AGE_NANOS: u64 = 3600 * 1_000_000_000;
const MIN_ENTRIES_PER_THREAD: usize = 2048;
const MAX_THREADS: usize = 8;
/// With this many siblings, opening their parent is cheaper than resolving each whole path.
const MIN_SIBLINGS_TO_OPEN_PARENT: usize = 3;

/// One directory. The index has them in breadth-first order, so siblings are adjacent.
#[derive(Default, Serialize, Deserialize)]
struct Entry<'a> {
    #[serde(borrow, with = "serde_bytes")]
    path: Cow<'a, [u8]>,
    /// `None` if the directory has to be listed on every run.
    version: Option<Version>,
    /// The subdirectories' positions in the index.
    children: Range<usize>,
    private_files: Vec<serde_bytes::ByteBuf>,
}

/// The state of a directory when it was listed.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Version {
    device: u64,
    signature: [u64; 4],
    listed_at: u64,
}

/// Returns the topmost private paths at or under `root`, except those that another rule covers.
pub fn find_private_paths(layout: &Layout, root: &Path) -> Vec<PathBuf> {
    let index_name = format!("private{}.index", root.to_string_lossy().replace('/', "-"));
    let state = StateDirectory::new(&layout.state_directory);
    let index_path = state.get_path(Subdirectory::Code).join(index_name);
    let index_bytes = read_index(&index_path).unwrap_or_default();
    let old_index = decode_index(&index_bytes).unwrap_or_default();
    let scan = scan_directories(layout, root, old_index, get_unix_nanos());
    if scan.is_index_changed {
        // A read-only or full state directory costs time, not correctness.
        let _ = state.write_file(&index_path, |file| {
            file.write_all(&postcard::to_vec(&scan.index).map_err(io::Error::other)?)?;
            file.sync_all()
        });
    }
    scan.private_paths
}

#[derive(Default)]
struct Scan<'a> {
    index: Vec<Entry<'a>>,
    is_index_changed: bool,
    private_paths: Vec<PathBuf>,
}

fn scan_directories<'a>(
    layout: &Layout,
    root: &Path,
    mut old_index: Vec<Entry<'a>>,
    now: u64,
) -> Scan<'a> {
    let is_current = validate_index(&old_index, now);
    let rule_paths: Vec<&[u8]> =
        layout.list_rules_under(root).map(|(path, _)| path.as_os_str().as_bytes()).collect();
    let mut scan = Scan { index: Vec::with_capacity(old_index.len()), ..Scan::default() };
    // Every directory found so far, with its position in `old_index`.
    let mut queue = Vec::with_capacity(old_index.len());
    let root = root.as_os_str().as_bytes();
    let old_root = old_index.first().filter(|entry| entry.path == root).map(|_| 0_usize);
    queue.push((Cow::from(root.to_vec()), old_root));
    while let Some((path, old_position)) = queue.get_mut(scan.index.len()).map(std::mem::take) {
        let mut entry = Entry { path, children: queue.len()..queue.len(), ..Entry::default() };
        let old = old_position
            .map(|position| std::mem::take(&mut old_index[position]))
            .unwrap_or_default();
        let take_path = |position: usize| (std::mem::take(&mut old_index[position].path), position);
        let old_children = old.children.map(take_path);
        if rule_paths.contains(&&*entry.path) {
            // The rule for this subtree applies instead.
        } else if old_position.is_some_and(|position| is_current[position]) {
            entry.version = old.version;
            entry.private_files = old.private_files;
            queue.extend(old_children.map(|(path, position)| (path, Some(position))));
        } else if let Some(subdirectories) = list_directory(&mut entry, now) {
            let old_positions: HashMap<_, _> = old_children.collect();
            queue.extend(subdirectories.into_iter().map(|path| {
                let position = old_positions.get(&path[..]).copied();
                (path.into(), position)
            }));
            scan.is_index_changed |= entry.version.is_some();
        } else {
            scan.private_paths.push(to_path(&entry.path).into());
        }
        entry.children.end = queue.len();
        let private_files =
            entry.private_files.iter().filter(|path| !rule_paths.contains(&&path[..]));
        scan.private_paths.extend(private_files.map(|path| to_path(path).into()));
        scan.index.push(entry);
    }
    scan
}

/// Fills in `entry` and returns its subdirectories, or `None` if nothing at its path may be read.
fn list_directory(entry: &mut Entry<'_>, now: u64) -> Option<Vec<Vec<u8>>> {
    let path = to_path(&entry.path);
    let mut subdirectories = Vec::new();
    let metadata = match path.symlink_metadata() {
        Ok(metadata) if is_private(&metadata) => return None,
        Ok(metadata) if metadata.is_dir() => metadata,
        _ => return Some(subdirectories),
    };
    let mut private_files = Vec::new();
    for child in fs::read_dir(path).ok()? {
        let child = child.ok()?;
        if child.file_type().ok()?.is_dir() {
            subdirectories.push(child.path().into_os_string().into_vec());
        } else if child.metadata().is_ok_and(|metadata| is_private(&metadata)) {
            private_files.push(child.path().into_os_string().into_vec().into());
        }
    }
    // Configuration directories are small and contain most secrets, so they are always listed.
    let is_configuration = path.iter().any(|component| component == "etc");
    let signature = StatSignature::from_metadata(&metadata);
    let version =
        Version { device: metadata.dev(), signature: signature.to_words(), listed_at: now };
    entry.version = (!is_configuration && signature.is_settled(now)).then_some(version);
    entry.private_files = private_files;
    Some(subdirectories)
}

/// Returns, for each entry, whether its listing can be reused. This costs one `stat` for each.
fn validate_index(index: &[Entry<'_>], now: u64) -> Vec<bool> {
    let thread_count = match index.len() / MIN_ENTRIES_PER_THREAD {
        0 | 1 => 1,
        limit => {
            std::thread::available_parallelism().map_or(1, usize::from).min(limit).min(MAX_THREADS)
        }
    };
    let mut chunks = index.chunks(index.len().div_ceil(thread_count).max(1));
    std::thread::scope(|scope| {
        let first_chunk = chunks.next().unwrap_or_default();
        let spawn = |chunk| {
            std::thread::Builder::new().spawn_scoped(scope, move || validate_entries(chunk, now))
        };
        let threads: Vec<_> = chunks.map(|chunk| (chunk, spawn(chunk))).collect();
        let mut results = validate_entries(first_chunk, now);
        for (chunk, thread) in threads {
            let result = thread.ok().and_then(|thread| thread.join().ok());
            results.extend(result.unwrap_or_else(|| validate_entries(chunk, now)));
        }
        results
    })
}

fn validate_entries(entries: &[Entry<'_>], now: u64) -> Vec<bool> {
    let get_name_offset =
        |entry: &Entry<'_>| memchr::memrchr(b'/', &entry.path).map_or(0, |slash| slash + 1);
    let has_same_parent = |first: &Entry<'_>, second: &Entry<'_>| {
        first.path[..get_name_offset(first)] == second.path[..get_name_offset(second)]
    };
    let mut results = Vec::with_capacity(entries.len());
    for siblings in entries.chunk_by(has_same_parent) {
        let name_offset = get_name_offset(&siblings[0]);
        let open_parent = || {
            rustix::fs::open(
                &siblings[0].path[..name_offset],
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .ok()
        };
        let parent = (siblings.len() >= MIN_SIBLINGS_TO_OPEN_PARENT).then(open_parent).flatten();
        let (base, offset) =
            parent.as_ref().map_or((CWD, 0), |parent| (parent.as_fd(), name_offset));
        results.extend(siblings.iter().map(|entry| {
            entry.version.is_some_and(|version| {
                now.checked_sub(version.listed_at).is_some_and(|age| age < MAX_LISTING_AGE_NANOS)
                    && rustix::fs::statat(base, &entry.path[offset..], AtFlags::SYMLINK_NOFOLLOW)
                        .is_ok_and(|stat| {
                            stat.st_dev == version.device
                                && StatSignature::from_stat(&stat).to_words() == version.signature
                        })
            })
        }));
    }
    results
}

fn is_private(metadata: &Metadata) -> bool {
    !metadata.is_symlink() && is_private_mode(metadata.mode(), metadata.is_dir())
}

fn to_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn read_index(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(|metadata| metadata.is_file() && metadata.uid() == 0)?;
    fs::read(path).ok()
}

/// Returns `None` unless the `children` ranges partition the entries after the first.
fn decode_index(bytes: &[u8]) -> Option<Vec<Entry<'_>>> {
    let index: Vec<Entry<'_>> = postcard::from_bytes(bytes).ok()?;
    let end = index.iter().try_fold(1, |start, Entry { children, .. }| {
        (children.start == start && children.end >= start).then_some(children.end)
    })?;
    (end == index.len()).then_some(index)
}
