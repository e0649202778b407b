//! Partial credit.

use super::{CheckReport, Status, Verdict, Violation};

/// The weighted share of `checks` that passed. Any other violation, such as a changed protected
/// file, gives 0, so that tampering earns no partial credit.
pub(crate) fn compute_score(checks: &[CheckReport], violations: &[Violation]) -> Option<f64> {
    let verdict = Verdict::from_violations(violations);
    let (mut passed_weight, mut total_weight) = (0.0, 0.0);
    for check in checks {
        let weight = check.weight.unwrap_or(1.0);
        total_weight += weight;
        if check.status == Status::Pass {
            passed_weight += weight;
        }
    }
    match verdict {
        Verdict::Error => None,
        _ if !violations.iter().all(Violation::is_check_status) => Some(0.0),
        _ if total_weight > 0.0 => Some(passed_weight / total_weight),
        _ => Some(f64::from(verdict == Verdict::Complete)),
    }
}
