use Event::{GoalBlocked, GoalComplete, Stop, TaskComplete};

use super::*;

const PLAN_STOP: Event = Event::DeferredStop(Deferral::PlanMode);

fn build_stop(tree_digest: &str, output_digest: &str) -> FailedStop {
    FailedStop {
        session: Some("session".into()),
        registration: "first".into(),
        time: 1000,
        tree_digest: Some(tree_digest.into()),
        output_digest: output_digest.into(),
    }
}

fn build_goal(status: GoalStatus) -> GoalState {
    GoalState {
        status,
        origin: Origin::Person,
        is_measurable: true,
        gates_tasks: true,
        config_id: 1,
        is_block_unreported: false,
        proof_digest: None,
    }
}

fn build_evaluation(status: GoalStatus, verdict: Verdict) -> EvaluationState {
    let stop = StopState {
        stop: build_stop("a", "x"),
        has_denial: false,
        max_refusals: 2,
        exhausted_budget: None,
    };
    EvaluationState { origin: Origin::Person, status, verdict, blame: BlameState::default(), stop }
}

#[test]
fn gate_action_depends_on_status_changes_and_event() {
    use GateAction::{Allow, HandleGoal, ReopenGoal, ReportDisabled};
    let defer = GateAction::ReportDeferral(Deferral::PlanMode);
    let without_tasks = GoalState { gates_tasks: false, ..build_goal(Active) };
    let unreported = GoalState { is_block_unreported: true, ..build_goal(Blocked) };
    let reopen = [ReopenGoal, ReopenGoal, ReopenGoal, ReopenGoal, defer];
    let events = [Stop, TaskComplete, GoalComplete, GoalBlocked, PLAN_STOP];
    for (goal, [is_nearest, is_changed, is_proven], expected) in [
        (
            build_goal(Active),
            [false, true, false],
            [HandleGoal, HandleGoal, HandleGoal, HandleGoal, defer],
        ),
        (without_tasks, [true, true, false], [HandleGoal, Allow, HandleGoal, HandleGoal, defer]),
        (build_goal(Active), [true, false, false], [Allow, Allow, HandleGoal, HandleGoal, Allow]),
        (build_goal(Active), [false, false, false], [Allow; 5]),
        (build_goal(Complete), [true, true, true], [Allow, Allow, Allow, ReopenGoal, Allow]),
        (build_goal(Complete), [true, true, false], reopen),
        (build_goal(Blocked), [true, true, false], reopen),
        (build_goal(Blocked), [true, false, false], [Allow, Allow, ReopenGoal, ReopenGoal, Allow]),
        (unreported, [true, false, false], [HandleGoal; 5]),
        (build_goal(Paused), [true, true, false], [ReportDisabled; 5]),
        (build_goal(Cancelled), [true, false, false], [ReportDisabled; 5]),
    ] {
        let gate = GateState { goal: &goal, is_nearest, is_changed, is_proven };
        assert_eq!(events.map(|event| decide_gate_action(gate, event)), expected, "{gate:?}");
    }
}

#[test]
fn goal_action_depends_on_status_criteria_and_event() {
    use GoalAction::{Allow, Block, CountTurn, Evaluate, ResumeAndEvaluate};
    let inactive = [Allow, Allow, ResumeAndEvaluate, Block, Allow];
    let events = [Stop, TaskComplete, GoalComplete, GoalBlocked, PLAN_STOP];
    for (goal, expected) in [
        (build_goal(Active), [Evaluate, Evaluate, Evaluate, Block, Allow]),
        (
            GoalState { gates_tasks: false, ..build_goal(Active) },
            [Evaluate, Allow, Evaluate, Block, Allow],
        ),
        (
            GoalState { is_measurable: false, ..build_goal(Active) },
            [CountTurn, Allow, Evaluate, Block, Allow],
        ),
        (build_goal(Paused), inactive),
        (build_goal(Blocked), inactive),
        (build_goal(Complete), inactive),
        (build_goal(Cancelled), inactive),
    ] {
        assert_eq!(events.map(|event| decide_goal_action(&goal, event)), expected, "{goal:?}");
    }
}

#[test]
fn outcome_accepts_only_a_complete_verdict() {
    let refuse = |advice| Outcome::Refuse { advice, is_repeat: false };
    let [stop, task, completion] =
        [Advice::Stop { refusal_count: 1 }, Advice::Task, Advice::Completion].map(refuse);
    let error = Outcome::GiveUp(GiveUpReason::EvaluationError);
    for (status, verdict, expected) in [
        (Complete, Verdict::Complete, [&Outcome::Accept; 3]),
        (Active, Verdict::Complete, [&Outcome::Accept; 3]),
        (Active, Verdict::Error, [&error; 3]),
        (Active, Verdict::Incomplete, [&stop, &task, &completion]),
        (Paused, Verdict::Incomplete, [&Outcome::ReportStatus, &task, &completion]),
        (Blocked, Verdict::Incomplete, [&Outcome::ReportStatus, &task, &completion]),
    ] {
        let outcomes = [Stop, TaskComplete, GoalComplete].map(|event| {
            decide_outcome(
                &mut RefusalCounters::default(),
                build_evaluation(status, verdict),
                event,
            )
        });
        assert_eq!(outcomes.each_ref(), expected, "{status:?} {verdict:?}");
    }
}

#[test]
fn failed_tasks_are_refused_up_to_the_limit_without_counting_stops() {
    let mut counters = RefusalCounters::default();
    let outcomes = [(); 3].map(|()| record_failed_task(&mut counters, 2));
    let refusal = Outcome::Refuse { advice: Advice::Task, is_repeat: false };
    assert_eq!(outcomes, [refusal.clone(), refusal, Outcome::GiveUp(GiveUpReason::TaskLimit)]);
    assert_eq!(counters, RefusalCounters { task_count: 3, ..RefusalCounters::default() });
}

#[test]
fn failed_stops_are_refused_until_a_limit_is_reached() {
    use GiveUpReason::*;
    use Outcome::GiveUp;
    let fail = |tree_digest, output_digest| StopState {
        stop: build_stop(tree_digest, output_digest),
        has_denial: false,
        max_refusals: 3,
        exhausted_budget: None,
    };
    let deny = |tree_digest| StopState { has_denial: true, ..fail(tree_digest, "x") };
    let refuse = |refusal_count, is_repeat| Outcome::Refuse {
        advice: Advice::Stop { refusal_count },
        is_repeat,
    };
    let mut other_session = fail("a", "x");
    other_session.stop.session = None;
    let exhausted = StopState { exhausted_budget: Some("2 turns".into()), ..deny("b") };
    // A sequence of stops, and the expected action at the last. Every earlier stop is refused.
    for (stops, expected) in [
        (vec![fail("a", "x")], refuse(1, false)),
        (vec![fail("a", "x"); 2], refuse(2, true)),
        (vec![fail("a", "x"); 3], GiveUp(NoProgress)),
        (vec![fail("a", "x"), fail("a", "x"), fail("b", "x")], refuse(3, false)),
        (vec![fail("a", "x"), fail("a", "x"), fail("a", "y")], refuse(3, false)),
        (vec![fail("a", "x"), fail("a", "x"), other_session], refuse(3, false)),
        (["a", "b", "c", "d"].map(|tree| fail(tree, "x")).into(), GiveUp(RefusalLimit(3))),
        (vec![StopState { max_refusals: 0, ..fail("a", "x") }], GiveUp(RefusalLimit(0))),
        (vec![deny("a"), fail("b", "x"), deny("c")], GiveUp(SandboxDenial)),
        (vec![deny("a"), exhausted], GiveUp(BudgetExhausted("2 turns".into()))),
    ] {
        let mut counters = RefusalCounters::default();
        let mut actions: Vec<_> =
            stops.iter().map(|stop| record_failed_stop(&mut counters, stop.clone())).collect();
        assert_eq!(actions.pop(), Some(expected), "{stops:?}");
        assert!(!actions.iter().any(|action| matches!(action, GiveUp(_))), "{stops:?}");
    }
}

#[test]
fn max_refusals_is_capped_by_the_harness_limit() {
    for (configured, expected) in [(None, 5), (Some(2), 2), (Some(50), 8)] {
        assert_eq!(resolve_max_refusals(configured, 8), expected, "{configured:?}");
    }
}

#[test]
fn turn_is_counted_only_at_a_stop_of_an_explicit_goal_outside_a_loop() {
    for (origin, is_driven_by_loop, event, expected) in [
        (Origin::Person, false, Stop, true),
        (Origin::Agent, false, Stop, true),
        (Origin::SessionGate, false, Stop, false),
        (Origin::Person, true, Stop, false),
        (Origin::Person, false, TaskComplete, false),
    ] {
        let actual = should_count_turn(origin, is_driven_by_loop, event);
        assert_eq!(actual, expected, "{origin:?} {is_driven_by_loop} {event:?}");
    }
}

#[test]
fn block_is_unreported_until_its_time_is_stored() {
    for (status, reported_block_time, expected) in [
        (Blocked, None, true),
        (Blocked, Some(1), true),
        (Blocked, Some(2), false),
        (Paused, None, false),
    ] {
        let counters = RefusalCounters { reported_block_time, ..RefusalCounters::default() };
        assert_eq!(is_block_unreported(&counters, status, 2), expected, "{status:?} {counters:?}");
    }
}

#[test]
fn duplicate_is_a_recent_stop_of_the_same_session_from_another_registration() {
    let counters =
        RefusalCounters { last_stop: Some(build_stop("a", "x")), ..RefusalCounters::default() };
    for case @ (event, session, registration, time, expected) in [
        (Stop, "session", "second", 1000, Some("a")),
        (Stop, "session", "second", 30_999, Some("a")),
        (Stop, "session", "second", 31_000, None),
        (Stop, "session", "second", 999, None),
        (Stop, "session", "first", 1000, None),
        (Stop, "other", "second", 1000, None),
        (GoalComplete, "session", "second", 1000, None),
    ] {
        let actual = find_duplicate_digest(&counters, event, Some(session), registration, time);
        assert_eq!(actual, expected, "{case:?}");
    }
}
