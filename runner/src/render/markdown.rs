//! The report for a pull request or a step summary. Whatever a user or a check wrote is put in a
//! code span or block, where it can be no markup, link, mention or workflow command.

use std::fmt::Write;

use donegate_core::report::{CheckReport, Report, Status, Verdict};
use donegate_core::support::text::{escape_ci_commands, format_one_line, sanitize_text};

use super::terminal::format_duration;

/// GitHub limits a comment to 65,536 characters.
const MAX_BYTES: usize = 60_000;
const MAX_STREAM_BYTES: usize = 8_000;
const MAX_LIST_ITEMS: usize = 50;

pub fn render(report: &Report) -> String {
    let mark = match report.verdict {
        Verdict::Complete => "✅",
        Verdict::Incomplete => "❌",
        Verdict::Error => "⚠️",
    };
    let unverified = if report.verified { "" } else { ", unverified" };
    let partial = if report.partial { ", partial" } else { "" };
    let mut text = format!("## {mark} donegate: {}{unverified}{partial}\n", report.verdict);
    let skipped = report.bundles.iter().flat_map(|bundle| &bundle.skipped);
    let skipped = skipped.map(|check| format!("{}: {}", check.id, check.reason)).collect();
    let warnings = report.warnings.iter().map(ToString::to_string).collect();
    for (title, items) in [
        ("Violations", &report.owed),
        ("Compared with the base", &super::comparison::list_comparison_lines(report, 1000)),
        ("Warnings", &warnings),
        ("Skipped bundle checks", &skipped),
        ("Test files changed", &report.changed_tests),
        ("Not enforced", &report.unenforced),
    ] {
        if !items.is_empty() {
            let _ = writeln!(text, "\n**{title}**\n");
            append_within_limit(
                &mut text,
                MAX_BYTES / 3,
                items
                    .iter()
                    .take(MAX_LIST_ITEMS)
                    .map(|item| format!("- {}\n", format_code_span(item))),
                items.len(),
            );
        }
    }
    if !report.checks.is_empty() {
        text += "\n| Check | Status | Tests | Time | Command |\n|---|---|---|---|---|\n";
        append_within_limit(
            &mut text,
            MAX_BYTES / 3 * 2,
            report.checks.iter().map(format_row),
            report.checks.len(),
        );
    }
    let _ = writeln!(
        text,
        "\nSandbox: {}. Took {}.",
        report.sandbox,
        format_duration(report.duration_ms)
    );
    if report.has_masked_values() {
        let _ = writeln!(text, "\nNote: {}.", donegate_core::report::MASKED_NOTE);
    }
    let mut checks_with_output: Vec<_> =
        report.checks.iter().filter(|check| check.stdout_bytes + check.stderr_bytes > 0).collect();
    checks_with_output.sort_by_key(|check| check.status == Status::Pass);
    append_within_limit(
        &mut text,
        MAX_BYTES,
        checks_with_output.iter().map(|check| format_output(check)),
        checks_with_output.len(),
    );
    text
}

/// Appends `pieces` while `text` stays within `limit` bytes, then notes how many of `count` were
/// omitted.
fn append_within_limit(
    text: &mut String,
    limit: usize,
    pieces: impl Iterator<Item = String>,
    count: usize,
) {
    let mut omitted_count = count;
    for piece in pieces {
        if text.len() + piece.len() > limit {
            break;
        }
        *text += &piece;
        omitted_count -= 1;
    }
    if omitted_count > 0 {
        let _ = writeln!(text, "\n{omitted_count} more omitted; `--json` lists all of them.");
    }
}

fn format_row(check: &CheckReport) -> String {
    let cell = |text| format_code_span(text).replace('|', "\\|");
    let optional = if check.required { "" } else { " (not required)" };
    let tests = check.tests.as_ref().map_or(String::new(), |tests| tests.counts.to_string());
    format!(
        "| {} | {}{optional} | {tests} | {} | {} |\n",
        cell(&check.id),
        check.status,
        format_duration(check.duration_ms),
        cell(&check.command)
    )
}

fn format_output(check: &CheckReport) -> String {
    let open = if check.status == Status::Pass { "" } else { " open" };
    let mut text = format!(
        "\n<details{open}><summary>Output ({})</summary>\n\n{}\n",
        check.status,
        format_code_span(&check.id)
    );
    for stream in [&check.stdout, &check.stderr].into_iter().filter(|stream| !stream.is_empty()) {
        let sanitized = sanitize_text(stream);
        let start = sanitized.ceil_char_boundary(sanitized.len().saturating_sub(MAX_STREAM_BYTES));
        let fence = build_fence(&sanitized[start..], 3);
        let _ = writeln!(
            text,
            "\n{fence}text{}",
            if start > 0 { "\n[earlier output omitted]" } else { "" }
        );
        sanitized[start..]
            .lines()
            .for_each(|line| text.extend(["| ", &escape_ci_commands(line), "\n"]));
        text.extend([&fence, "\n"]);
    }
    text + "\n</details>\n"
}

fn format_code_span(text: &str) -> String {
    let line = format_one_line(text, 300);
    let ticks = build_fence(&line, 1);
    format!("{ticks} {} {ticks}", escape_ci_commands(&line))
}

/// Returns a fence that is longer than any backtick run in `text`, and at least `min_length` long.
pub(crate) fn build_fence(text: &str, min_length: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(min_length, usize::max))
}
