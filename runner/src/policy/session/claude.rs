//! Claude Code's layered settings.

use std::env;
use std::path::{Path, PathBuf};

use donegate_core::support::error::Result;
use donegate_core::support::path_pattern::{Pattern, resolve_path, resolve_pattern_path};
use donegate_core::support::workspace::Workspace;
use serde_json::Value;

use super::policy::{FilePolicy, Policy};
use super::settings::{
    self, CLAUDE_LOCAL, CLAUDE_SHARED, Settings, get_items, get_strings, is_restriction_enabled,
    is_true,
};
use super::srt;
use crate::policy::harness::Harness;

const MANAGED_DIRECTORY: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// What the `standard` preset keeps sandboxed commands from reading.
const CREDENTIAL_STORES: [&str; 9] = [
    "~/.aws",
    "~/.azure",
    "~/.claude/.credentials.json",
    "~/.config/gcloud",
    "~/.gnupg",
    "~/.okta",
    "~/.ssh",
    "~/.terraform.d/credentials.tfrc.json",
    "~/.vault-token",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Managed,
    Project,
    User,
}

struct Layer {
    scope: Scope,
    /// The base directory of its relative paths.
    directory: PathBuf,
    value: Value,
}

/// The effective settings layers of `workspace`, highest priority first.
pub fn load_layers(workspace: &Workspace) -> Result<Vec<Value>> {
    Ok(read_layers(&Settings::current(workspace))?.into_iter().map(|layer| layer.value).collect())
}

pub fn read_policy(settings: &Settings) -> Result<Policy> {
    let all = read_layers(settings)?;
    let managed = |pointer, value: bool| {
        all.iter().any(|layer| {
            layer.scope == Scope::Managed && layer.value.pointer(pointer) == Some(&value.into())
        })
    };
    let locked = managed("/sandbox/allowUnsandboxedCommands", false)
        || managed("/sandbox/network/allowManagedDomainsOnly", true);
    let granting_layers: Vec<_> =
        all.iter().filter(|layer| !(locked && layer.scope == Scope::Project)).collect();
    let get_setting =
        |pointer| granting_layers.iter().find_map(|layer| layer.value.pointer(pointer));
    let enabled_in_any_scope = all.iter().find_map(|layer| layer.value.pointer("/sandbox/enabled"));
    if !is_restriction_enabled(get_setting("/sandbox/enabled"))
        && !is_restriction_enabled(enabled_in_any_scope)
    {
        return Ok(Policy::default());
    }

    let project = get_project_directory(settings.workspace);
    let mut files = FilePolicy { writable: vec![project.clone()], ..FilePolicy::default() };
    files.read_only.extend(srt::list_protected_patterns(&project));
    for layer in &all {
        layer.add_denials(&mut files, &project);
    }
    let managed_reads_only = managed("/sandbox/filesystem/allowManagedReadPathsOnly", true);
    for layer in &granting_layers {
        files.writable.extend(layer.list_writable_paths(&project));
        if layer.scope == Scope::Managed || !managed_reads_only {
            files.read_exceptions.extend(srt::list_granted_paths(
                &layer.value,
                "/sandbox/filesystem/allowRead",
                &layer.directory,
            ));
        }
    }
    if get_setting("/sandbox/credentials/preset").is_none_or(|preset| preset != "none") {
        files
            .denied_by_default
            .extend(CREDENTIAL_STORES.map(|store| Pattern::new(store, &project)));
    }
    if all.iter().any(|layer| {
        is_restriction_enabled(
            layer.value.pointer("/permissions/blockReadsOutsideWorkingDirectories"),
        )
    }) {
        files.readable_roots = Some([files.writable.as_slice(), &files.read_exceptions].concat());
    }

    let on_macos = cfg!(target_os = "macos");
    let is_filesystem_unrestricted =
        granting_layers.iter().filter(|layer| layer.scope != Scope::Project).any(|layer| {
            is_true(&layer.value, "/sandbox/filesystem/disabled")
                || (on_macos && layer.value["sandbox"]["limits"] == "network")
        });
    let ports = granting_layers
        .iter()
        .filter(|_| on_macos)
        .flat_map(|layer| get_items(&layer.value, "/sandbox/network/allowLocalPorts"));
    Ok(Policy {
        files: (!is_filesystem_unrestricted).then_some(files),
        allowed_ports: Some(ports.filter_map(|port| port.as_u64()?.try_into().ok()).collect()),
        withheld_variables: all
            .iter()
            .flat_map(|layer| srt::list_secret_variables(&layer.value["sandbox"]))
            .collect(),
    })
}

/// Claude's launch directory, or the workspace's root if Claude has moved to a worktree.
fn get_project_directory(workspace: &Workspace) -> PathBuf {
    get_launch_directory()
        .filter(|directory| directory.starts_with(&workspace.root))
        .unwrap_or_else(|| workspace.root.clone())
}

fn get_launch_directory() -> Option<PathBuf> {
    env::var_os("CLAUDE_PROJECT_DIR")
        .filter(|directory| !directory.is_empty())
        .map(|directory| resolve_path(Path::new(&directory)))
}

fn read_layers(settings: &Settings) -> Result<Vec<Layer>> {
    let managed = Path::new(MANAGED_DIRECTORY);
    let mut managed_files: Vec<_> = managed
        .join("managed-settings.d")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    managed_files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    managed_files.sort_by(|a, b| b.cmp(a));
    managed_files.push(managed.join("managed-settings.json"));

    let mut layers = Vec::new();
    let mut add = |scope, directory: &Path, value| {
        layers.push(Layer { scope, directory: directory.to_owned(), value })
    };
    for file in managed_files {
        add(Scope::Managed, managed, settings::read(&file)?);
    }
    // The settings are those of the launch directory, even if the shell has changed directory.
    let root = &settings.workspace.root;
    let project = get_project_directory(settings.workspace);
    let mut directories = if get_launch_directory().is_some() {
        vec![project.as_path(), root]
    } else {
        settings.list_settings_directories().collect()
    };
    directories.dedup();
    let external_directory =
        get_launch_directory().filter(|directory| !directory.starts_with(root));
    for name in [CLAUDE_LOCAL, CLAUDE_SHARED] {
        if let Some(directory) = &external_directory {
            add(Scope::Project, directory, settings::read(&directory.join(name))?);
        }
        for directory in &directories {
            add(Scope::Project, directory, settings.read_project_file(&directory.join(name))?);
        }
    }
    let home = Harness::Claude.get_config_directory()?;
    add(Scope::User, &home, settings::read(&home.join("settings.json"))?);
    Ok(layers)
}

impl Layer {
    fn add_denials(&self, files: &mut FilePolicy, project: &Path) {
        srt::add_denials(files, &self.value["sandbox"], &self.directory);
        for list in ["/permissions/deny", "/permissions/ask"] {
            files.denied_by_default.extend(
                self.list_rule_paths(list, "Read")
                    .map(|text| self.parse_rule_pattern(text, project, Pattern::from_gitignore)),
            );
            files.read_only.extend(
                self.list_rule_paths(list, "Edit")
                    .map(|text| self.parse_rule_pattern(text, project, Pattern::from_gitignore)),
            );
        }
    }

    fn list_writable_paths(&self, project: &Path) -> Vec<PathBuf> {
        let mut roots =
            srt::list_granted_paths(&self.value, "/sandbox/filesystem/allowWrite", &self.directory);
        roots.extend(srt::list_granted_paths(
            &self.value,
            "/sandbox/filesystem/allow",
            &self.directory,
        ));
        roots.extend(
            get_strings(&self.value, "/permissions/additionalDirectories")
                .map(|text| resolve_pattern_path(text, project)),
        );
        let edits = self
            .list_rule_paths("/permissions/allow", "Edit")
            .map(|text| self.parse_rule_pattern(text, project, Pattern::new));
        roots.extend(edits.filter_map(|pattern| Some(pattern.as_path()?.to_owned())));
        roots
    }

    /// The paths in rules such as `Read(./.env)`.
    fn list_rule_paths(&self, list: &str, tool: &str) -> impl Iterator<Item = &str> {
        get_strings(&self.value, list).filter_map(move |rule| {
            rule.trim().strip_prefix(tool)?.strip_prefix('(')?.strip_suffix(')')
        })
    }

    /// In a rule, `//x` is absolute and `/x` starts at the settings' own directory.
    fn parse_rule_pattern(
        &self,
        text: &str,
        project: &Path,
        relative: fn(&str, &Path) -> Pattern,
    ) -> Pattern {
        match text.strip_prefix('/') {
            Some(rest) => Pattern::new(rest, &self.directory),
            None if text.starts_with('~') => Pattern::new(text, project),
            None => relative(text, project),
        }
    }
}
