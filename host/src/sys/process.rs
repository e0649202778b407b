//! Turns a new process into a helper.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;

/// Registers `$function` as a constructor, which the loader calls before `main`.
macro_rules! run_before_main {
    ($function:path) => {
        #[allow(unsafe_code)]
        #[used]
        #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
        #[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
        static CONSTRUCTOR: extern "C" fn() = {
            extern "C" fn run_constructor() {
                $function();
            }
            run_constructor
        };
    };
}
pub(crate) use run_before_main;

const CHANNEL_FD: RawFd = 3;

/// Reaps one child without blocking, and returns its pid, its status, and the resource usage of it
/// and of the descendants that it reaped. Returns `None` if every child is still running.
pub fn try_reap_child() -> io::Result<Option<(i32, ExitStatus, libc::rusage)>> {
    let mut status = 0;
    // SAFETY: `rusage` has only integers, and both pointers are valid during the call.
    let (pid, usage) = unsafe {
        let mut usage = std::mem::zeroed();
        (libc::wait4(-1, &raw mut status, libc::WNOHANG, &raw mut usage), usage)
    };
    Ok((super::check_errno(pid)? > 0).then(|| (pid, ExitStatus::from_raw(status), usage)))
}

/// Runs `main` in an executed helper, whose socket is its standard input. Call it only from a
/// constructor, where no other thread exists.
pub fn run_as_helper(inherit_stderr: bool, main: impl FnOnce(OwnedFd) -> io::Result<()>) -> ! {
    detach_and_run(libc::STDIN_FILENO, inherit_stderr, main)
}

/// Releases the parent's descriptors, terminal and signal handlers, runs `main` with `socket`, and
/// exits without returning into the code that owned them.
pub(super) fn detach_and_run(
    socket: RawFd,
    inherit_stderr: bool,
    main: impl FnOnce(OwnedFd) -> io::Result<()>,
) -> ! {
    let result = catch_unwind(AssertUnwindSafe(|| {
        super::signals::reset_handlers();
        // SAFETY: nothing else runs in this process, and the owners of the replaced and closed
        // descriptors are never used or dropped again. `CHANNEL_FD` is open and has no other owner.
        let channel = unsafe {
            libc::setsid();
            libc::dup2(socket, CHANNEL_FD);
            libc::fcntl(CHANNEL_FD, libc::F_SETFD, libc::FD_CLOEXEC);
            let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
            libc::dup2(null, libc::STDIN_FILENO);
            libc::dup2(null, libc::STDOUT_FILENO);
            if !inherit_stderr {
                libc::dup2(null, libc::STDERR_FILENO);
            }
            let is_range_closed = cfg_select! {
                target_os = "linux" => libc::syscall(libc::SYS_close_range, CHANNEL_FD + 1, u32::MAX, 0) == 0,
                _ => false,
            };
            if !is_range_closed {
                for inherited in list_open_descriptors().into_iter().filter(|fd| *fd > CHANNEL_FD) {
                    libc::close(inherited);
                }
            }
            OwnedFd::from_raw_fd(CHANNEL_FD)
        };
        main(channel)
    }));
    // SAFETY: `_exit` skips the parent's exit handlers and buffers, which this process must not use.
    unsafe { libc::_exit(i32::from(!matches!(result, Ok(Ok(()))))) }
}

fn list_open_descriptors() -> Vec<RawFd> {
    let entries =
        std::fs::read_dir("/dev/fd").expect("a helper must close its parent's descriptors");
    entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Proof that this process has one thread and no async runtime, so that a fork of it inherits no
/// locked mutex and can run any code.
#[cfg(target_os = "linux")]
pub struct SingleThreaded(());

#[cfg(target_os = "linux")]
impl SingleThreaded {
    pub fn detect() -> Option<Self> {
        // A directory's link count is its number of subdirectories plus two.
        let has_one_thread =
            rustix::fs::stat("/proc/self/task").is_ok_and(|tasks| tasks.st_nlink == 3);
        (has_one_thread && tokio::runtime::Handle::try_current().is_err()).then_some(Self(()))
    }

    /// The proof for a process that has not reached `main`, and starts no thread.
    pub fn before_main() -> Self {
        Self(())
    }

    /// Forks a helper that runs `main` with `socket`.
    pub fn fork_helper(
        &self,
        clone_flags: i32,
        socket: OwnedFd,
        inherit_stderr: bool,
        main: impl FnOnce(OwnedFd) -> io::Result<()>,
    ) -> io::Result<rustix::process::Pid> {
        use std::os::fd::AsRawFd;
        // SAFETY: with no stack and no sharing flags `clone` is a fork, and there is one thread.
        let pid = super::check_errno(unsafe {
            match clone_flags {
                0 => libc::fork(),
                _ => libc::syscall(
                    libc::SYS_clone,
                    libc::c_long::from(clone_flags | libc::SIGCHLD),
                    0usize,
                    0usize,
                    0usize,
                    0usize,
                ) as i32,
            }
        })?;
        match rustix::process::Pid::from_raw(pid) {
            Some(child) => Ok(child),
            None => detach_and_run(socket.as_raw_fd(), inherit_stderr, main),
        }
    }
}
