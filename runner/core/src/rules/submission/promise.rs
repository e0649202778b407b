//! Lists the requirements on a submitted output.

use serde_json::Value;

use crate::criteria::{
    Assertion, CidSpec, OutputForm, SUBMIT_GATE_ID, SideEffects, TaskGate, TaskType, get_task_type,
    requires_submission,
};
use crate::gate::{self, Gate};
use crate::report::{OutputRequirement, RequirementKind};

/// How a requirement is measured.
pub(super) enum Method {
    /// A submission exists, and does not report this gate as failed.
    Submitted,
    /// The output's own schemas, and the rules of its task type.
    Valid(Vec<Value>),
    HasVerification,
    HasResponse(&'static str),
    RoundTrip,
    /// Absent if no schema has the gate's CID.
    Schema(Option<Value>),
    CidEquals(CidSpec),
    Assertion(Assertion),
    SelfReported,
}

/// The output requirements of `gate`, not yet measured.
pub fn list_requirements(gate: &Gate) -> Vec<OutputRequirement> {
    plan_measurements(gate).into_iter().map(|(promise, _)| promise).collect()
}

pub(super) fn plan_measurements(gate: &Gate) -> Vec<(OutputRequirement, Method)> {
    let criteria = gate.criteria();
    let success = criteria.moltnet.as_ref().map(|task| &task.success_criteria);
    let mut plan =
        if requires_submission(criteria) { plan_builtin_requirements(gate) } else { Vec::new() };
    for task_gate in success.iter().flat_map(|success| &success.gates) {
        let (id, required, description, method) = match task_gate {
            TaskGate::SubmitToolCall { id, .. } if id == SUBMIT_GATE_ID => continue,
            TaskGate::SubmitToolCall { id, description, required } => {
                (id, required, description.clone(), Method::Submitted)
            }
            TaskGate::SchemaCheck { id, spec, required } => {
                let schema = gate::find_schema_by_cid(&spec.schema_cid, criteria, gate.files());
                (
                    id,
                    required,
                    format!("the output conforms to schema {}", spec.schema_cid),
                    Method::Schema(schema),
                )
            }
            TaskGate::CidEquals { id, spec, required } => (
                id,
                required,
                format!("{} is {}", spec.path, spec.expected),
                Method::CidEquals(spec.clone()),
            ),
        };
        let (promise, method) = build_requirement(id, RequirementKind::Gate, description, method);
        plan.push((OutputRequirement { required: *required, ..promise }, method));
    }
    let assertions =
        success.iter().flat_map(|success| &success.assertions).chain(&criteria.assertions);
    for (index, assertion) in assertions.enumerate() {
        let id = if assertion.id.is_empty() {
            &format!("assertion-{}", index + 1)
        } else {
            &assertion.id
        };
        plan.push(build_requirement(
            id,
            RequirementKind::Assertion,
            assertion,
            Method::Assertion(assertion.clone()),
        ));
    }
    if let Some(success) = success {
        let build_rubric_requirement = |id: &str, description: &str| {
            build_requirement(id, RequirementKind::Rubric, description, Method::SelfReported)
        };
        plan.extend(
            success
                .get_rubric_criteria()
                .iter()
                .map(|criterion| build_rubric_requirement(&criterion.id, &criterion.description)),
        );
        let minimum = success.rubric.as_ref().and(success.min_composite);
        plan.extend(minimum.map(|minimum| {
            build_rubric_requirement(
                "minComposite",
                &format!("the rubric's composite is at least {minimum}"),
            )
        }));
        plan.extend(plan_side_effects(&success.side_effects));
    }
    plan
}

fn plan_builtin_requirements(gate: &Gate) -> Vec<(OutputRequirement, Method)> {
    let task_type = get_task_type(gate.criteria());
    let build_gate = |id, description: &str, method| {
        build_requirement(id, RequirementKind::Gate, description, method)
    };
    let submit =
        task_type.map_or("hand in one valid output".to_owned(), TaskType::describe_submit_gate);
    let mut plan = vec![build_gate(SUBMIT_GATE_ID, &submit, Method::Submitted)];
    let schemas = gate::list_output_schemas(gate, OutputForm::Stored);
    if !schemas.is_empty() {
        plan.push(build_gate(
            "output-schema",
            "the output conforms to its schema",
            Method::Valid(schemas),
        ));
    }
    if task_type.is_some_and(|task_type| task_type.is_producer())
        || gate::declares_output_field(gate, "verification")
    {
        plan.push(build_gate(
            "verification",
            "the output has a `verification` block",
            Method::HasVerification,
        ));
    }
    let declared = || gate::declares_output_field(gate, "response").then_some("response");
    if let Some(field) = task_type.and_then(TaskType::get_response_field).or_else(declared) {
        plan.push(build_gate(
            "response",
            &format!("`{field}` is not empty"),
            Method::HasResponse(field),
        ));
    }
    plan.push(build_gate("output-cid", "`outputCid` round-trips", Method::RoundTrip));
    plan
}

fn plan_side_effects(effects: &SideEffects) -> impl Iterator<Item = (OutputRequirement, Method)> {
    let SideEffects { diary_entry_required, diary_entry_tags: tags, referenced_entries: cited } =
        effects;
    [
        ("diaryEntryRequired", *diary_entry_required, "a diary entry exists".to_owned()),
        (
            "diaryEntryTags",
            !tags.is_empty(),
            format!("the diary entry has the tags {}", tags.join(", ")),
        ),
        ("referencedEntries", *cited > 0, format!("the output cites at least {cited} entries")),
    ]
    .into_iter()
    .filter(|(_, is_required, _)| *is_required)
    .map(|(id, _, description)| {
        build_requirement(id, RequirementKind::SideEffect, description, Method::SelfReported)
    })
}

pub(super) fn build_requirement(
    id: &str,
    kind: RequirementKind,
    description: impl ToString,
    method: Method,
) -> (OutputRequirement, Method) {
    let measurable = !matches!(method, Method::SelfReported);
    let promise = OutputRequirement {
        id: id.to_owned(),
        kind,
        description: description.to_string(),
        required: measurable,
        measurable,
        measured: None,
        self_reported: None,
        code: None,
        detail: None,
    };
    (promise, method)
}

crate::impl_display_via_serialize!(RequirementKind);
