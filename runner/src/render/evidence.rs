//! The report as feedback for an agent. It never names a capability flag, which only a person may
//! grant.

use std::fmt::Write;

use donegate_core::report::{CheckReport, Report, Status, Violation, ViolationCode};
use donegate_core::support::text::{format_one_line, sanitize_text};

use super::comparison::list_comparison_lines;
use super::excerpt::extract_excerpt;

const LINE_WIDTH: usize = 300;
/// A shorter excerpt would not explain a failure.
const MIN_EXCERPT_BYTES: usize = 250;
const MAX_COMPARISON_LINE_COUNT: usize = 6;

/// Returns the violations and an excerpt of each failed check's output, in at most `budget` bytes.
pub fn format_feedback(report: &Report, budget: usize) -> String {
    let mut text = format_violations(report, budget / 2);
    for line in list_comparison_lines(report, LINE_WIDTH).iter().take(MAX_COMPARISON_LINE_COUNT) {
        let _ = writeln!(text, "{line}");
    }
    if report.has_masked_values() {
        let _ = writeln!(text, "Note: {}.", donegate_core::report::MASKED_NOTE);
    }
    let excerpt_count = (budget.saturating_sub(text.len()) / MIN_EXCERPT_BYTES).max(1);
    let failed: Vec<_> = list_failed_checks(report).take(excerpt_count).collect();
    for (index, check) in failed.iter().enumerate() {
        let check_budget = budget.saturating_sub(text.len()) / (failed.len() - index);
        let command = format!("\n$ {}\n", format_one_line(&check.command, LINE_WIDTH));
        if let Some(excerpt_budget) = check_budget.checked_sub(command.len()) {
            text += &command;
            text += &extract_excerpt(&join_output(check), excerpt_budget);
        }
    }
    text.truncate(text.floor_char_boundary(budget));
    text
}

/// Returns one line per violation that the agent can fix, in about `budget` bytes.
pub fn format_violations(report: &Report, budget: usize) -> String {
    let is_actionable = |violation: &&Violation| {
        !matches!(violation.code, ViolationCode::CheckError | ViolationCode::CheckSkipped)
    };
    let violations: Vec<_> = report.violations.iter().filter(is_actionable).collect();
    let mut text = String::new();
    for (index, violation) in violations.iter().enumerate() {
        let line = format!("- {}\n", format_one_line(&violation.to_string(), LINE_WIDTH));
        if index > 0 && text.len() + line.len() > budget {
            return format!("{text}- and {} more\n", violations.len() - index);
        }
        text += &line;
    }
    text
}

/// Returns all violations and the retained output of every check.
pub fn format_full_output(report: &Report) -> String {
    let mut text = format_violations(report, usize::MAX);
    for check in report.checks.iter().filter(|check| check.status != Status::Skipped) {
        let _ = write!(
            text,
            "\n=== check {}: {}\n$ {}\n{}",
            check.id,
            check.status,
            check.command,
            join_output(check)
        );
    }
    sanitize_text(&text).into_owned()
}

/// The required checks that ran and did not pass.
pub fn list_failed_checks(report: &Report) -> impl Iterator<Item = &CheckReport> {
    report.checks.iter().filter(|check| {
        check.required && matches!(check.status, Status::Fail | Status::Timeout | Status::Crash)
    })
}

fn join_output(check: &CheckReport) -> String {
    let streams = [&check.stdout, &check.stderr].into_iter().filter(|text| !text.is_empty());
    let streams = streams.map(|text| format!("{}\n", text.trim_end()));
    streams.chain(check.findings.iter().map(|finding| format!("{finding}\n"))).collect()
}
