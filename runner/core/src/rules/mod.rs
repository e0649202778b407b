//! Completion conditions beyond a check's exit status: evidence in, violations out.

pub mod base;
pub(crate) mod blame;
mod builtin;
pub mod canary;
pub(crate) mod ignored_sources;
pub mod protect;
pub mod submission;
mod test_paths;
pub mod test_results;
