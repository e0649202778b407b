//! Paths and globs, in `deny_read` and in a harness's rules.

use std::collections::BTreeMap;
use std::env;
use std::path::{Component, Path, PathBuf};

use donegate_host::Capabilities;
use globset::{Glob, GlobBuilder, GlobSet};
use ignore::WalkBuilder;

use super::error::{Context, Error, Result};

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// A path with everything under it, or what a glob matches below one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    base: PathBuf,
    glob: Option<String>,
}

impl Pattern {
    pub fn from_literal(path: &Path) -> Self {
        Self { base: resolve_path(path), glob: None }
    }

    /// `text` is absolute, starts at `~`, or is relative to `directory`.
    pub fn new(text: &str, directory: &Path) -> Self {
        let text =
            text.strip_suffix("/**").map_or(text, |stem| if stem.is_empty() { "/" } else { stem });
        let literal_length = text
            .find(GLOB_CHARACTERS)
            .map_or(text.len(), |index| text[..index].rfind('/').map_or(0, |slash| slash + 1));
        let (base, glob) = text.split_at(literal_length);
        let glob = glob.trim_end_matches('/');
        Self {
            base: resolve_pattern_path(base, directory),
            glob: (!glob.is_empty()).then(|| glob.to_owned()),
        }
    }

    /// Every interpretation of an absolute `path`, from the longest literal prefix to the shortest,
    /// since a directory may have glob characters in its name. The path of `workspace` is literal.
    pub fn parse_anchored(path: &Path, workspace: &Path) -> Vec<Self> {
        let mut patterns = Vec::new();
        for base in path.ancestors() {
            let is_last = workspace.starts_with(base);
            let name = base.file_name().unwrap_or_default().to_str();
            let is_special = name.is_none_or(|name| name.contains(GLOB_CHARACTERS));
            if (is_last || is_special && base.exists())
                && let Some(rest) = path.strip_prefix(base).ok().and_then(Path::to_str)
            {
                patterns.push(Self::new(&format!("./{rest}"), base));
            }
            if is_last {
                break;
            }
        }
        patterns
    }

    /// As in `.gitignore`: a leading slash means `directory`, and a bare name matches at any depth.
    pub fn from_gitignore(text: &str, directory: &Path) -> Self {
        let name = text.trim_end_matches("/**").trim_end_matches('/');
        if name.contains('/') || matches!(name, "" | ".") {
            Self::new(&format!("./{}", text.trim_start_matches('/')), directory)
        } else {
            Self::new(&format!("**/{name}"), directory)
        }
    }

    /// The matchers of a glob, each with the directory that it is relative to.
    pub fn compile_matchers(&self) -> Vec<(PathBuf, globset::GlobMatcher)> {
        let globs = self.glob.iter().flat_map(|glob| compile_interpretations(glob));
        globs.map(|glob| (self.base.clone(), glob.compile_matcher())).collect()
    }

    /// The path, unless this is a glob.
    pub fn as_path(&self) -> Option<&Path> {
        self.glob.is_none().then_some(&self.base)
    }
}

/// The real path of `text`, which is absolute, starts at `~`, or is relative to `directory`.
pub fn resolve_pattern_path(text: &str, directory: &Path) -> PathBuf {
    resolve_path(&match (Path::new(text).strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => directory.join(text),
    })
}

/// `path` without links or dots, though its end may not exist.
pub fn resolve_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.components().next_back()) {
        (Some(parent), Some(Component::Normal(name))) => resolve_path(parent).join(name),
        (Some(parent), Some(Component::ParentDir)) => {
            resolve_path(parent).parent().unwrap_or(Path::new("/")).to_owned()
        }
        _ => path.to_owned(),
    })
}

/// The directories in which a recursive glob that starts above them is searched.
pub fn list_search_roots(capabilities: &Capabilities, workspace: &Path) -> Vec<PathBuf> {
    let granted = capabilities.allow_read.iter().chain(&capabilities.allow_write);
    let granted = granted.chain(capabilities.list_mount_sources());
    granted.map(|path| resolve_path(path)).chain([workspace.to_owned()]).collect()
}

/// Rejects an absolute `path` that is neither a valid glob nor the name of a file.
pub fn validate_glob(path: &Path, workspace: &Path) -> Result<()> {
    let patterns = Pattern::parse_anchored(path, workspace);
    match patterns.first().and_then(|pattern| pattern.glob.as_deref()).map(compile_glob) {
        Some(Err(cause))
            if find_matches(&patterns, &[])?.concat().iter().all(|path| !path.exists()) =>
        {
            Err(Error::invalid(format!("cannot deny reading {}: {}", path.display(), cause.kind())))
        }
        _ => Ok(()),
    }
}

/// The paths that `patterns` name, sorted. An invalid glob that names no file is an error.
pub fn expand_patterns(patterns: &[Pattern], search_roots: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let matches = find_matches(patterns, search_roots)?;
    for (pattern, _) in patterns.iter().zip(&matches).filter(|(_, paths)| paths.is_empty()) {
        let compiled = pattern.glob.as_deref().map(compile_glob).transpose();
        compiled.or_invalid("cannot use a rule of the session's settings")?;
    }
    let mut paths = matches.concat();
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// The real paths that each of `patterns` names. A literal path is returned even if it is absent.
pub fn find_matches(patterns: &[Pattern], search_roots: &[PathBuf]) -> Result<Vec<Vec<PathBuf>>> {
    let mut matches = vec![Vec::new(); patterns.len()];
    let mut searches = BTreeMap::<(&Path, Option<usize>), Vec<_>>::new();
    for (index, Pattern { base, glob }) in patterns.iter().enumerate() {
        let Some(glob) = glob else {
            matches[index].push(base.clone());
            continue;
        };
        let max_depth = (!glob.contains("**")).then(|| glob.split('/').count());
        let search = searches.entry((base, max_depth)).or_default();
        search.extend(compile_interpretations(glob).into_iter().map(|glob| (index, glob)));
    }
    for ((base, max_depth), globs) in searches {
        let set = GlobSet::new(globs.iter().map(|(_, glob)| glob))
            .or_invalid(format_args!("cannot match the globs below {}", base.display()))?;
        for (path, is_unlistable) in list_candidates(base, max_depth, search_roots) {
            let relative = path.strip_prefix(base).unwrap_or(&path);
            // A directory that cannot be listed may contain a match, which a check could open.
            let glob_indexes =
                if is_unlistable { (0..globs.len()).collect() } else { set.matches(relative) };
            for glob_index in glob_indexes.into_iter().filter(|_| is_unlistable || path != base) {
                matches[globs[glob_index].0].push(resolve_path(&path));
            }
        }
    }
    Ok(matches)
}

/// The paths from `base` down, each with whether it is a directory that cannot be listed. A
/// recursive search that starts above `search_roots`, as `/**/.env` does, covers only those.
fn list_candidates<'a>(
    base: &'a Path,
    max_depth: Option<usize>,
    search_roots: &'a [PathBuf],
) -> impl Iterator<Item = (PathBuf, bool)> + 'a {
    let below = search_roots.iter().filter(|root| max_depth.is_none() && root.starts_with(base));
    let mut starts: Vec<&Path> = below.map(PathBuf::as_path).collect();
    starts.extend(starts.is_empty().then_some(base));
    starts.into_iter().flat_map(move |start| {
        let ancestors = start.ancestors().skip(1).take_while(move |path| path.starts_with(base));
        // As in a shell, `*` follows a link to a directory and `**` does not.
        let walk = WalkBuilder::new(start)
            .standard_filters(false)
            .max_depth(max_depth)
            .follow_links(max_depth.is_some())
            .build();
        let entries = walk.flatten().map(move |entry| {
            let is_unlistable = entry.file_type().is_some_and(|kind| kind.is_dir())
                && Some(entry.depth()) != max_depth
                && rustix::fs::access(entry.path(), rustix::fs::Access::READ_OK).is_err();
            (entry.into_path(), is_unlistable)
        });
        ancestors.map(|path| (path.to_owned(), false)).chain(entries)
    })
}

/// A glob in which only `*` and `?` of `text` are special.
pub fn escape_except_wildcards(text: &str) -> String {
    globset::escape(text).replace("[*]", "*").replace("[?]", "?")
}

/// Brackets, braces and backslashes are as likely to be part of a name, as in `app/[id]`.
fn compile_interpretations(glob: &str) -> Vec<Glob> {
    let wildcards_only = escape_except_wildcards(&glob.replace('\\', r"\\"));
    [glob, &wildcards_only].into_iter().flat_map(compile_glob).collect()
}

fn compile_glob(text: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(text).literal_separator(true).allow_unclosed_class(true).build()
}
