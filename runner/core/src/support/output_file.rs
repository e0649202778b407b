//! Writes every output file: atomically, durably, and through no symbolic link in the workspace.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use donegate_host::Cancel;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, openat};
use rustix::io::Errno;

use super::input_file::{self, MAX_LINK_COUNT};
use super::workspace::{CRITERIA_FILES, Workspace};

/// How much of an existing file is read to identify its kind.
const MAX_HEADER_BYTES: u64 = 64 << 10;
const STREAM_TIMEOUT: Duration = Duration::from_secs(60);
/// Opens a directory that permits search but not listing.
#[cfg(target_os = "linux")]
const SEARCH_ACCESS: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const SEARCH_ACCESS: OFlags = OFlags::RDONLY;

/// What an output file contains, which decides what it may replace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Junit,
    Ctrf,
    Markdown,
    Receipt,
    Module,
    Bundle,
    /// Replaces anything, so that a rollout cannot preserve a forged score.
    Reward,
    /// New criteria, which replace the old ones.
    Criteria,
    /// An edit of the user's criteria or settings.
    Edit,
}

impl FileKind {
    /// Whether a file that starts with `header` is of this kind.
    fn matches_header(self, header: &[u8]) -> bool {
        let contains = |marker: &str| memchr::memmem::find(header, marker.as_bytes()).is_some();
        match self {
            Self::Junit => header.starts_with(b"<") && contains("<testsuite"),
            Self::Ctrf => header.starts_with(b"{") && contains("\"reportFormat\""),
            Self::Markdown => {
                let title = header.split(|&byte| byte == b'\n').next().unwrap_or_default();
                title.starts_with(b"## ") && memchr::memmem::find(title, b" donegate: ").is_some()
            }
            Self::Receipt => {
                header.starts_with(b"{\"payload")
                    || (header.starts_with(b"{") && contains("\"https://in-toto.io/Statement/"))
            }
            Self::Module => header.starts_with(b"\0asm"),
            Self::Bundle => contains("oci-layout\0"),
            Self::Reward | Self::Criteria | Self::Edit => true,
        }
    }
}

/// A path that the user named as an output.
pub struct OutputFile {
    path: PathBuf,
    kind: FileKind,
    /// Canonical directories whose links and special files are untrusted.
    workspaces: Vec<PathBuf>,
    /// The mode of the file that is replaced.
    mode: Cell<Option<Mode>>,
    cancel: Cancel,
    deadline: Option<Instant>,
}

/// The resolved directory entry of an output file.
struct Entry {
    directory: OwnedFd,
    /// The canonical path of `directory`.
    directory_path: PathBuf,
    name: OsString,
    file_type: Option<FileType>,
}

impl OutputFile {
    /// An output at `path`, which distrusts the workspace of the current directory.
    pub fn new(path: &Path, kind: FileKind) -> Self {
        // The home directory is no workspace for an edit: user settings are often linked dotfiles.
        let workspace = Workspace::discover(Path::new("."), kind != FileKind::Edit);
        Self {
            path: path.to_owned(),
            kind,
            workspaces: workspace.into_iter().map(|workspace| workspace.root).collect(),
            mode: Cell::new(None),
            cancel: Cancel::default(),
            deadline: None,
        }
    }

    /// Also distrusts the workspace that contains `directory`.
    pub fn with_workspace(mut self, directory: &Path) -> Self {
        self.workspaces.extend(Workspace::discover(directory, true).map(|found| found.root));
        self
    }

    /// Stops waiting for a pipe or device when `cancel` is set or `timeout` has elapsed from now.
    pub fn set_limits(&mut self, cancel: &Cancel, timeout: Option<Duration>) {
        self.cancel = cancel.clone();
        self.deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    }

    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// Removes an earlier output of the same kind, so that it cannot be mistaken for this run's.
    /// One that git tracks is part of the workspace that checks see, and stays.
    pub fn remove_stale(&self) -> io::Result<()> {
        self.remove_earlier_output(self.kind == FileKind::Reward)
    }

    /// Removes the file, through no symbolic link in the workspace.
    pub fn remove(&self) -> io::Result<()> {
        let entry = self.resolve_entry(false)?;
        Ok(rustix::fs::unlinkat(&entry.directory, &entry.name, AtFlags::empty())?)
    }

    /// Removes an earlier output of the same kind.
    pub fn remove_earlier_output(&self, includes_tracked: bool) -> io::Result<()> {
        let entry = match self.resolve_entry(false) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
            result => result?,
        };
        let is_stale = match entry.file_type {
            None => false,
            Some(FileType::Directory) if self.kind == FileKind::Reward => {
                return fs::remove_dir_all(entry.get_path());
            }
            Some(_) if self.kind == FileKind::Reward => true,
            Some(FileType::RegularFile) => self.kind.matches_header(&entry.read_header()?),
            Some(FileType::Symlink) if self.is_untrusted(&entry.directory_path) => {
                self.ensure_replaceable(&entry).is_ok()
            }
            Some(_) => false,
        };
        let is_tracked = || donegate_tree::is_tracked(&entry.get_path()).unwrap_or(true);
        if is_stale && (includes_tracked || !is_tracked()) {
            self.remember_mode(&entry)?;
            rustix::fs::unlinkat(&entry.directory, &entry.name, AtFlags::empty())?;
        }
        Ok(())
    }

    /// Replaces the file with what `render` writes, or appends that to a pipe or device.
    pub fn write(&self, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let entry = self.resolve_entry(true)?;
        let is_untrusted = self.is_untrusted(&entry.directory_path);
        match entry.file_type {
            Some(FileType::Directory) => return Err(Errno::ISDIR.into()),
            None | Some(FileType::RegularFile) if !entry.is_descriptor() => {}
            Some(FileType::Symlink) if !entry.is_descriptor() => {}
            _ if is_untrusted => {
                return Err(io::Error::other(
                    "it is a special file in the workspace; remove it or choose another path",
                ));
            }
            _ => {
                let mut content = Vec::new();
                render(&mut content)?;
                return self.append_to_stream(entry, content);
            }
        }
        self.ensure_replaceable(&entry)?;
        self.remember_mode(&entry)?;

        let directory = &entry.directory;
        let temporary_name = format!(".donegate-{:016x}.tmp", fastrand::u64(..));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = self.mode.get().unwrap_or(Mode::from_raw_mode(0o666));
        let mut file = File::from(openat(directory, &temporary_name, flags, mode)?);
        let result = render(&mut file).and_then(|()| {
            self.mode.get().map_or(Ok(()), |mode| rustix::fs::fchmod(&file, mode))?;
            file.sync_all()?;
            Ok(rustix::fs::renameat(directory, &temporary_name, directory, &entry.name)?)
        });
        if result.is_err() {
            let _ = rustix::fs::unlinkat(directory, &temporary_name, AtFlags::empty());
        }
        result.and_then(|()| sync_directory(directory))
    }

    fn is_untrusted(&self, directory: &Path) -> bool {
        // `/dev/stdout` must also work where the workspace is `/`.
        directory != "/dev"
            && !directory.starts_with("/proc")
            && self.workspaces.iter().any(|workspace| directory.starts_with(workspace))
    }

    /// Resolves the path one component at a time, so that no concurrent rename can redirect it.
    fn resolve_entry(&self, create_directories: bool) -> io::Result<Entry> {
        let split_path = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
        let flags = SEARCH_ACCESS | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut pending = split_path(&std::path::absolute(&self.path)?);
        let mut directory = openat(CWD, "/", flags, Mode::empty())?;
        let mut directory_path = PathBuf::from("/");
        let mut link_count = 0;
        while let Some(name) = pending.pop() {
            let file_type = match rustix::fs::statat(&directory, &name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => None,
                status => Some(FileType::from_raw_mode(status?.st_mode)),
            };
            let mut entry = Entry { directory, directory_path, name, file_type };
            let is_last = pending.is_empty();
            if file_type == Some(FileType::Symlink) {
                let is_untrusted = self.is_untrusted(&entry.directory_path);
                let is_reward = self.kind == FileKind::Reward;
                let is_replaced = is_reward || (is_untrusted && self.kind != FileKind::Edit);
                if is_last && (is_replaced || entry.is_descriptor()) {
                    return Ok(entry);
                } else if is_untrusted && is_reward {
                    rustix::fs::unlinkat(&entry.directory, &entry.name, AtFlags::empty())?;
                    entry.file_type = None;
                } else if is_untrusted {
                    return Err(io::Error::other(format!(
                        "{} is a symbolic link in the workspace; remove it or use its target's path",
                        entry.get_path().display()
                    )));
                } else if link_count == MAX_LINK_COUNT {
                    return Err(Errno::LOOP.into());
                } else {
                    link_count += 1;
                    let target = rustix::fs::readlinkat(&entry.directory, &entry.name, Vec::new())?;
                    pending.extend(split_path(OsStr::from_bytes(target.as_bytes()).as_ref()));
                    Entry { directory, directory_path, .. } = entry;
                    continue;
                }
            }
            if is_last {
                return Ok(entry);
            }
            if entry.file_type.is_none() && create_directories {
                match rustix::fs::mkdirat(&entry.directory, &entry.name, Mode::from_raw_mode(0o777))
                {
                    Ok(()) | Err(Errno::EXIST) => sync_directory(&entry.directory)?,
                    Err(cause) => return Err(cause.into()),
                }
            }
            directory = openat(&entry.directory, &entry.name, flags, Mode::empty())?;
            directory_path = donegate_fs::normalize(&entry.get_path());
        }
        Err(Errno::ISDIR.into())
    }

    /// Refuses to replace criteria, an input, or a file of another kind that git tracks or owns.
    fn ensure_replaceable(&self, entry: &Entry) -> io::Result<()> {
        if matches!(self.kind, FileKind::Reward | FileKind::Criteria | FileKind::Edit) {
            return Ok(());
        }
        let header = entry.read_header()?;
        let path = entry.get_path();
        let reason = if CRITERIA_FILES.iter().any(|name| entry.name == *name) {
            "that name is reserved for criteria"
        } else if entry.file_type.is_none() || self.kind.matches_header(&header) {
            return Ok(());
        } else if input_file::is_input(&path) {
            "this command reads it as an input"
        } else if is_repository_file(&path) {
            "it is part of a git repository"
        } else if is_criteria(&path, &header) {
            "it contains criteria or configuration"
        } else if donegate_tree::is_tracked(&path).map_err(io::Error::other)? {
            "git tracks it, and it is a file of another kind"
        } else {
            return Ok(());
        };
        Err(io::Error::other(format!("{reason}; choose another path")))
    }

    fn remember_mode(&self, entry: &Entry) -> io::Result<()> {
        if entry.file_type == Some(FileType::RegularFile) && self.kind != FileKind::Reward {
            let status =
                rustix::fs::statat(&entry.directory, &entry.name, AtFlags::SYMLINK_NOFOLLOW)?;
            self.mode.set(Some(Mode::from_raw_mode(status.st_mode & 0o777)));
        }
        Ok(())
    }

    /// Writes on another thread, because both opening and writing a pipe can block indefinitely.
    fn append_to_stream(&self, entry: Entry, content: Vec<u8>) -> io::Result<()> {
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let _ = sender.send(entry.open_stream().and_then(|mut file| file.write_all(&content)));
        })?;
        let latest = Instant::now() + STREAM_TIMEOUT;
        let deadline = self.deadline.map_or(latest, |deadline| deadline.min(latest));
        loop {
            // The first wait also delivers the report of a run that has reached its deadline.
            if let Ok(result) = receiver.recv_timeout(Duration::from_millis(500)) {
                return result;
            }
            if self.cancel.0.load(Ordering::Relaxed) || Instant::now() >= deadline {
                return Err(io::Error::new(ErrorKind::TimedOut, "no process is reading from it"));
            }
        }
    }
}

impl Entry {
    fn get_path(&self) -> PathBuf {
        self.directory_path.join(&self.name)
    }

    /// Whether this names an open file descriptor of this process, as `/dev/stdout` does.
    fn is_descriptor(&self) -> bool {
        self.directory_path.ends_with("fd")
            && fs::canonicalize("/dev/fd").is_ok_and(|path| path == self.directory_path)
    }

    fn open_stream(&self) -> io::Result<File> {
        // A duplicate shares the offset of the stream, so that later output follows this one.
        let descriptor = match self.name.as_bytes() {
            b"1" if self.is_descriptor() => io::stdout().as_fd().try_clone_to_owned()?,
            b"2" if self.is_descriptor() => io::stderr().as_fd().try_clone_to_owned()?,
            _ => {
                let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NOCTTY | OFlags::CLOEXEC;
                openat(&self.directory, &self.name, flags, Mode::empty())?
            }
        };
        Ok(descriptor.into())
    }

    /// The first bytes of a regular file; empty for any other entry.
    fn read_header(&self) -> io::Result<Vec<u8>> {
        let mut header = Vec::new();
        if self.file_type == Some(FileType::RegularFile) {
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = File::from(openat(&self.directory, &self.name, flags, Mode::empty())?);
            file.take(MAX_HEADER_BYTES).read_to_end(&mut header)?;
        }
        Ok(header)
    }
}

/// Whether `path` is a `.git` pointer, or is in a git directory of any name.
fn is_repository_file(path: &Path) -> bool {
    path.ancestors().any(|directory| {
        directory.ends_with(".git")
            || directory.join("HEAD").is_file() && directory.join("objects").is_dir()
    })
}

/// Does not parse the file, so that criteria with a syntax error are preserved too.
fn is_criteria(path: &Path, header: &[u8]) -> bool {
    const CRITERIA_KEYS: &str =
        r#"\[\[check\]\]|"(checks?|include|outputs|protect|assertions|gates|output_schema)" *:"#;
    let extension = path.extension().and_then(OsStr::to_str);
    !header.is_empty()
        && (matches!(extension, Some("toml" | "yaml" | "yml"))
            || regex::bytes::Regex::new(CRITERIA_KEYS).expect("valid regex").is_match(header))
}

fn sync_directory(directory: &OwnedFd) -> io::Result<()> {
    let readable = openat(directory, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    match readable.and_then(rustix::fs::fsync) {
        // A write-only directory cannot be opened, and some file systems cannot sync one.
        Ok(()) | Err(Errno::ACCESS | Errno::INVAL) => Ok(()),
        Err(cause) => Err(cause.into()),
    }
}
