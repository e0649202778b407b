//! `donegate goal`

mod acceptance;
mod ledger;
mod life;
mod state_directory;
mod tree;

use std::io::Write;
use std::net::TcpListener;
use std::thread;

use serde_json::Value;

use crate::support::{Project, Run, RunExt};

impl Project {
    /// Runs `donegate goal ARGS --json`.
    pub fn goal(&self, args: &[&str]) -> Run {
        self.donegate(&["goal"]).args(args).arg("--json").run()
    }

    /// Creates a goal with the additional `args`, and returns its id.
    #[track_caller]
    pub fn new_goal(&self, args: &[&str]) -> String {
        let created = self.goal(&[&["new", "the work"], args].concat()).expect_code(0);
        created.json()["goal"]["id"].as_str().unwrap().to_owned()
    }

    /// Returns the output of `goal show --json` for the default goal.
    #[track_caller]
    pub fn show_goal(&self) -> Value {
        self.goal(&["show"]).expect_code(0).json()
    }

    /// The kinds of the entries in the default goal's log.
    #[track_caller]
    pub fn list_event_kinds(&self) -> Vec<String> {
        let log = self.goal(&["log"]).expect_code(0).json();
        log["log"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["kind"].as_str().unwrap().to_owned())
            .collect()
    }
}

impl Run {
    #[track_caller]
    pub fn expect_goal(self, status: &str) -> Self {
        assert_eq!(self.json()["goal"]["status"], status, "{self}");
        self
    }
}

/// Lets a test act at a known point in the middle of a check.
pub struct Rendezvous {
    listener: TcpListener,
    pub port: String,
}

impl Rendezvous {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { port: listener.local_addr().unwrap().port().to_string(), listener }
    }

    /// A command that waits until the test has acted.
    pub fn wait(&self) -> String {
        format!("read -r _ < /dev/tcp/127.0.0.1/{}", self.port)
    }

    /// Runs `goal complete`, and calls `act` with the number of each run that reaches `wait`.
    pub fn complete(&self, project: &Project, act: impl FnMut(usize)) -> (Run, usize) {
        self.run_command(|| project.goal(&["complete", "--allow-port", &self.port]), act)
    }

    /// Like [`Rendezvous::complete`], for any `command`.
    pub fn run_command(
        &self,
        command: impl FnOnce() -> Run + Send,
        mut act: impl FnMut(usize),
    ) -> (Run, usize) {
        self.listener.set_nonblocking(true).unwrap();
        thread::scope(|scope| {
            let completion = scope.spawn(command);
            let mut run_count = 0;
            while !completion.is_finished() {
                // File times tick more slowly than a check starts.
                thread::sleep(std::time::Duration::from_millis(20));
                if let Ok((mut check, _)) = self.listener.accept() {
                    run_count += 1;
                    act(run_count);
                    check.write_all(b"\n").unwrap();
                }
            }
            (completion.join().unwrap(), run_count)
        })
    }
}
