//! The report in the Common Test Report Format: one test per check, test and other violation.

use std::time::{SystemTime, UNIX_EPOCH};

use donegate_core::report::{Report, Status};
use serde_json::{Value, json};

use super::case::TestCase;

/// Uses the current time as `stop`, so call it as soon as the evaluation ends.
pub fn render(report: &Report) -> String {
    let cases = super::case::list_cases(report);
    let count = |expected| cases.iter().filter(|case| get_ctrf_status(case) == expected).count();
    let stop = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let document = json!({
        "reportFormat": "CTRF",
        "specVersion": "0.1.0",
        "results": {
            "tool": {"name": "donegate", "version": env!("CARGO_PKG_VERSION")},
            "summary": {
                "tests": cases.len(),
                "passed": count("passed"),
                "failed": count("failed"),
                "skipped": count("skipped"),
                "pending": 0,
                "other": count("other"),
                "start": stop.saturating_sub(report.duration_ms.round() as u64),
                "stop": stop,
            },
            "tests": cases.iter().map(build_test).collect::<Vec<_>>(),
            "extra": {"verdict": report.verdict, "score": report.score, "verified": report.verified, "sandbox": report.sandbox, "owed": report.owed},
        },
    });
    // A CI runner interprets `##[` as a command if the file is printed in its log.
    format!("{document:#}\n").replace("##[", "#\\u0023[")
}

fn get_ctrf_status(case: &TestCase) -> &'static str {
    match case.status {
        Status::Pass => "passed",
        Status::Skipped => "skipped",
        _ if case.blocks_completion() => "failed",
        _ => "other",
    }
}

fn build_test(case: &TestCase) -> Value {
    let duration = case.check.map_or(0, |check| check.duration_ms.round() as u64);
    let mut test = json!({"name": case.name, "status": get_ctrf_status(case), "rawStatus": case.status, "duration": duration});
    if case.status != Status::Pass {
        test["message"] = case.format_message().into();
    }
    if let Some(parent) = case.parent {
        test["suite"] = json!([parent.id]);
    }
    if let Some(check) = case.check {
        test["stdout"] = check.stdout.lines().collect();
        test["stderr"] = check.stderr.lines().collect();
        test["extra"] = json!({"command": check.command, "engine": check.engine, "required": check.required, "exit_code": check.exit_code});
    }
    test
}
