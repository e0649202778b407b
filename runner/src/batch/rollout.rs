//! Validation for a rollout: an untrusted workspace whose author is rewarded for a pass.

use std::path::{self, Path, PathBuf};

use donegate_core::gate::Gate;
use donegate_core::rules::base::Base;
use donegate_core::support::error::{Context, Error, Result};
use donegate_host::Capabilities;

/// The paths that determine the content of a set of files: their canonical paths, and every
/// symbolic link that resolving them follows.
#[derive(Clone, Debug, Default)]
pub struct SourcePaths(Vec<PathBuf>);

impl SourcePaths {
    pub fn resolve<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        let mut origins = Self::default();
        for file in files {
            origins.add_path(&path::absolute(file).or_invalid(file.display())?, 0);
        }
        Ok(origins)
    }

    fn add_path(&mut self, path: &Path, depth: usize) {
        const MAX_LINK_DEPTH: usize = 40;
        self.0.extend(path.canonicalize());
        for link in path.ancestors() {
            if let (Ok(target), Some(Ok(directory)), Some(name)) =
                (link.read_link(), link.parent().map(Path::canonicalize), link.file_name())
                && depth < MAX_LINK_DEPTH
                && !self.0.contains(&directory.join(name))
            {
                self.0.push(directory.join(name));
                self.add_path(&directory.join(target), depth + 1);
            }
        }
    }

    /// Fails if any of the paths is under `root`, where the rollout could have written it.
    fn require_outside(&self, root: &Path) -> Result<()> {
        match self.0.iter().find(|origin| origin.starts_with(root)) {
            Some(inside) => Err(Error::invalid(format!(
                "{} is inside the evaluated workspace, which could rewrite it; keep criteria, modules, mounts and the base outside",
                inside.display()
            ))),
            None => Ok(()),
        }
    }
}

/// Checks that the rollout at `root` controls neither the root file system nor a mount.
pub fn validate_environment(capabilities: &Capabilities, root: &Path) -> Result<()> {
    let mounts = capabilities.mount.iter().map(|mount| &mount.source);
    SourcePaths::resolve(mounts.chain(&capabilities.root))?.require_outside(root)
}

/// Checks that the rollout at `root` controls neither the criteria nor the base, and returns the
/// base. `origins` are those of the gate's files.
pub fn validate_rollout(
    gate: &Gate,
    origins: &SourcePaths,
    base: Option<&str>,
    root: &Path,
) -> Result<Base> {
    origins.require_outside(root)?;
    let Some(base_argument) = base else {
        if !gate.criteria().has_protect() && !gate.criteria().has_restore() {
            return Ok(Base::Absent);
        }
        return Err(Error::invalid(
            "`protect` or `restore` needs an explicit base here, since a rollout can move HEAD; \
             pass a directory outside the workspace, or a commit's full hash",
        ));
    };
    let base = Base::parse(base_argument, root);
    if let Base::Directory(_) = base {
        SourcePaths::resolve([&base_argument.into()])?.require_outside(root)?;
    }
    Ok(base)
}
