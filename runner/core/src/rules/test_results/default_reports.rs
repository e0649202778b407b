//! Reads the JUnit reports that a runner, such as Maven or Gradle, writes with no configuration.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_host::Sandbox;
use donegate_runners::{RecordedRun, Runner, TestCase};
use donegate_shell::test_command::TestCommand;

use super::files::ReportFiles;
use super::output_parser::TestOutputParser;
use super::reporters::RecordedRuns;
use crate::support::error::Result;

#[derive(Default)]
pub struct DefaultReports(Vec<(Runner, Result<ReportFiles<'static>>)>);

impl DefaultReports {
    /// Call before the check. Removing the old reports also makes Gradle repeat a test task that
    /// would be up to date.
    pub fn prepare(command: &TestCommand, cwd: &Path, root: &Path, sandbox: &mut Sandbox) -> Self {
        let runners = BTreeSet::from_iter(&command.runners);
        let files = runners.into_iter().filter_map(|&runner| {
            Some((runner, ReportFiles::prepare(runner.default_reports?, cwd.into(), root, sandbox)))
        });
        Self(files.collect())
    }

    /// Adds a run to `recorded` for each new report, so that a class name in two modules is two
    /// classes. Adds the reports that were removed or written to `paths`.
    pub fn read_runs(
        self,
        output: &TestOutputParser,
        recorded: &mut RecordedRuns,
        paths: &mut Vec<PathBuf>,
        sandbox: &mut Sandbox,
    ) -> Result<()> {
        for (runner, files) in self.0 {
            let files = files?;
            let reports = files.list_changed_reports(sandbox)?;
            paths.extend(files.cleared.iter().chain(&reports).cloned());
            // A class that ends the process has no report, so only the output shows it.
            let is_finished = output.runs.get(&runner).is_none_or(|runs| !runs.is_unfinished());
            for report in reports {
                let tests = files.read(&[report], sandbox)?;
                let tests = tests.into_iter().map(|(status, name)| TestCase { status, name });
                let run = RecordedRun { tests: tests.collect(), is_finished, ..Default::default() };
                recorded.entry(runner).or_default().push(run);
            }
        }
        Ok(())
    }
}
