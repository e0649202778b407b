//! Submission of a goal's structured output.

use donegate_core::criteria;
use donegate_core::evaluate::Request;
use donegate_core::rules::submission::{self, ExecutorMetadata, Submission};
use donegate_core::support::error::{Error, Result};
use serde_json::json;

use super::record::Goal;
use super::record::GoalStatus::Active;
use super::{GoalSnapshot, Goals, store};

/// The result of [`Goals::submit`].
#[derive(Clone, Debug)]
pub enum Submitted {
    /// It is stored, and final until a completion is refused.
    Accepted {
        /// The updated goal.
        goal: Box<Goal>,
        /// The stored output.
        submission: Submission,
        /// The violated promises, for which completion will be refused.
        owed: Vec<String>,
    },
    /// The validation errors. The output may be submitted again.
    Invalid(Vec<String>),
}

impl Goals {
    /// Submits the JSON document `payload`. After a valid submission, another is an error until a
    /// completion is refused.
    pub fn submit(
        &mut self,
        case: &GoalSnapshot,
        payload: &[u8],
        executor: ExecutorMetadata,
        request: Request,
    ) -> Result<Submitted> {
        let GoalSnapshot { goal: snapshot, terms, .. } = case;
        if !criteria::requires_submission(terms.gate.criteria()) {
            return Err(Error::invalid(format!(
                "goal {} takes no submission: its criteria have no `output_schema`",
                snapshot.id
            )));
        }
        require_submittable(snapshot)?;
        self.ledger.require_writable()?;
        let executor = ExecutorMetadata { duration: snapshot.time_used(), ..executor };
        let accepted = self.evaluator.with_json_guest(&case.bind_request(request), |guest| {
            Ok(submission::validate_submission(&terms.gate, payload, &executor, guest)?.map(
                |submission| {
                    let mut violations = Vec::new();
                    submission::measure_requirements(
                        &terms.gate,
                        Some(&submission),
                        &[],
                        guest,
                        &mut violations,
                    );
                    (submission, violations.iter().map(ToString::to_string).collect::<Vec<_>>())
                },
            ))
        })?;
        let (goal, ()) = self.change(&snapshot.id, |db, goal| {
            require_submittable(goal)?;
            if goal.terms != snapshot.terms {
                return Err(Error::refused(format!(
                    "goal {} was amended meanwhile; submit again",
                    goal.id
                )));
            }
            match &accepted {
                Ok((submission, _)) => {
                    let id = store::append_event(
                        db,
                        &goal.id,
                        "submitted",
                        json!({"output_cid": submission.cid()}),
                    )?;
                    goal.submission = Some(id);
                    goal.submission_is_final = true;
                    store::add_submission(db, id, submission)
                }
                Err(problems) => store::append_event(
                    db,
                    &goal.id,
                    "invalid_submission",
                    json!({"problems": problems}),
                )
                .map(drop),
            }
        })?;
        Ok(match accepted {
            Ok((submission, violations)) => {
                Submitted::Accepted { goal: goal.into(), submission, owed: violations }
            }
            Err(problems) => Submitted::Invalid(problems),
        })
    }
}

fn require_submittable(goal: &Goal) -> Result<()> {
    goal.require_status(&[Active], "submit to")?;
    if goal.submission_is_final {
        return Err(Error::refused(format!(
            "goal {} already has its submission, which is final [already_submitted]; \
             request completion, and only if that is refused submit another",
            goal.id
        )));
    }
    Ok(())
}
