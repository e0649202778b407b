//! `donegate goal new` and `donegate goal amend`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_core::bundle::{self, BundleStore};
use donegate_core::evaluate::{Request, SnapshotEvaluation};
use donegate_core::gate::Gate;
use donegate_core::report::Verdict;
use donegate_core::support::error::{Context, Error, Exit, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::text::format_one_line;
use donegate_core::support::workspace::Workspace;
use serde_json::json;

use super::{BudgetFlags, GoalSelector, print_goal, report_refusal, require_person};
use crate::agent::active_goals::get_assigned_goal_id;
use crate::cli::flags::{BundleFlags, CapabilityFlags};
use crate::cli::global::Global;
use crate::cli::interrupt::Interrupt;
use crate::cli::modules::validate_modules;
use crate::cli::output::print_json;
use crate::goal::{CriteriaSource, GoalConfig, Goals, NewGoal, Origin};
use crate::render::terminal::{ProgressDisplay, TextFormat};

const NEW_EXAMPLES: &str = "\
Examples:
  donegate goal new 'Port the parser'                  # by the nearest donegate.toml
  donegate goal new 'Fix the build' --run 'cargo test' --max-time 2h
  donegate goal new 'Fix the crash' --must-fail
  donegate goal new 'Review the patch' --criteria task.json";

const AMEND_EXAMPLES: &str = "\
Examples:
  donegate goal amend                      # read the same criteria again
  donegate goal amend --allow-port 5432
  donegate goal amend --criteria stricter.toml";

#[derive(clap::Args)]
#[command(after_help = NEW_EXAMPLES)]
pub struct NewArgs {
    /// The objective [default: the criteria's `goal`]
    text: Option<String>,
    /// Bind the goal to the agent session that has this id
    #[arg(long, value_name = "ID")]
    session_id: Option<String>,
    /// Take a baseline, and refuse a goal that is already complete
    #[arg(long)]
    must_fail: bool,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    terms: ConfigFlags,
}

#[derive(clap::Args)]
#[command(after_help = AMEND_EXAMPLES)]
pub struct AmendArgs {
    #[command(flatten)]
    which: GoalSelector,
    #[command(flatten)]
    terms: ConfigFlags,
}

#[derive(clap::Args)]
struct ConfigFlags {
    /// Criteria in TOML, JSON or YAML, or a MoltNet task [default: the nearest donegate.toml]
    #[arg(long, value_name = "FILE")]
    criteria: Option<PathBuf>,
    /// A bash command that must exit 0; may be repeated
    #[arg(long, value_name = "CMD", allow_hyphen_values = true)]
    run: Vec<String>,
    /// A natural-language criterion, which is displayed but not evaluated
    #[arg(long, value_name = "TEXT")]
    criterion: Option<String>,
    /// A JSON Schema for the output that must be submitted
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// Run the checks now; the tests that pass must continue to pass
    #[arg(long)]
    baseline: bool,
    #[command(flatten)]
    bundles: BundleFlags,
    #[command(flatten)]
    capabilities: CapabilityFlags,
}

impl ConfigFlags {
    fn load_gate(&self, source: &CriteriaSource, root: &Path) -> Result<Gate> {
        let store = BundleStore::online(&state_dir()?, &crate::registry::OciRegistry);
        let gate = source.load_gate(root, &store)?;
        for required in &self.bundles.require {
            bundle::require_bundle(gate.bundles(), required, &store)?;
        }
        Ok(gate)
    }

    fn take_baseline(
        &self,
        goals: &mut Goals,
        terms: &mut GoalConfig,
        workspace: &Workspace,
    ) -> Result<SnapshotEvaluation> {
        let interrupt = Interrupt::watch()?;
        let request = Request {
            cancel: interrupt.cancel.clone(),
            ..self.capabilities.load_grants()?.build_request(workspace, None)?
        };
        let mut live = ProgressDisplay::new(terms.gate.criteria().checks.len(), None);
        goals.take_baseline(terms, request, &mut |event| live.on_event(event))
    }

    fn build_source(&self, directory: PathBuf) -> CriteriaSource {
        CriteriaSource {
            output_schema: self.output_schema.as_ref().map(|file| directory.join(file)),
            file: self.criteria.as_ref().map(|file| {
                let is_reference =
                    file.to_str().is_some_and(bundle::RegistryReference::is_reference_syntax);
                if is_reference { file.clone() } else { directory.join(file) }
            }),
            parameters: self
                .bundles
                .param
                .iter()
                .map(|(name, value)| (name.clone(), value.0.clone()))
                .collect(),
            runs: self.run.clone(),
            criterion: self.criterion.clone(),
            directory,
        }
    }
}

pub fn new(args: NewArgs, goals: &mut Goals, global: &Global) -> Result<Exit> {
    let workspace = global.discover_workspace()?;
    let source = args.terms.build_source(workspace.start.clone());
    let gate = args.terms.load_gate(&source, &workspace.root)?;
    let new = NewGoal {
        objective: args.text.or_else(|| gate.criteria().goal.clone()).unwrap_or_default(),
        workspace: workspace.root.clone(),
        session: args.session_id,
        origin: get_assigned_goal_id().map_or(Origin::Person, |_| Origin::Agent),
        budget: args.budget.to_budget(),
    };
    let terms = goals.freeze(&workspace, gate, &args.terms.capabilities.load_grants()?)?;
    validate_modules(&terms.gate)?;
    let mut terms = GoalConfig { source: Some(source), ..terms };
    let goal = if args.terms.baseline || args.must_fail {
        let evaluation = args.terms.take_baseline(goals, &mut terms, &workspace)?;
        if args.must_fail && evaluation.report.verdict == Verdict::Complete {
            return Err(Error::invalid(
                "the goal is already complete, so its checks cannot show that any work was done; add one that fails now [already_complete]",
            ));
        }
        goals.create_with_evaluation(new, &terms, evaluation)?
    } else {
        goals.create(new, &terms)?
    };
    let summary = goals.summarize(goals.case(&goal.id)?)?;
    if global.json {
        return print_json(&summary.to_json()).map(|()| Exit::Complete);
    }
    print_goal(global, &goal, json!({}), &TextFormat::for_stdout(false).format_criteria(&summary))
}

pub fn amend(args: AmendArgs, goals: &mut Goals, global: &Global) -> Result<Exit> {
    require_person("amend a goal")?;
    let case = goals.case(&args.which.resolve_goal(goals, global)?.id)?;
    let root = case.goal.workspace.clone();
    let current_directory =
        std::env::current_dir().or_invalid("cannot get the current directory")?;
    let source =
        args.terms.build_source(current_directory.clone()).merge_over(case.terms.source.clone());
    if source.as_ref().is_some_and(|source| !source.directory.starts_with(&root)) {
        return Err(Error::invalid(format!(
            "give new criteria from inside the goal's workspace, {}",
            root.display()
        )));
    }
    let gate = match &source {
        Some(source) => args.terms.load_gate(source, &root)?,
        None => case.terms.gate.clone(),
    };
    if case.terms.gate.criteria().is_measurable() && !gate.criteria().is_measurable() {
        return Err(Error::invalid(
            "the new criteria measure nothing, so the goal would complete unverified; name others with `--criteria`, or cancel the goal",
        ));
    }
    let workspace = Workspace { root, start: current_directory };
    let grants = args.terms.capabilities.load_grants()?;
    // An amendment does not move the base, except that a goal without one gets it now.
    let mut terms = match case.terms.base.clone() {
        None if case.goal.origin != crate::goal::Origin::SessionGate => {
            goals.freeze(&workspace, gate, &grants)?
        }
        base => GoalConfig { base, ..goals.freeze_without_base(&workspace, gate, &grants)? },
    };
    validate_modules(&terms.gate)?;
    Arc::make_mut(&mut terms.protection).inherit_test_digests(&case.terms.protection);
    if args.terms.baseline {
        args.terms.take_baseline(goals, &mut terms, &workspace)?;
    } else {
        terms.inherit_baseline(&case.terms);
    }
    let (goal, difference) = match goals.amend(&case.goal.id, &GoalConfig { source, ..terms }) {
        Ok(amended) => amended,
        Err(error) => return report_refusal(error, &case.goal.id, goals, global),
    };
    let lines: String =
        difference.iter().map(|line| format!("{}\n", format_one_line(line, 2000))).collect();
    let text = if lines.is_empty() { "amended, with no difference\n" } else { &lines };
    print_goal(global, &goal, json!({"difference": difference}), text)
}
