//! The grants that `donegate allow` stores for a workspace, in the state directory.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use donegate_core::support::error::{Context, Error, Result};
use donegate_fs::{StateDirectory, Subdirectory};
use donegate_host::Capabilities;
use donegate_tree::Repository;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct StoredGrants {
    version: u32,
    pub workspace: PathBuf,
    /// Its paths are absolute.
    pub capabilities: Capabilities,
}

fn get_grants_path(state_directory: &Path, workspace: &Path) -> PathBuf {
    StateDirectory::new(state_directory)
        .get_entry_path(Subdirectory::Grants, workspace)
        .with_extension("json")
}

/// Applies the paths of `capabilities` that are in `main` to the same paths in `worktree`. A write
/// grant moves, so that the worktree's checks cannot change the main worktree.
fn move_to_worktree(capabilities: &mut Capabilities, main: &Path, worktree: &Path) {
    let map_path = |path: &PathBuf| match path.strip_prefix(main) {
        Ok(relative) if !path.starts_with(worktree) => Some(worktree.join(relative)),
        _ => None,
    };
    // A link in the worktree must not redirect a grant.
    let is_direct = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real == *path);
    let Capabilities { allow_write, deny_read, deny_write, read_within, .. } = capabilities;
    *allow_write = allow_write
        .iter()
        .filter_map(|path| {
            map_path(path).map_or(Some(path.clone()), |path| Some(path).filter(is_direct))
        })
        .collect();
    for paths in [deny_read, deny_write] {
        let mapped: Vec<_> = paths.iter().filter_map(map_path).collect();
        paths.extend(mapped);
    }
    if let Some(paths) = read_within {
        let mapped: Vec<_> = paths.iter().filter_map(map_path).filter(is_direct).collect();
        paths.extend(mapped);
    }
}

impl StoredGrants {
    pub fn load(state_directory: &Path, workspace: &Path) -> Result<Self> {
        let build_empty = || Self {
            version: VERSION,
            workspace: workspace.into(),
            capabilities: Capabilities::default(),
        };
        Ok(Self::read(&get_grants_path(state_directory, workspace))?.unwrap_or_else(build_empty))
    }

    /// Loads the grants that `workspace` inherits as a linked worktree: those of the main worktree.
    pub fn load_inherited(state_directory: &Path, workspace: &Path) -> Result<Option<Self>> {
        if !workspace.join(".git").is_file() {
            return Ok(None);
        }
        let Ok(Some(repository)) = Repository::open(workspace) else { return Ok(None) };
        let Some(main) = repository.get_main_worktree() else { return Ok(None) };
        let mut stored = Self::read(&get_grants_path(state_directory, main))?;
        if let Some(Self { capabilities, .. }) = &mut stored {
            move_to_worktree(capabilities, main, workspace);
        }
        Ok(stored)
    }

    /// Loads the grants of every workspace.
    pub fn load_all(state_directory: &Path) -> Result<Vec<Self>> {
        let files = StateDirectory::new(state_directory)
            .list_entries(Subdirectory::Grants)
            .map(|entry| entry.path());
        let found =
            files.filter(|file| file.extension().is_some_and(|extension| extension == "json"));
        let mut all =
            found.filter_map(|file| Self::read(&file).transpose()).collect::<Result<Vec<_>>>()?;
        all.sort_by(|first, second| first.workspace.cmp(&second.workspace));
        Ok(all)
    }

    /// Applies `change` to the stored grants of `workspace`, under a lock.
    pub fn update(
        state_directory: &Path,
        workspace: &Path,
        change: impl FnOnce(Capabilities) -> Result<Capabilities>,
    ) -> Result<Self> {
        let path = get_grants_path(state_directory, workspace);
        let context = format!("cannot write {}", path.display());
        let store = StateDirectory::new(state_directory);
        let lock = || -> io::Result<File> {
            let directory = store.get_path(Subdirectory::Grants);
            store.create_directory(&directory)?;
            let directory = File::open(directory)?;
            directory.lock().map(|()| directory)
        };
        let _lock = lock().or_fault(&context)?;
        let mut stored = Self::load(state_directory, workspace)?;
        stored.capabilities = change(stored.capabilities)?;
        if stored.capabilities != Capabilities::default() {
            store
                .write_file(&path, |file| {
                    serde_json::to_writer_pretty(&*file, &stored)?;
                    file.sync_all()
                })
                .or_fault(&context)?;
        } else if path.exists() {
            fs::remove_file(&path).or_fault(&context)?;
        }
        Ok(stored)
    }

    /// An unreadable file is an error, since it may contain denials.
    fn read(path: &Path) -> Result<Option<Self>> {
        let build_error = |cause: &dyn std::fmt::Display| {
            Error::fault(format!(
                "cannot use the grants in {}: {cause}; remove the file and run `donegate allow` again",
                path.display()
            ))
        };
        let stored: Self = match fs::read(path) {
            // The file is absent, or in a directory that this user cannot enter and so never wrote.
            Err(_) if path.symlink_metadata().is_err() => return Ok(None),
            Err(error) => return Err(build_error(&error)),
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| build_error(&error))?,
        };
        if stored.version != VERSION {
            return Err(build_error(&"a newer donegate wrote it"));
        }
        Ok(Some(stored))
    }
}

#[test]
fn released_grants_round_trip() {
    crate::golden::assert_files_round_trip::<StoredGrants>("state/grants");
}
