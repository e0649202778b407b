//! Decodes the system calls that take a path or an address, and records them in a [`Tracer`].

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use libc::c_long;

use super::notify::{Call, Handler, Response};
use crate::trace::{Operation, PathArgument, Tracer};

/// The first number that this module does not know, and the end of the range that it intercepts.
const UNKNOWN_CALLS: std::ops::Range<c_long> = 472..512;

/// The indexes of the arguments that make up a path.
#[derive(Clone, Copy)]
struct PathOperand {
    /// `None` for the working directory.
    directory: Option<usize>,
    /// `None` if the call acts on the descriptor itself.
    path: Option<usize>,
    follow: Follow,
}

/// Whether a symlink in the last component is followed.
#[derive(Clone, Copy)]
enum Follow {
    Always,
    Never,
    /// Unless the argument at this index has `AT_SYMLINK_NOFOLLOW`.
    UnlessFlag(usize),
    /// If the argument at this index has `AT_SYMLINK_FOLLOW`.
    IfFlag(usize),
}

#[derive(Clone, Copy)]
enum Signature {
    Path(PathOperand, Operation),
    /// With the index of the flags.
    Open(PathOperand, usize),
    OpenHow,
    Execute(PathOperand),
    Link(PathOperand, PathOperand),
    /// With the index of the flags, if any.
    Rename(PathOperand, PathOperand, Option<usize>),
    Bind,
    Connect,
    Seccomp,
    Unknown,
}

/// Calls that need a capability that no jail retains, such as `mount` and `chroot`, are omitted.
/// The jail's static filter denies `io_uring` and other architectures' calls.
fn get_signature(number: c_long) -> Option<Signature> {
    use Follow::{Always, IfFlag, Never, UnlessFlag};
    use Operation::{Create, LookUp, Remove, Stat, Update};
    use Signature::{Execute, Link, Open, Path, Rename};
    let plain = |path, follow| PathOperand { directory: None, path: Some(path), follow };
    let at = |directory: usize, follow| PathOperand {
        directory: Some(directory),
        path: Some(directory + 1),
        follow,
    };
    let descriptor = PathOperand { directory: Some(0), path: None, follow: Never };
    Some(match number {
        libc::SYS_openat => Open(at(0, Always), 2),
        libc::SYS_openat2 => Signature::OpenHow,
        libc::SYS_newfstatat => Path(at(0, UnlessFlag(3)), Stat),
        libc::SYS_statx => Path(at(0, UnlessFlag(2)), Stat),
        libc::SYS_faccessat => Path(at(0, Always), LookUp),
        libc::SYS_faccessat2 => Path(at(0, UnlessFlag(3)), LookUp),
        libc::SYS_readlinkat => Path(at(0, Never), LookUp),
        libc::SYS_chdir | libc::SYS_statfs => Path(plain(0, Always), LookUp),
        libc::SYS_inotify_add_watch => Path(plain(1, Always), LookUp),
        libc::SYS_name_to_handle_at => Path(at(0, IfFlag(4)), Stat),
        libc::SYS_open_tree => Path(at(0, UnlessFlag(2)), Stat),
        libc::SYS_getxattr | libc::SYS_listxattr => Path(plain(0, Always), Stat),
        libc::SYS_lgetxattr | libc::SYS_llistxattr => Path(plain(0, Never), Stat),
        libc::SYS_execve => Execute(plain(0, Always)),
        libc::SYS_execveat => Execute(at(0, UnlessFlag(4))),
        libc::SYS_mkdirat | libc::SYS_mknodat => Path(at(0, Never), Create),
        libc::SYS_symlinkat => Path(at(1, Never), Create),
        libc::SYS_unlinkat => Path(at(0, Never), Remove),
        libc::SYS_linkat => Link(at(0, IfFlag(4)), at(2, Never)),
        #[cfg(not(target_arch = "riscv64"))]
        libc::SYS_renameat => Rename(at(0, Never), at(2, Never), None),
        libc::SYS_renameat2 => Rename(at(0, Never), at(2, Never), Some(4)),
        libc::SYS_fchmodat => Path(at(0, Always), Update),
        libc::SYS_fchownat => Path(at(0, UnlessFlag(4)), Update),
        libc::SYS_utimensat => Path(at(0, UnlessFlag(3)), Update),
        libc::SYS_truncate | libc::SYS_setxattr | libc::SYS_removexattr => {
            Path(plain(0, Always), Update)
        }
        libc::SYS_lsetxattr | libc::SYS_lremovexattr => Path(plain(0, Never), Update),
        libc::SYS_fchmod | libc::SYS_fchown | libc::SYS_fsetxattr | libc::SYS_fremovexattr => {
            Path(descriptor, Update)
        }
        libc::SYS_bind => Signature::Bind,
        libc::SYS_connect => Signature::Connect,
        libc::SYS_seccomp => Signature::Seccomp,
        // `fchmodat2`
        452 => Path(at(0, UnlessFlag(3)), Update),
        // `setxattrat` and `removexattrat`
        463 | 466 => Path(at(0, UnlessFlag(2)), Update),
        // `getxattrat`, `listxattrat` and `open_tree_attr`
        464 | 465 | 467 => Path(at(0, UnlessFlag(2)), Stat),
        // `file_getattr` and `file_setattr`
        468 => Path(at(0, UnlessFlag(4)), Stat),
        469 => Path(at(0, UnlessFlag(4)), Update),
        _ if UNKNOWN_CALLS.contains(&number) => Signature::Unknown,
        #[cfg(target_arch = "x86_64")]
        0.. => match number {
            libc::SYS_open => Open(plain(0, Always), 1),
            libc::SYS_creat => Path(plain(0, Always), Operation::Overwrite),
            libc::SYS_stat => Path(plain(0, Always), Stat),
            libc::SYS_lstat => Path(plain(0, Never), Stat),
            libc::SYS_access => Path(plain(0, Always), LookUp),
            libc::SYS_readlink => Path(plain(0, Never), LookUp),
            libc::SYS_mkdir | libc::SYS_mknod => Path(plain(0, Never), Create),
            libc::SYS_symlink => Path(plain(1, Never), Create),
            libc::SYS_unlink | libc::SYS_rmdir => Path(plain(0, Never), Remove),
            libc::SYS_link => Link(plain(0, Never), plain(1, Never)),
            libc::SYS_rename => Rename(plain(0, Never), plain(1, Never), None),
            libc::SYS_chmod | libc::SYS_chown | libc::SYS_utime | libc::SYS_utimes => {
                Path(plain(0, Always), Update)
            }
            libc::SYS_lchown => Path(plain(0, Never), Update),
            libc::SYS_futimesat => Path(at(0, Always), Update),
            _ => return None,
        },
        _ => return None,
    })
}

pub fn list_observed_calls() -> Vec<c_long> {
    (0..UNKNOWN_CALLS.end).filter(|number| get_signature(*number).is_some()).collect()
}

impl Handler for Tracer {
    fn list_calls(&self) -> Vec<c_long> {
        list_observed_calls()
    }

    fn handle_call(&mut self, call: &Call) -> Response {
        // With these errors the call fails regardless of any file, or its thread has been killed.
        let is_harmless = |errno| matches!(errno, libc::EFAULT | libc::EBADF | libc::ESRCH);
        if let Some(signature) = get_signature(call.number)
            && let Err(error) = record_call(self, call, signature)
            && !error.raw_os_error().is_some_and(is_harmless)
            && call.is_pending()
        {
            self.mark_incomplete(format!("cannot observe system call {}: {error}", call.number));
        }
        Response::Continue
    }
}

/// A path argument, copied from the calling process.
struct CopiedPath {
    base: Vec<u8>,
    path: Vec<u8>,
    follow: bool,
    thread_id: u32,
}

impl PathOperand {
    /// A null path selects the descriptor, as in `futimens`.
    fn read_path(self, call: &Call) -> io::Result<Vec<u8>> {
        let address = self.path.map(|index| call.arguments[index]).filter(|address| *address != 0);
        address.map_or(Ok(Vec::new()), |address| call.read_path(address))
    }

    fn get_directory(self, call: &Call) -> i32 {
        self.directory.map_or(libc::AT_FDCWD, |index| call.arguments[index] as i32)
    }

    fn complete_path(self, call: &Call, path: Vec<u8>) -> io::Result<CopiedPath> {
        let has_flag = |index: usize, flag: i32| call.arguments[index] as i32 & flag != 0;
        let follow = match self.follow {
            Follow::Always => true,
            Follow::Never => false,
            Follow::UnlessFlag(index) => !has_flag(index, libc::AT_SYMLINK_NOFOLLOW),
            Follow::IfFlag(index) => has_flag(index, libc::AT_SYMLINK_FOLLOW),
        };
        CopiedPath::new(call, self.get_directory(call), path, follow)
    }
}

impl CopiedPath {
    fn new(call: &Call, directory: i32, path: Vec<u8>, follow: bool) -> io::Result<Self> {
        let base =
            if path.starts_with(b"/") { Vec::new() } else { read_descriptor(call, directory)? };
        if path.is_empty() && base.ends_with(b" (deleted)") {
            return Err(rustix::io::Errno::BADF.into());
        }
        Ok(Self { base, path, follow, thread_id: call.thread_id })
    }

    fn as_argument(&self) -> PathArgument<'_> {
        let Self { base, path, follow, thread_id } = self;
        PathArgument { base, path, follow: *follow, thread_id: *thread_id }
    }
}

/// The path of the caller's `descriptor`. Fails with `EBADF` if it is closed, or is not a file.
fn read_descriptor(call: &Call, descriptor: i32) -> io::Result<Vec<u8>> {
    let link = match descriptor {
        libc::AT_FDCWD => format!("/proc/{}/cwd", call.thread_id),
        _ => format!("/proc/{}/fd/{descriptor}", call.thread_id),
    };
    match rustix::fs::readlink(link, Vec::new()) {
        Ok(path) if path.as_bytes().starts_with(b"/") => Ok(path.into_bytes()),
        Err(rustix::io::Errno::NOENT) if !Path::new("/proc/self").exists() => {
            Err(io::Error::other("/proc is not mounted"))
        }
        Ok(_) | Err(rustix::io::Errno::NOENT) => Err(rustix::io::Errno::BADF.into()),
        Err(error) => Err(error.into()),
    }
}

fn record_call(tracer: &mut Tracer, call: &Call, signature: Signature) -> io::Result<()> {
    let read = |operand: PathOperand| operand.complete_path(call, operand.read_path(call)?);
    match signature {
        Signature::Path(operand, operation) => {
            let path = operand.read_path(call)?;
            // `fstat` is frequent, and opening the descriptor has recorded its metadata.
            let is_fstat = operation == Operation::Stat
                && path.is_empty()
                && operand.get_directory(call) != libc::AT_FDCWD;
            if !is_fstat {
                tracer.record_path(operand.complete_path(call, path)?.as_argument(), operation);
            }
        }
        Signature::Open(operand, flags_index) => {
            record_open(tracer, read(operand)?, call.arguments[flags_index] as i32);
        }
        Signature::OpenHow => {
            // The fields of `struct open_how`: flags, mode and resolve.
            let mut fields = [[0; 8]; 3];
            call.read_memory(call.arguments[2], fields.as_flattened_mut())?;
            let [flags, _, resolve] = fields.map(u64::from_ne_bytes);
            if resolve & libc::RESOLVE_IN_ROOT != 0 {
                return Err(io::Error::other("it resolves a path under another root"));
            }
            let operand = PathOperand { directory: Some(0), path: Some(1), follow: Follow::Always };
            record_open(tracer, read(operand)?, flags as i32);
        }
        Signature::Execute(operand) => {
            let cwd = read_descriptor(call, libc::AT_FDCWD)?;
            tracer.record_program(read(operand)?.as_argument(), &cwd);
        }
        Signature::Link(source, target) => {
            tracer.record_path(read(source)?.as_argument(), Operation::Read);
            tracer.record_path(read(target)?.as_argument(), Operation::Create);
        }
        Signature::Rename(source, target, flags_index) => {
            let (source, target) = (read(source)?, read(target)?);
            tracer.record_rename(source.as_argument(), target.as_argument());
            let flags = flags_index.map_or(0, |index| call.arguments[index] as u32);
            if flags & libc::RENAME_EXCHANGE != 0 {
                tracer.record_rename(target.as_argument(), source.as_argument());
            }
        }
        Signature::Bind => record_address(tracer, call, true)?,
        Signature::Connect => record_address(tracer, call, false)?,
        Signature::Seccomp => {
            if call.arguments[1] & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 {
                return Err(io::Error::other("the check requested its own seccomp listener"));
            }
        }
        Signature::Unknown => return Err(io::Error::other("it is newer than this donegate")),
    }
    Ok(())
}

fn record_open(tracer: &mut Tracer, mut path: CopiedPath, flags: i32) {
    let thread_id = path.thread_id;
    tracer.sample_file_limit(|number| {
        Path::new(&format!("/proc/{thread_id}/fd/{number}")).is_symlink()
    });
    let has_flags = |mask: i32| flags & mask == mask;
    let is_read_only = flags & libc::O_ACCMODE == libc::O_RDONLY;
    let operation = if has_flags(libc::O_PATH) || has_flags(libc::O_TMPFILE) {
        Operation::Stat
    } else if has_flags(libc::O_CREAT | libc::O_EXCL) {
        Operation::Create
    } else if has_flags(libc::O_TRUNC) {
        Operation::Overwrite
    } else if is_read_only && !has_flags(libc::O_CREAT) {
        Operation::Read
    } else {
        Operation::Update
    };
    path.follow = !has_flags(libc::O_NOFOLLOW) && operation != Operation::Create;
    tracer.record_path(path.as_argument(), operation);
}

fn record_address(tracer: &mut Tracer, call: &Call, is_bind: bool) -> io::Result<()> {
    let mut bytes = [0; size_of::<libc::sockaddr_storage>()];
    let length = (call.arguments[2] as u32 as usize).min(size_of::<libc::sockaddr_un>());
    call.read_memory(call.arguments[1], &mut bytes[..length])?;
    let ip_address = match u16::from_ne_bytes([bytes[0], bytes[1]]).into() {
        libc::AF_INET => IpAddr::from(std::array::from_fn::<_, 4, _>(|index| bytes[4 + index])),
        libc::AF_INET6 => IpAddr::from(std::array::from_fn::<_, 16, _>(|index| bytes[8 + index])),
        // An abstract address starts with NUL.
        libc::AF_UNIX if bytes[2] != 0 => {
            let path = bytes[2..].iter().copied().take_while(|byte| *byte != 0).collect();
            let path = CopiedPath::new(call, libc::AT_FDCWD, path, !is_bind)?;
            let operation = if is_bind { Operation::Create } else { Operation::Read };
            tracer.record_path(path.as_argument(), operation);
            return Ok(());
        }
        _ => return Ok(()),
    };
    let port = u16::from_be_bytes([bytes[2], bytes[3]]);
    if is_bind {
        tracer.record_bound_port(port);
    } else {
        tracer.record_connection(SocketAddr::new(ip_address.to_canonical(), port));
    }
    Ok(())
}
