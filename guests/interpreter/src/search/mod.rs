//! What grep and ripgrep share: searching files a block of lines at a time.

mod blocks;
mod printer;
mod queue;
mod searcher;
mod settings;

pub use queue::{BatchQueue, SearchTarget};
pub use searcher::{MatchSummary, Searcher};
pub use settings::{Binary, Output, SearchSettings};
