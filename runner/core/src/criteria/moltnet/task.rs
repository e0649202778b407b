//! A MoltNet task.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::success::SuccessCriteria;
use super::task_type::TaskType;

/// The id of the gate that requires a submission.
pub const SUBMIT_GATE_ID: &str = "submit-output";

/// A MoltNet task's requirements on its output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MoltnetTask {
    /// Absent where only `successCriteria` was given.
    pub task_type: Option<TaskType>,
    pub input_cid: String,
    /// The rest of the task's input.
    pub input: Map<String, Value>,
    pub success_criteria: SuccessCriteria,
}
