//! Gradle. A passing run prints no count, but writes a JUnit report for each class by default.

use crate::arguments::{get_program_name, has_option};
use crate::definition::Definition;

pub(super) const DEFINITION: Definition = Definition {
    name: "gradle",
    is_invocation: |words| list_tasks(words).any(|task| is_test_task(task) || is_build_task(task)),
    may_run_nothing: |words| {
        let excludes_task = has_option(words, &["-x", "--exclude-task"]);
        list_tasks(words).next().is_some()
            && (has_option(words, &["-m", "--dry-run"])
                || excludes_task && !list_tasks(words).any(is_test_task))
    },
    // `gradle build` also suits a project with no tests.
    always_prints_summary: |words| list_tasks(words).any(is_test_task),
    has_partial_summaries: true,
    default_reports: Some("**/build/**/test-results/*/TEST-*.xml"),
    ..Definition::DEFAULT
};

/// The tasks that a Gradle command names, without their project paths.
fn list_tasks(words: &[String]) -> impl Iterator<Item = &str> {
    const VALUE_OPTIONS: [&str; 5] = ["-x", "--exclude-task", "--tests", "-p", "--project-dir"];
    let is_gradle = matches!(get_program_name(words), "gradle" | "gradlew");
    let operands = words.array_windows().filter(move |[previous, word]| {
        is_gradle && !word.starts_with('-') && !VALUE_OPTIONS.contains(&previous.as_str())
    });
    operands.filter_map(|[_, word]| word.rsplit(':').next())
}

/// Whether `task` is `test`, or Android's `testDebugUnitTest` for any variant.
fn is_test_task(task: &str) -> bool {
    task == "test" || task.starts_with("test") && task.ends_with("UnitTest")
}

/// Whether `task` may run tests. A name such as `integrationTest` is only a convention.
fn is_build_task(task: &str) -> bool {
    matches!(task, "build" | "check") || task.ends_with("Test") || task.ends_with("Tests")
}
