//! The results that the test harness reports, observed by running this test binary again.

use std::env;
use std::process::Command;

use crate::support::{Run, RunExt, has_tools};

const FIXTURE: &str = "test_harness::fixture";

/// Behaves as `DONEGATE_TEST_FIXTURE` selects.
#[test]
#[ignore = "run by the other tests of this module"]
fn fixture() {
    let Ok(behavior) = env::var("DONEGATE_TEST_FIXTURE") else {
        return;
    };
    println!("fixture output");
    assert!(!has_tools(&["donegate-missing-tool"]));
    assert_ne!(behavior, "panic", "fixture failure");
}

fn run_fixture(behavior: &str, ci: &str, arguments: &[&str]) -> Run {
    Command::new(env::current_exe().unwrap())
        .args(["--color", "never", "--exact", FIXTURE])
        .args(arguments)
        .env("DONEGATE_TEST_FIXTURE", behavior)
        .env("CI", ci)
        .run()
}

#[test]
fn missing_tool_is_reported_as_ignored_with_reason() {
    run_fixture("return", "false", &["--ignored"])
        .expect_code(0)
        .expect_no_text("fixture output")
        .expect_text("0 passed; 0 failed; 1 ignored")
        .expect_text("`donegate-missing-tool` is not installed");
}

#[test]
fn missing_tool_fails_in_ci() {
    run_fixture("return", "true", &["--ignored"])
        .expect_code(101)
        .expect_text("`donegate-missing-tool` is not installed");
}

#[test]
fn panic_after_missing_tool_fails_with_message_and_location() {
    run_fixture("panic", "false", &["--ignored"])
        .expect_code(101)
        .expect_text("fixture output")
        .expect_text("fixture failure")
        .expect_text("test_harness.rs:");
}

#[test]
fn ignore_attribute_prevents_execution() {
    run_fixture("panic", "false", &[]).expect_code(0).expect_text("1 ignored");
}

#[test]
fn multiple_filters_select_their_union() {
    let other_test = "test_harness::missing_tool_fails_in_ci";
    run_fixture("return", "false", &[other_test, "--list", "--format", "terse"])
        .expect_code(0)
        .expect_text(&format!("{FIXTURE}: test\n{other_test}: test\n"))
        .expect_no_text("ignore_attribute");
}
