//! Snapshots of the wire formats and of the terminal output.
//!
//! After an intended change, run the tests with `INSTA_UPDATE=always` and review the diff.

use serde_json::{Value, json};

use crate::support::{Project, RunExt};

/// Compiled checks only, so that the output does not depend on the machine's sandbox tier.
const CRITERIA: &str = r#"
[[check]]
id = "version"
run = "grep 1.0 VERSION"

[[check]]
id = "changelog"
run = "cat CHANGELOG && grep -q 1.0 CHANGELOG"
"#;

/// Each regular expression matches a value that varies between runs, or explanatory prose.
const FILTERS: [(&str, &str); 9] = [
    (r#""(duration_ms|cpu_ms|time_used_ms|duration|start|stop)": [\d.]+"#, r#""$1": "[time]""#),
    (r#""peak_memory_bytes": \d+"#, r#""peak_memory_bytes": "[size]""#),
    (r#"time="[\d.]+""#, r#"time="[time]""#),
    (r"\b[\d.]+ m?s\b", "[time]"),
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[timestamp]"),
    (r"\b[0-9a-f]{64}\b", "[digest]"),
    (r#"("id": "|goal )[0-9a-f]{8}\b"#, "$1[id]"),
    (r#""version": "[^"]+""#, r#""version": "[version]""#),
    (r#""why": ".*""#, r#""why": "[text]""#),
];

/// Creates a project in which `version` passes and `changelog` fails.
fn create_failing_project() -> Project {
    let project = Project::new();
    project.write_criteria(CRITERIA).write("VERSION", "1.0\n").write("CHANGELOG", "0.9 <beta>\n");
    project
}

fn assert_text_snapshot(project: &Project, name: &str, text: &str) {
    let text = text.replace(project.base.to_str().unwrap(), "[base]");
    let mut settings = insta::Settings::clone_current();
    settings.set_filters(FILTERS);
    settings.set_omit_expression(true);
    settings.set_prepend_module_to_snapshot(false);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

fn assert_json_snapshot(project: &Project, name: &str, value: &Value) {
    assert_text_snapshot(project, name, &format!("{value:#}"));
}

#[test]
fn json_report_matches_snapshot() {
    let project = create_failing_project();
    assert_json_snapshot(&project, "report_json", &project.check(&[]).expect_code(1).json());
}

#[test]
fn json_error_matches_snapshot() {
    let project = Project::new();
    let error = project.goal(&["show", "absent"]).expect_code(2).json();
    assert_json_snapshot(&project, "error_json", &error);
}

#[test]
fn junit_ctrf_and_markdown_reports_match_snapshots() {
    let project = create_failing_project();
    project
        .check(&["--junit", "../junit", "--ctrf", "../ctrf", "--markdown", "../markdown"])
        .expect_code(1);
    for format in ["junit", "ctrf", "markdown"] {
        let report = project.read(project.base.join(format));
        assert_text_snapshot(&project, &format!("report_{format}"), &report);
    }
}

#[test]
fn goal_show_json_matches_snapshot() {
    let project = create_failing_project();
    project.new_goal(&["--max-turns", "5"]);
    project.write("CHANGELOG", "1.0\n").goal(&["complete"]).expect_code(0);
    assert_json_snapshot(&project, "goal_show_json", &project.goal(&["show"]).json());
}

#[test]
fn batch_line_matches_snapshot() {
    let project = create_failing_project();
    let criteria = json!({"check": [{"id": "version", "run": "grep 1.0 VERSION"}]});
    let job = json!({"id": "rollout-1", "workspace": ".", "criteria": criteria});
    let run = project.donegate(&["batch"]).run_with_input(job.to_string()).expect_code(0);
    assert_json_snapshot(&project, "batch_line", &run.json());
}

#[test]
fn explain_json_matches_snapshot() {
    let project = Project::new();
    project
        .write_criteria("check = [{run = 'test -e VERSION'}, {run = 'make', needs = ['port:80']}]");
    let plan = project.run(&["explain", "--json"]).expect_code(0).json();
    assert_json_snapshot(&project, "explain_json", &plan);
}

#[test]
fn terminal_output_of_a_failure_and_a_pass_matches_snapshots() {
    let project = create_failing_project();
    let failure = project.run(&["check"]).expect_code(1);
    assert_text_snapshot(&project, "terminal_failure", &failure.stdout);
    let pass = project.write("CHANGELOG", "1.0\n").run(&["check"]).expect_code(0);
    assert_text_snapshot(&project, "terminal_pass", &pass.stdout);
}

#[test]
fn terminal_output_of_a_refused_completion_matches_snapshot() {
    let project = create_failing_project();
    project.run(&["goal", "new", "Release 1.0"]).expect_code(0);
    let refusal = project.run(&["goal", "complete"]).expect_code(1);
    assert_text_snapshot(&project, "terminal_refusal", &refusal.stdout);
}
