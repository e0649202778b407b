//! Builds the capability set from flags, policy files, stored grants and the agent's session.

pub mod file;
pub mod grants;
pub mod harness;
pub mod session;
pub mod stored_grants;
