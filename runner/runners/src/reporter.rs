//! Code that a runner loads through an environment variable, and that records each test's result.
//!
//! donegate writes a reporter's files to a temporary directory of the check. A reporter prints
//! nothing. It writes each run to a new file in the subdirectory `results`, with a record on each line:
//!
//! | Record | Meaning |
//! |---|---|
//! | `passed NAME`, `failed NAME`, `skipped NAME` | A test's result. `NAME` is `FILE::TEST`, where `FILE` is absolute. |
//! | `focused FILE` | A focused test in `FILE` kept others from running. |
//! | `end` | The run reached its normal end. |
//!
//! A reporter creates its file before any test code loads, so that a missing `end` shows an early exit.
//! It sets `DONEGATE_TEST_RUN` for child processes, and does nothing if that is set: a run that a
//! test starts is not part of the suite.
//!
//! If `DONEGATE_TEST_FILTER` is set, the reporters for Python and Node.js select the tests whose names
//! contain its alphanumeric value. If `DONEGATE_TEST_ALL` is 1, a reporter overrides options such as
//! `--bail`, so that no failure ends the run.

use crate::results::{Status, TestCase};

pub struct Reporter {
    /// The name and content of each file. `@DIRECTORY@` in it becomes the directory's path.
    pub files: &'static [(&'static str, &'static str)],
    pub variable: &'static str,
    /// The value of `variable`, given the reporter's absolute directory and the user's value, which
    /// may be empty and must stay in effect. `None` leaves the variable unchanged.
    pub extend_value: fn(directory: &str, value: &str) -> Option<String>,
}

/// Lists files of the `reporters` directory for [`Reporter::files`].
macro_rules! include_files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../reporters/", $name)))),*] };
}

/// For pytest and unittest. `PYTEST_PLUGINS` would fail every run that replaces `PYTHONPATH`.
pub(crate) const PYTHON_REPORTER: Reporter = Reporter {
    files: include_files!("sitecustomize.py", "pytest_plugin.py", "unittest_hooks.py"),
    variable: "PYTHONPATH",
    extend_value: |directory, value| {
        let separator = if value.is_empty() { "" } else { ":" };
        (!directory.contains(':')).then(|| format!("{directory}{separator}{value}"))
    },
};

/// For the runners that Node.js runs.
pub(crate) const NODE_REPORTER: Reporter = Reporter {
    files: include_files!(
        "preload.cjs",
        "run.cjs",
        "jest.cjs",
        "mocha.cjs",
        "node.cjs",
        "vitest.cjs"
    ),
    variable: "NODE_OPTIONS",
    extend_value: |directory, value| {
        let path = format!("{directory}/preload.cjs").replace('\\', r"\\").replace('"', "\\\"");
        let option = if path.contains([' ', '\\']) { format!("\"{path}\"") } else { path };
        Some(format!("{value} --require={option}").trim_start().into())
    },
};

/// Sets `GOFLAGS` in a file, because Makefiles use that variable for their own purposes.
pub(crate) const GO_REPORTER: Reporter = Reporter {
    files: include_files!("go.env", "go.sh", "go.awk"),
    variable: "GOENV",
    extend_value: |directory, value| {
        let needs_quotes = directory.contains([' ', '\'', '"']);
        (value.is_empty() && !needs_quotes).then(|| format!("{directory}/go.env"))
    },
};

/// What a reporter recorded of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordedRun {
    pub tests: Vec<TestCase>,
    pub focused_files: Vec<String>,
    pub is_finished: bool,
}

impl RecordedRun {
    /// Parses the records in `text`, and ignores other lines.
    pub fn parse(text: &str) -> Self {
        let mut run = Self::default();
        for line in text.lines() {
            let (kind, name) = line.split_once(' ').unwrap_or((line, ""));
            let mut add_test = |status| run.tests.push(TestCase { status, name: name.into() });
            match kind {
                "passed" => add_test(Status::Passed),
                "failed" => add_test(Status::Failed),
                "skipped" => add_test(Status::Skipped),
                "focused" => run.focused_files.push(name.into()),
                "end" => run.is_finished = true,
                _ => {}
            }
        }
        run
    }
}
