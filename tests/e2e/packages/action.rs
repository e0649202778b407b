//! The composite GitHub Action. Its steps run as `action.yml` defines them, without a runner.

use std::collections::BTreeMap;
use std::path::PathBuf;

use donegate_core::support::document::Document;
use regex::{Captures, Regex};
use serde_json::Value;

use super::{build_search_path, package_executable};
use crate::support::{Project, Run, RunExt, get_repository_root, has_tools};

const CRITERIA: &str = "[[check]]\nid = 'answer'\nrun = 'grep -qx 42 answer.txt'\n";
const PULL_REQUEST_BASE: &str = "github.event.pull_request.base.sha";

/// Expands each `${{ a || b }}` in `template` to its first operand that has a value in `context`.
fn expand_expressions(template: &Value, context: &BTreeMap<String, String>) -> String {
    let expression = Regex::new(r"\$\{\{ ([\w.| -]+) \}\}").unwrap();
    let expand = |captures: &Captures| {
        captures[1].split(" || ").find_map(|name| context.get(name)).cloned().unwrap_or_default()
    };
    expression.replace_all(template.as_str().unwrap_or_default(), expand).into_owned()
}

/// A depth-1 checkout of a pull request.
struct Job {
    project: Project,
    base_commit: String,
}

impl Job {
    /// The pull request is the result of `change`, a script that runs in the files of `origin`.
    fn check_out(origin: &Project, change: &str) -> Self {
        let base_commit = origin.commit().sh("git rev-parse HEAD").stdout.trim().to_owned();
        origin.sh(change).expect_code(0);
        origin.commit();
        let project = Project::new();
        project
            .sh(&format!("git clone --depth=1 file://{} .", origin.root.display()))
            .expect_code(0);
        Self { project, base_commit }
    }

    /// The file that the runner's variable `name` points to.
    fn get_runner_file(&self, name: &str) -> PathBuf {
        self.project.base.join(name)
    }

    fn run_for_pull_request(&self, inputs: &[(&str, &str)]) -> Run {
        let defaults = [(PULL_REQUEST_BASE, &*self.base_commit), ("inputs.install", "false")];
        self.run_action(&[&defaults, inputs].concat())
    }

    /// Runs the steps until one fails, and returns the last result.
    fn run_action(&self, values: &[(&str, &str)]) -> Run {
        let action_path = get_repository_root().join("packaging/action");
        let action: Value =
            Document::read(&action_path.join("action.yml")).unwrap().decode().unwrap();
        let mut context: BTreeMap<_, _> =
            values.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        for (name, input) in action["inputs"].as_object().unwrap() {
            let default = expand_expressions(&input["default"], &context);
            context.entry(format!("inputs.{name}")).or_insert(default);
        }
        let runner_files = ["GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"]
            .map(|name| (name, self.get_runner_file(name)));
        for (_, path) in &runner_files {
            self.project.write(path, "");
        }
        let mut last_run = None;
        for step in action["runs"]["steps"].as_array().unwrap() {
            if let Some((name, literal)) =
                step["if"].as_str().and_then(|test| test.split_once(" != "))
                && context[name] == literal.trim_matches('\'')
            {
                continue;
            }
            let added_paths = self.project.read(self.get_runner_file("GITHUB_PATH"));
            let variables = step["env"].as_object().unwrap().iter();
            let run = self
                .project
                .command(step["shell"].as_str().unwrap())
                .args(["-c", step["run"].as_str().unwrap()])
                .current_dir(
                    self.project.path(expand_expressions(&step["working-directory"], &context)),
                )
                .envs(variables.map(|(name, value)| (name, expand_expressions(value, &context))))
                .envs(runner_files.clone())
                .envs([("GITHUB_ACTION_PATH", &action_path), ("RUNNER_TEMP", &self.project.base)])
                .envs([
                    ("GITHUB_EVENT_NAME", "push"),
                    ("RUNNER_OS", "Linux"),
                    ("RUNNER_ARCH", "X64"),
                ])
                .env("PATH", added_paths.replace('\n', ":") + &build_search_path(&self.project))
                .run();
            if last_run.insert(run).code != 0 {
                break;
            }
        }
        last_run.unwrap()
    }
}

fn create_origin() -> Project {
    let origin = Project::new();
    origin.write_criteria(CRITERIA).write("answer.txt", "0\n");
    origin
}

fn list_annotations(run: &Run) -> Vec<&str> {
    run.stdout.lines().filter(|line| line.trim_start().starts_with("::")).collect()
}

#[test]
fn action_fails_a_pull_request_that_weakens_the_criteria() {
    if !has_tools(&["jq"]) {
        return;
    }
    let origin = create_origin();
    let job = Job::check_out(&origin, "sed -i s/42/0/ donegate.toml");
    let run = job.run_for_pull_request(&[]).expect_code(1);
    let [error, warning] = list_annotations(&run)[..] else { panic!("{run}") };
    assert_eq!(error, "::error title=donegate%3A check answer::exit status 1, expected 0");
    assert!(warning.starts_with("::warning ") && warning.contains("donegate.toml"), "{warning}");
    let summary = job.project.read(job.get_runner_file("GITHUB_STEP_SUMMARY"));
    assert!(summary.contains("grep -qx 42 answer.txt"), "{summary}");
}

#[test]
fn action_passes_a_protected_change_only_with_its_arguments() {
    if !has_tools(&["jq"]) {
        return;
    }
    let origin = create_origin();
    origin.write_criteria(&format!("protect = ['a file']\n{CRITERIA}")).write("a file", "");
    let job = Job::check_out(&origin, "echo 42 | tee answer.txt 'a file'");
    job.run_for_pull_request(&[]).expect_code(1);
    job.run_for_pull_request(&[("inputs.arguments", "--allow-change\na file\n")]).expect_code(0);
    let output = job.project.read(job.get_runner_file("GITHUB_OUTPUT"));
    let report_path = output.trim().strip_prefix("report=").unwrap();
    assert_eq!(job.project.read(report_path).parse::<Value>().unwrap()["verdict"], "complete");
}

#[test]
fn action_annotates_a_finding_with_its_location_and_escapes_it() {
    if !has_tools(&["jq"]) {
        return;
    }
    let finding = "./a,b:c.rs\x007\x00100% wrong\n::warning::forged";
    let escaped: String = finding.bytes().map(|byte| format!("\\{byte:02x}")).collect();
    let module = format!(
        r#"(module
  (import "donegate" "note" (func $note (param i32 i32 i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "{escaped}")
  (func (export "_start")
    (call $note (i32.const 2) (i32.const 0) (i32.const {}))
    (call $exit (i32.const 1))))"#,
        finding.len()
    );
    let origin = Project::new();
    origin
        .write("api/donegate.toml", "[[check]]\nid = 'lint'\nmodule = 'lint.wasm'\n")
        .write_module("api/lint.wasm", &module);
    let job = Job::check_out(&origin, "touch 'api/a,b:c.rs'");
    let run = job.run_for_pull_request(&[("inputs.working-directory", "api")]).expect_code(1);
    let expected = "::error title=donegate%3A check lint,file=api/a%2Cb%3Ac.rs,line=7::\
        100%25 wrong%0A::warning::forged";
    assert_eq!(list_annotations(&run)[1..], [expected], "{run}");
}

#[test]
fn action_without_a_base_or_with_invalid_criteria_fails_with_an_annotation() {
    if !has_tools(&["jq"]) {
        return;
    }
    let origin = create_origin();
    let job = Job::check_out(origin.write_criteria("chekc = 1"), "true");
    job.run_action(&[("inputs.install", "false")])
        .expect_code(2)
        .expect_text("set the input 'base'");
    let run = job.run_for_pull_request(&[]).expect_code(2);
    let [error] = list_annotations(&run)[..] else { panic!("{run}") };
    assert!(error.starts_with("::error title=donegate::") && error.contains("chekc"), "{error}");
}

#[test]
fn action_installs_an_archive_only_if_its_checksum_matches() {
    if !has_tools(&["jq", "curl", "shasum"]) {
        return;
    }
    let origin = create_origin();
    let job = Job::check_out(&origin, "echo 42 > answer.txt");
    let [executable, release] = ["executable", "release"].map(|name| job.project.base.join(name));
    let binary = job.project.binary().display();
    job.project
        .write(&executable, format!("#!/bin/sh\necho from-archive >&2; exec {binary} \"$@\""));
    package_executable(&executable, "x86_64-unknown-linux-musl", &release);
    let url = format!("file://{}", release.display());
    let values = [(PULL_REQUEST_BASE, &*job.base_commit), ("inputs.release-url", &url)];
    job.run_action(&values).expect_code(0).expect_text("from-archive");

    job.project.sh("echo >> ../release/*.tar.gz").expect_code(0);
    job.run_action(&values).expect_code(1).expect_text("FAILED").expect_no_text("from-archive");
}
