//! `check --criteria-from-base`: loads everything that defines the gate from a copy of the base.

use std::path::{Path, PathBuf};

use donegate_core::criteria::BUNDLE_DIRECTORY_VARIABLE;
use donegate_core::gate::Gate;
use donegate_core::report::Warning;
use donegate_core::rules::base::{Base, ChangeSet};
use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::workspace::Workspace;
use donegate_fs::normalize;
use donegate_host::Capabilities;
use tempfile::TempDir;

use super::flags::{CapabilityFlags, CriteriaFlags};

/// A temporary copy of the base's files.
pub struct BaseCopy<'a> {
    workspace: &'a Workspace,
    copy: Workspace,
    base: Base,
    /// The id that `base` resolved to, if it is a revision.
    pub commit: Option<String>,
    changed_paths: Vec<PathBuf>,
    _directory: TempDir,
}

impl<'a> BaseCopy<'a> {
    /// `start_argument` is the value of `-C`.
    pub fn create(
        base: Base,
        workspace: &'a Workspace,
        start_argument: Option<&Path>,
        state: &Path,
    ) -> Result<Self> {
        if matches!(&base, Base::Directory(path) if path.starts_with(&workspace.root)) {
            return Err(Error::invalid(format!(
                "base {base} is in the workspace, which could rewrite it; pass a commit, or a directory outside"
            )));
        }
        ensure_start_has_no_link(workspace, start_argument)?;
        let context = "cannot copy the base";
        let directory = TempDir::with_prefix("donegate-base-").or_fault(context)?;
        let root = directory.path().canonicalize().or_fault(context)?.join("base");
        // The policy may be in the base too, so its denials apply only later, to the checks.
        // git's index is not trusted: it calls a file unchanged whatever encoding the workspace's
        // `.gitattributes` checked it out with.
        let changes =
            ChangeSet::load(&base, &workspace.root, state, &Capabilities::default(), true)
                .and_then(|changes| changes.export_base(&root).map(|()| changes))
                .map_err(|error| error.with_context(format_args!("base {base}")))?;
        let commit = matches!(base, Base::Revision(_)).then(|| changes.get_base_id().to_owned());
        let start = normalize(&root.join(workspace.relative(&workspace.start)));
        let changed_paths = changes.changes.into_iter().map(|change| change.path).collect();
        Ok(Self {
            workspace,
            copy: Workspace { root, start },
            base,
            commit,
            changed_paths,
            _directory: directory,
        })
    }

    /// Replaces each argument that names a file in the workspace with the base's version.
    pub fn map_arguments(&self, criteria: &mut CriteriaFlags, capabilities: &mut CapabilityFlags) {
        let (policy, trust) = capabilities.list_file_arguments();
        for path in criteria.file.iter_mut().chain(policy) {
            if let Some(mapped) = self.map_path(path) {
                *path = mapped;
            }
        }
        for text in criteria.bundles.require.iter_mut().chain(trust) {
            if let Some(mapped) = self.map_path(Path::new(text)) {
                *text = mapped.to_string_lossy().into_owned();
            }
        }
    }

    /// The base's version of `argument`, if that is the path of a file in the workspace or the base.
    fn map_path(&self, argument: &Path) -> Option<PathBuf> {
        let path = normalize(&self.workspace.start.join(argument));
        let is_root = |it: &&Path| it.canonicalize().is_ok_and(|it| it == self.workspace.root);
        let relative = path.strip_prefix(path.ancestors().filter(is_root).last()?).ok()?;
        let mapped = self.copy.root.join(relative);
        (mapped.exists() || argument.symlink_metadata().is_ok()).then_some(mapped)
    }

    pub fn load_gate(&self, flags: &CriteriaFlags) -> Result<Gate> {
        if flags.file.is_none() && flags.run.is_empty() && self.copy.find_criteria().is_none() {
            return Err(Error::invalid(format!(
                "base {} has no donegate.toml; merge one first, or omit --criteria-from-base",
                self.base
            )));
        }
        let gate = flags.load(&self.copy).and_then(|draft| draft.freeze_measurable());
        gate.map_err(|error| self.relabel_paths(error))
    }

    /// Replaces the temporary directory in the message of `error` with the base's name.
    fn relabel_paths(&self, error: Error) -> Error {
        let prefix = format!("{}/", self.copy.root.display());
        let message = error.to_string().replace(&prefix, &format!("{}:", self.base));
        error.with_message(message)
    }

    /// The directory that checks must read, if the criteria have a `[bundle]` table.
    pub fn find_bundle_directory(&self, gate: &Gate) -> Option<PathBuf> {
        let checks = gate.criteria().checks.iter();
        let values = checks.filter_map(|check| check.env.get(BUNDLE_DIRECTORY_VARIABLE));
        values.map(PathBuf::from).find(|directory| directory.starts_with(&self.copy.root))
    }

    /// A warning for each source file of `gate` that the workspace has changed.
    pub fn list_warnings(&self, gate: &Gate) -> Vec<Warning> {
        let sources: Vec<_> = gate.sources.iter().map(|source| normalize(source)).collect();
        let changed =
            self.changed_paths.iter().filter(|path| sources.contains(&self.copy.root.join(path)));
        let message = "it differs from the base, whose version was used";
        changed.map(|path| Warning::new("criteria_changed", path.display(), message)).collect()
    }
}

/// A directory that was replaced with a link would select the criteria of the link's target.
fn ensure_start_has_no_link(workspace: &Workspace, start_argument: Option<&Path>) -> Result<()> {
    // `-C` does not update `PWD`, which is the shell's unresolved working directory.
    let mut path = PathBuf::from(std::env::var_os("PWD").unwrap_or_default());
    path.extend(start_argument);
    let is_inside = |it: &Path| it.canonicalize().is_ok_and(|it| it.starts_with(&workspace.root));
    let link = path.ancestors().find(|it| it.is_symlink() && it.parent().is_some_and(is_inside));
    match link.filter(|_| path.canonicalize().is_ok_and(|it| it == workspace.start)) {
        Some(link) => Err(Error::invalid(format!(
            "{} is a symbolic link in the workspace; start in a real directory",
            link.display()
        ))),
        None => Ok(()),
    }
}
