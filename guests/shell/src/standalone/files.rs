//! Resolves paths one component at a time, since runtimes differ on symlinks, `..` and trailing
//! slashes.

use donegate_abi::files::{FileError, FileResult, Kind, Stat};
use donegate_interpreter::Entry;

use super::sys;

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Returns the canonical form of `path`, and its metadata.
fn resolve(path: &str, follow: bool) -> FileResult<(String, Stat)> {
    let mut resolved = ".".to_owned();
    let mut pending = split_components(path)?;
    let mut link_count = 0;
    while let Some(component) = pending.pop() {
        match component.as_str() {
            "" | "." => continue,
            ".." => resolved.truncate(resolved.rfind('/').ok_or(FileError::Hidden)?),
            name => {
                let next = format!("{resolved}/{name}");
                let stat = sys::stat(&next)?;
                match stat.kind {
                    Kind::Link if link_count == MAX_LINKS => return Err(FileError::Loop),
                    Kind::Link if follow || !pending.is_empty() => {
                        pending.extend(split_components(&sys::read_link(&next)?)?);
                        link_count += 1;
                    }
                    _ if pending.is_empty() => return Ok((next, stat)),
                    Kind::Directory => resolved = next,
                    _ => return Err(FileError::NotADirectory),
                }
            }
        }
    }
    sys::stat(&resolved).map(|stat| (resolved, stat))
}

/// Returns the components of the relative `path` in reverse order.
fn split_components(path: &str) -> FileResult<Vec<String>> {
    if path.starts_with('/') {
        Err(FileError::Hidden)
    } else {
        Ok(path.rsplit('/').map(str::to_owned).collect())
    }
}

pub fn stat(path: &str, follow: bool) -> FileResult<Stat> {
    resolve(path, follow).map(|(_, stat)| stat)
}

pub fn open(path: &str) -> FileResult<u32> {
    match resolve(path, true)? {
        (path, Stat { kind: Kind::File, .. }) => sys::open(&path, false),
        _ => Err(FileError::Unsupported),
    }
}

pub fn list(path: &str) -> FileResult<Vec<Entry>> {
    let (directory, _) = resolve(path, true)?;
    let to_entry = |(name, kind): (String, Kind)| {
        // A filesystem may omit the file type from a directory entry.
        let kind = if kind == Kind::Special {
            sys::stat(&format!("{directory}/{name}"))?.kind
        } else {
            kind
        };
        Ok(Entry { name, kind })
    };
    sys::list(&directory)?
        .into_iter()
        .filter(|(name, _)| name != "." && name != "..")
        .map(to_entry)
        .collect()
}
