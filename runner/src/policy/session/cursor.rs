//! Cursor's `sandbox.json`: <https://cursor.com/docs/reference/sandbox>.

use std::env;
use std::path::PathBuf;

use donegate_core::support::error::Result;
use donegate_core::support::path_pattern::{Pattern, resolve_path};
use donegate_host::list_toolchain_directories;
use serde_json::Value;

use super::policy::{FilePolicy, Policy};
use super::settings::{self, CURSOR, CURSOR_IGNORE, Settings, is_restriction_enabled};
use super::srt::list_granted_paths;
use crate::policy::harness::Harness;

/// Write-protected in the workspace under every configuration.
const PROTECTED_PATHS: [&str; 11] = [
    ".claude/**/*.json",
    ".claude/settings.json",
    ".code-workspace",
    ".cursor/**/*.json",
    ".cursor/.workspace-trusted",
    CURSOR,
    CURSOR_IGNORE,
    ".git/config",
    ".git/hooks",
    ".git/info/attributes",
    ".vscode",
];

pub fn read_policy(settings: &Settings) -> Result<Policy> {
    let root = &settings.workspace.root;
    let home = Harness::Cursor.get_config_directory()?;
    // Highest priority first.
    let mut layers = settings
        .list_settings_directories()
        .map(|directory| settings.read_project_file(&directory.join(CURSOR)))
        .collect::<Result<Vec<_>>>()?;
    layers.push(settings::read(&home.join("sandbox.json"))?);
    let get_setting = |key: &str| layers.iter().find_map(|layer| layer.get(key));
    let sandbox_type = get_setting("type").map_or(Some("workspace_readwrite"), Value::as_str);
    // The editor keeps its run mode in no documented file, so a `sandbox.json` implies a sandbox.
    let is_enabled = layers.iter().any(Value::is_object)
        || settings::read(&home.join("cli-config.json"))?["sandbox"]["mode"] == "enabled";
    if !is_enabled || sandbox_type == Some("insecure_none") {
        return Ok(Policy::default());
    }

    let collect_paths = |pointer: &str| -> Vec<PathBuf> {
        layers.iter().flat_map(|layer| list_granted_paths(layer, pointer, root)).collect()
    };
    let mut files = FilePolicy {
        read_only: PROTECTED_PATHS.map(|glob| Pattern::new(glob, root)).into(),
        ..FilePolicy::default()
    };
    if sandbox_type == Some("workspace_readwrite") {
        files.writable = collect_paths("/additionalReadwritePaths");
        files.writable.push(root.clone());
        if !layers.iter().any(|layer| is_restriction_enabled(layer.get("disableTmpWrite"))) {
            files.writable.extend(["/tmp".into(), env::temp_dir()].map(|path| resolve_path(&path)));
        }
    }
    if get_setting("readBoundary").is_some_and(|boundary| boundary != "system") {
        let allowlist = get_setting("additionalReadPaths").unwrap_or(&Value::Null);
        let readable = [
            vec![root.clone()],
            files.writable.clone(),
            collect_paths("/additionalReadonlyPaths"),
            list_granted_paths(allowlist, "", root),
            list_toolchain_directories(),
        ];
        files.readable_roots = Some(readable.concat());
    }
    for directory in settings.list_settings_directories() {
        files.always_denied.extend(settings.read_ignore_file(directory, CURSOR_IGNORE)?);
    }
    // Even `networkPolicy.default = "allow"` blocks loopback and private addresses, which
    // `allow_net` would open.
    Ok(Policy {
        files: Some(files),
        allowed_ports: Some(Vec::new()),
        withheld_variables: Vec::new(),
    })
}
