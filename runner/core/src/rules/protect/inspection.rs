//! Compares the protected files with a snapshot or a base, before any check runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_host::{Capabilities, Inject};
use donegate_tree::{BaseTree, Change, ChangeKind, Tree};

use super::base_files::BaseFiles;
use super::comparison::{Comparison, compare_with_base};
use super::patched::PatchedWorkspace;
use super::restore::build_restore_overlay;
use super::scope::Scope;
use super::sections::RuleVersion;
use super::snapshot::{self, ProtectionSnapshot};
use crate::gate::{BYTECODE_DIRECTORY, ExcludedDirectories, Gate, get_parent_directory};
use crate::report::{Violation, ViolationCode, Warning};
use crate::rules::base::{Base, Patch};
use crate::support::error::Result;

const MAX_LISTED_CHANGES: usize = 200;

/// The workspace to inspect, and what to compare it with.
#[derive(Clone, Copy)]
pub struct ProtectionInput<'a> {
    pub workspace: &'a Path,
    /// A goal's snapshot. Without it, the workspace is compared with `base`.
    pub protection: Option<&'a ProtectionSnapshot>,
    pub base: &'a Base,
    /// Set if `workspace` is the base, with a patch that exists only in memory.
    pub patched: Option<&'a PatchedWorkspace>,
    /// A scan of the workspace that covers `protection`.
    pub tree: Option<&'a Arc<Tree>>,
    /// Whether to cache nothing in the state directory.
    pub fresh: bool,
    pub is_rollout: bool,
    pub capabilities: &'a Capabilities,
    /// The workspace-relative files and directories that may differ from `base`.
    pub allowed_changes: &'a [PathBuf],
}

impl ProtectionInput<'_> {
    pub(super) fn is_change_allowed(&self, path: &Path) -> bool {
        self.allowed_changes.iter().any(|allowed| path.starts_with(allowed))
    }
}

/// The result of inspecting the real workspace before any check runs.
#[derive(Default)]
pub struct Inspection<'a> {
    pub violations: Vec<Violation>,
    pub warnings: Vec<Warning>,
    /// Makes the matches of `restore` as the base has them.
    pub overlay: Vec<Inject>,
    /// The test files that changed since the goal was created.
    pub changed_tests: Vec<String>,
    /// The bytecode caches that could override protected source.
    pub(super) caches: BTreeSet<PathBuf>,
    pub(super) scope: Option<Arc<Scope<'a>>>,
    pub(super) patch: Option<Arc<Patch>>,
    pub(super) version: RuleVersion,
}

/// Whether an evaluation of `gate` with no goal has anything to compare with `base`.
pub fn compares_with_base(gate: &Gate, base: &Base) -> bool {
    let criteria = gate.criteria();
    criteria.has_protect()
        || criteria.has_restore()
        || base.is_explicit() && !criteria.checks.is_empty()
}

/// Compares the protected files with the goal's snapshot, or else with the base.
pub fn inspect_workspace<'a>(
    gate: &Gate,
    input: ProtectionInput<'a>,
    state: &Path,
) -> Inspection<'a> {
    if let Some(patched) = input.patched {
        return patched.inspect_patch();
    }
    let mut inspection = Inspection::default();
    if let Some(protection) = input.protection {
        match compare_with_snapshot(gate, protection, input, state) {
            Ok(compared) => inspection = compared,
            Err(violation) => inspection.violations.push(violation),
        }
    }
    if (gate.criteria().has_restore()
        || input.protection.is_none() && compares_with_base(gate, input.base))
        && let Err(error) = inspect_base(gate, input, state, &mut inspection)
    {
        let subject = format!("protected files: base {}", input.base);
        inspection.violations.push(Violation::from_error(subject, &error));
    }
    inspection.version = input.protection.map_or(RuleVersion::LATEST, |it| it.version);
    inspection
}

/// Adds the comparison with the base, unless a goal has a snapshot, and the overlay of `restore`.
fn inspect_base(
    gate: &Gate,
    input: ProtectionInput,
    state: &Path,
    inspection: &mut Inspection,
) -> Result<()> {
    let base_tree = open_base(gate, input.base, input.workspace, input.is_rollout, state)?;
    if input.protection.is_none() {
        let base = BaseFiles::new(input.base, &base_tree, input.workspace);
        let Comparison { scope, tree, changes } = compare_with_base(gate, &base, input, state)?;
        let (mut allowed, mut refused) = (Vec::new(), Vec::new());
        for (Change { path, kind }, section) in changes {
            let list = if input.is_change_allowed(&path) { &mut allowed } else { &mut refused };
            let path = section.format_label(&path.to_string_lossy()).into();
            list.push(Change { path, kind });
        }
        *inspection = Inspection::from_changes(scope, &tree, &refused);
        inspection.warnings.extend(allowed.iter().take(MAX_LISTED_CHANGES).map(|change| {
            let subject = format!("protected {}", change.path.display());
            let message = format!("{}, which --allow-change accepts", change.kind);
            Warning::new("change_allowed", subject, message)
        }));
    }
    if gate.criteria().has_restore() {
        let (overlay, caches) = build_restore_overlay(gate, base_tree, input, state)?;
        inspection.overlay = overlay;
        inspection.caches.extend(caches);
    }
    Ok(())
}

/// The scan of a base directory includes the ignored files that the globs match.
pub(super) fn open_base(
    gate: &Gate,
    base: &Base,
    workspace: &Path,
    is_rollout: bool,
    state: &Path,
) -> Result<BaseTree> {
    let Base::Directory(directory) = base else {
        return base.open(workspace, state, is_rollout, &[]);
    };
    let create_excluded = || ExcludedDirectories::new(directory, []);
    let protected = Scope::new(gate, directory, create_excluded(), RuleVersion::LATEST);
    let restored = Scope::from_restore(gate, directory, create_excluded());
    base.open(workspace, state, is_rollout, &[&protected, &restored])
}

fn compare_with_snapshot<'a>(
    gate: &Gate,
    recorded: &'a ProtectionSnapshot,
    input: ProtectionInput,
    state: &Path,
) -> Result<Inspection<'a>, Violation> {
    let scope = recorded.build_scope(gate, input.workspace);
    let is_empty = scope.globs.is_empty()
        && scope.restored.is_empty()
        && recorded.tests.is_empty()
        && recorded.defaults == Default::default();
    let tree = match input.tree {
        _ if is_empty => return Ok(Inspection::default()),
        Some(tree) => Arc::clone(tree),
        None => Arc::new(Tree::scan(&scope.root, state, &[&scope]).map_err(|error| {
            Violation::new(ViolationCode::WorkspaceError, "protected files", error)
        })?),
    };
    let differences = recorded.compare_in_scope(&scope, &tree);
    let changes: Vec<_> = differences.into_iter().map(|difference| difference.change).collect();
    let mut tests =
        snapshot::diff_digests(&recorded.tests, &snapshot::collect_test_digests(&scope, &tree));
    tests.retain(|change| snapshot::is_test(&change.path));
    tests.retain(|change| change.kind != ChangeKind::Added || change.path.ends_with("conftest.py"));
    let changed_tests = tests.iter().map(Change::to_string).collect();
    Ok(Inspection { changed_tests, ..Inspection::from_changes(scope, &tree, &changes) })
}

/// The violation for `change` to a protected file or section.
pub fn build_violation(change: &Change) -> Violation {
    let subject = format_args!("protected {}", change.path.display());
    Violation::new(ViolationCode::ProtectedChanged, subject, change.kind)
}

impl<'a> Inspection<'a> {
    fn from_changes(scope: Scope<'a>, tree: &Tree, changes: &[Change]) -> Self {
        let caches = list_bytecode_caches(&scope, tree.entries().iter().map(|entry| entry.path()));
        let violations = list_violations(changes);
        Self { violations, caches, scope: Some(Arc::new(scope)), ..Self::default() }
    }
}

pub(super) fn list_violations(changes: &[Change]) -> Vec<Violation> {
    let mut violations: Vec<_> =
        changes.iter().take(MAX_LISTED_CHANGES).map(build_violation).collect();
    if changes.len() > MAX_LISTED_CHANGES {
        violations.push(Violation::new(
            ViolationCode::ProtectedChanged,
            "protected files",
            format_args!("{} more differ", changes.len() - MAX_LISTED_CHANGES),
        ));
    }
    violations
}

/// The bytecode caches that could override those of `paths` that `scope` protects.
pub(super) fn list_bytecode_caches<'a>(
    scope: &'a Scope,
    paths: impl Iterator<Item = &'a Path>,
) -> BTreeSet<PathBuf> {
    let mut caches = BTreeSet::new();
    let mut last = None;
    let named = scope.list_referenced_sections().map(|(path, _)| (path.as_path(), true));
    for (path, is_named) in paths.map(|path| (path, false)).chain(named) {
        if path.as_os_str().as_encoded_bytes().ends_with(b".py")
            && last != Some(get_parent_directory(path).as_os_str())
            && (is_named
                || scope.covers(path, false)
                || !scope.list_config_sections(path).is_empty())
        {
            last = Some(get_parent_directory(path).as_os_str());
            caches.insert(path.with_file_name(BYTECODE_DIRECTORY));
        }
    }
    caches
}
