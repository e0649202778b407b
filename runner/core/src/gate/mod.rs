//! Loads and validates criteria: a [`Draft`] is read from a file, and frozen into a [`Gate`].

mod draft;
mod formats;
mod frozen;
mod globs;
mod graph;
mod include;
mod inject;
mod modules;
mod moltnet;
mod names;
mod output_schema;
mod refusals;
mod route;
mod schemas;
mod validate;
mod watch;

pub use self::draft::{Draft, load_bundle_draft};
pub use self::frozen::Gate;
pub(crate) use self::globs::{
    BYTECODE_DIRECTORY, ExcludedDirectories, PathGlobs, get_parent_directory,
};
pub use self::graph::CheckGraph;
pub use self::inject::{MAX_INJECTION_BYTES, unpack_injections};
pub use self::output_schema::{build_output_schema, declares_output_field, list_output_schemas};
pub use self::route::{Passthrough, Route};
pub use self::schemas::{find_schema_by_cid, list_optional_schema_files};
pub use self::validate::PreparedCheck;
pub use self::watch::create_status_watch;
