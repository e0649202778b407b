//! Opens the files that a Landlock rule cannot describe: the check's own processes in `/proc`, its
//! own pseudo-terminals, and a private `/dev/shm`. Every other call continues under Landlock.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use donegate_fs::is_under_any;
#[cfg(target_arch = "x86_64")]
use libc::AT_FDCWD;
use libc::c_long;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::caller::{Caller, PATH_FLAGS, get_own_link, is_descendant, read_status_field};
use super::restriction::{Restriction, Restrictions};
use super::{BrokerPolicy, report_success};
use crate::jail::platform::landlock::SYS_DIRECTORIES;
use crate::jail::platform::notify::Response;
use crate::layout::Access;
use crate::layout::system::is_private_mode;

const SHARED_MEMORY: &str = "/dev/shm";
const TEMPORARY_DIRECTORIES: [&str; 3] = ["/tmp", "/var/tmp", SHARED_MEMORY];
const WRITE_FLAGS: OFlags =
    OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::CREATE).union(OFlags::TRUNC);

#[rustfmt::skip]
pub const CALLS: &[c_long] = {
    use libc::*;
    &[
        SYS_openat, SYS_openat2, SYS_linkat, SYS_unlinkat, SYS_mkdirat,
        #[cfg(target_arch = "x86_64")] SYS_open,
        #[cfg(target_arch = "x86_64")] SYS_creat,
        #[cfg(target_arch = "x86_64")] SYS_link,
        #[cfg(target_arch = "x86_64")] SYS_unlink,
        #[cfg(target_arch = "x86_64")] SYS_mkdir,
    ]
};

enum Operation {
    Open(OFlags),
    Link { new_path: PathBuf },
    Unlink,
    CreateDirectory,
}

#[derive(Default)]
pub struct FileBroker {
    /// An `O_PATH` descriptor for each pseudo-terminal that the check created, by its path. It does
    /// not lead to a later terminal with the same path.
    terminals: HashMap<PathBuf, OwnedFd>,
}

impl FileBroker {
    /// Handles one of [`CALLS`].
    pub fn handle_call(
        &mut self,
        policy: &BrokerPolicy,
        restrictions: &mut Restrictions,
        caller: Caller<'_>,
    ) -> Result<Response> {
        let (path, operation) = match decode_call(caller) {
            Ok(call) => call,
            Err(errno) => {
                if errno == Errno::PERM {
                    restrictions.record(Restriction::InaccessibleProcess);
                }
                return Ok(Response::Continue);
            }
        };
        if policy.layout.get_access(&path) == Some(Access::Write) {
            return Ok(Response::Continue);
        }
        let get_backing_path = |path: &Path| {
            let name = path.file_name().filter(|_| path.parent() == Some(SHARED_MEMORY.as_ref()));
            name.map(|name| policy.shared_memory.join(name))
        };
        let is_write = match (operation, get_backing_path(&path)) {
            (Operation::Open(flags), backing_path) if !flags.contains(OFlags::PATH) => {
                // Jail init leads a session, and must not acquire a controlling terminal.
                let own_flags = flags | OFlags::CLOEXEC | OFlags::NOCTTY;
                let mode = Mode::RUSR | Mode::WUSR;
                let source = if let Some(backing_path) = backing_path {
                    if !is_posix_object(&path, flags) {
                        restrictions.record(Restriction::SharedMemoryFile(path.clone()));
                    }
                    Some(rustix::fs::open(backing_path, own_flags, mode)?)
                } else if flags.contains(OFlags::TMPFILE)
                    && TEMPORARY_DIRECTORIES.map(Path::new).contains(&path.as_path())
                {
                    // `tmpfile` in glibc ignores `TMPDIR`.
                    Some(rustix::fs::open(&policy.shared_memory, own_flags, mode)?)
                } else {
                    self.open_kernel_file(caller, &path, own_flags)?
                };
                if let Some(source) = source {
                    let is_cloexec = flags.contains(OFlags::CLOEXEC);
                    return Ok(Response::Descriptor { source, is_cloexec });
                }
                flags.intersects(WRITE_FLAGS)
            }
            (Operation::Unlink, Some(backing_path)) => {
                return rustix::fs::unlink(backing_path).map(report_success);
            }
            (Operation::Link { new_path }, Some(backing_path)) => {
                let new_path = get_backing_path(&new_path).ok_or(Errno::XDEV)?;
                return rustix::fs::link(backing_path, new_path).map(report_success);
            }
            (Operation::Unlink, None) => path.exists(),
            (Operation::CreateDirectory, _) => !path.exists(),
            _ => false,
        };
        if is_write {
            record_unwritable_path(policy, restrictions, path);
        }
        Ok(Response::Continue)
    }

    /// Whether `file` is one of the check's pseudo-terminals or shared memory objects.
    pub fn is_private_file(&self, policy: &BrokerPolicy, file: &OwnedFd) -> bool {
        let get_id =
            |file| rustix::fs::fstat(file).map(|stat| (stat.st_dev, stat.st_ino, stat.st_nlink));
        std::fs::read_link(get_own_link(file)).is_ok_and(|path| {
            path.parent() == Some(&policy.shared_memory)
                || self
                    .terminals
                    .get(&path)
                    .is_some_and(|terminal| get_id(terminal) == get_id(file))
        })
    }

    /// Returns `None` if Landlock's rules decide.
    fn open_kernel_file(
        &mut self,
        caller: Caller<'_>,
        path: &Path,
        flags: OFlags,
    ) -> Result<Option<OwnedFd>> {
        if path == Path::new("/dev/ptmx") {
            let master = rustix::fs::open(path, flags - OFlags::CREATE, Mode::empty())?;
            let index = crate::sys::broker::get_terminal_index(&master)?;
            let path = PathBuf::from(format!("/dev/pts/{index}"));
            let terminal = rustix::fs::open(&path, PATH_FLAGS, Mode::empty())?;
            // Closing a master unlinks its terminal.
            self.terminals
                .retain(|_, old| rustix::fs::fstat(old).is_ok_and(|old| old.st_nlink > 0));
            self.terminals.insert(path, terminal);
            return Ok(Some(master));
        }
        if let Some(terminal) = self.terminals.get(path) {
            let link = get_own_link(terminal);
            return rustix::fs::open(link, flags - OFlags::NOFOLLOW, Mode::empty()).map(Some);
        }
        if path == Path::new("/etc/mtab") && path.is_symlink() {
            return open_proc_file(caller, Path::new("mounts"), flags);
        }
        if let Ok(relative_path) = path.strip_prefix("/proc") {
            return open_proc_file(caller, relative_path, flags);
        }
        let real_path = path.starts_with("/sys").then(|| path.canonicalize().ok()).flatten();
        let real_path = real_path.filter(|path| is_under_any(path, &SYS_DIRECTORIES));
        Ok(real_path.and_then(|path| open_public_file(&path, flags)))
    }
}

/// Records a write to `path` if only the `namespaces` tier allows it.
pub fn record_unwritable_path(
    policy: &BrokerPolicy,
    restrictions: &mut Restrictions,
    path: PathBuf,
) {
    if matches!(policy.mounted_layout.get_access(&path), Some(Access::Private | Access::Scratch))
        && policy.layout.get_access(&path) != Some(Access::Write)
        // `git status` ignores this refusal, and a command that needs the lock reports it.
        && !path.ends_with("index.lock")
    {
        restrictions.record(Restriction::UnwritablePath(path));
    }
}

/// Whether the call comes from `shm_open` or `sem_open`, whose users need no `stat` or listing.
fn is_posix_object(path: &Path, flags: OFlags) -> bool {
    flags.contains(OFlags::NOFOLLOW)
        || path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"sem."))
}

/// `path` is relative to `/proc`. A link such as `self/fd/0` is left to the kernel.
fn open_proc_file(caller: Caller<'_>, path: &Path, flags: OFlags) -> Result<Option<OwnedFd>> {
    let mut components = path.iter();
    let first = components.next().and_then(OsStr::to_str).unwrap_or_default();
    let rest = components.as_path();
    let get_own_id = || read_status_field(caller.get_thread_id(), "Tgid").ok_or(Errno::SRCH);
    let (process_id, rest) = match first {
        "self" => (get_own_id()?, rest),
        "thread-self" => (caller.get_thread_id(), rest),
        "mounts" | "net" => (caller.get_thread_id(), path),
        _ => match first.parse() {
            Ok(process_id) => (process_id, rest),
            Err(_) => return Ok(open_public_file(&Path::new("/proc").join(path), flags)),
        },
    };
    // Opened before the test, so that the descriptor cannot refer to a later process with this id.
    let directory = rustix::fs::open(format!("/proc/{process_id}"), PATH_FLAGS, Mode::empty())?;
    if first.parse::<i32>().is_ok() && !is_descendant(process_id) {
        // Tools that list processes expect this error for one that has exited.
        return Err(Errno::NOENT);
    }
    // These describe the host's network, not the process.
    if rest.iter().any(|component| component == "net") {
        return Ok(open_public_file(&Path::new(&format!("/proc/{process_id}")).join(rest), flags));
    }
    let resolve_flags = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    Ok(rustix::fs::openat2(directory, rest, flags, Mode::empty(), resolve_flags).ok())
}

/// Opens the canonical `path` for reading, if every user may read it.
fn open_public_file(path: &Path, flags: OFlags) -> Option<OwnedFd> {
    let is_public = |path: &Path| {
        path.metadata().is_ok_and(|metadata| !is_private_mode(metadata.mode(), metadata.is_dir()))
    };
    if flags.intersects(WRITE_FLAGS)
        || path.components().any(|part| part == Component::ParentDir)
        || !path.ancestors().all(is_public)
    {
        return None;
    }
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()
}

/// Returns the call's absolute path, in which no link is resolved.
fn decode_call(caller: Caller<'_>) -> Result<(PathBuf, Operation)> {
    let [first, second, third, fourth, ..] = caller.0.arguments;
    let read_path = |directory: i32, address| {
        let path = caller.read_path(address)?;
        if path.is_absolute() {
            return Ok(path);
        }
        let base = std::fs::read_link(caller.get_descriptor_link(directory));
        base.map(|base| base.join(path)).or(Err(Errno::BADF))
    };
    let read_path_at = || read_path(first as i32, second);
    let open = |flags: u64| Operation::Open(OFlags::from_bits_retain(flags as u32));
    Ok(match caller.0.number {
        libc::SYS_openat => (read_path_at()?, open(third)),
        libc::SYS_openat2 => (read_path_at()?, open(caller.read_words::<1>(third)?[0] as u64)),
        libc::SYS_linkat => {
            (read_path_at()?, Operation::Link { new_path: read_path(third as i32, fourth)? })
        }
        libc::SYS_unlinkat => (read_path_at()?, Operation::Unlink),
        libc::SYS_mkdirat => (read_path_at()?, Operation::CreateDirectory),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => (read_path(AT_FDCWD, first)?, open(second)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_creat => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC;
            (read_path(AT_FDCWD, first)?, Operation::Open(flags))
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_link => {
            let new_path = read_path(AT_FDCWD, second)?;
            (read_path(AT_FDCWD, first)?, Operation::Link { new_path })
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink => (read_path(AT_FDCWD, first)?, Operation::Unlink),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mkdir => (read_path(AT_FDCWD, first)?, Operation::CreateDirectory),
        _ => return Err(Errno::NOSYS),
    })
}
