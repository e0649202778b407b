//! The tools' names, descriptions and input schemas.

use std::collections::BTreeMap;

use donegate_core::criteria::{self, OutputForm};
use donegate_core::gate::{self, Gate};
use donegate_core::support::error::Result;
use donegate_core::support::state::state_dir;
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};

use super::config::Config;
use crate::goal::Goals;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolKind {
    CreateGoal,
    GetGoal,
    UpdateGoal,
    SetGoalBudget,
    RunChecks,
    Submit,
}

impl ToolKind {
    const FIXED: [Self; 5] =
        [Self::CreateGoal, Self::GetGoal, Self::UpdateGoal, Self::SetGoalBudget, Self::RunChecks];

    pub fn from_name(name: &str) -> Option<Self> {
        let is_submit = name.starts_with("submit_") && name.ends_with("_output");
        Self::FIXED
            .into_iter()
            .find(|kind| format!("{kind:?}") == name)
            .or(is_submit.then_some(Self::Submit))
    }
}

pub fn list_tools(config: &Config) -> Vec<Tool> {
    let check = json!({
        "type": "object",
        "properties": {
            "run": {"type": "string", "description": "A bash command, run from the workspace's root"},
            "expect_exit": {"type": "integer", "minimum": 0, "maximum": 255},
            "timeout": {"type": "string", "description": "Such as 30s or 5m; by default 10m"},
        },
        "required": ["run", "expect_exit"],
    });
    let criterion = json!({
        "description": "One check or a list of them, all of which must pass. Text is never run, and leaves completion unverified.",
        "anyOf": [{"type": "string"}, check, {"type": "array", "items": check, "minItems": 1}],
    });
    let replace = json!({"type": "boolean", "description": "Replace a goal that you made. A person's goal cannot be replaced."});
    let result =
        json!({"type": "string", "description": "What you did, if the goal requires a result"});
    let units = ["turns", "tokens", "milliseconds", "seconds", "minutes", "hours"];
    let fixed = [
        build_tool(
            ToolKind::CreateGoal,
            "Set the goal to work towards. Give commands as its completionCriterion: they are frozen now, and run in a sandbox \
             when you request completion.",
            json!({"objective": {"type": "string", "maxLength": 4000}, "completionCriterion": criterion, "replace": replace}),
            &["objective"],
        ),
        build_tool(
            ToolKind::GetGoal,
            "Show the current goal, with its checks, status and budget.",
            json!({}),
            &[],
        ),
        build_tool(
            ToolKind::UpdateGoal,
            "`complete` runs the goal's checks, and completes it only if all pass; otherwise you get the failing output. \
             `blocked` reports that you cannot continue. `active` resumes the goal.",
            json!({"status": {"type": "string", "enum": ["active", "complete", "blocked"]}, "result": result}),
            &["status"],
        ),
        build_tool(
            ToolKind::SetGoalBudget,
            "Set one limit of the goal's budget, and keep the others. A limit that a person set cannot be raised.",
            json!({"value": {"type": "number", "description": "Above 0"}, "unit": {"type": "string", "enum": units}}),
            &["value", "unit"],
        ),
        build_tool(
            ToolKind::RunChecks,
            "Run the goal's checks, or with no goal those of donegate.toml, and show their output. It does not request completion.",
            json!({}),
            &[],
        ),
    ];
    // A ledger that cannot be read is reported by the first call, where the model can see it.
    fixed.into_iter().chain(list_submit_tools(config).unwrap_or_default()).collect()
}

/// The name of the submit tool, if `gate` requires a submission.
pub fn get_submit_tool_name(gate: &Gate) -> Option<String> {
    let task_type = json!(criteria::get_task_type(gate.criteria()));
    criteria::requires_submission(gate.criteria())
        .then(|| format!("submit_{}_output", task_type.as_str().unwrap_or("goal")))
}

fn list_submit_tools(config: &Config) -> Result<Vec<Tool>> {
    let state_directory = state_dir()?;
    let root = &config.workspace.root;
    let mut gates = Vec::new();
    if Goals::may_have_open_goal(&state_directory, root) {
        let goals = Goals::open(&state_directory)?;
        // Codex sends its session id only with calls, so bound goals are listed if the id is unknown.
        let mut open = goals.list_open(root)?;
        open.retain(|goal| {
            config.session.is_none() || goal.session.is_none() || goal.session == config.session
        });
        open.sort_by_key(|goal| goal.session == config.session);
        for goal in open {
            gates.push(goals.case(&goal.id)?.terms.gate);
        }
    }
    let by_name: BTreeMap<_, _> =
        gates.iter().filter_map(|gate| Some((get_submit_tool_name(gate)?, gate))).collect();
    let tools = by_name.into_iter().map(|(name, gate)| {
        let mut schema = gate::build_output_schema(gate, OutputForm::Submitted).and_then(|schema| schema.as_object().cloned()).unwrap_or_default();
        schema.insert("type".to_owned(), "object".into());
        let description = "Submit the goal's structured output before requesting completion. An invalid one may be sent again; \
                           the first valid one is final.";
        Tool::new(name, description, schema).with_annotations(ToolAnnotations::new().destructive(false))
    });
    Ok(tools.collect())
}

fn build_tool(
    kind: ToolKind,
    description: &'static str,
    properties: Value,
    required: &[&str],
) -> Tool {
    let schema = [
        ("type", json!("object")),
        ("properties", properties),
        ("required", json!(required)),
        ("additionalProperties", json!(false)),
    ];
    let schema: Map<_, _> =
        schema.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    let hints = ToolAnnotations::new()
        .read_only(kind == ToolKind::GetGoal)
        .destructive(false)
        .open_world(false);
    Tool::new(format!("{kind:?}"), description, schema).with_annotations(hints)
}
