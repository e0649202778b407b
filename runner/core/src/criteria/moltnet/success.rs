//! MoltNet's `successCriteria`.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::support::serde_helpers::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a successCriteria object")]
pub struct SuccessCriteria {
    pub version: f64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gates: Vec<TaskGate>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub assertions: Vec<Assertion>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "is_default")]
    pub rubric: Option<Rubric>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "is_default")]
    pub min_composite: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub side_effects: SideEffects,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum TaskGate {
    SubmitToolCall { id: String, description: String, required: bool },
    SchemaCheck { id: String, spec: SchemaSpec, required: bool },
    CidEquals { id: String, spec: CidSpec, required: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SchemaSpec {
    pub schema_cid: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CidSpec {
    pub path: String,
    pub expected: String,
}

/// A condition on every value at a path in the submitted output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an assertion: a table with `path` and `op`")]
pub struct Assertion {
    /// The name in reports. Defaults to `assertion-1`, `assertion-2` and so on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: String,
    /// Keys and indices joined by dots. `*` is every element of an array.
    pub path: String,
    /// The comparison to apply.
    pub op: AssertionOperator,
    /// The operand of `op`. `exists` takes none.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "is_default")]
    pub value: Option<Value>,
}

/// An assertion's comparison operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AssertionOperator {
    Exists,
    Equals,
    Matches,
    InRange,
    MinLength,
}

impl std::fmt::Display for Assertion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ", self.path)?;
        self.op.serialize(&mut *f)?;
        self.value.iter().try_for_each(|value| write!(f, " {value}"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rubric {
    pub rubric_id: String,
    pub version: String,
    pub criteria: Vec<RubricCriterion>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub preamble: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub content_hash: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RubricCriterion {
    pub id: String,
    pub description: String,
    pub weight: f64,
    pub scoring: Scoring,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scoring {
    LlmScore,
    LlmChecklist,
    Boolean,
    DeterministicSignatureCheck,
    DeterministicCoverageCheck,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SideEffects {
    pub diary_entry_required: bool,
    pub diary_entry_tags: Vec<String>,
    pub referenced_entries: u32,
}

impl SuccessCriteria {
    pub fn get_rubric_criteria(&self) -> &[RubricCriterion] {
        self.rubric.as_ref().map_or(&[], |rubric| &rubric.criteria)
    }
}

/// Distinguishes `null` from an absent field.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
