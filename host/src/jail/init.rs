//! Jail init: applies the confinement, spawns bash, and kills all descendants after each command.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal};

use super::direct_command::create_direct_command;
use super::platform::{self, Confinement, PreparedMounts, Supervision};
use super::processes;
use super::protocol::{
    CommandResult, Findings, InitRequest, IsolationMode, Ready, Setup, SetupError, Start,
};
use crate::channel::Channel;
use crate::deadline::Deadline;
use crate::job::{Cancel, ResourceUsage, Termination};
use crate::sys;
use crate::sys::poll::poll_readable;

/// Above the descriptors that scripts pick for themselves.
const NOTES_DESCRIPTOR: i32 = 40;

struct Init<'a> {
    supervisor: &'a Channel,
    confinement: Confinement,
    child_exits: PipeReader,
    /// The usage of the current command's reaped processes.
    usage: Cell<ResourceUsage>,
    /// Directories that commands must not move, each with its initial device and inode numbers.
    pinned_directories: Vec<(PathBuf, Option<(u64, u64)>)>,
}

/// `prepared` is `Some` if a template started this process.
pub fn serve(
    supervisor: &Channel,
    private_network: bool,
    prepared: Option<&PreparedMounts>,
) -> io::Result<()> {
    let network = if private_network { platform::enter_private_network() } else { Ok(()) };
    let (setup, mut registries): (Setup, _) = supervisor.receive_with()?;
    let (confinement, ready, descriptors) = match network
        .map_err(SetupError::from)
        .and_then(|()| Confinement::build(&setup, registries.pop(), prepared))
    {
        Ok(built) => built,
        Err(error) => return supervisor.send(&Err::<Ready, _>(error)),
    };
    lower_limits(&setup)?;
    let has_root = setup.layout.has_root();
    let pinned_directories = match setup.isolation {
        IsolationMode::Namespaces { .. } => setup.layout.rules.into_keys().collect(),
        IsolationMode::Landlock { .. } => vec![setup.workspace],
        IsolationMode::None => Vec::new(),
    };
    let pinned_directories =
        pinned_directories.into_iter().map(|path| (path.clone(), get_file_id(&path))).collect();
    let init = Init {
        supervisor,
        confinement,
        child_exits: sys::signals::create_child_exit_pipe()?,
        usage: Cell::default(),
        pinned_directories,
    };
    let mut groups =
        descriptors.iter().map(|group| group.iter().map(AsFd::as_fd).collect::<Vec<_>>());
    supervisor.send_with(&Ok::<_, SetupError>(ready), &groups.next().unwrap_or_default())?;
    groups.try_for_each(|listeners| supervisor.send_with(&(), &listeners))?;
    drop(descriptors);
    let mut has_started_bash = false;
    loop {
        // A `Stop` that arrives after its command exited is ignored.
        if let (InitRequest::Start(start), streams) = supervisor.receive_with()? {
            let (termination, findings) = init.run(&start, streams);
            let termination = match termination {
                // A check can break the root's bash, which must not turn a failure into an error.
                Termination::InternalError(reason) if has_root && has_started_bash => {
                    Termination::SpawnFailed(reason)
                }
                termination => termination,
            };
            has_started_bash |=
                !matches!(termination, Termination::InternalError(_) | Termination::SpawnFailed(_));
            let moved_path = init
                .pinned_directories
                .iter()
                .find(|(path, file_id)| get_file_id(path) != *file_id)
                .map(|(path, _)| path.clone());
            let usage = init.usage.take();
            supervisor.send(&CommandResult { termination, moved_path, findings, usage })?;
        }
    }
}

fn get_file_id(path: &std::path::Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|directory| (directory.dev(), directory.ino()))
}

fn lower_limits(setup: &Setup) -> io::Result<()> {
    let mut limits = match setup.isolation {
        IsolationMode::None => return Ok(()),
        // Bounds forks between two samples of the monitor. Without a user namespace, the rlimit
        // would count all of the user's processes.
        IsolationMode::Namespaces { .. } => {
            vec![(Resource::Nproc, setup.limits.processes().saturating_mul(2).saturating_add(64))]
        }
        IsolationMode::Landlock { .. } => Vec::new(),
    };
    let open_files = setup.limits.open_files().max(NOTES_DESCRIPTOR as u64 + 8);
    limits.extend([
        (Resource::Nofile, open_files),
        (Resource::Fsize, setup.limits.disk()),
        (Resource::Core, 0),
    ]);
    for (resource, limit) in limits {
        let Rlimit { current, maximum } = rustix::process::getrlimit(resource);
        let lowered =
            |current: Option<u64>| Some(current.map_or(limit, |current| current.min(limit)));
        rustix::process::setrlimit(
            resource,
            Rlimit { current: lowered(current), maximum: lowered(maximum) },
        )?;
    }
    Ok(())
}

impl Init<'_> {
    fn run(&self, start: &Start, streams: Vec<OwnedFd>) -> (Termination, Findings) {
        let clock = Deadline::new(None, Cancel::default()).with_timeout(start.timeout);
        let (bash, supervision) = match self.spawn(start, streams) {
            Ok(spawned) => spawned,
            Err(error) => return (classify_spawn_error(start, &error), Findings::default()),
        };
        let termination = self.wait(bash, &clock, start.grace);
        while self.reap_children(|_, _| {}) {
            processes::signal_all(bash, Signal::KILL);
            self.wait_for_sigchld(Duration::from_millis(10));
        }
        // Without a subreaper, only the process group can be found.
        #[cfg(not(target_os = "linux"))]
        processes::signal_all(bash, Signal::KILL);
        (termination, supervision.finish())
    }

    fn spawn(&self, start: &Start, streams: Vec<OwnedFd>) -> io::Result<(Pid, Supervision)> {
        // If the program does not start, bash gives its own message and exit code.
        if start.may_skip_bash
            && let Some((command, missing_paths)) = create_direct_command(start)
            && let Ok(spawned) = self.spawn_with_streams(command, start, &streams, &missing_paths)
        {
            return Ok(spawned);
        }
        let mut command = Command::new(&start.bash);
        command.arg0("bash").args(["-c", "--"]).arg(OsStr::from_bytes(&start.command));
        command.env_clear().envs(&start.env);
        self.spawn_with_streams(command, start, &streams, &[])
    }

    fn spawn_with_streams(
        &self,
        mut command: Command,
        start: &Start,
        streams: &[OwnedFd],
        missing_paths: &[PathBuf],
    ) -> io::Result<(Pid, Supervision)> {
        let mut streams = streams.iter().map(OwnedFd::try_clone);
        let mut next = || streams.next().ok_or_else(|| io::Error::other("a stream is missing"))?;
        command.current_dir(&start.cwd).env("PWD", &start.cwd).process_group(0);
        command
            .stdin(if start.has_stdin { next()?.into() } else { std::process::Stdio::null() })
            .stdout(next()?)
            .stderr(next()?);
        let notes = next()
            .ok()
            .map(|pipe| rustix::io::fcntl_dupfd_cloexec(pipe, NOTES_DESCRIPTOR))
            .transpose()?;
        if let Some(notes) = &notes {
            rustix::io::fcntl_setfd(notes, rustix::io::FdFlags::empty())?;
            command.env("DONEGATE_NOTES", format!("/dev/fd/{}", notes.as_raw_fd()));
        }
        let (child, supervision) =
            self.confinement.spawn_command(&mut command, start, missing_paths)?;
        Ok((Pid::from_child(&child), supervision))
    }

    /// Returns when bash exits, or when the grace period after the timeout ends.
    fn wait(&self, bash: Pid, clock: &Deadline, grace: Duration) -> Termination {
        loop {
            let [_, has_message] = poll_readable(
                [Some(self.child_exits.as_fd()), Some(self.supervisor.as_fd())],
                clock.get_remaining_time(),
            );
            self.wait_for_sigchld(Duration::ZERO);
            let mut termination = None;
            self.reap_children(|pid, status| {
                termination = termination.take().or((pid == bash).then_some(status))
            });
            if let Some(termination) = termination {
                return termination;
            }
            if has_message && self.supervisor.receive::<InitRequest>().is_err() {
                return Termination::Cancelled;
            }
            if has_message || clock.ensure_not_expired().is_err() {
                break;
            }
        }
        processes::signal_all(bash, Signal::TERM);
        let clock = Deadline::new(None, Cancel::default()).with_timeout(grace);
        while self.reap_children(|_, _| {}) && clock.ensure_not_expired().is_ok() {
            // A second request, or the supervisor's exit, ends the grace period.
            if poll_readable(
                [Some(self.child_exits.as_fd()), Some(self.supervisor.as_fd())],
                clock.get_remaining_time(),
            )[1]
            {
                break;
            }
            self.wait_for_sigchld(Duration::ZERO);
        }
        Termination::TimedOut
    }

    /// Reaps exited children. Returns whether any child is still running.
    fn reap_children(&self, mut on_exit: impl FnMut(Pid, Termination)) -> bool {
        loop {
            let (pid, status, usage) = match sys::process::try_reap_child() {
                Ok(Some(child)) => child,
                Ok(None) => return true,
                Err(error) => return error.kind() == io::ErrorKind::Interrupted,
            };
            self.usage.update(|total| total.combine(convert_usage(&usage)));
            let termination = match status.code() {
                Some(code) => Termination::Exited(code as u8),
                None => Termination::Signaled(status.signal().unwrap_or_default()),
            };
            on_exit(Pid::from_raw(pid).expect("a child's pid is positive"), termination);
        }
    }

    /// Waits up to `timeout` for SIGCHLD, and drains its notification pipe.
    fn wait_for_sigchld(&self, timeout: Duration) {
        if poll_readable([Some(self.child_exits.as_fd())], timeout) == [true] {
            let _ = (&self.child_exits).read(&mut [0; 1024]);
        }
    }
}

fn classify_spawn_error(start: &Start, error: &io::Error) -> Termination {
    if !start.cwd.is_dir() {
        Termination::from_missing_cwd(&start.cwd)
    } else if start.cwd.read_dir().is_err() {
        Termination::SpawnFailed(format!("cannot start in {}: {error}", start.cwd.display()))
    } else {
        Termination::InternalError(format!("cannot start {}: {error}", start.bash.display()))
    }
}

fn convert_usage(usage: &libc::rusage) -> ResourceUsage {
    let to_duration = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    let unit_bytes = if cfg!(target_os = "macos") { 1 } else { 1024 };
    ResourceUsage {
        cpu_time: to_duration(usage.ru_utime) + to_duration(usage.ru_stime),
        peak_memory_bytes: usage.ru_maxrss as u64 * unit_bytes,
    }
}
