//! The calls of seccomp user notification. See `seccomp_unotify(2)`.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use super::check_errno;

/// Installs `filter` on the calling thread, which must have `no_new_privs`, and returns its
/// listener. Fails with `EBUSY` under another listener, and with `EINVAL` before Linux 5.19.
pub fn create_listener(filter: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // With the second flag, a signal cannot restart a call that the listener has received.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel copies the program, and returns a descriptor that has no other owner.
    let listener = unsafe {
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        let result = libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program);
        OwnedFd::from_raw_fd(check_errno(result)? as i32)
    };
    // Switches to the listener on the caller's CPU. It fails before Linux 6.6, which is only slower.
    // SAFETY: the argument is an integer.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    Ok(listener)
}

/// Fails with `ENOENT` if a signal withdrew the call.
pub fn receive_notification(listener: BorrowedFd<'_>) -> io::Result<libc::seccomp_notif> {
    // SAFETY: the kernel requires a zeroed structure, and the request number encodes its size.
    unsafe {
        let mut notification: libc::seccomp_notif = std::mem::zeroed();
        let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
        check_errno(libc::ioctl(listener.as_raw_fd(), request, &raw mut notification))?;
        Ok(notification)
    }
}

pub fn send_response(
    listener: BorrowedFd<'_>,
    response: libc::seccomp_notif_resp,
) -> io::Result<()> {
    let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
    // SAFETY: the kernel only reads the structure, whose size the request number encodes.
    check_errno(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const response) })
        .map(drop)
}

/// Copies `source` into the caller, and makes the new descriptor the result of the call `id`.
pub fn send_descriptor(
    listener: BorrowedFd<'_>,
    id: u64,
    source: BorrowedFd<'_>,
    is_cloexec: bool,
) -> io::Result<()> {
    let response = libc::seccomp_notif_addfd {
        id,
        flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
        srcfd: source.as_raw_fd() as u32,
        newfd: 0,
        newfd_flags: if is_cloexec { libc::O_CLOEXEC as u32 } else { 0 },
    };
    let request = libc::SECCOMP_IOCTL_NOTIF_ADDFD;
    // SAFETY: the kernel only reads the structure, whose size the request number encodes.
    check_errno(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const response) })
        .map(drop)
}

pub fn is_notification_pending(listener: BorrowedFd<'_>, id: u64) -> bool {
    let request = libc::SECCOMP_IOCTL_NOTIF_ID_VALID;
    // SAFETY: the kernel only reads the integer.
    unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const id) == 0 }
}

/// Reads at `address` in the memory of `thread_id`. Returns the number of bytes read.
pub fn read_process_memory(thread_id: u32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: the kernel writes only to `buffer`, and validates the remote address.
    let length = unsafe { libc::process_vm_readv(thread_id as i32, &local, 1, &remote, 1, 0) };
    Ok(check_errno(length as i64)? as usize)
}

/// Writes `bytes` at `address` in the memory of `thread_id`, which must be another process.
pub fn write_process_memory(thread_id: u32, address: u64, bytes: &[u8]) -> io::Result<()> {
    let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: the kernel only reads `bytes`, and validates the remote address.
    let length = unsafe { libc::process_vm_writev(thread_id as i32, &local, 1, &remote, 1, 0) };
    check_errno(length as i64).map(drop)
}
