//! The tree of a workspace: its tracked files, the untracked files that git does not ignore, and
//! whatever else the criteria name, each with a digest of its content.
//!
//! This runs outside the sandbox on files that an agent controls. So it starts no program (git's
//! configuration can name some), follows no link, and opens only regular files.

mod alternates;
mod base;
mod changes;
mod digest;
mod entry;
mod error;
mod filter;
mod git;
mod head;
mod ignore;
mod ownership;
mod patch;
mod paths;
mod pointer;
mod scan;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod unchanged;
mod user_config;
mod walk;
mod worktrees;

pub use self::base::{
    BaseError, BaseFile, BaseTree, ScannedDirectory, quote_path, record_base,
    starts_with_object_id, write_diff,
};
pub use self::changes::{Change, ChangeKind};
pub use self::entry::{Entry, EntryKind};
pub use self::error::TreeError;
pub use self::filter::IncludeFilter;
pub use self::git::{Repository, is_tracked, read_regular_file};
pub use self::head::read_head_commit;
pub use self::patch::{PatchError, PatchedFile, PatchedFiles, apply_patch, is_emptied_directory};
pub use self::snapshot::Tree;
