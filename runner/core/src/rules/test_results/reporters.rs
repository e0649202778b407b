//! Installs the runners' reporters for one check, and reads what they recorded.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use donegate_fs::{normalize, read_bounded};
use donegate_host::{Sandbox, SharedDirectory};
use donegate_runners::{RecordedRun, Reporter, Runner, WRAPPER_DIRECTORY, create_cargo_wrapper};
use donegate_shell::test_command::TestCommand;

use crate::criteria::Check;

const RESULTS_DIRECTORY: &str = "results";
const MAX_RESULTS_BYTES: u64 = 256 << 20;
const MAX_SOURCE_BYTES: u64 = 1 << 20;

/// Each runner's runs, oldest first.
pub type RecordedRuns = BTreeMap<Runner, Vec<RecordedRun>>;

pub struct InstalledReporters {
    directory: SharedDirectory,
    /// The workspace's path as the check sees it.
    workspace: PathBuf,
}

impl InstalledReporters {
    /// Adds the reporters' variables to `env`. Returns `None` if `check` cannot start a runner that
    /// has a reporter, or if the sandbox has no writable directory; its output is still parsed.
    /// If `runs_all_tests`, the runners continue after a failure.
    pub fn install(
        check: &Check,
        command: &TestCommand,
        runs_all_tests: bool,
        workspace: &Path,
        cwd: &Path,
        env: &mut Vec<(String, String)>,
        sandbox: &mut Sandbox,
    ) -> Option<Self> {
        let may_start_any =
            command.may_start_any_runner || check.tests.is_some() && command.runners.is_empty();
        let runners = if may_start_any { Runner::ALL } else { &command.runners };
        let wraps_cargo = runs_all_tests
            && runners.iter().any(|it| [Runner::CargoTest, Runner::Nextest].contains(it));
        let mut runners: Vec<_> =
            runners.iter().filter(|runner| runner.reporter.is_some()).collect();
        runners.sort_by_key(|runner| runner.reporter.map(|reporter| reporter.variable));
        runners.dedup_by_key(|runner| runner.reporter.map(|reporter| reporter.files));
        if runners.is_empty() && !wraps_cargo {
            return None;
        }
        let mut scripts = check.run.clone().unwrap_or_default();
        for path in &command.scripts {
            scripts.push('\n');
            scripts += &read_source(&cwd.join(path), sandbox);
        }
        let mut install_all = || {
            let directory = sandbox.create_shared_directory()?;
            directory.create_directory(RESULTS_DIRECTORY)?;
            directory.create_directory(WRAPPER_DIRECTORY)?;
            let mut variables = sandbox.environment().clone();
            variables.extend(env.iter().cloned());
            let get_value = |name| variables.get(name).map_or("", String::as_str);
            let path = directory.path().to_str().ok_or(io::ErrorKind::InvalidFilename)?;
            let search_path: Vec<_> =
                std::env::split_paths(get_value("PATH")).map(|entry| cwd.join(entry)).collect();
            let mut has_wrappers = false;
            env.extend(runs_all_tests.then(|| ("DONEGATE_TEST_ALL".into(), "1".into())));
            if wraps_cargo
                && is_installed("cargo", &search_path, sandbox)
                && let Some(text) = create_cargo_wrapper(path)
            {
                directory.write_file(&format!("{WRAPPER_DIRECTORY}/cargo"), text.as_bytes())?;
                has_wrappers = true;
            }
            for runner in &runners {
                let Some(reporter) = runner.reporter else { continue };
                let user_value = get_value(reporter.variable);
                let Some(value) = (reporter.extend_value)(path, user_value) else { continue };
                has_wrappers |=
                    write_reporter(runner, reporter, &directory, &search_path, sandbox)?;
                if reporter.should_set_variable(user_value, &scripts, !may_start_any) {
                    env.push((reporter.variable.into(), value));
                }
            }
            if has_wrappers {
                let value = format!("{path}/{WRAPPER_DIRECTORY}:{}", get_value("PATH"));
                env.push(("PATH".into(), value));
            }
            io::Result::Ok(Self { directory, workspace: sandbox.map_path(workspace) })
        };
        install_all()
            .inspect_err(|error| tracing::warn!(%error, "cannot install test reporters"))
            .ok()
    }

    /// The runs, with paths relative to the workspace.
    pub fn read_runs(&self) -> io::Result<RecordedRuns> {
        let mut runs = RecordedRuns::new();
        for (name, bytes) in self.directory.read_files(RESULTS_DIRECTORY, MAX_RESULTS_BYTES)? {
            let prefix = name.split_once('.').map(|(prefix, _)| prefix);
            let Some(runner) =
                Runner::ALL.iter().find(|runner| Some(runner.results_prefix) == prefix)
            else {
                continue;
            };
            let mut run = (runner.parse_results)(&String::from_utf8_lossy(&bytes));
            let root = format!("{}/", self.workspace.display());
            for name in
                run.tests.iter_mut().map(|test| &mut test.name).chain(&mut run.focused_files)
            {
                if name.starts_with(&root) {
                    name.drain(..root.len());
                }
            }
            runs.entry(*runner).or_default().push(run);
        }
        Ok(runs)
    }
}

/// Writes the files and wrappers of the reporter of `runner`. Returns whether there is a wrapper.
fn write_reporter(
    runner: &Runner,
    reporter: &Reporter,
    directory: &SharedDirectory,
    search_path: &[PathBuf],
    sandbox: &mut Sandbox,
) -> io::Result<bool> {
    let path = directory.path().to_string_lossy();
    for (name, content) in reporter.files {
        let mut content = content.replace("@DIRECTORY@", &path);
        if name.ends_with(".cjs") {
            // V8's coverage names a script by this URL, and coverage tools omit `node:` URLs.
            content += &format!("//# sourceURL=node:donegate/{name}\n");
        }
        for (_, user_file) in runner.inherited_files.iter().filter(|(target, _)| target == name) {
            if let Some(home) = std::env::home_dir() {
                content += &read_source(&home.join(user_file), sandbox);
            }
        }
        directory.write_file(name, content.as_bytes())?;
    }
    let wrappers =
        reporter.create_wrappers(&path, |program| is_installed(program, search_path, sandbox));
    for (program, text) in &wrappers {
        directory.write_file(&format!("{WRAPPER_DIRECTORY}/{program}"), text.as_bytes())?;
    }
    Ok(!wrappers.is_empty())
}

fn is_installed(program: &str, search_path: &[PathBuf], sandbox: &mut Sandbox) -> bool {
    search_path.iter().any(|entry| sandbox.open_file(&entry.join(program)).is_ok())
}

/// The text of the file at the absolute `path` as checks see it, or nothing if it is unreadable.
pub(super) fn read_source(path: &Path, sandbox: &mut Sandbox) -> String {
    let bytes =
        sandbox.open_file(&normalize(path)).and_then(|file| read_bounded(file, MAX_SOURCE_BYTES));
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}
