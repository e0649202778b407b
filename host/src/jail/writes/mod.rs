//! Lists the directories in which a jail's checks can write without changing a real file.

mod transfer;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use donegate_fs::get_proc_fd_path;

use self::transfer::{OverlayPaths, WritableRoot};
pub use self::transfer::{WriteBaseline, WriteStorage, WriteTransfer, Writes};
use super::Jail;
use super::remap::PathRemapper;
use crate::layout::{Access, Layout};
use crate::view::ViewScope;

/// The root file system of a jail in the `namespaces` tier.
pub struct JailRoot {
    pub directory: OwnedFd,
    /// The tmpfs that backs the private directories and the overlays outside the workspace.
    pub staging: OwnedFd,
}

impl AsFd for JailRoot {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.directory.as_fd()
    }
}

/// The directory on the staging tmpfs that receives the writes to `path`, a rule of `layout`.
pub fn format_backing_name(layout: &Layout, path: &Path) -> String {
    format!("rule-{}", layout.rules.keys().take_while(|rule| *rule != path).count())
}

impl Jail {
    pub fn list_writable_roots(&self) -> Vec<WritableRoot> {
        let create_root = |name: &Path, backing, overlay| WritableRoot {
            name: name.into(),
            backing,
            overlay,
            has_restored_cache: false,
        };
        let (Some(root), ViewScope::Mounts(layout)) = (&self.root, &self.scope) else {
            let scratch = self.get_path_prefix();
            return Vec::from_iter(scratch.map(|it| create_root(Path::new(""), it.into(), None)));
        };
        let create_overlay = |path: &Path| OverlayPaths {
            mount_point: get_proc_fd_path(&root.directory)
                .join(path.strip_prefix("/").unwrap_or(path)),
            lower: layout.get_source(path).into(),
        };
        let workspace = self.layer.iter().map(|layer| {
            let overlay = layer.is_overlay().then(|| create_overlay(&self.workspace_inside));
            WritableRoot {
                has_restored_cache: layer.has_restored_cache(),
                ..create_root(&self.workspace_inside, layer.get_backing_path(), overlay)
            }
        });
        let rules = layout.rules.iter().filter(|(path, _)| **path != self.workspace_inside);
        let others = rules.filter_map(|(path, access)| {
            let backing = get_proc_fd_path(&root.staging).join(format_backing_name(layout, path));
            let overlay = (*access == Access::Scratch).then(|| create_overlay(path));
            backing.exists().then(|| create_root(path, backing, overlay))
        });
        workspace.chain(others).collect()
    }

    /// The path at which checks write the sandbox's own version of `host_path`.
    pub fn to_writable_path(&self, host_path: &Path) -> PathBuf {
        let remapper = self.get_path_prefix().map(PathRemapper::new);
        remapper.map_or(host_path.into(), |remapper| remapper.locate_path(host_path))
    }

    /// The scratch directory of a jail without mounts, where checks see it in their paths.
    pub fn get_path_prefix(&self) -> Option<&Path> {
        self.scratch.as_ref().filter(|_| self.root.is_none()).map(|scratch| &*scratch.path)
    }
}
