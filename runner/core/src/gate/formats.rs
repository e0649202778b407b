//! Detects and decodes the supported criteria formats.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::moltnet;
use crate::criteria::{Check, Criteria};
use crate::support::document::{Document, DocumentError};

const CRITERION_POINTER: &str = "/completionCriterion";

pub(super) fn decode_criteria(document: &Document) -> Result<Criteria, DocumentError> {
    match document.value.pointer(CRITERION_POINTER) {
        Some(criterion) => decode_completion_criterion(document, criterion),
        None => match moltnet::find_success_criteria_pointer(document) {
            Some(pointer) => moltnet::decode_task(document, pointer),
            None => decode_native_criteria(document),
        },
    }
}

fn decode_native_criteria(document: &Document) -> Result<Criteria, DocumentError> {
    let criteria: Criteria = document.decode()?;
    // These requirements can be strings, so `[check.env]` would accept them and drop them silently.
    for (index, check) in criteria.checks.iter().enumerate() {
        if let Some(key) =
            ["output_schema", "criterion"].iter().find(|key| check.env.contains_key(**key))
        {
            let message = format!(
                "`{key}` is a top-level key, but it is in `env`; move it above the first check"
            );
            return Err(document.error_at(&format!("/check/{index}/env/{key}"), message));
        }
    }
    Ok(criteria)
}

/// Maps `pointer` in [`Criteria`] to a pointer in the source `document`.
pub(super) fn map_to_source_pointer(document: &Document, pointer: &str) -> String {
    match document.value.pointer(CRITERION_POINTER) {
        Some(Value::Array(_)) => pointer.replacen("/check", CRITERION_POINTER, 1),
        Some(_) => pointer.replacen("/check/0", CRITERION_POINTER, 1),
        None => pointer.replacen(
            "/moltnet/successCriteria",
            moltnet::find_success_criteria_pointer(document).unwrap_or_default(),
            1,
        ),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GoalRequest {
    objective: Option<String>,
    #[serde(rename = "completionCriterion")]
    _criterion: IgnoredAny,
}

fn decode_completion_criterion(
    document: &Document,
    criterion: &Value,
) -> Result<Criteria, DocumentError> {
    let mut criteria =
        Criteria { goal: document.decode::<GoalRequest>()?.objective, ..Criteria::default() };
    match criterion {
        Value::String(text) => {
            criteria.criterion = Some(text.trim().to_owned()).filter(|text| !text.is_empty())
        }
        Value::Object(_) => {
            criteria.checks.push(decode_explicit_check(document, CRITERION_POINTER)?)
        }
        Value::Array(checks) if !checks.is_empty() => {
            for index in 0..checks.len() {
                criteria.checks.push(decode_explicit_check(
                    document,
                    &format!("{CRITERION_POINTER}/{index}"),
                )?);
            }
        }
        _ => {
            let expected = r#"expected text, one {"run", "expect_exit"} or a list of at least one"#;
            return Err(document.error_at(CRITERION_POINTER, expected));
        }
    }
    Ok(criteria)
}

/// In this format, `run` and `expect_exit` are both required.
fn decode_explicit_check(document: &Document, pointer: &str) -> Result<Check, DocumentError> {
    let check = document.decode_at(pointer)?;
    let absent = |field: &&str| document.value.pointer(&format!("{pointer}/{field}")).is_none();
    match ["run", "expect_exit"].into_iter().find(absent) {
        Some(field) => Err(document.error_at(pointer, format!("missing field `{field}`"))),
        None => Ok(check),
    }
}
