//! Applies a unified diff to a directory in memory, as `git apply` would on disk.

mod binary;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use diffy::binary::BinaryPatch;
use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchKind, PatchSet};
use rustix::fs::Access;

use crate::base::{IsDenied, quote_path};
use crate::entry::EntryKind;
use crate::git::read_regular_file;

/// The total size of the files that a patch reads and writes.
const MAX_TOTAL_BYTES: usize = 256 << 20;
const MAX_FILE_COUNT: usize = 10_000;
const MAX_LINE_COUNT: usize = 4_000_000;
/// Searching for a hunk can compare each of its lines with each line of the file.
const MAX_LINE_COMPARISONS: usize = 4_000_000_000;
const MAX_PATH_BYTES: usize = 1024;

/// A file as a patch leaves it. A symlink's content is its target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatchedFile {
    pub kind: EntryKind,
    pub content: Arc<[u8]>,
}

/// Each path that a patch changes, with `None` for one that it removes.
pub type PatchedFiles = BTreeMap<PathBuf, Option<PatchedFile>>;

/// Why a patch does not apply.
#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    /// The patch is malformed, exceeds a limit, or is for other content.
    #[error("{0}")]
    Rejected(String),
    #[error("cannot read {} in the base: {source}; correct its permissions", quote_path(.path))]
    UnreadableBase { path: PathBuf, source: std::io::Error },
}

fn create_error(path: &Path, reason: impl std::fmt::Display) -> PatchError {
    PatchError::Rejected(format!("{}: {reason}", quote_path(path)))
}

/// Applies `text` to the files under `root`, and writes nothing. Returns the changed paths as they
/// are before and after it. Blank text changes no file.
pub fn apply_patch(
    root: &Path,
    text: &[u8],
    is_denied: IsDenied,
) -> Result<(PatchedFiles, PatchedFiles), PatchError> {
    if text.trim_ascii().is_empty() {
        return Ok(Default::default());
    }
    let text = normalize_patch(text);
    let list_lines = || text.split(|byte| *byte == b'\n');
    let is_git_format = list_lines().any(|line| line.starts_with(b"diff --git "));
    let options = if is_git_format { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    let mut applier = Applier {
        root,
        is_denied,
        has_prefixes: !lacks_prefixes(root, &text),
        originals: PatchedFiles::new(),
        files: PatchedFiles::new(),
        epoch_names: list_lines().filter_map(find_epoch_name).collect(),
        total_bytes: 0,
        comparison_count: 0,
    };
    for (index, file_patch) in PatchSet::parse_bytes(&text, options).enumerate() {
        if index == MAX_FILE_COUNT {
            return Err(PatchError::Rejected(format!(
                "it exceeds the limit of {MAX_FILE_COUNT} files"
            )));
        }
        applier
            .apply_file(&file_patch.map_err(|error| PatchError::Rejected(error.to_string()))?)?;
    }
    applier.validate_directories()?;
    let Applier { mut originals, mut files, .. } = applier;
    files.retain(|path, file| originals.get(path) != Some(&*file));
    originals.retain(|path, _| files.contains_key(path));
    Ok((originals, files))
}

/// Ends `text` with a newline, which callers often strip; a file that lacks one has a marker line
/// instead. Removes the `-- ` before git's version in `git format-patch`, which diffy can read as a
/// removed line.
fn normalize_patch(text: &[u8]) -> Vec<u8> {
    let mut normalized = Vec::with_capacity(text.len() + 1);
    let mut lines =
        text.strip_suffix(b"\n").unwrap_or(text).split(|byte| *byte == b'\n').peekable();
    while let Some(line) = lines.next() {
        let is_signature = line == b"-- "
            && text.starts_with(b"From ")
            && lines.peek().is_some_and(|next| next.first().is_some_and(u8::is_ascii_digit));
        if !is_signature {
            normalized.extend_from_slice(line);
            normalized.push(b'\n');
        }
    }
    normalized
}

/// Whether a header of `text` has the same name on both sides, as after `git diff --no-prefix`.
fn lacks_prefixes(root: &Path, text: &[u8]) -> bool {
    let list_lines = || text.split(|byte| *byte == b'\n');
    list_lines().zip(list_lines().skip(1)).any(|(line, next)| {
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            let (old, new) = names.split_at(names.len() / 2);
            return new.strip_prefix(b" ") == Some(old) && !starts_with_prefix(root, old);
        }
        let [old, new] = [(line, b"--- "), (next, b"+++ ")]
            .map(|(line, marker)| line.strip_prefix(marker)?.split(|byte| *byte == b'\t').next());
        old == new && old.is_some_and(|name| !starts_with_prefix(root, name))
    })
}

/// Whether `name` starts with an `a/` or `b/` that is no directory of the base.
fn starts_with_prefix(root: &Path, name: &[u8]) -> bool {
    ["a/", "b/"].iter().any(|it| name.starts_with(it.as_bytes()) && !root.join(it).is_dir())
}

/// Applies hunks in which a decoder has replaced the bytes of `old` that are not UTF-8 with U+FFFD.
fn apply_decoded_hunks(old: &[u8], hunks: &diffy::Patch<[u8]>) -> Option<Vec<u8>> {
    let originals: HashMap<_, _> = (old.split(|byte| *byte == b'\n'))
        .filter(|line| str::from_utf8(line).is_err())
        .map(|line| (String::from_utf8_lossy(line).into_owned().into_bytes(), line))
        .collect();
    if originals.is_empty() {
        return None;
    }
    let mut restored = Vec::new();
    for line in hunks.to_bytes().split_inclusive(|byte| *byte == b'\n') {
        let (marker, content) = line.split_at(1);
        match content.strip_suffix(b"\n").and_then(|content| originals.get(content)) {
            Some(original) => restored.extend([marker, original, b"\n"].concat()),
            None => restored.extend(line),
        }
    }
    diffy::apply_bytes(old, &diffy::Patch::from_bytes(&restored).ok()?).ok()
}

/// Whether removing the `None` entries of `files` leaves the directory at `path` empty.
pub fn is_emptied_directory(root: &Path, path: &Path, files: &PatchedFiles) -> bool {
    let is_removed = |entry: std::io::Result<fs::DirEntry>| {
        let Ok(entry) = entry else { return false };
        let path = path.join(entry.file_name());
        match files.get(&path) {
            Some(file) => file.is_none(),
            None => {
                entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && is_emptied_directory(root, &path, files)
            }
        }
    };
    let is_changed = files.range(path.to_owned()..).next().is_some_and(|it| it.0.starts_with(path));
    is_changed && fs::read_dir(root.join(path)).is_ok_and(|mut entries| entries.all(is_removed))
}

/// `diff -N` dates a removed file to the Unix epoch, in the local time zone. Returns the unquoted
/// name of such a file's `+++` line.
fn find_epoch_name(line: &[u8]) -> Option<Vec<u8>> {
    let line = line.strip_prefix(b"+++ ")?;
    let (name, time) = line.split_at(memchr::memchr(b'\t', line)?);
    if !time.starts_with(b"\t1970-01-01") && !time.starts_with(b"\t1969-12-31") {
        return None;
    }
    let header = [&b"--- a\n+++ "[..], name, &b"\n"[..]].concat();
    let patch = diffy::Patch::from_bytes(&header).ok()?;
    patch.modified().map(<[u8]>::to_vec)
}

/// Parses a path of the patch. `has_prefix` removes its `a/` or `b/`.
fn parse_path(name: &[u8], has_prefix: bool) -> Result<PathBuf, PatchError> {
    let prefix_end = memchr::memchr(b'/', name).filter(|_| has_prefix);
    let relative = prefix_end.map_or(name, |index| &name[index + 1..]);
    let is_invalid = |part: &[u8]| {
        matches!(part, b"" | b"." | b"..") || part.eq_ignore_ascii_case(b".git") || part.len() > 255
    };
    let path = Path::new(OsStr::from_bytes(&relative[..relative.len().min(MAX_PATH_BYTES)]));
    if relative.len() > MAX_PATH_BYTES
        || relative.contains(&0)
        || relative.split(|byte| *byte == b'/').any(is_invalid)
    {
        return Err(create_error(path, "the path is too long, leaves the base, or is in `.git`"));
    }
    Ok(path.into())
}

struct Applier<'a> {
    root: &'a Path,
    is_denied: IsDenied<'a>,
    /// Whether the names have a first component such as `a/` or `b/`.
    has_prefixes: bool,
    /// Each path that was read, as the base has it.
    originals: PatchedFiles,
    files: PatchedFiles,
    epoch_names: HashSet<Vec<u8>>,
    total_bytes: usize,
    comparison_count: usize,
}

impl Applier<'_> {
    fn apply_file(&mut self, patch: &FilePatch<[u8]>) -> Result<(), PatchError> {
        let operation = patch.operation();
        let (source, target) = match operation {
            FileOperation::Create(name) => (None, Some(parse_path(name, self.has_prefixes)?)),
            FileOperation::Delete(name) => (Some(parse_path(name, self.has_prefixes)?), None),
            FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => {
                (Some(parse_path(from, false)?), Some(parse_path(to, false)?))
            }
            FileOperation::Modify { original, modified } => {
                let mut path = parse_path(modified, self.has_prefixes)?;
                // `diff -u FILE FILE.new` names the existing file first.
                if self.read_file(&path)?.is_none() {
                    path = parse_path(original, self.has_prefixes)?;
                }
                let hunks = patch.patch().as_text().map_or(&[][..], |text| text.hunks());
                let is_created = matches!(hunks, [hunk] if hunk.old_range().is_empty())
                    && self.read_file(&path)?.is_none();
                // A reproducible build dates every file to the epoch.
                let is_removed = matches!(hunks, [hunk] if hunk.new_range().is_empty())
                    && self.epoch_names.contains(&modified[..]);
                ((!is_created).then(|| path.clone()), (!is_removed).then_some(path))
            }
        };
        let Some(path) = target.as_ref().or(source.as_ref()) else { return Ok(()) };
        let old = match &source {
            Some(source) => {
                // The hunks of a copy are relative to the base, even if its source changes too.
                let read = if operation.is_copy() { Self::read_original } else { Self::read_file };
                Some(read(self, source)?.ok_or_else(|| create_error(source, "no such file"))?)
            }
            None => None,
        };
        if target.is_some() && target != source && self.read_file(path)?.is_some() {
            return Err(create_error(path, "it already exists"));
        }
        let content = match patch.patch() {
            PatchKind::Binary(BinaryPatch::Marker) if target.is_none() => Vec::new(),
            change => self
                .apply_change(old.as_ref().map_or(&[][..], |old| &old.content[..]), change)
                .map_err(|reason| create_error(path, reason))?,
        };
        self.count_bytes(content.len()).map_err(|reason| create_error(path, reason))?;
        if target.is_none() && !content.is_empty() {
            return Err(create_error(path, "the removed file has other content"));
        }
        let kind = match patch.new_mode() {
            Some(FileMode::Regular) => EntryKind::File,
            Some(FileMode::Executable) => EntryKind::Executable,
            Some(FileMode::Symlink) => EntryKind::Symlink,
            Some(FileMode::Gitlink) => return Err(create_error(path, "it is a submodule")),
            None => old.map_or(EntryKind::File, |old| old.kind),
        };
        let is_valid_target =
            (1..=MAX_PATH_BYTES).contains(&content.len()) && !content.contains(&0);
        if target.is_some() && kind == EntryKind::Symlink && !is_valid_target {
            return Err(create_error(path, "the target of the symbolic link is invalid"));
        }
        self.files.extend(source.filter(|_| !operation.is_copy()).map(|source| (source, None)));
        let file = PatchedFile { kind, content: content.into() };
        self.files.extend(target.map(|target| (target, Some(file))));
        Ok(())
    }

    fn apply_change(&mut self, old: &[u8], change: &PatchKind<[u8]>) -> Result<Vec<u8>, String> {
        match change {
            PatchKind::Text(text) if text.hunks().is_empty() => Ok(old.to_vec()),
            PatchKind::Text(text) => {
                let line_count = memchr::memchr_iter(b'\n', old).count();
                let hunk_line_count: usize = text.hunks().iter().map(|it| it.lines().len()).sum();
                self.comparison_count += line_count * hunk_line_count;
                if line_count > MAX_LINE_COUNT || self.comparison_count > MAX_LINE_COMPARISONS {
                    return Err("the file and its hunks have too many lines".into());
                }
                diffy::apply_bytes(old, text).or_else(|error| {
                    self.comparison_count += line_count * hunk_line_count;
                    apply_decoded_hunks(old, text).ok_or_else(|| error.to_string())
                })
            }
            PatchKind::Binary(BinaryPatch::Full { forward, .. }) => {
                binary::apply_block(old, forward, MAX_TOTAL_BYTES - self.total_bytes).ok_or_else(
                    || "the binary data is corrupt, too large, or for other content".into(),
                )
            }
            PatchKind::Binary(BinaryPatch::Marker) => {
                Err("the binary data is missing; create the patch with `git diff --binary`".into())
            }
        }
    }

    fn count_bytes(&mut self, byte_count: usize) -> Result<(), String> {
        self.total_bytes += byte_count;
        if self.total_bytes > MAX_TOTAL_BYTES {
            return Err(format!("the patched files exceed {} MiB", MAX_TOTAL_BYTES >> 20));
        }
        Ok(())
    }

    /// Fails if permissions would make the base's entry at `path` appear empty or absent. It follows
    /// no symlink, so that the result depends on the base alone.
    fn require_readable(&self, path: &Path) -> Result<(), PatchError> {
        let mut current = self.root.to_owned();
        for component in path {
            current.push(component);
            let Ok(metadata) = current.symlink_metadata() else { break };
            let access = match metadata.file_type() {
                kind if kind.is_dir() => Access::READ_OK | Access::EXEC_OK,
                kind if kind.is_file() => Access::READ_OK,
                _ => break,
            };
            if let Err(error) = rustix::fs::access(&current, access) {
                return Err(PatchError::UnreadableBase { path: current, source: error.into() });
            }
        }
        Ok(())
    }

    /// The base's entry at `path`, unless it is behind a symlink.
    fn get_base_metadata(&self, path: &Path) -> Option<fs::Metadata> {
        let get_metadata = |path: &Path| self.root.join(path).symlink_metadata().ok();
        let mut parents = path.ancestors().skip(1);
        get_metadata(path)
            .filter(|_| parents.all(|it| get_metadata(it).is_some_and(|it| it.is_dir())))
    }

    /// The file at `path`, with the changes so far.
    fn read_file(&mut self, path: &Path) -> Result<Option<PatchedFile>, PatchError> {
        match self.files.get(path) {
            Some(file) => Ok(file.clone()),
            None => self.read_original(path),
        }
    }

    fn read_original(&mut self, path: &Path) -> Result<Option<PatchedFile>, PatchError> {
        if !self.originals.contains_key(path) {
            let file = self.load_file(path)?;
            self.originals.insert(path.into(), file);
        }
        Ok(self.originals[path].clone())
    }

    fn load_file(&mut self, path: &Path) -> Result<Option<PatchedFile>, PatchError> {
        let absolute_path = self.root.join(path);
        if (self.is_denied)(&absolute_path) {
            return Err(create_error(path, "checks are denied reading it"));
        }
        self.require_readable(path)?;
        let Some(metadata) = self.get_base_metadata(path).filter(|it| !it.is_dir()) else {
            return Ok(None);
        };
        self.count_bytes(metadata.len() as usize).map_err(|reason| create_error(path, reason))?;
        let (kind, content) = if metadata.is_symlink() {
            let target = fs::read_link(absolute_path);
            let target = target.map_err(|error| create_error(path, error))?;
            (EntryKind::Symlink, target.into_os_string().into_encoded_bytes())
        } else {
            let is_executable = metadata.mode() & 0o100 != 0;
            let kind = if is_executable { EntryKind::Executable } else { EntryKind::File };
            let content = read_regular_file(&absolute_path, MAX_TOTAL_BYTES as u64);
            (kind, content.map_err(|error| create_error(path, error))?)
        };
        Ok(Some(PatchedFile { kind, content: content.into() }))
    }

    /// Fails if a file is under another file or a symlink, or replaces a directory with content.
    fn validate_directories(&self) -> Result<(), PatchError> {
        for path in self.files.iter().filter_map(|(path, file)| file.as_ref().map(|_| path)) {
            let is_file = |parent: &&Path| match self.files.get(*parent) {
                Some(file) => file.is_some(),
                None => self.get_base_metadata(parent).is_some_and(|it| !it.is_dir()),
            };
            if let Some(parent) = path.ancestors().skip(1).find(is_file) {
                return Err(create_error(path, format!("{} is no directory", quote_path(parent))));
            }
            if self.get_base_metadata(path).is_some_and(|it| it.is_dir())
                && !is_emptied_directory(self.root, path, &self.files)
            {
                return Err(create_error(path, "it is a directory"));
            }
        }
        Ok(())
    }
}
