//! The state of a shell: variables, options, working directory and file access.

use donegate_abi::files::{Access, FileError, Kind, Stat};
use donegate_plan::Stream;

use crate::locale::Locale;
use crate::stop::{PathError, ShellResult, classify_fs_error, unreadable_error, unsupported};
use crate::streams::{Reader, Sink, Source, Streams};
use crate::system::{Entry, System};

/// A subshell runs on a clone of this state.
#[derive(Clone)]
pub struct ShellState<'a> {
    pub system: &'a dyn System,
    pub env: &'a [(String, String)],
    pub locale: Locale,
    pub variables: Vec<(String, String)>,
    pub cwd: String,
    pub status: u8,
    pub errexit: bool,
    pub nounset: bool,
    pub pipefail: bool,
    /// Within a condition, where `set -e` does not apply.
    pub in_condition: bool,
    /// The status of each command that the current `xargs` has run.
    pub child_statuses: Vec<u8>,
}

impl<'a> ShellState<'a> {
    pub fn assign(&mut self, name: &str, value: String) {
        self.variables.retain(|(key, _)| key != name);
        self.variables.push((name.to_owned(), value));
    }

    pub fn get_variable(&self, name: &str) -> Option<&str> {
        let binding = self.variables.iter().chain(self.env).find(|(key, _)| key == name);
        binding.map(|(_, value)| value.as_str())
    }

    /// Writes `message` to stderr. Its text is version-dependent, so capturing it is unsupported.
    pub fn write_error(&self, streams: &Streams, message: &str) -> ShellResult {
        match streams.err {
            Sink::Null => {}
            Sink::Real(Stream::Err) => {
                self.system.write(Stream::Err, format!("{message}\n").as_bytes())
            }
            _ => return Err(unsupported(message, "is captured, and its text varies by version")),
        }
        Ok(())
    }

    pub fn resolve_path(&self, path: &str) -> String {
        if path.starts_with('/') { path.to_owned() } else { join(&self.cwd, path) }
    }

    pub fn stat(&self, path: &str, follow: bool) -> ShellResult<Result<Stat, PathError>> {
        if path.is_empty() {
            return classify_fs_error(path, Err(FileError::Missing));
        }
        classify_fs_error(path, self.system.stat(&self.resolve_path(path), follow))
    }

    pub fn get_kind(&self, path: &str, follow: bool) -> ShellResult<Option<Kind>> {
        Ok(self.stat(path, follow)?.ok().map(|stat| stat.kind))
    }

    /// The entries of a directory that is known to exist.
    pub fn list_entries(&self, directory: &str) -> ShellResult<Vec<Entry>> {
        self.system.list(&self.resolve_path(directory)).map_err(|_| unreadable_error(directory))
    }

    /// Returns [`Stop::Unsupported`](crate::stop::Stop) if the mode of `path` forbids `access`.
    pub fn require_access(&self, path: &str, access: Access) -> ShellResult {
        match self.system.check_access(&self.resolve_path(path), access) {
            Ok(false) => Err(unreadable_error(path)),
            _ => Ok(()),
        }
    }

    pub fn open(&self, path: &str) -> ShellResult<Result<Reader<'a>, PathError>> {
        match self.resolve_source(path)? {
            Ok(source) => Reader::new(self.system, source),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Returns the input source for `path`, which must be a regular file or `/dev/null`.
    pub fn resolve_source(&self, path: &str) -> ShellResult<Result<Source, PathError>> {
        if path == "/dev/null" {
            return Ok(Ok(Source::Empty));
        }
        match self.stat(path, true)? {
            Ok(stat) if stat.kind == Kind::File => {
                Ok(Ok(Source::File(self.resolve_path(path), stat.size)))
            }
            Ok(_) => Err(unsupported(path, "is not a regular file")),
            Err(error) => Ok(Err(error)),
        }
    }
}

/// Joins `directory` and `name`. An empty `directory` denotes the working directory.
pub fn join(directory: &str, name: &str) -> String {
    let separator = if directory.is_empty() || directory.ends_with('/') { "" } else { "/" };
    [directory, separator, name].concat()
}
