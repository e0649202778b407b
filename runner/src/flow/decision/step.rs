//! Decides whether a ticket may run, and whether it gets another attempt.

use std::time::{Duration, SystemTime};

use crate::flow::machine::{CANCELLED, Poll};
use crate::flow::status::Outcome;
use crate::goal::{GoalStatus, Position};

#[derive(Clone, Copy, Debug)]
pub struct StepInput<'a> {
    pub goal_status: GoalStatus,
    pub state: &'a str,
    pub is_final: bool,
    pub is_gating: bool,
    pub is_interrupted: bool,
    pub has_reached_move_limit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    GoalClosed(Outcome),
    GoalInactive,
    Interrupted,
    Gating,
    /// The states file was edited to make the state of an open goal final.
    StateMadeFinal,
    MoveLimit,
}

pub fn find_stop_reason(input: StepInput) -> Option<StopReason> {
    Some(match input.goal_status {
        GoalStatus::Complete => StopReason::GoalClosed(Outcome::Complete),
        // A failure edge into a final state also cancels the goal.
        GoalStatus::Cancelled if input.is_final && input.state != CANCELLED => {
            StopReason::GoalClosed(Outcome::Failed)
        }
        GoalStatus::Cancelled => StopReason::GoalClosed(Outcome::Cancelled),
        GoalStatus::Paused | GoalStatus::Blocked => StopReason::GoalInactive,
        GoalStatus::Active if input.is_interrupted => StopReason::Interrupted,
        GoalStatus::Active if input.is_gating => StopReason::Gating,
        GoalStatus::Active if input.is_final => StopReason::StateMadeFinal,
        GoalStatus::Active if input.has_reached_move_limit => StopReason::MoveLimit,
        GoalStatus::Active => return None,
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptAction {
    Spawn { attempt_limit: u32 },
    Sleep(Duration),
    Exhausted { attempt_limit: u32 },
}

/// Returns the action for a ticket that stays in its state.
pub fn decide_attempt(position: &Position, poll: Option<Poll>, now: SystemTime) -> AttemptAction {
    let visit = &position.visit;
    let attempt_limit =
        visit.get_attempt_limit().or(poll.map(|poll| poll.max_attempts.get())).unwrap_or_default();
    if visit.used_attempts >= attempt_limit {
        return AttemptAction::Exhausted { attempt_limit };
    }
    poll.zip(visit.rejected_at)
        .and_then(|(poll, rejected_at)| {
            poll.interval.0.checked_sub(now.duration_since(rejected_at).unwrap_or_default())
        })
        .map_or(AttemptAction::Spawn { attempt_limit }, AttemptAction::Sleep)
}

#[cfg(test)]
mod tests {
    use donegate_core::support::time_limit::TimeLimit;

    use super::*;

    #[test]
    fn find_stop_reason_returns_the_reason_with_the_highest_priority() {
        use StopReason::{
            Gating, GoalClosed, GoalInactive, Interrupted, MoveLimit, StateMadeFinal,
        };
        let active = StepInput {
            goal_status: GoalStatus::Active,
            state: "work",
            is_final: false,
            is_gating: false,
            is_interrupted: false,
            has_reached_move_limit: false,
        };
        let at_limit = StepInput { has_reached_move_limit: true, ..active };
        let gating = StepInput { is_gating: true, ..at_limit };
        let interrupted = StepInput { is_interrupted: true, ..gating };
        let complete = StepInput { goal_status: GoalStatus::Complete, ..interrupted };
        let cancelled = StepInput { goal_status: GoalStatus::Cancelled, ..active };
        let failed = StepInput { is_final: true, ..cancelled };
        assert_eq!(find_stop_reason(active), None);
        for (input, expected) in [
            (at_limit, MoveLimit),
            (StepInput { is_final: true, ..at_limit }, StateMadeFinal),
            (gating, Gating),
            (interrupted, Interrupted),
            (StepInput { goal_status: GoalStatus::Paused, ..interrupted }, GoalInactive),
            (StepInput { goal_status: GoalStatus::Blocked, ..active }, GoalInactive),
            (complete, GoalClosed(Outcome::Complete)),
            (cancelled, GoalClosed(Outcome::Cancelled)),
            (failed, GoalClosed(Outcome::Failed)),
            (StepInput { state: CANCELLED, ..failed }, GoalClosed(Outcome::Cancelled)),
        ] {
            assert_eq!(find_stop_reason(input), Some(expected), "{input:?}");
        }
    }

    #[test]
    fn decide_attempt_applies_the_attempt_limit_before_the_poll_interval() {
        use AttemptAction::{Exhausted, Sleep, Spawn};
        let to_time = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let interval = TimeLimit(Duration::from_secs(10));
        let poll = Some(Poll {
            interval,
            max_attempts: 3.try_into().unwrap(),
            _waiting_on: Default::default(),
        });
        for (budget, granted, used, poll, rejected_at, expected) in [
            (Some(2), 0, 1, None, Some(100), Spawn { attempt_limit: 2 }),
            (Some(2), 0, 2, None, Some(100), Exhausted { attempt_limit: 2 }),
            (Some(2), 1, 2, None, Some(100), Spawn { attempt_limit: 3 }),
            (Some(1), 0, 5, None, None, Exhausted { attempt_limit: 1 }),
            (Some(u32::MAX), 1, 0, None, None, Spawn { attempt_limit: u32::MAX }),
            (None, 0, 0, poll, None, Spawn { attempt_limit: 3 }),
            (None, 0, 1, poll, Some(96), Sleep(Duration::from_secs(6))),
            (None, 0, 1, poll, Some(89), Spawn { attempt_limit: 3 }),
            // The system clock was set back.
            (None, 0, 1, poll, Some(500), Sleep(interval.0)),
            (None, 0, 3, poll, Some(100), Exhausted { attempt_limit: 3 }),
        ] {
            let mut position = Position::new("work", 1);
            let visit = &mut position.visit;
            visit.budget = budget;
            visit.granted = granted;
            visit.used_attempts = used;
            visit.rejected_at = rejected_at.map(to_time);
            assert_eq!(decide_attempt(&position, poll, to_time(100)), expected, "{position:?}");
        }
    }
}
