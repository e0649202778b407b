//! Checks whether an installed hook would run.

use std::env;
use std::path::{Path, PathBuf};

use donegate_core::support::digest::Digest;
use donegate_core::support::error::Result;
use donegate_core::support::paths::find_on_path;
use donegate_core::support::workspace::Workspace;
use serde::Serialize;
use serde_json::{Value, json};

use super::registration::list_events;
use super::target::{InstalledHandler, SettingsFile};
use crate::policy::harness::Harness;
use crate::policy::session::settings::{get_strings, read as read_settings};
use crate::policy::session::{Session, claude, codex, gemini, qwen};

#[derive(Debug, Serialize)]
pub struct HookStatus {
    pub harness: &'static str,
    pub file: PathBuf,
    /// True if `obstacles` is empty.
    pub active: bool,
    /// The conditions that prevent the hook from running, each with its remedy.
    pub obstacles: Vec<String>,
    /// A precondition that donegate cannot check.
    pub caveat: Option<&'static str>,
}

/// The status of each settings file, personal or of `workspace`, that registers the gate.
pub fn list_statuses(workspace: &Workspace) -> Vec<HookStatus> {
    let targets = Harness::ALL.iter().flat_map(|&harness| {
        let shared = SettingsFile::new(harness, Some(&workspace.root)).ok();
        let personal = SettingsFile::new(harness, None)
            .ok()
            .filter(|personal| shared.as_ref().is_none_or(|shared| shared.file != personal.file));
        personal.into_iter().chain(shared)
    });
    let registered = targets.filter(|target| {
        target
            .read()
            .ok()
            .flatten()
            .is_some_and(|text| text.contains(&format!(" hook {} ", target.harness)))
    });
    registered.map(|target| target.get_status(workspace)).collect()
}

impl SettingsFile {
    pub fn get_status(&self, workspace: &Workspace) -> HookStatus {
        let obstacles =
            self.list_obstacles(workspace).unwrap_or_else(|error| vec![error.to_string()]);
        let caveat = match self.harness {
            Harness::Claude => Some(
                "an interactive session runs hooks only once you have accepted its directory trust dialog",
            ),
            Harness::Cursor | Harness::Copilot if self.shared => {
                Some("a project's hooks run only in a directory that you have trusted")
            }
            Harness::Qwen if self.shared => {
                Some("a project's hooks run only once you have approved them: start `qwen` here")
            }
            Harness::Kimi => Some(
                "`kimi -p` exits before its stop hook runs, so it is not gated: run it as `donegate loop --at-least-once -- kimi -p --stdin`",
            ),
            _ => None,
        };
        HookStatus {
            harness: self.harness.name(),
            file: self.file.clone(),
            active: obstacles.is_empty(),
            obstacles,
            caveat,
        }
    }

    fn list_obstacles(&self, workspace: &Workspace) -> Result<Vec<String>> {
        let handlers = self.list_handlers()?;
        let reinstall_hint = format!(
            "run `donegate hook install {}{}`",
            self.harness,
            if self.shared { " --project" } else { "" }
        );
        let mut obstacles = Vec::new();
        let missing = list_events(self.harness)
            .into_iter()
            .filter(|(event, _)| !handlers.iter().any(|handler| handler.entry.event == *event));
        obstacles.extend(
            missing
                .map(|(event, _)| format!("nothing is registered for {event}: {reinstall_hint}")),
        );
        if let Some(InstalledHandler { program, .. }) =
            handlers.iter().find(|handler| find_on_path(&handler.program).is_none())
        {
            let remedy = if self.shared { "put it on PATH" } else { &reinstall_hint };
            obstacles.push(format!(
                "the program `{program}` is not found, so the hook does nothing: {remedy}"
            ));
        }
        let bounded = Session::from_harness(self.harness, None).restrict_capabilities(
            &Default::default(),
            workspace,
            None,
        );
        obstacles.extend(bounded.err().map(|error| error.to_string()));
        match self.harness {
            Harness::Claude => {
                let layers = claude::load_layers(workspace)?;
                for switch in ["disableAllHooks", "allowManagedHooksOnly"] {
                    if layers.iter().find_map(|layer| layer.get(switch)) == Some(&true.into()) {
                        obstacles
                            .push(format!("`{switch}` is set in Claude's settings: remove it"));
                    }
                }
            }
            Harness::Codex => obstacles.extend(self.list_codex_obstacles(&handlers, workspace)?),
            Harness::Gemini => obstacles.extend(list_gemini_obstacles(workspace)?),
            Harness::Copilot if read_settings(&self.file)?["disableAllHooks"] == true => {
                obstacles.push("`disableAllHooks` is set in this file: remove it".to_owned());
            }
            Harness::Qwen => obstacles.extend(find_qwen_obstacle(workspace)?),
            Harness::Cursor | Harness::Copilot | Harness::Kimi | Harness::OpenCode => {}
        }
        Ok(obstacles)
    }

    fn list_codex_obstacles(
        &self,
        handlers: &[InstalledHandler],
        workspace: &Workspace,
    ) -> Result<Vec<String>> {
        let config = codex::load_config(workspace)?;
        let mut obstacles = Vec::new();
        if config["features"]["hooks"] == false {
            obstacles
                .push("`features.hooks` is false in Codex's config.toml: remove it".to_owned());
        }
        if self.shared
            && config["projects"][&*workspace.root.to_string_lossy()]["trust_level"] != "trusted"
        {
            obstacles.push(
                "Codex does not trust this project yet: start `codex` here and trust it".to_owned(),
            );
        }
        let is_trusted = |handler: &InstalledHandler| {
            let (key, hash) = compute_codex_trust_identity(&self.file, handler);
            let state = &config["hooks"]["state"][&key];
            state["trusted_hash"] == hash && state["enabled"] != false
        };
        if !handlers.iter().all(is_trusted) {
            obstacles.push("Codex silently skips hooks that you have not trusted: start `codex`, type `/hooks` and trust donegate's".to_owned());
        }
        Ok(obstacles)
    }
}

/// The key and the hash with which Codex stores its trust in a hook.
fn compute_codex_trust_identity(
    file: &Path,
    InstalledHandler { entry, position: (group, index), .. }: &InstalledHandler,
) -> (String, String) {
    let words = entry
        .event
        .chars()
        .flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()));
    let event: String = words.skip(1).collect();
    let mut identity = entry.item.clone();
    identity["event_name"] = event.as_str().into();
    identity["hooks"] = json!([entry.item["hooks"][index]]);
    identity["hooks"][0]["async"] = false.into();
    identity.sort_all_objects();
    (
        format!("{}:{event}:{group}:{index}", file.display()),
        Digest::from_content(identity.to_string()).to_string(),
    )
}

fn list_gemini_obstacles(workspace: &Workspace) -> Result<Vec<String>> {
    let layers = gemini::load_layers(workspace)?;
    let is_disabled =
        |pointer| layers.iter().find_map(|layer| layer.pointer(pointer)) == Some(&false.into());
    let mut obstacles = Vec::new();
    let mut disabled = layers
        .iter()
        .filter_map(|layer| layer.pointer("/hooksConfig/disabled")?.as_array())
        .flatten();
    if is_disabled("/hooksConfig/enabled") || disabled.any(|name| name == "donegate") {
        obstacles
            .push("`hooksConfig` in Gemini's settings turns the hook off: remove that".to_owned());
    }
    let rules =
        read_settings(&Harness::Gemini.get_config_directory()?.join("trustedFolders.json"))?;
    let covering = rules.as_object().into_iter().flatten().filter(|(directory, rule)| {
        let scope = if *rule == "TRUST_PARENT" {
            Path::new(directory).parent()
        } else {
            Some(Path::new(directory))
        };
        scope.is_some_and(|scope| workspace.start.starts_with(scope))
    });
    let trusted = covering
        .max_by_key(|(directory, _)| directory.len())
        .is_some_and(|(_, rule)| rule != "DO_NOT_TRUST");
    if !trusted
        && !is_disabled("/security/folderTrust/enabled")
        && env::var_os("GEMINI_CLI_TRUST_WORKSPACE").is_none_or(|value| value != "true")
    {
        obstacles.push("Gemini runs no hook in a directory that it does not trust: start `gemini` here and trust the directory".to_owned());
    }
    Ok(obstacles)
}

fn find_qwen_obstacle(workspace: &Workspace) -> Result<Option<String>> {
    let mut layers = qwen::load_operator_layers()?;
    let are_all_disabled = |layer: &Value| layer["disableAllHooks"] == true;
    let is_named =
        |layer: &Value| get_strings(layer, "/hooks/disabled").any(|name| name == "donegate");
    // A project's `hooks.disabled` does not apply to the user's hooks.
    let is_disabled_by_name = layers.iter().any(is_named);
    layers.push(read_settings(&workspace.start.join(".qwen/settings.json"))?);
    Ok((is_disabled_by_name || layers.iter().any(are_all_disabled)).then(|| {
        "`disableAllHooks` or `hooks.disabled` in Qwen's settings turns the hook off: remove that".to_owned()
    }))
}
