//! Detects changes to what the checks depend on: protected files, the checks' definitions, and
//! files of the tree in the scratch layer.

mod base_files;
mod comparison;
mod conftest;
mod defaults;
mod files;
mod filter;
mod generated;
mod inspection;
mod links;
mod makefile;
mod patched;
mod plugins;
mod restore;
mod scope;
mod scratch;
mod sections;
mod settings;
mod snapshot;
mod typos;
mod vite;

pub use self::filter::ProtectedPathFilter;
pub use self::inspection::{
    Inspection, ProtectionInput, build_violation, compares_with_base, inspect_workspace,
};
pub use self::patched::{PatchBase, PatchedWorkspace};
pub use self::scratch::ScratchWriteGuard;
pub use self::snapshot::{ProtectedDifference, ProtectionSnapshot};
pub use super::base::Base;
