//! The object directories that a repository borrows from, as after `git clone --shared`.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use gix::ObjectId;
use gix::objs::{CommitRefIter, Find};
use gix::odb::pack::index::File as PackIndex;

use crate::error::TreeError;
use crate::git::{MAX_TEXT_BYTES, Repository, read_inside};
use crate::head::{MAX_PACKED_REFS_BYTES, read_head_commit};

const MAX_ALTERNATE_COUNT: usize = 64;
const MAX_COMMIT_COUNT: usize = 50_000;
const MAX_COMMIT_BYTES: u64 = 16 << 20;
const SEARCH_TIMEOUT: Duration = Duration::from_secs(10);

/// An object directory's path as git spells it, and its canonical form.
type Alternate = (PathBuf, PathBuf);

impl Repository {
    /// The entries of `objects/info/alternates`, recursively. The work tree may control them.
    pub fn list_alternates(&self) -> Result<Vec<Alternate>, TreeError> {
        let mut alternates: Vec<Alternate> = Vec::new();
        let mut pending = vec![self.common_dir.join("objects")];
        while let Some(directory) = pending.pop() {
            let text = read_inside(&directory, "info/alternates", MAX_TEXT_BYTES)?;
            let entries = gix::odb::alternate::parse(&text).unwrap_or_default();
            for entry in entries.into_iter().take(MAX_ALTERNATE_COUNT) {
                let path = donegate_fs::normalize(&directory.join(entry));
                if let Ok(real) = path.canonicalize()
                    && alternates.len() < MAX_ALTERNATE_COUNT
                    && alternates.iter().all(|(known, _)| *known != path)
                {
                    pending.push(real.clone());
                    alternates.push((path, real));
                }
            }
        }
        Ok(alternates)
    }

    /// The `alternates` outside `root` that contain a commit of this repository's history. The
    /// author of `root` cannot name a commit of an unrelated repository without reading it.
    /// Of the other alternates, only the entries that lead to further alternates are included.
    pub fn select_related_alternates(
        &self,
        root: &Path,
        mut alternates: Vec<Alternate>,
    ) -> Result<Vec<Alternate>, TreeError> {
        alternates.retain(|(_, real)| !real.starts_with(root));
        if alternates.is_empty() {
            return Ok(alternates);
        }
        let packed_refs = read_inside(&self.common_dir, "packed-refs", MAX_PACKED_REFS_BYTES)?;
        let head = read_head_commit(root).unwrap_or_default();
        let words =
            [head.as_bytes()].into_iter().chain(packed_refs.split(|byte| b" \n^".contains(byte)));
        let format = self.read_object_format()?;
        let tips = words.filter_map(|word| ObjectId::from_hex(word).ok());
        let tips = tips.filter(|id| id.kind() == format).take(MAX_COMMIT_COUNT).collect();
        let objects = self.common_dir.join("objects");
        let candidates = alternates.clone();
        // A FIFO among the objects blocks its reader indefinitely.
        let (sender, receiver) = mpsc::channel();
        let search = thread::Builder::new()
            .spawn(move || sender.send(search_history(&objects, format, tips, alternates)))
            .map_err(|source| TreeError::Read { path: self.common_dir.clone(), source })?;
        let Ok(mut related) = receiver.recv_timeout(SEARCH_TIMEOUT) else { return Ok(Vec::new()) };
        let _ = search.join();
        if !related.is_empty() {
            let unrelated = candidates.iter().filter(|alternate| !related.contains(alternate));
            let links: Vec<_> = unrelated.flat_map(list_link_entries).collect();
            related.extend(links);
        }
        Ok(related)
    }
}

/// The entries that git needs to follow an alternate to its own alternates. They have no objects.
fn list_link_entries((path, real): &Alternate) -> Vec<Alternate> {
    let join_entry = |name| (path.join(name), real.join(name));
    if !real.join("info/alternates").is_file() {
        return Vec::new();
    }
    let has_no_packs = real.join("pack").read_dir().is_ok_and(|mut packs| packs.next().is_none());
    [join_entry("info/alternates")]
        .into_iter()
        .chain(has_no_packs.then(|| join_entry("pack")))
        .collect()
}

/// The `alternates` that contain one of the commits in `pending`, or an ancestor of one.
fn search_history(
    objects: &Path,
    format: gix::hash::Kind,
    mut pending: VecDeque<ObjectId>,
    alternates: Vec<Alternate>,
) -> Vec<Alternate> {
    let options = gix::odb::store::init::Options {
        decode_limits: gix::odb::pack::data::DecodeLimits {
            max_entry_bytes: Some(MAX_COMMIT_BYTES),
            max_decode_workspace_bytes: Some(MAX_COMMIT_BYTES),
        },
        ..Default::default()
    };
    let Ok(database) = gix::odb::at_opts(objects, format, None, options) else { return Vec::new() };
    let mut unverified: Vec<_> = (alternates.into_iter())
        .map(|alternate| (open_pack_indexes(&alternate.1, format), alternate))
        .collect();
    let mut related = Vec::new();
    let mut visited = HashSet::new();
    let mut buffer = Vec::new();
    while let Some(id) = pending.pop_front()
        && !unverified.is_empty()
        && visited.len() < MAX_COMMIT_COUNT
    {
        // A forged local object must not present a well-known blob's id as a commit's.
        if visited.insert(id)
            && let Ok(Some(object)) = database.try_find(&id, &mut buffer)
            && object.kind.is_commit()
            && object.verify_checksum(&id).is_ok()
        {
            pending.extend(CommitRefIter::from_bytes(object.data, format).parent_ids());
            let found = unverified.extract_if(.., |(indexes, (_, directory))| {
                indexes.iter().any(|index| index.lookup(id).is_some())
                    || gix::odb::loose::Store::at(&*directory, format).contains(&id)
            });
            related.extend(found.map(|(_, alternate)| alternate));
        }
    }
    related
}

fn open_pack_indexes(objects: &Path, format: gix::hash::Kind) -> Vec<PackIndex> {
    let paths = objects.join("pack").read_dir().into_iter().flatten().flatten();
    paths
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "idx"))
        .filter_map(|path| PackIndex::at(path, format).ok())
        .collect()
}
