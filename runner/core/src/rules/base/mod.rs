//! The base: the tree where the work started.

mod change_set;
mod denied;
mod patch;

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use donegate_fs::normalize;
use donegate_host::Capabilities;
use donegate_tree::{BaseError, BaseTree, IncludeFilter, Tree};

pub use self::change_set::ChangeSet;
use self::denied::DeniedPaths;
pub use self::patch::Patch;
use crate::support::error::{Context, Error, Result};

/// The tree where the work started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Base {
    /// The checked-out commit, because no base was given.
    #[default]
    Head,
    /// A git revision of the workspace's repository.
    Revision(String),
    /// A directory that contains the original files.
    Directory(PathBuf),
    /// The id of a recording in the state directory, from a goal's creation or a turn's start.
    Recorded(String),
    /// A rollout's missing base. `HEAD` is no substitute, since the rollout can move it.
    Absent,
}

impl Base {
    /// Parses `REV|DIR`. A directory in the workspace must be written as a path; otherwise an agent
    /// could shadow a revision by creating a directory called `main`.
    pub fn parse(text: &str, workspace: &Path) -> Self {
        let is_path = text.starts_with(['/', '.']);
        match Path::new(text).canonicalize() {
            Ok(directory) if directory.is_dir() && is_path => Self::Directory(directory),
            Ok(directory)
                if directory.is_dir()
                    && env::current_dir()
                        .is_ok_and(|cwd| !normalize(&cwd.join(text)).starts_with(workspace)) =>
            {
                Self::Directory(directory)
            }
            _ if is_path => Self::Directory(text.into()),
            _ => Self::Revision(text.into()),
        }
    }

    /// Whether the base was given or recorded, and so is known to be where the work started.
    pub fn is_explicit(&self) -> bool {
        !matches!(self, Self::Head | Self::Absent)
    }

    /// Lists the base's files. `filters` select the ignored files of a directory.
    #[doc(hidden)]
    pub fn open(
        &self,
        workspace: &Path,
        state: &Path,
        is_rollout: bool,
        filters: &[&dyn IncludeFilter],
    ) -> Result<BaseTree> {
        // Whoever can forge the index can also move a ref, but not an object id.
        let open_revision = |name: &str| {
            let trusts_index = !is_rollout && !donegate_tree::starts_with_object_id(name);
            BaseTree::from_revision(workspace, name, trusts_index)
        };
        let tree = match self {
            Self::Head => open_revision("HEAD"),
            Self::Revision(name) => open_revision(name),
            Self::Directory(path) => BaseTree::from_directory(workspace, path, state, filters),
            Self::Recorded(id) => BaseTree::from_recording(workspace, state, id),
            Self::Absent => {
                return Err(Error::invalid(
                    "the rollout has no base; pass a directory outside the workspace, or a commit's full hash",
                ));
            }
        };
        tree.map_err(|error| self.convert_error(error))
    }

    /// The workspace controls its repository, but neither a directory nor a recording's manifest.
    pub(crate) fn convert_error(&self, error: BaseError) -> Error {
        match (self, &error) {
            (Self::Directory(_), BaseError::Denied(_)) => Error::invalid(error),
            (Self::Directory(_), _) | (_, BaseError::MissingRecording) => Error::fault(error),
            _ => Error::refused(error),
        }
    }
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Head => f.write_str("HEAD"),
            Self::Revision(name) => f.write_str(name),
            Self::Directory(path) => path.display().fmt(f),
            Self::Recorded(_) => f.write_str("(recorded)"),
            Self::Absent => f.write_str("(none)"),
        }
    }
}

/// Records `tree`, a scan of `workspace`, and returns the id for [`Base::Recorded`] and whether
/// the state directory grew. A file is copied only if the capabilities allow reading it, and none
/// is if `load_capabilities` returns `None`.
pub fn record_base(
    tree: &Tree,
    tree_digest: &str,
    workspace: &Path,
    state: &Path,
    load_capabilities: impl FnOnce() -> Option<Capabilities>,
) -> Result<(String, bool)> {
    let denied = LazyCell::new(|| DeniedPaths::new(&load_capabilities()?, workspace).ok());
    let is_denied = |path: &Path| denied.as_ref().is_none_or(|denied| denied.contains(path));
    donegate_tree::record_base(tree, tree_digest, workspace, state, &is_denied)
        .or_fault("cannot record the base")
}
