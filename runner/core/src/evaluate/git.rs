//! What git needs in the sandbox, and what the capability set hides of the repository.

use std::path::PathBuf;
use std::time::Instant;

use donegate_fs::is_under_any;
use donegate_host::SandboxSpec;
use donegate_tree::{Repository, TreeError};

use super::request::Request;
use crate::gate::Gate;
use crate::report::{Violation, ViolationCode};
use crate::rules::base::Base;
use crate::rules::protect::compares_with_base;

#[derive(Default)]
pub(super) struct GitAccess {
    external_directories: Vec<(PathBuf, PathBuf)>,
    is_safe_directory: bool,
    /// Whether `.git` or an alternate leads to a directory in `deny_read`.
    has_denied_target: bool,
}

impl GitAccess {
    /// The globs in the `deny_read` of `request` must be expanded.
    pub fn find(request: &Request) -> Result<Self, TreeError> {
        let root = &request.workspace;
        let Some(repository) = Repository::open(root)? else { return Ok(Self::default()) };
        let alternates = repository.list_alternates()?;
        // Denying the workspace's own `.git` hides history from checks, and not from `protect`.
        let has_denied_target = [&repository.git_dir, &repository.common_dir]
            .into_iter()
            .chain(alternates.iter().map(|(_, real)| real))
            .filter(|directory| **directory != root.join(".git"))
            .any(|directory| is_under_any(directory, &request.capabilities.deny_read));

        let mut external_directories = repository.select_related_alternates(root, alternates)?;
        if !repository.common_dir.starts_with(root) {
            external_directories
                .push((repository.common_dir.clone(), repository.common_dir.clone()));
        }
        let is_safe_directory = repository.is_safe_directory(root);
        Ok(Self { external_directories, is_safe_directory, has_denied_target })
    }

    pub fn create_sandbox_spec(&self, request: &Request, start_time: Instant) -> SandboxSpec {
        SandboxSpec {
            git_directories: self.external_directories.clone(),
            is_safe_directory: self.is_safe_directory,
            ..request.create_sandbox_spec(start_time)
        }
    }

    /// Returns a violation if `protect` would read its base from a denied repository, whose file
    /// names the report would list.
    pub fn find_denied_base(&self, gate: &Gate, request: &Request) -> Option<Violation> {
        let reads_revision = request.protection.is_none()
            && compares_with_base(gate, &request.base)
            && matches!(request.base, Base::Head | Base::Revision(_));
        (reads_revision && self.has_denied_target).then(|| {
            Violation::new(
                ViolationCode::WorkspaceError,
                format_args!("protected files: base {}", request.base),
                "`.git` leads to a repository that deny_read hides; remove the denial, or pass --base DIR",
            )
        })
    }
}
