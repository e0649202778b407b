//! Loads a flow's states, plan, settings and checks, and cross-validates them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use donegate_core::gate::Draft;
use donegate_core::support::error::{Context, Error, Result};
use serde_json::json;

use super::machine::{Machine, Operand, check_paths, format_unknown_name};
use super::plan::{Dependencies, Plan, Task};
use super::settings::Settings;
use crate::goal::{Position, TicketRow};

const STATES_FILE: &str = "states.yaml";
/// What a plan calls the built-in flow.
const BUILT_IN_NAME: &str = "rhei";

pub struct Flow {
    pub machine: Machine,
    /// The canonical path of the states file, unless the flow is the built-in one.
    pub file: Option<PathBuf>,
    pub plan: Option<Plan>,
    /// For each of the plan's tickets.
    pub dependencies: Vec<Dependencies>,
    pub settings: Settings,
    /// Each state's checks, with their placeholders still in them.
    pub drafts: HashMap<String, Draft>,
}

impl Flow {
    /// Resolves `--flow` and `--plan`. If one is omitted, searches the other's directory.
    pub fn find(states: Option<&Path>, plan: Option<&Path>, workspace: &Path) -> Result<Self> {
        let (states, plan) = match states {
            Some(path) if plan.is_none() && (path.is_dir() || Plan::has_plan_suffix(path)) => {
                (None, Some(path))
            }
            _ => (states, plan),
        };
        let plan = match (plan, states) {
            (Some(directory), _) if directory.is_dir() => {
                let missing = || {
                    Error::invalid(format!(
                        "{} contains no plan, such as shop.rhei.md",
                        directory.display()
                    ))
                };
                Some(Plan::find(directory)?.ok_or_else(missing)?)
            }
            (None, Some(states)) if states.exists() => {
                Plan::find(Path::new(".").join(states).parent().unwrap_or(states))?
            }
            _ => plan.map(Path::to_owned),
        };
        let sibling_file = plan
            .as_ref()
            .map(|plan| plan.with_file_name(STATES_FILE))
            .filter(|states| states.exists());
        Self::read(states.or(sibling_file.as_deref()), plan.as_deref(), workspace)
    }

    /// The flow that the ticket was last run in, or the built-in one.
    pub fn from_row(row: Option<&TicketRow>, workspace: &Path) -> Result<Self> {
        Self::read(
            row.and_then(|row| row.flow.as_deref()),
            row.and_then(|row| row.plan.as_deref()),
            workspace,
        )
    }

    fn read(states: Option<&Path>, plan: Option<&Path>, workspace: &Path) -> Result<Self> {
        let machine = states.map_or_else(Machine::create_built_in, Machine::read)?;
        let file =
            states.map(|states| states.canonicalize().or_invalid(states.display())).transpose()?;
        let mut plan = plan.map(Plan::read).transpose()?;
        let directory =
            plan.as_ref().map(Plan::get_root).or(file.as_deref().and_then(Path::parent));
        let settings = directory
            .map(|directory| Settings::load(&[workspace, directory]))
            .transpose()?
            .unwrap_or_default();
        let mut drafts = HashMap::new();
        for (name, state) in &machine.states {
            let location = format!("{}: state `{name}`", states.unwrap_or(Path::new("")).display());
            let mut draft =
                Draft::from_value(&location, json!({"check": state.checks, "cache": state.cache}))?;
            draft
                .search_directories
                .extend(file.as_deref().and_then(Path::parent).map(Path::to_owned));
            let problems = draft.list_diagnostics();
            if !problems.is_empty() {
                return Err(draft.render_diagnostics(&problems));
            }
            drafts.insert(name.clone(), draft);
        }
        let dependencies =
            plan.as_mut().map(Plan::resolve_dependencies).transpose()?.unwrap_or_default();
        let flow = Self { machine, file, plan, dependencies, settings, drafts };
        flow.check_plan()?;
        flow.check_metadata()?;
        Ok(flow)
    }

    /// Whether it is the flow of a standalone goal, with no states file and no plan.
    pub fn is_standalone(&self) -> bool {
        self.file.is_none() && self.plan.is_none()
    }

    /// Returns the initial position that the plan declares for `task`.
    pub fn get_start_position(&self, task: &Task) -> Result<Position> {
        let states = &self.machine.states;
        let profile = self.machine.get_profile(&task.kind);
        let Some((declared, location)) = &task.state else {
            return Ok(Position::new(self.machine.get_initial_state(&task.kind)?, 1));
        };
        let known = |name: &str| {
            states
                .get_key_value(name)
                .or_else(|| states.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)))
        };
        let parse_visit_suffix = || {
            let (name, visit) = declared.rsplit_once('-')?;
            let (name, state) = known(name)?;
            Some((
                name,
                visit.parse().ok().filter(|visit| {
                    state.visits.is_some_and(|limit| (1..=limit.get()).contains(visit))
                })?,
            ))
        };
        let (name, visit) =
            known(declared).map(|(name, _)| (name, 1)).or_else(parse_visit_suffix).ok_or_else(
                || location.to_error(format_unknown_name("state", declared, states.keys())),
            )?;
        if !profile.allowed.contains(name) {
            return Err(location.to_error(format!("this ticket's profile does not allow `{name}`")));
        }
        Ok(Position::new(name, visit))
    }

    /// Lists the files that define the completion conditions.
    pub fn list_sources(&self) -> impl Iterator<Item = &PathBuf> {
        let modules = self.machine.states.keys().flat_map(|state| &self.drafts[state].sources);
        self.file.iter().chain(&self.settings.files).chain(modules)
    }

    fn check_plan(&self) -> Result<()> {
        let Some(plan) = &self.plan else {
            self.machine.get_initial_state("task")?;
            return check_paths(&self.machine, None);
        };
        match (&plan.states, &self.machine.name) {
            (Some((expected, location)), _) if self.file.is_none() && expected != BUILT_IN_NAME => {
                return Err(location.to_error(format!("there is no {STATES_FILE} in this plan's directory; name the file of `{expected}` with --flow")));
            }
            (Some((expected, location)), Some(name)) if !expected.eq_ignore_ascii_case(name) => {
                return Err(location.to_error(format!("this plan is for the states `{expected}`, but the states file has the name `{name}`")));
            }
            _ => {}
        }
        let starts: Vec<_> =
            plan.tasks.iter().map(|task| self.get_start_position(task)).collect::<Result<_>>()?;
        check_paths(&self.machine, Some(starts.iter().map(|start| &start.state).collect()))
    }

    /// Rejects a condition operand that is in no ticket's metadata, which is probably a typo.
    fn check_metadata(&self) -> Result<()> {
        for (index, edge) in self.machine.get_edges().iter().enumerate() {
            for operand in edge.get_operands() {
                if let Operand::Metadata(key) = operand
                    && !self.plan.as_ref().is_some_and(|plan| plan.has_number(key))
                {
                    let message = format!(
                        "`{key}` is not a whole number, visitCount, visits, pollAttempts, pollMaxAttempts or a number in a ticket's metadata"
                    );
                    return Err(self
                        .machine
                        .document
                        .error_at(&format!("/transitions/{index}/condition"), message)
                        .into());
                }
            }
        }
        Ok(())
    }
}
