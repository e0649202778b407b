//! The `sandbox` key of Copilot CLI's settings, as `copilot help sandbox` specifies it.

use std::env;
use std::path::{Path, PathBuf};

use donegate_core::support::error::Result;
use donegate_core::support::path_pattern::{Pattern, resolve_path};
use donegate_host::list_toolchain_directories;

use super::policy::{FilePolicy, Policy, list_withheld_variables};
use super::settings::{self, Settings, get_items, get_strings, is_restriction_enabled};
use super::srt::list_granted_paths;
use crate::policy::harness::Harness;

const MANAGED_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/GitHubCopilot/managed-settings.json"
} else {
    "/etc/github-copilot/managed-settings.json"
};
/// Copilot removes or masks these variables, mostly its own credentials, in a sandboxed shell.
const BLOCKED_VARIABLE_PREFIXES: [&str; 17] = [
    "AIP_SWE_AGENT_TOKEN",
    "ANTHROPIC_API_KEY",
    "AZURE_OPENAI_",
    "BLACKBIRD_AUTH_",
    "CAPI_",
    "COPILOT_",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITHUB_COPILOT_",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_MCP_SERVER_TOKEN",
    "GITHUB_PERSONAL_ACCESS_TOKEN",
    "GITHUB_TOKEN",
    "GITHUB_VERIFICATION_TOKEN",
    "NODE_ENV",
    "OPENAI_",
    "OTEL_EXPORTER_OTLP_",
];

/// A repository's settings cannot configure the sandbox, and managed settings only restrict it.
pub fn read_policy(settings: &Settings) -> Result<Policy> {
    let user = settings::read(&Harness::Copilot.get_config_directory()?.join("settings.json"))?;
    let managed = settings::read(Path::new(MANAGED_SETTINGS))?;
    let layers @ [user, managed] = [&user["sandbox"], &managed["sandbox"]];
    if !layers.iter().any(|layer| is_restriction_enabled(layer.get("enabled"))) {
        return Ok(Policy::default());
    }
    let start = &settings.workspace.start;
    // Each of these switches defaults to true.
    let is_allowed = |pointer: &str| {
        layers.iter().all(|layer| layer.pointer(pointer).is_none_or(|value| value == true))
    };
    let collect_grants = |pointer: &str| -> Vec<PathBuf> {
        let mut paths = list_granted_paths(user, pointer, start);
        if managed.pointer(pointer).is_some() {
            let permitted = list_granted_paths(managed, pointer, start);
            paths.retain(|path| permitted.contains(path));
        }
        paths
    };
    let collect_patterns = |pointer: &str| -> Vec<Pattern> {
        let entries = layers.iter().flat_map(|layer| get_strings(layer, pointer));
        entries.map(|text| Pattern::new(text, start)).collect()
    };

    let mut writable = collect_grants("/userPolicy/filesystem/readwritePaths");
    writable.push(resolve_path(&env::temp_dir()));
    let mut readable = collect_grants("/userPolicy/filesystem/readonlyPaths");
    if is_allowed("/addCurrentWorkingDirectory") {
        writable.push(start.clone());
        readable.push(settings.workspace.root.clone());
    }
    readable.extend(writable.iter().cloned());
    readable.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    if is_allowed("/allowDevToolAccess") {
        readable.extend(list_toolchain_directories());
    }
    // The more specific grant wins, so only a read-only path inside a writable one restricts it.
    let mut read_only = collect_patterns("/userPolicy/filesystem/readonlyPaths");
    read_only.retain(|pattern| {
        pattern.as_path().is_none_or(|path| writable.iter().any(|root| path.starts_with(root)))
    });
    let files = FilePolicy {
        readable_roots: Some(readable),
        writable,
        read_only,
        always_denied: collect_patterns("/userPolicy/filesystem/deniedPaths"),
        ..FilePolicy::default()
    };

    let has_host_rules = layers.iter().any(|layer| {
        let network = &layer["userPolicy"]["network"];
        ["/allowedHosts", "/blockedHosts", "/proxy"]
            .iter()
            .any(|key| !get_items(network, key).is_empty())
    });
    let is_online = is_allowed("/userPolicy/network/allowOutbound")
        && is_allowed("/userPolicy/network/allowLocalNetwork")
        && !has_host_rules;
    let withheld_variables = list_withheld_variables(|name, _| {
        BLOCKED_VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || layers.iter().any(|layer| layer["credentials"]["envVars"].get(name).is_some())
    });
    Ok(Policy {
        files: Some(files),
        allowed_ports: (!is_online).then(Vec::new),
        withheld_variables,
    })
}
