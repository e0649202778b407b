//! The linked worktrees of a repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::git::{MAX_TEXT_BYTES, Repository, read_inside, resolve_path};

impl Repository {
    /// The root of the main worktree, if this is a linked worktree of a repository that has one.
    pub fn get_main_worktree(&self) -> Option<&Path> {
        let is_linked = self.git_dir.parent() == Some(&self.common_dir.join("worktrees"));
        self.common_dir.parent().filter(|_| is_linked && self.common_dir.ends_with(".git"))
    }

    /// The roots of the linked worktrees that were created at or after `time`.
    pub fn list_worktrees_since(&self, time: SystemTime) -> Vec<PathBuf> {
        let find_root = |git_dir: PathBuf| {
            // git writes `commondir` only once.
            if git_dir.join("commondir").symlink_metadata().ok()?.modified().ok()? < time {
                return None;
            }
            let pointer = read_inside(&git_dir, "gitdir", MAX_TEXT_BYTES).ok()?;
            let root = resolve_path(&git_dir, &pointer)?.parent()?.to_owned();
            (Repository::open(&root).ok()??.git_dir == git_dir).then_some(root)
        };
        let entries = fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten();
        entries.filter_map(|entry| find_root(entry.ok()?.path())).collect()
    }

    /// The commit that this worktree first checked out, if its reflog records that.
    pub fn read_initial_commit(&self) -> Option<String> {
        let reflog = read_inside(&self.git_dir, "logs/HEAD", MAX_TEXT_BYTES).ok()?;
        String::from_utf8(reflog.split(|&byte| byte == b' ').nth(1)?.to_vec()).ok()
    }
}
