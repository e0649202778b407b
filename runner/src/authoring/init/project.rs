//! A detected project and its checks.

use std::path::PathBuf;

use globset::GlobBuilder;
use serde::Serialize;
use serde_json::Value;

use super::directory::Directory;

pub(super) const NOT_INSTALLED: &str = "its dependencies are not installed";

#[derive(Debug, Default, Serialize)]
pub struct ProposedCheck {
    pub id: String,
    pub run: String,
    /// Relative to the start directory, and empty for that directory itself.
    pub cwd: String,
    pub depends_on: Vec<String>,
    /// If set, the check is written as a comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled_reason: Option<&'static str>,
    /// The file that suggested it.
    #[serde(skip)]
    pub(super) source: &'static str,
    /// It starts a test runner, but the project has no test yet.
    #[serde(skip)]
    pub(super) allows_no_tests: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Installation {
    Present,
    Missing,
    #[default]
    Unknown,
}

#[derive(Debug, Default)]
pub(super) struct Project {
    pub checks: Vec<ProposedCheck>,
    /// Build directories, relative to the start directory.
    pub cache: Vec<String>,
    /// The state of its dependencies.
    pub installation: Installation,
    /// Whether its checks run tests.
    pub is_tested: bool,
    /// Directories that its checks cover, and that are no separate projects of the same ecosystem.
    pub members: Vec<PathBuf>,
}

impl Project {
    /// Adds a check that runs in `directory`. A subdirectory's path is the prefix of its id.
    pub fn add_check(
        &mut self,
        directory: Directory,
        name: &str,
        run: impl Into<String>,
        source: &'static str,
    ) -> &mut ProposedCheck {
        let cwd = directory.get_relative_path().to_owned();
        let id = if cwd.is_empty() { name.to_owned() } else { format!("{cwd}:{name}") };
        self.checks.push_mut(ProposedCheck {
            id,
            run: run.into(),
            cwd,
            source,
            ..Default::default()
        })
    }

    pub fn add_test_check(
        &mut self,
        directory: Directory,
        name: &str,
        run: impl Into<String>,
        source: &'static str,
    ) -> &mut ProposedCheck {
        self.is_tested = true;
        self.add_check(directory, name, run, source)
    }

    pub fn add_cache(&mut self, directory: Directory, name: &str) {
        let path = PathBuf::from(directory.get_relative_path()).join(name);
        self.cache.push(path.to_string_lossy().into_owned());
    }

    /// Claims each directory under `directory` that has one of `manifests`.
    pub fn add_nested_members(&mut self, directory: Directory, manifests: &[&'static str]) {
        let nested =
            directory.list_descendants().filter(|it| it.find_first_file(manifests).is_some());
        self.members.extend(nested.map(|member| member.path.to_owned()));
    }
}

/// The directories under `root` that have `manifest` and match the workspace's `globs`. A glob that
/// starts with `!` excludes.
pub(super) fn list_members<'a>(
    root: Directory<'a>,
    manifest: &str,
    globs: &[String],
) -> Vec<Directory<'a>> {
    let compile = |glob: &str| {
        let glob = glob.trim_start_matches("./").trim_end_matches('/');
        Some(GlobBuilder::new(glob).literal_separator(true).build().ok()?.compile_matcher())
    };
    let included: Vec<_> =
        globs.iter().filter(|glob| !glob.starts_with('!')).filter_map(|it| compile(it)).collect();
    let excluded: Vec<_> = globs.iter().filter_map(|it| compile(it.strip_prefix('!')?)).collect();
    let is_member = |directory: &Directory| {
        let path = directory.strip_ancestor(root.path);
        included.iter().any(|glob| glob.is_match(path))
            && !excluded.iter().any(|glob| glob.is_match(path) || glob.is_match(format!("{path}/")))
            && directory.has_file(manifest)
    };
    root.list_descendants().skip(1).filter(is_member).collect()
}

/// Whether `directory` is among examples, fixtures, documentation or third-party code, whose
/// manifests are not the repository's own projects.
pub(super) fn is_auxiliary(directory: Directory) -> bool {
    const NAMES: &str = "example examples sample samples demo demos playground playgrounds \
        template templates fixture fixtures testdata test-data test tests spec e2e doc docs \
        website bench benches benchmark benchmarks fuzz fuzzing third_party third-party 3rdparty \
        external extern deps contrib build dist target";
    directory.get_relative_path().split('/').any(|name| {
        name.contains("{{")
            || NAMES.split(' ').any(|known| name.trim_matches('_').eq_ignore_ascii_case(known))
    })
}

/// The strings in the array `value`.
pub(super) fn list_strings(value: &Value) -> Vec<String> {
    value.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Quotes `word` for bash.
pub(super) fn quote_word(word: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "_-./:=,@+".contains(it);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
