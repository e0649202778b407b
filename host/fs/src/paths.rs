//! Functions on paths and directories.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

/// Removes `.` and `..` lexically.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

/// Resolves `path` as if in a chroot, and returns it relative to that root. `read_link` returns the
/// target of such a relative path if it is a symlink. Returns `None` after 40 symlinks.
pub fn resolve_in_root(
    path: &Path,
    mut read_link: impl FnMut(&Path) -> Option<PathBuf>,
) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    let mut pending: Vec<_> = path.iter().rev().map(ToOwned::to_owned).collect();
    let mut remaining_links = 40u32;
    while let Some(name) = pending.pop() {
        match name.as_encoded_bytes() {
            b"/" => resolved.clear(),
            b"." => {}
            b".." => drop(resolved.pop()),
            _ => {
                resolved.push(name);
                if let Some(target) = read_link(&resolved) {
                    remaining_links = remaining_links.checked_sub(1)?;
                    resolved.pop();
                    pending.extend(target.iter().rev().map(ToOwned::to_owned));
                }
            }
        }
    }
    Some(resolved)
}

/// Creates a directory, and its parents, that other users cannot enter.
pub fn create_private_directory(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Everything under `directory`, parents first, with paths that start with `directory`. No link is
/// followed.
pub fn walk_directory(directory: &Path) -> walkdir::IntoIter {
    // With a descriptor for every level, a deep tree would use them all up.
    walkdir::WalkDir::new(directory).min_depth(1).follow_root_links(false).max_open(32).into_iter()
}

/// The disk space that a directory takes.
pub fn measure_disk_usage(directory: &Path) -> u64 {
    walk_directory(directory)
        .flatten()
        .filter_map(|entry| entry.path().symlink_metadata().ok())
        .map(|file| file.blocks() * 512)
        .sum()
}

/// The file's ctime, which no program can set.
pub fn get_ctime(file: &std::fs::Metadata) -> std::time::SystemTime {
    std::time::UNIX_EPOCH
        + std::time::Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}

/// A path to an open directory, for system calls that take no descriptor.
pub fn get_proc_fd_path(directory: &impl std::os::fd::AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}/.", directory.as_raw_fd()).into()
}

/// Whether `path` is one of `roots` or a descendant of one.
pub fn is_under_any(path: &Path, roots: &[impl AsRef<Path>]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// Returns the content of `path` if it is a regular UTF-8 file under 1 MiB, and not a symlink.
pub fn read_small_file(path: &Path) -> Option<String> {
    let metadata = path.symlink_metadata().ok()?;
    (metadata.is_file() && metadata.len() < 1 << 20).then(|| std::fs::read_to_string(path).ok())?
}
