//! The state that lowering commands and lowering words share.

use super::FallbackReason;
use super::watch_index::WatchIndex;

pub type Lowered<T> = Result<T, FallbackReason>;

#[derive(Default)]
pub struct Lowering<'a> {
    pub watches: Option<&'a WatchIndex>,
    pub sample_values: &'a [(&'a str, &'a str)],
    /// The text of the script that contains the current command, if there are `watches`.
    pub source: String,
    /// The number of commands, negations and pipelines that enclose the current command.
    pub enclosing_count: usize,
    /// The bytes that brace expansion has produced so far.
    pub expanded_bytes: usize,
}
