//! Ripgrep's exclusion rules: `--glob` first, then each kind of ignore file.

use donegate_abi::files::{FileError, Kind, Stat};

use super::rules::Rule;
use crate::state::{ShellState, join};
use crate::stop::{ShellResult, classify_fs_error, reject_if, unsupported};
use crate::streams::{Reader, Source};
use crate::system::Entry;
use crate::walk::WalkEntry;

/// In order of precedence. Git's `info/exclude` follows.
const IGNORE_FILES: [&str; 3] = [".rgignore", ".ignore", ".gitignore"];
const FIRST_GIT_INDEX: usize = 2;

#[derive(Default)]
struct Level {
    rules: [Vec<Rule>; 4],
    has_git: bool,
}

pub struct Ignores<'a> {
    globs: &'a [Rule],
    is_enabled: bool,
    /// The path components from the filesystem root to the search root.
    root: Vec<String>,
    /// One level per ancestor of the search root, then one per directory on the traversal stack.
    levels: Vec<Level>,
}

impl<'a> Ignores<'a> {
    pub async fn load_ancestors(
        shell: &ShellState<'_>,
        root: &str,
        is_enabled: bool,
        globs: &'a [Rule],
    ) -> ShellResult<Self> {
        let is_normal_component = |name: &str| !matches!(name, "" | "." | "..");
        let relative = root.strip_prefix("./").unwrap_or(root).trim_end_matches('/');
        let is_unsupported = !globs.is_empty()
            && !matches!(relative, "" | ".")
            && !relative.split('/').all(is_normal_component);
        reject_if(is_unsupported, root, "is not a plain relative path, which `--glob` needs")?;
        let mut ignores = Self { globs, is_enabled, root: Vec::new(), levels: Vec::new() };
        if !is_enabled {
            return Ok(ignores);
        }
        reject_global_rules(shell).await?;
        let full_path = shell.resolve_path(root);
        let mut directory = if full_path.starts_with('/') { "/" } else { "." }.to_owned();
        for name in full_path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            ignores.levels.push(Level::read(shell, &directory, |_| true).await?);
            directory = join(&directory, name);
            let is_unsupported =
                name == ".." || get_kind(shell, &directory, false)? == Some(Kind::Link);
            reject_if(is_unsupported, root, "has a symlink or `..`, which affects ignore rules")?;
            ignores.root.push(name.to_owned());
        }
        Ok(ignores)
    }

    pub async fn enter(
        &mut self,
        shell: &ShellState<'_>,
        directory: &str,
        depth: usize,
        entries: &[Entry],
    ) -> ShellResult {
        if self.is_enabled {
            self.levels.truncate(self.root.len() + depth);
            let may_exist = |name: &str| entries.iter().any(|entry| entry.name == name);
            self.levels.push(Level::read(shell, &shell.resolve_path(directory), may_exist).await?);
        }
        Ok(())
    }

    /// Returns whether the matching rule excludes `entry`, or `None` if no rule matches.
    pub fn is_ignored(&self, entry: &WalkEntry) -> ShellResult<Option<bool>> {
        let is_directory = entry.kind == Kind::Directory;
        let components: Vec<&str> = entry.path.split('/').filter(|name| *name != ".").collect();
        for glob in self.globs.iter().rev() {
            if glob.matches(&components, is_directory)? {
                return Ok(Some(glob.is_negated));
            }
        }
        if !is_directory && self.globs.iter().any(|glob| !glob.is_negated) {
            return Ok(Some(true));
        }
        let walked = &components[components.len() - entry.depth..];
        let path: Vec<&str> =
            self.root.iter().map(String::as_str).chain(walked.iter().copied()).collect();
        let levels = &self.levels[..self.levels.len().min(path.len())];
        // Git's rules apply only within the nearest repository.
        let repository = levels.iter().rposition(|level| level.has_git).unwrap_or(levels.len());
        for kind in 0..4 {
            let first_level = if kind < FIRST_GIT_INDEX { 0 } else { repository };
            for index in (first_level..levels.len()).rev() {
                for rule in levels[index].rules[kind].iter().rev() {
                    if index >= self.root.len() || rule.is_for_any_depth() {
                        if rule.matches(&path[index..], is_directory)? {
                            return Ok(Some(!rule.is_negated));
                        }
                    } else {
                        // Versions 13 to 15 each resolve an ancestor's anchored rule differently.
                        let joined = [&path[index..], &components].concat();
                        let may_match = rule.may_match(&joined, is_directory)?;
                        reject_if(may_match, &entry.path, "may match an ancestor's ignore rule")?;
                    }
                }
            }
        }
        Ok(None)
    }
}

impl Level {
    async fn read(
        shell: &ShellState<'_>,
        directory: &str,
        may_exist: impl Fn(&str) -> bool,
    ) -> ShellResult<Self> {
        let mut level = Self::default();
        let find_kind = |name| {
            if may_exist(name) { get_kind(shell, &join(directory, name), true) } else { Ok(None) }
        };
        let git = join(directory, ".git");
        let git_kind = find_kind(".git")?;
        let common = match git_kind {
            Some(Kind::File) => find_common_dir(shell, &git).await?,
            Some(_) => Some(git),
            None => None,
        };
        let has_jj = git_kind.is_none() && find_kind(".jj")?.is_some();
        reject_if(has_jj, ".jj", "marks a repository in some versions of ripgrep")?;
        level.has_git = git_kind.is_some();
        let paths = IGNORE_FILES.map(|name| may_exist(name).then(|| join(directory, name)));
        let exclude = common.map(|common| join(&common, "info/exclude"));
        for (rules, path) in level.rules.iter_mut().zip(paths.into_iter().chain([exclude])) {
            let Some(path) = path else { continue };
            for line in read_text(shell, &path).await?.lines() {
                rules.extend(Rule::parse(line)?);
            }
        }
        Ok(level)
    }
}

/// Returns the directory that contains a linked worktree's `info/exclude`; `None` for a submodule.
async fn find_common_dir(shell: &ShellState<'_>, git_file: &str) -> ShellResult<Option<String>> {
    let pointer = read_text(shell, git_file).await?;
    let Some(git_dir) = pointer.lines().next().and_then(|line| line.strip_prefix("gitdir: "))
    else {
        return Ok(None);
    };
    if !git_dir.starts_with('/') {
        reject_if(git_dir.contains("/worktrees/"), git_file, "has a relative worktree path")?;
        return Ok(None);
    }
    let common = read_text(shell, &join(git_dir, "commondir")).await?;
    let Some(path) = common.lines().next() else { return Ok(None) };
    Ok(Some(if path.starts_with('.') { join(git_dir, path) } else { path.to_owned() }))
}

async fn reject_global_rules(shell: &ShellState<'_>) -> ShellResult {
    let home = shell.get_variable("HOME").unwrap_or_default();
    let config = shell.get_variable("XDG_CONFIG_HOME").filter(|directory| !directory.is_empty());
    let config = config.map_or_else(|| join(home, ".config"), str::to_owned);
    let files = [(home, ".gitconfig"), (&config, "git/config"), (&config, "git/ignore")];
    for (directory, name) in files {
        if directory.starts_with('/') {
            let text = read_text(shell, &join(directory, name)).await?.to_ascii_lowercase();
            let is_unsupported =
                text.contains("excludesfile") || name == "git/ignore" && !text.is_empty();
            reject_if(is_unsupported, name, "may contain global ignore rules")?;
        }
    }
    Ok(())
}

/// Treats an inaccessible path as missing, as ripgrep does.
fn stat(shell: &ShellState, full_path: &str, follow: bool) -> ShellResult<Option<Stat>> {
    match shell.system.stat(full_path, follow) {
        Err(FileError::Hidden) => Ok(None),
        result => Ok(classify_fs_error(full_path, result)?.ok()),
    }
}

fn get_kind(shell: &ShellState, full_path: &str, follow: bool) -> ShellResult<Option<Kind>> {
    Ok(stat(shell, full_path, follow)?.map(|stat| stat.kind))
}

async fn read_text(shell: &ShellState<'_>, full_path: &str) -> ShellResult<String> {
    let Some(stat) = stat(shell, full_path, true)? else { return Ok(String::new()) };
    let source = Source::File(full_path.to_owned(), stat.size);
    let Ok(mut reader) = Reader::new(shell.system, source)? else { return Ok(String::new()) };
    let bytes = reader.read_all().await?;
    String::from_utf8(bytes).map_err(|_| unsupported(full_path, "is not UTF-8"))
}
