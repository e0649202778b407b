//! Which paths are protected.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use donegate_tree::IncludeFilter;

use super::defaults::DefaultProtection;
use super::links::LinkTarget;
use super::sections::{Ecosystem, FileSection, RuleVersion};
use crate::gate::{ExcludedDirectories, Gate, PathGlobs};

pub(super) struct Scope<'a> {
    pub root: PathBuf,
    pub globs: PathGlobs,
    pub link_targets: Vec<LinkTarget>,
    pub excluded: ExcludedDirectories,
    pub defaults: Option<Cow<'a, DefaultProtection>>,
    /// The globs of `restore`, whose matches need no default protection.
    pub restored: PathGlobs,
    pub version: RuleVersion,
}

impl Scope<'_> {
    /// The matches of `protect`, without link targets or defaults.
    pub fn new(
        gate: &Gate,
        root: &Path,
        excluded: ExcludedDirectories,
        version: RuleVersion,
    ) -> Self {
        let lists = gate.criteria().list_protect_lists();
        let globs = PathGlobs::from_lists(gate.start(), lists, version == RuleVersion::V1);
        let restored =
            PathGlobs::from_lists(gate.start(), gate.criteria().list_restore_lists(), false);
        Self {
            root: root.to_owned(),
            globs: globs.expect("a gate's globs are valid"),
            link_targets: Vec::new(),
            excluded,
            defaults: None,
            restored: restored.expect("a gate's globs are valid"),
            version,
        }
    }

    /// The matches of `restore`, without link targets.
    pub fn from_restore(gate: &Gate, root: &Path, excluded: ExcludedDirectories) -> Self {
        let mut scope = Self::new(gate, root, excluded, RuleVersion::LATEST);
        std::mem::swap(&mut scope.globs, &mut scope.restored);
        scope
    }

    /// Whether the globs cover `path`, directly or through a link. A symlink to a directory is
    /// covered if a path under it could match.
    pub fn covers(&self, path: &Path, is_link: bool) -> bool {
        let is_matched = |glob_path: &Path| {
            self.globs.matches(glob_path, &self.excluded)
                || is_link
                    && self.globs.may_match_through(glob_path, &self.excluded)
                    && (self.link_targets.iter().any(|it| it.is_directory && it.link == glob_path)
                        || self.root.join(path).is_dir())
        };
        is_matched(path)
            || self.list_linked_paths(path).any(|it| is_matched(&it))
                && self.excluded.is_project_file(path)
                && !self.globs.excludes(path)
    }

    fn list_linked_paths(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        self.link_targets.iter().filter_map(move |target| target.map_path(path))
    }

    /// Whether a `!` pattern or `restore` exempts `path` from the default protection.
    fn is_exempt(&self, path: &Path) -> bool {
        self.globs.excludes(path)
            || self.restored.matches(path, &self.excluded)
                && !path.ancestors().skip(1).any(|parent| self.root.join(parent).is_symlink())
    }

    /// The sections of `path` that configure a test runner that the checks use.
    pub fn list_config_sections(&self, path: &Path) -> Vec<FileSection> {
        let mut parts = Vec::new();
        for ecosystem in self.list_ecosystems() {
            let sections = ecosystem.list_config_sections(path);
            if !sections.is_empty()
                && self.is_searched_by(ecosystem, path.parent().unwrap_or(path))
                && !self.is_exempt(path)
            {
                parts.extend(sections);
            }
        }
        parts
    }

    /// The sections that the checks' commands reference.
    pub fn list_referenced_sections(&self) -> impl Iterator<Item = &(PathBuf, FileSection)> {
        self.defaults
            .iter()
            .flat_map(|defaults| &defaults.referenced_sections)
            .filter(|(path, _)| !self.is_exempt(path))
    }

    /// Whether any runner that the checks use can find configuration in `directory`.
    pub fn may_contain_config(&self, directory: &Path) -> bool {
        self.list_ecosystems().any(|ecosystem| self.is_searched_by(ecosystem, directory))
    }

    fn list_ecosystems(&self) -> impl Iterator<Item = Ecosystem> {
        self.defaults.iter().flat_map(|defaults| defaults.ecosystems.iter().copied())
    }

    fn is_searched_by(&self, ecosystem: Ecosystem, directory: &Path) -> bool {
        let hidden = |name: &std::ffi::OsStr| {
            name.as_encoded_bytes().starts_with(b".") && name != ".cargo" && name != ".config"
        };
        // pytest collects from these, though globs skip them.
        let collected = |name: &String| {
            ecosystem == Ecosystem::Python
                && (name == "target" || name == "site-packages" || name.ends_with(".egg-info"))
        };
        !directory.iter().any(hidden)
            && self.excluded.list_excluded_names(directory, Path::new("")).iter().all(collected)
    }
}

impl IncludeFilter for Scope<'_> {
    fn may_contain_matches(&self, directory: &Path) -> bool {
        let configures = |ecosystem| {
            ecosystem == Ecosystem::Python
                || directory.ends_with(".cargo")
                || directory.ends_with(".config")
        };
        self.globs.may_match_under(directory, &self.excluded)
            || self.link_targets.iter().any(|it| it.target.starts_with(directory))
            || self
                .list_linked_paths(directory)
                .any(|it| self.globs.may_match_under(&it, &self.excluded))
                && self.excluded.list_excluded_names(directory, Path::new("")).is_empty()
            || self
                .list_ecosystems()
                .any(|ecosystem| configures(ecosystem) && self.is_searched_by(ecosystem, directory))
    }

    fn matches(&self, file: &Path) -> bool {
        // The scan follows no symlink, so `file` is a directory only if it is a link to one.
        self.covers(file, true) || !self.list_config_sections(file).is_empty()
    }
}
