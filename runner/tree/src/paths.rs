//! Workspace-relative paths, stored as bytes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The maximum directory nesting depth.
pub(super) const MAX_DEPTH: usize = 200;

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The workspace itself has the empty path, which no system call takes.
pub(super) fn to_syscall_path(directory: &[u8]) -> &[u8] {
    if directory.is_empty() { b"./" } else { directory }
}
