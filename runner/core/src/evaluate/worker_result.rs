//! Verifies a worker's exit status and its result.

use std::fmt;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::report::{Violation, ViolationCode};
use crate::support::input_file;
use crate::support::time_limit::TimeLimit;

/// A result with more leading whitespace than this is treated as empty.
const MAX_PREFIX_BYTES: u64 = 1 << 20;

/// How a worker's process terminated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerExit {
    /// It exited with this code.
    Exited(u8),
    /// This signal killed it.
    Signaled(i32),
    /// It exceeded this timeout.
    TimedOut(TimeLimit),
    /// Its loop was interrupted, and terminated it.
    Interrupted,
    /// Its loop was killed, as a later loop detected.
    Killed,
}

impl WorkerExit {
    /// Exit code 0.
    pub const SUCCESS: Self = Self::Exited(0);
}

impl fmt::Display for WorkerExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited {code}"),
            Self::Signaled(signal) => match signal_hook::low_level::signal_name(*signal) {
                Some(name) => write!(f, "died by signal {signal} ({name})"),
                None => write!(f, "died by signal {signal}"),
            },
            Self::TimedOut(limit) => write!(f, "timed out after {limit}"),
            Self::Interrupted => f.write_str("was interrupted"),
            Self::Killed => f.write_str("was interrupted when its loop was killed"),
        }
    }
}

/// The worker's own summary of its work.
#[derive(Clone, Debug)]
pub enum WorkerResult {
    /// The summary itself.
    Text(String),
    /// A file that contains the summary.
    File {
        /// The path of the file.
        path: PathBuf,
        /// The file's modification time before the worker started. An unmodified file is rejected.
        previous_mtime: Option<SystemTime>,
    },
}

impl WorkerResult {
    /// Returns the reason that the result is rejected, if any. No link may leave `workspace`.
    pub fn find_invalid_reason(&self, workspace: &Path) -> Option<String> {
        let is_blank = |text: &str| text.trim_start_matches('\u{feff}').trim().is_empty();
        let (path, old) = match self {
            Self::Text(text) => return is_blank(text).then(|| "empty".to_owned()),
            Self::File { path, previous_mtime: old } => (path, old),
        };
        if let Err(error) = input_file::validate_links(path, Some(workspace)) {
            return Some(error.to_string());
        }
        input_file::record_input(path);
        let mut prefix = Vec::new();
        let reason = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => "missing".to_owned(),
            Err(error) => error.to_string(),
            Ok(file) if !file.is_file() => "not a regular file".to_owned(),
            Ok(file) => match File::open(path)
                .and_then(|file| file.take(MAX_PREFIX_BYTES).read_to_end(&mut prefix))
            {
                Err(error) => error.to_string(),
                Ok(_) if is_blank(&String::from_utf8_lossy(&prefix)) => {
                    "missing, as the file contains only whitespace".to_owned()
                }
                Ok(_) if file.modified().ok() == *old => {
                    "missing, as the file is from before this visit".to_owned()
                }
                Ok(_) => return None,
            },
        };
        Some(format!("{reason} ({})", path.display()))
    }
}

/// Returns the violations of a worker that terminated with `exit` and wrote `result`.
pub(super) fn find_worker_violations(
    exit: Option<WorkerExit>,
    result: Option<&WorkerResult>,
    is_result_required: bool,
    workspace: &Path,
) -> impl Iterator<Item = Violation> {
    let exit = exit.filter(|exit| *exit != WorkerExit::SUCCESS);
    let result = match result {
        _ if !is_result_required => None,
        Some(result) => result.find_invalid_reason(workspace),
        None => Some("missing; name the file that contains it with --result".to_owned()),
    };
    let exit = exit.map(|exit| Violation::new(ViolationCode::WorkerFailed, "worker", exit));
    exit.into_iter()
        .chain(result.map(|reason| Violation::new(ViolationCode::ResultMissing, "result", reason)))
}
