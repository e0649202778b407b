//! The commit that a repository has checked out.

use std::path::Path;

use crate::git::{MAX_TEXT_BYTES, Repository, read_inside};

pub(super) const MAX_PACKED_REFS_BYTES: u64 = 256 << 20;

/// The commit of `HEAD`. There is none before the first, or where git keeps refs in a reftable.
pub fn read_head_commit(root: &Path) -> Option<String> {
    let repository = Repository::open(root).ok()??;
    let text = |directory: &Path, name: &str, limit| {
        String::from_utf8(read_inside(directory, name, limit).ok()?).ok()
    };
    let mut target = text(&repository.git_dir, "HEAD", MAX_TEXT_BYTES)?;
    if let Some(name) = target.trim().strip_prefix("ref: refs/").filter(|it| !it.contains("..")) {
        let name = format!("refs/{name}");
        target = text(&repository.common_dir, &name, MAX_TEXT_BYTES)?;
        if target.is_empty() {
            let packed = text(&repository.common_dir, "packed-refs", MAX_PACKED_REFS_BYTES)?;
            target = packed
                .lines()
                .find_map(|line| line.strip_suffix(&name)?.strip_suffix(' '))?
                .to_owned();
        }
    }
    let commit = target.trim();
    let is_commit =
        matches!(commit.len(), 40 | 64) && commit.bytes().all(|it| it.is_ascii_hexdigit());
    is_commit.then(|| commit.to_owned())
}
