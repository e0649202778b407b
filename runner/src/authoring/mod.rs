//! Tools for the authors of criteria and bundles.

mod imports;
mod init;
mod inspect;
mod pack;
mod standalone;
mod update;

pub use self::init::{Proposal, SCHEMA_FILE};
pub use self::inspect::inspect_bundle;
pub use self::pack::{pack_bundle, sign_bundle};
pub use self::standalone::build_standalone_module;
pub use self::update::update_pins;
