//! The memory, descriptors and paths of the thread that made a system call. Other threads can
//! change them at any time, so each is read once, and decisions apply to the copy.

use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::convert_error;
use crate::jail::platform::notify::Call;

pub const PATH_FLAGS: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

#[derive(Clone, Copy)]
pub struct Caller<'a>(pub &'a Call);

impl Caller<'_> {
    pub fn get_thread_id(self) -> i32 {
        self.0.thread_id as i32
    }

    pub fn read_bytes(self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_memory(address, &mut bytes).map_err(convert_error)?;
        Ok(bytes)
    }

    pub fn read_words<const COUNT: usize>(self, address: u64) -> Result<[i64; COUNT]> {
        let bytes = self.read_bytes(address, COUNT * size_of::<i64>())?;
        Ok(std::array::from_fn(|index| i64::from_ne_bytes(bytes.as_chunks().0[index])))
    }

    pub fn read_path(self, address: u64) -> Result<PathBuf> {
        Ok(OsString::from_vec(self.0.read_path(address).map_err(convert_error)?).into())
    }

    /// Whether the kernel denies access to the caller's memory and descriptors.
    pub fn is_inaccessible(self) -> bool {
        self.read_bytes(0, 1) == Err(Errno::PERM)
    }

    /// The procfs link to `descriptor`, which may be `AT_FDCWD`.
    pub fn get_descriptor_link(self, descriptor: i32) -> String {
        match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.0.thread_id),
            _ => format!("/proc/{}/fd/{descriptor}", self.0.thread_id),
        }
    }

    /// Opens the file of `descriptor` with `O_PATH`.
    pub fn resolve_descriptor(self, descriptor: i32) -> Result<OwnedFd> {
        rustix::fs::open(self.get_descriptor_link(descriptor), PATH_FLAGS, Mode::empty())
            .map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    /// Opens `path` with `O_PATH`, as an `*at` call with `directory` and `flags` would resolve it.
    pub fn resolve_path(self, directory: i32, path: &Path, flags: i32) -> Result<OwnedFd> {
        let (directory, path, allows_empty) = match split_descriptor_path(path) {
            Some((descriptor, rest)) => (descriptor, rest, true),
            None => (directory, path, flags & libc::AT_EMPTY_PATH != 0),
        };
        if allows_empty && path.as_os_str().is_empty() {
            return self.resolve_descriptor(directory);
        }
        let base = path.is_relative().then(|| self.resolve_descriptor(directory)).transpose()?;
        let mut open_flags = PATH_FLAGS;
        open_flags.set(OFlags::NOFOLLOW, flags & libc::AT_SYMLINK_NOFOLLOW != 0);
        // A magic link could lead into another mount namespace, where paths have other meanings.
        let resolve_flags = ResolveFlags::NO_MAGICLINKS;
        let base = base.as_ref().map_or(CWD, AsFd::as_fd);
        rustix::fs::openat2(base, path, open_flags, Mode::empty(), resolve_flags)
    }
}

/// A path that leads to `file` itself, even if that is a symbolic link.
pub fn get_own_link(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Splits a path that starts at one of the caller's descriptors, such as `/proc/self/fd/3/name`.
fn split_descriptor_path(path: &Path) -> Option<(i32, &Path)> {
    let prefixes = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];
    let mut components = prefixes.iter().find_map(|prefix| path.strip_prefix(prefix).ok())?.iter();
    Some((components.next()?.to_str()?.parse().ok()?, components.as_path()))
}

/// The number in the line `name` of `/proc/<process_id>/status`.
pub fn read_status_field(process_id: i32, name: &str) -> Option<i32> {
    let status = std::fs::read(format!("/proc/{process_id}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t")?.parse().ok())
}

/// Whether the process or thread `process_id` descends from jail init, and so is the check's own.
pub fn is_descendant(process_id: i32) -> bool {
    let get_parent = |process_id: &i32| read_status_field(*process_id, "PPid");
    std::iter::successors(get_parent(&process_id), get_parent)
        .any(|ancestor| ancestor as u32 == std::process::id())
}
