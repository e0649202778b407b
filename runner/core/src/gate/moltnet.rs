//! Decodes a MoltNet task, or its `successCriteria` alone, as criteria.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::criteria::{
    Criteria, MoltnetTask, Question, SUBMIT_GATE_ID, Scoring, SuccessCriteria, TaskType,
};
use crate::support::cid::compute_cid;
use crate::support::document::{Document, DocumentError};

const SUCCESS_CRITERIA_KEY: &str = "successCriteria";
const CONTRACT_POINTER: &str = "/input/outputContract";

/// The JSON Schema keywords that MoltNet supports in an `outputContract`.
const CONTRACT_KEYWORDS: &[&str] = &[
    "type",
    "description",
    "title",
    "enum",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OutputContract {
    version: f64,
    schema: Value,
}

/// The pointer to `successCriteria`, if `document` is in one of MoltNet's formats.
pub fn find_success_criteria_pointer(document: &Document) -> Option<&'static str> {
    let has = |key| document.value.get(key).is_some();
    let bare =
        has("version") && !["check", "goal", "outputs", "output_schema"].into_iter().any(has);
    if has("taskType") || document.value.pointer("/input/successCriteria").is_some() {
        Some("/input/successCriteria")
    } else if has(SUCCESS_CRITERIA_KEY) {
        Some("/successCriteria")
    } else {
        bare.then_some("")
    }
}

/// The criteria of `document`, whose `successCriteria` are at `pointer`.
pub fn decode_task(document: &Document, pointer: &str) -> Result<Criteria, DocumentError> {
    let is_task = pointer.starts_with("/input");
    let task_type = is_task.then(|| decode_task_type(document)).transpose()?;
    let mut document = document.clone();
    let gates =
        document.value.pointer_mut(&format!("{pointer}/gates")).and_then(Value::as_array_mut);
    gates.into_iter().flatten().for_each(upgrade_legacy_gate);

    let mut input: Map<String, Value> = match pointer {
        "" => Map::from_iter([(SUCCESS_CRITERIA_KEY.into(), document.value.clone())]),
        _ => document.decode_at(if is_task { "/input" } else { "" })?,
    };
    if !is_task && let Some(other) = input.keys().find(|key| *key != SUCCESS_CRITERIA_KEY) {
        return Err(document.error_at(
            &format!("/{other}"),
            "outside a task, `successCriteria` must be the only field",
        ));
    }
    if is_task && let Some(field) = find_donegate_field(&document.value) {
        return Err(document.error_at(
            &format!("/{field}"),
            "a MoltNet task cannot contain donegate's fields; add checks with `--run`",
        ));
    }
    let success = match input.get(SUCCESS_CRITERIA_KEY) {
        Some(_) => document.decode_at(pointer)?,
        None => SuccessCriteria { version: 1.0, ..SuccessCriteria::default() },
    };
    if let Some((field_pointer, message)) =
        find_validation_error(input.get(SUCCESS_CRITERIA_KEY), &success, task_type)
    {
        return Err(document.error_at(&format!("{pointer}{field_pointer}"), message));
    }
    if task_type == Some(TaskType::JudgeEvalAttempt)
        && let Some(field) =
            ["targetTaskId", "targetAttemptN"].into_iter().find(|field| !input.contains_key(*field))
    {
        return Err(document.error_at("/input", format!("missing field `{field}`")));
    }
    if input.contains_key("outputContract") {
        validate_output_contract(&document, task_type)?;
    }
    if task_type == Some(TaskType::Classify) {
        validate_questions(&document)?;
    }
    // MoltNet adds the gate only to a producer's input, and the input's CID must agree.
    if let Some(producer) = task_type.filter(|task_type| task_type.is_producer()) {
        add_submit_gate(&mut input, producer);
    }
    let computed = compute_cid(&json!(input).to_string())
        .map_err(|error| document.error_at("/input", error))?;
    // A server may reorder the keys of what it stores, so the CID that it recorded comes first.
    let input_cid = document.decode_at::<Option<String>>("/inputCid")?.unwrap_or(computed);
    input.shift_remove(SUCCESS_CRITERIA_KEY);
    let goal = ["/title", "/input/title", "/input/brief"]
        .into_iter()
        .find_map(|field_pointer| document.value.pointer(field_pointer)?.as_str());
    Ok(Criteria {
        goal: goal.map(str::to_owned),
        moltnet: Some(MoltnetTask { task_type, input_cid, input, success_criteria: success }),
        ..Criteria::default()
    })
}

fn validate_output_contract(
    document: &Document,
    task_type: Option<TaskType>,
) -> Result<(), DocumentError> {
    let fail = |pointer: &str, message: &str| {
        Err(document.error_at(&format!("{CONTRACT_POINTER}{pointer}"), message))
    };
    if task_type != Some(TaskType::Freeform) {
        return fail("", "only a freeform task may have an `outputContract`");
    }
    let OutputContract { version, schema } = document.decode_at(CONTRACT_POINTER)?;
    if version != 1.0 {
        return fail("/version", "only version 1 is known");
    }
    if schema["type"] != "object" {
        return fail("/schema", "give a JSON Schema whose `type` is `object`");
    }
    match find_unsupported_keyword(&schema) {
        Some(pointer) => fail(
            &format!("/schema{pointer}"),
            &format!("MoltNet supports only the keywords {}", CONTRACT_KEYWORDS.join(", ")),
        ),
        None => Ok(()),
    }
}

/// The pointer to a keyword of `schema`, at any depth, that is not in `CONTRACT_KEYWORDS`.
fn find_unsupported_keyword(schema: &Value) -> Option<String> {
    schema.as_object()?.iter().find_map(|(keyword, value)| {
        let pointer = match keyword.as_str() {
            "items" | "additionalProperties" => find_unsupported_keyword(value)?,
            "properties" => value.as_object()?.iter().find_map(|(name, property)| {
                Some(format!("/{name}{}", find_unsupported_keyword(property)?))
            })?,
            other if CONTRACT_KEYWORDS.contains(&other) => return None,
            _ => String::new(),
        };
        Some(format!("/{keyword}{pointer}"))
    })
}

fn validate_questions(document: &Document) -> Result<(), DocumentError> {
    if document.decode_at::<Option<f64>>("/input/version")? != Some(1.0) {
        return Err(document.error_at("/input", "a classify task needs `version` 1"));
    }
    let questions: Option<BTreeMap<String, Question>> = document.decode_at("/input/questions")?;
    let Some(questions) = questions.filter(|questions| !questions.is_empty()) else {
        return Err(
            document.error_at("/input", "a classify task needs at least one entry in `questions`")
        );
    };
    match questions.iter().find_map(|(name, question)| Some((name, question.find_error()?))) {
        Some((name, message)) => {
            Err(document.error_at(&format!("/input/questions/{name}"), message))
        }
        None => Ok(()),
    }
}

/// Finds a donegate field in `task`. Unknown task fields are ignored, which would silently drop it.
fn find_donegate_field(task: &Value) -> Option<&String> {
    let schema = schemars::schema_for!(Criteria).to_value();
    let is_criteria_field = |key: &&String| {
        *key == "checks"
            || *key == SUCCESS_CRITERIA_KEY
            || *key != "attempts" && schema["properties"].get(key).is_some()
    };
    task.as_object()?.keys().find(is_criteria_field)
}

fn decode_task_type(document: &Document) -> Result<TaskType, DocumentError> {
    match &document.value["taskType"] {
        Value::Null => Err(document.error_at("", "a MoltNet task needs a `taskType`")),
        name => TaskType::deserialize(name).map_err(|error| {
            document.error_at("/taskType", format!("{error} [unknown_task_type]"))
        }),
    }
}

/// Rewrites the older `{"kind": "gate"}`.
fn upgrade_legacy_gate(gate: &mut Value) {
    if gate["kind"] == "gate" {
        gate["kind"] = "submit-tool-call".into();
        gate["required"] = true.into();
    }
}

/// The order of keys matters here: it is hashed.
fn add_submit_gate(input: &mut Map<String, Value>, task_type: TaskType) {
    let existing =
        input.get(SUCCESS_CRITERIA_KEY).and_then(Value::as_object).cloned().unwrap_or_default();
    let mut gates = existing.get("gates").and_then(Value::as_array).cloned().unwrap_or_default();
    if gates.iter().any(|gate| gate["id"] == SUBMIT_GATE_ID) {
        return;
    }
    let description = task_type.describe_submit_gate();
    gates.push(json!({"id": SUBMIT_GATE_ID, "kind": "submit-tool-call", "description": description, "required": true}));
    let mut rebuilt = Map::from_iter([("version".into(), 1.into())]);
    rebuilt.extend(existing);
    rebuilt.insert("gates".into(), gates.into());
    input.insert(SUCCESS_CRITERIA_KEY.into(), rebuilt.into());
}

/// The pointer and message of the first error that MoltNet would report in well-typed criteria.
fn find_validation_error(
    raw: Option<&Value>,
    success: &SuccessCriteria,
    task_type: Option<TaskType>,
) -> Option<(String, String)> {
    let error_at =
        |field_pointer: &str, message: &str| Some((field_pointer.to_owned(), message.to_owned()));
    let is_unit = |number: f64| (0.0..=1.0).contains(&number);
    let rubric = success.get_rubric_criteria();
    let weights: f64 = rubric.iter().map(|criterion| criterion.weight).sum();
    if success.version != 1.0 {
        return error_at("/version", "only version 1 is known");
    }
    if let Some(field_pointer) = raw.and_then(find_empty_string) {
        return error_at(&field_pointer, "the string must not be empty");
    }
    if let Some(index) = success.assertions.iter().position(|assertion| assertion.id.is_empty()) {
        return error_at(&format!("/assertions/{index}"), "missing field `id`");
    }
    if success.rubric.is_some() && rubric.is_empty() {
        return error_at("/rubric/criteria", "a rubric needs at least one criterion");
    }
    if let Some(index) = rubric.iter().position(|criterion| !is_unit(criterion.weight)) {
        return error_at(
            &format!("/rubric/criteria/{index}/weight"),
            "`weight` must be between 0 and 1",
        );
    }
    if success.min_composite.is_some_and(|minimum| !is_unit(minimum)) {
        return error_at("/minComposite", "`minComposite` must be between 0 and 1");
    }
    match task_type? {
        TaskType::RunEval if success.rubric.is_some() => {
            error_at("/rubric", "a run_eval task may not have a rubric")
        }
        TaskType::RunEval if success.min_composite.is_some() => {
            error_at("/minComposite", "a run_eval task may not have `minComposite`")
        }
        other if !other.is_judge() => None,
        scoring_type if rubric.is_empty() => {
            error_at("", &format!("a {scoring_type} task needs `successCriteria.rubric`"))
        }
        _ if (weights - 1.0).abs() > 1e-6 => {
            error_at("/rubric/criteria", &format!("the weights add up to {weights}, not 1"))
        }
        TaskType::PrReview => {
            let index =
                rubric.iter().position(|criterion| criterion.scoring != Scoring::Boolean)?;
            error_at(
                &format!("/rubric/criteria/{index}/scoring"),
                "a pr_review task takes only `boolean` scoring",
            )
        }
        _ => None,
    }
}

/// The pointer to an empty string, except in the fields that allow one.
fn find_empty_string(value: &Value) -> Option<String> {
    let search_child =
        |key: &dyn std::fmt::Display, value| Some(format!("/{key}{}", find_empty_string(value)?));
    match value {
        Value::String(text) => text.is_empty().then(String::new),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| search_child(&index, item))
        }
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| {
                !["value", "preamble", "scope", "contentHash"].contains(&key.as_str())
            })
            .find_map(|(key, value)| search_child(key, value)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn add_submit_gate_is_idempotent_and_uses_moltnet_key_order() {
        let mut input = serde_json::from_str(
            r#"{"successCriteria":{"assertions":[],"version":1},"brief":"b"}"#,
        )
        .unwrap();
        for _ in 0..2 {
            add_submit_gate(&mut input, TaskType::Freeform);
            assert_eq!(
                json!(input).to_string(),
                concat!(
                    r#"{"successCriteria":{"version":1,"assertions":[],"gates":[{"id":"submit-output","kind":"submit-tool-call","#,
                    r#""description":"Call `submit_freeform_output` exactly once with valid structured output.","#,
                    r#""required":true}]},"brief":"b"}"#
                )
            );
        }
    }
}
