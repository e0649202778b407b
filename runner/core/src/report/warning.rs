//! What a person should see, and what never affects the verdict.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A limit of what an evaluation measured, or a risk in how a check is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// The kind of warning, such as `unwatched_command`.
    pub code: String,
    /// What it concerns, such as `check tests`.
    pub subject: String,
    /// The reason, and the remedy if there is one.
    pub message: String,
}

impl Warning {
    /// A warning that is displayed as `subject: message`.
    pub fn new(code: &'static str, subject: impl ToString, message: impl ToString) -> Self {
        Self { code: code.to_owned(), subject: subject.to_string(), message: message.to_string() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.message)
    }
}
