//! The state of a goal: its criteria, their latest results, and whether the tree has changed.

use donegate_core::criteria;
use donegate_core::evaluate::scan_workspace;
use donegate_core::report::{self, OutputRequirement, Report, Verdict};
use donegate_core::rules::submission;
use donegate_core::support::error::Result;
use donegate_tree::{Change, Tree};
use serde_json::{Value, json};

use super::record::{Goal, GoalStatus};
use super::store::Evaluation;
use super::ticket::progress::Progress;
use super::{GoalSnapshot, Goals};

/// The state of a goal, as `donegate goal show` prints it.
#[derive(Clone, Debug)]
pub struct Summary {
    /// The goal, its frozen configuration and its submission.
    pub case: GoalSnapshot,
    /// The proof, or else the latest evaluation with the current configuration and submission.
    pub evaluation: Option<Evaluation>,
    /// Whether the tree differs from the one in `evaluation`, if that has one.
    pub tree_changed: Option<bool>,
    /// The changed files, if the file list of `evaluation` is still stored.
    pub(crate) changes: Vec<Change>,
    /// The progress of the loop that drives the goal.
    pub(crate) ticket: Option<Progress>,
}

impl Goals {
    /// Loads the evaluation of `case`, and compares its tree with the workspace.
    pub fn summarize(&self, case: GoalSnapshot) -> Result<Summary> {
        let GoalSnapshot { goal, terms, .. } = &case;
        let evaluation =
            goal.proof.or(goal.evaluation).map(|id| self.load_evaluation(id)).transpose()?;
        let evaluation = evaluation.filter(|evaluation| {
            (evaluation.terms, evaluation.submission) == (goal.terms, goal.submission)
        });
        let mut tree_changed = None;
        let mut changes = Vec::new();
        if let Some(evaluated) = evaluation.as_ref().and_then(|evaluation| evaluation.tree.as_ref())
        {
            // An unreadable tree counts as changed.
            let current = scan_workspace(&terms.gate, &goal.workspace, &self.state).ok();
            let changed =
                current.as_ref().is_none_or(|current| current.compute_digest() != *evaluated);
            if changed
                && let Some((current, evaluated)) = current.zip(Tree::load(&self.state, evaluated))
            {
                changes = current.list_changes_since(&evaluated);
            }
            tree_changed = Some(changed);
        }
        Ok(Summary {
            ticket: super::ticket::progress::load_progress(self, &goal.id)?,
            case,
            evaluation,
            tree_changed,
            changes,
        })
    }
}

impl Summary {
    /// Returns the report of `evaluation`.
    pub fn report(&self) -> Option<&Report> {
        self.evaluation.as_ref().map(|evaluation| &evaluation.report)
    }

    /// Returns `complete` only if the goal's status is `Complete`.
    pub fn verdict(&self) -> Verdict {
        match self.report().map(|report| report.verdict) {
            _ if self.case.goal.status == GoalStatus::Complete => Verdict::Complete,
            Some(Verdict::Error) => Verdict::Error,
            _ => Verdict::Incomplete,
        }
    }

    /// The promises about the output, with their results if they have been measured.
    pub(crate) fn promises(&self) -> Vec<OutputRequirement> {
        let measured = self
            .report()
            .map(|report| report.promises.clone())
            .filter(|promises| !promises.is_empty());
        measured.unwrap_or_else(|| submission::list_requirements(&self.case.terms.gate))
    }

    /// Returns the document that `donegate goal show --json` prints.
    pub fn to_json(&self) -> Value {
        let GoalSnapshot { goal, terms, submission } = &self.case;
        let blank = || json!({"version": report::VERSION, "verified": false, "checks": [], "owed": [], "violations": []});
        let mut document = self.report().map_or_else(blank, |report| json!(report));
        document["verdict"] = json!(self.verdict());
        document["promises"] = json!(self.promises());
        document["goal"] = goal.to_json();
        if let Some(ticket) = &self.ticket {
            document["ticket"] = json!(ticket);
        }
        document["criteria"] = json!(terms.gate.criteria());
        document["capabilities"] = json!(terms.capabilities);
        document["protected"] = json!(terms.protection.describe(&terms.gate));
        document["baseline"] =
            terms.baseline.iter().map(|(id, tests)| (id, json!(tests.counts))).collect();
        document["tree"] =
            json!(self.evaluation.as_ref().and_then(|evaluation| evaluation.tree.as_ref()));
        document["tree_changed"] = json!(self.tree_changed);
        document["changed_files"] = self
            .changes
            .iter()
            .map(|change| json!({"path": change.path.to_string_lossy(), "how": change.kind}))
            .collect();
        document["output_pruned"] =
            json!(self.evaluation.as_ref().is_some_and(|evaluation| evaluation.pruned));
        if criteria::requires_submission(terms.gate.criteria()) {
            document["input_cid"] = json!(submission::get_input_cid(&terms.gate));
            document["submission"] = json!(submission.as_ref().map(|one| json!({"output_cid": one.cid(), "final": goal.submission_is_final, "output": one.value()})));
        }
        document
    }
}

impl Goal {
    /// The `goal` object of every command's JSON.
    pub fn to_json(&self) -> Value {
        json!({
            "id": self.id,
            "status": self.status,
            "reason": self.reason,
            "objective": self.objective,
            "workspace": self.workspace,
            "session": self.session,
            "origin": self.origin,
            "created": super::ledger::format_timestamp(self.created),
            "budget": self.budget,
            "turns_used": self.turns_used,
            "time_used_ms": self.time_used().as_millis() as u64,
        })
    }
}
