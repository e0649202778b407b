//! Trees on disk: the latest of each workspace, as a cache of digests, and the ones that a goal or
//! a session refers to. Losing either costs time or the names of files, never a verdict.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use donegate_fs::{StatSignature, StateDirectory, Subdirectory};

use crate::entry::{Entry, EntryKind};
use crate::error::TreeError;
use crate::snapshot::Tree;

const MAGIC: &[u8] = b"donegate tree cache 1\n";
/// A path's length, three flags, the digest and the stamp.
const FIXED_BYTES: usize = 4 + 3 + 32 + 32;
/// The entry count from which storing a tree always runs an eviction.
const LARGE_TREE: usize = 1000;

impl Tree {
    /// Stores the tree in the state directory, for [`Tree::load`], and returns its digest.
    pub fn store(&self, state: &Path) -> Result<String, TreeError> {
        let digest = self.compute_digest();
        let state = StateDirectory::new(state);
        let path = state.get_path(Subdirectory::RetainedTrees).join(&digest);
        if !path.exists() {
            state
                .write_file(&path, |file| write_tree(self, file))
                .map_err(|source| TreeError::Write { path, source })?;
            // Eviction lists the directory, so only one small tree in 16 pays for it.
            if self.entries.len() >= LARGE_TREE || digest.starts_with('0') {
                state.evict_oldest(Subdirectory::RetainedTrees);
            }
        }
        Ok(digest)
    }

    /// Loads the tree with `digest`, unless it was evicted or is corrupt.
    pub fn load(state: &Path, digest: &str) -> Option<Tree> {
        HEXLOWER.decode(digest.as_bytes()).ok()?;
        read_tree(&StateDirectory::new(state).get_path(Subdirectory::RetainedTrees).join(digest))
            .filter(|tree| tree.compute_digest() == digest)
    }
}

pub(super) fn load_cache(workspace: &Path, state: &Path) -> Tree {
    read_tree(&get_cache_path(workspace, state)).unwrap_or_default()
}

pub(super) fn write_cache(tree: &Tree, workspace: &Path, state: &Path) {
    let path = get_cache_path(workspace, state);
    let state = StateDirectory::new(state);
    if !path.exists() {
        state.evict_oldest(Subdirectory::LatestTrees);
    }
    // Whoever cannot write the state directory may still read trees, only more slowly.
    let _ = state.write_file(&path, |file| write_tree(tree, file));
}

fn get_cache_path(workspace: &Path, state: &Path) -> PathBuf {
    StateDirectory::new(state).get_entry_path(Subdirectory::LatestTrees, workspace)
}

fn write_tree(tree: &Tree, file: &mut fs::File) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 18, file);
    out.write_all(MAGIC)?;
    out.write_all(&(tree.entries.len() as u32).to_le_bytes())?;
    for entry in &tree.entries {
        out.write_all(&(entry.path.len() as u32).to_le_bytes())?;
        out.write_all(&entry.path)?;
        out.write_all(&[
            entry.kind as u8,
            entry.tracked.into(),
            entry.is_signature_reliable.into(),
        ])?;
        out.write_all(&entry.sha256)?;
        out.write_all(entry.signature.to_words().map(u64::to_le_bytes).as_flattened())?;
    }
    out.flush()
}

fn read_tree(path: &Path) -> Option<Tree> {
    fn take<const N: usize>(from: &mut impl io::Read) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        from.read_exact(&mut bytes).ok().map(|()| bytes)
    }
    let file = fs::File::open(path).ok()?;
    let size = file.metadata().ok()?.len() as usize;
    let from = &mut io::BufReader::with_capacity(size.min(1 << 18), file);
    take::<{ MAGIC.len() }>(from).filter(|magic| magic == MAGIC)?;
    let count = u32::from_le_bytes(take(from)?) as usize;
    let mut entries = Vec::with_capacity(count.min(size / FIXED_BYTES));
    for _ in 0..count {
        let mut path = vec![0; size.min(u32::from_le_bytes(take(from)?) as usize)];
        io::Read::read_exact(from, &mut path).ok()?;
        let [kind, tracked, is_signature_reliable] = take(from)?;
        let kinds = [EntryKind::File, EntryKind::Executable, EntryKind::Symlink, EntryKind::Opaque];
        let sha256 = take(from)?;
        let mut word = || take(from).map(u64::from_le_bytes);
        entries.push(Entry {
            path: path.into(),
            kind: *kinds.get(usize::from(kind))?,
            sha256,
            tracked: tracked == 1,
            signature: StatSignature {
                inode: word()?,
                size: word()?,
                modified: word()?,
                changed: word()?,
            },
            is_signature_reliable: is_signature_reliable == 1,
        });
    }
    Some(Tree { entries, directories: Vec::new() })
}
