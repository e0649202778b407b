//! Derives Codex's profile from its configuration files, if no transcript records it.

use std::iter;
use std::path::{Path, PathBuf};

use donegate_core::support::error::Result;
use donegate_core::support::path_pattern::resolve_pattern_path;
use serde_json::{Value, json};

use crate::policy::harness::Harness;
use crate::policy::session::settings::{
    self, CODEX, Settings, get_strings, is_restriction_enabled, is_true,
};

/// Bounds a cyclic `extends` chain.
const MAX_ANCESTORS: usize = 32;

pub struct Config {
    /// Highest priority first.
    layers: Vec<Value>,
    pub merged: Value,
    trusted: bool,
    required_denials: Vec<String>,
}

impl Config {
    pub fn read(settings: &Settings) -> Result<Self> {
        let user = settings::read(&Harness::Codex.get_config_directory()?.join("config.toml"))?;
        let is_trusted = |directory: &Path| {
            user["projects"][&*directory.to_string_lossy()]["trust_level"] == "trusted"
        };
        let trusted = settings.list_settings_directories().any(is_trusted);
        let mut layers = Vec::new();
        for directory in settings.list_settings_directories().filter(|_| trusted) {
            layers.push(settings.read_project_file(&directory.join(CODEX))?);
        }
        layers.extend([user, settings::read(Path::new("/etc/codex/config.toml"))?]);
        let mut merged = json!({});
        for layer in layers.iter_mut().rev() {
            prepare_filter_merge(&mut merged, layer);
            merge(&mut merged, layer);
        }
        let required = settings::read(Path::new("/etc/codex/requirements.toml"))?;
        let required_denials = get_strings(&required, "/permissions/filesystem/deny_read")
            .map(str::to_owned)
            .collect();
        Ok(Self { layers, merged, trusted, required_denials })
    }

    /// The name of the profile that the highest-priority layer selects.
    pub fn get_selected_profile(&self) -> Option<&str> {
        self.layers.iter().find_map(|layer| {
            match (layer.get("default_permissions"), layer.get("sandbox_mode")) {
                (Some(name), _) => Some(name.as_str().unwrap_or(":read-only")),
                (_, Some(mode)) if mode == "workspace-write" => Some(":workspace"),
                (_, Some(mode)) if mode == "danger-full-access" => Some(":danger-full-access"),
                (_, mode) => mode.map(|_| ":read-only"),
            }
        })
    }

    pub fn has_domain_rules(&self, name: &str) -> bool {
        self.list_ancestors(name)
            .any(|name| self.merged["permissions"][name]["network"].get("domains").is_some())
    }

    /// The selected profile, in the form that a transcript gives it.
    pub fn build_profile(&self, start: &Path) -> Value {
        let name = self.get_selected_profile().unwrap_or(if self.trusted {
            ":workspace"
        } else {
            ":read-only"
        });
        if name == ":danger-full-access" {
            return json!({"type": "disabled"});
        }
        let mut rules = json!({});
        for name in self.list_ancestors(name).collect::<Vec<_>>().into_iter().rev() {
            merge(&mut rules, &self.get_profile_rules(name));
        }
        let extra = list_fields(&rules["workspace_roots"])
            .filter(|(_, used)| **used == true)
            .map(|(root, _)| resolve_pattern_path(root, start));
        let roots: Vec<PathBuf> = iter::once(start.to_owned()).chain(extra).collect();

        let mut entries: Vec<_> =
            self.required_denials.iter().map(|path| build_entry(path, &"deny".into())).collect();
        for (path, access) in list_fields(&rules["filesystem"]) {
            let bases = if path == ":workspace_roots" {
                roots.iter().map(|root| root.to_string_lossy()).collect()
            } else {
                vec![path.into()]
            };
            for base in bases {
                match access {
                    Value::String(_) => entries.push(build_entry(&base, access)),
                    _ => entries.extend(list_fields(access).map(|(subpath, access)| {
                        build_entry(&format!("{base}/{subpath}"), access)
                    })),
                }
            }
        }
        let network = if is_true(&rules, "/network/enabled") { "enabled" } else { "restricted" };
        json!({"type": "managed", "network": network, "file_system": {"type": "restricted", "entries": entries}})
    }

    fn list_ancestors<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        iter::successors(Some(name), |name| self.merged["permissions"][*name]["extends"].as_str())
            .take(MAX_ANCESTORS)
    }

    /// One profile's table. Those that are built in are spelled as a user would write them.
    fn get_profile_rules(&self, name: &str) -> Value {
        match (name, self.merged["permissions"].get(name)) {
            (":workspace", _) => {
                // These options belong to `sandbox_mode`, and do not reach a named profile.
                let options = if self.merged.get("default_permissions").is_none() {
                    &self.merged["sandbox_workspace_write"]
                } else {
                    &Value::Null
                };
                let mut rules = json!({
                    "filesystem": {":root": "read", ":workspace_roots": {".": "write"}},
                    "network": {"enabled": is_true(options, "/network_access")},
                });
                let temporary =
                    [("/tmp", "exclude_slash_tmp"), (":tmpdir", "exclude_tmpdir_env_var")];
                let temporary = temporary
                    .into_iter()
                    .filter(|(_, option)| !is_restriction_enabled(options.get(option)))
                    .map(|(path, _)| path);
                for path in temporary.chain(get_strings(options, "/writable_roots")) {
                    rules["filesystem"][path] = "write".into();
                }
                rules
            }
            (_, Some(table)) => table.clone(),
            (_, None) => json!({"filesystem": {":root": "read"}}),
        }
    }
}

fn build_entry(path: &str, access: &Value) -> Value {
    let path = match path.strip_prefix(':') {
        Some(kind) => json!({"type": "special", "value": {"kind": kind}}),
        None if path.contains(['*', '?', '[']) => json!({"type": "glob_pattern", "pattern": path}),
        None => json!({"type": "path", "path": path}),
    };
    json!({"path": path, "access": access})
}

fn list_fields(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// In `shell_environment_policy`, `filters` and the legacy arrays replace each other across
/// layers, and the keys of `filters` merge case-insensitively.
fn prepare_filter_merge(base: &mut Value, overlay: &mut Value) {
    const KEY: &str = "shell_environment_policy";
    const LEGACY_KEYS: &[&str] = &["exclude", "include_only"];
    let Some(policy) = overlay.get_mut(KEY) else {
        return;
    };
    let replaced_keys: &[&str] = if let Some(Value::Object(filters)) = policy.get_mut("filters") {
        let entries = std::mem::take(filters).into_iter();
        *filters = entries.map(|(pattern, action)| (pattern.to_lowercase(), action)).collect();
        LEGACY_KEYS
    } else if LEGACY_KEYS.iter().any(|key| policy.get(key).is_some()) {
        &["filters"]
    } else {
        &[]
    };
    if let Some(Value::Object(base)) = base.get_mut(KEY) {
        base.retain(|key, _| !replaced_keys.contains(&key.as_str()));
    }
}

/// Merges `overlay` into `base` recursively. A denial in `base` is retained.
fn merge(base: &mut Value, overlay: &Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (key, value) in overlay {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, _) if *base == "deny" || overlay.is_null() => {}
        (base, _) => *base = overlay.clone(),
    }
}
