//! Decides which violations a session gate blocks on.

use std::collections::BTreeSet;

use donegate_core::report::{CheckReport, Report, Violation, ViolationCode};
use donegate_core::rules::protect::{ProtectedDifference, build_violation};
use donegate_core::support::digest::Digest;

use crate::agent::hook::event::Event;
use crate::agent::session_gate::Difference;
use crate::goal::Origin;

/// The violations of a turn, by their cause. Failures and tests are represented by digests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlameState {
    /// Whether any violation is neither an older failure, a removed test nor a change
    /// under a default protection.
    pub has_regression: bool,
    pub old_failures: BTreeSet<String>,
    /// The removed tests, and the changes under default protections that no earlier turn reported.
    pub changes_to_justify: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlameAction {
    /// Refuse as for any goal.
    Block,
    /// Refuse, and say that the next attempt is allowed.
    RefuseOnce,
    /// Allow the event and notify the user. The goal stays incomplete.
    Release,
}

impl BlameState {
    /// `default_changes` are the changes that only default protections refuse, and `pending` are the
    /// changes of earlier turns.
    pub fn from_report(
        report: &Report,
        default_changes: &[ProtectedDifference],
        pending: &BTreeSet<Difference>,
    ) -> Self {
        let mut state = Self::default();
        let mut excused = Vec::new();
        for difference in default_changes {
            excused.push(build_violation(&difference.change));
            if !pending.contains(&difference.into()) {
                state
                    .changes_to_justify
                    .insert(format!("{} {:?}", difference.change, difference.digest));
            }
        }
        for check in report.checks.iter().filter(|check| check.required) {
            let compute_digest = |name: &String| {
                Digest::from_content(format!("{}\n{name}", check.id)).to_hex()[..16].to_owned()
            };
            let removed = check.tests.iter().flat_map(|tests| &tests.comparison.removed);
            state.changes_to_justify.extend(removed.map(compute_digest));
            state.old_failures.extend(list_old_failures(check).iter().map(compute_digest));
            excused.extend(check.find_violation().filter(|_| check.preexisting));
        }
        let is_excused = |violation: &Violation| {
            violation.code == ViolationCode::TestsRemoved || excused.contains(violation)
        };
        state.has_regression = !report.violations.iter().all(is_excused);
        state
    }
}

/// The tests or diagnostics of `check` that also fail on the base, or else the check itself.
fn list_old_failures(check: &CheckReport) -> Vec<String> {
    let tests = check.tests.iter().flat_map(|tests| &tests.comparison.preexisting);
    let names: Vec<_> = tests.chain(&check.diagnostics.preexisting).cloned().collect();
    if names.is_empty() && check.preexisting { vec![check.id.clone()] } else { names }
}

/// An explicit goal, and a claim that the harness's own goal is complete, require every check.
pub fn should_assign_blame(origin: Origin, event: Event) -> bool {
    origin == Origin::SessionGate && matches!(event, Event::Stop | Event::TaskComplete)
}

/// `reported_failures` lasts for the session, and `reported_removals` for the turn. A removal is
/// asked about only when nothing else blocks, so that the agent's next message is its reason.
pub fn record_blame(
    reported_failures: &mut BTreeSet<String>,
    reported_removals: &mut BTreeSet<String>,
    mut state: BlameState,
) -> BlameAction {
    let is_reported = state.old_failures.is_subset(reported_failures)
        && state.changes_to_justify.is_subset(reported_removals);
    reported_failures.append(&mut state.old_failures);
    if state.has_regression {
        return BlameAction::Block;
    }
    reported_removals.append(&mut state.changes_to_justify);
    if is_reported { BlameAction::Release } else { BlameAction::RefuseOnce }
}

#[cfg(test)]
mod tests {
    use super::BlameAction::{Block, RefuseOnce, Release};
    use super::*;

    #[test]
    fn old_failures_and_removals_are_refused_once_and_regressions_always() {
        // Each character is a failure or a test.
        let create_state = |(has_regression, old, removed): (bool, &str, &str)| BlameState {
            has_regression,
            old_failures: old.chars().map(String::from).collect(),
            changes_to_justify: removed.chars().map(String::from).collect(),
        };
        for (stops, expected) in [
            ([(false, "a", ""); 3], [RefuseOnce, Release, Release]),
            ([(false, "", "x"); 3], [RefuseOnce, Release, Release]),
            ([(true, "a", "x"); 3], [Block; 3]),
            (
                [(false, "ab", ""), (false, "b", ""), (false, "bc", "")],
                [RefuseOnce, Release, RefuseOnce],
            ),
            (
                [(false, "", "x"), (false, "", "xy"), (false, "", "y")],
                [RefuseOnce, RefuseOnce, Release],
            ),
            ([(true, "a", ""), (false, "a", ""), (true, "a", "")], [Block, Release, Block]),
            ([(true, "", "x"), (false, "", "x"), (false, "", "x")], [Block, RefuseOnce, Release]),
        ] {
            let (mut failures, mut removals) = Default::default();
            let actions =
                stops.map(|stop| record_blame(&mut failures, &mut removals, create_state(stop)));
            assert_eq!(actions, expected, "{stops:?}");
        }
    }

    #[test]
    fn blame_is_assigned_only_at_a_stop_or_task_of_a_session_gate() {
        for (origin, event, expected) in [
            (Origin::SessionGate, Event::Stop, true),
            (Origin::SessionGate, Event::TaskComplete, true),
            (Origin::SessionGate, Event::GoalComplete, false),
            (Origin::Person, Event::Stop, false),
            (Origin::Agent, Event::Stop, false),
        ] {
            assert_eq!(should_assign_blame(origin, event), expected, "{origin:?} {event:?}");
        }
    }
}
