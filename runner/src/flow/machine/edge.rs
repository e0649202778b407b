//! Transitions, and their selection by a worker's exit.

use donegate_core::evaluate::WorkerExit;
use donegate_core::support::error::{Error, Result};
use donegate_core::support::time_limit::TimeLimit;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::condition::{Condition, Operand};
use super::{CANCELLED, Machine, Profile};
use crate::goal::Position;

/// The `from` of a transition that leaves every state that is not final.
pub const ANY_STATE: &str = "*";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a transition: a table with `from` and `to`")]
pub struct Edge {
    pub from: String,
    pub to: String,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    pub exit_code: Option<ExitCodes>,
    pub condition: Option<Condition>,
    pub timeout: Option<TimeLimit>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub enum ExitCodes {
    Exact(Vec<u8>),
    Nonzero,
}

impl TryFrom<Value> for ExitCodes {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if value.as_str().is_some_and(|word| word.eq_ignore_ascii_case("nonzero")) {
            return Ok(Self::Nonzero);
        }
        u8::deserialize(&value)
            .map(|code| vec![code])
            .or_else(|_| Vec::deserialize(&value))
            .ok()
            .filter(|codes| !codes.is_empty())
            .map(Self::Exact)
            .ok_or_else(|| {
                format!("expected a number from 0 to 255, a list of them or `nonzero`, not {value}")
            })
    }
}

/// How specifically an edge matches an exit. Earlier variants have priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Specificity {
    Exact,
    Loose,
}

impl Edge {
    fn match_exit(&self, exit: WorkerExit) -> Option<Specificity> {
        match (exit, &self.exit_code) {
            (WorkerExit::TimedOut(_), _) => self.timeout.map(|_| Specificity::Exact),
            (WorkerExit::Exited(code), Some(ExitCodes::Exact(codes))) => {
                codes.contains(&code).then_some(Specificity::Exact)
            }
            (WorkerExit::Exited(1..), Some(ExitCodes::Nonzero)) => Some(Specificity::Loose),
            (WorkerExit::Exited(0), None) if self.timeout.is_none() => Some(Specificity::Loose),
            _ => None,
        }
    }

    /// Whether it names neither an exit code nor a timeout.
    fn is_plain(&self) -> bool {
        self.exit_code.is_none() && self.timeout.is_none()
    }

    pub fn get_operands(&self) -> &[Operand] {
        self.condition.as_ref().map_or(&[], Condition::get_operands)
    }

    fn counts_polls(&self) -> bool {
        self.get_operands().contains(&Operand::PollAttempts)
    }

    /// Whether the edge is for successful work, not for failure or cancellation.
    pub fn is_for_success(&self) -> bool {
        let is_poll_exhaustion = self.is_plain() && self.counts_polls();
        self.match_exit(WorkerExit::SUCCESS).is_some()
            && !is_poll_exhaustion
            && self.to != CANCELLED
    }
}

/// The transition that an exit selects.
#[derive(Clone, Copy, Debug)]
pub enum Route<'a> {
    /// Taken if the state's completion condition is met.
    Success(&'a Edge),
    /// The edge lists the exit code. A result is required if the target is final.
    ExplicitExit(&'a Edge),
    /// Taken without an evaluation.
    Failure(&'a Edge),
    /// A poll's self-loop.
    Repoll,
    /// The edge matches, but its target has reached its `visits` limit.
    VisitsExhausted(&'a Edge),
    NoMatch,
}

/// Selects among the outgoing edges of one ticket's current state.
pub struct Router<'a, 'ticket> {
    pub machine: &'a Machine,
    pub profile: &'a Profile,
    pub position: &'ticket Position,
    pub metadata: &'ticket Map<String, Value>,
}

impl<'a> Router<'a, '_> {
    pub fn select_route(&self, exit: WorkerExit) -> Result<Route<'a>> {
        let mut candidates = Vec::new();
        for edge in self.list_automatic_edges() {
            if let Some(specificity) = edge.match_exit(exit)
                && self.evaluate_condition(edge)?
            {
                candidates.push((edge, specificity));
            }
        }
        // `min_by_key` returns the first minimum, so file order breaks ties.
        let best = candidates.into_iter().min_by_key(|(edge, specificity)| {
            (!self.has_visits_left(edge), edge.from == ANY_STATE, *specificity)
        });
        Ok(match best {
            None => Route::NoMatch,
            Some((edge, _)) if !self.has_visits_left(edge) => Route::VisitsExhausted(edge),
            Some((edge, _)) if self.is_poll_loop(edge) => Route::Repoll,
            Some((edge, _)) if exit == WorkerExit::SUCCESS && edge.is_for_success() => {
                Route::Success(edge)
            }
            Some((edge, Specificity::Exact))
                if matches!(exit, WorkerExit::Exited(_)) && !edge.counts_polls() =>
            {
                Route::ExplicitExit(edge)
            }
            Some((edge, _)) => Route::Failure(edge),
        })
    }

    /// Returns the edge that exit code 0 takes if the completion condition is met.
    pub fn find_success_edge(&self) -> Result<Option<&'a Edge>> {
        Ok(match self.select_route(WorkerExit::SUCCESS)? {
            Route::Success(edge) => Some(edge),
            _ => None,
        })
    }

    /// Returns the edge for a poll that has used all its attempts, which is never the success edge.
    pub fn find_exhaustion_edge(&self) -> Result<Option<&'a Edge>> {
        if !self.is_poll_exhausted() {
            return Ok(None);
        }
        let success = self.find_success_edge()?;
        for edge in
            self.list_automatic_edges().filter(|edge| edge.is_plain() && self.has_visits_left(edge))
        {
            if !success.is_some_and(|success| std::ptr::eq(success, edge))
                && self.evaluate_condition(edge)?
            {
                return Ok(Some(edge));
            }
        }
        Ok(None)
    }

    /// Every move that the file lists and the ticket's profile allows.
    pub fn list_allowed_edges(&self) -> impl Iterator<Item = &'a Edge> {
        self.machine
            .list_edges_from(&self.position.state)
            .filter(|edge| self.profile.allowed.contains(&edge.to))
    }

    fn list_automatic_edges(&self) -> impl Iterator<Item = &'a Edge> {
        self.list_allowed_edges().filter(|edge| {
            // Such as `* -> cancelled`, which lets a person end a ticket anywhere.
            let is_manual = edge.from == ANY_STATE
                && edge.is_plain()
                && edge.condition.is_none()
                && self.machine.states[&edge.to].is_final;
            !(is_manual || self.is_poll_loop(edge) && self.is_poll_exhausted())
        })
    }

    fn get_poll_limit(&self) -> Option<u32> {
        self.machine.states[&self.position.state].poll.map(|poll| poll.max_attempts.get())
    }

    fn is_poll_loop(&self, edge: &Edge) -> bool {
        self.get_poll_limit().is_some() && edge.to == self.position.state
    }

    fn is_poll_exhausted(&self) -> bool {
        self.get_poll_limit().is_some_and(|limit| self.position.visit.used_attempts >= limit)
    }

    fn has_visits_left(&self, edge: &Edge) -> bool {
        self.machine.states[&edge.to]
            .visits
            .is_none_or(|limit| self.position.get_entry_count(&edge.to) < limit.get())
    }

    fn evaluate_condition(&self, edge: &Edge) -> Result<bool> {
        let Some(condition) = &edge.condition else {
            return Ok(true);
        };
        let state = &self.position.state;
        let polls = self.get_poll_limit().map(|_| self.position.visit.used_attempts);
        condition.evaluate(|operand| {
            let (count, name) = match operand {
                Operand::Number(number) => return Ok(f64::from(*number)),
                Operand::Metadata(key) => {
                    return self.metadata.get(key).and_then(Value::as_f64).ok_or_else(|| {
                        Error::invalid(format!("a condition out of `{state}` needs the number `{key}` in this ticket's metadata"))
                    });
                }
                Operand::VisitCount => (polls.or(Some(self.position.get_visit_count())), "visits"),
                Operand::Visits => (self.machine.states[state].visits.map(u32::from).or(self.get_poll_limit()), "visits"),
                Operand::PollAttempts => (polls, "poll"),
                Operand::PollMaxAttempts => (self.get_poll_limit(), "poll"),
            };
            count.map(f64::from).ok_or_else(|| Error::invalid(format!("a condition out of `{state}` needs that state to set `{name}`")))
        })
    }
}
