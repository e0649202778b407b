//! Resolves a ref in git's reftable storage, which gix does not read. The layout is that of git's
//! `Documentation/technical/reftable`.

use std::path::Path;

use gix::ObjectId;

use crate::git::{MAX_TEXT_BYTES, Repository, read_inside, read_varint};
use crate::paths::as_path;

const MAX_TABLE_BYTES: u64 = 256 << 20;
const MAX_SYMBOLIC_DEPTH: usize = 5;

enum Target {
    Deleted,
    Object(ObjectId),
    Symbolic(Vec<u8>),
}

/// The object that `name` resolves to, under the abbreviation rules of gitrevisions(7).
pub(super) fn resolve_ref(
    repository: &Repository,
    name: &str,
    hash: gix::hash::Kind,
) -> Option<ObjectId> {
    let tables = [read_tables(&repository.git_dir), read_tables(&repository.common_dir)].concat();
    let resolve = |name: String| {
        let mut name = name.into_bytes();
        for _ in 0..MAX_SYMBOLIC_DEPTH {
            match tables.iter().find_map(|table| find_target(table, &name, hash.len_in_bytes()))? {
                Target::Deleted => break,
                Target::Object(id) => return Some(id),
                Target::Symbolic(target) => name = target,
            }
        }
        None
    };
    let name = if name == "@" { "HEAD" } else { name };
    ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"]
        .iter()
        .map(|prefix| format!("{prefix}{name}"))
        .chain([format!("refs/remotes/{name}/HEAD")])
        .find_map(resolve)
}

/// The tables of one stack, newest first, up to [`MAX_TABLE_BYTES`] in total.
fn read_tables(git_directory: &Path) -> Vec<Vec<u8>> {
    let list = read_inside(git_directory, "reftable/tables.list", MAX_TEXT_BYTES);
    let mut remaining_bytes = MAX_TABLE_BYTES;
    let read_table = |name| {
        let path = Path::new("reftable").join(as_path(name));
        let table = read_inside(git_directory, path, remaining_bytes).ok()?;
        remaining_bytes -= table.len() as u64;
        Some(table)
    };
    let list = list.unwrap_or_default();
    list.rsplit(|byte| *byte == b'\n')
        .filter(|name| !name.is_empty())
        .map_while(read_table)
        .collect()
}

fn find_target(table: &[u8], name: &[u8], hash_bytes: usize) -> Option<Target> {
    let to_number = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte));
    // The first block's length includes the file header.
    let mut header_bytes = if table.strip_prefix(b"REFT")?.first()? == &1 { 24 } else { 28 };
    let mut rest = table;
    while rest.get(header_bytes) == Some(&b'r') {
        let block_bytes = to_number(rest.get(header_bytes + 1..header_bytes + 4)?);
        let block = rest.split_off(..block_bytes)?.get(header_bytes + 4..)?;
        let (block, restart_count) = block.split_last_chunk::<2>()?;
        let mut records = &block[..block.len().checked_sub(3 * to_number(restart_count))?];
        let mut key = Vec::new();
        while !records.is_empty() {
            key.truncate(read_varint(&mut records)?);
            let length_and_type = read_varint(&mut records)?;
            key.extend_from_slice(records.split_off(..length_and_type >> 3)?);
            let _update_index = read_varint(&mut records)?;
            let target = match length_and_type & 7 {
                0 => Target::Deleted,
                id_count @ (1 | 2) => {
                    let ids = records.split_off(..id_count * hash_bytes)?;
                    Target::Object(ObjectId::from_bytes_or_panic(&ids[..hash_bytes]))
                }
                _ => {
                    let length = read_varint(&mut records)?;
                    Target::Symbolic(records.split_off(..length)?.to_vec())
                }
            };
            if key == name {
                return Some(target);
            }
        }
        header_bytes = 0;
        rest = &rest[rest.iter().position(|byte| *byte != 0)?..];
    }
    None
}
