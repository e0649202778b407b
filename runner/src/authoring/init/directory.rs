//! Read-only access to the files in which `init` detects projects.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use donegate_core::support::document::{Document, Format};
use donegate_core::support::input_file::validate_links;
use donegate_core::support::workspace::Workspace;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde_json::Value;

const MAX_ENTRIES: usize = 200_000;
const MAX_FILE_BYTES: u64 = 4 << 20;
/// A project's path is part of its checks' ids, which may have 200 bytes.
const MAX_PATH_BYTES: usize = 160;

/// Never searched, even without a `.gitignore`.
const DEPENDENCY_DIRECTORIES: [&str; 5] =
    ["node_modules", "bower_components", "vendor", "site-packages", "__pycache__"];
/// Files that mark a submodule, a virtualenv or build output.
const FOREIGN_MARKERS: [&str; 4] = [".git", "pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt"];

/// The source files under the start directory.
pub(super) struct FileIndex<'a> {
    workspace: &'a Workspace,
    /// Sorted, so that each directory's descendants are contiguous.
    files: Vec<PathBuf>,
    /// In breadth-first order.
    directories: Vec<PathBuf>,
}

impl<'a> FileIndex<'a> {
    /// Omits what is hidden or ignored, and follows no symbolic link. `ignore::Walk` is unsuitable,
    /// since it blocks on a `.gitignore` that is a FIFO.
    pub fn scan(workspace: &'a Workspace) -> Self {
        let mut index = Self { workspace, files: Vec::new(), directories: Vec::new() };
        let inherited = index.get_start().list_ancestors().skip(1).map(load_ignore_rules).collect();
        let mut queue: VecDeque<(PathBuf, Vec<Rc<Gitignore>>)> =
            VecDeque::from([(workspace.start.clone(), inherited)]);
        let mut entry_count = 0;
        while let Some((path, mut rules)) = queue.pop_front().filter(|_| entry_count < MAX_ENTRIES)
        {
            let directory = Directory { index: &index, path: &path };
            rules.insert(0, load_ignore_rules(directory));
            for name in directory.list_names("") {
                entry_count += 1;
                let entry = path.join(&name);
                let is_directory = entry.symlink_metadata().is_ok_and(|file| file.is_dir());
                let mut matches = rules.iter().map(|rules| rules.matched(&entry, is_directory));
                if name.starts_with('.')
                    || matches.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
                {
                    continue;
                }
                if !is_directory {
                    index.files.push(entry);
                } else if !DEPENDENCY_DIRECTORIES.contains(&name.as_str())
                    && !FOREIGN_MARKERS.iter().any(|marker| entry.join(marker).exists())
                {
                    queue.push_back((entry, rules.clone()));
                }
            }
            index.directories.push(path);
        }
        index.files.sort();
        index
    }

    pub fn get_start(&self) -> Directory<'_> {
        Directory { index: self, path: &self.workspace.start }
    }
}

fn load_ignore_rules(directory: Directory) -> Rc<Gitignore> {
    let mut builder = GitignoreBuilder::new(directory.path);
    for line in directory.read_text(".gitignore").lines() {
        // git also skips an invalid pattern.
        let _ = builder.add_line(None, line);
    }
    Rc::new(builder.build().unwrap_or_else(|_| Gitignore::empty()))
}

/// A directory of the workspace.
#[derive(Clone, Copy)]
pub(super) struct Directory<'a> {
    index: &'a FileIndex<'a>,
    pub path: &'a Path,
}

impl<'a> Directory<'a> {
    /// This directory, then each parent up to the workspace's root.
    pub fn list_ancestors(self) -> impl Iterator<Item = Self> {
        let paths = self.path.ancestors();
        paths
            .take_while(move |path| path.starts_with(&self.index.workspace.root))
            .map(move |path| Self { path, ..self })
    }

    /// This directory, then the indexed ones under it, each after its parent.
    pub fn list_descendants(self) -> impl Iterator<Item = Self> {
        let paths = self.index.directories.iter().filter(move |path| path.starts_with(self.path));
        paths
            .map(move |path| Self { path, ..self })
            .filter(|directory| directory.get_relative_path().len() <= MAX_PATH_BYTES)
    }

    /// The indexed files under this directory, relative to it.
    pub fn list_files(self) -> impl Iterator<Item = &'a str> + Clone {
        let first = self.index.files.partition_point(|file| file.as_path() < self.path);
        let files = self.index.files[first..].iter();
        files.map_while(move |file| file.strip_prefix(self.path).ok()?.to_str())
    }

    /// The path from the start directory, which is empty for that directory itself.
    pub fn get_relative_path(self) -> &'a str {
        self.strip_ancestor(&self.index.workspace.start)
    }

    pub fn strip_ancestor(self, ancestor: &Path) -> &'a str {
        self.path.strip_prefix(ancestor).ok().and_then(Path::to_str).unwrap_or_default()
    }

    pub fn is_start(self) -> bool {
        self.path == self.index.workspace.start
    }

    /// The path of `name` if it exists, unless a link leads it out of the workspace.
    fn resolve_path(self, name: &str) -> Option<PathBuf> {
        let path = self.path.join(name);
        (path.exists() && validate_links(&path, None).is_ok()).then_some(path)
    }

    pub fn has_file(self, name: &str) -> bool {
        self.resolve_path(name).is_some()
    }

    pub fn find_first_file(self, names: &[&'static str]) -> Option<&'static str> {
        names.iter().copied().find(|name| self.has_file(name))
    }

    /// The sorted entries of `subdirectory`, including hidden and ignored ones, that a criteria
    /// file can name.
    pub fn list_names(self, subdirectory: &str) -> Vec<String> {
        let entries = self.resolve_path(subdirectory).and_then(|path| path.read_dir().ok());
        let mut names: Vec<_> = (entries.into_iter().flatten().flatten())
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| !name.contains(char::is_control))
            .collect();
        names.sort();
        names
    }

    /// The file's text, which is empty if it cannot be read.
    pub fn read_text(self, name: &str) -> String {
        let read = |path: PathBuf| {
            donegate_tree::read_regular_file(&path.canonicalize().ok()?, MAX_FILE_BYTES).ok()
        };
        let bytes = self.resolve_path(name).and_then(read).unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
    }

    /// The file's value, which is null if it cannot be read or parsed.
    pub fn read_document(self, name: &str, format: Format) -> Value {
        let document = Document::parse(name, self.read_text(name).as_bytes(), format);
        document.map(|document| document.value).unwrap_or_default()
    }

    /// Whether an indexed file whose name ends with one of `suffixes` contains one of `patterns`.
    pub fn contains_text(self, suffixes: &[&str], patterns: &[&str]) -> bool {
        let files = self.list_files().filter(|file| suffixes.iter().any(|it| file.ends_with(it)));
        files
            .map(|file| self.read_text(file))
            .any(|text| patterns.iter().any(|pattern| text.contains(pattern)))
    }
}
