//! The files of a base, from a commit, a directory or a recording. Every read is verified by hash.

mod checkout;
mod diff;
mod objects;
mod record;
mod reftable;

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use gix::ObjectId;
use sha2::{Digest, Sha256};

use self::checkout::Checkout;
pub use self::diff::{quote_path, write_diff};
use self::objects::ObjectStore;
pub use self::objects::starts_with_object_id;
use self::record::Recording;
pub use self::record::record_base;
use crate::changes::{Change, ChangeKind};
use crate::entry::{Entry, EntryKind};
use crate::error::TreeError;
use crate::filter::IncludeFilter;
use crate::paths::as_path;
use crate::snapshot::Tree;

/// The size limit of a file that is read into memory.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// Whether checks are denied reading an absolute path.
pub type IsDenied<'a> = &'a dyn Fn(&Path) -> bool;

/// A failure to read a base.
#[derive(Debug, thiserror::Error)]
pub enum BaseError {
    #[error("the workspace is not a git repository; name a directory with --base DIR")]
    NoRepository,
    #[error("cannot open the git repository; `git status` reports how to repair it")]
    InvalidRepository,
    #[error("it is not a commit of this repository; name one that exists with --base REV|DIR")]
    UnknownRevision,
    #[error(
        "the repository lacks object {0}; in a partial clone, `git archive REV >/dev/null` fetches it"
    )]
    MissingObject(String),
    #[error("git object {0} is malformed or does not match its id; `git fsck` shows which others")]
    CorruptObject(String),
    #[error("{} is a special file, or is nested too deeply; remove it", .0.display())]
    SpecialFile(PathBuf),
    #[error("it is stored in {}, which checks are denied reading", .0.display())]
    Denied(PathBuf),
    #[error("its recording in the state directory was evicted or is corrupt")]
    MissingRecording,
    #[error("the content of {} has changed, or was not recorded", .0.display())]
    MissingContent(PathBuf),
    #[error("it exceeds the limit of {0}")]
    TooLarge(&'static str),
    #[error(transparent)]
    Tree(#[from] TreeError),
}

/// One file or symlink of a base.
#[derive(Clone, Debug)]
pub struct BaseFile {
    path: Box<[u8]>,
    pub kind: EntryKind,
    /// Whether git tracked it.
    pub tracked: bool,
    content: ContentId,
}

#[derive(Clone, Debug)]
enum ContentId {
    Blob(ObjectId),
    Sha256([u8; 32]),
}

impl BaseFile {
    /// Relative to the workspace.
    pub fn path(&self) -> &Path {
        as_path(&self.path)
    }
}

enum Source {
    Commit(Box<Checkout>),
    Directory(PathBuf),
    Recording(Box<Recording>),
}

/// The files of a base, sorted by the bytes of their paths.
pub struct BaseTree {
    id: String,
    workspace: PathBuf,
    files: Arc<[BaseFile]>,
    /// Their content is not compared.
    submodules: Vec<PathBuf>,
    source: Source,
}

/// The scan of a base directory, which threads can share.
#[derive(Debug)]
pub struct ScannedDirectory {
    pub root: PathBuf,
    id: String,
    files: Arc<[BaseFile]>,
}

impl ScannedDirectory {
    /// `tree` is from [`BaseTree::from_directory`] for `root`.
    pub fn new(root: &Path, tree: &BaseTree) -> Self {
        Self { root: root.into(), id: tree.id.clone(), files: Arc::clone(&tree.files) }
    }

    pub fn get_file_count(&self) -> usize {
        self.files.len()
    }

    /// Takes constant time, and accesses no file.
    pub fn to_base_tree(&self) -> BaseTree {
        BaseTree {
            id: self.id.clone(),
            workspace: self.root.clone(),
            files: Arc::clone(&self.files),
            submodules: Vec::new(),
            source: Source::Directory(self.root.clone()),
        }
    }
}

impl BaseTree {
    /// Opens `revision` of the repository at `workspace`. If `trusts_index`, git's index and
    /// configuration decide which files are unchanged or sparse; the workspace can forge both.
    pub fn from_revision(
        workspace: &Path,
        revision: &str,
        trusts_index: bool,
    ) -> Result<Self, BaseError> {
        let store = ObjectStore::open(workspace)?;
        let id = store.resolve_revision(revision)?;
        let (files, submodules) = store.list_files(id)?;
        let source = Source::Commit(Box::new(Checkout::new(store, &files, trusts_index)));
        Ok(Self {
            id: id.to_string(),
            workspace: workspace.into(),
            files: files.into(),
            submodules,
            source,
        })
    }

    /// Scans `directory`, including the ignored files that `filters` match.
    pub fn from_directory(
        workspace: &Path,
        directory: &Path,
        state: &Path,
        filters: &[&dyn IncludeFilter],
    ) -> Result<Self, BaseError> {
        let tree = Tree::scan(directory, state, filters)?;
        let id = tree.compute_digest();
        let to_file = |Entry { path, kind, tracked, sha256, .. }| BaseFile {
            path,
            kind,
            tracked,
            content: ContentId::Sha256(sha256),
        };
        Ok(Self {
            id,
            workspace: workspace.into(),
            files: tree.entries.into_iter().map(to_file).collect(),
            submodules: Vec::new(),
            source: Source::Directory(directory.into()),
        })
    }

    /// Opens the recording `id`, which [`record_base`] returned.
    pub fn from_recording(workspace: &Path, state: &Path, id: &str) -> Result<Self, BaseError> {
        let recording = Recording::load(workspace, state, id).ok_or(BaseError::MissingRecording)?;
        Ok(Self {
            id: id.into(),
            workspace: workspace.into(),
            files: recording.list_files().into(),
            submodules: Vec::new(),
            source: Source::Recording(Box::new(recording)),
        })
    }

    /// A hash that determines every file: an object id, a tree digest or a recording's id.
    pub fn get_id(&self) -> &str {
        &self.id
    }

    pub fn files(&self) -> &[BaseFile] {
        &self.files
    }

    pub fn get_file(&self, path: &Path) -> Option<&BaseFile> {
        let path = path.as_os_str().as_bytes();
        let index = self.files.binary_search_by(|file| (*file.path).cmp(path)).ok()?;
        Some(&self.files[index])
    }

    /// Fails if `is_denied` covers any of the base's storage. Call it before disclosing content.
    pub fn ensure_readable(&self, is_denied: IsDenied) -> Result<(), BaseError> {
        match &self.source {
            Source::Commit(checkout) => checkout.store.ensure_readable(&self.workspace, is_denied),
            Source::Directory(directory) if is_denied(directory) => {
                Err(BaseError::Denied(directory.clone()))
            }
            // A recording contains only what the workspace contained.
            _ => Ok(()),
        }
    }

    /// The content of `file` as a checkout has it, or the target of a symlink.
    pub fn read_file(&self, file: &BaseFile) -> Result<Vec<u8>, BaseError> {
        let content = match (&self.source, &file.content) {
            (Source::Commit(checkout), ContentId::Blob(id)) => {
                return checkout.read_file(file, *id);
            }
            (Source::Directory(root), ContentId::Sha256(sha256)) => {
                read_verified(root, file.path(), file.kind, sha256)
            }
            (Source::Recording(recording), ContentId::Sha256(sha256)) => recording
                .read_file(&file.path)
                .or_else(|| read_verified(&self.workspace, file.path(), file.kind, sha256)),
            _ => None,
        };
        content.ok_or_else(|| BaseError::MissingContent(file.path().into()))
    }

    /// How `entries`, from a scan of the workspace, differ from `files`, from this base. Sorted by
    /// the bytes of the paths. A change of the executable bit is a modification.
    pub fn compare<'a>(
        &self,
        files: impl IntoIterator<Item = &'a BaseFile>,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut add_change = |path: &Path, kind| changes.push(Change { path: path.into(), kind });
        let is_compared =
            |entry: &&Entry| !self.submodules.iter().any(|path| entry.path().starts_with(path));
        let mut entries = entries.into_iter().filter(is_compared).peekable();
        let checkout = match &self.source {
            Source::Commit(checkout) => Some(checkout),
            _ => None,
        };
        for file in files {
            while let Some(added) = entries.next_if(|entry| entry.path < file.path) {
                add_change(added.path(), ChangeKind::Added);
            }
            match entries.next_if(|entry| entry.path == file.path) {
                Some(entry) => {
                    let has_same_kind = file.kind == entry.kind
                        || checkout.is_some_and(|it| it.is_kind_ignored(file.kind, entry.kind));
                    if !has_same_kind || !self.has_same_content(file, entry) {
                        add_change(file.path(), ChangeKind::Modified);
                    }
                }
                None if checkout.is_some_and(|checkout| checkout.is_sparse(&file.path)) => {}
                None => add_change(file.path(), ChangeKind::Removed),
            }
        }
        entries.for_each(|added| add_change(added.path(), ChangeKind::Added));
        changes
    }

    /// Whether `entry` of the workspace has the content of `file`, whatever their kinds.
    pub fn has_same_content(&self, file: &BaseFile, entry: &Entry) -> bool {
        match (&file.content, &self.source) {
            (ContentId::Sha256(sha256), _) => *sha256 == entry.sha256,
            (ContentId::Blob(id), Source::Commit(checkout)) => {
                checkout.has_same_content(file, *id, entry, &self.workspace)
            }
            _ => false,
        }
    }

    /// Scans the workspace, including the base's files that git now ignores and the ignored
    /// matches of `filters`.
    pub fn scan_workspace(
        &self,
        state: &Path,
        filters: &[&dyn IncludeFilter],
    ) -> Result<Tree, TreeError> {
        let paths = self.files.iter().flat_map(|file| file.path().ancestors());
        let paths: &dyn IncludeFilter = &PathSet(paths.collect());
        Tree::scan(&self.workspace, state, &[filters, &[paths]].concat())
    }
}

struct PathSet<'a>(HashSet<&'a Path>);

impl IncludeFilter for PathSet<'_> {
    fn may_contain_matches(&self, directory: &Path) -> bool {
        self.0.contains(directory)
    }

    fn matches(&self, file: &Path) -> bool {
        self.0.contains(file)
    }
}

impl Entry {
    /// The content of this entry under `root`, or a symlink's target, if it is still as scanned.
    pub fn read_content(&self, root: &Path) -> Option<Vec<u8>> {
        read_verified(root, self.path(), self.kind, &self.sha256)
    }
}

/// The digest is from a scan, which follows no symlink, so a match cannot be another file's content.
fn read_verified(root: &Path, path: &Path, kind: EntryKind, sha256: &[u8; 32]) -> Option<Vec<u8>> {
    let path = root.join(path);
    let content = match kind {
        EntryKind::Symlink => {
            fs::read_link(path).map(|it| it.into_os_string().into_encoded_bytes())
        }
        EntryKind::Opaque => Err(io::ErrorKind::InvalidInput.into()),
        _ => crate::git::read_at(rustix::fs::CWD, path.as_os_str().as_bytes(), MAX_FILE_BYTES),
    };
    content.ok().filter(|content| Sha256::digest(content)[..] == *sha256)
}
