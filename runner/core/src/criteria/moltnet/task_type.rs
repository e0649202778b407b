//! MoltNet's task types, and the JSON Schema of each one's output.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::question::{Question, list_questions};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskType {
    FulfillBrief,
    RunEval,
    CuratePack,
    RenderPack,
    Freeform,
    AssessBrief,
    JudgePack,
    JudgeEvalAttempt,
    Classify,
    /// Removed from MoltNet, and kept for existing tasks and goals.
    PrReview,
}

/// An output before or after the executor's metadata is appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputForm {
    Submitted,
    Stored,
}

/// A field's name and schema. A name that ends in `?` is optional.
type Field = (&'static str, Value);

impl TaskType {
    /// Whether this type produces an artifact, and reports on it in `verification`.
    pub fn is_producer(self) -> bool {
        use TaskType::*;
        matches!(self, FulfillBrief | RunEval | CuratePack | RenderPack | Freeform)
    }

    /// Whether this type scores an artifact against a rubric.
    pub fn is_judge(self) -> bool {
        !self.is_producer() && self != Self::Classify
    }

    /// The field that contains the agent's text response.
    pub fn get_response_field(self) -> Option<&'static str> {
        match self {
            Self::Classify => None,
            Self::RunEval => Some("response"),
            _ if self.is_producer() => Some("summary"),
            _ => Some("verdict"),
        }
    }

    /// The description that MoltNet gives the submit gate. It is part of the input's CID.
    pub fn describe_submit_gate(self) -> String {
        format!("Call `submit_{self}_output` exactly once with valid structured output.")
    }

    /// Builds the output's schema for a task with `input`.
    pub fn build_schema(self, input: &Map<String, Value>, form: OutputForm) -> Value {
        let mut fields = self.list_specific_fields(input);
        if self.is_producer() {
            fields.push(("verification?", build_verification_schema()));
        } else if self.is_judge() {
            fields.extend([
                ("composite", build_unit_interval_schema()),
                ("verdict", build_text_schema()),
            ]);
        }
        if form == OutputForm::Stored {
            fields.extend(self.list_executor_fields());
        }
        build_object_schema(fields)
    }

    /// The fields that the executor appends, in order.
    pub fn list_executor_fields(self) -> Vec<Field> {
        match self {
            Self::RunEval => vec![
                ("totalTokens", build_integer_schema(0)),
                ("durationMs", build_integer_schema(0)),
                ("traceparent?", build_text_schema()),
            ],
            Self::JudgeEvalAttempt => vec![("traceparent?", build_text_schema())],
            _ => Vec::new(),
        }
    }

    fn list_specific_fields(self, input: &Map<String, Value>) -> Vec<Field> {
        match self {
            Self::FulfillBrief => vec![
                ("branch", build_text_schema()),
                (
                    "commits",
                    build_array_schema(build_object_schema([
                        ("sha", json!({"type": "string", "minLength": 7})),
                        ("message", build_type_schema("string")),
                        ("diaryEntryId", make_nullable(build_uuid_schema())),
                    ])),
                ),
                ("pullRequestUrl", make_nullable(build_type_schema("string"))),
                ("diaryEntryIds", build_array_schema(build_uuid_schema())),
                ("summary", build_text_schema()),
            ],
            Self::RunEval => vec![
                ("response", build_text_schema()),
                (
                    "artifacts?",
                    build_array_schema(build_object_schema([
                        ("path", build_text_schema()),
                        ("cid", build_text_schema()),
                    ])),
                ),
            ],
            Self::CuratePack => vec![
                ("packId", build_uuid_schema()),
                ("packCid", build_text_schema()),
                (
                    "entries",
                    build_nonempty_array_schema(build_object_schema([
                        ("entryId", build_uuid_schema()),
                        ("rank", build_number_schema(1)),
                        ("rationale", build_text_schema()),
                    ])),
                ),
                ("recipeParams", build_type_schema("object")),
                (
                    "checkpoints?",
                    build_array_schema(build_object_schema([
                        ("phase", build_text_schema()),
                        ("candidateIds", build_array_schema(build_uuid_schema())),
                        ("droppedIds?", build_array_schema(build_uuid_schema())),
                        ("notes", build_text_schema()),
                    ])),
                ),
                ("summary", build_text_schema()),
            ],
            Self::RenderPack => vec![
                ("renderedPackId", make_nullable(build_uuid_schema())),
                ("renderedCid", build_text_schema()),
                (
                    "renderMethod",
                    json!({"type": "string", "maxLength": 100, "pattern": r"^(server:|agent:|pi:|agent-)\S+$"}),
                ),
                ("byteSize", build_number_schema(0)),
                ("entriesRendered", build_number_schema(0)),
                ("summary", build_text_schema()),
            ],
            Self::Freeform => [
                ("summary", build_text_schema()),
                ("branch?", build_text_schema()),
                ("diaryEntryIds?", build_array_schema(build_uuid_schema())),
                (
                    "artifacts?",
                    json!({"type": "array", "items": build_artifact_schema(), "maxItems": 20}),
                ),
            ]
            .into_iter()
            .chain(
                input.get("outputContract").map(|contract| ("result", contract["schema"].clone())),
            )
            .collect(),
            Self::Classify => {
                let answers = list_questions(input)
                    .map(|(name, question)| (name, build_answer_schema(&question)));
                vec![("version", json!({"const": 1})), ("answers", build_record_schema(answers))]
            }
            Self::AssessBrief => vec![
                build_scores_field(vec![(
                    "evidence?",
                    build_object_schema([
                        ("commitsVerified", build_type_schema("number")),
                        ("commitsTotal", build_type_schema("number")),
                        ("signatureFailures", build_array_schema(build_type_schema("string"))),
                    ]),
                )]),
                ("judgeModel?", build_type_schema("string")),
            ],
            Self::JudgePack => vec![
                build_checklist_scores_field(),
                ("judgeModel?", build_type_schema("string")),
                ("rendererBinaryCid?", make_nullable(build_type_schema("string"))),
            ],
            Self::JudgeEvalAttempt => vec![
                ("targetTaskId", build_uuid_schema()),
                ("targetAttemptN", build_integer_schema(1)),
                (
                    "variantLabel",
                    json!({"type": "string", "minLength": 1, "maxLength": 64, "pattern": "^(?!.* - ).*$"}),
                ),
                build_checklist_scores_field(),
                ("judgeModel?", build_text_schema()),
            ],
            Self::PrReview => {
                let score = build_object_schema([
                    ("criterionId", build_text_schema()),
                    ("score", json!({"enum": [0, 1]})),
                    ("rationale", build_text_schema()),
                ]);
                vec![("scores", build_nonempty_array_schema(score))]
            }
        }
    }
}

crate::impl_display_via_serialize!(TaskType);

fn build_verification_schema() -> Value {
    let result = build_object_schema([
        ("id", build_text_schema()),
        ("kind", json!({"enum": ["gate", "assertion", "rubric", "sideEffect"]})),
        ("status", json!({"enum": ["pass", "fail", "skip"]})),
        ("detail?", build_type_schema("string")),
    ]);
    build_object_schema([
        ("inputCid", build_text_schema()),
        ("results", build_array_schema(result)),
        ("passed", build_type_schema("boolean")),
    ])
}

fn build_artifact_schema() -> Value {
    let texts = [
        "kind",
        "title",
        "description?",
        "url?",
        "path?",
        "cid?",
        "contentType?",
        "contentEncoding?",
    ];
    let others = [
        ("sizeBytes?", build_integer_schema(0)),
        ("body?", json!({"type": "string", "maxLength": 65536})),
    ];
    build_object_schema(texts.map(|name| (name, build_text_schema())).into_iter().chain(others))
}

fn build_answer_schema(question: &Question) -> Value {
    let confidence = ("confidence", build_unit_interval_schema());
    build_object_schema(match question {
        Question::Choice { criteria, .. } => {
            let probabilities = criteria.keys().map(|label| (label, build_unit_interval_schema()));
            vec![
                ("type", json!({"const": "choice"})),
                ("choice", json!({"enum": criteria.keys().collect::<Vec<_>>()})),
                ("probabilities", build_record_schema(probabilities)),
                confidence,
            ]
        }
        Question::Score { criteria, .. } => vec![
            ("type", json!({"const": "score"})),
            (
                "score",
                json!({"type": "number", "minimum": 0, "maximum": criteria.len().saturating_sub(1)}),
            ),
            confidence,
        ],
        Question::Bool { .. } => {
            vec![("type", json!({"const": "bool"})), ("probability", build_unit_interval_schema())]
        }
    })
}

/// Requires exactly `fields`, whose names come from the task and may end in `?`.
fn build_record_schema<'a>(fields: impl Iterator<Item = (&'a String, Value)>) -> Value {
    let properties: Map<_, _> = fields.map(|(name, schema)| (name.clone(), schema)).collect();
    let required: Vec<_> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn build_scores_field(extra_fields: Vec<Field>) -> Field {
    let common = [
        ("criterionId", build_text_schema()),
        ("score", build_unit_interval_schema()),
        ("rationale?", build_type_schema("string")),
    ];
    (
        "scores",
        build_nonempty_array_schema(build_object_schema(common.into_iter().chain(extra_fields))),
    )
}

fn build_checklist_scores_field() -> Field {
    let assertion = build_object_schema([
        ("id", build_text_schema()),
        ("text", build_text_schema()),
        ("passed", build_type_schema("boolean")),
        ("evidence", build_text_schema()),
    ]);
    build_scores_field(vec![
        ("evidence?", build_type_schema("object")),
        ("assertions?", build_nonempty_array_schema(assertion)),
    ])
}

fn build_object_schema(fields: impl IntoIterator<Item = Field>) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for (name, schema) in fields {
        required.extend((!name.ends_with('?')).then_some(name));
        properties.insert(name.trim_end_matches('?').into(), schema);
    }
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn build_type_schema(name: &str) -> Value {
    json!({"type": name})
}

fn build_text_schema() -> Value {
    json!({"type": "string", "minLength": 1})
}

fn build_uuid_schema() -> Value {
    json!({"type": "string", "format": "uuid"})
}

fn build_unit_interval_schema() -> Value {
    json!({"type": "number", "minimum": 0, "maximum": 1})
}

fn build_number_schema(minimum: u8) -> Value {
    json!({"type": "number", "minimum": minimum})
}

fn build_integer_schema(minimum: u8) -> Value {
    json!({"type": "integer", "minimum": minimum})
}

fn build_array_schema(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn build_nonempty_array_schema(items: Value) -> Value {
    json!({"type": "array", "items": items, "minItems": 1})
}

fn make_nullable(mut schema: Value) -> Value {
    schema["type"] = json!([schema["type"], "null"]);
    schema
}
