//! JSON Schema validation, with one message per invalid field.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use crate::text::truncate_text;

pub fn validate_output(schema: &Value, output: &Value) -> Result<Vec<String>, String> {
    let options = jsonschema::options().offline().should_validate_formats(true);
    let validator = options.build(schema).map_err(|error| match error.kind() {
        Kind::Referencing(reason) => {
            format!("{}; a $ref must point into the schema itself", truncate_text(reason))
        }
        _ => format!("schema{}: {}", truncate_text(error.instance_path()), truncate_text(&error)),
    })?;
    Ok(validator.iter_errors(output).flat_map(|error| describe_error(&error)).collect())
}

fn describe_error(error: &ValidationError) -> Vec<String> {
    let pointer = truncate_text(format_args!("output{}", error.instance_path()));
    match error.kind() {
        Kind::Required { property: Value::String(name) } => {
            vec![format!("{pointer}/{}: is missing", truncate_text(name))]
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            unexpected
                .iter()
                .map(|name| format!("{pointer}/{}: is not allowed", truncate_text(name)))
                .collect()
        }
        _ => {
            let value = match error.instance().as_ref() {
                Value::Array(_) => "the array".into(),
                Value::Object(_) => "the object".into(),
                scalar => truncate_text(scalar).chars().take(60).collect::<String>(),
            };
            vec![format!("{pointer}: {}", truncate_text(error.masked_with(value)))]
        }
    }
}
