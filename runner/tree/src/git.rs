//! What the tree needs of a git repository, read straight from its files.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use data_encoding::HEXLOWER;

use crate::digest::open_regular;
use crate::error::TreeError;
use crate::paths::as_path;
use crate::user_config::read_user_setting;

const MAX_INDEX_BYTES: u64 = 1 << 30;
pub(super) const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_PATH_BYTES: usize = 4096;

/// The directories of a repository. They differ in a linked worktree.
#[derive(Debug)]
pub struct Repository {
    /// Contains `HEAD` and `index`.
    pub git_dir: PathBuf,
    /// Contains `config`, `objects` and `refs`.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository whose work tree starts at `root`, if there is one.
    ///
    /// Whoever writes `root` can point `.git` or `commondir` anywhere. A pointer is an error if it
    /// is dangling, or if it leads to a repository outside `root` that is not that of `root`.
    pub fn open(root: &Path) -> Result<Option<Repository>, TreeError> {
        let Ok(root) = root.canonicalize() else { return Ok(None) };
        let path = root.join(".git");
        let pointer = match path.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() || metadata.is_symlink() || metadata.len() > 0 => {
                read_inside(&root, ".git", MAX_TEXT_BYTES)?
            }
            _ => return Ok(None),
        };
        let create_error = || TreeError::Pointer(path.clone());
        let target = pointer.strip_prefix(b"gitdir:").unwrap_or(b".git");
        let git_dir =
            resolve_path(&root, target).filter(|path| path.is_dir()).ok_or_else(create_error)?;
        let common_dir = read_inside(&git_dir, "commondir", MAX_TEXT_BYTES)?;
        let common_dir = resolve_path(&git_dir, &common_dir).ok_or_else(create_error)?;
        let repository = Repository { git_dir, common_dir };
        let is_inside =
            repository.git_dir.starts_with(&root) && repository.common_dir.starts_with(&root);
        if is_inside || repository.has_work_tree(&root)? {
            return Ok(Some(repository));
        }
        Err(create_error())
    }

    pub(super) fn read_object_format(&self) -> Result<gix::hash::Kind, TreeError> {
        let config = read_inside(&self.common_dir, "config", MAX_TEXT_BYTES)?;
        Ok(match get_config_value(&config, "extensions", "objectformat") {
            Some(b"sha256") => gix::hash::Kind::Sha256,
            _ => gix::hash::Kind::Sha1,
        })
    }

    /// Calls `visit` with the path and the stat data of each index entry.
    pub(super) fn visit_index(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<(), TreeError> {
        let hash_bytes = self.read_object_format()?.len_in_bytes();
        let mut visit_file = |file: &str| {
            let bytes = read_inside(&self.git_dir, file, MAX_INDEX_BYTES)?;
            if bytes.is_empty() {
                return Ok(None);
            }
            parse_index(&bytes, hash_bytes, &mut visit)
                .ok_or_else(|| TreeError::Index(self.git_dir.join(file)))
        };
        // A path that a split index has dropped counts as tracked until git merges the two.
        if let Some(shared) = visit_file("index")? {
            visit_file(&format!("sharedindex.{shared}"))?;
        }
        Ok(())
    }

    /// The paths in the index, sorted, each after `prefix`.
    pub fn read_tracked_paths(&self, prefix: &[u8]) -> Result<Paths, TreeError> {
        let mut paths = Paths::default();
        self.visit_index(|path, _| {
            let start = paths.bytes.len();
            paths.bytes.extend_from_slice(prefix);
            paths.bytes.extend_from_slice(path);
            paths.spans.push(start..paths.bytes.len());
        })?;
        let bytes = &paths.bytes;
        paths.spans.sort_by_key(|span| &bytes[span.clone()]);
        Ok(paths)
    }

    /// The ignore rules from outside the work tree, weakest first.
    pub(super) fn read_excludes(&self, root: &Path) -> Result<Vec<u8>, TreeError> {
        let home = env::home_dir().unwrap_or_default();
        let user_directory = env::var_os("XDG_CONFIG_HOME")
            .filter(|directory| !directory.is_empty())
            .map_or_else(|| home.join(".config"), PathBuf::from)
            .join("git");
        let resolve_setting = |path: &[u8]| match path.strip_prefix(b"~/") {
            Some(path) => home.join(as_path(path)),
            None => root.join(as_path(path)),
        };
        let excludes_file = read_user_setting(&self.git_dir, "core.excludesFile")
            .map_or_else(|| user_directory.join("ignore"), |path| resolve_setting(&path));
        // The workspace controls this setting, and the ignored names would reveal the file's lines.
        let config = read_inside(&self.common_dir, "config", MAX_TEXT_BYTES)?;
        let configured = get_config_value(&config, "core", "excludesfile").map(resolve_setting);
        let user = match configured.filter(|path| *path != excludes_file) {
            Some(path) => read_inside(root, path, MAX_TEXT_BYTES)?,
            None => read_regular_file(&excludes_file, MAX_TEXT_BYTES)?,
        };
        let local = read_inside(&self.common_dir, "info/exclude", MAX_TEXT_BYTES)?;
        Ok([user, local].join(&b'\n'))
    }
}

/// The canonical form of `path`, which one of git's files gives relative to `base`.
pub(super) fn resolve_path(base: &Path, path: &[u8]) -> Option<PathBuf> {
    base.join(as_path(path.trim_ascii())).canonicalize().ok()
}

/// Whether the index of the nearest repository lists the canonical `path`.
pub fn is_tracked(path: &Path) -> Result<bool, TreeError> {
    for root in path.ancestors().skip(1) {
        if let Some(repository) = Repository::open(root)? {
            let relative_path = path.strip_prefix(root).unwrap_or(path).as_os_str().as_bytes();
            return Ok(repository.read_tracked_paths(b"")?.list().contains(&relative_path));
        }
    }
    Ok(false)
}

/// As [`read`], but a `path` that resolves outside `directory` counts as absent.
pub(super) fn read_inside(
    directory: &Path,
    path: impl AsRef<Path>,
    limit: u64,
) -> Result<Vec<u8>, TreeError> {
    match (directory.join(path).canonicalize(), directory.canonicalize()) {
        (Ok(path), Ok(directory)) if path.starts_with(&directory) && path.is_file() => {
            read_at(rustix::fs::CWD, path.as_os_str().as_bytes(), limit)
                .map_err(|source| TreeError::Read { path, source })
        }
        _ => Ok(Vec::new()),
    }
}

/// The bytes of a regular file, or none where it is absent, forbidden or of another kind.
pub fn read_regular_file(path: &Path, limit: u64) -> Result<Vec<u8>, TreeError> {
    let read = || {
        if !path.is_file() {
            return Ok(Vec::new());
        }
        read_at(rustix::fs::CWD, fs::canonicalize(path)?.as_os_str().as_bytes(), limit)
    };
    read().map_err(|source| TreeError::Read { path: path.to_owned(), source })
}

/// [`read`], of a name in an open directory, and through no link.
pub(super) fn read_at(
    directory: std::os::fd::BorrowedFd,
    name: &[u8],
    limit: u64,
) -> io::Result<Vec<u8>> {
    use io::ErrorKind::{NotFound, PermissionDenied};
    let file = match open_regular(directory, name) {
        Ok(Some(file)) => file,
        Err(error) if !matches!(error.kind(), NotFound | PermissionDenied) => return Err(error),
        _ => return Ok(Vec::new()),
    };
    // A workspace link can point to a pseudo-file in `/proc`, which has size 0 and must not be
    // read.
    if file.metadata()?.len() == 0 {
        return Ok(Vec::new());
    }
    donegate_fs::read_bounded(file, limit)
}

/// The last value of `section.key` in one configuration file. Includes are not followed.
pub(super) fn get_config_value<'a>(config: &'a [u8], section: &str, key: &str) -> Option<&'a [u8]> {
    let is = |text: &[u8], name: &str| text.trim_ascii().eq_ignore_ascii_case(name.as_bytes());
    let mut inside = false;
    let mut found = None;
    for line in config.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii) {
        if let Some(header) = line.strip_prefix(b"[") {
            inside =
                header.split(|&byte| byte == b']').next().is_some_and(|name| is(name, section));
        } else if inside
            && let Some(at) = memchr::memchr(b'=', line)
            && is(&line[..at], key)
        {
            let value = line[at + 1..].trim_ascii();
            found = match value.strip_prefix(b"\"") {
                Some(quoted) => quoted.split(|&byte| byte == b'"').next(),
                None => value.split(|byte| b"#;".contains(byte)).next().map(<[u8]>::trim_ascii),
            };
        }
    }
    found
}

/// Many paths in one allocation.
#[derive(Default)]
pub struct Paths {
    bytes: Vec<u8>,
    spans: Vec<std::ops::Range<usize>>,
}

impl Paths {
    pub fn list(&self) -> Vec<&[u8]> {
        self.spans.iter().map(|span| &self.bytes[span.clone()]).collect()
    }
}

/// Passes an index's entries to `visit`, and gives the name of the shared index if it is split.
/// The layout is that of gitformat-index(5).
fn parse_index(
    mut rest: &[u8],
    hash_bytes: usize,
    visit: &mut impl FnMut(&[u8], &[u8]),
) -> Option<Option<String>> {
    const STAT_BYTES: usize = 40;
    const EXTENDED: u8 = 0x40;
    let number = |rest: &mut &[u8]| Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?));
    rest = rest.strip_prefix(b"DIRC")?;
    let version = number(&mut rest).filter(|version| (2..=4).contains(version))?;
    let mut path = Vec::new();
    let mut total_bytes = 0;
    for _ in 0..number(&mut rest)? {
        let start = rest.len();
        let header = rest.split_off(..STAT_BYTES + hash_bytes + 2)?;
        if header[STAT_BYTES + hash_bytes] & EXTENDED != 0 {
            rest.split_off(..2)?;
        }
        let shared =
            if version == 4 { path.len().checked_sub(read_varint(&mut rest)?)? } else { 0 };
        path.truncate(shared);
        path.extend_from_slice(rest.split_off(..memchr::memchr(0, rest)?)?);
        let padding = if version == 4 { 1 } else { 8 - (start - rest.len()) % 8 };
        rest.split_off(..padding)?;
        total_bytes += path.len() as u64;
        // Version 4 compresses path prefixes, so a small file could expand to gigabytes.
        if path.len() > MAX_PATH_BYTES || total_bytes > MAX_INDEX_BYTES {
            return None;
        }
        visit(&path, &header[..STAT_BYTES]);
    }
    while rest.len() > hash_bytes {
        let signature = rest.split_off(..4)?;
        let size = number(&mut rest)? as usize;
        let extension = rest.split_off(..size)?;
        if signature == b"link" {
            return Some(Some(HEXLOWER.encode(extension.get(..hash_bytes)?)));
        }
    }
    Some(None)
}

/// Git's offset encoding: seven bits a byte, most significant first, plus one for each further
/// byte.
pub(super) fn read_varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
