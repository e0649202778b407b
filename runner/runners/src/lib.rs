//! What donegate knows about each test runner: its command line, its reporter and its output.
//!
//! To add a runner, write a [`Definition`] in a new file of `runners/`, and list it in
//! `runners/mod.rs`.

pub mod arguments;
mod definition;
mod line;
mod reporter;
mod results;
mod runners;
mod wrapper;

pub use self::definition::{Definition, Progress};
pub use self::line::Line;
pub use self::reporter::{RecordedRun, Reporter};
pub use self::results::{Status, TestCase, TestCounts};
pub use self::runners::{Runner, detect_runner, may_run_nothing, parse_line, stops_early};
pub use self::wrapper::{WRAPPER_DIRECTORY, create_cargo_wrapper};
