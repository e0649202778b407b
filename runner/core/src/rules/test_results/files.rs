//! Finds the report files that a check wrote, and parses them in the results guest.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use donegate_fs::{normalize, read_bounded};
use donegate_host::{Job, Program, Sandbox};
use donegate_runners::Status;

use crate::rules::builtin::run_guest;
use crate::support::error::Error;

const MAX_REPORT_BYTES: u64 = 128 << 20;
const MAX_LIST_BYTES: usize = 256 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);

/// The files that `tests.report` names.
pub struct ReportFiles<'a> {
    pattern: &'a str,
    cwd: PathBuf,
    /// The modification time of each report that existed before the check.
    stale: HashMap<PathBuf, Option<SystemTime>>,
    /// The old reports that were removed.
    pub cleared: Vec<PathBuf>,
}

impl<'a> ReportFiles<'a> {
    /// Call before the check. Old reports are removed from the scratch layer, if there is one, since
    /// `touch` would otherwise make a planted one look new.
    pub fn prepare(
        pattern: &'a str,
        cwd: PathBuf,
        root: &Path,
        sandbox: &mut Sandbox,
    ) -> Result<Self, Error> {
        let mut files = Self { pattern, cwd, stale: HashMap::new(), cleared: Vec::new() };
        for (path, modified) in files.list_reports(sandbox)? {
            match path.strip_prefix(root).map(|path| sandbox.remove_path(path)) {
                Ok(Ok(())) => files.cleared.push(path),
                Ok(Err(error)) if error.kind() != ErrorKind::Unsupported => {
                    return Err(Error::refused(format!(
                        "cannot clear the old test report {}: {error}",
                        path.display()
                    )));
                }
                _ => drop(files.stale.insert(path, modified)),
            }
        }
        Ok(files)
    }

    /// The reports written since [`ReportFiles::prepare`], by their absolute paths.
    pub(super) fn list_changed_reports(
        &self,
        sandbox: &mut Sandbox,
    ) -> Result<Vec<PathBuf>, Error> {
        let mut files = self.list_reports(sandbox)?;
        files.retain(|(path, modified)| self.stale.get(path) != Some(modified));
        Ok(files.into_iter().map(|(path, _)| path).collect())
    }

    /// Like [`ReportFiles::list_changed_reports`], but it is an error if there is none.
    pub fn list_new_reports(&self, sandbox: &mut Sandbox) -> Result<Vec<PathBuf>, Error> {
        let files = self.list_changed_reports(sandbox)?;
        if files.is_empty() {
            return Err(Error::refused(format!(
                "this run wrote no test report at {}",
                self.pattern
            )));
        }
        Ok(files)
    }

    /// The name and status of each test in `reports`. A repeated test counts once, with its worst
    /// status.
    pub(super) fn read(
        &self,
        reports: &[PathBuf],
        sandbox: &mut Sandbox,
    ) -> Result<Vec<(Status, String)>, Error> {
        let mut list = Vec::new();
        for path in reports {
            let name = path.strip_prefix(&self.cwd).unwrap_or(path).display();
            self.parse_report(path, sandbox, &mut list)
                .map_err(|error| error.with_context(format_args!("test report {name}")))?;
        }
        let list = String::from_utf8_lossy(&list);
        let mut tests = indexmap::IndexMap::new();
        for (letter, key) in list.lines().filter_map(|line| line.split_once('\t')) {
            let status = match letter {
                "a" => Status::Passed,
                "d" => Status::AmbiguousPass,
                "s" => Status::Skipped,
                _ => Status::Failed,
            };
            let worst = tests.entry(key).or_insert(status);
            *worst = status.max(*worst);
        }
        let name = |key: &str| key.split_once('\t').map_or(key, |(_suite, name)| name).to_owned();
        Ok(tests.into_iter().map(|(key, status)| (status, name(key))).collect())
    }

    fn parse_report(
        &self,
        path: &Path,
        sandbox: &mut Sandbox,
        list: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let input = sandbox
            .open_file(path)
            .and_then(|file| read_bounded(file, MAX_REPORT_BYTES))
            .map_err(Error::refused)?;
        self.run_builtin(sandbox, &donegate_guests::RESULTS, &input, list)
    }

    fn list_reports(
        &self,
        sandbox: &mut Sandbox,
    ) -> Result<Vec<(PathBuf, Option<SystemTime>)>, Error> {
        let names = if self.pattern.contains(['*', '?']) {
            String::from_utf8_lossy(&self.expand_pattern(sandbox)?).into_owned()
        } else {
            self.pattern.to_owned()
        };
        let paths = names.split_terminator('\0').map(|name| normalize(&self.cwd.join(name)));
        let read_modified = |path: PathBuf| {
            let file = sandbox.open_file(&path).ok()?;
            Some((path, file.metadata().and_then(|metadata| metadata.modified()).ok()))
        };
        Ok(paths.filter_map(read_modified).collect())
    }

    /// The pattern's matches as checks see them, each ending in NUL.
    fn expand_pattern(&self, sandbox: &mut Sandbox) -> Result<Vec<u8>, Error> {
        let escaped = |c: char| match c {
            '*' | '?' | '/' => c.to_string(),
            '\'' => "\\'".to_owned(),
            _ => format!("'{c}'"),
        };
        let pattern: String = self.pattern.chars().map(escaped).collect();
        let script = format!("shopt -s globstar; printf '%s\\0' {pattern}");
        let mut output = Vec::new();
        let done =
            self.run_builtin(sandbox, &donegate_guests::WRAP, script.as_bytes(), &mut output);
        done.map(|()| output)
            .map_err(|error| error.with_context(format_args!("test report {}", self.pattern)))
    }

    fn run_builtin(
        &self,
        sandbox: &mut Sandbox,
        guest: &'static donegate_guests::Guest,
        input: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let program = Program::builtin(guest);
        let job = Job { input, ..Job::new(&program, &self.cwd, TIMEOUT) };
        run_guest(sandbox, job, output, MAX_LIST_BYTES, &mut |_| {})
    }
}
