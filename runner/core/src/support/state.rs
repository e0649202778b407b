//! Locates the persistent state directory.

use std::env;
use std::path::{self, PathBuf};

use super::error::{Context, Error, Result};

/// Returns `DONEGATE_HOME`, or else the platform's state directory. It may not exist yet.
pub fn state_dir() -> Result<PathBuf> {
    let get_variable =
        |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(configured) = get_variable("DONEGATE_HOME") {
        return path::absolute(configured).or_fault("cannot resolve DONEGATE_HOME");
    }
    let default_path =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
    get_variable("XDG_STATE_HOME")
        .filter(|directory| directory.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(default_path)))
        .map(|directory| directory.join("donegate"))
        .ok_or_else(|| {
            Error::fault("cannot find a home directory for the state directory; set DONEGATE_HOME")
        })
}
