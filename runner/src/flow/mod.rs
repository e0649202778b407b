//! Runs workers until goals are complete or their budgets are exhausted.
//!
//! Goals are tickets that move through the states of a flow. A standalone goal uses a built-in flow
//! with one working state, so there is one engine.

mod attempt;
mod checksum;
mod commands;
mod context;
mod decision;
mod definition;
mod drive;
mod evaluation;
mod graph;
mod machine;
mod options;
mod plan;
mod progress;
mod prompt;
mod run;
mod schedule;
mod settings;
mod spawn;
mod status;
mod template;
mod tickets;
mod transition;
mod worker;

pub use self::commands::{evaluate_goal, grant_attempts, move_ticket};
pub use self::options::{Options, Target};
pub use self::progress::{ProgressReporter, Verbosity, render_summary};
pub use self::run::run_loop;
pub use self::worker::WorkerOptions;
