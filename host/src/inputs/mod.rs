//! Decides whether a check would see the same files as in an earlier run, and replays its writes.
//!
//! A check sees the host's files under the writes of earlier checks. [`Overlay`] models those
//! writes, so a comparison needs no jail unless it involves a `cache` directory.

mod files;
mod fingerprint;
mod overlay;
mod writes;

pub use fingerprint::Inputs;
pub use overlay::Overlay;
pub use writes::RecordedWrites;
