//! The scratch layer over the workspace, as the supervisor reads and edits it.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use donegate_fs::is_under_any;

use crate::job::Termination;
use crate::scratch::build_cache::BuildCache;
use crate::scratch::changes::{self, Comparison};
use crate::scratch::copy::WorkspaceCopy;
use crate::scratch::edit;
use crate::spec::{Inject, SandboxSpec};

pub enum LayerBacking {
    /// The overlay's upper directory.
    Upper(OwnedFd),
    Copy(WorkspaceCopy),
}

pub struct ScratchLayer {
    workspace: PathBuf,
    root: Dir,
    backing: LayerBacking,
    build_cache: Option<BuildCache>,
    /// Relative paths that the layer does not cover.
    excluded_paths: Vec<PathBuf>,
    injected: Vec<Inject>,
}

impl ScratchLayer {
    pub fn new(
        spec: &SandboxSpec,
        root: Dir,
        backing: LayerBacking,
        build_cache: Option<BuildCache>,
        excluded_paths: Vec<PathBuf>,
    ) -> Result<Self, Termination> {
        let create_error = |path: &Path, error| {
            Termination::SpawnFailed(format!(
                "cannot replace {} in the scratch layer: {error}",
                path.display()
            ))
        };
        for (path, time) in build_cache
            .iter()
            .flat_map(|build_cache| &build_cache.backdated)
            .filter(|(path, _)| !is_under_any(path, &excluded_paths))
        {
            edit::touch(&root, path, *time).map_err(|error| create_error(path, error))?;
        }
        let layer = Self {
            workspace: spec.workspace.clone(),
            root,
            backing,
            build_cache,
            excluded_paths,
            injected: spec.inject.clone(),
        };
        for inject in &spec.inject {
            layer
                .ensure_covers(&inject.path)
                .and_then(|()| edit::inject(&layer.root, inject))
                .map_err(|error| create_error(&inject.path, error))?;
        }
        Ok(layer)
    }

    /// Fails if `path` resolves to an excluded path, so that the supervisor never edits a real
    /// file.
    fn ensure_covers(&self, path: &Path) -> io::Result<()> {
        let parents = path.ancestors().skip(1);
        let real = parents.into_iter().find_map(|parent| {
            Some(self.root.canonicalize(parent).ok()?.join(path.strip_prefix(parent).ok()?))
        });
        let real = donegate_fs::normalize(real.as_deref().unwrap_or(path));
        if self
            .excluded_paths
            .iter()
            .any(|excluded| real.starts_with(excluded) || excluded.starts_with(&real))
        {
            return Err(io::Error::other("it is hidden, or written through to the real workspace"));
        }
        Ok(())
    }

    pub fn is_overlay(&self) -> bool {
        matches!(self.backing, LayerBacking::Upper(_))
    }

    pub fn has_restored_cache(&self) -> bool {
        self.build_cache.as_ref().is_some_and(|build_cache| build_cache.is_restored)
    }

    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.ensure_covers(path)?;
        edit::remove(&self.root, path)
    }

    /// The overlay's upper directory, or the copy.
    pub fn get_backing_path(&self) -> PathBuf {
        match &self.backing {
            LayerBacking::Upper(upper) => donegate_fs::get_proc_fd_path(upper),
            LayerBacking::Copy(copy) => copy.root.clone(),
        }
    }

    fn list_differing_paths(&self) -> io::Result<BTreeSet<PathBuf>> {
        let backing = self.get_backing_path();
        let copy = if let LayerBacking::Copy(copy) = &self.backing { Some(copy) } else { None };
        let is_unchanged =
            |path: &Path, file: &_| copy.is_some_and(|copy| copy.is_unchanged(path, file));
        let mut paths = Comparison {
            workspace: &self.workspace,
            layer: &self.root,
            backing: &backing,
            is_overlay: self.is_overlay(),
            is_unchanged: &is_unchanged,
        }
        .run()?;
        paths.retain(|path| !is_under_any(path, &self.excluded_paths));
        Ok(paths)
    }

    /// The paths that checks changed after the injection.
    pub fn list_changes(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths = self.list_differing_paths()?;
        for inject in &self.injected {
            paths.retain(|path| {
                !path.starts_with(&inject.path) || self.root.symlink_metadata(path).is_ok()
            });
            for file in &inject.files {
                let is_same = if file.is_symlink {
                    let target = self.root.read_link_contents(&file.path);
                    target.map(|target| *target.as_os_str().as_encoded_bytes() == *file.bytes)
                } else {
                    changes::open(&self.root, &file.path)
                        .and_then(|current| changes::has_same_bytes(current, &*file.bytes))
                };
                if is_same.unwrap_or(false) {
                    paths.remove(&file.path);
                } else {
                    paths.insert(file.path.clone());
                }
            }
        }
        Ok(paths.into_iter().collect())
    }

    pub fn store_build_cache(mut self, scratch: &Path) -> io::Result<()> {
        self.build_cache.take().map_or(Ok(()), |build_cache| {
            build_cache.store(scratch, || self.list_differing_paths())
        })
    }
}
