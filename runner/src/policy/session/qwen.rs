//! Qwen Code's layered settings.

use std::env;
use std::path::PathBuf;

use donegate_core::support::error::Result;
use serde_json::Value;

use super::policy::{FilePolicy, Policy};
use super::settings::{self, Settings};
use crate::policy::harness::Harness;

const SYSTEM_FILE: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/QwenCode/settings.json"
} else {
    "/etc/qwen-code/settings.json"
};

/// The system's settings, the user's, and the system's defaults: highest priority first.
pub fn load_operator_layers() -> Result<Vec<Value>> {
    let system = env::var_os("QWEN_CODE_SYSTEM_SETTINGS_PATH")
        .map_or_else(|| PathBuf::from(SYSTEM_FILE), PathBuf::from);
    let defaults = env::var_os("QWEN_CODE_SYSTEM_DEFAULTS_PATH")
        .map_or_else(|| system.with_file_name("system-defaults.json"), PathBuf::from);
    let user = Harness::Qwen.get_config_directory()?.join("settings.json");
    [system, user, defaults].iter().map(|file| settings::read(file)).collect()
}

/// A project's settings cannot change `tools.executionSandbox`.
pub fn read_policy(settings: &Settings) -> Result<Policy> {
    let layers = load_operator_layers()?;
    let Some(sandbox) = layers.iter().find_map(|layer| layer.pointer("/tools/executionSandbox"))
    else {
        return Ok(Policy::default());
    };
    let is_writable = sandbox["filesystem"] == "workspace-write";
    let writable = Vec::from_iter(is_writable.then(|| settings.workspace.start.clone()));
    Ok(Policy {
        files: Some(FilePolicy { writable, ..FilePolicy::default() }),
        allowed_ports: (sandbox["network"] != "open").then(Vec::new),
        ..Policy::default()
    })
}
