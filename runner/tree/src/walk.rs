//! One pass over a workspace, from directory handle to directory handle.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use donegate_fs::{StatSignature, get_unix_nanos};
use rayon::prelude::*;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, fstat, openat, statat};
use rustix::io::Errno;

use crate::digest;
use crate::entry::{DirectoryEntry, Entry, EntryKind, find};
use crate::error::TreeError;
use crate::filter::IncludeFilter;
use crate::git::{self, Repository};
use crate::ignore::Rules;
use crate::paths::{MAX_DEPTH, as_path};
use crate::snapshot::Tree;

/// Below this many files, starting threads costs more than they save.
pub(super) const MIN_PARALLEL_FILES: usize = 500;
const MAX_THREADS: usize = 8;
pub(super) const DIRECTORY_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// The part of the tree that a walk reads.
#[derive(Clone, Copy)]
pub(super) enum Selection<'a> {
    All,
    FilterMatches,
    /// Sorted by their bytes.
    Paths(&'a [&'a [u8]]),
    /// The files with one of `names`, outside nested repositories.
    Names {
        names: &'a [&'a str],
        max_depth: usize,
    },
}

/// Reads the tree, reusing the digests in `known` whose signatures are unchanged.
pub(super) fn walk(
    workspace: &Path,
    state: &Path,
    filters: &[&dyn IncludeFilter],
    known: &[Entry],
    selection: Selection,
) -> Result<Tree, TreeError> {
    let walk = Walk {
        workspace,
        state: state.strip_prefix(workspace).ok().map(|path| path.as_os_str().as_bytes()),
        filters,
        start: get_unix_nanos(),
        selection,
        parallel: !matches!(selection, Selection::Paths(_) | Selection::Names { .. })
            && (known.is_empty() || known.len() >= MIN_PARALLEL_FILES),
    };
    let root = rustix::fs::open(workspace, DIRECTORY_FLAGS, Mode::empty())
        .map_err(|errno| walk.wrap_error(b"", errno))?;
    let ignored = matches!(selection, Selection::FilterMatches);
    let scope = Scope { path: b"", depth: 0, rules: None, ignored, tracked: &[], known };
    let mut chunks = Vec::new();
    if walk.parallel {
        run_in_pool(|| walk.scan_directory(root, scope, &mut chunks))
            .map_err(|error| walk.wrap_error(b"", error))??;
    } else {
        walk.scan_directory(root, scope, &mut chunks)?;
    }
    let mut tree = Tree::default();
    tree.entries.reserve(known.len());
    for chunk in chunks {
        match chunk {
            WalkChunk::Files(files) => tree.entries.extend(files),
            WalkChunk::Directory(directory) => tree.directories.push(directory),
        }
    }
    Ok(tree)
}

/// Runs `work` in a pool of its own, which leaves no thread behind in a process that goes on to
/// build a jail.
pub(super) fn run_in_pool<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    let threads = std::thread::available_parallelism().map_or(1, |n| n.get().min(MAX_THREADS));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(16 << 20);
    pool.build_scoped(rayon::ThreadBuilder::run, |pool| pool.install(work))
        .map_err(io::Error::other)
}

struct Walk<'a> {
    workspace: &'a Path,
    /// The state directory's relative path, if it is in the workspace.
    state: Option<&'a [u8]>,
    filters: &'a [&'a dyn IncludeFilter],
    selection: Selection<'a>,
    start: u64,
    parallel: bool,
}

/// The context for scanning one directory.
#[derive(Clone, Copy)]
struct Scope<'a> {
    /// Empty, or ending in a slash.
    path: &'a [u8],
    depth: usize,
    rules: Option<&'a Rules<'a>>,
    ignored: bool,
    tracked: &'a [&'a [u8]],
    known: &'a [Entry],
}

/// A piece of the tree. Pieces come in the tree's order, so that nothing is sorted or copied twice.
enum WalkChunk {
    Files(Vec<Entry>),
    Directory(DirectoryEntry),
}

/// One name in a directory, as a path from the workspace. A directory's ends in a slash.
struct Child {
    path: Box<[u8]>,
    is_directory: bool,
    is_special: bool,
    tracked: bool,
    ignored: bool,
}

impl Child {
    fn bare_path(&self) -> &[u8] {
        &self.path[..self.path.len() - usize::from(self.is_directory)]
    }
}

impl Walk<'_> {
    fn scan_directory(
        &self,
        fd: OwnedFd,
        scope: Scope,
        chunks: &mut Vec<WalkChunk>,
    ) -> Result<(), TreeError> {
        if scope.depth > MAX_DEPTH {
            return Err(TreeError::TooDeep(self.workspace.join(as_path(scope.path))));
        }
        let failed = |errno| self.wrap_error(scope.path, errno);
        let signature = StatSignature::from_stat(&fstat(&fd).map_err(failed)?);
        let mut dir = Dir::new(fd).map_err(failed)?;
        let mut children = list_children(&mut dir, scope.path).map_err(failed)?;
        let fd = dir.fd().map_err(failed)?;
        let has = |name: &[u8]| children.iter().any(|c| &c.bare_path()[scope.path.len()..] == name);

        if matches!(self.selection, Selection::Names { .. }) && scope.depth > 0 && has(b".git") {
            return Ok(());
        }

        // A submodule or a nested clone has its own index and rules.
        let (index, tracked, excludes, rules);
        let mut scope = scope;
        if has(b".git")
            && !scope.ignored
            && let root = self.workspace.join(as_path(scope.path))
            && let Some(repository) = match Repository::open(&root) {
                // As in git, a nested directory with an invalid pointer is an ordinary directory.
                Err(TreeError::Pointer(_)) if !scope.path.is_empty() => None,
                result => result?,
            }
        {
            index = repository.read_tracked_paths(scope.path)?;
            tracked = merge_sorted(index.list(), scope.tracked);
            excludes = Rules::new(&repository.read_excludes(&root)?, scope.path, None);
            scope.tracked = &tracked;
            scope.rules = Some(&excludes);
        }
        if !scope.ignored && has(b".gitignore") {
            let text = git::read_at(fd, b".gitignore", git::MAX_TEXT_BYTES)
                .map_err(|error| self.wrap_error(&[scope.path, b".gitignore"].concat(), error))?;
            rules = Rules::new(&text, scope.path, scope.rules);
            scope.rules = Some(&rules);
        }

        if let Selection::Paths(paths) = self.selection {
            children.retain(|child| !slice_under(paths, &child.path, |path| path).is_empty());
        }
        if let Selection::Names { names, max_depth } = self.selection {
            children.retain(|child| {
                let name = &child.path[scope.path.len()..];
                (child.is_directory && scope.depth < max_depth)
                    || names.iter().any(|expected| expected.as_bytes() == name)
            });
        }
        let mut ignored_hash = DefaultHasher::new();
        children.retain_mut(|child| {
            let belongs = self.classify(child, &scope);
            if !belongs && !scope.ignored {
                let name = &child.bare_path()[scope.path.len()..];
                let signature = lstat(fd, name).ok().map(|stat| StatSignature::from_stat(&stat));
                // Changes inside an ignored subdirectory do not affect this directory's ctime.
                (name, signature.map(|signature| signature.inode)).hash(&mut ignored_hash);
                signature.filter(|_| !child.is_directory).hash(&mut ignored_hash);
            }
            belongs
        });
        chunks.push(WalkChunk::Directory(DirectoryEntry {
            path: scope.path.into(),
            signature,
            is_signature_reliable: signature.is_settled(self.start),
            ignored: (!scope.ignored).then(|| ignored_hash.finish()),
        }));

        let runs = children.chunk_by_mut(|a, b| !a.is_directory && !b.is_directory);
        let runs = runs.flat_map(|run| run.chunks_mut(MIN_PARALLEL_FILES));
        if !self.parallel {
            return runs
                .into_iter()
                .try_for_each(|run| self.scan_children(fd, run, &scope, chunks));
        }
        let read = runs.collect::<Vec<_>>().into_par_iter().map(|run| {
            let mut chunks = Vec::new();
            self.scan_children(fd, run, &scope, &mut chunks).map(|()| chunks)
        });
        chunks.extend(read.collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
        Ok(())
    }

    /// Sets `tracked` and `ignored`, and returns whether `child` belongs to the tree.
    fn classify(&self, child: &mut Child, scope: &Scope) -> bool {
        let path = &child.path[..child.path.len() - usize::from(child.is_directory)];
        if &path[scope.path.len()..] == b".git" || Some(path) == self.state {
            return false;
        }
        let listed = scope.tracked.binary_search(&path).is_ok();
        // The index lists a directory only as a submodule.
        child.ignored = !listed
            && (scope.ignored
                || child.is_special
                || scope.rules.is_some_and(|rules| rules.is_ignored(path, child.is_directory)));
        child.tracked = listed
            || child.is_directory
                && !slice_under(scope.tracked, &child.path, |path| path).is_empty();
        let is_included = |filter: &&dyn IncludeFilter| {
            if child.is_directory {
                filter.may_contain_matches(as_path(path))
            } else {
                filter.matches(as_path(path))
            }
        };
        child.tracked || !child.ignored || self.filters.iter().any(is_included)
    }

    /// Reads one directory, or some neighbouring files.
    fn scan_children(
        &self,
        fd: BorrowedFd,
        run: &mut [Child],
        scope: &Scope,
        chunks: &mut Vec<WalkChunk>,
    ) -> Result<(), TreeError> {
        if let [child] = run
            && child.is_directory
        {
            let name = &child.bare_path()[scope.path.len()..];
            match openat(fd, name, DIRECTORY_FLAGS | OFlags::NOFOLLOW, Mode::empty()) {
                Ok(inner) => {
                    let scope = Scope {
                        path: &child.path,
                        depth: scope.depth + 1,
                        rules: scope.rules,
                        ignored: child.ignored,
                        tracked: slice_under(scope.tracked, &child.path, |path| path),
                        known: slice_under(scope.known, &child.path, |entry| &entry.path),
                    };
                    return self.scan_directory(inner, scope, chunks);
                }
                // An unreadable or replaced directory becomes one opaque entry.
                Err(Errno::ACCESS | Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
                Err(errno) => return Err(self.wrap_error(&child.path, errno)),
            }
        }
        let mut files = Vec::with_capacity(run.len());
        for child in run {
            match self.scan_file(fd, child, scope) {
                Ok(entry) => files.push(entry),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(self.wrap_error(&child.path, error)),
            }
        }
        chunks.push(WalkChunk::Files(files));
        Ok(())
    }

    fn scan_file(&self, fd: BorrowedFd, child: &mut Child, scope: &Scope) -> io::Result<Entry> {
        let name = &child.bare_path()[scope.path.len()..];
        let stat = lstat(fd, name)?;
        let signature = StatSignature::from_stat(&stat);
        let (kind, sha256, is_signature_reliable) = match find(scope.known, &child.path) {
            Some(known) if known.is_signature_reliable && known.signature == signature => {
                (known.kind, known.sha256, true)
            }
            _ => {
                let (kind, sha256) = digest::hash_entry(fd, name, &stat)?;
                (kind, sha256, kind != EntryKind::Opaque && signature.is_settled(self.start))
            }
        };
        let path = std::mem::take(&mut child.path);
        Ok(Entry { path, kind, sha256, tracked: child.tracked, signature, is_signature_reliable })
    }

    fn wrap_error(&self, path: &[u8], source: impl Into<io::Error>) -> TreeError {
        TreeError::Read { path: self.workspace.join(as_path(path)), source: source.into() }
    }
}

/// The names in a directory, in the order of the paths under them.
fn list_children(dir: &mut Dir, directory: &[u8]) -> Result<Vec<Child>, Errno> {
    let mut children = Vec::new();
    while let Some(entry) = dir.read() {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if name == b"." || name == b".." {
            continue;
        }
        let kind = match entry.file_type() {
            FileType::Unknown => lstat(dir.fd()?, name)
                .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
            kind => kind,
        };
        let slash: &[u8] = if kind.is_dir() { b"/" } else { b"" };
        children.push(Child {
            path: [directory, name, slash].concat().into(),
            is_directory: kind.is_dir(),
            is_special: !(kind.is_dir() || kind.is_file() || kind.is_symlink()),
            tracked: false,
            ignored: false,
        });
    }
    children.sort_unstable_by(|a, b| a.path[directory.len()..].cmp(&b.path[directory.len()..]));
    Ok(children)
}

pub(super) fn lstat(directory: BorrowedFd, name: &[u8]) -> Result<Stat, Errno> {
    statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)
}

/// The items of `sorted` that are under `directory`.
fn slice_under<'a, T>(sorted: &'a [T], directory: &[u8], path: impl Fn(&T) -> &[u8]) -> &'a [T] {
    let rest = &sorted[sorted.partition_point(|item| path(item) < directory)..];
    &rest[..rest.partition_point(|item| path(item).starts_with(directory))]
}

/// An outer repository's files stay tracked when someone runs `git init` among them.
fn merge_sorted<'a>(mut inner: Vec<&'a [u8]>, outer: &[&'a [u8]]) -> Vec<&'a [u8]> {
    if !outer.is_empty() {
        inner.extend(outer);
        inner.sort();
    }
    inner
}
