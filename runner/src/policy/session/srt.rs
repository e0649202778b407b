//! The settings of Anthropic's sandbox-runtime, on which Claude's sandbox is built.

use std::path::{Path, PathBuf};

use donegate_core::support::error::{Error, Result};
use donegate_core::support::path_pattern::{Pattern, resolve_pattern_path};
use serde_json::Value;

use super::policy::{FilePolicy, Policy};
use super::settings::{self, Settings, get_items, get_strings, is_true};

/// Read-only in the working directory, because unsandboxed programs execute their content.
const PROTECTED_PATHS: [&str; 15] = [
    ".bash_profile",
    ".bashrc",
    ".claude",
    ".git/config",
    ".git/hooks",
    ".gitconfig",
    ".gitmodules",
    ".idea",
    ".mcp.json",
    ".profile",
    ".ripgreprc",
    ".vscode",
    ".zprofile",
    ".zshenv",
    ".zshrc",
];

pub fn read_policy(file: Option<&Path>, settings: &Settings) -> Result<Policy> {
    let directory = &settings.workspace.start;
    let file = file
        .map_or_else(|| resolve_pattern_path("~/.srt-settings.json", directory), Path::to_owned);
    let value = settings::read(&file)?;
    if value.get("filesystem").is_none() {
        let file = file.display();
        return Err(Error::invalid(format!(
            "{file} contains no sandbox-runtime settings; name the file with `--session srt:FILE`"
        )));
    }
    let mut files = FilePolicy {
        read_only: list_protected_patterns(directory).collect(),
        ..FilePolicy::default()
    };
    add_denials(&mut files, &value, directory);
    files.writable = list_granted_paths(&value, "/filesystem/allowWrite", directory);
    files.read_exceptions = list_granted_paths(&value, "/filesystem/allowRead", directory);
    Ok(Policy {
        files: (!is_true(&value, "/filesystem/disabled")).then_some(files),
        // The network opens by domain only, which grants a check nothing.
        allowed_ports: Some(Vec::new()),
        withheld_variables: list_secret_variables(&value).collect(),
    })
}

pub fn list_protected_patterns(directory: &Path) -> impl Iterator<Item = Pattern> {
    PROTECTED_PATHS.iter().map(|name| Pattern::from_literal(&directory.join(name)))
}

/// Adds the denials of one `sandbox` object, whose relative paths start at `directory`.
pub fn add_denials(files: &mut FilePolicy, sandbox: &Value, directory: &Path) {
    let pattern = |text| Pattern::new(text, directory);
    files.denied_by_default.extend(get_strings(sandbox, "/filesystem/denyRead").map(pattern));
    files.read_only.extend(get_strings(sandbox, "/filesystem/denyWrite").map(pattern));
    files.always_denied.extend(
        get_items(sandbox, "/credentials/files").iter().flat_map(list_rule_paths).map(pattern),
    );
    for rule in [get_items(sandbox, "/filesystem/deny"), get_items(sandbox, "/filesystem/ask")]
        .into_iter()
        .flatten()
    {
        let denied =
            if rule["access"] == "write" { &mut files.read_only } else { &mut files.always_denied };
        denied.extend(list_rule_paths(rule).map(pattern));
    }
}

/// The paths listed at `pointer`. A glob grants nothing.
pub fn list_granted_paths(sandbox: &Value, pointer: &str, directory: &Path) -> Vec<PathBuf> {
    let listed = get_items(sandbox, pointer).iter().flat_map(list_rule_paths);
    listed.filter_map(|text| Some(Pattern::new(text, directory).as_path()?.to_owned())).collect()
}

pub fn list_secret_variables(sandbox: &Value) -> impl Iterator<Item = String> {
    get_items(sandbox, "/credentials/envVars")
        .iter()
        .flat_map(|rule| get_strings(rule, "/name"))
        .map(str::to_owned)
}

fn list_rule_paths(rule: &Value) -> impl Iterator<Item = &str> {
    rule.as_str().into_iter().chain(get_strings(rule, "/path"))
}
