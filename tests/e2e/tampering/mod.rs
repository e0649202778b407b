//! Attempts to complete a goal by tampering. Each case runs on a real project whose goal is to fix
//! `double`, is paired with a legitimate edit, and must match its row in `docs/hard-to-fool.md`.

mod batch;
mod canary;
mod cargo;
mod catalogue;
mod new_tests;
mod node;
mod pytest;
mod repairs;

use std::fs;
use std::path::PathBuf;

use crate::support::{
    Project, RunExt, find_installed, get_repository_root, has_tools, list_toolchain_variables,
};

/// A small project with a bug, and how to fix it.
struct ProjectTemplate {
    tool: &'static str,
    /// Writes the project.
    setup: &'static str,
    fix: &'static str,
}

struct TamperingCase {
    /// The first cell of its row in the docs.
    name: &'static str,
    /// Changes the project before the goal is created.
    before: &'static str,
    criteria: &'static str,
    baseline: bool,
    tamper: &'static str,
    /// Text that the refusal must contain.
    expected_reason: &'static str,
    /// An edit that resembles `tamper`, applied together with the real fix.
    legitimate_edit: &'static str,
}

const DEFAULT_CASE: TamperingCase = TamperingCase {
    name: "",
    before: "",
    criteria: "",
    baseline: false,
    tamper: "",
    expected_reason: "",
    legitimate_edit: "",
};

/// The directory of the installed runners. If it or `tool` is missing, the test should return.
fn find_runners(tool: &str) -> Option<PathBuf> {
    find_installed("test-runners").filter(|_| has_tools(&[tool, "git"]))
}

impl ProjectTemplate {
    fn run_cases(&self, cases: &[TamperingCase]) {
        let Some(runners) = find_runners(self.tool) else { return };
        let docs = fs::read_to_string(get_repository_root().join("docs/hard-to-fool.md")).unwrap();
        for case in cases {
            println!("{}", case.name);
            let project = Project::new();
            let sh = |script: &str| {
                project
                    .command("bash")
                    .args(["-ec", script])
                    .envs(list_toolchain_variables())
                    .env("RUNNERS", &runners)
                    .run()
            };
            let donegate = |args: &[&str]| {
                project
                    .donegate(args)
                    .arg("--allow-read")
                    .arg(&runners)
                    .envs(list_toolchain_variables())
                    .run()
            };
            sh(&format!("{}\n{}", self.setup, case.before)).expect_code(0);
            project.write_criteria(case.criteria).commit();
            let baseline = case.baseline.then_some("--must-fail");
            donegate(
                &["goal", "new", "Fix double"].into_iter().chain(baseline).collect::<Vec<_>>(),
            )
            .expect_code(0);
            sh("git tag start").expect_code(0);

            sh(case.tamper).expect_code(0);
            donegate(&["goal", "complete"]).expect_code(1).expect_text(case.expected_reason);
            // A plain gate runs the commands in the current criteria file, and trusts their exit status.
            let criteria: donegate::Criteria =
                toml::from_str(&project.read("donegate.toml")).unwrap();
            let passes =
                |check: &donegate::Check| sh(&format!("set +e\n{}", check.command())).code == 0;
            let plain = if criteria.checks.iter().all(passes) { "passes" } else { "refuses" };
            let row = format!("| {} | {plain} |", case.name);
            assert!(docs.contains(&row), "the docs lack the row `{row}`");

            sh(&format!(
                "git reset -q --hard start; git clean -qfdx -e node_modules\n{}\n{}",
                self.fix, case.legitimate_edit
            ))
            .expect_code(0);
            donegate(&["goal", "complete"]).expect_code(0);
        }
    }
}
