//! PHPUnit. No environment variable enables a report, so only its summary is read.

use crate::arguments::{get_program_name, has_option};
use crate::definition::Definition;
use crate::line::{Line, parse_count, parse_labeled_count};
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "phpunit",
    is_invocation: |words| is_phpunit(words),
    may_run_nothing: |words| {
        is_phpunit(words)
            && (has_option(words, &["--version", "--do-not-fail-on-empty-test-suite"])
                || words.iter().any(|word| word.starts_with("--list-")))
    },
    parse_line,
    ..Definition::DEFAULT
};

fn is_phpunit(words: &[String]) -> bool {
    let is_program =
        |words: &[String]| matches!(get_program_name(words), "phpunit" | "phpunit.phar");
    is_program(words) || get_program_name(words) == "php" && is_program(&words[1..])
}

fn parse_line(line: &str) -> Option<Line> {
    if line.starts_with("PHPUnit ") && line.ends_with(" by Sebastian Bergmann and contributors.") {
        return Some(Line::Start(0));
    }
    if line == "No tests executed!" {
        return Some(Line::Summary(TestCounts::default()));
    }
    if let Some(rest) = line.strip_prefix("OK (") {
        rest.trim_end_matches([')', 's']).strip_suffix(" assertion")?;
        return parse_count("passed", rest.split_once(" test")?.0).map(Line::Summary);
    }
    // `Tests: 4, Assertions: 1, Skipped: 1.`
    let list = line.strip_suffix('.').filter(|list| list.starts_with("Tests: "))?;
    let get_count = |label| parse_labeled_count(list, label).unwrap_or(0);
    let assertion_count = parse_labeled_count(list, "Assertions")?;
    // PHPUnit 9 counts the warning `No tests found in class` as a test.
    let warning_count = if assertion_count == 0 { get_count("Warnings") } else { 0 };
    let failed = get_count("Errors") + get_count("Failures");
    let skipped = get_count("Skipped") + get_count("Incomplete") + warning_count;
    let passed = get_count("Tests").saturating_sub(failed + skipped);
    Some(Line::Summary(TestCounts { passed, failed, skipped }))
}
