//! Records what an agent has set on a goal, to distinguish it from what a user has set.

use std::time::Duration;

use donegate_core::support::error::{Error, Result};
use donegate_core::support::time_limit::{MAX_DURATION, TimeLimit};
use serde::{Deserialize, Serialize};

use crate::goal::{Budget, Goal, Goals, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BudgetUnit {
    Turns,
    Tokens,
    Milliseconds,
    Seconds,
    Minutes,
    Hours,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Authorship {
    /// `Goal::terms` when the agent created the goal. A user's amendment changes that id.
    terms: Option<i64>,
    /// The limits that the agent last set. Any other value was set by a user.
    #[serde(rename = "own")]
    agent_budget: Budget,
    /// A user's limits, which the agent has since lowered.
    #[serde(rename = "ceiling")]
    user_budget: Budget,
    /// Reported but not enforced: donegate does not see the model's tokens.
    pub tokens: Option<u64>,
}

impl Authorship {
    pub fn load(goals: &Goals, goal: &Goal) -> Result<Self> {
        let mut authorship: Self = goals.ledger().read_note(&format_key(goal))?.unwrap_or_default();
        if goal.budget.turns != authorship.agent_budget.turns {
            authorship.user_budget.turns = goal.budget.turns;
        }
        if goal.budget.time != authorship.agent_budget.time {
            authorship.user_budget.time = goal.budget.time;
        }
        Ok(authorship)
    }

    pub fn record_creation(goals: &Goals, goal: &Goal) -> Result<()> {
        Self { terms: Some(goal.terms), ..Self::default() }.save(goals, goal)
    }

    /// Whether the agent created the goal, and no user has changed it since.
    pub fn is_owned_by_agent(&self, goal: &Goal) -> bool {
        goal.origin == Origin::Agent
            && self.terms == Some(goal.terms)
            && self.user_budget == Budget::default()
    }

    /// Sets one limit, unless `value` exceeds a user's limit.
    pub fn set_limit(
        mut self,
        goals: &Goals,
        goal: &Goal,
        value: f64,
        unit: BudgetUnit,
    ) -> Result<Goal> {
        if value <= 0.0 {
            return Err(Error::invalid("value: must be above 0"));
        }
        let count = (value.round() as u64).max(1);
        let time = |seconds: f64| match (value * seconds).min(MAX_DURATION.as_secs_f64()) {
            length @ 1.0.. => {
                Ok(Budget { turns: None, time: Some(TimeLimit(Duration::from_secs_f64(length))) })
            }
            _ => Err(Error::invalid("value: a time must be at least 1 second")),
        };
        let requested = match unit {
            BudgetUnit::Turns => Budget { turns: Some(count), time: None },
            BudgetUnit::Tokens => {
                self.tokens = Some(count);
                Budget::default()
            }
            BudgetUnit::Milliseconds => time(0.001)?,
            BudgetUnit::Seconds => time(1.0)?,
            BudgetUnit::Minutes => time(60.0)?,
            BudgetUnit::Hours => time(3600.0)?,
        };
        let over_turns = self
            .user_budget
            .turns
            .filter(|&limit| requested.turns > Some(limit))
            .map(|limit| format!("{limit} turns"));
        let over_time = self
            .user_budget
            .time
            .filter(|&limit| requested.time > Some(limit))
            .map(|limit| limit.to_string());
        if let Some(limit) = over_turns.or(over_time) {
            return Err(Error::refused(format!(
                "a person set this budget to {limit}, and only a person can raise it"
            )));
        }
        self.agent_budget = Budget {
            turns: requested.turns.or(self.agent_budget.turns),
            time: requested.time.or(self.agent_budget.time),
        };
        // `user_budget` is saved first, so that a crash between the two writes cannot lose it.
        self.save(goals, goal)?;
        goals.set_budget(&goal.id, requested)
    }

    fn save(self, goals: &Goals, goal: &Goal) -> Result<()> {
        goals.ledger().update_note(&format_key(goal), |note| *note = Some(self))
    }
}

fn format_key(goal: &Goal) -> String {
    format!("authorship {}", goal.id)
}

#[test]
fn released_authorship_round_trips() {
    crate::golden::assert_rows_round_trip::<Authorship>(
        "SELECT value FROM notes WHERE key LIKE 'authorship %'",
    );
}
