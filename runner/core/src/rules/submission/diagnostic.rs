//! Errors in a submitted output.

use std::fmt;

use serde::Deserialize;

/// One error in a submitted output, displayed as `location: message [code]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub(super) struct OutputDiagnostic {
    /// Such as `output/commits/0/sha`.
    pub location: Option<String>,
    pub message: String,
    pub code: Option<String>,
}

impl OutputDiagnostic {
    pub fn new(location: impl Into<String>, message: impl Into<String>) -> Self {
        Self { location: Some(location.into()), message: message.into(), code: None }
    }

    pub fn without_location(message: String) -> Self {
        Self { location: None, message, code: None }
    }
}

/// Decodes the json guest's format, `location: message`.
impl From<String> for OutputDiagnostic {
    fn from(line: String) -> Self {
        match line.split_once(": ") {
            Some((location, message)) => Self::new(location, message),
            None => Self::without_location(line),
        }
    }
}

impl fmt::Display for OutputDiagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.iter().try_for_each(|location| write!(f, "{location}: "))?;
        f.write_str(&self.message)?;
        self.code.iter().try_for_each(|code| write!(f, " [{code}]"))
    }
}
