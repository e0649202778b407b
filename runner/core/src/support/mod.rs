//! Errors, text, documents, paths and digests, with no knowledge of criteria.

pub mod capabilities;
pub mod cid;
pub mod digest;
pub mod document;
pub mod error;
pub mod input_file;
pub mod line_pattern;
pub mod output_file;
pub mod path_pattern;
pub mod paths;
pub mod serde_helpers;
pub mod state;
pub mod text;
pub mod time_limit;
pub mod workspace;
