//! Runs a worker with the user's own permissions, and writes its log.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use donegate_core::evaluate::WorkerExit;
use donegate_core::secrets::{Secrets, StreamMasker};
use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::text::format_one_line;
use donegate_fs::StateDirectory;
use donegate_host::{
    Cancel, Capabilities, CapturedOutput, Host, Job, Note, Program, Progress, SandboxSpec, Stdin,
    Termination, Tier,
};

use super::worker::Launch;

/// The time between SIGTERM and SIGKILL.
const KILL_GRACE_PERIOD: Duration = Duration::from_secs(10);
/// Beyond this size, a log retains only the head and the tail of the remaining output.
const MAX_LOG_BYTES: u64 = 64 << 20;

/// An error means that the worker never started.
pub fn run_worker(
    host: &mut Host,
    workspace: &Path,
    launch: &Launch,
    cancel: &Cancel,
    on_output: &mut dyn FnMut(&[u8]),
) -> Result<WorkerExit> {
    let error_context = format!("cannot start `{}`", format_one_line(&launch.name, 200));
    let command =
        shlex::try_join(launch.arguments.iter().map(String::as_str)).or_invalid(&error_context)?;
    // A failed `exec` is reported out of band, since the worker itself may exit 126 or 127.
    let script = format!(
        "shopt -s execfail; export -n DONEGATE_NOTES; exec -- {command}; echo failed >\"$DONEGATE_NOTES\""
    );
    let inherited = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let env: Vec<_> = inherited
        .filter(|(name, _)| name != "DONEGATE_NOTES")
        .chain(launch.env.iter().cloned())
        .collect();
    let spec = SandboxSpec {
        workspace: workspace.to_owned(),
        capabilities: Capabilities { sandbox: Some(Tier::None), ..Capabilities::default() },
        cancel: cancel.clone(),
        ..SandboxSpec::default()
    };
    let wrap = Program::builtin(&donegate_guests::WRAP);
    let job = Job {
        input: script.as_bytes(),
        env: &env,
        stdin: Stdin::Bytes(launch.stdin.as_bytes()),
        grace_period: KILL_GRACE_PERIOD,
        notes_pipe: true,
        ..Job::new(&wrap, &launch.cwd, launch.timeout.0)
    };
    let secrets = Secrets::new(workspace, env.clone());
    secrets.preload();
    let mut maskers = [StreamMasker::new(&secrets), StreamMasker::new(&secrets)];
    let outcome =
        host.create_sandbox(spec).or_fault(&error_context)?.run_job(job, &mut |progress| {
            if let Progress::Output(stream, bytes) = progress {
                maskers[stream as usize].write_chunk(bytes, &mut *on_output);
            }
        });
    maskers.iter_mut().for_each(|masker| masker.flush_buffer(&mut *on_output));
    if outcome.notes.iter().any(|note| matches!(note, Note::Status(_))) {
        let mut stderr = outcome.stderr.to_text(CapturedOutput::LIMIT);
        secrets.mask_text(&mut stderr);
        let cause = format_one_line(&stderr, 1000);
        return Err(Error::invalid(format!("{error_context}: {cause}; no attempt was used")));
    }
    match outcome.termination {
        // The terminal's Ctrl-C may reach the worker first.
        Termination::Exited(1..) | Termination::Signaled(_) if cancel.is_cancelled() => {
            Ok(WorkerExit::Interrupted)
        }
        Termination::Cancelled => Ok(WorkerExit::Interrupted),
        Termination::Exited(code) => Ok(WorkerExit::Exited(code)),
        Termination::Signaled(signal) => Ok(WorkerExit::Signaled(signal)),
        Termination::TimedOut => Ok(WorkerExit::TimedOut(launch.timeout)),
        // The host killed it.
        Termination::Crashed(_) | Termination::Limit(_) => Ok(WorkerExit::Signaled(libc::SIGKILL)),
        Termination::SpawnFailed(reason) => {
            Err(Error::invalid(format!("{error_context}: {reason}")))
        }
        Termination::InternalError(reason) | Termination::Unsupported(reason) => {
            Err(Error::fault(format!("{error_context}: {reason}")))
        }
    }
}

/// A worker's stdout and stderr, interleaved in arrival order.
pub struct Log {
    file: File,
    written: u64,
    overflow: CapturedOutput,
    outcome: io::Result<()>,
}

impl Log {
    pub fn create(state: &Path, path: &Path) -> io::Result<Self> {
        let file = StateDirectory::new(state).open_file(path)?;
        file.set_len(0)?;
        Ok(Self { file, written: 0, overflow: CapturedOutput::default(), outcome: Ok(()) })
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.written >= MAX_LOG_BYTES {
            self.overflow.push(bytes);
        } else if self.outcome.is_ok() {
            self.written += bytes.len() as u64;
            self.outcome = self.file.write_all(bytes);
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.outcome?;
        self.file.write_all(self.overflow.to_text(CapturedOutput::LIMIT).as_bytes())
    }

    /// Returns the last `byte_count` bytes of the log at `path`.
    pub fn read_tail(path: &Path, byte_count: u64) -> io::Result<String> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut tail = vec![0; length.min(byte_count) as usize];
        file.read_exact_at(&mut tail, length.saturating_sub(byte_count))?;
        Ok(String::from_utf8_lossy(&tail).into_owned())
    }
}
