//! Completion requests: evaluate first, then decide and record in one transaction.

use std::time::{Duration, UNIX_EPOCH};

use donegate_core::evaluate::{Request, SnapshotEvaluation, WorkerResult};
use donegate_core::report::{Event, Report, Verdict, Violation, ViolationCode};
use donegate_core::support::error::{Error, Result};
use rusqlite::Transaction;
use serde::Serialize;
use serde_json::json;

use super::record::GoalStatus::{Active, Complete};
use super::record::{Goal, Origin};
use super::ticket::progress;
use super::{GoalSnapshot, Goals, store};

/// The result of evaluating a goal.
#[derive(Clone, Debug)]
pub struct Completion {
    /// The effect of the evaluation on the goal.
    pub decision: Decision,
    /// The goal after the evaluation.
    pub goal: Goal,
    /// The report of the evaluation.
    pub report: Report,
    /// The digest of the evaluated tree, if the criteria read the workspace.
    pub tree: Option<String>,
}

/// The effect of an evaluation on its goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// This evaluation completed the goal, and is its proof.
    Granted,
    /// Completion was requested, and the verdict was not `complete`.
    Refused,
    /// Another evaluation had completed it.
    AlreadyComplete,
    /// Completion was not requested.
    Reported,
}

/// Whether an evaluation may complete its goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Complete,
    Report,
}

impl Goals {
    /// Evaluates the goal, and completes it if the verdict is `complete`. The capabilities of
    /// `request` are intersected with the frozen ones.
    pub fn complete(
        &mut self,
        case: &GoalSnapshot,
        request: Request,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Result<Completion> {
        if case.goal.status == Complete {
            return self.load_valid_proof(case);
        }
        case.goal.require_status(&[Active], "complete")?;
        // Otherwise a worker could complete its goal, and then crash.
        let intent = if progress::is_driven(self, &case.goal.id)? {
            Intent::Report
        } else {
            Intent::Complete
        };
        self.evaluate_goal(case, request, on_event, intent)
    }

    /// Evaluates the goal and records the report, without requesting completion.
    pub fn check(
        &mut self,
        case: &GoalSnapshot,
        request: Request,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Result<Completion> {
        self.evaluate_goal(case, request, on_event, Intent::Report)
    }

    fn evaluate_goal(
        &mut self,
        case: &GoalSnapshot,
        mut request: Request,
        on_event: &mut dyn FnMut(Event<'_>),
        intent: Intent,
    ) -> Result<Completion> {
        if let Some(WorkerResult::File { previous_mtime: old, .. }) = &mut request.result
            && let Some(row) = super::ticket::rows::load_ticket(self.ledger.db(), &case.goal.id)?
        {
            *old = row.position.stale_result_mtime;
        }
        // A session gate completes a goal on every turn, which would make the cache useless.
        request.is_proof = intent == Intent::Complete && case.goal.origin != Origin::SessionGate;
        request.work_start_time =
            UNIX_EPOCH.checked_add(Duration::from_millis(case.goal.created.max(0) as u64));
        self.evaluate_and_record(case, intent, |goals| {
            Ok(goals.evaluator.evaluate_snapshot(
                &case.terms.gate,
                &case.bind_request(request),
                on_event,
            ))
        })
    }

    /// Calls `evaluate` outside any transaction, and records its result for the goal.
    pub(crate) fn evaluate_and_record(
        &mut self,
        case: &GoalSnapshot,
        intent: Intent,
        evaluate: impl FnOnce(&mut Self) -> Result<SnapshotEvaluation>,
    ) -> Result<Completion> {
        self.ledger.require_writable()?;
        let workspace = &case.goal.workspace;
        // A symbolic link at this path would make the checks read, and pass on, another directory.
        if workspace.canonicalize().ok().as_ref() != Some(workspace) {
            return Err(Error::refused(format!(
                "the goal's workspace, {}, no longer exists or has become a link",
                workspace.display()
            )));
        }
        let evaluation = evaluate(self)?;
        let completion =
            self.ledger.write(|db| self.record_evaluation(db, &case.goal, evaluation, intent))?;
        self.remove_marker(&completion.goal);
        Ok(completion)
    }

    /// Records the evaluation of the snapshot `evaluated_goal`. This is the only function that completes a
    /// goal: `intent` must be `Complete`, the verdict `complete`, and the goal unchanged since the
    /// snapshot.
    pub(crate) fn record_evaluation(
        &self,
        db: &Transaction,
        evaluated_goal: &Goal,
        evaluation: SnapshotEvaluation,
        intent: Intent,
    ) -> Result<Completion> {
        let SnapshotEvaluation { mut report, tree, .. } = evaluation;
        let requests_completion = intent == Intent::Complete;
        let (goal, decision) = self.change_in(db, &evaluated_goal.id, |goal| {
            let is_current = (goal.terms, goal.submission) == (evaluated_goal.terms, evaluated_goal.submission);
            let is_first_completion = requests_completion && goal.status != Complete;
            if !is_current {
                report.add_violation(Violation::new(ViolationCode::GoalChanged, "goal", "it was amended or received a new submission during the evaluation; request completion again"));
            } else if is_first_completion && goal.status != Active {
                report.add_violation(Violation::new(ViolationCode::GoalChanged, "goal", format_args!("it became {} during the evaluation", goal.status)));
            }
            let detail = json!({"verdict": report.verdict, "verified": report.verified, "asked": requests_completion, "owed": report.owed, "tree": tree});
            let id = store::append_event(db, &goal.id, "evaluated", detail)?;
            store::add_evaluation(db, id, evaluated_goal, tree.as_deref(), &mut report)?;
            goal.evaluation = Some(id);
            Ok(match report.verdict {
                _ if !requests_completion => Decision::Reported,
                _ if !is_first_completion => Decision::AlreadyComplete,
                Verdict::Complete => {
                    goal.proof = Some(id);
                    goal.set_status(Complete, None);
                    Decision::Granted
                }
                verdict => {
                    // Only an `incomplete` verdict on the current submission allows another
                    // submission.
                    goal.submission_is_final &= !(is_current && verdict == Verdict::Incomplete);
                    Decision::Refused
                }
            })
        })?;
        self.enforce_retention(db, &goal)?;
        Ok(Completion { decision, goal, report, tree })
    }

    /// Returns the proof of a complete goal, or an error if the tree has changed since.
    fn load_valid_proof(&self, case: &GoalSnapshot) -> Result<Completion> {
        let summary = self.summarize(case.clone())?;
        let id = &case.goal.id;
        match summary.evaluation {
            Some(proof) if summary.tree_changed != Some(true) => Ok(Completion {
                decision: Decision::AlreadyComplete,
                goal: summary.case.goal,
                report: proof.report,
                tree: proof.tree,
            }),
            _ => Err(Error::refused(format!(
                "goal {id} was completed earlier, and the tree has changed since its proof; \
                 `donegate goal show {id}` lists the changed files, and `donegate goal check {id}` evaluates them"
            ))),
        }
    }
}
