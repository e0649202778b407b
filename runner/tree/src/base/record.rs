//! Records a work tree in the state directory, with only the content that git's objects lack.
//!
//! A recording is a full layer, and optionally a delta over it, so that a turn in a large
//! repository writes little. A layer's file contains the stored content, a manifest and the
//! manifest's length, and is named by the manifest's SHA-256.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use data_encoding::HEXLOWER;
use donegate_fs::{StateDirectory, Subdirectory};
use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::objs::Kind;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::objects::ObjectStore;
use super::{BaseFile, ContentId, IsDenied};
use crate::entry::{Entry, EntryKind, find};
use crate::error::TreeError;
use crate::snapshot::Tree;
use crate::walk::{MIN_PARALLEL_FILES, run_in_pool};

const MAX_STORED_FILE_BYTES: u64 = 16 << 20;
const MAX_STORED_BYTES: u64 = 128 << 20;
/// A delta that exceeds either limit is replaced by a full layer.
const MAX_DELTA_FILES: usize = 256;
const MAX_DELTA_BYTES: u64 = 4 << 20;
const LAYER_SEPARATOR: char = '+';

#[derive(Clone, Serialize, Deserialize)]
enum Location {
    /// A git blob, possibly with LF where the file had CRLF.
    Blob(Box<[u8]>),
    Stored {
        offset: u64,
        length: u64,
    },
    /// Denied, unreadable or too large.
    Omitted,
    /// The full layer has this path, and the recording does not.
    Removed,
}

#[derive(Serialize, Deserialize)]
struct Record {
    path: Box<[u8]>,
    kind: EntryKind,
    tracked: bool,
    sha256: [u8; 32],
    location: Location,
}

impl Record {
    fn has_content_of(&self, entry: &Entry) -> bool {
        self.kind == entry.kind && self.sha256 == entry.sha256
    }
}

struct Layer {
    file: File,
    /// Sorted by path.
    records: Vec<Record>,
}

impl Layer {
    fn load(state: &Path, name: &str) -> Option<Self> {
        let file = open_layer(state, name)?;
        let end = file.metadata().ok()?.len().checked_sub(8)?;
        let length = u64::from_le_bytes(read_range(&file, end, 8)?.try_into().ok()?);
        let manifest = read_range(&file, end.checked_sub(length)?, length)?;
        if HEXLOWER.encode(&Sha256::digest(&manifest)) != name {
            return None;
        }
        Some(Self { file, records: postcard::from_bytes(&manifest).ok()? })
    }

    fn find_record(&self, path: &[u8]) -> Option<&Record> {
        let index = self.records.binary_search_by(|record| (*record.path).cmp(path)).ok()?;
        Some(&self.records[index])
    }
}

/// Also marks the layer as recently used, for eviction.
fn open_layer(state: &Path, name: &str) -> Option<File> {
    HEXLOWER.decode(name.as_bytes()).ok()?;
    let file = File::open(StateDirectory::new(state).get_path(Subdirectory::Bases).join(name));
    file.ok().inspect(|file| drop(file.set_modified(SystemTime::now())))
}

fn read_range(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(length).ok()?];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

pub(super) struct Recording {
    workspace: PathBuf,
    /// The full layer is first.
    layers: Vec<Layer>,
    store: OnceCell<Option<ObjectStore>>,
}

impl Recording {
    pub fn load(workspace: &Path, state: &Path, id: &str) -> Option<Self> {
        let layers = id.split(LAYER_SEPARATOR).map(|name| Layer::load(state, name));
        let layers = layers.collect::<Option<_>>()?;
        Some(Self { workspace: workspace.into(), layers, store: OnceCell::new() })
    }

    pub fn list_files(&self) -> Vec<BaseFile> {
        let mut records = BTreeMap::new();
        records.extend(self.layers.iter().flat_map(|it| &it.records).map(|it| (&it.path, it)));
        let to_file = |record: &Record| BaseFile {
            path: record.path.clone(),
            kind: record.kind,
            tracked: record.tracked,
            content: ContentId::Sha256(record.sha256),
        };
        let is_present = |record: &&Record| !matches!(record.location, Location::Removed);
        records.into_values().filter(is_present).map(to_file).collect()
    }

    pub fn read_file(&self, path: &[u8]) -> Option<Vec<u8>> {
        let (layer, record) =
            self.layers.iter().rev().find_map(|layer| Some((layer, layer.find_record(path)?)))?;
        let is_intact = |content: &Vec<u8>| Sha256::digest(content)[..] == record.sha256;
        match &record.location {
            Location::Stored { offset, length } => {
                read_range(&layer.file, *offset, *length).filter(is_intact)
            }
            Location::Blob(id) => {
                let store = self.store.get_or_init(|| ObjectStore::open(&self.workspace).ok());
                let id = ObjectId::from_bytes_or_panic(id);
                let store = store.as_ref().filter(|it| it.repository.object_hash() == id.kind())?;
                let (_, blob) = store.read_object(id).ok()?;
                if is_intact(&blob) {
                    return Some(blob);
                }
                Some(blob.replace("\n", "\r\n")).filter(is_intact)
            }
            Location::Omitted | Location::Removed => None,
        }
    }
}

/// Records `tree`, a scan of `workspace` with the digest `tree_digest`, and returns the recording's
/// id and whether a layer was written. The content of a denied file is never copied.
pub fn record_base(
    tree: &Tree,
    tree_digest: &str,
    workspace: &Path,
    state: &Path,
    is_denied: IsDenied,
) -> Result<(String, bool), TreeError> {
    let directory = StateDirectory::new(state);
    let latest_path =
        directory.get_entry_path(Subdirectory::LatestTrees, workspace).with_extension("record");
    let latest = fs::read_to_string(&latest_path).unwrap_or_default();
    let (latest_digest, latest_id) = latest.split_once(' ').unwrap_or_default();
    if latest_digest == tree_digest
        && latest_id.split(LAYER_SEPARATOR).all(|name| open_layer(state, name).is_some())
    {
        return Ok((latest_id.into(), false));
    }

    let full_name = latest_id.split(LAYER_SEPARATOR).next().unwrap_or_default();
    let full = Layer::load(state, full_name);
    let find_unchanged = |entry: &Entry| {
        full.as_ref()?.find_record(&entry.path).filter(|record| record.has_content_of(entry))
    };
    let changed: Vec<_> = tree.entries.iter().filter(|it| find_unchanged(it).is_none()).collect();
    let removed = full.iter().flat_map(|layer| &layer.records);
    let removed: Vec<_> = removed.filter(|it| find(&tree.entries, &it.path).is_none()).collect();
    let is_delta = full.is_some()
        && changed.len() + removed.len() <= MAX_DELTA_FILES
        && changed.iter().map(|entry| entry.signature.size).sum::<u64>() <= MAX_DELTA_BYTES;
    let entries = if is_delta { changed } else { tree.entries.iter().collect() };

    let store = ObjectStore::open(workspace).ok();
    let hash = store.as_ref().map(|store| store.repository.object_hash());
    let list_blob_ids = |entry: &&Entry| match (find_unchanged(entry), hash) {
        (Some(Record { location: Location::Blob(id), .. }), _) => {
            vec![ObjectId::from_bytes_or_panic(id)]
        }
        (_, Some(hash)) => compute_blob_ids(entry, workspace, hash),
        _ => Vec::new(),
    };
    let blob_ids: Vec<_> = if entries.len() < MIN_PARALLEL_FILES {
        entries.iter().map(list_blob_ids).collect()
    } else {
        run_in_pool(|| entries.par_iter().map(list_blob_ids).collect())
            .map_err(|source| TreeError::Read { path: workspace.into(), source })?
    };

    let mut stored = Vec::new();
    let mut records = Vec::with_capacity(entries.len());
    for (entry, ids) in entries.into_iter().zip(blob_ids) {
        let is_in_git = |id: &ObjectId| {
            Some(id.kind()) == hash && store.as_ref().is_some_and(|store| store.has_object(*id))
        };
        let offset = stored.len() as u64;
        let location = if let Some(id) = ids.into_iter().find(is_in_git) {
            Location::Blob(id.as_slice().into())
        } else if entry.signature.size <= MAX_STORED_FILE_BYTES.min(MAX_STORED_BYTES - offset)
            && !is_denied(&workspace.join(entry.path()))
            && let Some(content) = entry.read_content(workspace)
        {
            stored.extend_from_slice(&content);
            Location::Stored { offset, length: content.len() as u64 }
        } else {
            Location::Omitted
        };
        let Entry { kind, tracked, sha256, .. } = *entry;
        records.push(Record { path: entry.path.clone(), kind, tracked, sha256, location });
    }
    let id = if is_delta {
        records.extend(removed.into_iter().map(|record| Record {
            path: record.path.clone(),
            location: Location::Removed,
            ..*record
        }));
        records.sort_by(|left, right| left.path.cmp(&right.path));
        format!("{full_name}{LAYER_SEPARATOR}{}", write_layer(directory, &stored, &records)?)
    } else {
        write_layer(directory, &stored, &records)?
    };
    // Without this file, the next recording is only slower.
    let _ = directory.write_file(&latest_path, |file| write!(file, "{tree_digest} {id}"));
    Ok((id, true))
}

/// The ids that git could have given to `entry`: as it is, and with CRLF converted to LF.
fn compute_blob_ids(entry: &Entry, workspace: &Path, hash: gix::hash::Kind) -> Vec<ObjectId> {
    let Some(content) = entry.read_content(workspace) else { return Vec::new() };
    let line_count = content.find_iter("\r\n").count();
    let is_crlf = line_count > 0 && line_count == content.find_iter("\n").count();
    let normalized = is_crlf.then(|| content.replace("\r\n", "\n"));
    let compute_id = |blob: Vec<u8>| gix::objs::compute_hash(hash, Kind::Blob, &blob).ok();
    [content].into_iter().chain(normalized).filter_map(compute_id).collect()
}

fn write_layer(
    directory: StateDirectory,
    stored: &[u8],
    records: &[Record],
) -> Result<String, TreeError> {
    let manifest = postcard::to_vec(&records).expect("records have a known length");
    let name = HEXLOWER.encode(&Sha256::digest(&manifest));
    let path = directory.get_path(Subdirectory::Bases).join(&name);
    let parts = [stored, &manifest, &(manifest.len() as u64).to_le_bytes()];
    directory
        .write_file(&path, |file| parts.iter().try_for_each(|part| file.write_all(part)))
        .map_err(|source| TreeError::Write { path, source })?;
    Ok(name)
}
