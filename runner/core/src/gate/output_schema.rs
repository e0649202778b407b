//! The schemas that a gate's submitted output must conform to.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::frozen::Gate;
use super::schemas::load_user_schema;
use crate::criteria::OutputForm;
use crate::support::serde_helpers::get_array_items;

/// The schema of the gate's output: the user's, the task type's, or both together.
pub fn build_output_schema(gate: &Gate, form: OutputForm) -> Option<Value> {
    let schemas = list_output_schemas(gate, form);
    match <[Value; 1]>::try_from(schemas) {
        Ok([only]) => Some(only),
        Err(schemas) => (!schemas.is_empty()).then(|| json!({"type": "object", "allOf": schemas})),
    }
}

/// The task type's schema and the user's, each with its own root for `$ref`.
pub fn list_output_schemas(gate: &Gate, form: OutputForm) -> Vec<Value> {
    let task_schema = gate
        .criteria()
        .moltnet
        .as_ref()
        .and_then(|task| Some(task.task_type?.build_schema(&task.input, form)));
    // Validation has already parsed the schema. The fallback, `false`, rejects every output.
    let custom_schema = load_user_schema(gate.criteria(), gate.files())
        .map(|schema| schema.unwrap_or(false.into()));
    task_schema.into_iter().chain(custom_schema).collect()
}

/// Whether the user's schema lists `field` among the properties of the output itself.
pub fn declares_output_field(gate: &Gate, field: &str) -> bool {
    let Some(Ok(root)) = load_user_schema(gate.criteria(), gate.files()) else {
        return false;
    };
    let mut visited = HashSet::new();
    let mut pending = vec![&root];
    while let Some(subschema) = pending.pop() {
        if subschema["properties"].get(field).is_some_and(|schema| *schema != false) {
            return true;
        }
        pending.extend(get_array_items(&subschema["allOf"]));
        let reference =
            subschema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
        pending.extend(
            reference
                .filter(|&pointer| visited.insert(pointer))
                .and_then(|pointer| root.pointer(pointer)),
        );
    }
    false
}
