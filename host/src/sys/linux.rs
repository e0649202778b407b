//! Linux calls that confine a process.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::Arc;

use rustix::net::{AddressFamily, SocketType};

use super::check_errno;

/// The kernel's Landlock ABI version; 0 where it has none.
pub fn get_landlock_abi() -> i32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no attributes.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) }.max(0)
        as i32
}

/// Whether the kernel supports seccomp filters.
pub fn has_seccomp() -> bool {
    // SAFETY: the kernel rejects the null program, with `EFAULT` if it supports filters.
    let result =
        unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, 0usize) };
    check_errno(result).is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT))
}

/// Irreversible restrictions on a process and its descendants.
pub struct ProcessRestrictions {
    pub landlock: Option<OwnedFd>,
    /// Empty for no filter.
    pub seccomp: Vec<libc::sock_filter>,
}

impl ProcessRestrictions {
    /// Makes only system calls.
    pub fn enter(&self) -> io::Result<()> {
        rustix::thread::set_no_new_privs(true)?;
        if let Some(ruleset) = &self.landlock {
            // SAFETY: the call takes no pointers.
            check_errno(unsafe {
                libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
            })?;
        }
        if self.seccomp.is_empty() {
            return Ok(());
        }
        let program = libc::sock_fprog {
            len: self.seccomp.len() as u16,
            filter: self.seccomp.as_ptr().cast_mut(),
        };
        // SAFETY: the kernel copies the program, which outlives the call.
        check_errno(unsafe {
            libc::prctl(
                libc::PR_SET_SECCOMP,
                libc::SECCOMP_MODE_FILTER as usize,
                &raw const program,
            )
        })?;
        Ok(())
    }

    /// Confines the command but not its parent, which it then can neither signal nor trace.
    pub fn apply_to(self: &Arc<Self>, command: &mut std::process::Command) {
        let confinement = Arc::clone(self);
        // SAFETY: `enter` neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || confinement.enter()) };
    }
}

/// Adds `MOUNT_ATTR_` flags to the mount at `path`, and to its submounts if `recursive`.
pub fn restrict_mount(path: &Path, attributes: u64, recursive: bool) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let change =
        libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: both pointers outlive the call, and the size is the structure's.
    check_errno(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    })?;
    Ok(())
}

pub fn unshare_mounts() -> io::Result<()> {
    // SAFETY: `unshare` takes no pointers, and this flag leaves descriptors and memory shared.
    check_errno(unsafe { libc::unshare(libc::CLONE_NEWNS) }).map(drop)
}

/// Fails if the process has several threads.
pub fn unshare_users() -> io::Result<()> {
    // SAFETY: `unshare` takes no pointers, and this flag leaves descriptors and memory shared.
    check_errno(unsafe { libc::unshare(libc::CLONE_NEWUSER) }).map(drop)
}

/// Moves into a new network namespace, and brings its loopback up.
pub fn enter_private_network() -> io::Result<()> {
    // SAFETY: `unshare` takes no pointers, and this flag leaves descriptors and memory shared.
    check_errno(unsafe { libc::unshare(libc::CLONE_NEWNET) })?;
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid `ifreq`, and the kernel only reads it.
    let raised = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags =
            (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as i16;
        check_errno(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request))
    };
    match raised {
        // gVisor has no such request, and starts with the loopback up.
        Err(error) if error.raw_os_error() == Some(libc::ENOTTY) => Ok(()),
        raised => raised.map(drop),
    }
}
