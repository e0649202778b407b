//! Gemini CLI's layered settings.

use std::env;
use std::path::{Path, PathBuf};

use donegate_core::support::error::{Context, Result};
use donegate_core::support::path_pattern::{Pattern, resolve_pattern_path};
use donegate_core::support::workspace::Workspace;
use regex::RegexBuilder;
use serde_json::Value;

use super::policy::{FilePolicy, Policy, list_withheld_variables};
use super::settings::{
    self, GEMINI, GEMINI_IGNORE, Settings, get_strings, is_restriction_enabled, is_true,
};
use crate::policy::harness::Harness;

/// Gemini's "governance files", which its sandbox write-protects.
const PROTECTED_FILES: [&str; 3] = [".git", ".gitignore", GEMINI_IGNORE];
/// The tool sandbox masks these files.
const SECRET_FILES: [&str; 6] = [".env", ".env.*", "*/.env", "*/.env.*", "*/*/.env", "*/*/.env.*"];
const SECRET_NAMES: &str = "TOKEN|SECRET|PASSW(OR)?D|KEY|AUTH|CRED(ENTIAL|S)|PRIVATE|CERT\
    |^((AZURE_)?CLIENT_ID|AZURE_TENANT_ID|DB_URI|DATABASE_URL|CONNECTION_STRING|AWS_DEFAULT_REGION\
    |SLACK_WEBHOOK_URL|TWILIO_ACCOUNT_SID|GOOGLE_CLOUD_(PROJECT|ACCOUNT)|FIREBASE_PROJECT_ID)$";
/// Keys, URLs with a password, and the well-known prefixes of tokens.
const SECRET_VALUES: &str = r"-----BEGIN |://[^:\s/]+:[^@\s]+@|gh[pousr]_\w{36}|github_pat_|AIzaSy|AKIA\w{16}|eyJ[\w-]*\.[\w-]*\.|[sr]k_(live|test)_|xox[abpr]-";

/// The effective settings layers of `workspace`, highest priority first.
pub fn load_layers(workspace: &Workspace) -> Result<Vec<Value>> {
    read_layers(&Settings::current(workspace))
}

pub fn read_policy(settings: &Settings) -> Result<Policy> {
    let layers = read_layers(settings)?;
    let get_setting = |pointer| layers.iter().find_map(|layer| layer.pointer(pointer));
    let redacts =
        is_restriction_enabled(get_setting("/security/environmentVariableRedaction/enabled"));
    let withheld_variables = if redacts { list_redacted_variables(&layers)? } else { Vec::new() };
    let process_sandbox = get_setting("/tools/sandbox");
    let process_sandbox = match env::var("GEMINI_SANDBOX").as_deref() {
        Ok("0" | "false") => false,
        Ok("") | Err(_) => is_restriction_enabled(
            process_sandbox.map(|setting| setting.get("enabled").unwrap_or(setting)),
        ),
        Ok(_) => true,
    };
    let has_tool_sandbox = is_restriction_enabled(get_setting("/security/toolSandboxing"));
    if !has_tool_sandbox && env::var_os("SANDBOX").is_some() {
        // This process is in the session's own container, and may write just what the session may.
        return Ok(Policy {
            files: Some(FilePolicy { writable: vec!["/".into()], ..FilePolicy::default() }),
            allowed_ports: None,
            withheld_variables,
        });
    }
    if !has_tool_sandbox && !process_sandbox {
        return Ok(Policy { withheld_variables, ..Policy::default() });
    }

    let directory = &settings.workspace.start;
    let modes =
        settings::read(&Harness::Gemini.get_config_directory()?.join("policies/sandbox.toml"))?;
    let mut files = FilePolicy::default();
    if !is_restriction_enabled(modes.pointer("/modes/default/readonly")) {
        files.writable.push(directory.clone());
    }
    let extra = get_setting("/tools/sandboxAllowedPaths")
        .into_iter()
        .flat_map(|paths| get_strings(paths, ""));
    files.writable.extend(extra.map(|text| resolve_pattern_path(text, directory)));
    files
        .read_only
        .extend(PROTECTED_FILES.map(|name| Pattern::from_literal(&directory.join(name))));
    if has_tool_sandbox {
        // The tool sandbox shows the whole file system, but mounts an empty `/tmp`.
        let top_level = Path::new("/").read_dir().or_fault("cannot list /")?.flatten();
        let visible = top_level.map(|entry| entry.path()).filter(|path| path != Path::new("/tmp"));
        let mounted = files.writable.iter().chain([&settings.workspace.root]).cloned();
        files.readable_roots = Some(visible.chain(mounted).collect());
        for directory in files.writable.iter().chain([directory]) {
            files.always_denied.extend(SECRET_FILES.map(|name| Pattern::new(name, directory)));
        }
        files.always_denied.extend(settings.read_ignore_file(directory, GEMINI_IGNORE)?);
    }
    let online = get_setting("/tools/sandboxNetworkAccess") == Some(&true.into())
        || is_true(&modes, "/modes/default/network");
    Ok(Policy { files: Some(files), allowed_ports: (!online).then(Vec::new), withheld_variables })
}

fn read_layers(settings: &Settings) -> Result<Vec<Value>> {
    let default_directory = if cfg!(target_os = "macos") {
        "/Library/Application Support/GeminiCli"
    } else {
        "/etc/gemini-cli"
    };
    let system = env::var_os("GEMINI_CLI_SYSTEM_SETTINGS_PATH")
        .map_or_else(|| Path::new(default_directory).join("settings.json"), PathBuf::from);
    let defaults = env::var_os("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
        .map_or_else(|| system.with_file_name("system-defaults.json"), PathBuf::from);
    let project = settings.read_project_file(&settings.workspace.start.join(GEMINI))?;
    let user = settings::read(&Harness::Gemini.get_config_directory()?.join("settings.json"))?;
    Ok(vec![settings::read(&system)?, project, user, settings::read(&defaults)?])
}

fn list_redacted_variables(layers: &[Value]) -> Result<Vec<String>> {
    let compile = |source| {
        RegexBuilder::new(source).case_insensitive(true).build().or_fault("cannot match variables")
    };
    let names = compile(SECRET_NAMES)?;
    let values = compile(SECRET_VALUES)?;
    let blocked: Vec<_> = layers
        .iter()
        .flat_map(|layer| get_strings(layer, "/security/environmentVariableRedaction/blocked"))
        .collect();
    Ok(list_withheld_variables(|name, value| {
        names.is_match(name)
            || values.is_match(value)
            || blocked.iter().any(|listed| listed.eq_ignore_ascii_case(name))
    }))
}
