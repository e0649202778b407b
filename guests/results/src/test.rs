//! The result of one test, in any report format.

/// Bounds the output, in which a suite's name is repeated for each of its tests.
const MAX_SUITE_CHARS: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Status {
    Passed = b'a',
    /// Written as a pass, but it may be one of jest's `todo` tests.
    Ambiguous = b'd',
    Skipped = b's',
    Failed = b'x',
}

pub struct Test {
    pub status: Status,
    pub suite: String,
    pub name: String,
}

pub fn truncate_suite_name(text: &str) -> String {
    text.chars().take(MAX_SUITE_CHARS).collect()
}

pub fn qualify_name(scope: &str, name: &str) -> String {
    let (scope, name) = (scope.trim(), name.trim());
    if scope.is_empty() || scope == name { name.into() } else { format!("{scope}::{name}") }
}
