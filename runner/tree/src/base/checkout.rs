//! How a commit's blobs appear in a work tree. No filter driver is ever configured, so no program
//! runs.

use std::cell::{OnceCell, RefCell};
use std::path::Path;

use data_encoding::HEXLOWER;
use gix::ObjectId;
use gix::attrs::search::{Attributes, MetadataCollection, Outcome};
use gix::bstr::BStr;
use gix::filter::plumbing::{Pipeline, pipeline};
use gix::glob::pattern::Case;
use gix::glob::search::pattern::List;
use gix::index::entry::Flags;
use gix::objs::Kind;

use super::objects::ObjectStore;
use super::{BaseError, BaseFile, ContentId};
use crate::entry::{Entry, EntryKind};

pub(super) struct Checkout {
    pub store: ObjectStore,
    /// The commit's own attributes. The workspace's could excuse a change.
    attributes: gix::attrs::Search,
    collection: MetadataCollection,
    pipeline: RefCell<Pipeline>,
    trusts_index: bool,
    index: OnceCell<Option<gix::index::File>>,
}

impl Checkout {
    pub fn new(store: ObjectStore, files: &[BaseFile], trusts_index: bool) -> Self {
        let mut collection = MetadataCollection::default();
        let mut attributes =
            gix::attrs::Search::new_globals(None::<&Path>, &mut Vec::new(), &mut collection)
                .unwrap_or_default();
        let mut sources: Vec<_> =
            files.iter().filter(|file| file.path().ends_with(".gitattributes")).collect();
        // A deeper file takes precedence, and only the root's may define macros.
        sources.sort_by_key(|file| file.path.len());
        for file in sources {
            if let ContentId::Blob(id) = file.content
                && let Ok((_, text)) = store.read_object(id)
                && let Ok(list) =
                    List::from_bytes(&text, file.path().into(), Some(Path::new("")), Attributes)
            {
                attributes.add_pattern_list(list, &mut collection, !file.path.contains(&b'/'));
            }
        }
        let configured = gix::filter::Pipeline::options(&store.repository).unwrap_or_default();
        let options = pipeline::Options { eol_config: configured.eol_config, ..Default::default() };
        let pipeline = Pipeline::new(Default::default(), store.repository.object_hash(), options);
        let pipeline = RefCell::new(pipeline);
        Self { store, attributes, collection, pipeline, trusts_index, index: OnceCell::new() }
    }

    /// The blob `id` after the conversions for `ident`, line endings and `working-tree-encoding`.
    pub fn read_file(&self, file: &BaseFile, id: ObjectId) -> Result<Vec<u8>, BaseError> {
        let (_, blob) = self.store.read_object(id)?;
        if file.kind == EntryKind::Symlink {
            return Ok(blob);
        }
        let mut pipeline = self.pipeline.borrow_mut();
        let converted = pipeline.convert_to_worktree(
            &blob,
            BStr::new(&file.path),
            &mut |path, outcome| self.match_attributes(path, outcome),
            Default::default(),
        );
        let content = converted.ok().and_then(|outcome| outcome.as_bytes().map(<[u8]>::to_vec));
        content.ok_or_else(|| BaseError::MissingContent(file.path().into()))
    }

    pub fn has_same_content(
        &self,
        file: &BaseFile,
        id: ObjectId,
        entry: &Entry,
        root: &Path,
    ) -> bool {
        let is_blob = |content: &[u8]| {
            gix::objs::compute_hash(id.kind(), Kind::Blob, content).is_ok_and(|actual| actual == id)
        };
        let is_lfs_object = || {
            let pointer = format!(
                "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n",
                HEXLOWER.encode(&entry.sha256),
                entry.signature.size
            );
            is_blob(pointer.as_bytes())
        };
        self.is_clean_in_index(id, entry)
            || self.has_filter(&file.path) && is_lfs_object()
            || entry.read_content(root).is_some_and(|content| {
                is_blob(&content) || self.read_file(file, id).is_ok_and(|it| it == content)
            })
    }

    /// Whether `core.fileMode` or `core.symlinks` explains why a file has `actual` kind.
    pub fn is_kind_ignored(&self, expected: EntryKind, actual: EntryKind) -> bool {
        use EntryKind::{Executable, File, Symlink};
        let key = match (expected, actual) {
            (File | Executable, File | Executable) => "core.fileMode",
            (Symlink, File | Executable) => "core.symlinks",
            _ => return false,
        };
        self.trusts_index && self.store.repository.config_snapshot().boolean(key) == Some(false)
    }

    /// Whether a sparse checkout omits `path`. A sparse index lists only a directory above it.
    pub fn is_sparse(&self, path: &[u8]) -> bool {
        let Some(index) = self.get_index() else { return false };
        let directories = memchr::memchr_iter(b'/', path).map(|slash| &path[..=slash]);
        self.store.repository.config_snapshot().boolean("core.sparseCheckout") == Some(true)
            && directories.chain([path]).any(|path| {
                let entry = index.entry_by_path(BStr::new(path));
                entry.is_some_and(|entry| entry.flags.contains(Flags::SKIP_WORKTREE))
            })
    }

    /// Whether git hashed `entry` to `id` and it was not written since. This is the only evidence
    /// for a file with a clean filter.
    fn is_clean_in_index(&self, id: ObjectId, entry: &Entry) -> bool {
        let Some(index) = self.get_index() else { return false };
        let Some(indexed) = index.entry_by_path(BStr::new(&entry.path)) else { return false };
        let to_nanos = |seconds: u64, nanos: u32| seconds * 1_000_000_000 + u64::from(nanos);
        let gix::index::entry::Stat { mtime, ctime, size, .. } = indexed.stat;
        let signature = entry.signature;
        let written = index.timestamp();
        let is_racy = signature.changed
            >= to_nanos(written.unix_seconds() as u32 as u64, written.nanoseconds());
        indexed.id == id
            && size == signature.size as u32
            && to_nanos(mtime.secs.into(), mtime.nsecs) == signature.modified
            && to_nanos(ctime.secs.into(), ctime.nsecs) == signature.changed
            && (!is_racy || self.has_filter(&entry.path))
    }

    fn get_index(&self) -> Option<&gix::index::File> {
        let load = || self.trusts_index.then(|| self.store.repository.open_index().ok())?;
        self.index.get_or_init(load).as_ref()
    }

    fn has_filter(&self, path: &[u8]) -> bool {
        let mut outcome = Outcome::default();
        outcome.initialize_with_selection(&self.collection, ["filter"]);
        self.match_attributes(BStr::new(path), &mut outcome);
        outcome.iter_selected().any(|found| found.assignment.state.as_bstr().is_some())
    }

    fn match_attributes(&self, path: &BStr, outcome: &mut Outcome) {
        outcome.initialize(&self.collection);
        outcome.reset();
        self.attributes.pattern_matching_relative_path(path, Case::Sensitive, Some(false), outcome);
    }
}
