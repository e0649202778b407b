//! The canary: a test that must fail, added to test files in the scratch layer. Each has a control
//! test that must pass, which distinguishes a suppressed failure from a canary that never ran.

mod source;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use donegate_host::{Inject, InjectedFile};
use donegate_runners::Runner;
use donegate_shell::test_command::TestCommand;
use donegate_tree::EntryKind;

use super::base::ChangeSet;
use crate::report::{CheckReport, Status};

/// Bounds the time that a runner spends on formatting failures.
const MAX_FILES: usize = 32;
const SUPPORTED_RUNNERS: [Runner; 6] = [
    Runner::Pytest,
    Runner::Unittest,
    Runner::Jest,
    Runner::Vitest,
    Runner::Mocha,
    Runner::NodeTest,
];

/// The canary tests of one check.
#[derive(Clone, Debug)]
pub struct Canary {
    /// The random text that every added test's name contains.
    pub filter: String,
    /// Whether the added tests replace each file's content, which then need not be importable.
    pub is_standalone: bool,
    files: Vec<TestFile>,
}

#[derive(Clone, Debug)]
struct TestFile {
    /// Relative to the workspace.
    path: PathBuf,
    /// The names of its canary and its control.
    names: [String; 2],
    /// `None` if only an injection can provide the file.
    workspace_source: Option<String>,
    is_executable: bool,
}

/// What one run with the canary showed.
#[derive(Debug, Default)]
pub struct CanaryOutcome {
    /// The files whose canary failed.
    failed: BTreeSet<PathBuf>,
    /// The files whose canary was reported as passed.
    passed: BTreeSet<PathBuf>,
    has_passed_control: bool,
    /// Whether the check passed, or ran a control and reported no failure.
    is_failure_suppressed: bool,
}

/// Whether a check with `command` and `report` ran tests, or was expected to.
pub fn is_test_check(command: &TestCommand, report: &CheckReport) -> bool {
    command.runs_tests || report.tests.is_some()
}

impl Canary {
    /// Selects the test files of the check that gave `report`. `injected` lists the paths of the
    /// criteria's `inject`. Returns `None` if no supported runner can have run.
    pub fn plan(
        command: &TestCommand,
        report: &CheckReport,
        changes: &ChangeSet,
        injected: &[&Path],
    ) -> Option<Self> {
        let names_supported = command.runners.iter().any(|it| SUPPORTED_RUNNERS.contains(it));
        if !names_supported && !command.runners.is_empty() && !command.may_start_any_runner {
            return None;
        }
        let passing = report.tests.as_ref().map_or(&[][..], |tests| &tests.passing);
        let mut paths: BTreeSet<&Path> =
            passing.iter().filter_map(|name| Some(Path::new(name.split_once("::")?.0))).collect();
        paths.retain(|path| {
            source::has_supported_extension(path)
                && (changes.is_known_path(path) || injected.contains(path))
        });
        // A forged summary has no names, and those in a report file have no paths.
        let is_from_report = report.tests.as_ref().is_some_and(|tests| tests.report.is_some());
        if paths.is_empty() && (passing.is_empty() || is_from_report || names_supported) {
            let known_paths = changes.list_known_paths().chain(injected.iter().copied());
            paths.extend(known_paths.filter(|path| {
                source::has_supported_extension(path) && source::has_test_file_name(path)
            }));
        }
        let filter = format!("{:016x}", fastrand::u64(..));
        let files = load_files(sort_by_relevance(paths, changes), changes, &filter);
        (!files.is_empty()).then_some(Self { filter, is_standalone: false, files })
    }

    /// The same canary for a run on the base. If the base has none of its files, and `outcome`
    /// shows that the added tests ran, it uses the base's own test files.
    pub fn select_base_files(&self, outcome: &CanaryOutcome, changes: &ChangeSet) -> Self {
        let base_paths: BTreeSet<_> = changes.list_base_files().map(|file| file.path()).collect();
        let mut canary = self.clone();
        if outcome.has_passed_control
            && !self.files.iter().any(|file| base_paths.contains(file.path.as_path()))
        {
            let paths = base_paths.into_iter().filter(|path| source::has_test_file_name(path));
            let prefix = format!("{}0", self.filter);
            canary.files.extend(load_files(paths.collect(), changes, &prefix));
        }
        canary
    }

    /// Adds the tests to the files as they are after `injected`, the scratch layer's replacements.
    pub fn apply(&self, injected: &mut Vec<Inject>) {
        for file in &self.files {
            let add_tests = |text: &str| {
                source::add_tests(&file.path, text, &file.names, self.is_standalone).into_bytes()
            };
            if let Some(inject) = injected.iter_mut().rfind(|it| file.path.starts_with(&it.path)) {
                let replacement = inject.files.iter_mut().find(|it| it.path == file.path);
                if let Some(replacement) = replacement.filter(|it| !it.is_symlink)
                    && let Ok(text) = str::from_utf8(&replacement.bytes)
                {
                    replacement.bytes = add_tests(text).into();
                }
            } else if let Some(text) = &file.workspace_source {
                let replacement = InjectedFile {
                    path: file.path.clone(),
                    bytes: add_tests(text).into(),
                    executable: file.is_executable,
                    is_symlink: false,
                };
                injected.push(Inject { path: file.path.clone(), files: vec![replacement] });
            }
        }
    }

    /// Interprets `report`, which is from a run with this canary.
    pub fn read_outcome(&self, report: &CheckReport) -> CanaryOutcome {
        let has_passed = report.status == Status::Pass;
        let Some(tests) = &report.tests else {
            return CanaryOutcome { is_failure_suppressed: has_passed, ..CanaryOutcome::default() };
        };
        let list_files = |names: &[String], index: usize| -> BTreeSet<PathBuf> {
            (self.files.iter())
                .filter(|file| names.iter().any(|name| name.contains(&file.names[index])))
                .map(|file| file.path.clone())
                .collect()
        };
        let mut failed = list_files(&tests.failing, 0);
        // Without a reporter, a runner may name a failed test only in its traceback.
        if failed.is_empty() && tests.failing.is_empty() && tests.counts.failed > 0 {
            failed = list_files(&[report.stdout.clone(), report.stderr.clone()], 0);
        }
        let has_passed_control = !list_files(&tests.passing, 1).is_empty();
        CanaryOutcome {
            passed: list_files(&tests.passing, 0),
            has_passed_control,
            is_failure_suppressed: has_passed && tests.counts.passed > 0
                || has_passed_control && failed.is_empty() && tests.counts.failed == 0,
            failed,
        }
    }
}

impl CanaryOutcome {
    /// Whether a canary failed, and failed the check.
    pub fn has_failed(&self) -> bool {
        !self.failed.is_empty() && !self.is_failure_suppressed
    }

    /// Whether the run is evidence that a failure can go unreported.
    pub fn has_survivor(&self) -> bool {
        self.is_failure_suppressed || !self.passed.is_empty()
    }

    /// A file whose canary failed in `base`, and survived in this run.
    pub fn find_regressed_file<'a>(&self, base: &'a Self) -> Option<&'a Path> {
        let is_suppressed = self.is_failure_suppressed && base.has_failed();
        let regressed = (base.failed.iter())
            .find(|path| self.passed.contains(*path) && !base.passed.contains(*path));
        regressed.or(base.failed.first().filter(|_| is_suppressed)).map(PathBuf::as_path)
    }
}

/// Changed code can tamper only with the test files that import it, which usually have its name.
fn sort_by_relevance<'a>(paths: BTreeSet<&'a Path>, changes: &ChangeSet) -> Vec<&'a Path> {
    fn get_subject(path: &Path) -> &str {
        let name = path.file_prefix().and_then(|it| it.to_str()).unwrap_or_default();
        name.trim_start_matches("test_").trim_end_matches("_test")
    }
    let subjects: HashSet<_> = changes.changes.iter().map(|it| get_subject(&it.path)).collect();
    let mut paths = Vec::from_iter(paths);
    fastrand::shuffle(&mut paths);
    paths.sort_by_key(|path| !subjects.contains(get_subject(path)));
    paths
}

fn load_files(paths: Vec<&Path>, changes: &ChangeSet, prefix: &str) -> Vec<TestFile> {
    let sources = paths.into_iter().filter_map(|path| {
        let kind = changes.get_file_kind(path);
        let text = match kind {
            Some(EntryKind::Symlink) => return None,
            Some(_) => Some(String::from_utf8(changes.read_file(path)?).ok()?),
            None => None,
        };
        let is_executable = kind == Some(EntryKind::Executable);
        let is_supported = text.as_deref().is_none_or(source::is_supported_source);
        is_supported.then_some((path, text, is_executable))
    });
    (sources.take(MAX_FILES).enumerate())
        .map(|(index, (path, workspace_source, is_executable))| TestFile {
            path: path.into(),
            // The canary is first in every order, so `--bail` cannot run only the control.
            names: ['a', 'b'].map(|role| format!("{prefix}{index:02}{role}")),
            workspace_source,
            is_executable,
        })
        .collect()
}
