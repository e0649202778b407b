//! A pass is reused while its inputs are unchanged, and never otherwise.

mod inputs;
mod policy;
mod property;
mod storage;
mod tool_caches;
mod writes;

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::support::{Project, Run, RunExt};

const TIERS: [&str; 2] = ["namespaces", "landlock"];

/// A check that takes long enough to be stored.
fn format_check(script: &str) -> String {
    format!("[[check]]\nrun = {}\n", json!(format!("env sleep 0.03 && {script}")))
}

fn write_checks(project: &Project, scripts: &[&str]) {
    project.write_criteria(&scripts.iter().map(|script| format_check(script)).collect::<String>());
}

/// Runs `command` once the file clock has ticked, since a result is stored only if its inputs are
/// older than the evaluation.
fn run_after_clock_tick(command: &mut Command) -> Run {
    std::thread::sleep(Duration::from_millis(12));
    command.run()
}

fn run_check(project: &Project, args: &[&str]) -> Run {
    run_after_clock_tick(project.donegate(&["check", "--json"]).args(args))
}

impl Run {
    /// Asserts the `cached` field of every check in a JSON report.
    #[track_caller]
    fn expect_cached(self, expected: &[bool]) -> Self {
        let report = self.json();
        let checks = report["checks"].as_array().unwrap();
        let actual: Vec<_> = checks.iter().map(|check| check["cached"] == true).collect();
        assert_eq!(actual, expected, "{self}");
        self
    }
}
