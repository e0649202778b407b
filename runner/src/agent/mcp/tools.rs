//! The tools' implementations. Calls block, and each opens its own ledger connection.

use std::path::PathBuf;

use donegate_core::evaluate::Request;
use donegate_core::gate::Draft;
use donegate_core::report::{Event, Verdict};
use donegate_core::rules::submission::ExecutorMetadata;
use donegate_core::support::document::Document;
use donegate_core::support::error::{Error, Result};
use donegate_core::support::state::state_dir;
use donegate_host::Cancel;
use rmcp::model::CallToolResult;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::budget::{Authorship, BudgetUnit};
use super::catalog::{ToolKind, get_submit_tool_name};
use super::config::Config;
use super::results;
use crate::agent::active_goals;
use crate::agent::feedback::save_full_output;
use crate::agent::session_gate::{self, find_nearest_gate};
use crate::flow::evaluate_goal;
use crate::goal::{
    Goal, GoalSnapshot, GoalStatus, Goals, Intent, MAX_OBJECTIVE_LENGTH, NewGoal, Origin, Submitted,
};

/// The progress of an evaluation, in checks.
pub struct Progress {
    pub finished_count: usize,
    pub total_count: usize,
    pub message: String,
}

pub struct ToolHandler<'a> {
    config: &'a Config,
    state_directory: PathBuf,
    goals: Goals,
    cancel: Cancel,
    progress_sender: UnboundedSender<Progress>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoArguments {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct CreateGoalArguments {
    objective: String,
    completion_criterion: Option<Value>,
    replace: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UpdateGoalArguments {
    status: RequestedStatus,
    result: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum RequestedStatus {
    Active,
    Complete,
    Blocked,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SetGoalBudgetArguments {
    value: f64,
    unit: BudgetUnit,
}

impl<'a> ToolHandler<'a> {
    pub fn open(
        config: &'a Config,
        cancel: Cancel,
        progress_sender: UnboundedSender<Progress>,
    ) -> Result<Self> {
        let state_directory = state_dir()?;
        Ok(Self {
            config,
            goals: Goals::open(&state_directory)?,
            state_directory,
            cancel,
            progress_sender,
        })
    }

    pub fn call(&mut self, tool: ToolKind, name: &str, arguments: Value) -> Result<CallToolResult> {
        fn decode<T: DeserializeOwned>(name: &str, arguments: Value) -> Result<T> {
            Ok(Document::from_value(name, arguments).decode()?)
        }
        let response = match tool {
            ToolKind::CreateGoal => self.create_goal(decode(name, arguments)?)?,
            ToolKind::GetGoal => {
                let NoArguments {} = decode(name, arguments)?;
                self.find_current_goal()?
                    .map_or(Ok(json!({"goal": null})), |goal| self.attach_goal(&goal, json!({})))?
            }
            ToolKind::UpdateGoal => self.update_goal(decode(name, arguments)?)?,
            ToolKind::SetGoalBudget => self.set_budget(decode(name, arguments)?)?,
            ToolKind::RunChecks => {
                decode(name, arguments).and_then(|NoArguments {}| self.run_checks())?
            }
            ToolKind::Submit => self.submit_output(name, &arguments)?,
        };
        Ok(if response.get("error").is_some() {
            CallToolResult::structured_error(response)
        } else {
            CallToolResult::structured(response)
        })
    }

    fn list_session_goals(&self) -> Result<Vec<Goal>> {
        active_goals::list_session_goals(
            &self.goals,
            &self.config.workspace.root,
            self.config.session.as_deref(),
        )
    }

    /// The goal that the tools act on: the first that gates the session, or else its session gate.
    fn find_current_goal(&self) -> Result<Option<Goal>> {
        let goals = self.list_session_goals()?;
        if let Some(goal) =
            goals.iter().find(|goal| goal.status == GoalStatus::Active).or(goals.first())
        {
            return Ok(Some(goal.clone()));
        }
        let Some(session) = &self.config.session else {
            return Ok(None);
        };
        let workspace = &self.config.workspace;
        let turns = session_gate::load_session_turns(&self.goals, &workspace.root, session)?;
        Ok(find_nearest_gate(turns.keys(), &workspace.start)
            .and_then(|key| turns[key].goal_id.as_deref())
            .map(|goal_id| self.goals.get(goal_id))
            .transpose()?
            .filter(|goal| goal.status != GoalStatus::Cancelled))
    }

    fn create_goal(
        &mut self,
        CreateGoalArguments { objective, completion_criterion, replace }: CreateGoalArguments,
    ) -> Result<Value> {
        match objective.trim().encode_utf16().count() {
            0 => return Err(Error::invalid("goal.objective_empty: say what the goal is")),
            1..=MAX_OBJECTIVE_LENGTH => {}
            _ => {
                return Err(Error::invalid(format!(
                    "goal.objective_too_long: keep it to {MAX_OBJECTIVE_LENGTH} characters"
                )));
            }
        }
        let replaced = self.list_session_goals()?;
        for goal in &replaced {
            if goal.status == GoalStatus::Paused
                || !Authorship::load(&self.goals, goal)?.is_owned_by_agent(goal)
            {
                return Err(Error::refused(
                    "goal.already_exists: a person set or paused the current goal, and only a person can replace it",
                ));
            } else if replace != Some(true) {
                return Err(Error::refused(
                    "goal.already_exists: finish the current goal, or pass `replace: true`",
                ));
            }
        }
        let draft = Draft::from_value(
            "CreateGoal",
            json!({"completionCriterion": completion_criterion.unwrap_or("".into())}),
        )?;
        let gate = if draft.criteria.checks.is_empty() {
            draft.freeze()
        } else {
            draft.freeze_measurable()
        }?;
        let Config { workspace, grants, session, .. } = self.config;
        let terms = self.goals.freeze(workspace, gate, grants)?;
        let new = NewGoal {
            objective,
            workspace: workspace.root.clone(),
            session: session.clone(),
            origin: Origin::Agent,
            ..NewGoal::default()
        };
        let goal = self.goals.create(new, &terms)?;
        Authorship::record_creation(&self.goals, &goal)?;
        for old in replaced {
            self.goals
                .cancel(&old.id, Some(format!("the agent replaced it with goal {}", goal.id)))?;
        }
        self.attach_goal(&goal, json!({}))
    }

    fn update_goal(
        &mut self,
        UpdateGoalArguments { status, result }: UpdateGoalArguments,
    ) -> Result<Value> {
        let Some(goal) = self.find_current_goal()? else {
            return Ok(build_no_goal_response());
        };
        let goal = match status {
            RequestedStatus::Active => active_goals::resume_goal(&self.goals, &goal)?,
            RequestedStatus::Blocked => active_goals::report_blocked(&self.goals, &goal)?,
            RequestedStatus::Complete if goal.origin == Origin::SessionGate => {
                return self.complete_goal(&active_goals::resume_goal(&self.goals, &goal)?, result);
            }
            RequestedStatus::Complete if goal.status == GoalStatus::Active => {
                return self.complete_goal(&goal, result);
            }
            RequestedStatus::Complete => {
                return self.attach_goal(&goal, json!({"message": format!("The goal is {}, so it cannot be completed.", goal.status)}));
            }
        };
        self.attach_goal(&goal, json!({}))
    }

    fn complete_goal(&mut self, goal: &Goal, result: Option<String>) -> Result<Value> {
        let case = self.goals.case(&goal.id)?;
        let request = Request {
            result: active_goals::select_work_result(result),
            ..self.build_request(&case)?
        };
        let mut on_event =
            build_progress_reporter(&self.progress_sender, case.terms.gate.criteria().checks.len());
        let completion =
            evaluate_goal(&mut self.goals, &case, request, &mut on_event, Intent::Complete)?;
        let mut response = results::format_verdict(&completion.report);
        response["fullOutput"] =
            json!(save_full_output(goal, &completion.report, &self.state_directory));
        match completion.report.verdict {
            Verdict::Complete => {
                response["summary"] = results::format_completion_summary(&completion.goal, &completion.report).into()
            }
            Verdict::Incomplete => response["error"] =
                "Completion is refused, and the goal stays open. Fix the violations in `owed`, and try again."
                    .into(),
            Verdict::Error => {
                response["error"] =
                    "donegate could not evaluate the goal, and it stays open. Report the cause to the user.".into()
            }
        }
        self.attach_goal(&completion.goal, response)
    }

    fn run_checks(&mut self) -> Result<Value> {
        let Some(goal) = self.find_current_goal()? else {
            // The original error would quote a file that the agent chose and may not be allowed to read.
            let gate = Draft::load(&self.config.workspace, None, &[]).and_then(Draft::freeze_measurable).map_err(|_| {
                Error::invalid("there is no goal, and no donegate.toml that can be used; `donegate explain` gives the reason")
            })?;
            let request =
                self.apply_options(self.config.grants.build_request(&self.config.workspace, None)?);
            let mut on_event =
                build_progress_reporter(&self.progress_sender, gate.criteria().checks.len());
            return Ok(results::format_verdict(&self.goals.evaluator().evaluate(
                &gate,
                &request,
                &mut on_event,
            )));
        };
        let case = self.goals.case(&goal.id)?;
        let request = self.build_request(&case)?;
        let completion = evaluate_goal(
            &mut self.goals,
            &case,
            request,
            &mut build_progress_reporter(
                &self.progress_sender,
                case.terms.gate.criteria().checks.len(),
            ),
            Intent::Report,
        )?;
        let mut response = results::format_verdict(&completion.report);
        response["fullOutput"] =
            json!(save_full_output(&goal, &completion.report, &self.state_directory));
        self.attach_goal(&completion.goal, response)
    }

    fn set_budget(
        &self,
        SetGoalBudgetArguments { value, unit }: SetGoalBudgetArguments,
    ) -> Result<Value> {
        let Some(goal) =
            self.find_current_goal()?.filter(|goal| goal.origin != Origin::SessionGate)
        else {
            return Ok(build_no_goal_response());
        };
        let goal =
            Authorship::load(&self.goals, &goal)?.set_limit(&self.goals, &goal, value, unit)?;
        let unenforced = json!({"message": "Noted, but not enforced: donegate does not see tokens. Turns and time are enforced."});
        self.attach_goal(&goal, if unit == BudgetUnit::Tokens { unenforced } else { json!({}) })
    }

    fn submit_output(&mut self, name: &str, payload: &Value) -> Result<Value> {
        let goal = self
            .find_current_goal()?
            .ok_or_else(|| Error::refused("there is no goal to submit to"))?;
        let case = self.goals.case(&goal.id)?;
        if let Some(expected_name) =
            get_submit_tool_name(&case.terms.gate).filter(|expected_name| expected_name != name)
        {
            return Err(Error::refused(format!(
                "the current goal takes its output through `{expected_name}`"
            )));
        }
        let request = self.build_request(&case)?;
        Ok(
            match self.goals.submit(
                &case,
                payload.to_string().as_bytes(),
                ExecutorMetadata::default(),
                request,
            )? {
                Submitted::Accepted { submission, owed, .. } => {
                    json!({"accepted": true, "outputCid": submission.cid(), "owed": owed})
                }
                Submitted::Invalid(problems) => {
                    json!({"error": "output_validation_failed: fix these fields and submit again", "problems": problems})
                }
            },
        )
    }

    fn build_request(&self, case: &GoalSnapshot) -> Result<Request> {
        Ok(self.apply_options(case.request(&self.config.grants, &self.config.workspace.start)?))
    }

    fn apply_options(&self, request: Request) -> Request {
        Request {
            timeout: self.config.timeout,
            deadline: self.config.deadline,
            cancel: self.cancel.clone(),
            ..request
        }
    }

    fn attach_goal(&self, goal: &Goal, mut response: Value) -> Result<Value> {
        let tokens = Authorship::load(&self.goals, goal)?.tokens;
        response["goal"] = results::format_goal(goal, &self.goals.case(&goal.id)?, tokens);
        Ok(response)
    }
}

fn build_no_goal_response() -> Value {
    json!({"goal": null, "message": "There is no active goal."})
}

fn build_progress_reporter(
    progress_sender: &UnboundedSender<Progress>,
    total_count: usize,
) -> impl FnMut(Event<'_>) {
    move |event| {
        if let Event::CheckStarted { index, check, .. } = event {
            // The receiver is dropped when the call is cancelled.
            let _ = progress_sender.send(Progress {
                finished_count: index,
                total_count,
                message: format!("running check {}", check.id),
            });
        }
    }
}
