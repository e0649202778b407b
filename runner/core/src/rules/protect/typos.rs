//! Refuses a pattern that matches no file where a small correction of it does.

use std::collections::BTreeSet;
use std::path::Path;

use super::files::ProjectFiles;
use crate::gate::{ExcludedDirectories, Gate, PathGlobs};
use crate::support::error::{Error, Result};

/// Shorter names are too often one edit apart.
const MIN_COMPARED_NAME_BYTES: usize = 4;

/// Checks `protect` and `restore` against the base's `files`. A pattern that matches nothing is
/// otherwise valid, since it forbids adding files.
pub(super) fn reject_mistyped_patterns(
    gate: &Gate,
    files: &dyn ProjectFiles,
    excluded: &ExcludedDirectories,
) -> Result<()> {
    let criteria = gate.criteria();
    if !criteria.has_protect() && !criteria.has_restore() {
        return Ok(());
    }
    let paths: Vec<_> = files.list_files().into_iter().map(|(path, _)| path).collect();
    let compile = |pattern: &str| PathGlobs::new(gate.start(), &[pattern.to_owned()]).ok();
    let fields: [(_, Vec<_>); 2] = [
        ("protect", criteria.list_protect_lists().collect()),
        ("restore", criteria.list_restore_lists().collect()),
    ];
    for (field, lists) in fields {
        for pattern in lists.iter().copied().flatten().filter(|it| !it.starts_with('!')) {
            if compile(pattern).is_none_or(|it| paths.iter().any(|path| it.matches_pattern(path))) {
                continue;
            }
            let all = PathGlobs::from_lists(gate.start(), lists.iter().copied(), false)
                .map_err(Error::invalid)?;
            let find_match = |correction: String| {
                let globs = compile(&correction)?;
                let path = paths.iter().find(|path| {
                    globs.matches(path, excluded)
                        && !all.matches_pattern(path)
                        && !all.excludes(path)
                })?;
                Some((correction, path.display()))
            };
            let mut corrections = list_corrections(pattern, &paths).into_iter();
            if let Some((correction, path)) = corrections.find_map(find_match) {
                return Err(Error::invalid(format!(
                    "`{field}` pattern `{pattern}` matches no file, but `{correction}` matches \
                     {path}; correct the pattern or, if it is intended, also list `!{correction}`"
                )));
            }
        }
    }
    Ok(())
}

fn list_corrections(pattern: &str, paths: &[&Path]) -> Vec<String> {
    let mut corrections = vec![pattern.replace('\\', "/")];
    corrections.extend(pattern.split([',', ' ']).filter(|it| !it.is_empty()).map(String::from));
    let pattern = pattern.replace('\\', "/");
    let parts: Vec<_> = pattern.split('/').collect();
    let names: BTreeSet<_> =
        paths.iter().flat_map(|path| path.iter()).filter_map(|name| name.to_str()).collect();
    for (index, part) in parts.iter().enumerate() {
        let typed = part.to_lowercase();
        let is_similar = |name: &&&str| {
            let max_distance = usize::from(typed.len().max(name.len()) >= MIN_COMPARED_NAME_BYTES);
            name.len().abs_diff(typed.len()) <= 1
                && strsim::osa_distance(&typed, &name.to_lowercase()) <= max_distance
        };
        for name in names.iter().filter(is_similar) {
            corrections.push([&parts[..index], &[name], &parts[index + 1..]].concat().join("/"));
        }
    }
    if let Some((directory, name)) = pattern.rsplit_once('/')
        && name.contains('*')
        && !pattern.starts_with("./")
    {
        corrections.extend([format!("{directory}/**/{name}"), format!("**/{pattern}")]);
    }
    corrections
}
