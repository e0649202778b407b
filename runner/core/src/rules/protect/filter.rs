//! Adds the git-ignored files that `protect` or `restore` matches to a tree scan.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use donegate_tree::IncludeFilter;

use super::scope::Scope;
use super::sections::RuleVersion;
use super::snapshot::ProtectionSnapshot;
use crate::gate::{ExcludedDirectories, Gate};

/// Includes the ignored files that the gate's globs match, which depends only on the gate. It also
/// records whether the goal protects other files, so that one scan can usually serve both.
pub struct ProtectedPathFilter<'a> {
    gate: Vec<Scope<'a>>,
    goal: Option<Scope<'a>>,
    misses_goal_path: AtomicBool,
}

impl<'a> ProtectedPathFilter<'a> {
    pub fn new(gate: &Gate, root: &Path, protection: Option<&'a ProtectionSnapshot>) -> Self {
        let create_excluded = || ExcludedDirectories::new(root, []);
        // A receipt stores this tree's digest and no rule version, so the selection cannot change.
        let mut scopes = vec![Scope::new(gate, root, create_excluded(), RuleVersion::V1)];
        if gate.criteria().has_restore() {
            scopes.push(Scope::from_restore(gate, root, create_excluded()));
        }
        Self {
            gate: scopes,
            goal: protection.map(|protection| protection.build_scope(gate, root)),
            misses_goal_path: AtomicBool::new(false),
        }
    }

    /// Whether the trees scanned with this filter contain everything that the goal protects.
    pub fn covers_goal(&self) -> bool {
        self.goal.is_some() && !self.misses_goal_path.load(Relaxed)
    }

    fn apply_predicate(&self, predicate: impl Fn(&Scope) -> bool) -> bool {
        let is_included = self.gate.iter().any(&predicate);
        if !is_included && self.goal.as_ref().is_some_and(predicate) {
            self.misses_goal_path.store(true, Relaxed);
        }
        is_included
    }
}

impl IncludeFilter for ProtectedPathFilter<'_> {
    fn may_contain_matches(&self, directory: &Path) -> bool {
        self.apply_predicate(|scope| scope.may_contain_matches(directory))
    }

    fn matches(&self, file: &Path) -> bool {
        self.apply_predicate(|scope| scope.matches(file))
    }
}
