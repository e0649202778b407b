//! The plan that a shell command compiles to. The runner writes it and the shell guest runs it.
//! Both come from one build, so the encoding has no version.

mod standalone;
mod watch;

use serde::{Deserialize, Serialize};

pub use standalone::StandaloneCheck;
pub use watch::{Watch, describe_note};

/// The shell guest's input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub list: List,
    /// Whether standard input is anything but `/dev/null`.
    pub has_stdin: bool,
}

/// Commands separated by `;` or line breaks.
pub type List = Vec<Chain>;

/// Pipelines joined by `&&` and `||`.
pub type Chain = Vec<(Condition, Pipeline)>;

/// When a pipeline of a chain runs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    Always,
    AfterSuccess,
    AfterFailure,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    pub negated: bool,
    pub stages: Vec<Stage>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub command: Command,
    pub redirects: Vec<Redirect>,
    pub watch: Option<Watch>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Call {
        tool: String,
        args: Vec<Word>,
    },
    Assign(Vec<(String, Word)>),
    Group(List),
    Subshell(List),
    For {
        name: String,
        values: Vec<Word>,
        body: List,
    },
    /// Conditions with their bodies, then the `else` body.
    If(Vec<(List, List)>, List),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Redirect {
    /// `< FILE`
    Read(Word),
    /// `>/dev/null` or `2>/dev/null`
    Discard(Stream),
    /// `2>&1` or `>&2`
    Join { stream: Stream, into: Stream },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Err,
}

/// A word after brace expansion.
pub type Word = Vec<Part>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub piece: Piece,
    /// Quoted text is neither split into fields nor matched against file names.
    pub quoted: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    Variable(String),
    /// `$?`
    Status,
    /// `$(...)`
    Output(List),
}
