//! Installs the hook in a harness's settings, and uninstalls it.

mod json;
mod plugin;
mod registration;
mod status;
mod target;
mod toml;

pub use self::registration::resolve_deadline;
pub use self::status::{HookStatus, list_statuses};
pub use self::target::SettingsFile;
