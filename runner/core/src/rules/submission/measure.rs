//! Measures a submission against the output requirements, and compares the agent's claims with the
//! results.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::diagnostic::OutputDiagnostic;
use super::guest::{JsonGuest, Validation, ValidationResult};
use super::payload::{ExecutorMetadata, Submission};
use super::promise::{self, Method};
use super::rules;
use super::verification::get_input_cid;
use crate::criteria::{OutputForm, get_task_type};
use crate::gate::{self, Gate};
use crate::report::{
    CheckReport, OutputRequirement, RequirementKind, RequirementResult, Violation, ViolationCode,
};
use crate::support::cid::compute_cid;
use crate::support::error::{Error, Result};
use crate::support::serde_helpers;

const VERIFICATION_LOCATION: &str = "output/verification";
const SUBMIT_FAILED: &str = "submit_criterion_failed";
const CONTRADICTED: &str = "self_report_contradicted";

/// Fails if a schema of `gate` does not compile.
pub fn check_schemas(gate: &Gate, guest: &mut JsonGuest) -> Result<()> {
    let plan = promise::plan_measurements(gate);
    // A task type's schema is built in, and known to compile, unless it embeds an `outputContract`.
    let has_contract = gate
        .criteria()
        .moltnet
        .as_ref()
        .is_some_and(|task| task.input.contains_key("outputContract"));
    let is_user_schema = |(_, method): &&(OutputRequirement, Method)| match method {
        Method::Valid(_) => has_contract || gate.criteria().output_schema.is_some(),
        other => matches!(other, Method::Schema(_)),
    };
    for (promise, method) in plan.iter().filter(is_user_schema) {
        for result in guest.validate_output(&Value::Null, &list_validations(method)) {
            match result {
                ValidationResult::Problems(_) => {}
                ValidationResult::Invalid(reason) | ValidationResult::Aborted(reason) => {
                    return Err(Error::invalid(format!(
                        "{}: the schema cannot be used: {reason} [bad_schema]",
                        promise.id
                    )));
                }
                ValidationResult::InternalError(reason) => return Err(Error::fault(reason)),
            }
        }
    }
    Ok(())
}

/// The submission to store for `payload`, or a message for each validation error.
pub fn validate_submission(
    gate: &Gate,
    payload: &[u8],
    executor: &ExecutorMetadata,
    guest: &mut JsonGuest,
) -> Result<Result<Submission, Vec<String>>> {
    let task_type = get_task_type(gate.criteria());
    let parsed = Submission::parse(payload);
    let submission =
        match if task_type.is_some() { parsed.and_then(Submission::unwrap_output) } else { parsed }
        {
            Ok(submission) => submission,
            Err(message) => return Ok(Err(vec![message])),
        };
    let method = Method::Valid(gate::list_output_schemas(gate, OutputForm::Submitted));
    let results = guest.validate_output(submission.value(), &list_validations(&method));
    let mut problems =
        collect_diagnostics(gate, &method, &submission, results).map_err(Error::fault)?;
    if !problems.is_empty() {
        if submission.value().get("verification").is_none() {
            // A diagnostic at an absent property can only mean that the schema requires it.
            let is_at_verification = |diagnostic: &&mut OutputDiagnostic| {
                diagnostic.location.as_deref() == Some(VERIFICATION_LOCATION)
            };
            for diagnostic in problems.iter_mut().filter(is_at_verification) {
                diagnostic.code = Some(get_failure_code(&Method::HasVerification).to_owned());
            }
        }
        return Ok(Err(problems.iter().map(ToString::to_string).collect()));
    }
    let stored = match task_type {
        Some(task_type) => submission.append_executor_fields(task_type, executor),
        None => Ok(submission),
    };
    let with_cid = stored.and_then(|stored| match &executor.output_cid {
        Some(claimed) if claimed != stored.cid() => {
            Err(format!("outputCid: the output's CID is {}, not {claimed}", stored.cid()))
        }
        _ => Ok(stored),
    });
    Ok(with_cid.map_err(|message| vec![message]))
}

/// Returns every output requirement with its result, and adds the unmet ones to `violations`.
pub fn measure_requirements(
    gate: &Gate,
    submission: Option<&Submission>,
    checks: &[CheckReport],
    guest: &mut JsonGuest,
    violations: &mut Vec<Violation>,
) -> Vec<OutputRequirement> {
    let plan = promise::plan_measurements(gate);
    let Some(submission) = submission else {
        return plan
            .into_iter()
            .map(|(promise, method)| measure_without_submission(promise, &method, violations))
            .collect();
    };
    let claims = parse_claims(submission.value());
    let all_tests: Vec<_> = plan.iter().flat_map(|(_, method)| list_validations(method)).collect();
    let mut results = guest.validate_output(submission.value(), &all_tests).into_iter();

    let mut promises = Vec::new();
    for (mut promise, method) in plan {
        promise.self_reported = claims.get(&*promise.id).copied();
        let results = results.by_ref().take(list_validations(&method).len()).collect();
        match (&method, collect_diagnostics(gate, &method, submission, results)) {
            (Method::SelfReported, _) => {}
            (Method::Schema(None), _) => promise.mark_skipped("no local schema has that CID"),
            (Method::Submitted, _) if promise.self_reported == Some(RequirementResult::Fail) => {
                promise.mark_failed(
                    SUBMIT_FAILED,
                    "the output's own `verification` reports that this gate failed",
                );
            }
            (_, Ok(problems)) if problems.is_empty() => {
                promise.measured = Some(RequirementResult::Pass)
            }
            (_, Ok(problems)) => {
                let lines: Vec<_> = problems.iter().map(ToString::to_string).collect();
                promise.mark_failed(get_failure_code(&method), &lines.join("; "));
            }
            (_, Err(error)) => {
                violations.push(Violation::new(
                    ViolationCode::MachineError,
                    promise.format_subject(),
                    &error,
                ));
                promise.mark_skipped(&error);
            }
        }
        promises.push(promise);
    }
    promises.extend(checks.iter().filter_map(|check| compare_check_claim(check, &claims)));

    // Ids need not be unique, so a claim is contradicted only if no requirement with its id passed.
    let passed: HashSet<_> = promises
        .iter()
        .filter(|promise| promise.measured == Some(RequirementResult::Pass))
        .map(|promise| promise.id.clone())
        .collect();
    for promise in
        promises.iter_mut().filter(|promise| promise.measured == Some(RequirementResult::Fail))
    {
        let contradicted =
            promise.self_reported == Some(RequirementResult::Pass) && !passed.contains(&promise.id);
        if contradicted {
            let detail = promise.detail.take().unwrap_or_default();
            promise.mark_failed(
                CONTRADICTED,
                &format!("self-reported as a pass, which measurement contradicts: {detail}"),
            );
        }
        violations.extend((promise.required || contradicted).then(|| promise.to_violation()));
    }
    promises
}

fn measure_without_submission(
    mut promise: OutputRequirement,
    method: &Method,
    violations: &mut Vec<Violation>,
) -> OutputRequirement {
    match method {
        Method::SelfReported => {}
        Method::Submitted => {
            promise.mark_failed(SUBMIT_FAILED, "no output has been submitted");
            violations.extend(promise.required.then(|| promise.to_violation()));
        }
        _ => promise.mark_skipped("no output has been submitted"),
    }
    promise
}

/// The agent's claim about `check`, with the check's measured status.
fn compare_check_claim(
    check: &CheckReport,
    claims: &HashMap<&str, RequirementResult>,
) -> Option<OutputRequirement> {
    let self_reported = Some(*claims.get(&*check.id)?);
    let (promise, _) = promise::build_requirement(
        &check.id,
        RequirementKind::Gate,
        "the check passes",
        Method::Submitted,
    );
    // A failed check already has its own violation.
    Some(OutputRequirement {
        required: false,
        measured: Some(check.status.into()),
        self_reported,
        detail: check.reason.clone(),
        ..promise
    })
}

/// The self-reported status of each id in `verification.results`.
fn parse_claims(output: &Value) -> HashMap<&str, RequirementResult> {
    let mut claims = HashMap::new();
    for result in serde_helpers::get_array_items(&output["verification"]["results"]) {
        // A user's schema may spell a status differently from MoltNet.
        let status = match result["status"].as_str().unwrap_or_default().to_lowercase().as_str() {
            "pass" | "passed" => RequirementResult::Pass,
            "fail" | "failed" => RequirementResult::Fail,
            _ => RequirementResult::Skip,
        };
        if let Some(id) = result["id"].as_str() {
            let claim = claims.entry(id).or_insert(status);
            *claim = status.max(*claim);
        }
    }
    claims
}

/// The validations that the guest runs for `method`.
fn list_validations(method: &Method) -> Vec<Validation<'_>> {
    match method {
        Method::Valid(schemas) => schemas.iter().map(Validation::Schema).collect(),
        Method::Schema(schema) => schema.iter().map(Validation::Schema).collect(),
        Method::Assertion(assertion) => vec![Validation::Assertion(assertion)],
        _ => Vec::new(),
    }
}

/// The diagnostics of `method` for `submission`. The error is the reason that it could not be
/// measured.
fn collect_diagnostics(
    gate: &Gate,
    method: &Method,
    submission: &Submission,
    results: Vec<ValidationResult>,
) -> Result<Vec<OutputDiagnostic>, String> {
    let output = submission.value();
    let mut problems = Vec::new();
    for result in results {
        match result {
            ValidationResult::Problems(found) => problems.extend(found),
            ValidationResult::Aborted(reason) => problems
                .push(OutputDiagnostic::new("output", format!("could not be validated: {reason}"))),
            ValidationResult::Invalid(reason) => {
                return Err(format!("the schema cannot be used: {reason}"));
            }
            ValidationResult::InternalError(reason) => return Err(reason),
        }
    }
    match (method, &gate.criteria().moltnet) {
        (Method::Valid(_), Some(task)) if problems.is_empty() => {
            problems = rules::validate_task_output(task, output)
        }
        (Method::HasVerification, _) if is_blank(&output["verification"]) => {
            problems.push(OutputDiagnostic::new(VERIFICATION_LOCATION, "is missing"))
        }
        (Method::HasResponse(field), _) if is_blank(&output[field]) => {
            problems.push(OutputDiagnostic::new(format!("output/{field}"), "is empty"))
        }
        (Method::RoundTrip, _)
            if !compute_cid(submission.text()).is_ok_and(|cid| cid == submission.cid()) =>
        {
            problems.push(OutputDiagnostic::without_location(format!(
                "the stored output no longer has the CID {}",
                submission.cid()
            )));
        }
        (Method::CidEquals(spec), _) => {
            let cids = json!({"outputCid": submission.cid(), "inputCid": get_input_cid(gate)});
            let found = match spec.path.strip_prefix("output.") {
                Some(path) => output.pointer(&format!(
                    "/{}",
                    path.replace('~', "~0").replace('/', "~1").replace('.', "/")
                )),
                None => cids.get(&spec.path),
            };
            match found.and_then(Value::as_str) {
                Some(found) if found == spec.expected => {}
                Some(found) => problems.push(OutputDiagnostic::without_location(format!(
                    "{} is {found:.200}, not {}",
                    spec.path, spec.expected
                ))),
                None => problems.push(OutputDiagnostic::new(
                    &spec.path,
                    "no string at this path; a path is outputCid, inputCid or output.FIELD",
                )),
            }
        }
        _ => {}
    }
    Ok(problems)
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn get_failure_code(method: &Method) -> &'static str {
    match method {
        Method::Valid(_) => "output_validation_failed",
        Method::HasVerification => "verification_missing",
        Method::HasResponse(_) => "response_empty",
        Method::RoundTrip => "output_cid_mismatch",
        Method::Assertion(_) => "assertion_failed",
        _ => "gate_failed",
    }
}

impl OutputRequirement {
    fn mark_failed(&mut self, code: &str, detail: &str) {
        self.measured = Some(RequirementResult::Fail);
        self.code = Some(code.to_owned());
        self.detail = Some(detail.to_owned());
    }

    fn mark_skipped(&mut self, reason: &str) {
        self.measured = Some(RequirementResult::Skip);
        self.detail = Some(reason.to_owned());
    }

    fn format_subject(&self) -> String {
        format!("{} {}", self.kind, self.id)
    }

    fn to_violation(&self) -> Violation {
        let [code, detail] =
            [&self.code, &self.detail].map(|text| text.as_deref().unwrap_or_default());
        Violation::new(
            ViolationCode::SubmissionFailed,
            self.format_subject(),
            format_args!("{code}: {detail}"),
        )
    }
}
