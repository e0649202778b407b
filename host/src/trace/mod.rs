//! Resolves the paths that a check passes to the kernel or the host, and records each component.

mod interpreter;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::read_set::PathUse;

const MAX_PATHS: usize = 500_000;
const MAX_TOTAL_PATH_BYTES: usize = 128 << 20;
const MAX_ADDRESSES: usize = 1024;
/// Linux's limits on the symlinks in one lookup, and on nested interpreters.
pub const MAX_LINKS: usize = 40;
const MAX_INTERPRETERS: usize = 6;
const ROOT_INDEX: usize = 0;

/// What a [`Tracer`] recorded, with paths as the check sees them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Trace {
    pub entries: Vec<TraceEntry>,
    /// The addresses of connections to other than the check's own servers, each with the number of
    /// later calls.
    pub connections: Vec<(SocketAddr, u64)>,
    /// The limit on open files, if a process reached it.
    pub reached_file_limit: Option<u64>,
    pub incomplete_reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TraceEntry {
    pub path: ByteBuf,
    pub uses: PathUse,
    /// `None` if lookups only passed through the path.
    pub later_call_count: Option<u64>,
    pub is_moved_directory: bool,
}

impl Trace {
    pub fn incomplete(reason: impl Into<String>) -> Self {
        Self { incomplete_reason: Some(reason.into()), ..Self::default() }
    }

    pub fn without_listener(error: &io::Error) -> Self {
        Self::incomplete(format!("cannot create a seccomp listener: {error}"))
    }

    pub fn append(&mut self, other: Self) {
        self.incomplete_reason = self.incomplete_reason.take().or(other.incomplete_reason);
        self.reached_file_limit = self.reached_file_limit.or(other.reached_file_limit);
        if self.entries.len() + other.entries.len() > MAX_PATHS {
            self.incomplete_reason = Some(describe_overflow());
            return;
        }
        self.entries.extend(other.entries);
        self.connections.extend(other.connections);
    }
}

fn describe_overflow() -> String {
    format!("it used more than {MAX_PATHS} paths, or {} MiB of them", MAX_TOTAL_PATH_BYTES >> 20)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Depends only on existence, type, permissions and link target.
    LookUp,
    Stat,
    Read,
    Execute,
    /// Modifies the path, and retains some of its content.
    Update,
    /// Modifies the path, and depends on none of its content.
    Overwrite,
    /// Fails if the path exists.
    Create,
    Remove,
}

/// A path argument of a call.
#[derive(Clone, Copy)]
pub struct PathArgument<'a> {
    /// The canonical directory to which `path` is relative.
    pub base: &'a [u8],
    pub path: &'a [u8],
    /// Whether a symlink in the last component is followed.
    pub follow: bool,
    /// The thread that `/proc/self` refers to.
    pub thread_id: u32,
}

impl<'a> PathArgument<'a> {
    /// For an absolute `path` that no system call passed.
    pub fn new(path: &'a [u8], follow: bool) -> Self {
        Self { base: b"/", path, follow, thread_id: 0 }
    }
}

#[derive(Clone, PartialEq, Eq)]
enum FileState {
    Missing,
    Directory,
    Link(Box<[u8]>),
    Regular,
    Special,
}

#[derive(Default)]
struct Node {
    /// Relative to the root, for which it is empty.
    path: Box<[u8]>,
    parent_index: usize,
    children: HashMap<Box<[u8]>, usize>,
    cached_state: Option<FileState>,
    /// The state is never cached, since a write to this path or an ancestor may be in progress.
    is_volatile: bool,
    uses: PathUse,
    last_call_index: Option<u64>,
    is_moved_directory: bool,
}

/// Record a call before it runs, while its path still resolves as it will for the kernel.
pub struct Tracer {
    root: OwnedFd,
    nodes: Vec<Node>,
    total_path_bytes: usize,
    call_count: u64,
    connections: BTreeMap<SocketAddr, u64>,
    bound_ports: BTreeSet<u16>,
    /// Inherited by the check.
    file_limit: u64,
    reached_file_limit: Option<u64>,
    incomplete_reason: Option<String>,
}

impl Tracer {
    /// `root` is the check's root directory.
    pub fn new(root: OwnedFd) -> Self {
        let root_node = Node { cached_state: Some(FileState::Directory), ..Node::default() };
        let mut tracer = Self {
            root,
            nodes: vec![root_node],
            total_path_bytes: 0,
            call_count: 0,
            connections: BTreeMap::new(),
            bound_ports: BTreeSet::new(),
            file_limit: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
            reached_file_limit: None,
            incomplete_reason: None,
        };
        if let Some(proc_index) = tracer.insert_child(ROOT_INDEX, b"proc") {
            tracer.mark_volatile(proc_index);
        }
        tracer
    }

    pub fn mark_incomplete(&mut self, reason: impl Into<String>) {
        self.incomplete_reason.get_or_insert_with(|| reason.into());
    }

    pub fn record_path(&mut self, argument: PathArgument<'_>, operation: Operation) {
        self.call_count += 1;
        let Some((index, state)) = self.resolve_path(argument) else { return };
        self.apply_operation(index, &state, operation);
    }

    /// Also records the interpreters that the kernel loads. A relative one starts at `cwd`.
    pub fn record_program(&mut self, argument: PathArgument<'_>, cwd: &[u8]) {
        self.call_count += 1;
        let mut resolved = self.resolve_path(argument);
        for _ in 0..=MAX_INTERPRETERS {
            let Some((index, state)) = resolved else { return };
            self.apply_operation(index, &state, Operation::Execute);
            if state != FileState::Regular {
                return;
            }
            resolved = match self.read_interpreter(index) {
                Ok(interpreter) => interpreter.and_then(|path| {
                    let path = &path;
                    self.resolve_path(PathArgument { base: cwd, path, follow: true, ..argument })
                }),
                Err(error) => return self.mark_unreadable(index, &error),
            };
        }
    }

    /// Renaming a directory also moves every descendant.
    pub fn record_rename(&mut self, source: PathArgument<'_>, target: PathArgument<'_>) {
        self.call_count += 1;
        let (Some((source_index, source_state)), Some((target_index, target_state))) =
            (self.resolve_path(source), self.resolve_path(target))
        else {
            return;
        };
        if source_state == FileState::Missing {
            return self.apply_operation(source_index, &source_state, Operation::LookUp);
        }
        self.apply_operation(source_index, &source_state, Operation::Update);
        self.apply_operation(target_index, &target_state, Operation::Overwrite);
        if source_state == FileState::Directory {
            self.nodes[source_index].is_moved_directory = true;
            if let Err(error) = self.record_descendants(source_index, target_index) {
                self.mark_unreadable(source_index, &error);
            }
        }
    }

    /// Records whether the highest descriptor number is in use. `is_open` costs a system call, so it
    /// is not called until there have been enough calls to approach the limit.
    pub fn sample_file_limit(&mut self, is_open: impl FnOnce(u64) -> bool) {
        if self.call_count >= self.file_limit / 2 && is_open(self.file_limit.saturating_sub(1)) {
            self.reached_file_limit = Some(self.file_limit);
        }
    }

    pub fn record_connection(&mut self, address: SocketAddr) {
        if self.connections.len() < MAX_ADDRESSES {
            self.connections.insert(address, self.call_count);
        }
    }

    pub fn record_bound_port(&mut self, port: u16) {
        self.bound_ports.insert(port);
    }

    pub fn into_trace(self) -> Trace {
        let entries = self.nodes.into_iter().map(|node| TraceEntry {
            path: [b"/", &*node.path].concat().into(),
            uses: node.uses,
            later_call_count: node.last_call_index.map(|index| self.call_count - index),
            is_moved_directory: node.is_moved_directory,
        });
        let connections = self
            .connections
            .into_iter()
            .filter(|(address, _)| !self.bound_ports.contains(&address.port()))
            .map(|(address, call_index)| (address, self.call_count - call_index));
        Trace {
            entries: entries.collect(),
            connections: connections.collect(),
            reached_file_limit: self.reached_file_limit,
            incomplete_reason: self.incomplete_reason,
        }
    }

    /// Returns `None` if the lookup fails with no last component. It continues below a missing
    /// directory, so that a hint can name the whole path.
    fn resolve_path(&mut self, argument: PathArgument<'_>) -> Option<(usize, FileState)> {
        let mut index = ROOT_INDEX;
        if !argument.path.starts_with(b"/") {
            index = self.insert_descendant(index, argument.base)?;
        }
        let mut link_count = 0;
        index = self.walk_path(index, argument, &mut link_count)?;
        Some((index, self.get_state(index)))
    }

    fn walk_path(
        &mut self,
        start_index: usize,
        argument: PathArgument<'_>,
        link_count: &mut usize,
    ) -> Option<usize> {
        let mut index = if argument.path.starts_with(b"/") { ROOT_INDEX } else { start_index };
        // A trailing slash yields an empty last name, so a symlink before it is followed.
        let mut names = argument.path.split(|byte| *byte == b'/').peekable();
        while let Some(name) = names.next() {
            let parent_index = index;
            index = match name {
                b"" | b"." => continue,
                b".." => {
                    index = self.nodes[index].parent_index;
                    continue;
                }
                b"self" | b"thread-self" if *self.nodes[index].path == *b"proc" => {
                    self.insert_child(index, argument.thread_id.to_string().as_bytes())?
                }
                _ => self.insert_child(index, name)?,
            };
            if (argument.follow || names.peek().is_some())
                && let FileState::Link(target) = self.get_state(index)
            {
                *link_count += 1;
                if *link_count > MAX_LINKS {
                    return None;
                }
                let target = PathArgument { path: &target, follow: true, ..argument };
                index = self.walk_path(parent_index, target, link_count)?;
            }
        }
        Some(index)
    }

    /// `path` must contain no symlink, `.` or `..`.
    fn insert_descendant(&mut self, index: usize, path: &[u8]) -> Option<usize> {
        let mut names = path.split(|byte| *byte == b'/').filter(|name| !name.is_empty());
        names.try_fold(index, |index, name| self.insert_child(index, name))
    }

    fn insert_child(&mut self, parent_index: usize, name: &[u8]) -> Option<usize> {
        let index = self.nodes.len();
        let parent = &mut self.nodes[parent_index];
        if let Some(existing_index) = parent.children.get(name) {
            return Some(*existing_index);
        }
        if index >= MAX_PATHS || self.total_path_bytes > MAX_TOTAL_PATH_BYTES {
            self.mark_incomplete(describe_overflow());
            return None;
        }
        let separator: &[u8] = if parent_index == ROOT_INDEX { b"" } else { b"/" };
        let path: Box<[u8]> = [&parent.path, separator, name].concat().into();
        parent.children.insert(name.into(), index);
        self.total_path_bytes += path.len();
        let node = Node { path, parent_index, is_volatile: parent.is_volatile, ..Node::default() };
        self.nodes.push(node);
        Some(index)
    }

    fn get_state(&mut self, index: usize) -> FileState {
        if let Some(state) = &self.nodes[index].cached_state {
            return state.clone();
        }
        let state = match self.read_state(&self.nodes[index].path) {
            Ok(state) => state,
            // The check's call fails in the same way. `ESRCH` is for an exited process in `/proc`.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::LOOP | Errno::SRCH) => {
                FileState::Missing
            }
            Err(error) => {
                self.mark_unreadable(index, &error.into());
                FileState::Missing
            }
        };
        let node = &mut self.nodes[index];
        node.cached_state = (!node.is_volatile).then(|| state.clone());
        state
    }

    fn read_state(&self, path: &[u8]) -> Result<FileState, Errno> {
        let path = if path.is_empty() { b"." } else { path };
        let stat = fs::statat(&self.root, path, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => FileState::Directory,
            FileType::RegularFile => FileState::Regular,
            FileType::Symlink => {
                FileState::Link(fs::readlinkat(&self.root, path, Vec::new())?.into_bytes().into())
            }
            _ => FileState::Special,
        })
    }

    fn apply_operation(&mut self, index: usize, state: &FileState, operation: Operation) {
        use Operation::{Create, Execute, LookUp, Overwrite, Read, Remove, Stat, Update};
        let is_directory = *state == FileState::Directory;
        let is_missing = *state == FileState::Missing;
        let is_read = matches!(operation, Read | Execute | Update);
        let uses = PathUse {
            metadata: is_read || operation == Stat,
            content: is_read && !is_directory,
            // Only an empty directory can be removed or replaced.
            listing: is_directory && (is_read || matches!(operation, Remove | Overwrite)),
            write: match operation {
                LookUp | Stat | Read | Execute => false,
                Update | Overwrite => true,
                Create => is_missing,
                Remove => !is_missing,
            },
            is_private: false,
        };
        let node = &mut self.nodes[index];
        node.uses.merge(uses);
        node.last_call_index = Some(self.call_count);
        if uses.write {
            self.mark_volatile(index);
        }
    }

    fn mark_volatile(&mut self, index: usize) {
        let mut pending_indexes = vec![index];
        while let Some(index) = pending_indexes.pop() {
            let node = &mut self.nodes[index];
            if !std::mem::replace(&mut node.is_volatile, true) {
                node.cached_state = None;
                pending_indexes.extend(node.children.values());
            }
        }
    }

    fn mark_unreadable(&mut self, index: usize, error: &io::Error) {
        let path = String::from_utf8_lossy(&self.nodes[index].path);
        let reason = format!("cannot inspect /{path}: {error}");
        self.mark_incomplete(reason);
    }

    fn read_interpreter(&self, index: usize) -> io::Result<Option<Vec<u8>>> {
        let path = &*self.nodes[index].path;
        if fs::accessat(&self.root, path, fs::Access::EXEC_OK, AtFlags::empty()).is_err() {
            return Ok(None);
        }
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOFOLLOW;
        interpreter::read_interpreter(&fs::openat(&self.root, path, flags, Mode::empty())?.into())
    }

    fn record_descendants(&mut self, source_index: usize, target_index: usize) -> io::Result<()> {
        let source = donegate_fs::get_proc_fd_path(&self.root)
            .join(Path::new(OsStr::from_bytes(&self.nodes[source_index].path)));
        for entry in donegate_fs::walk_directory(&source) {
            let entry = entry?;
            let path = entry.path().strip_prefix(&source).map_err(io::Error::other)?;
            let state =
                if entry.file_type().is_dir() { FileState::Directory } else { FileState::Regular };
            for (root_index, operation) in
                [(source_index, Operation::Update), (target_index, Operation::Overwrite)]
            {
                let Some(index) = self.insert_descendant(root_index, path.as_os_str().as_bytes())
                else {
                    return Ok(());
                };
                self.apply_operation(index, &state, operation);
            }
        }
        Ok(())
    }
}
