//! Confirms the passes of a bundle's mandatory checks without the including criteria.
//!
//! Isolating them within one evaluation would hide the bundle's writes from the later checks.

use std::time::Instant;

use super::blame::subtract_elapsed;
use super::{Evaluator, Request};
use crate::criteria::{Criteria, MandatoryScope};
use crate::gate::Gate;
use crate::report::{Event, Report, Status, Violation, ViolationCode};
use crate::support::error::Result;

const REPEAT_REASON: &str = "a mandatory check must also pass with only its own bundle";

impl Evaluator {
    /// Replaces each pass of a mandatory check in `report` that its own bundle does not reproduce.
    /// `start_time` is when `request.deadline` began.
    pub(super) fn confirm_mandatory_checks(
        &mut self,
        gate: &Gate,
        request: &Request,
        start_time: Instant,
        report: &mut Report,
        on_event: &mut dyn FnMut(Event<'_>),
    ) {
        if request.base_overlay.is_some() {
            return;
        }
        let checks = &gate.criteria().checks;
        for scope in &gate.criteria().mandatory_scopes {
            let is_unconfirmed = |&index: &usize| {
                checks[index].mandatory
                    && report.checks[index].status == Status::Pass
                    && scope.check_ids.contains(&checks[index].id)
            };
            let indexes: Vec<_> = (0..checks.len()).filter(is_unconfirmed).collect();
            if indexes.is_empty() {
                continue;
            }
            let mut ids = gate.list_ids_with_dependencies(indexes.clone());
            let has_external_dependency =
                ids.extract_if(.., |id| !scope.check_ids.contains(id)).count() > 0;
            if !has_external_dependency && !has_external_input(gate.criteria(), scope, report) {
                continue;
            }
            let request = Request {
                fresh: true,
                fail_fast: false,
                submission: None,
                ..subtract_elapsed(request, start_time)
            };
            let confirmation = match build_scope_gate(&gate.select_checks(&ids), scope) {
                Ok(gate) => self.evaluate(&gate, &request, &mut |_| {}),
                Err(error) => {
                    report.add_violation(Violation::from_error("mandatory checks", &error));
                    continue;
                }
            };
            for result in confirmation.checks.into_iter().filter(|it| it.status != Status::Pass) {
                let Some(&index) = indexes.iter().find(|&&it| checks[it].id == result.id) else {
                    continue;
                };
                let status = result.status;
                let reason = format!(
                    "{}; it is mandatory, so it must pass with no cache, and with only its own \
                     bundle's checks, services, `inject` and `restore`",
                    result.reason.clone().unwrap_or_else(|| status.to_string())
                );
                report.checks[index] = result;
                report.set_check_status(index, status, reason);
                on_event(Event::Repeating(REPEAT_REASON));
                on_event(Event::CheckFinished(&report.checks[index]));
            }
            for violation in confirmation.violations {
                // The including criteria's `restore` exempts its matches from protection.
                if violation.code != ViolationCode::ProtectedChanged
                    && !violation.is_check_status()
                    && !report.violations.contains(&violation)
                {
                    report.add_violation(violation);
                }
            }
        }
    }
}

/// Whether `report` may depend on files or servers that are neither the workspace's nor `scope`'s.
fn has_external_input(criteria: &Criteria, scope: &MandatoryScope, report: &Report) -> bool {
    let MandatoryScope { check_ids: _, inject, restore, services } =
        MandatoryScope::from_criteria(criteria);
    // Any check of an earlier evaluation may have written to a cache.
    report.used_cache
        || !criteria.cache.is_empty() && report.checks.iter().any(|check| check.cached)
        || (&inject, &restore, &services) != (&scope.inject, &scope.restore, &scope.services)
}

/// A gate with the checks and protected files of `gate`, and the other inputs of `scope`.
fn build_scope_gate(gate: &Gate, scope: &MandatoryScope) -> Result<Gate> {
    let criteria = Criteria {
        checks: gate.criteria().checks.clone(),
        protect: gate.criteria().protect.clone(),
        included_protect: gate.criteria().included_protect.clone(),
        inject: scope.inject.clone(),
        included_restore: scope.restore.clone(),
        services: scope.services.clone(),
        ..Criteria::default()
    };
    let mut scope_gate = Gate::restore(criteria, gate.start().into(), gate.files().clone())?;
    scope_gate.bundles = gate.bundles().to_vec();
    Ok(scope_gate)
}
