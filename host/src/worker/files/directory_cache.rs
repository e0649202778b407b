//! Caches a traversal's directory descriptors, so that descending one level costs one system call.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use donegate_abi::files::FileError;
use memchr::{memchr_iter, memrchr};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, openat, statat};

use super::error::{FileResult, to_file_error};
use crate::view::View;

const MAX_CACHED_DIRECTORIES: usize = 24;
pub const READ_FLAGS: OFlags = OFlags::RDONLY
    .union(OFlags::CLOEXEC)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY);

/// A stack of nested directories with no hidden descendant, keyed by the guest's paths.
#[derive(Default)]
pub struct DirectoryFdCache(Vec<(Vec<u8>, OwnedFd)>);

impl DirectoryFdCache {
    /// Opens the directory at `path`. Fails if any descendant is hidden.
    pub fn open(&mut self, view: &View, path: &[u8]) -> FileResult<BorrowedFd<'_>> {
        let is_unrelated = |(cached_path, _): &mut (Vec<u8>, _)| {
            strip_directory_prefix(cached_path, path).is_none()
        };
        while self.0.pop_if(is_unrelated).is_some() {}
        self.enter_workspace(view, path);
        while self.0.last().is_none_or(|(cached_path, _)| cached_path != path) {
            let next = match self.open_next_component(path) {
                Some(step) => step,
                None => (path.to_vec(), open_through_view(view, path)?),
            };
            self.0.truncate(MAX_CACHED_DIRECTORIES);
            self.0.push(next);
        }
        self.0.last().map(|(_, directory)| directory.as_fd()).ok_or(FileError::Unsupported)
    }

    /// If `path` is in the workspace and has no cached ancestor, starts a traversal at its highest
    /// ancestor there with no hidden descendant. No directory may be renamed during a traversal.
    pub fn enter_workspace(&mut self, view: &View, path: &[u8]) {
        let is_ancestor = |directory: &[u8]| strip_directory_prefix(directory, path).is_some();
        let workspace = view.get_workspace().as_os_str().as_bytes();
        if self.0.first().is_some_and(|(root, _)| is_ancestor(root)) || !is_ancestor(workspace) {
            return;
        }
        let ends = memchr_iter(b'/', path).filter(|end| *end >= workspace.len());
        let open_ancestor =
            |end| Some((path[..end].to_vec(), open_through_view(view, &path[..end]).ok()?));
        self.0 = ends.filter_map(open_ancestor).take(1).collect();
    }

    /// Returns the parent directory, name and metadata of `path`, if a traversal is in progress.
    /// Returns `None` for an error or a symbolic link, which only the view can resolve.
    pub fn find_entry<'a>(
        &mut self,
        view: &View,
        path: &'a [u8],
    ) -> Option<(BorrowedFd<'_>, &'a [u8], Stat)> {
        let separator_index = memrchr(b'/', path)?;
        let (parent, name) = (&path[..separator_index], &path[separator_index + 1..]);
        strip_directory_prefix(&self.0.first()?.0, parent)?;
        if name == b".." || path.len() >= libc::PATH_MAX as usize {
            return None;
        }
        let directory = self.open(view, parent).ok()?;
        let stat = statat(directory, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let is_link = FileType::from_raw_mode(stat.st_mode) == FileType::Symlink;
        (!is_link).then_some((directory, name, stat))
    }

    /// Opens the next component of `path`, without following a symbolic link.
    fn open_next_component(&self, path: &[u8]) -> Option<(Vec<u8>, OwnedFd)> {
        let (cached_path, directory) = self.0.last()?;
        let rest = strip_directory_prefix(cached_path, path)?;
        let name = rest.split(|byte| *byte == b'/').next().filter(|name| *name != b"..")?;
        let opened = openat(directory, name, READ_FLAGS | OFlags::DIRECTORY, Mode::empty()).ok()?;
        Some((path[..path.len() - rest.len() + name.len()].to_vec(), opened))
    }
}

fn strip_directory_prefix<'a>(directory: &[u8], path: &'a [u8]) -> Option<&'a [u8]> {
    match path.strip_prefix(directory)? {
        [b'/', rest @ ..] => Some(rest),
        rest => (rest.is_empty() || directory.ends_with(b"/")).then_some(rest),
    }
}

fn open_through_view(view: &View, path: &[u8]) -> FileResult<OwnedFd> {
    let resolved = view.find(Path::new(OsStr::from_bytes(path)), true).map_err(to_file_error)?;
    if resolved.file_type() != FileType::Directory || !view.is_fully_visible(&resolved) {
        return Err(FileError::Unsupported);
    }
    view.open(&resolved).map_err(to_file_error)
}
