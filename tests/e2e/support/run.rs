//! A finished command, and assertions that show all of it when they fail.

use std::fmt;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

pub struct Run {
    /// The exit code, or 128 plus the signal that killed it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub trait RunExt {
    /// Runs the command to its end.
    fn run(&mut self) -> Run;
    /// The same, with `input` on standard input.
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Run;
}

impl RunExt for Command {
    fn run(&mut self) -> Run {
        self.output().unwrap_or_else(|cause| panic!("cannot start {self:?}: {cause}")).into()
    }

    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Run {
        let mut child = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            // The command is free not to read it.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap().into()
        })
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Run {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    /// Asserts that standard output or standard error contains `text`.
    #[track_caller]
    pub fn expect_text(self, text: &str) -> Self {
        assert!(self.has_text(text), "`{text}` is missing: {self}");
        self
    }

    #[track_caller]
    pub fn expect_no_text(self, text: &str) -> Self {
        assert!(!self.has_text(text), "`{text}` is present: {self}");
        self
    }

    /// Asserts the `status` of every check in a JSON report.
    #[track_caller]
    pub fn expect_statuses(self, statuses: &[&str]) -> Self {
        let report = self.json();
        let found: Vec<_> = report["checks"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|check| check["status"].as_str().unwrap())
            .collect();
        assert_eq!(found, statuses, "{self}");
        self
    }

    /// Standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|cause| panic!("not JSON ({cause}): {self}"))
    }

    /// Standard output, which must be JSON Lines.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        let parse = |line| {
            serde_json::from_str(line)
                .unwrap_or_else(|cause| panic!("not JSON Lines ({cause}): {self}"))
        };
        self.stdout.lines().map(parse).collect()
    }

    fn has_text(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "exit {}\n--- stdout\n{:.6000}\n--- stderr\n{:.6000}",
            self.code, self.stdout, self.stderr
        )
    }
}
