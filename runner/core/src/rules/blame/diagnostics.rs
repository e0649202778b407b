//! Reads a check's output without the parts that unrelated edits change, such as line numbers.

use std::sync::LazyLock;

use regex::Regex;

use crate::report::CheckReport;
use crate::support::text::sanitize_text;

pub(super) fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a valid constant")
}

/// `path:1:2: message`, tsc's `path(1,2): message`, or rustc's and ruff's `--> path:1:2`.
static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"^\s*(-->\s*)?([^\s:()]*[A-Za-z][^\s:()]*)(?:(?::[0-9]+)+|\([0-9]+,[0-9]+\))(?:[:\s]+(.*))?$",
    )
});
/// ESLint's `1:2 error message`, under a line with the path.
static GROUPED_LOCATION: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^\s+[0-9]+:[0-9]+\s+(.*)$"));
static ERROR_LINE: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i-u)error|fail|exception|panic"));
/// A total such as `Found 2 errors`, or a line of quoted source code.
static SUMMARY_OR_SOURCE: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^[\s0-9|]|[0-9] ([a-z]+ )?(error|warning|problem|issue)"));
/// Line numbers, times of day and durations.
static VOLATILE_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?-u)(\bline |\.[a-z]+:)[0-9]+(:[0-9]+)?|[0-9]+:[0-9]{2}:[0-9.]+|\b[0-9]+(\.[0-9]+)? ?(ms|s|seconds)\b",
    )
});

/// The diagnostics of `check` as `path: message`, then its errors that have no location. Empty if
/// none has a location.
pub fn list_diagnostics(check: &CheckReport) -> Vec<String> {
    let mut located: Vec<_> = (check.findings.iter())
        .map(|finding| format!("{}: {}", finding.path.as_deref().unwrap_or("-"), finding.message))
        .collect();
    let mut unlocated = Vec::new();
    for stream in [&check.stdout, &check.stderr] {
        let stream = sanitize_text(stream);
        let mut heading = "";
        for line in stream.lines().filter(|line| !line.trim().is_empty()) {
            if let Some(captures) = LOCATION.captures(line) {
                let mut message = captures.get(3).map_or("", |message| message.as_str());
                if captures.get(1).is_some() {
                    message = heading;
                    unlocated.pop_if(|last| *last == heading);
                }
                located.push(format!("{}: {message}", &captures[2]));
            } else if let Some(captures) = GROUPED_LOCATION.captures(line) {
                located.push(format!("{heading}: {}", &captures[1]));
            } else if !line.starts_with(char::is_whitespace) {
                heading = line;
                if ERROR_LINE.is_match(line) && !SUMMARY_OR_SOURCE.is_match(line) {
                    unlocated.push(line.to_owned());
                }
            }
        }
    }
    if located.is_empty() {
        return located;
    }
    located.iter().chain(&unlocated).map(|line| normalize_line(line)).collect()
}

/// The lines of both streams of `check` that are not blank.
pub(super) fn list_output_lines(check: &CheckReport) -> Vec<String> {
    let lines = check.stdout.lines().chain(check.stderr.lines());
    lines.map(normalize_line).filter(|line| !line.is_empty()).collect()
}

fn normalize_line(line: &str) -> String {
    VOLATILE_NUMBER.replace_all(line, "${1}_").split_whitespace().collect::<Vec<_>>().join(" ")
}
