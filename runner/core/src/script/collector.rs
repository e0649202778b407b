//! Reads a script and the files that it imports.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::{FrozenScript, Language, javascript, python};
use crate::support::document::read_at_most;

const MAX_TOTAL_BYTES: u64 = 32 << 20;
const MAX_FILES: usize = 10_000;

/// Where a script's files may be. Checks can print them, so they must not be read from elsewhere.
pub struct SearchScope {
    /// The canonical directory that the script's path is relative to.
    pub directory: PathBuf,
    /// The canonical root of the workspace, if it is known.
    pub root: Option<PathBuf>,
    /// Whether `directory` is an unpacked bundle in the cache.
    pub is_packed: bool,
}

pub struct CollectedScript {
    pub script: FrozenScript,
    /// The path from which each file was read, by its name.
    pub sources: BTreeMap<String, PathBuf>,
}

pub fn collect_script(scope: &SearchScope, name: &str) -> io::Result<CollectedScript> {
    let language = Language::from_path(name)
        .ok_or_else(|| io::Error::other("a script's name ends in .js, .mjs, .cjs or .py"))?;
    let mut collector = Collector {
        scope,
        script: FrozenScript {
            entry: normalize_name(Path::new(name)),
            directory: scope.to_relative_path(&scope.directory),
            is_packed: scope.is_packed,
            ..FrozenScript::default()
        },
        sources: BTreeMap::new(),
        unscanned: Vec::new(),
        remaining_bytes: MAX_TOTAL_BYTES,
    };
    if !collector.add_local_file(Path::new(name))? {
        return Err(io::Error::other("it is not a regular file"));
    }
    match language {
        Language::JavaScript => javascript::collect_imports(&mut collector)?,
        Language::Python => python::collect_imports(&mut collector)?,
    }
    Ok(CollectedScript { script: collector.script, sources: collector.sources })
}

impl SearchScope {
    pub(super) fn list_directories(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.directory].into_iter().chain(&self.root)
    }

    /// `path` relative to the workspace or the packed bundle, if it is inside.
    pub(super) fn to_relative_path(&self, path: &Path) -> PathBuf {
        let root = if self.is_packed { Some(&self.directory) } else { self.root.as_ref() };
        root.and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path).to_owned()
    }
}

pub(super) struct Collector<'a> {
    pub scope: &'a SearchScope,
    pub script: FrozenScript,
    sources: BTreeMap<String, PathBuf>,
    /// The names of the files whose imports have not been collected.
    pub unscanned: Vec<String>,
    remaining_bytes: u64,
}

impl Collector<'_> {
    /// Adds the file at `name`, relative to the scope's directory. Returns whether there is one.
    pub fn add_local_file(&mut self, name: &Path) -> io::Result<bool> {
        let name = normalize_name(name);
        let path = donegate_fs::normalize(&self.scope.directory.join(&name));
        if !self.scope.list_directories().any(|directory| path.starts_with(directory)) {
            return Err(io::Error::other(format!(
                "{name} is outside the workspace and the criteria's directory; copy it there"
            )));
        }
        if !path.is_file() {
            return Ok(false);
        }
        if !self.add_file(name, &path)? {
            return Err(io::Error::other(format!("{} is not UTF-8", path.display())));
        }
        Ok(true)
    }

    /// Adds the regular file at `path` as `name`. Returns `false` if it is not UTF-8.
    pub fn add_file(&mut self, name: String, path: &Path) -> io::Result<bool> {
        if self.sources.contains_key(&name) {
            return Ok(true);
        }
        if path.canonicalize()? != path {
            return Err(io::Error::other(format!(
                "the path {} has a symbolic link; use the real path",
                path.display()
            )));
        }
        if path.metadata()?.len() > self.remaining_bytes || self.sources.len() == MAX_FILES {
            return Err(io::Error::other(format!(
                "with its imports it is over the limit of {} MiB or {MAX_FILES} files",
                MAX_TOTAL_BYTES >> 20
            )));
        }
        let Ok(text) = String::from_utf8(read_at_most(path, self.remaining_bytes)?) else {
            return Ok(false);
        };
        self.remaining_bytes -= text.len() as u64;
        self.script.files.insert(name.clone(), text);
        self.sources.insert(name.clone(), path.to_owned());
        self.unscanned.push(name);
        Ok(true)
    }
}

/// `path` with no `.`, and with `..` only at its start.
fn normalize_name(path: &Path) -> String {
    let mut name = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if name.file_name().is_some() => drop(name.pop()),
            component => name.push(component),
        }
    }
    name.to_string_lossy().into_owned()
}
