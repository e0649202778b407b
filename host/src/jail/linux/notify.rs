//! Passes selected system calls of a command to a [`Handler`], by seccomp user notification.
//!
//! Another thread can change a call's memory after the handler has read it. So a handler may record
//! a call and continue it, but can permit one only by performing it.

mod shell_signals;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Command};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use libc::c_long;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::seccomp;
use crate::sys::notify;

pub trait Handler: Send + 'static {
    /// The numbers of the system calls to intercept.
    fn list_calls(&self) -> Vec<c_long>;

    /// Must return [`Response::Continue`] for a call that only another handler listed.
    fn handle_call(&mut self, call: &Call) -> Response;
}

pub enum Response {
    /// The kernel performs the call.
    Continue,
    Return(i64),
    Fail(Errno),
    /// The call returns a copy of `source`.
    Descriptor {
        source: OwnedFd,
        is_cloexec: bool,
    },
    /// The handler calls [`Call::respond`] later.
    Deferred,
}

/// A system call whose thread waits for a response.
#[derive(Clone)]
pub struct Call {
    pub number: c_long,
    pub arguments: [u64; 6],
    /// In the PID namespace of this process.
    pub thread_id: u32,
    id: u64,
    listener: Arc<OwnedFd>,
}

impl Call {
    /// Fills `buffer` from the caller's memory at `address`.
    pub fn read_memory(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let length = notify::read_process_memory(self.thread_id, address, buffer)?;
        if length == buffer.len() { Ok(()) } else { Err(Errno::FAULT.into()) }
    }

    /// Reads the NUL-terminated string at `address`, and fails as the kernel would for a path.
    pub fn read_path(&self, address: u64) -> io::Result<Vec<u8>> {
        const CHUNK_BYTES: usize = 256;
        let mut path = Vec::new();
        let mut chunk = [0; CHUNK_BYTES];
        while path.len() < libc::PATH_MAX as usize {
            // A read that reaches an unmapped page is short.
            let start = address.wrapping_add(path.len() as u64);
            let length = notify::read_process_memory(self.thread_id, start, &mut chunk)?;
            let end = memchr::memchr(0, &chunk[..length]);
            path.extend_from_slice(&chunk[..end.unwrap_or(length)]);
            if end.is_some() {
                return Ok(path);
            }
        }
        Err(Errno::NAMETOOLONG.into())
    }

    /// Whether the caller still waits, which proves that `thread_id` has not been reused.
    pub fn is_pending(&self) -> bool {
        notify::is_notification_pending(self.listener.as_fd(), self.id)
    }

    pub fn respond(&self, response: Response) {
        let listener = self.listener.as_fd();
        let (val, error, flags) = match response {
            Response::Continue => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Response::Return(value) => (value, 0, 0),
            Response::Fail(errno) => (0, -errno.raw_os_error(), 0),
            Response::Descriptor { source, is_cloexec } => {
                match notify::send_descriptor(listener, self.id, source.as_fd(), is_cloexec) {
                    Ok(()) => return,
                    Err(error) => (0, -error.raw_os_error().unwrap_or(libc::EIO), 0),
                }
            }
            Response::Deferred => return,
        };
        // This fails only if the caller was killed.
        let _ = notify::send_response(
            listener,
            libc::seccomp_notif_resp { id: self.id, val, error, flags },
        );
    }
}

impl<H: Handler> Handler for Option<H> {
    fn list_calls(&self) -> Vec<c_long> {
        self.iter().flat_map(H::list_calls).collect()
    }

    fn handle_call(&mut self, call: &Call) -> Response {
        self.as_mut().map_or(Response::Continue, |handler| handler.handle_call(call))
    }
}

/// The second handler gets the calls that the first continues.
impl<A: Handler, B: Handler> Handler for (A, B) {
    fn list_calls(&self) -> Vec<c_long> {
        [self.0.list_calls(), self.1.list_calls()].concat()
    }

    fn handle_call(&mut self, call: &Call) -> Response {
        match self.0.handle_call(call) {
            Response::Continue => self.1.handle_call(call),
            response => response,
        }
    }
}

/// The thread that runs a handler until every process under the filter has exited.
pub struct Supervisor<H>(JoinHandle<Option<H>>);

impl<H: Handler> Supervisor<H> {
    /// Spawns `command` under a filter for `handler`, which gets the calls after the first `execve`.
    /// The outer error means that no listener is available, and that nothing was spawned.
    pub fn start(mut handler: H, command: &mut Command) -> io::Result<(io::Result<Child>, Self)> {
        let calls = [handler.list_calls(), vec![libc::SYS_execve, libc::SYS_rt_sigaction]].concat();
        let filter = seccomp::build_notify_filter(&calls);
        let listener = Arc::new(OnceLock::<Option<Arc<OwnedFd>>>::new());
        let shared_listener = Arc::clone(&listener);
        let server = thread::Builder::new().spawn(move || {
            let mut has_executed = false;
            serve_calls(shared_listener.wait().as_ref()?, |call| {
                if call.number == libc::SYS_rt_sigaction {
                    // This fails for a query, which passes a null pointer.
                    let _ = shell_signals::add_restart_flag(call);
                    return Response::Continue;
                }
                if has_executed {
                    return handler.handle_call(call);
                }
                // Until `execve`, the child is a copy of this process, whose memory is unreadable.
                has_executed = call.number == libc::SYS_execve;
                Response::Continue
            })
            .ok()?;
            Some(handler)
        })?;
        // A filter cannot be removed, so a short-lived thread installs it and spawns the command.
        let child: io::Result<_> = thread::scope(|scope| {
            let spawner = thread::Builder::new().spawn_scoped(scope, || {
                let _ = listener.set(Some(notify::create_listener(&filter)?.into()));
                io::Result::Ok(command.spawn())
            })?;
            spawner.join().map_err(|_| io::Error::other("the spawning thread panicked"))?
        });
        let _ = listener.set(None);
        Ok((child?, Self(server)))
    }

    /// Serves a `listener` that another process created.
    pub fn attach(mut handler: H, listener: OwnedFd) -> io::Result<Self> {
        let serve = move || {
            serve_calls(&listener.into(), |call| handler.handle_call(call)).ok()?;
            Some(handler)
        };
        thread::Builder::new().spawn(serve).map(Self)
    }

    /// Call it when every process has been reaped. Returns `None` if the thread failed.
    pub fn finish(self) -> Option<H> {
        self.0.join().ok().flatten()
    }
}

fn serve_calls(
    listener: &Arc<OwnedFd>,
    mut handle_call: impl FnMut(&Call) -> Response,
) -> io::Result<()> {
    loop {
        let mut sources = [PollFd::new(listener, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut sources, None))?;
        if sources[0].revents().contains(PollFlags::HUP) {
            return Ok(());
        }
        // `POLLERR` means that a signal interrupted the kernel's own lock.
        if !sources[0].revents().contains(PollFlags::IN) {
            continue;
        }
        let notification = match notify::receive_notification(listener.as_fd()) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {
                continue;
            }
            result => result?,
        };
        let call = Call {
            number: notification.data.nr.into(),
            arguments: notification.data.args,
            thread_id: notification.pid,
            id: notification.id,
            listener: Arc::clone(listener),
        };
        call.respond(handle_call(&call));
    }
}
