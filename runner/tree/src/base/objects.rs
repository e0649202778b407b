//! Git's objects. The workspace can write to them, so each is verified against its id.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::objs::{Kind, TreeRefIter};
use gix::sec::Permission;

use super::{BaseError, BaseFile, ContentId, IsDenied, MAX_FILE_BYTES, reftable};
use crate::entry::EntryKind;
use crate::git::Repository;
use crate::paths::{MAX_DEPTH, as_path};

/// A tree can list one subtree many times, so a few objects can expand without bound.
const MAX_ENTRY_COUNT: usize = 4_000_000;
const MAX_PATH_BYTES: usize = 4096;
const MAX_STORAGE_DEPTH: usize = 24;

/// Whether `revision` is a full object id, or is relative to one.
pub fn starts_with_object_id(revision: &str) -> bool {
    let name = split_revision(revision).0;
    matches!(name.len(), 40 | 64) && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Splits `main~2` into `main` and `~2`.
fn split_revision(revision: &str) -> (&str, &str) {
    revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()))
}

pub(super) struct ObjectStore {
    pub repository: gix::Repository,
    directories: Repository,
    /// The canonical directories that the repository is read from, and their symlinks' targets.
    storage_paths: Vec<PathBuf>,
}

impl ObjectStore {
    pub fn open(workspace: &Path) -> Result<Self, BaseError> {
        let directories = Repository::open(workspace)?.ok_or(BaseError::NoRepository)?;
        let mut storage_paths = Vec::new();
        add_storage(&directories.common_dir, 0, &mut storage_paths)?;
        add_storage(&directories.git_dir, 0, &mut storage_paths)?;
        for (_, path) in directories.list_alternates()? {
            add_storage(&path, 0, &mut storage_paths)?;
        }

        // Includes stay disabled, since the repository's configuration could name any file.
        let mut permissions = gix::open::Permissions::isolated();
        permissions.config.system = true;
        permissions.config.git = true;
        permissions.config.user = true;
        permissions.env.home = Permission::Allow;
        permissions.env.xdg_config_home = Permission::Allow;
        let options = gix::open::Options::isolated().permissions(permissions).open_path_as_is(true);
        // gix's errors quote the configuration, which may be a symlink to a denied file.
        let mut repository = options
            .config_overrides(["core.commitGraph=false"])
            .open(&directories.git_dir)
            .map_err(|_| BaseError::InvalidRepository)?;
        repository.objects.ignore_replacements = true;
        Ok(Self { repository, directories, storage_paths })
    }

    /// The workspace can point an alternate or a symlink at any repository, so storage outside its
    /// own directories and related alternates is denied too.
    pub fn ensure_readable(&self, workspace: &Path, is_denied: IsDenied) -> Result<(), BaseError> {
        let Repository { git_dir, common_dir } = &self.directories;
        let alternates = self.directories.list_alternates()?;
        let related = self.directories.select_related_alternates(workspace, alternates)?;
        let mut roots = vec![workspace, git_dir, common_dir];
        roots.extend(related.iter().map(|(_, path)| path.as_path()));
        let is_foreign = |path: &Path| !roots.iter().any(|root| path.starts_with(root));
        let denied = self.storage_paths.iter().find(|path| is_foreign(path) || is_denied(path));
        denied.map_or(Ok(()), |path| Err(BaseError::Denied(path.clone())))
    }

    /// A full object id never resolves to a ref of that name, even if its hash function differs.
    pub fn resolve_revision(&self, revision: &str) -> Result<ObjectId, BaseError> {
        let (name, suffix) = split_revision(revision);
        let hash = self.repository.object_hash();
        let start = if starts_with_object_id(name) {
            let id = ObjectId::from_hex(name.to_ascii_lowercase().as_bytes()).ok();
            let id = id.filter(|id| id.kind() == hash && self.has_object(*id));
            Some(id.ok_or(BaseError::UnknownRevision)?)
        } else {
            reftable::resolve_ref(&self.directories, name, hash)
        };
        let revision = match start {
            Some(id) if suffix.is_empty() => return Ok(id),
            Some(id) => format!("{id}{suffix}"),
            None => revision.to_owned(),
        };
        let id = self.repository.rev_parse_single(revision.as_str());
        id.map(gix::Id::detach).map_err(|_| BaseError::UnknownRevision)
    }

    pub fn has_object(&self, id: ObjectId) -> bool {
        self.repository.has_object(id).unwrap_or(false)
    }

    pub fn read_object(&self, id: ObjectId) -> Result<(Kind, Vec<u8>), BaseError> {
        let corrupt = || BaseError::CorruptObject(id.to_string());
        let header = self.repository.try_find_header(id).map_err(|_| corrupt())?;
        if header.ok_or_else(|| BaseError::MissingObject(id.to_string()))?.size() > MAX_FILE_BYTES {
            return Err(BaseError::TooLarge("1 GiB for one file"));
        }
        let object = self.repository.find_object(id).map_err(|_| corrupt())?.detach();
        let actual_id = gix::objs::compute_hash(id.kind(), object.kind, &object.data).ok();
        (actual_id == Some(id)).then_some((object.kind, object.data)).ok_or_else(corrupt)
    }

    /// The files and the submodules of the tag, commit or tree `id`.
    pub fn list_files(&self, mut id: ObjectId) -> Result<(Vec<BaseFile>, Vec<PathBuf>), BaseError> {
        // The first line of a tag is `object ID`, and that of a commit is `tree ID`.
        while let (Kind::Tag | Kind::Commit, data) = self.read_object(id)? {
            let target = data.split(|byte| b" \n".contains(byte)).nth(1).unwrap_or_default();
            id =
                ObjectId::from_hex(target).map_err(|_| BaseError::CorruptObject(id.to_string()))?;
        }
        let mut files = Vec::new();
        let mut submodules = Vec::new();
        let mut entry_count = 0;
        let mut pending = vec![(Vec::new(), id, 0)];
        while let Some((directory, id, depth)) = pending.pop() {
            let corrupt = || BaseError::CorruptObject(id.to_string());
            let (Kind::Tree, data) = self.read_object(id)? else {
                return Err(BaseError::UnknownRevision);
            };
            for entry in TreeRefIter::from_bytes(&data, id.kind()) {
                let entry = entry.map_err(|_| corrupt())?;
                let name: &[u8] = entry.filename;
                if matches!(name, b"" | b"." | b".." | b".git") || name.contains(&b'/') {
                    return Err(corrupt());
                }
                let mut path = [&directory[..], name].concat();
                entry_count += 1;
                if entry_count > MAX_ENTRY_COUNT || depth > MAX_DEPTH || path.len() > MAX_PATH_BYTES
                {
                    return Err(BaseError::TooLarge("4,000,000 entries, 200 directories deep"));
                }
                let kind = match entry.mode {
                    mode if mode.is_tree() => {
                        path.push(b'/');
                        pending.push((path, entry.oid.to_owned(), depth + 1));
                        continue;
                    }
                    mode if mode.is_commit() => {
                        submodules.push(as_path(&path).to_owned());
                        continue;
                    }
                    mode if mode.is_link() => EntryKind::Symlink,
                    mode if mode.value() & 0o100 != 0 => EntryKind::Executable,
                    _ => EntryKind::File,
                };
                let content = ContentId::Blob(entry.oid.to_owned());
                files.push(BaseFile { path: path.into(), kind, tracked: true, content });
            }
        }
        files.sort_by(|left, right| left.path.cmp(&right.path));
        Ok((files, submodules))
    }
}

/// Adds `path` and the targets of the symlinks under it to `paths`. Rejects FIFOs and devices,
/// which gix would open and block on.
fn add_storage(path: &Path, depth: usize, paths: &mut Vec<PathBuf>) -> Result<(), BaseError> {
    const UNREAD_DIRECTORIES: [&str; 4] = ["hooks", "lfs", "modules", "worktrees"];
    let Ok(path) = path.canonicalize() else { return Ok(()) };
    let Ok(file_type) = path.metadata().map(|metadata| metadata.file_type()) else { return Ok(()) };
    if paths.contains(&path) || file_type.is_socket() {
        return Ok(());
    }
    if depth > MAX_STORAGE_DEPTH || !file_type.is_dir() && !file_type.is_file() {
        return Err(BaseError::SpecialFile(path));
    }
    let entries = fs::read_dir(&path).into_iter().flatten().flatten();
    paths.push(path);
    for entry in entries {
        let is_unread = depth == 0 && UNREAD_DIRECTORIES.iter().any(|it| entry.file_name() == *it);
        if !is_unread && !entry.file_type().is_ok_and(|file_type| file_type.is_file()) {
            add_storage(&entry.path(), depth + 1, paths)?;
        }
    }
    Ok(())
}
