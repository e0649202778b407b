//! The engine's decisions, as pure functions from state and event to an action. Nothing here reads
//! the ledger, the file system or the clock.

pub mod queue;
pub mod step;
pub mod transition;
