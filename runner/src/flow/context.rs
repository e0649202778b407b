//! One ticket in its current state, with all placeholders expanded.

use std::path::{Path, PathBuf};

use donegate_core::evaluate::WorkerResult;
use donegate_core::gate::Gate;
use donegate_core::support::error::{Error, Result};
use serde_json::{Map, Value};

use super::definition::Flow;
use super::machine::{Artifact, Profile, Router, Scalar, State};
use super::plan::Export;
use super::template::Variables;
use super::tickets::Ticket;
use crate::goal::{self, GoalSnapshot, Goals, Position, TicketRow, get_run_directory};

const DEFAULT_ATTEMPTS: i64 = 2;

pub struct TicketContext<'a> {
    pub flow: &'a Flow,
    pub ticket: &'a Ticket<'a>,
    pub state: &'a State,
    pub case: GoalSnapshot,
    pub row: TicketRow,
    /// The working directory of workers, and the base of artifact paths.
    pub root: PathBuf,
    pub result: PathBuf,
    pub variables: Variables,
    pub inputs: Vec<ResolvedArtifact<'a>>,
    pub outputs: Vec<ResolvedArtifact<'a>>,
    profile: &'a Profile,
    metadata: Map<String, Value>,
}

pub struct ResolvedArtifact<'a> {
    pub artifact: &'a Artifact,
    /// Relative to the root.
    pub path: String,
}

impl<'a> TicketContext<'a> {
    /// Loads the ticket's position. `result` overrides the result path of a standalone goal.
    pub fn load(
        flow: &'a Flow,
        ticket: &'a Ticket<'a>,
        goal: &str,
        goals: &Goals,
        result: Option<&Path>,
    ) -> Result<Self> {
        let case = goals.case(goal)?;
        let planned = flow.plan.as_ref().zip(ticket.task);
        let kind = ticket.task.map_or("task", |task| &task.kind);
        let profile = flow.machine.get_profile(kind);
        let stored = goal::load_ticket(goals.ledger().db(), goal)?
            .filter(|row| row.is_in_a_flow() || flow.is_standalone());
        if let Some(file) =
            stored.as_ref().and_then(|row| row.flow.as_ref()).filter(|_| flow.file.is_none())
        {
            return Err(Error::invalid(format!(
                "its states file, {}, does not exist; restore it, or name another with --flow",
                file.display()
            )));
        }
        let mut row = match stored {
            Some(row) => TicketRow { flow: flow.file.clone(), ..row },
            None => TicketRow {
                goal: goal.to_owned(),
                name: None,
                plan: None,
                flow: flow.file.clone(),
                position: Position::new(flow.machine.get_initial_state(kind)?, 1),
            },
        };
        if row.plan.is_some() && planned.is_none() {
            return Err(Error::refused(format!(
                "it is no longer in its plan; restore it, or cancel it with `donegate goal cancel {}`",
                ticket.name
            )));
        }
        let state = flow.machine.states.get(&row.position.state).ok_or_else(|| {
            Error::invalid(format!("it is in the state `{}`, which the states file no longer has; restore the state, or use --restart", row.position.state))
        })?;
        let attempts = state
            .attempts
            .or(case.terms.gate.criteria().attempts)
            .or(flow.settings.defaults.attempts);
        let attempts = attempts.unwrap_or(DEFAULT_ATTEMPTS).clamp(1, u32::MAX.into()) as u32;
        row.position.visit.budget =
            (state.has_worker() && state.poll.is_none()).then_some(attempts);

        let root = planned.map_or_else(
            || case.goal.workspace.join(case.terms.gate.start()),
            |(plan, _)| plan.get_root().to_owned(),
        );
        let root: PathBuf = root.components().collect();
        let result = match result {
            _ if !flow.is_standalone() => root.join(format!("runtime/results/{}.md", ticket.name)),
            Some(path) => path.to_owned(),
            None => get_run_directory(goals.state(), goal).join("result.md"),
        };
        let metadata = planned.map(|(plan, task)| plan.get_metadata(task)).unwrap_or_default();
        let (variables, inputs, outputs) = Default::default();
        let mut context = Self {
            flow,
            ticket,
            state,
            case,
            row,
            root,
            result,
            variables,
            inputs,
            outputs,
            profile,
            metadata,
        };
        context.expand_artifacts()?;
        Ok(context)
    }

    fn expand_artifacts(&mut self) -> Result<()> {
        self.variables =
            self.build_variables(&self.row.position.state, self.row.position.get_visit_count());
        self.inputs = resolve_artifacts(&self.state.inputs, &self.variables)?;
        self.outputs = resolve_artifacts(&self.state.outputs, &self.variables)?;
        for ResolvedArtifact { artifact, path } in &self.inputs {
            self.variables.set(format!("input.{}.path", artifact.name), path);
            self.variables
                .set(format!("input.{}.exists", artifact.name), self.root.join(path).exists());
        }
        for ResolvedArtifact { artifact, path } in &self.outputs {
            self.variables.set(format!("output.{}.path", artifact.name), path);
        }
        Ok(())
    }

    fn build_variables(&self, state: &str, visit_count: u32) -> Variables {
        let mut variables = Variables::default();
        variables.set("task_id", &self.ticket.name);
        variables.set("task_id_local", self.get_local_id());
        variables.set(
            "task_title",
            self.ticket.task.map_or(&self.case.goal.objective, |task| &task.title),
        );
        variables.set("state", state);
        variables.set("visit_count", visit_count);
        if let Some(visits) = self.flow.machine.states[state].visits {
            variables.set("visits", visits);
        }
        if let Some(plan) = &self.flow.plan {
            variables.set("rhei_id", &plan.id);
            variables.set("plan_title", &plan.title);
            variables.set("plan_path", plan.file.display());
        }
        for (key, value) in &self.metadata {
            if let Ok(Scalar(text)) = value.clone().try_into() {
                variables.set(format!("meta.{key}"), text);
            }
        }
        variables
    }

    fn get_local_id(&self) -> &str {
        self.ticket.task.map_or(&self.ticket.name, |task| &task.id)
    }

    pub fn build_router(&self) -> Router<'a, '_> {
        Router {
            machine: &self.flow.machine,
            profile: self.profile,
            position: &self.row.position,
            metadata: &self.metadata,
        }
    }

    pub fn is_final(&self, state: &str) -> bool {
        self.flow.machine.states[state].is_final
    }

    pub fn find_missing_inputs(&self) -> Result<Vec<ResolvedArtifact<'a>>> {
        self.find_missing_state_inputs(
            &self.row.position.state,
            self.row.position.get_visit_count(),
        )
    }

    pub fn find_missing_target_inputs(&self, target: &str) -> Result<Vec<ResolvedArtifact<'a>>> {
        self.find_missing_state_inputs(target, self.row.position.get_entry_count(target) + 1)
    }

    fn find_missing_state_inputs(
        &self,
        state: &str,
        visit_count: u32,
    ) -> Result<Vec<ResolvedArtifact<'a>>> {
        let mut inputs = resolve_artifacts(
            &self.flow.machine.states[state].inputs,
            &self.build_variables(state, visit_count),
        )?;
        inputs.retain(|input| !input.artifact.optional && !self.root.join(&input.path).exists());
        Ok(inputs)
    }

    pub fn get_provided_exports(&self) -> &'a [Export] {
        self.ticket.task.map_or(&[], |task| &task.provides)
    }

    pub fn get_consumed_exports(&self) -> &'a [Export] {
        self.ticket.task.map_or(&[], |task| &task.consumes)
    }

    /// Describes each consumed export that is missing or blank.
    pub fn list_unavailable_exports(&self) -> Vec<String> {
        let describe = |export: &Export| {
            let file = WorkerResult::File { path: export.path.clone(), previous_mtime: None };
            let reason = file.find_invalid_reason(&self.case.goal.workspace)?;
            Some(format!("export {}: {reason}", export.name))
        };
        self.get_consumed_exports().iter().filter_map(describe).collect()
    }

    /// Builds the gate of the current state's checks.
    pub fn build_gate(&self) -> Result<Gate> {
        let mut draft = self.flow.drafts[&self.row.position.state].clone();
        draft.start =
            self.root.strip_prefix(&self.case.goal.workspace).unwrap_or(&self.root).to_owned();
        for check in &mut draft.criteria.checks {
            check.run =
                check.run.as_deref().map(|run| self.variables.expand_in_shell(run)).transpose()?;
            check.cwd = check
                .cwd
                .as_ref()
                .map(|directory| self.variables.expand(&directory.to_string_lossy()).into());
            for text in check
                .args
                .iter_mut()
                .chain(check.env.values_mut())
                .chain(&mut check.stdin)
                .chain(&mut check.expect_stdout)
            {
                *text = self.variables.expand(text);
            }
        }
        draft.freeze()
    }

    /// Whether moving to `target` depends on any output or required check.
    pub fn is_verifiable(&self, target: &str) -> bool {
        !self.outputs.is_empty()
            || self.flow.drafts[&self.row.position.state].criteria.is_measurable()
            || (self.is_final(target) && self.case.terms.gate.criteria().is_measurable())
    }

    /// Returns the variables that the next spawn gets in addition to the user's environment.
    pub fn build_environment(&self, state_directory: &Path) -> Vec<(String, String)> {
        let position = &self.row.position;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let fixed = [
            ("DONEGATE_HOME", text(state_directory)),
            ("DONEGATE_GOAL", self.row.goal.clone()),
            ("DONEGATE_ATTEMPT", position.get_next_attempt().to_string()),
            ("DONEGATE_RESULT_PATH", text(&self.result)),
            ("RHEI_ATTEMPT", position.get_next_attempt().to_string()),
            ("RHEI_RESULT_PATH", text(&self.result)),
            ("RHEI_TASK_ID", self.ticket.name.clone()),
            ("RHEI_TASK_ID_LOCAL", self.get_local_id().to_owned()),
            ("RHEI_STATE", position.state.clone()),
            ("RHEI_VISIT_COUNT", position.get_visit_count().to_string()),
            ("RHEI_ROOT", text(&self.root)),
            ("RHEI_CHECKOUT_ROOT", text(&self.root)),
        ];
        let plan = self.flow.plan.as_ref().map(|plan| ("RHEI_PLAN_PATH", text(&plan.file)));
        let mut variables: Vec<_> =
            fixed.into_iter().chain(plan).map(|(name, value)| (name.to_owned(), value)).collect();
        for ResolvedArtifact { artifact, path } in &self.inputs {
            let name =
                artifact.name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let path = self.root.join(path);
            variables.push((format!("RHEI_INPUT_{name}_EXISTS"), path.exists().to_string()));
            variables.push((format!("RHEI_INPUT_{name}_PATH"), text(&path)));
        }
        variables
    }
}

fn resolve_artifacts<'a>(
    artifacts: &'a [Artifact],
    variables: &Variables,
) -> Result<Vec<ResolvedArtifact<'a>>> {
    artifacts
        .iter()
        .map(|artifact| {
            Ok(ResolvedArtifact { artifact, path: variables.expand_path(&artifact.path)? })
        })
        .collect()
}
