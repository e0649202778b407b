//! The submit gate.

mod assertions;
mod gate;
mod moltnet;

use serde_json::{Value, json};

use crate::support::{Project, Run, RunExt};

impl Project {
    /// Submits `output` to the default goal.
    pub fn submit(&self, output: &Value) -> Run {
        self.donegate(&["goal", "submit", "--file", "-", "--json"])
            .run_with_input(output.to_string())
    }

    /// Creates a goal from JSON criteria, and returns its `inputCid`.
    #[track_caller]
    fn create_goal_from(&self, criteria: &Value) -> Value {
        self.write("task.json", criteria.to_string()).new_goal(&["--criteria", "task.json"]);
        self.show_goal()["input_cid"].clone()
    }
}

/// A `verification` record that makes `claims`, each an id and a status.
fn build_verification(input_cid: &Value, claims: &[(&str, &str)]) -> Value {
    let results: Value = claims
        .iter()
        .map(|(id, status)| json!({"id": id, "kind": "gate", "status": status}))
        .collect();
    json!({"inputCid": input_cid, "results": results, "passed": claims.iter().all(|(_, status)| *status != "fail")})
}

/// The output requirement with `id` in `report`.
#[track_caller]
fn find_requirement(report: &Value, id: &str) -> Value {
    let found = report["promises"]
        .as_array()
        .unwrap()
        .iter()
        .find(|find_requirement| find_requirement["id"] == id);
    found.unwrap_or_else(|| panic!("no promise {id} in {report}")).clone()
}
