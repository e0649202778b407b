//! Runs one command in the jail, and forwards its streams.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_fs::{get_proc_fd_path, resolve_in_root};

use super::Jail;
use super::protocol::{CommandResult, Findings, InitRequest, Start};
use crate::deadline::{Deadline, POLL_INTERVAL};
use crate::job::{Cancel, ResourceUsage, Stdin, Stream, Termination};
use crate::sys::poll::poll_readable;
use crate::trace::Trace;
use crate::view::ViewScope;

/// How long after its grace period a command may take to exit before the jail is killed.
const KILL_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_NOTE_BYTES: usize = 1 << 20;

pub struct CommandRequest<'a> {
    pub command: Vec<u8>,
    pub cwd: &'a Path,
    pub env: BTreeMap<String, String>,
    pub stdin: Stdin<'a>,
    pub grace: Duration,
    /// Receives what is written to `$DONEGATE_NOTES`.
    pub notes: Option<&'a mut Vec<u8>>,
    /// If set, the command is observed, and its trace is appended to this one.
    pub trace: Option<&'a mut Trace>,
    /// Receives what the tier refused, and the `namespaces` tier would have allowed.
    pub restrictions: &'a mut Vec<String>,
    /// Receives what the command's processes consumed.
    pub usage: &'a mut ResourceUsage,
}

/// The pipes for stdout, stderr and notes. Each reader becomes `None` at end of file.
struct Pipes<'a> {
    readers: [Option<PipeReader>; 3],
    buffer: Vec<u8>,
    output: &'a mut dyn FnMut(Stream, &[u8]),
    notes: Option<&'a mut Vec<u8>>,
}

impl Jail {
    /// Returns when the command and all of its descendants have exited.
    pub fn run<'a>(
        &mut self,
        launch: CommandRequest<'a>,
        clock: &Deadline,
        output: &'a mut dyn FnMut(Stream, &[u8]),
    ) -> Result<Termination, Termination> {
        // Some tools, such as rg, act differently on an empty pipe than on /dev/null.
        let has_stdin = !matches!(launch.stdin, Stdin::Bytes([]));
        let mut streams = Vec::from_iter(has_stdin.then(|| open_stdin(launch.stdin)).transpose()?);
        let mut readers = [None, None, None];
        for reader in &mut readers[..2 + usize::from(launch.notes.is_some())] {
            let (read_end, write_end) = io::pipe()?;
            *reader = Some(read_end);
            streams.push(write_end.into());
        }
        let start = Start {
            bash: self.find_bash()?,
            command: launch.command.into(),
            cwd: launch.cwd.into(),
            env: launch.env,
            has_stdin,
            timeout: clock.get_remaining_time(),
            grace: launch.grace,
            observe: launch.trace.is_some(),
            // Only mounts give jail init the check's view of `PATH`.
            may_skip_bash: self.root.is_some(),
        };
        self.init.channel.send_with(
            &InitRequest::Start(start),
            &streams.iter().map(AsFd::as_fd).collect::<Vec<_>>(),
        )?;
        drop(streams);
        let mut pipes = Pipes { readers, buffer: vec![0; 64 << 10], output, notes: launch.notes };
        let termination = self.wait_for_result(
            &mut pipes,
            clock,
            launch.grace,
            launch.trace,
            launch.restrictions,
            launch.usage,
        );
        // All writers have exited, so this stops when the pipes are empty.
        let drain = Deadline::new(None, Cancel::default()).with_timeout(KILL_TIMEOUT);
        while pipes.forward_output(None, Duration::ZERO).0 && drain.ensure_not_expired().is_ok() {}
        Ok(termination)
    }

    fn wait_for_result(
        &mut self,
        pipes: &mut Pipes<'_>,
        clock: &Deadline,
        grace: Duration,
        job_trace: Option<&mut Trace>,
        job_restrictions: &mut Vec<String>,
        job_usage: &mut ResourceUsage,
    ) -> Termination {
        // The reason for stopping the command, and the deadline for its exit.
        let mut stopping: Option<(Termination, Deadline)> = None;
        while !pipes.forward_output(Some(&self.init.channel), POLL_INTERVAL).1 {
            if let Some((termination, kill_deadline)) = &stopping {
                if kill_deadline.ensure_not_expired().is_err() {
                    self.kill_and_poison(
                        "a process of an earlier check did not exit after SIGKILL",
                    );
                    return termination.clone();
                }
            } else if let Err(termination) = clock.ensure_not_expired().and_then(|()| {
                self.monitor.as_mut().map_or(Ok(()), |monitor| monitor.sample_limits())
            }) {
                // Jail init enforces the timeout itself. A second `Stop` skips the grace period.
                let stop_count = match termination {
                    Termination::TimedOut => 0,
                    Termination::Cancelled => 1,
                    _ => 2,
                };
                (0..stop_count).for_each(|_| drop(self.init.channel.send(&InitRequest::Stop)));
                stopping = Some((
                    termination,
                    Deadline::new(None, Cancel::default()).with_timeout(grace + KILL_TIMEOUT),
                ));
            }
        }
        let Ok(CommandResult { termination, moved_path, findings, usage }) =
            self.init.channel.receive()
        else {
            self.kill_and_poison("jail init was killed during an earlier check");
            return Termination::Crashed("jail init was killed".into());
        };
        let Findings { trace, restrictions } = findings;
        *job_usage = usage;
        job_restrictions.extend(restrictions);
        if let Some(job_trace) = job_trace {
            job_trace.append(trace.unwrap_or_else(|| Trace::incomplete("no jail observed it")));
        }
        if let Some(path) = moved_path {
            self.kill_and_poison(&format!("an earlier check moved {}", path.display()));
            return Termination::Crashed(format!(
                "it moved {}, on which the sandbox depends",
                path.display()
            ));
        }
        match (stopping, self.monitor.as_mut().map(|monitor| monitor.check_after_exit())) {
            (Some((stopped, _)), _) if stopped != Termination::TimedOut => stopped,
            (_, Some(Err(limit))) => limit,
            _ => termination,
        }
    }

    fn kill_and_poison(&mut self, reason: &str) {
        self.init.kill();
        self.poisoned_by = Some(Termination::Crashed(format!("the sandbox is gone: {reason}")));
    }

    /// Never returns a path in the workspace, even if `PATH` has one.
    fn find_bash(&self) -> Result<PathBuf, Termination> {
        let on_path = std::env::split_paths(self.env.get("PATH").map_or("", String::as_str));
        let directories = ["/usr/bin", "/bin"].map(PathBuf::from).into_iter().chain(on_path);
        let is_trusted = |directory: &PathBuf| {
            directory.is_absolute()
                && !directory.starts_with(&self.workspace)
                && !directory.starts_with(&self.workspace_inside)
        };
        let candidates: Vec<_> = directories.filter(is_trusted).map(|it| it.join("bash")).collect();
        let create_error =
            |text: &str| Termination::InternalError(format!("this check needs bash, which {text}"));
        if let (Some(root), ViewScope::Mounts(layout)) = (&self.root, &self.scope)
            && layout.has_root()
        {
            // A copy in the scratch layer has a new ctime, which no check can set.
            let find_in_root = |locate: &dyn Fn(&Path) -> PathBuf| {
                candidates.iter().find_map(|bash| {
                    let path = resolve_in_root(bash, |path| locate(path).read_link().ok())?;
                    let file = locate(&path).metadata().ok().filter(|it| it.is_file())?;
                    Some((bash, file.ctime(), file.ctime_nsec()))
                })
            };
            let root = get_proc_fd_path(&root.directory);
            let current = find_in_root(&|path| root.join(path));
            let original = find_in_root(&|path| layout.find_source(&Path::new("/").join(path)));
            return match (original, current) {
                (Some(original), _) if current != Some(original) => Err(Termination::SpawnFailed(
                    format!("an earlier check changed {}", original.0.display()),
                )),
                (_, Some((bash, ..))) => Ok(bash.clone()),
                (_, None) => Err(create_error("the root lacks; add it to the image")),
            };
        }
        let bash = candidates.into_iter().find(|bash| bash.is_file());
        bash.ok_or_else(|| create_error("is not on PATH; install it"))
    }
}

impl Pipes<'_> {
    /// Reads once from each ready pipe. Returns whether any pipe was ready, and whether `channel`
    /// is.
    fn forward_output(&mut self, channel: Option<&dyn AsFd>, timeout: Duration) -> (bool, bool) {
        let [stdout, stderr, notes] =
            self.readers.each_ref().map(|reader| reader.as_ref().map(AsFd::as_fd));
        let [ready @ .., is_channel_ready] =
            poll_readable([stdout, stderr, notes, channel.map(AsFd::as_fd)], timeout);
        for (index, slot) in self.readers.iter_mut().enumerate().filter(|(index, _)| ready[*index])
        {
            match (slot.as_mut().map(|reader| reader.read(&mut self.buffer)), &mut self.notes) {
                (Some(Ok(length @ 1..)), _) if index < 2 => {
                    (self.output)([Stream::Stdout, Stream::Stderr][index], &self.buffer[..length])
                }
                (Some(Ok(length @ 1..)), Some(notes)) => notes.extend(
                    self.buffer[..length].iter().take(MAX_NOTE_BYTES.saturating_sub(notes.len())),
                ),
                _ => *slot = None,
            }
        }
        (ready.contains(&true), is_channel_ready)
    }
}

/// Always a new pipe: the caller's descriptor could be a terminal, or be reopened for writing.
fn open_stdin(stdin: Stdin<'_>) -> io::Result<OwnedFd> {
    let (reader, mut writer) = io::pipe()?;
    // A writing thread ends when the command's end of the pipe closes.
    match stdin {
        Stdin::Bytes(bytes) if bytes.len() <= libc::PIPE_BUF => writer.write_all(bytes)?,
        Stdin::Bytes(bytes) => {
            let bytes = bytes.to_vec();
            std::thread::Builder::new().spawn(move || writer.write_all(&bytes))?;
        }
        Stdin::Forward => drop(
            std::thread::Builder::new().spawn(move || io::copy(&mut io::stdin(), &mut writer))?,
        ),
    }
    Ok(reader.into())
}
