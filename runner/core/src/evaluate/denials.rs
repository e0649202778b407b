//! Expands the globs in `deny_read`. Grants store the globs themselves, so that each evaluation
//! also denies the files created since the grant.

use std::borrow::Cow;
use std::collections::BTreeSet;

use donegate_host::Tier;

use super::request::Request;
use crate::support::error::{Error, Result};
use crate::support::path_pattern::{Pattern, find_matches, list_search_roots};

/// Each denied path requires a mount.
const MAX_GLOB_MATCHES: usize = 4096;

/// Returns `request` with every match added to `deny_read`, and a line for the report's
/// `unenforced` for each entry that matches no file.
pub fn expand_denials(request: &Request) -> Result<(Cow<'_, Request>, Vec<String>)> {
    let entries = &request.capabilities.deny_read;
    if entries.is_empty() {
        return Ok((Cow::Borrowed(request), Vec::new()));
    }
    let (entry_indexes, patterns): (Vec<_>, Vec<_>) = entries
        .iter()
        .enumerate()
        .flat_map(|(index, entry)| {
            let patterns = Pattern::parse_anchored(entry, &request.workspace);
            patterns.into_iter().map(move |pattern| (index, pattern))
        })
        .unzip();
    let roots = list_search_roots(&request.capabilities, &request.workspace);
    let mut matches = vec![BTreeSet::new(); entries.len()];
    for (paths, index) in find_matches(&patterns, &roots)?.into_iter().zip(entry_indexes) {
        matches[index].extend(paths.into_iter().filter(|path| path.exists()));
    }

    let mut expanded = request.clone();
    let mut unenforced = Vec::new();
    for (entry, paths) in entries.iter().zip(matches) {
        let name = entry.strip_prefix(&request.workspace).unwrap_or(entry).display();
        if paths.is_empty() {
            unenforced.push(format!("deny_read `{name}`, which matches no file"));
        } else if request.capabilities.sandbox == Some(Tier::None) {
            return Err(Error::invalid(format!(
                "`--sandbox none` cannot enforce deny_read `{name}`; use another sandbox, or remove the denial"
            )));
        } else if paths.len() > MAX_GLOB_MATCHES {
            return Err(Error::invalid(format!(
                "deny_read `{name}` matches {} paths, and the limit is {MAX_GLOB_MATCHES}; deny their directory instead",
                paths.len()
            )));
        }
        expanded.capabilities.deny_read.extend(paths);
    }
    expanded.capabilities.deny_read.sort();
    expanded.capabilities.deny_read.dedup();
    Ok((Cow::Owned(expanded), unenforced))
}
