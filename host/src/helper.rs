//! Starts the supervisor's helper processes.
//!
//! A fork is the cheapest start, but is sound only in a single-threaded process. Any other
//! process executes its own binary once, as a launcher that forks on request.
//! On macOS every helper is executed, since wasmtime's Mach ports do not survive a fork.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

use crate::channel::Channel;
use crate::{logging, sys};

/// Contains the role of an executed helper, which then never reaches `main`.
const ROLE_VARIABLE: &str = "DONEGATE_HELPER_PROCESS";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Role {
    /// Runs the built-in guests.
    Worker,
    /// Runs a user's module once. It is executed rather than forked, so that its memory contains
    /// neither the supervisor's data nor its environment.
    ModuleWorker,
    Compiler,
    /// Jail init. `namespaces` contains the `CLONE_NEW*` flags to start it with.
    Init {
        namespaces: i32,
        private_network: bool,
    },
    #[cfg(target_os = "linux")]
    Launcher,
    /// A launcher in new user and network namespaces, which its helpers inherit.
    #[cfg(target_os = "linux")]
    NetworkLauncher,
    /// A launcher with the namespaces and mounts that a series of jails have in common.
    #[cfg(target_os = "linux")]
    JailTemplate,
}

impl Role {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Worker => "worker",
            Self::ModuleWorker => "module-worker",
            Self::Compiler => "compiler",
            Self::Init { .. } => "jail-init",
            #[cfg(target_os = "linux")]
            Self::Launcher => "launcher",
            #[cfg(target_os = "linux")]
            Self::NetworkLauncher => "network-launcher",
            #[cfg(target_os = "linux")]
            Self::JailTemplate => "jail-template",
        }
    }
}

/// The function that a forked helper runs.
pub type HelperMain = fn(Role, Channel) -> io::Result<()>;

/// A child process. Dropping it kills and reaps it.
#[derive(Debug)]
pub struct Helper {
    pub channel: Channel,
    pub pid: Pid,
    /// The helper exits when this closes, even if the supervisor was killed.
    _liveness_pipe: Option<OwnedFd>,
}

impl Helper {
    /// Starts jail init through this helper, which must be a launcher.
    #[cfg(target_os = "linux")]
    pub fn start_sibling(&self, role: Role) -> io::Result<Self> {
        let (parent_socket, child_socket) = UnixStream::pair()?;
        self.channel.send_with(&role, &[child_socket.as_fd()])?;
        let pid = parse_launcher_response(self.channel.receive()?)?;
        Ok(Self { channel: OwnedFd::from(parent_socket).into(), pid, _liveness_pipe: None })
    }

    pub fn kill(&self) {
        let _ = rustix::process::kill_process(self.pid, Signal::KILL);
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.kill();
        let _ = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(self.pid), WaitOptions::empty())
        });
    }
}

/// Starts helpers, from any thread.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub struct Launcher {
    helper_main: HelperMain,
    process: Mutex<Option<Helper>>,
}

impl Launcher {
    pub fn new(helper_main: HelperMain) -> Self {
        Self { helper_main, process: Mutex::default() }
    }

    pub fn start(&self, role: Role) -> io::Result<Helper> {
        let (parent_socket, child_socket) = UnixStream::pair()?;
        let channel = Channel::from(OwnedFd::from(parent_socket));
        // Jail init polls its channel instead, since it must kill its descendants before it exits.
        let liveness_pipe = if matches!(role, Role::Worker | Role::ModuleWorker | Role::Compiler) {
            let (reader, writer) = io::pipe()?;
            channel.send_with(&(), &[reader.as_fd()])?;
            Some(writer.into())
        } else {
            None
        };
        let pid = self.create_process(role, child_socket.into())?;
        tracing::debug!(role = %role.get_name(), %pid, "started a helper");
        Ok(Helper { channel, pid, _liveness_pipe: liveness_pipe })
    }

    #[cfg(target_os = "linux")]
    fn create_process(&self, role: Role, socket: OwnedFd) -> io::Result<Pid> {
        if matches!(role, Role::Launcher | Role::ModuleWorker) {
            return execute_self(role, socket);
        }
        if let Some(proof) = sys::process::SingleThreaded::detect() {
            return fork_role(&proof, role, socket, 0, self.helper_main);
        }
        let send_request = |launcher: Helper| {
            launcher.channel.send_with(&role, &[socket.as_fd()]).map(|()| launcher)
        };
        // Locked until the response arrives, so that concurrent requests cannot swap their pids.
        let mut process = self.process.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let launcher = match process.take().map(send_request) {
            Some(Ok(launcher)) => launcher,
            // The launcher has not started yet, or has been killed.
            _ => send_request(self.start(Role::Launcher)?)?,
        };
        let response = launcher.channel.receive()?;
        *process = Some(launcher);
        parse_launcher_response(response)
    }

    #[cfg(not(target_os = "linux"))]
    fn create_process(&self, role: Role, socket: OwnedFd) -> io::Result<Pid> {
        execute_self(role, socket)
    }
}

/// `response` is a pid or an errno.
#[cfg(target_os = "linux")]
fn parse_launcher_response(response: Result<i32, i32>) -> io::Result<Pid> {
    Pid::from_raw(response.map_err(io::Error::from_raw_os_error)?)
        .ok_or_else(|| io::Error::other("the launcher returned pid 0"))
}

#[cfg(target_os = "linux")]
fn fork_role(
    proof: &sys::process::SingleThreaded,
    role: Role,
    socket: OwnedFd,
    clone_flags: i32,
    helper_main: HelperMain,
) -> io::Result<Pid> {
    let namespaces = match role {
        Role::Init { namespaces, .. } => namespaces,
        Role::NetworkLauncher | Role::JailTemplate => libc::CLONE_NEWUSER,
        _ => 0,
    };
    proof.fork_helper(clone_flags | namespaces, socket, logging::is_enabled(), |socket| {
        helper_main(role, socket.into())
    })
}

fn execute_self(role: Role, socket: OwnedFd) -> io::Result<Pid> {
    // The link still works after an upgrade has replaced the file.
    let executable =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(executable);
    if matches!(role, Role::ModuleWorker) {
        let loader_variables = std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH");
        command.env_clear().envs(loader_variables);
    }
    logging::configure_helper(&mut command);
    let role = data_encoding::HEXLOWER.encode(&postcard::to_vec(&role).map_err(io::Error::other)?);
    let child = command.env(ROLE_VARIABLE, role).stdin(socket).stdout(Stdio::null()).spawn()?;
    Ok(Pid::from_child(&child))
}

/// The role that this process was executed for, if it is a helper.
pub fn get_requested_role() -> Option<Role> {
    let encoded = std::env::var(ROLE_VARIABLE).ok()?;
    postcard::from_bytes(&data_encoding::HEXLOWER.decode(encoded.as_bytes()).ok()?).ok()
}

/// The main function of the launcher process.
#[cfg(target_os = "linux")]
pub fn serve_launcher(channel: &Channel, helper_main: HelperMain) -> io::Result<()> {
    let proof = sys::process::SingleThreaded::before_main();
    loop {
        let (role, socket) = receive_launch_request(channel)?;
        // As the supervisor's own child, the helper can be killed and reaped without a race.
        let result = fork_role(&proof, role, socket, libc::CLONE_PARENT, helper_main);
        send_launch_response(channel, result.map(|pid| pid.as_raw_pid()))?;
    }
}

#[cfg(target_os = "linux")]
pub fn receive_launch_request(channel: &Channel) -> io::Result<(Role, OwnedFd)> {
    let (role, mut sockets) = channel.receive_with()?;
    Ok((role, sockets.pop().ok_or_else(|| io::Error::other("the request has no socket"))?))
}

#[cfg(target_os = "linux")]
pub fn send_launch_response(channel: &Channel, pid: io::Result<i32>) -> io::Result<()> {
    channel.send(&pid.map_err(|error| error.raw_os_error().unwrap_or(libc::EIO)))
}

/// Makes this process exit when the supervisor does. A worker or compiler calls it first.
pub fn exit_with_supervisor(channel: &Channel) -> io::Result<()> {
    let ((), mut pipes) = channel.receive_with()?;
    let pipe =
        pipes.pop().ok_or_else(|| io::Error::other("the supervisor sent no liveness pipe"))?;
    sys::signals::exit_when_closed(pipe)
}
