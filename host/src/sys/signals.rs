//! The signals that helpers handle.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use super::check_errno;

/// Resets the parent's signal dispositions and mask, which checks would otherwise inherit.
pub fn reset_handlers() {
    const STANDARD_SIGNALS: i32 = 32;
    // SAFETY: the set is initialised before use, and the default action needs no handler.
    unsafe {
        for signal in 1..STANDARD_SIGNALS {
            // A write to a closed socket is an error to handle. `Command` undoes this for children.
            libc::signal(
                signal,
                if signal == libc::SIGPIPE { libc::SIG_IGN } else { libc::SIG_DFL },
            );
        }
        let mut empty_set = std::mem::zeroed();
        libc::sigemptyset(&mut empty_set);
        libc::sigprocmask(libc::SIG_SETMASK, &empty_set, std::ptr::null_mut());
    }
}

/// Exits this process asynchronously when the other end of `pipe` closes. Unlike a
/// parent-death signal, this does not fire when only the parent's thread exits.
pub fn exit_when_closed(pipe: OwnedFd) -> io::Result<()> {
    extern "C" fn exit(_: i32) {
        // SAFETY: `_exit` is safe in a signal handler.
        unsafe { libc::_exit(1) }
    }
    // SAFETY: the handler only exits, and the descriptor is open.
    unsafe {
        libc::signal(libc::SIGIO, exit as *const () as usize);
        check_errno(libc::fcntl(pipe.as_raw_fd(), libc::F_SETOWN, libc::getpid()))?;
        check_errno(libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC))?;
    }
    if super::poll::poll_readable([Some(pipe.as_fd())], Duration::ZERO) == [true] {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    std::mem::forget(pipe);
    Ok(())
}

/// A pipe that becomes readable whenever a child exits.
pub fn create_child_exit_pipe() -> io::Result<PipeReader> {
    static WRITER: AtomicI32 = AtomicI32::new(-1);
    extern "C" fn notify_pipe(_: i32) {
        // SAFETY: `write` is safe in a signal handler, and the descriptor is never closed.
        unsafe { libc::write(WRITER.load(Ordering::Relaxed), [0u8].as_ptr().cast(), 1) };
    }
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    WRITER.store(writer.into_raw_fd(), Ordering::Relaxed);
    // SAFETY: see the handler.
    unsafe { libc::signal(libc::SIGCHLD, notify_pipe as *const () as usize) };
    Ok(reader)
}

/// Sends `signal` to every other process that this one may signal. For pid 1 of a namespace,
/// that is the rest of the namespace; anywhere else it does nothing.
pub fn signal_namespace(signal: rustix::process::Signal) {
    if rustix::process::getpid().is_init() {
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(-1, signal.as_raw()) };
    }
}
