//! Runs a child process in its parent's address space, which saves copying and freeing one.
//!
//! The child uses the parent's heap and thread-local storage, as a function call would. So the
//! parent runs no code that uses them until the child has exited, and none at all afterwards unless
//! the child left them consistent.

use std::ffi::c_void;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use rustix::thread::futex;

use super::check_errno;
use super::process::{SingleThreaded, detach_and_run};

const STACK_BYTES: usize = 2 << 20;
/// A multiple of every page size.
const GUARD_BYTES: usize = 64 << 10;

/// The stack for one child at a time. It is never unmapped.
pub struct ChildStack(*mut c_void);

impl ChildStack {
    pub fn new(_proof: SingleThreaded) -> io::Result<Self> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
        // SAFETY: both calls apply to a new mapping, and the result is its end.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), STACK_BYTES, protection, flags, -1, 0);
            check_errno(start as isize as i64)?;
            check_errno(libc::mprotect(start, GUARD_BYTES, libc::PROT_NONE))?;
            Ok(Self(start.byte_add(STACK_BYTES)))
        }
    }

    /// Runs a helper that calls `announce` with its pid in this process's namespace, and then `main`
    /// with `socket`. Returns when it exits. If it was killed, this process exits too.
    pub fn run_helper(
        &mut self,
        clone_flags: i32,
        socket: &OwnedFd,
        inherit_stderr: bool,
        announce: impl Fn(u32),
        main: impl Fn(OwnedFd) -> io::Result<()>,
    ) -> io::Result<()> {
        extern "C" fn run_closure(closure: *mut c_void) -> i32 {
            // SAFETY: it points to `child_main`, which outlives the child.
            unsafe { (*closure.cast::<&dyn Fn() -> i32>())() }
        }
        // The kernel sets it before the child starts, and clears it when the child exits.
        let pid = AtomicU32::new(0);
        let is_consistent = AtomicBool::new(false);
        let child_main: &dyn Fn() -> i32 = &|| {
            announce(pid.load(Ordering::Relaxed));
            detach_and_run(socket.as_raw_fd(), inherit_stderr, |socket| {
                drop(main(socket));
                // The exit would kill another thread, possibly while it holds a lock.
                is_consistent.store(SingleThreaded::detect().is_some(), Ordering::Release);
                Ok(())
            })
        };
        let flags = libc::CLONE_VM | libc::CLONE_PARENT_SETTID | libc::CLONE_CHILD_CLEARTID;
        // SAFETY: this process has one thread, which only waits while the child runs, so the child
        // has the memory and the stack to itself. `CLONE_VFORK` would count as load while it waits.
        check_errno(unsafe {
            libc::clone(
                run_closure,
                self.0,
                clone_flags | flags | libc::SIGCHLD,
                (&raw const child_main).cast_mut().cast(),
                pid.as_ptr(),
                std::ptr::null_mut::<c_void>(),
                pid.as_ptr(),
            )
        })?;
        while let current @ 1.. = pid.load(Ordering::Acquire) {
            let _ = futex::wait(&pid, futex::Flags::empty(), current, None);
        }
        if !is_consistent.load(Ordering::Acquire) {
            // SAFETY: `_exit` uses no memory of this process.
            unsafe { libc::_exit(1) }
        }
        Ok(())
    }
}
