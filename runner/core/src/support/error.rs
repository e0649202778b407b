//! The error of every command, and the exit codes.
//!
//! Each module keeps its own error type, and selects its [`Cause`] in a `From` implementation.

use std::error::Error as StdError;
use std::fmt;
use std::process::ExitCode;

use serde::{Serialize, Serializer};
use serde_json::json;

/// The result of every fallible operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit code of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The goal is complete, or the command succeeded.
    Complete = 0,
    /// The goal is not complete, or its state does not permit the request.
    Incomplete = 1,
    /// The criteria or the command line are invalid.
    Invalid = 2,
    /// An error of donegate or the machine prevented the evaluation.
    Fault = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// What an [`Error`] is attributed to, which decides the exit code and the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Cause {
    /// The workspace's content or the goal's status.
    #[serde(rename = "refused")]
    Workspace,
    /// The criteria or the command line.
    #[serde(rename = "invalid")]
    Criteria,
    /// donegate or the machine. No workspace content may lead to this cause.
    #[serde(rename = "fault")]
    Machine,
}

type BoxedError = Box<dyn StdError + Send + Sync>;

/// The error of every operation. Its message gives the location, the reason and the remedy.
#[derive(Debug)]
pub struct Error {
    cause: Cause,
    /// Replaces the message of `inner`, which then becomes the source.
    message: Option<String>,
    inner: BoxedError,
}

impl Error {
    /// An error with [`Cause::Workspace`].
    pub fn refused(error: impl Into<BoxedError>) -> Self {
        Self { cause: Cause::Workspace, message: None, inner: error.into() }
    }

    /// An error with [`Cause::Criteria`].
    pub fn invalid(error: impl Into<BoxedError>) -> Self {
        Self { cause: Cause::Criteria, message: None, inner: error.into() }
    }

    /// An error with [`Cause::Machine`].
    pub fn fault(error: impl Into<BoxedError>) -> Self {
        Self { cause: Cause::Machine, message: None, inner: error.into() }
    }

    /// Replaces the message, and keeps the cause and the source.
    pub fn with_message(self, message: impl fmt::Display) -> Self {
        Self { message: Some(message.to_string()), ..self }
    }

    /// Prefixes the message with `context`.
    pub fn with_context(self, context: impl fmt::Display) -> Self {
        let message = format!("{context}: {self}");
        self.with_message(message)
    }

    /// What the error is attributed to.
    pub fn get_cause(&self) -> Cause {
        self.cause
    }

    /// The exit code of a command that stops with this error.
    pub fn get_exit_code(&self) -> Exit {
        match self.cause {
            Cause::Workspace => Exit::Incomplete,
            Cause::Criteria => Exit::Invalid,
            Cause::Machine => Exit::Fault,
        }
    }

    /// The underlying error, if it is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.inner.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.message {
            Some(message) => f.write_str(message),
            None => self.inner.fmt(f),
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self.message {
            Some(_) => Some(&*self.inner),
            None => self.inner.source(),
        }
    }
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({"kind": self.cause, "message": self.to_string()}).serialize(serializer)
    }
}

/// Converts a library's error to an [`Error`] whose message starts with `context`.
pub trait Context<T> {
    /// Attributes the error to the criteria or the command line.
    fn or_invalid(self, context: impl fmt::Display) -> Result<T>;
    /// Attributes the error to donegate or the machine.
    fn or_fault(self, context: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<BoxedError>> Context<T> for Result<T, E> {
    fn or_invalid(self, context: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Error::invalid(error).with_context(context))
    }

    fn or_fault(self, context: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Error::fault(error).with_context(context))
    }
}
