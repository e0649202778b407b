//! Resolves and validates the schemas that criteria give inline, by path or by CID.

use std::path::Path;

use serde_json::Value;

use crate::criteria::{Criteria, Diagnostics, FileContents, TaskGate};
use crate::support::cid::compute_cid;
use crate::support::document::{Document, Format};

const MAX_ASSERTIONS: usize = 10_000;

pub(super) fn load_user_schema(
    criteria: &Criteria,
    files: &FileContents,
) -> Option<Result<Value, String>> {
    match criteria.output_schema.as_ref()? {
        Value::String(name) => parse_schema_file(name, files),
        inline => Some(Ok(inline.clone())),
    }
}

fn parse_schema_file(name: &str, files: &FileContents) -> Option<Result<Value, String>> {
    let format = Format::from_extension(Path::new(name)).unwrap_or(Format::Json);
    let document = Document::parse(name, files.get(name)?, format);
    // Omit the source excerpt: checks may be denied access to the file.
    Some(
        document
            .map(|document| document.value)
            .map_err(|error| error.to_string().lines().take(1).collect()),
    )
}

/// The schema that has this CID: the file `CID.json`, or the `output_schema`.
pub fn find_schema_by_cid(
    expected_cid: &str,
    criteria: &Criteria,
    files: &FileContents,
) -> Option<Value> {
    let candidates = [
        parse_schema_file(&format_cid_file_name(expected_cid), files),
        load_user_schema(criteria, files),
    ];
    candidates
        .into_iter()
        .flatten()
        .flatten()
        .find(|schema| compute_cid(&schema.to_string()).is_ok_and(|cid| cid == expected_cid))
}

fn format_cid_file_name(cid: &str) -> String {
    format!("{cid}.json")
}

/// The pointer, CID and `required` flag of each `schema-check` gate.
fn list_schema_gates(criteria: &Criteria) -> impl Iterator<Item = (String, &str, bool)> {
    let gates = criteria.moltnet.iter().flat_map(|task| &task.success_criteria.gates);
    gates.enumerate().filter_map(|(index, gate)| match gate {
        TaskGate::SchemaCheck { spec, required, .. } => Some((
            format!("/moltnet/successCriteria/gates/{index}/spec/schemaCid"),
            &*spec.schema_cid,
            *required,
        )),
        _ => None,
    })
}

/// The files in which the schemas of `schema-check` gates may be found.
pub fn list_optional_schema_files(criteria: &Criteria) -> Vec<String> {
    let is_plain = |cid: &&str| cid.bytes().all(|byte| byte.is_ascii_alphanumeric());
    list_schema_gates(criteria)
        .map(|(_, cid, _)| cid)
        .filter(is_plain)
        .map(format_cid_file_name)
        .collect()
}

/// Adds the diagnostics that do not require compiling a schema.
pub fn validate_schemas(criteria: &Criteria, files: &FileContents, diagnostics: &mut Diagnostics) {
    let find_depth_error =
        |value: &Value| compute_cid(&value.to_string()).err().map(|error| error.to_string());
    let error = load_user_schema(criteria, files).and_then(|schema| match schema {
        Ok(schema @ (Value::Object(_) | Value::Bool(_))) => find_depth_error(&schema),
        Ok(_) => Some("give a JSON Schema, or the path of one".to_owned()),
        Err(unreadable) => Some(unreadable),
    });
    if let Some(error) = error {
        diagnostics.add("/output_schema", "bad_schema", error);
    }
    for (pointer, cid, _) in list_schema_gates(criteria).filter(|&(_, cid, required)| {
        required && find_schema_by_cid(cid, criteria, files).is_none()
    }) {
        let message = format!(
            "no local schema has this CID, and schemas are not fetched; save it as {} in this file's directory",
            format_cid_file_name(cid)
        );
        diagnostics.add(pointer, "unknown_schema", message);
    }
    let task_count = criteria.moltnet.as_ref().map_or(0, |task| {
        task.success_criteria.assertions.len() + task.success_criteria.gates.len()
    });
    if criteria.assertions.len() + task_count > MAX_ASSERTIONS {
        diagnostics.add(
            "/assertions",
            "too_many",
            format!("more than the limit of {MAX_ASSERTIONS} assertions and gates"),
        );
    }
    for (index, assertion) in criteria.assertions.iter().enumerate() {
        if assertion.path.is_empty() {
            diagnostics.add(
                format!("/assertions/{index}/path"),
                "bad_assertion",
                "the path is empty",
            );
        }
        if let Some(error) = assertion.value.as_ref().and_then(find_depth_error) {
            diagnostics.add(format!("/assertions/{index}/value"), "bad_assertion", error);
        }
    }
}
