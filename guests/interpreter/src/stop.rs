//! The errors and control flow that end execution early.

use std::pin::Pin;

use donegate_abi::files::FileError;

/// A `word` that cannot be emulated exactly, and the `reason`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unsupported {
    pub word: String,
    pub reason: &'static str,
}

impl Unsupported {
    pub fn new(word: &str, reason: &'static str) -> Self {
        Self { word: word.to_owned(), reason }
    }
}

pub enum Stop {
    /// The command cannot be emulated exactly. Contains the reason.
    Unsupported(String),
    /// The current shell or subshell ends.
    Exit(u8),
    /// The next stage of the pipeline has stopped reading.
    BrokenPipe,
}

pub type ShellResult<T = ()> = Result<T, Stop>;

pub type StatusFuture<'a> = Pin<Box<dyn Future<Output = ShellResult<u8>> + 'a>>;

/// Converts [`Stop::Exit`] into the exit status of a subshell.
pub fn catch_exit(result: ShellResult<u8>) -> ShellResult<u8> {
    match result {
        Err(Stop::Exit(status)) => Ok(status),
        other => other,
    }
}

impl From<Unsupported> for Stop {
    fn from(error: Unsupported) -> Self {
        unsupported(&error.word, error.reason)
    }
}

/// Returns [`Unsupported`] with `word` and `reason` if `condition` is true.
pub fn reject_if(condition: bool, word: &str, reason: &'static str) -> Result<(), Unsupported> {
    if condition { Err(Unsupported::new(word, reason)) } else { Ok(()) }
}

pub fn unsupported(word: &str, reason: &str) -> Stop {
    Stop::Unsupported(format!("`{word}` {reason}"))
}

/// The `strerror` message for a path that a native program would also fail to access.
#[derive(Clone, Copy)]
pub struct PathError(pub &'static str);

const NOT_FOUND_MESSAGE: &str = "No such file or directory";

impl PathError {
    pub fn is_missing(self) -> bool {
        self.0 == NOT_FOUND_MESSAGE
    }
}

/// Separates errors that a native tool would report (inner) from unsupported cases (outer).
pub fn classify_fs_error<T>(
    path: &str,
    result: Result<T, FileError>,
) -> ShellResult<Result<T, PathError>> {
    let message = match result {
        Ok(value) => return Ok(Ok(value)),
        Err(FileError::Missing) => NOT_FOUND_MESSAGE,
        Err(FileError::NotADirectory) => "Not a directory",
        Err(FileError::Loop) => "Too many levels of symbolic links",
        Err(FileError::Denied) => "Permission denied",
        Err(FileError::Hidden) => {
            return Err(unsupported(path, "is outside what the check may read"));
        }
        Err(FileError::Unsupported) => return Err(unreadable_error(path)),
    };
    Ok(Err(PathError(message)))
}

pub fn unreadable_error(path: &str) -> Stop {
    unsupported(path, "cannot be read as a native program would read it")
}
