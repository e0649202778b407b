//! Decides whether a repository outside a work tree is that work tree's own, from evidence that
//! write access to the work tree cannot forge.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use donegate_fs::get_ctime;

use crate::error::TreeError;
use crate::git::{MAX_TEXT_BYTES, Repository, get_config_value, read_inside, resolve_path};
use crate::paths::as_path;

/// The longest time between git's writing `.git` and its creating the repository's files.
const MAX_CREATION_DELAY: Duration = Duration::from_secs(2);

impl Repository {
    /// Whether the canonical `root` is this repository's work tree.
    pub(super) fn has_work_tree(&self, root: &Path) -> Result<bool, TreeError> {
        let Self { git_dir, common_dir } = self;
        let read_text = |name| read_inside(git_dir, name, MAX_TEXT_BYTES);
        let (back_pointer, expected, marker) = if git_dir == common_dir {
            let config = read_text("config")?;
            let worktree = get_config_value(&config, "core", "worktree");
            (worktree.and_then(|path| resolve_path(git_dir, path)), root.to_owned(), "objects")
        } else if git_dir.parent() == Some(&common_dir.join("worktrees")) {
            (resolve_path(git_dir, &read_text("gitdir")?), root.join(".git"), "commondir")
        } else {
            return Ok(false);
        };
        if !common_dir.join("objects").is_dir() {
            return Ok(false);
        }
        // `--separate-git-dir` records no back pointer, and `mv` leaves a dangling one.
        Ok(match back_pointer {
            Some(path) => path == expected,
            None if is_created_with(&root.join(".git"), &git_dir.join(marker)) => true,
            // A directory named `.git` belongs to its parent, whichever files its index has seen.
            None => !git_dir.ends_with(".git") && self.has_indexed_inode(root)?,
        })
    }

    /// Whether the index recorded the inode of a file that is at the same path in `root`.
    fn has_indexed_inode(&self, root: &Path) -> Result<bool, TreeError> {
        let mut is_found = false;
        self.visit_index(|path, stat| {
            is_found = is_found || is_indexed_file(&root.join(as_path(path)), stat);
        })?;
        Ok(is_found)
    }
}

/// Whether `pointer` last changed just before `marker` was created, which is git's order.
fn is_created_with(pointer: &Path, marker: &Path) -> bool {
    let get_delay = || {
        let created = read_birth_time(marker)?;
        created.duration_since(get_ctime(&pointer.symlink_metadata().ok()?)).ok()
    };
    get_delay().is_some_and(|delay| delay <= MAX_CREATION_DELAY)
}

/// Returns `None` if the file system does not record it.
fn read_birth_time(path: &Path) -> Option<SystemTime> {
    cfg_select! {
        // `Metadata::created` always fails with musl.
        target_os = "linux" => {
            use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
            let status = statx(CWD, path, AtFlags::empty(), StatxFlags::BTIME).ok()?;
            let time = status.stx_btime;
            let since_epoch = Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec);
            (status.stx_mask & StatxFlags::BTIME.bits() != 0).then(|| UNIX_EPOCH + since_epoch)
        }
        _ => path.metadata().ok()?.created().ok(),
    }
}

/// Whether the file at `path` is the one that an index entry's `stat` data describes.
fn is_indexed_file(path: &Path, stat: &[u8]) -> bool {
    let Ok(file) = path.symlink_metadata() else { return false };
    let get_field = |index: usize| u32::from_be_bytes(stat.as_chunks().0[index]);
    let indexed_ctime = UNIX_EPOCH
        + Duration::from_secs(get_field(0).into())
        + Duration::from_nanos(get_field(1).into());
    file.ino() as u32 == get_field(5)
        // A newer file has reused the inode number, and a link reaches another work tree's file.
        && read_birth_time(path).unwrap_or_else(|| get_ctime(&file)) <= indexed_ctime
        && file.nlink() == 1
        && path.canonicalize().is_ok_and(|real| real == path)
}
