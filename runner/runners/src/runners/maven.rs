//! Maven's Surefire and Failsafe plug-ins, which write a JUnit report for each class by default.

use crate::arguments::{get_program_name, list_operands};
use crate::definition::Definition;
use crate::line::{Line, parse_labeled_count};
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "maven",
    is_invocation: |words| has_goal(words, TEST_GOALS) || has_goal(words, BUILD_GOALS),
    // `mvn package` also suits a project with no tests, and `mvn verify -DskipTests` runs linters.
    may_run_nothing: |words| {
        has_goal(words, BUILD_GOALS) && !has_goal(words, TEST_GOALS)
            || has_goal(words, &["verify"]) && words.iter().any(|word| is_skip_property(word))
    },
    always_prints_summary: |_| true,
    parse_line,
    has_partial_summaries: true,
    default_reports: Some("**/target/*-reports/TEST-*.xml"),
    ..Definition::DEFAULT
};

const TEST_GOALS: &[&str] =
    &["test", "verify", "integration-test", "surefire:test", "failsafe:integration-test"];
const BUILD_GOALS: &[&str] = &["package", "install"];

fn has_goal(words: &[String], goals: &[&str]) -> bool {
    matches!(get_program_name(words), "mvn" | "mvnw" | "mvnd")
        && list_operands(words).any(|operand| goals.contains(&operand))
}

fn is_skip_property(word: &str) -> bool {
    matches!(word.trim_end_matches("=true"), "-DskipTests" | "-Dmaven.test.skip")
}

/// Other plug-ins print `Running` too, before a command or a description.
fn is_class_name(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || matches!(c, '.' | '$' | '_'))
        && text.rsplit('.').next().is_some_and(|name| name.starts_with(char::is_uppercase))
        && (text.contains("Test") || text.contains("IT"))
}

fn parse_line(line: &str) -> Option<Line> {
    let message = ["[INFO] ", "[WARNING] ", "[ERROR] "]
        .iter()
        .find_map(|level| line.strip_prefix(level))
        .unwrap_or(line);
    match message {
        _ if line.strip_prefix("[INFO] Running ").is_some_and(is_class_name) => Some(Line::Running),
        "No tests to run." => Some(Line::Summary(TestCounts::default())),
        // The line of one class also has its duration.
        _ if message.starts_with("Tests run: ") && !message.contains("Time elapsed") => {
            let get_count = |label| parse_labeled_count(message, label);
            let failed = get_count("Failures")? + get_count("Errors")?;
            let skipped = get_count("Skipped")?;
            let passed = get_count("Tests run")?.saturating_sub(failed + skipped);
            Some(Line::Summary(TestCounts { passed, failed, skipped }))
        }
        _ => None,
    }
}
