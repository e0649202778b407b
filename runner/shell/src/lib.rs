//! Parses bash commands, lowers them to plans for the shell guest, lints them and watches their statuses.

pub mod compile;
pub mod lint;
pub mod prerequisites;
pub mod status;
pub mod test_command;
