//! Edits one settings file of a harness, and records how to undo the edit.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use donegate_core::support::digest::Digest;
use donegate_core::support::document::{MAX_BYTES, read_at_most};
use donegate_core::support::error::{Context, Result};
use donegate_core::support::output_file::{FileKind, OutputFile};
use donegate_core::support::paths::find_on_path;
use donegate_core::support::state::state_dir;
use donegate_core::support::time_limit::TimeLimit;
use donegate_fs::{StateDirectory, Subdirectory};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::registration::{
    Entry, build_entries, get_handler_command, get_settings_path, list_events,
    parse_installed_program,
};
use super::{json, plugin, toml};
use crate::policy::harness::Harness;
use crate::policy::session::settings::read as read_settings;

/// One of a harness's settings files.
pub struct SettingsFile {
    pub(super) harness: Harness,
    pub(super) shared: bool,
    pub file: PathBuf,
}

/// An installed handler, with its group and handler indices in its event's list.
pub struct InstalledHandler {
    pub entry: Entry,
    pub position: (usize, usize),
    pub program: String,
}

/// The file's original content, so that `uninstall` can restore it byte for byte.
#[derive(Serialize, Deserialize)]
struct UndoRecord {
    version: u32,
    written_sha256: String,
    /// `None` if the file did not exist.
    original: Option<String>,
    /// Deepest first.
    #[serde(rename = "made_folders")]
    created_directories: Vec<PathBuf>,
}

impl SettingsFile {
    /// The user's settings, or the shared settings of `project`.
    pub fn new(harness: Harness, project: Option<&Path>) -> Result<Self> {
        Ok(Self { harness, shared: project.is_some(), file: get_settings_path(harness, project)? })
    }

    /// Registers the hook, and returns whether the file changed.
    pub fn install(&self, deadline: TimeLimit) -> Result<bool> {
        let entries = build_entries(self.harness, &self.resolve_program()?, deadline)?;
        let current = self.read()?;
        // Codex trusts a hook by its index in the list, so correct entries must not move.
        let is_outdated = self.harness == Harness::OpenCode
            && !current.as_deref().is_some_and(plugin::is_current);
        if !is_outdated && self.list_entries()? == entries {
            return Ok(false);
        }
        let mut undo = self.load_undo_record(current)?;
        let written =
            self.edit(undo.original.as_deref().unwrap_or_default(), |text| match self.harness {
                Harness::Kimi => toml::add_hooks(text, &entries),
                Harness::OpenCode => plugin::add_hooks(text, &entries),
                _ => json::add_hooks(text, self.harness, &entries),
            })?;
        undo.written_sha256 = Digest::from_content(&written).to_hex();
        undo.created_directories.extend(
            self.file
                .ancestors()
                .skip(1)
                .take_while(|directory| !directory.exists())
                .map(Path::to_owned),
        );
        let record = serde_json::to_string(&undo).or_fault("cannot record the settings")?;
        StateDirectory::new(&state_dir()?)
            .write_file(&self.get_undo_path()?, |file| {
                file.write_all(record.as_bytes())?;
                file.sync_all()
            })
            .or_fault("cannot write donegate's state directory")?;
        write_settings(&self.file, &written)?;
        Ok(true)
    }

    /// Removes the hook, and returns whether the file changed.
    pub fn uninstall(&self) -> Result<bool> {
        let current = self.read()?;
        let undo = self.load_undo_record(current.clone())?;
        if undo.original == current {
            return Ok(false);
        }
        match &undo.original {
            Some(text) => write_settings(&self.file, text)?,
            None => OutputFile::new(&self.file, FileKind::Edit)
                .remove()
                .or_fault(format_args!("cannot remove {}", self.file.display()))?,
        }
        // `remove_dir` fails on a non-empty directory, which is retained.
        for directory in &undo.created_directories {
            let _ = fs::remove_dir(directory);
        }
        let _ = fs::remove_file(self.get_undo_path()?);
        Ok(true)
    }

    fn list_entries(&self) -> Result<Vec<Entry>> {
        let order = list_events(self.harness);
        let mut entries: Vec<_> =
            self.list_handlers()?.into_iter().map(|handler| handler.entry).collect();
        entries.sort_by_key(|entry| order.iter().position(|(event, _)| *event == entry.event));
        Ok(entries)
    }

    pub(super) fn list_handlers(&self) -> Result<Vec<InstalledHandler>> {
        let settings = match self.harness {
            Harness::OpenCode => {
                self.read()?.as_deref().and_then(plugin::parse_settings).unwrap_or_default()
            }
            _ => read_settings(&self.file)?,
        };
        let lists: Vec<(Option<&str>, &Value)> = match &settings["hooks"] {
            Value::Object(by_event) => {
                by_event.iter().map(|(event, list)| (Some(event.as_str()), list)).collect()
            }
            list => vec![(None, list)],
        };
        let mut installed = Vec::new();
        for (event, list) in lists {
            for (group, item) in list.as_array().into_iter().flatten().enumerate() {
                let event = event.or(item["event"].as_str()).unwrap_or_default();
                let handlers =
                    item["hooks"].as_array().map_or(std::slice::from_ref(item), Vec::as_slice);
                for (index, handler) in handlers.iter().enumerate() {
                    let Some(program) =
                        get_handler_command(handler).and_then(parse_installed_program)
                    else {
                        continue;
                    };
                    installed.push(InstalledHandler {
                        entry: Entry { event: event.to_owned(), item: item.clone() },
                        position: (group, index),
                        program,
                    });
                }
            }
        }
        Ok(installed)
    }

    /// Shared settings use `PATH`, since the install location differs between users. Personal settings
    /// use an absolute path, since a harness that is started from a desktop has a minimal `PATH`.
    fn resolve_program(&self) -> Result<String> {
        if self.shared {
            return Ok("donegate".to_owned());
        }
        let path = env::current_exe().or_fault("cannot find the path of donegate")?;
        // A package manager's symlink on `PATH` stays valid across upgrades.
        let link = find_on_path("donegate")
            .filter(|link| link.canonicalize().is_ok_and(|target| target == path));
        Ok(link.unwrap_or(path).to_string_lossy().into_owned())
    }

    /// The stored record if the file is unedited since `install`. Otherwise, a record of the current
    /// content without the installed entries.
    fn load_undo_record(&self, current: Option<String>) -> Result<UndoRecord> {
        let recorded = fs::read(self.get_undo_path()?)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<UndoRecord>(&bytes).ok());
        if let Some(undo) = recorded.filter(|undo| {
            current
                .as_ref()
                .is_some_and(|text| Digest::from_content(text).to_hex() == undo.written_sha256)
        }) {
            return Ok(undo);
        }
        let original = match self.harness {
            Harness::OpenCode => current.filter(|text| plugin::parse_settings(text).is_none()),
            Harness::Kimi => {
                current.map(|text| self.edit(&text, toml::remove_hooks)).transpose()?
            }
            _ => current.map(|text| self.edit(&text, json::remove_hooks)).transpose()?,
        };
        Ok(UndoRecord {
            version: 1,
            written_sha256: String::new(),
            original,
            created_directories: Vec::new(),
        })
    }

    fn get_undo_path(&self) -> Result<PathBuf> {
        Ok(StateDirectory::new(&state_dir()?).get_entry_path(Subdirectory::Installs, &self.file))
    }

    fn edit(
        &self,
        text: &str,
        change: impl FnOnce(&str) -> Result<String, String>,
    ) -> Result<String> {
        let body = text.trim_start_matches('\u{feff}');
        let changed = change(body).or_invalid(format_args!(
            "{} is unchanged; fix it and try again",
            self.file.display()
        ))?;
        Ok(format!("{}{changed}", &text[..text.len() - body.len()]))
    }

    pub(super) fn read(&self) -> Result<Option<String>> {
        let context = format_args!("cannot read {}", self.file.display());
        match read_at_most(&self.file, MAX_BYTES) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            bytes => String::from_utf8(bytes.or_fault(context)?).map(Some).or_invalid(context),
        }
    }
}

fn write_settings(path: &Path, text: &str) -> Result<()> {
    OutputFile::new(path, FileKind::Edit)
        .write(|file| file.write_all(text.as_bytes()))
        .or_fault(format_args!("cannot write {}", path.display()))
}

#[test]
fn released_install_records_round_trip() {
    crate::golden::assert_files_round_trip::<UndoRecord>("state/installs");
}
