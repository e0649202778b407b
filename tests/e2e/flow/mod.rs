//! `donegate loop`, with shell scripts for workers.

mod acceptance;
mod exports;
mod loading;
mod model;
mod single;
mod tickets;

use std::fs;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Project, Run, RunExt, wait_until};

const ONE_TICKET: &str = "# Rhei: Shop\n\n## Tasks\n\n### Task 1: Add a basket\n";
const WRITE_NOTES: &str = "echo notes > notes-$RHEI_TASK_ID.md";
const WRITE_RESULT: &str = "echo done > \"$DONEGATE_RESULT_PATH\"";

/// A project whose worker records each spawn and its prompt outside the workspace.
struct FlowFixture {
    project: Project,
}

impl std::ops::Deref for FlowFixture {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl FlowFixture {
    fn new(worker: &str) -> Self {
        Self::from_project(Project::new(), worker)
    }

    fn from_project(project: Project, worker: &str) -> Self {
        let fixture = Self { project };
        fixture.write_worker(worker);
        fixture
    }

    /// One ticket, and the agent `fake`, which is the worker.
    fn with_flow(states: &str, worker: &str) -> Self {
        let fixture = Self::new(worker);
        fixture.write("states.yaml", states).write("shop.rhei.md", ONE_TICKET);
        fixture.write_defaults("{}");
        fixture
    }

    /// A flow of `implement`, which requires the output `notes` and has `extra_fields`, then
    /// `done`.
    fn with_implement_state(extra_fields: &str, worker: &str) -> Self {
        let states = format!(
            "states:
  implement: {{initial: true, agent: fake, outputs: [{{name: notes, path: 'notes-{{task_id}}.md'}}], {extra_fields}}}
  done: {{final: true}}
transitions: [{{from: implement, to: done}}]"
        );
        Self::with_flow(&states, worker)
    }

    fn write_defaults(&self, defaults: &str) {
        let agents = r#"{"fake": {"command": ["./worker"]}}"#;
        self.write(
            ".agent-grounds/rhei/settings.json",
            format!(r#"{{"defaults": {defaults}, "agents": {agents}}}"#),
        );
    }

    fn write_worker(&self, script: &str) {
        let prelude = r#"#!/usr/bin/env bash
cat > "$HOME/prompt-$RHEI_TASK_ID_LOCAL-$RHEI_STATE-$RHEI_VISIT_COUNT-$DONEGATE_ATTEMPT"
echo "$RHEI_TASK_ID_LOCAL $RHEI_STATE $DONEGATE_ATTEMPT" >> "$HOME/spawns"
"#;
        self.write_script("worker", format!("{prelude}{script}\n"));
    }

    /// `TICKET STATE ATTEMPT` for each start of the worker.
    fn list_spawns(&self) -> Vec<String> {
        fs::read_to_string(self.home.join("spawns"))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// The prompt of `TICKET-STATE-VISIT-ATTEMPT`.
    fn read_prompt(&self, spawn: &str) -> String {
        self.read(self.home.join(format!("prompt-{spawn}")))
    }

    fn build_flow_command(&self, extra_arguments: &[&str]) -> Command {
        let mut command = self.donegate(&["loop", "--flow", "states.yaml", "--json"]);
        command.args(extra_arguments);
        command
    }

    fn run_flow(&self) -> Run {
        self.build_flow_command(&[]).run()
    }

    /// Starts `command`, and waits until the worker has recorded its spawn.
    fn start_loop(&self, mut command: Command) -> LoopProcess {
        let before = self.list_spawns().len();
        let running = LoopProcess(Some(
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
        ));
        wait_until("the worker starts", || self.list_spawns().len() > before);
        running
    }

    /// Returns the details of the ledger's events of `kind`.
    fn list_events(&self, goal: &str, kind: &str) -> Vec<Value> {
        let log = self.run(&["goal", "log", goal, "--json"]).expect_code(0).json();
        let events = log["log"].as_array().unwrap().iter();
        events.filter(|event| event["kind"] == kind).map(|event| event["detail"].clone()).collect()
    }

    fn get_status(&self, goal: &str) -> Value {
        self.run(&["goal", "show", goal, "--json"]).json()["goal"]["status"].clone()
    }
}

/// A loop process that is killed on drop.
struct LoopProcess(Option<Child>);

impl LoopProcess {
    fn stop(self, signal: Signal) -> Run {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
        self.wait()
    }

    fn wait(mut self) -> Run {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for LoopProcess {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

trait LoopRun {
    /// Asserts `STATE OUTCOME` for every ticket.
    fn expect_tickets(self, expected: &[&str]) -> Self;
}

impl LoopRun for Run {
    #[track_caller]
    fn expect_tickets(self, expected: &[&str]) -> Self {
        let format_ticket = |ticket: &Value| {
            format!("{} {}", ticket["state"].as_str().unwrap(), ticket["outcome"].as_str().unwrap())
        };
        let report = self.json();
        let actual: Vec<_> =
            report["tickets"].as_array().into_iter().flatten().map(format_ticket).collect();
        assert_eq!(actual, expected, "{self}");
        self
    }
}

#[track_caller]
fn assert_contains_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}
