//! The receipt of a completed goal, built from the proof in the ledger.

use donegate_core::support::error::{Error, Result};

use super::record::Goal;
use super::{Goals, store};
use crate::receipt::{GoalRecord, Statement};

impl Goals {
    pub(crate) fn build_statement(&self, goal: &Goal, with_output: bool) -> Result<Statement> {
        let no_receipt = |reason: &str| Error::refused(format!("there is no receipt, as {reason}"));
        let proof = goal
            .proof
            .ok_or_else(|| no_receipt(&format!("goal {} is {}", goal.id, goal.status)))?;
        let proof = self.load_evaluation(proof)?;
        if with_output && proof.pruned {
            return Err(no_receipt("the output has been pruned; omit --receipt-output"));
        }
        let db = self.ledger.db();
        let submission = proof.submission.map(|id| store::load_submission(db, id)).transpose()?;
        let subject = GoalRecord {
            id: goal.id.clone(),
            objective: goal.objective.clone(),
            output_cid: submission.map(|submission| submission.cid().to_string()),
        };
        let gate = store::load_config(db, proof.terms)?.gate;
        Statement::new(&gate, &proof.report, proof.tree.as_deref(), Some(subject), with_output)
    }
}
