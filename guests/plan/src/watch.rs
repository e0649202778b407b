//! The statuses of a command that fail its check, and the notes that report them.

use serde::{Deserialize, Serialize};

/// Reported as the note `INDEX STATUS`, or `INDEX <PATH` for a file that cannot be opened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// The command's index among the check's watched commands.
    pub index: usize,
    /// The first and last status of each range that fails the check.
    pub statuses: Vec<(u8, u8)>,
    /// Whether a failed redirection fails the check although its status does not.
    pub tests_files: bool,
    /// As `statuses`, for each search that the command starts. `xargs` gives 123 if any of them
    /// fails, which hides both an error and the matches of the others.
    pub search_statuses: Vec<(u8, u8)>,
}

impl Watch {
    pub fn contains(&self, status: u8) -> bool {
        contains_status(&self.statuses, status)
    }

    pub fn contains_search_status(&self, status: u8) -> bool {
        contains_status(&self.search_statuses, status)
    }
}

fn contains_status(ranges: &[(u8, u8)], status: u8) -> bool {
    ranges.iter().any(|&(first, last)| (first..=last).contains(&status))
}

/// The reason that `note` fails a check. `get_command` returns a watched command's text.
pub fn describe_note<'a>(
    note: &str,
    get_command: impl FnOnce(usize) -> Option<&'a String>,
) -> Option<String> {
    let (index, status) = note.split_once(' ')?;
    let command = get_command(index.parse().ok()?)?;
    if let Some(path) = status.strip_prefix('<') {
        return Some(format!("`{command}` cannot open {path}"));
    }
    let event = match status.parse::<u8>().ok()? {
        0 => return Some(format!("`{command}` succeeded under `!`")),
        126 => "cannot be run",
        127 => "was not found",
        141 => "was stopped by a closed pipe",
        129..=159 => "was ended by a signal",
        _ => "failed",
    };
    Some(format!("`{command}` {event} (status {status})"))
}
