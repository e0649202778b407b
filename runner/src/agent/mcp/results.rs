//! Goals and reports as a tool returns them.

use donegate_core::report::{CheckReport, Report, Status};
use donegate_core::rules::submission;
use donegate_core::support::text::pluralize;
use serde_json::{Value, json};

use super::catalog::get_submit_tool_name;
use crate::goal::{Goal, GoalSnapshot, GoalStatus};
use crate::render::excerpt::extract_excerpt;
use crate::render::terminal::format_duration;

/// Harnesses truncate a result at 25,000 tokens or 50,000 characters.
const MAX_OUTPUT_BYTES: usize = 32_000;

/// The goal, in the field names of Kimi Code's snapshot.
pub fn format_goal(goal: &Goal, case: &GoalSnapshot, token_budget: Option<u64>) -> Value {
    let used_ms = goal.time_used().as_millis() as u64;
    let turns = goal.budget.turns;
    let time_ms = goal.budget.time.map(|time| time.0.as_millis() as u64);
    let remaining_turns = turns.map(|turns| turns.saturating_sub(goal.turns_used));
    let remaining_ms = time_ms.map(|time| time.saturating_sub(used_ms));
    let gate = &case.terms.gate;
    let criteria = json!(gate.criteria());
    let mut checks = criteria.get("check").cloned();
    for (rendered, check) in
        checks.iter_mut().filter_map(Value::as_array_mut).flatten().zip(&gate.criteria().checks)
    {
        rendered["expect_exit"] = json!(check.expect_exit);
    }
    let mut snapshot = json!({
        "objective": goal.objective,
        "status": goal.status,
        "setBy": goal.origin,
        "turnsUsed": goal.turns_used,
        "tokensUsed": null,
        "wallClockMs": used_ms,
        "budget": {
            "tokenBudget": token_budget,
            "turnBudget": turns,
            "wallClockBudgetMs": time_ms,
            "remainingTokens": null,
            "remainingTurns": remaining_turns,
            "remainingWallClockMs": remaining_ms,
            "tokenBudgetReached": false,
            "turnBudgetReached": remaining_turns == Some(0),
            "wallClockBudgetReached": remaining_ms == Some(0),
            "overBudget": remaining_turns == Some(0) || remaining_ms == Some(0),
        },
    });
    let submission = get_submit_tool_name(gate).map(|tool| json!({"tool": tool, "inputCid": submission::get_input_cid(gate), "promises": submission::list_requirements(gate)}));
    let protected: Vec<_> = gate.criteria().list_protect_lists().flatten().collect();
    let optional = [
        ("completionCriterion", checks.or(criteria.get("criterion").cloned())),
        ("terminalReason", goal.reason.clone().map(Value::from)),
        ("outputs", criteria.get("outputs").cloned()),
        ("protect", (!protected.is_empty()).then(|| json!(protected))),
        ("restore", criteria.get("restore").cloned()),
        ("requireResult", criteria.get("require_result").cloned()),
        ("submission", submission),
    ];
    for (name, value) in optional.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        snapshot[name] = value;
    }
    snapshot
}

/// The verdict, with each check's raw output up to `MAX_OUTPUT_BYTES` in total. Failures have priority.
pub fn format_verdict(report: &Report) -> Value {
    let mut streams: Vec<_> = report
        .checks
        .iter()
        .flat_map(|check| [(check, &check.stdout), (check, &check.stderr)])
        .enumerate()
        .collect();
    streams.sort_by_key(|(_, (check, text))| (check.status == Status::Pass, text.len()));
    let failing_count =
        streams.iter().filter(|(_, (check, _))| check.status != Status::Pass).count();
    let mut rendered = vec![String::new(); streams.len()];
    let mut remaining_bytes = MAX_OUTPUT_BYTES;
    for (rank, (index, (_, text))) in streams.iter().enumerate() {
        let share = remaining_bytes
            / (if rank < failing_count { failing_count } else { streams.len() } - rank);
        rendered[*index] =
            if text.len() <= share { (*text).clone() } else { extract_excerpt(text, share) };
        remaining_bytes = remaining_bytes.saturating_sub(rendered[*index].len());
    }
    let checks: Vec<_> = report
        .checks
        .iter()
        .zip(rendered.chunks(2))
        .map(|(check, streams)| format_check(check, &streams[0], &streams[1]))
        .collect();
    json!({"verdict": report.verdict, "verified": report.verified, "owed": report.owed, "checks": checks})
}

fn format_check(check: &CheckReport, stdout: &str, stderr: &str) -> Value {
    json!({
        "id": check.id,
        "command": check.command,
        "required": check.required,
        "status": check.status,
        "exit_code": check.exit_code,
        "reason": check.reason,
        "stdout": stdout,
        "stderr": stderr,
        "truncated": check.truncated || stdout != check.stdout || stderr != check.stderr,
        "findings": check.findings.iter().take(50).collect::<Vec<_>>(),
        "denied": check.get_certain_denial().map(|denied| &denied.what),
    })
}

pub fn format_completion_summary(goal: &Goal, report: &Report) -> String {
    if goal.status != GoalStatus::Complete {
        return "The checks pass. Finish now: the loop that started you completes the goal."
            .to_owned();
    }
    let verification = if report.verified {
        "verified by its checks"
    } else {
        "as you reported, with nothing verified"
    };
    let turns = pluralize(goal.turns_used as usize, "turn");
    let time = format_duration(goal.time_used().as_secs_f64() * 1000.0);
    format!(
        "The goal is complete, {verification}, after {turns} and {time}. Tell the user what was done."
    )
}
