//! donegate's measurements as a MoltNet `verification` record.

use serde_json::{Value, json};

use crate::gate::Gate;
use crate::report::{Report, RequirementKind, RequirementResult, Verdict};
use crate::support::cid::compute_cid;

/// The task's `inputCid`, or for other criteria the CID of their JSON form.
pub fn get_input_cid(gate: &Gate) -> String {
    match &gate.criteria().moltnet {
        Some(task) => task.input_cid.clone(),
        // Only criteria that are nested to within a few levels of the limit have none.
        None => compute_cid(&json!(gate.criteria()).to_string()).unwrap_or_default(),
    }
}

/// The results in `report`. A requirement that is only self-reported has the status `skip`.
pub fn build_verification_record(gate: &Gate, report: &Report) -> Value {
    let result =
        |id: &str, kind: RequirementKind, status: RequirementResult, detail: Option<String>| {
            let mut result = json!({"id": id, "kind": kind, "status": status});
            if let Some(detail) = detail {
                result["detail"] = detail.into();
            }
            result
        };
    let mut results = Vec::new();
    for check in &report.checks {
        results.push(result(
            &check.id,
            RequirementKind::Gate,
            check.status.into(),
            check.reason.clone(),
        ));
    }
    for promise in report.promises.iter().take(super::promise::list_requirements(gate).len()) {
        let describe_self_report = || {
            let claim =
                promise.self_reported.map_or("nothing".to_owned(), |claim| claim.to_string());
            (!promise.measurable).then(|| format!("not measured; self-reported: {claim}"))
        };
        let status = promise.measured.unwrap_or(RequirementResult::Skip);
        results.push(result(
            &promise.id,
            promise.kind,
            status,
            promise.detail.clone().or_else(describe_self_report),
        ));
    }
    let failed = |results: &[Value]| results.iter().any(|result| result["status"] == "fail");
    if report.verdict != Verdict::Complete && !failed(&results) {
        results.push(result(
            "completion",
            RequirementKind::Gate,
            RequirementResult::Fail,
            Some(report.owed.join("; ")),
        ));
    }
    json!({"inputCid": get_input_cid(gate), "results": results, "passed": !failed(&results)})
}
