//! Evaluates a ticket's completion condition, and records the resulting move.

use donegate_core::criteria::{Criteria, FileContents};
use donegate_core::evaluate::{Request, SnapshotEvaluation, WorkerExit, WorkerResult};
use donegate_core::gate::Gate;
use donegate_core::report::{Event, Verdict};
use donegate_core::support::error::Result;
use rusqlite::Transaction;
use serde_json::json;

use super::context::TicketContext;
use super::machine::CANCELLED;
use crate::goal::{self, Completion, Goals, Intent};

/// The conditions that one move requires.
#[derive(Clone, Copy, Debug, Default)]
pub struct TransitionRequirements {
    pub worker: Option<WorkerExit>,
    /// The state's outputs and checks.
    pub work: bool,
    /// The goal's own criteria.
    pub goal: bool,
    pub result: bool,
    /// The exports that the ticket provides.
    pub exports: bool,
}

impl TicketContext<'_> {
    /// Returns the requirements of the success edge to `target`, if the target is known.
    pub fn get_requirements(
        &self,
        target: Option<&str>,
        worker: Option<WorkerExit>,
    ) -> TransitionRequirements {
        let is_final = target.is_some_and(|target| self.is_final(target));
        TransitionRequirements {
            worker,
            work: true,
            goal: is_final,
            result: is_final && !self.flow.is_standalone(),
            exports: is_final && target != Some(CANCELLED),
        }
    }

    pub fn evaluate_transition(
        &self,
        requirements: TransitionRequirements,
        goals: &mut Goals,
        request: &Request,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Result<SnapshotEvaluation> {
        let outputs = self.outputs.iter().filter(|_| requirements.work);
        let exports = self.get_provided_exports().iter().filter(|_| requirements.exports);
        let request = Request {
            workspace: self.case.goal.workspace.clone(),
            is_proof: requirements.goal,
            worker: requirements.worker,
            require_result: requirements.result,
            result: Some(WorkerResult::File {
                path: self.result.clone(),
                previous_mtime: self.row.position.stale_result_mtime,
            }),
            ..request.clone()
        };
        let gate = if requirements.work {
            self.build_gate()?
        } else {
            Gate::new(Criteria::default(), Default::default(), FileContents::new())?
        };
        let state_request = Request {
            outputs: outputs
                .map(|output| (output.artifact.name.clone(), output.path.clone().into()))
                .collect(),
            exports: exports.map(|export| (export.name.clone(), export.path.clone())).collect(),
            ..request.clone()
        };
        let goal_gate = &self.case.terms.gate;
        let evaluator = goals.evaluator();
        if !requirements.goal || *goal_gate.criteria() == Criteria::default() {
            return Ok(evaluator.evaluate_snapshot(&gate, &state_request, on_event));
        }
        if gate.criteria().checks.is_empty() && gate.start() == goal_gate.start() {
            return Ok(evaluator.evaluate_snapshot(
                goal_gate,
                &self.case.bind_request(state_request),
                on_event,
            ));
        }
        // Two gates cannot be one evaluation: the goal's has its own files and capabilities.
        Ok(evaluator.evaluate_snapshot_after(
            Some((&gate, &state_request)),
            goal_gate,
            &self.case.bind_request(request),
            on_event,
        ))
    }

    /// Records the evaluation and, if it passed, the move to `target`, in one transaction. If
    /// `requirements.goal` is set, the move completes the goal.
    pub fn commit_transition(
        &mut self,
        goals: &Goals,
        requirements: TransitionRequirements,
        evaluation: SnapshotEvaluation,
        target: Option<&str>,
        cause: &str,
    ) -> Result<Completion> {
        let requests_completion = requirements.goal
            && (target.is_some() || evaluation.report.verdict != Verdict::Complete);
        let completion = goals.ledger().write(|db| {
            let completion = goals.record_evaluation(
                db,
                &self.case.goal,
                evaluation,
                if requests_completion { Intent::Complete } else { Intent::Report },
            )?;
            match target.filter(|_| completion.report.verdict == Verdict::Complete) {
                Some(target) => self.record_move(db, goals, target, cause)?,
                None => goal::save_ticket(db, &self.row)?,
            }
            Ok(completion)
        })?;
        goals.remove_marker(&goals.get(&self.row.goal)?);
        Ok(completion)
    }

    /// Records a move that requires no evaluation.
    pub fn move_to(&mut self, goals: &Goals, target: &str, cause: &str) -> Result<()> {
        goals.ledger().write(|db| self.record_move(db, goals, target, cause))?;
        goals.remove_marker(&goals.get(&self.row.goal)?);
        Ok(())
    }

    fn record_move(
        &mut self,
        db: &Transaction,
        goals: &Goals,
        target: &str,
        cause: &str,
    ) -> Result<()> {
        let from = self.row.position.state.clone();
        self.row.position.enter_state(target, &self.result);
        goal::save_ticket(db, &self.row)?;
        goal::append_event(
            db,
            &self.row.goal,
            "move",
            json!({"from": from, "to": target, "moves": self.row.position.moves, "cause": cause}),
        )?;
        if self.is_final(target) {
            // Only a passing evaluation completes a goal, so cancel the goal if it is still open.
            let description =
                if target == CANCELLED { "was cancelled" } else { "ended unverified" };
            goals.cancel_in(
                db,
                &self.row.goal,
                format!("it {description} in `{target}`: {cause}"),
            )?;
        }
        Ok(())
    }
}
