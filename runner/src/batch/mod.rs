//! Batch evaluation: reads jobs as JSON Lines, and writes one report per line in completion order.

mod archive;
mod bases;
mod config;
mod gates;
mod input;
mod job;
mod mutex;
mod preflight;
mod resume;
mod reward;
mod rollout;
mod scheduler;
mod slot;
mod summary;

pub use self::config::Batch;
pub use self::preflight::Preflight;
pub use self::resume::PreviousResults;
pub use self::reward::RewardDirectory;
pub use self::rollout::{SourcePaths, validate_environment, validate_rollout};
pub use self::summary::Summary;
