//! A temporary directory that both the supervisor and a jail's commands can read and write.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use donegate_fs::{get_proc_fd_path, read_bounded, remove_tree};

use super::Jail;
use super::remap::PathRemapper;
use crate::capabilities::Tier;
use crate::scratch::ScratchDirectory;

/// It is outside the workspace, and is removed when dropped. Every access is relative to a
/// descriptor, so no symlink that a check creates can redirect it.
pub struct SharedDirectory {
    path: PathBuf,
    directory: Dir,
    parent: Dir,
    _scratch: Option<ScratchDirectory>,
}

impl Jail {
    pub fn create_shared_directory(&self, state_directory: &Path) -> io::Result<SharedDirectory> {
        let open = |path: &Path| Dir::open_ambient_dir(path, cap_std::ambient_authority());
        // Not the temporary directory, which a check may list or empty.
        let (parent_path, parent, scratch) = match (&self.root, &self.scratch) {
            (Some(root), _) => (
                "/dev/shm".into(),
                open(&get_proc_fd_path(&root.directory))?.open_dir("dev/shm")?,
                None,
            ),
            (None, Some(scratch)) if self.tier == Tier::Landlock => {
                let path = PathRemapper::new(&scratch.path).remap_path(Path::new("/"));
                let parent = open(&path)?;
                (path, parent, None)
            }
            _ => {
                let scratch = ScratchDirectory::new(state_directory)?;
                (scratch.path.clone(), open(&scratch.path)?, Some(scratch))
            }
        };
        let name = format!("donegate-{:08x}", RandomState::new().hash_one(()) as u32);
        parent.create_dir(&name)?;
        let directory = parent.open_dir(&name)?;
        Ok(SharedDirectory { path: parent_path.join(name), directory, parent, _scratch: scratch })
    }
}

impl SharedDirectory {
    /// The absolute path at which checks access it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn create_directory(&self, path: &str) -> io::Result<()> {
        self.directory.create_dir(path)
    }

    /// Creates an executable file at the relative `path`.
    pub fn write_file(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(0o755);
        self.directory.open_with(path, &options)?.write_all(bytes)
    }

    /// The name and content of each regular file in the subdirectory `path`, oldest first. Fails if
    /// they exceed `max_bytes` in total, where each counts as at least one block.
    pub fn read_files(&self, path: &str, mut max_bytes: u64) -> io::Result<Vec<(String, Vec<u8>)>> {
        const BLOCK_BYTES: u64 = 4096;
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let mut files = Vec::new();
        for entry in self.directory.read_dir(path)? {
            let entry = entry?;
            max_bytes = max_bytes.checked_sub(BLOCK_BYTES).ok_or(io::ErrorKind::FileTooLarge)?;
            if entry.file_type()?.is_file() {
                let file = entry.open_with(&options)?.into_std();
                let modified = file.metadata()?.modified()?;
                let bytes = read_bounded(file, max_bytes)?;
                max_bytes -= bytes.len() as u64;
                files.push((modified, entry.file_name().to_string_lossy().into_owned(), bytes));
            }
        }
        files.sort();
        Ok(files.into_iter().map(|(_, name, bytes)| (name, bytes)).collect())
    }
}

impl Drop for SharedDirectory {
    fn drop(&mut self) {
        if let Some(name) = self.path.file_name() {
            let _ = remove_tree(&self.parent, name.as_ref());
        }
    }
}
