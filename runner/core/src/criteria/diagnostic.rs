//! Validation errors in criteria.

use serde::Serialize;

/// One validation error in criteria.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// A JSON Pointer into the criteria, such as `/check/0/run`.
    #[serde(rename = "place")]
    pub pointer: String,
    /// A stable identifier, such as `bad_glob`.
    pub code: &'static str,
    /// The reason, and the remedy if there is one.
    pub message: String,
}

impl Diagnostic {
    /// The index of the check that the diagnostic points into, if any.
    pub fn get_check_index(&self) -> Option<usize> {
        self.pointer.strip_prefix("/check/")?.split('/').next()?.parse().ok()
    }
}

#[derive(Debug, Default)]
pub struct Diagnostics {
    items: Vec<Diagnostic>,
    /// The number of leading checks that come from a stored gate or a bundle. They cannot be edited,
    /// so they must be valid, but are not refused for what they measure.
    pub stored_check_count: usize,
}

impl Diagnostics {
    pub fn add(&mut self, pointer: impl Into<String>, code: &'static str, message: impl ToString) {
        let pointer = pointer.into();
        if self.items.last().is_none_or(|last| last.pointer != pointer || last.code != code) {
            self.items.push(Diagnostic { pointer, code, message: message.to_string() });
        }
    }

    pub fn into_vec(self) -> Vec<Diagnostic> {
        self.items
    }
}
