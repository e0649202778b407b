//! The globs of `protect`, `restore` and `may_change`, and the directories that globs skip by default.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::support::paths::is_contained_relative_path;

pub const BYTECODE_DIRECTORY: &str = "__pycache__";
const DEPENDENCY_DIRECTORIES: &[&str] = &[
    ".git",
    ".hypothesis",
    ".mypy_cache",
    ".nox",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".venv",
    "node_modules",
    "site-packages",
    "venv",
];
const BUILD_DIRECTORIES: &[&str] = &[".next", "build", "dist", "target"];
/// How many directories are cached in addition to the project's.
const MAX_OTHER_CACHED_DIRECTORIES: usize = 4096;
const GLOB_METACHARACTERS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// Lists of patterns, relative to the start directory. A path matches if it matches any list.
#[derive(Debug)]
pub struct PathGlobs {
    start: PathBuf,
    lists: Vec<PatternList>,
}

/// A pattern that starts with `!` excludes paths from this list only.
#[derive(Debug)]
struct PatternList {
    patterns: Vec<Pattern>,
    /// Two globs for each of `patterns`: the path itself, and its descendants.
    included: GlobSet,
    excluded: GlobSet,
}

#[derive(Debug)]
struct Pattern {
    components: Vec<String>,
    /// The components before the first wildcard.
    literal_prefix: PathBuf,
    /// The number of components in a match, if that is bounded.
    depth: Option<usize>,
    /// Whether the pattern has no slash, and so matches a name in any directory.
    is_unanchored: bool,
}

/// The index of the first invalid pattern, and the reason.
pub fn find_glob_error(patterns: &[String]) -> Option<(usize, String)> {
    let find_error = |pattern: &String| {
        if is_contained_relative_path(Path::new(pattern.trim_start_matches('!'))) {
            PathGlobs::new(Path::new(""), std::slice::from_ref(pattern))
                .err()
                .map(|error| format!("`{pattern}`: {}", error.kind()))
        } else {
            Some(format!(
                "`{pattern}` must be a relative path or glob with no `..`; `./` anchors a name"
            ))
        }
    };
    let single_pattern_error = patterns
        .iter()
        .enumerate()
        .find_map(|(index, pattern)| Some((index, find_error(pattern)?)));
    single_pattern_error
        .or_else(|| Some((0, PathGlobs::new(Path::new(""), patterns).err()?.to_string())))
}

impl PatternList {
    fn new(source: &[String], anchors_names: bool) -> Result<Self, globset::Error> {
        let mut included = GlobSetBuilder::new();
        let mut excluded = GlobSetBuilder::new();
        let mut patterns = Vec::new();
        for source in source {
            let text = source.strip_prefix('!').unwrap_or(source);
            let mut parts: Vec<_> = text
                .split('/')
                .filter(|part| !matches!(*part, "" | "."))
                .map(String::from)
                .collect();
            let may_be_directory = source.ends_with('/')
                || parts.last().is_some_and(|last| !last.contains(GLOB_METACHARACTERS));
            let is_unanchored = !anchors_names
                && !text.trim_end_matches('/').contains('/')
                && parts.first().is_some_and(|name| name != "**");
            if is_unanchored {
                parts.insert(0, "**".into());
            }
            let own = parts.join("/");
            let is_bounded = !may_be_directory && !own.contains("**");
            let descendants = if may_be_directory { format!("{own}/**") } else { own.clone() };
            let set = if source.starts_with('!') { &mut excluded } else { &mut included };
            for glob in [own, descendants] {
                set.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
            }
            if !source.starts_with('!') {
                let literal_prefix =
                    parts.iter().take_while(|part| !part.contains(GLOB_METACHARACTERS)).collect();
                let depth = is_bounded.then_some(parts.len());
                patterns.push(Pattern { components: parts, literal_prefix, depth, is_unanchored });
            }
        }
        Ok(Self { patterns, included: included.build()?, excluded: excluded.build()? })
    }

    fn matches(&self, path: &Path) -> bool {
        !self.patterns.is_empty() && self.included.is_match(path) && !self.excludes(path)
    }

    fn excludes(&self, path: &Path) -> bool {
        !self.excluded.is_empty() && self.excluded.is_match(path)
    }
}

impl PathGlobs {
    pub fn new(start: &Path, source: &[String]) -> Result<Self, globset::Error> {
        Self::from_lists(start, [source], false)
    }

    /// The first of `lists` is the criteria's own. If `anchors_names`, a pattern with no slash
    /// matches only in `start`.
    pub fn from_lists<'a>(
        start: &Path,
        lists: impl IntoIterator<Item = &'a [String]>,
        anchors_names: bool,
    ) -> Result<Self, globset::Error> {
        let lists = lists.into_iter().map(|list| PatternList::new(list, anchors_names));
        Ok(Self { start: start.to_owned(), lists: lists.collect::<Result<_, _>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.lists.iter().all(|list| list.patterns.is_empty())
    }

    fn strip_start<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        if self.start.as_os_str().is_empty() {
            Some(path)
        } else {
            path.strip_prefix(&self.start).ok()
        }
    }

    /// Whether a `!` pattern of the first list excludes `path`. All paths here are relative to the
    /// workspace.
    pub fn excludes(&self, path: &Path) -> bool {
        self.lists.first().zip(self.strip_start(path)).is_some_and(|(own, path)| own.excludes(path))
    }

    /// Whether a pattern matches `path`, even in an excluded directory.
    pub fn matches_pattern(&self, path: &Path) -> bool {
        self.strip_start(path).is_some_and(|path| self.lists.iter().any(|list| list.matches(path)))
    }

    /// Whether a pattern matches `path` and explicitly names its excluded ancestors.
    pub fn matches(&self, path: &Path, skips: &ExcludedDirectories) -> bool {
        let Some(inner) = self.strip_start(path) else { return false };
        self.lists.iter().filter(|list| list.matches(inner)).any(|list| {
            let names = skips.list_excluded_names(get_parent_directory(path), &self.start);
            names.is_empty()
                || (list.included.matches(inner).iter())
                    .any(|index| list.patterns[index / 2].names_excluded_directories(&names))
        })
    }

    /// Whether a path under `directory` could match.
    pub fn may_match_under(&self, directory: &Path, skips: &ExcludedDirectories) -> bool {
        let mut patterns = self.lists.iter().flat_map(|list| &list.patterns);
        patterns.any(|pattern| self.may_pattern_match_under(pattern, directory, skips))
    }

    /// Whether an anchored pattern could match a path through the symlink `link`. An unanchored
    /// one matches the target's files by their real paths.
    pub fn may_match_through(&self, link: &Path, skips: &ExcludedDirectories) -> bool {
        let inner = self.strip_start(link);
        let lists = self.lists.iter().filter(|list| !inner.is_some_and(|it| list.excludes(it)));
        lists.flat_map(|list| &list.patterns).any(|pattern| {
            !pattern.is_unanchored && self.may_pattern_match_under(pattern, link, skips)
        })
    }

    fn may_pattern_match_under(
        &self,
        pattern: &Pattern,
        directory: &Path,
        skips: &ExcludedDirectories,
    ) -> bool {
        let Some(inner) = self.strip_start(directory) else {
            return self.start.starts_with(directory);
        };
        (inner.starts_with(&pattern.literal_prefix) || pattern.literal_prefix.starts_with(inner))
            && pattern.depth.is_none_or(|depth| inner.iter().count() < depth)
            && pattern
                .names_excluded_directories(&skips.list_excluded_names(directory, &self.start))
    }
}

impl Pattern {
    /// Naming a virtualenv also names the `site-packages` in it, but never a bytecode cache.
    fn names_excluded_directories(&self, excluded_directories: &[String]) -> bool {
        let needed = excluded_directories
            .iter()
            .enumerate()
            .filter(|(index, name)| *index == 0 || *name == BYTECODE_DIRECTORY);
        needed.into_iter().all(|(_, name)| self.components.contains(name))
    }
}

/// Distinguishes virtualenvs, `node_modules`, build directories and caches from project
/// directories.
#[derive(Debug)]
pub struct ExcludedDirectories {
    root: PathBuf,
    /// Known project directories, which a build directory's name or a marker file does not exclude.
    project_directories: HashSet<PathBuf>,
    /// The excluded ancestors of each queried directory, outermost first.
    cache: Mutex<HashMap<OsString, Vec<PathBuf>>>,
}

impl ExcludedDirectories {
    /// Classifies the directories under `root`. The ancestors of `project_files` are project
    /// directories.
    pub fn new<'a>(root: &Path, project_files: impl IntoIterator<Item = &'a Path>) -> Self {
        let mut own = HashSet::new();
        let mut last = None;
        for directory in project_files.into_iter().map(get_parent_directory) {
            if last.replace(directory.as_os_str()) != Some(directory.as_os_str()) {
                own.extend(directory.ancestors().map(Path::to_owned));
            }
        }
        Self { root: root.to_owned(), project_directories: own, cache: Mutex::default() }
    }

    /// Whether `file` has no excluded ancestor.
    pub fn is_project_file(&self, file: &Path) -> bool {
        self.list_excluded_ancestors(get_parent_directory(file)).is_empty()
    }

    /// The names of the excluded directories from `start`, exclusive, down to `directory`.
    pub fn list_excluded_names(&self, directory: &Path, start: &Path) -> Vec<String> {
        let excluded_directories = self.list_excluded_ancestors(directory);
        let descendants =
            excluded_directories.iter().filter(|directory| !start.starts_with(directory));
        descendants
            .filter_map(|directory| Some(directory.file_name()?.to_string_lossy().into_owned()))
            .collect()
    }

    fn list_excluded_ancestors(&self, directory: &Path) -> Vec<PathBuf> {
        let known = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(excluded_directories) = known().get(directory.as_os_str()) {
            return excluded_directories.clone();
        }
        let Some(parent) = directory.parent() else {
            return Vec::new();
        };
        let mut excluded_directories = self.list_excluded_ancestors(parent);
        excluded_directories.extend(self.is_excluded(directory).then(|| directory.to_owned()));
        let mut cache = known();
        // A batch's patches share one instance, and can each add new directories.
        if cache.len() >= self.project_directories.len() + MAX_OTHER_CACHED_DIRECTORIES {
            cache.clear();
        }
        cache.insert(directory.into(), excluded_directories.clone());
        excluded_directories
    }

    fn is_excluded(&self, directory: &Path) -> bool {
        let name = directory.file_name().and_then(OsStr::to_str).unwrap_or_default();
        let has = |marker| self.root.join(directory).join(marker).exists();
        let is_generated = || {
            BUILD_DIRECTORIES.contains(&name)
                || name.ends_with(".egg-info")
                || has("pyvenv.cfg")
                || has("conda-meta/history")
        };
        name == BYTECODE_DIRECTORY
            || DEPENDENCY_DIRECTORIES.contains(&name)
            || !self.project_directories.contains(directory) && is_generated()
    }
}

/// [`Path::parent`] of a plain relative path, several times faster.
pub fn get_parent_directory(file: &Path) -> &Path {
    let bytes = file.as_os_str().as_bytes();
    Path::new(OsStr::from_bytes(&bytes[..memchr::memrchr(b'/', bytes).unwrap_or(0)]))
}
