//! Accesses a jail's writable files by their host paths.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata};

use crate::jail::Jail;

/// Every access is relative to a descriptor, so no symlink that a check creates can redirect it.
pub(super) struct JailFiles<'a> {
    pub root: Dir,
    jail: &'a Jail,
}

impl<'a> JailFiles<'a> {
    pub fn open(jail: &'a Jail) -> io::Result<Self> {
        let path = match (&jail.root, jail.get_path_prefix()) {
            (Some(root), _) => donegate_fs::get_proc_fd_path(&root.directory),
            (None, Some(path)) => path.to_owned(),
            (None, None) => return Err(io::ErrorKind::Unsupported.into()),
        };
        Ok(Self { root: Dir::open_ambient_dir(path, cap_std::ambient_authority())?, jail })
    }

    /// The path of `host_path` relative to `root`.
    pub fn locate_path(&self, host_path: &Path) -> PathBuf {
        let path = self.jail.to_writable_path(host_path);
        let root = self.jail.get_path_prefix().unwrap_or(Path::new("/"));
        Path::new(".").join(path.strip_prefix(root).unwrap_or(&path))
    }

    /// Returns `None` if `host_path` does not exist. Does not follow a symlink.
    pub fn read_metadata(&self, host_path: &Path) -> io::Result<Option<Metadata>> {
        match self.root.symlink_metadata(self.locate_path(host_path)) {
            Err(error) if is_missing(&error) => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn has_path(&self, host_path: &Path) -> bool {
        matches!(self.read_metadata(host_path), Ok(Some(_)))
    }

    /// Whether `host_path` has an extended attribute in the `user` namespace. No parent of it may be
    /// a symlink.
    pub fn has_user_xattr(&self, host_path: &Path) -> bool {
        let path = donegate_fs::get_proc_fd_path(&self.root).join(self.locate_path(host_path));
        let mut names = [0u8; 1024];
        match rustix::fs::llistxattr(path, &mut names[..]) {
            Ok(length) => names[..length].split(|it| *it == 0).any(|it| it.starts_with(b"user.")),
            Err(error) => error == rustix::io::Errno::RANGE,
        }
    }
}

pub(super) fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
