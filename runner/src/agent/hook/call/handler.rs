//! Executes the actions that `rules` selects for one goal.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use donegate_core::evaluate::Request;
use donegate_core::report::{Report, Verdict};
use donegate_core::rules::protect::build_violation;
use donegate_core::support::digest::Digest;
use donegate_core::support::error::Result;
use donegate_core::support::time_limit::TimeLimit;
use donegate_core::support::workspace::Workspace;
use donegate_tree::Tree;

use super::blame::{format_release_notice, format_single_refusal_advice};
use super::discovery::resolve_turn_base;
use crate::agent::active_goals;
use crate::agent::feedback::{self, PREFIX, Refusal};
use crate::agent::hook::counters::{FailedStop, RefusalCounters};
use crate::agent::hook::event::Event;
use crate::agent::hook::options::Options;
use crate::agent::hook::payload::Call;
use crate::agent::hook::reply::Decision;
use crate::agent::hook::rules::{
    self, Advice, BlameState, EvaluationState, GoalAction, GoalState, Outcome, StopState,
};
use crate::agent::session_gate::{GateKey, TurnState};
use crate::flow::evaluate_goal;
use crate::goal::{
    BlockedBy, Completion, Goal, GoalSnapshot, GoalStatus, Goals, Intent, get_unix_millis,
    is_driven,
};
use crate::policy::grants::Grants;
use crate::render::evidence::{format_full_output, list_failed_checks};

/// Handles one hook call, and collects its reply.
pub struct CallHandler<'a> {
    pub call: &'a Call,
    pub options: &'a Options<'a>,
    pub state_directory: &'a Path,
    pub workspaces: Vec<Workspace>,
    pub goals: Goals,
    pub grants: Grants,
    pub deadline: Instant,
    /// Before any scan, in milliseconds since the Unix epoch.
    pub start_time: i64,
    /// By goal id. Loading a configuration compiles its checks.
    pub snapshots: HashMap<String, Rc<GoalSnapshot>>,
    /// By workspace root and configuration id.
    pub scans: HashMap<(PathBuf, Option<i64>), Rc<TreeScan>>,
    pub refusals: Vec<Refusal>,
    pub decisions: Vec<Decision>,
}

/// The current tree. A tree that cannot be read has no digest, and so counts as changed.
#[derive(Default)]
pub struct TreeScan {
    pub digest: Option<String>,
    pub tree: Option<Arc<Tree>>,
    /// Whether the evaluation can reuse `tree`.
    pub is_reusable: bool,
}

impl CallHandler<'_> {
    /// Returns whether the event is refused.
    pub fn apply_goal_action(
        &mut self,
        goal_id: &str,
        state: &GoalState,
        gate: Option<(&GateKey, &TurnState)>,
    ) -> Result<bool> {
        let goal = &self.goals.get(goal_id)?;
        let goal = match rules::decide_goal_action(state, self.call.event) {
            GoalAction::Allow => goal.clone(),
            GoalAction::CountTurn => self.count_turn(goal)?,
            GoalAction::Block => active_goals::report_blocked(&self.goals, goal)?,
            GoalAction::Evaluate => return self.handle_evaluation(goal_id, gate),
            GoalAction::ResumeAndEvaluate => {
                let Err(error) = active_goals::resume_goal(&self.goals, goal) else {
                    return self.handle_evaluation(goal_id, gate);
                };
                let feedback = format!(
                    "{PREFIX} Not done: {error}. Mark your goal blocked, and tell the user."
                );
                self.decisions.push(Decision::Refuse { feedback, notice: None });
                return Ok(true);
            }
        };
        if self.is_block_unreported(&goal)? {
            self.report_status(&goal, None)?;
        }
        Ok(false)
    }

    pub fn load_snapshot(&mut self, goal_id: &str) -> Result<Rc<GoalSnapshot>> {
        let goal = self.goals.get(goal_id)?;
        let snapshot = match self.snapshots.get(goal_id) {
            Some(cached) if cached.goal == goal => return Ok(Rc::clone(cached)),
            Some(cached)
                if (cached.goal.terms, cached.goal.submission) == (goal.terms, goal.submission) =>
            {
                Rc::new(GoalSnapshot { goal, ..GoalSnapshot::clone(cached) })
            }
            _ => Rc::new(self.goals.case(goal_id)?),
        };
        self.snapshots.insert(goal_id.to_owned(), Rc::clone(&snapshot));
        Ok(snapshot)
    }

    /// The workspace at `root`, with the session's directory in it.
    pub fn get_workspace(&self, root: &Path) -> Workspace {
        let workspace = self.workspaces.iter().find(|workspace| workspace.root == root);
        workspace.cloned().unwrap_or_else(|| Workspace { root: root.into(), start: root.into() })
    }

    /// The grants without the session's policy, which bounds each run and is not frozen: Codex
    /// records none before its first turn.
    pub fn get_user_grants(&self) -> Grants {
        Grants { session: None, ..self.grants.clone() }
    }

    pub fn is_block_unreported(&self, goal: &Goal) -> Result<bool> {
        let counters = RefusalCounters::load(&self.goals, &goal.id)?;
        Ok(rules::is_block_unreported(&counters, goal.status, goal.since))
    }

    /// Whether another registration of the hook has just refused this stop.
    fn is_duplicate_stop(&mut self, goal: &Goal) -> Result<bool> {
        let counters = RefusalCounters::load(&self.goals, &goal.id)?;
        let (call, registration) = (self.call, &self.options.registration);
        let session = call.session.as_deref();
        let digest = rules::find_duplicate_digest(
            &counters,
            call.event,
            session,
            registration,
            get_unix_millis(),
        );
        let key = GateKey { root: goal.workspace.clone(), directory: PathBuf::new() };
        Ok(digest.is_some() && self.load_scan(&key, Some(&goal.id)).digest.as_deref() == digest)
    }

    fn handle_evaluation(
        &mut self,
        goal_id: &str,
        gate: Option<(&GateKey, &TurnState)>,
    ) -> Result<bool> {
        let snapshot = self.load_snapshot(goal_id)?;
        if self.is_duplicate_stop(&snapshot.goal)? {
            return Ok(true);
        }
        let Completion { mut goal, mut report, tree, .. } = self.run_evaluation(&snapshot, gate)?;
        let status = goal.status;
        if (report.verdict, status) == (Verdict::Incomplete, GoalStatus::Active) {
            goal = self.count_turn(&goal)?;
        }
        let max_refusals = rules::resolve_max_refusals(
            snapshot.terms.gate.criteria().max_refusals,
            self.call.caller.get_refusal_limit(),
        );
        let blame = match gate {
            Some((key, turn)) => {
                let changes = self.list_default_changes(key, &snapshot, &report);
                let blame = BlameState::from_report(&report, &changes, &turn.pending);
                // The agent is not asked again about what an earlier turn has reported.
                for earlier in changes.iter().filter(|&it| turn.pending.contains(&it.into())) {
                    let violation = build_violation(&earlier.change);
                    report
                        .violations
                        .retain(|it| *it != violation || self.call.event == Event::GoalComplete);
                }
                blame
            }
            None => BlameState::default(),
        };
        let state = EvaluationState {
            origin: goal.origin,
            status,
            verdict: report.verdict,
            blame,
            stop: StopState {
                stop: self.build_failed_stop(tree, &report),
                has_denial: list_failed_checks(&report)
                    .any(|check| check.get_certain_denial().is_some()),
                max_refusals,
                exhausted_budget: goal.describe_exhausted_budget(),
            },
        };
        let decide =
            |counters: &mut _| rules::decide_outcome(counters, state.clone(), self.call.event);
        let suggest_remedy = |goal: &Goal| {
            let granted =
                self.get_user_grants().resolve(&self.get_workspace(&goal.workspace)).ok()?;
            feedback::suggest_remedy(goal, &snapshot.terms, &report, &granted)
        };
        match RefusalCounters::update(&self.goals, goal_id, decide)? {
            Outcome::Accept => self.save_turn_proof(&goal, &report)?,
            Outcome::ReportStatus => self.report_status(&goal, Some(&report))?,
            Outcome::Release => {
                let notice =
                    format_release_notice(&goal, &report, self.call.last_message.as_deref());
                self.decisions.push(Decision::Allow { notice: Some(notice) });
            }
            Outcome::GiveUp(reason) => {
                // A loop decides itself when to give up.
                if reason.blocks_goal() && !is_driven(&self.goals, goal_id)? {
                    goal = self.goals.block_by(
                        goal_id,
                        BlockedBy::Budget,
                        Some(reason.to_string()),
                    )?;
                    self.mark_status_reported(&goal)?;
                }
                let mut notice =
                    feedback::format_incomplete_notice(&goal, &reason.to_string(), Some(&report));
                notice.extend(suggest_remedy(&goal).map(|remedy| format!(" {remedy}")));
                self.decisions.push(Decision::GiveUp { notice });
            }
            Outcome::Refuse { advice, is_repeat } => {
                let notice = suggest_remedy(&goal);
                self.decisions.push(Decision::Allow { notice });
                let advice = format_advice(advice, max_refusals, &report);
                self.refusals.push(Refusal { goal, report, is_repeat, advice });
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn run_evaluation(
        &mut self,
        snapshot: &GoalSnapshot,
        gate: Option<(&GateKey, &TurnState)>,
    ) -> Result<Completion> {
        let goal = &snapshot.goal;
        let turn = gate.map(|(_, turn)| turn);
        let scan = gate.map(|(key, _)| self.load_scan(key, Some(&goal.id)));
        let start_digest = turn.and_then(|turn| turn.start.tree.as_deref());
        let request = Request {
            timeout: self.options.timeout,
            deadline: Some(TimeLimit(self.deadline.saturating_duration_since(Instant::now()))),
            base: turn
                .and_then(|turn| resolve_turn_base(&goal.workspace, turn))
                .unwrap_or_default(),
            tree: scan.filter(|scan| scan.is_reusable).and_then(|scan| scan.tree.clone()),
            turn_start_checks: self.load_turn_start_checks(goal, start_digest)?,
            result: active_goals::select_work_result(self.call.last_message.clone()),
            ..snapshot.request(&self.grants, &self.get_workspace(&goal.workspace).start)?
        };
        evaluate_goal(&mut self.goals, snapshot, request, &mut |_| {}, Intent::Complete)
    }

    fn build_failed_stop(&self, tree_digest: Option<String>, report: &Report) -> FailedStop {
        // Temporary paths, times, addresses and process ids differ between runs of the same failure.
        let output = format_full_output(report);
        let words = output.split_whitespace().filter(|word| !word.contains('/'));
        let output: String =
            words.flat_map(str::chars).filter(|c| !c.is_ascii_hexdigit()).collect();
        FailedStop {
            session: self.call.session.clone(),
            registration: self.options.registration.clone(),
            time: get_unix_millis(),
            tree_digest,
            output_digest: Digest::from_content(output).to_hex(),
        }
    }

    fn count_turn(&self, goal: &Goal) -> Result<Goal> {
        if rules::should_count_turn(goal.origin, is_driven(&self.goals, &goal.id)?, self.call.event)
        {
            self.goals.record_turn(&goal.id)
        } else {
            Ok(goal.clone())
        }
    }

    fn report_status(&mut self, goal: &Goal, report: Option<&Report>) -> Result<()> {
        let reason = goal.reason.clone().unwrap_or_else(|| format!("it is {}", goal.status));
        let notice = feedback::format_incomplete_notice(goal, &reason, report);
        self.decisions.push(Decision::Allow { notice: Some(notice) });
        self.mark_status_reported(goal)
    }

    fn mark_status_reported(&self, goal: &Goal) -> Result<()> {
        RefusalCounters::update(&self.goals, &goal.id, |counters| {
            counters.reported_block_time = Some(goal.since);
        })
    }
}

fn format_advice(advice: Advice, max_refusals: u32, report: &Report) -> String {
    let text = match advice {
        Advice::Completion => {
            "Fix the cause, not the checks, and try again. If you cannot, mark the goal blocked."
                .to_owned()
        }
        Advice::Task => {
            "Leave the task open until the checks pass. If they cannot, say what blocks you."
                .to_owned()
        }
        Advice::Stop { refusal_count } => format!(
            "Refusal {refusal_count} of {max_refusals}. Fix the cause, not the checks, then finish again. \
             If you cannot, say what blocks you and stop without changing any file."
        ),
        Advice::SingleRefusal => return format_single_refusal_advice(report),
    };
    if feedback::has_protected_change(report) {
        format!(
            "Undo your own changes to protected files. Leave any that the user made or asked for, and say so.\n{text}"
        )
    } else {
        text
    }
}
