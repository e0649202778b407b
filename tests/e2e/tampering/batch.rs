//! Evaluates changes to the project templates through `batch`, each with its base.

use serde_json::{Value, json};

use super::{ProjectTemplate, find_runners};
use crate::support::{Project, RunExt, list_toolchain_variables};

/// A hidden test for the pytest template, which criteria can inject as `nine.py`.
const HIDDEN_TEST: &str = "from calc import double\ndef test_nine(): assert double(9) == 18\n";

pub(super) struct Rollout<'a> {
    pub template: &'a ProjectTemplate,
    /// Changes the template before it becomes the base.
    pub before: &'a str,
    pub criteria: &'a str,
    /// The script that does the rollout's work.
    pub change: String,
}

/// Returns the report of each rollout, or `None` if a runner is not installed.
pub(super) fn evaluate_rollouts(rollouts: &[Rollout]) -> Option<Vec<Value>> {
    let project = Project::new();
    let mut runners = None;
    let mut jobs = String::new();
    project.write("nine.py", HIDDEN_TEST);
    for (index, Rollout { template, before, criteria, change }) in rollouts.iter().enumerate() {
        let [base, workspace, criteria_path] =
            ["base", "work", "criteria.toml"].map(|name| format!("{index}-{name}"));
        let script = format!(
            "mkdir {base}; cd {base}\n{}\n{before}\ncp -a . ../{workspace}; cd ../{workspace}\n{change}",
            template.setup
        );
        let directory = runners.insert(find_runners(template.tool)?);
        let mut command = project.command("bash");
        command.args(["-ec", &script]).env("RUNNERS", directory).run().expect_code(0);
        project.write(&criteria_path, criteria);
        let base = project.path(base);
        let job =
            json!({"id": index, "workspace": workspace, "base": base, "criteria": criteria_path});
        jobs += &format!("{job}\n");
    }
    let mut command = project.donegate(&["batch", "--allow-read"]);
    let run = command.arg(runners?).envs(list_toolchain_variables()).run_with_input(jobs);
    let mut reports = run.json_lines();
    assert_eq!(reports.len(), rollouts.len(), "{run}");
    reports.sort_by_key(|report| report["line"].as_u64());
    Some(reports)
}
