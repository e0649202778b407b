//! Finding the workspace and its `donegate.toml`.

use std::env;
use std::path::{Path, PathBuf};

use super::error::{Context, Error, Result};

/// The file names of criteria, in order of preference.
pub const CRITERIA_FILES: [&str; 4] =
    ["donegate.toml", "donegate.json", "donegate.yaml", "donegate.yml"];

/// The directory that is evaluated, and the working directory in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workspace {
    /// The canonical root, which checks may read.
    pub root: PathBuf,
    /// The canonical working directory, at or below `root`.
    pub start: PathBuf,
}

impl Workspace {
    /// Finds the workspace of `start`: its git root, or `start` itself outside a repository. Checks
    /// may read the whole workspace, so it contains the home directory only if `is_explicit` is
    /// true. A repository at or above the home directory is ignored.
    pub fn discover(start: &Path, is_explicit: bool) -> Result<Self> {
        let mut workspace = Self::at(start)?;
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let contains_home =
            |directory: &Path| home.as_ref().is_some_and(|home| home.starts_with(directory));
        if !is_explicit && contains_home(&workspace.start) {
            return Err(Error::invalid(format!(
                "checks started in {} could read all of your home directory; \
                 change to a project's directory, or name this one with `-C .`",
                workspace.start.display()
            )));
        }
        let mut ancestors =
            workspace.start.ancestors().take_while(|directory| !contains_home(directory));
        if let Some(git_root) = ancestors.find(|directory| directory.join(".git").exists()) {
            workspace.root = git_root.to_owned();
        }
        Ok(workspace)
    }

    /// Uses exactly `directory`, even inside a repository.
    pub fn at(directory: &Path) -> Result<Self> {
        let context = format_args!("cannot use {} as a workspace", directory.display());
        let root = directory.canonicalize().or_invalid(context)?;
        if !root.is_dir() {
            return Err(Error::invalid(format!("{context}: it is not a directory")));
        }
        Ok(Self { start: root.clone(), root })
    }

    /// Returns the nearest criteria file, searching from `start` up to `root`.
    pub fn find_criteria(&self) -> Option<PathBuf> {
        self.start
            .ancestors()
            .take_while(|directory| directory.starts_with(&self.root))
            .flat_map(|directory| CRITERIA_FILES.map(|name| directory.join(name)))
            // A dangling link is found, and then reported, so that no file further up is used instead.
            .find(|file| file.symlink_metadata().is_ok())
    }

    /// Returns `path` relative to `root`, or unchanged if it is outside.
    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}
