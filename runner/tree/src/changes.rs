//! Compares two trees.

use std::cmp::Ordering;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::entry::Entry;
use crate::paths::{as_path, to_syscall_path};
use crate::snapshot::Tree;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Removed,
    /// Written to, though the content is now as before.
    Touched,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: PathBuf,
    pub kind: ChangeKind,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.path.display(), self.kind)
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Tree {
    /// The files whose content or kind differs from `earlier`.
    pub fn list_changes_since(&self, earlier: &Tree) -> Vec<Change> {
        self.compare(earlier, |_, _| false)
    }

    /// [`Tree::list_changes_since`], plus changes that were reverted between the scans. A file that was
    /// created and removed is reported as its directory. Both trees must come from a scan.
    pub fn list_writes_since(&self, earlier: &Tree) -> Vec<Change> {
        // Compare only ctime: some file systems renumber the inodes of unmodified files.
        let files = self
            .compare(earlier, |before, after| before.signature.changed != after.signature.changed);
        if !files.is_empty() {
            return files;
        }
        let directories =
            join_sorted(&earlier.directories, &self.directories, |directory| &directory.path);
        directories
            .filter_map(|(before, after)| before.zip(after))
            .filter(|(before, after)| {
                before.signature.changed != after.signature.changed
                    && after.ignored.is_some()
                    && before.ignored == after.ignored
            })
            .map(|(_, after)| Change {
                path: as_path(to_syscall_path(&after.path)).to_owned(),
                kind: ChangeKind::Touched,
            })
            .collect()
    }

    fn compare(&self, earlier: &Tree, touched: impl Fn(&Entry, &Entry) -> bool) -> Vec<Change> {
        join_sorted(&earlier.entries, &self.entries, |entry| &entry.path)
            .filter_map(|pair| match pair {
                (Some(before), Some(after))
                    if (before.kind, before.sha256) != (after.kind, after.sha256) =>
                {
                    Some((after, ChangeKind::Modified))
                }
                (Some(before), Some(after)) => {
                    touched(before, after).then_some((after, ChangeKind::Touched))
                }
                (Some(before), None) => Some((before, ChangeKind::Removed)),
                (None, after) => after.map(|after| (after, ChangeKind::Added)),
            })
            .map(|(entry, how)| Change { path: entry.path().to_owned(), kind: how })
            .collect()
    }
}

/// Outer-joins two lists that are sorted by `key`.
fn join_sorted<'a, T>(
    left: &'a [T],
    right: &'a [T],
    key: impl Fn(&T) -> &[u8],
) -> impl Iterator<Item = (Option<&'a T>, Option<&'a T>)> {
    let mut left = left.iter().peekable();
    let mut right = right.iter().peekable();
    std::iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (None, None) => return None,
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (Some(left), Some(right)) => key(left).cmp(key(right)),
        };
        Some((left.next_if(|_| order.is_le()), right.next_if(|_| order.is_ge())))
    })
}
