//! Runs one job in a worker. The supervisor owns the deadline, the output and the termination.

mod context;
mod observation;
mod pool;
mod recorder;

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

pub use context::JobContext;
pub use pool::WorkerPool;
use pool::{ViewKind, Worker};
use recorder::Recorder;

use crate::capabilities::Tier;
use crate::channel::Channel;
use crate::compiler::CompileError;
use crate::deadline::Deadline;
use crate::helper::Role;
use crate::jail::{CommandRequest, Supervision};
use crate::job::{
    FileAccess, Job, Note, Outcome, Progress, ResourceUsage, Stdin, Stream, Termination,
};
use crate::read_set::ReadSet;
use crate::sys::code::NativeCode;
use crate::trace::Trace;
use crate::worker::protocol::{ExecResult, FromWorker, RunRequest, ToWorker};
use crate::{code_cache, engine};

/// The limit on each stream that a module captures from an `exec`.
const MAX_CAPTURED_BYTES: usize = 16 << 20;
/// The remaining time in microseconds, for a guest that reports its timeout.
const TIMEOUT_VARIABLE: &str = "DONEGATE_TIMEOUT_US";
const DEFAULT_GUEST_MEMORY_BYTES: u64 = 1 << 30;

pub fn run_job(
    context: &mut JobContext,
    job: Job<'_>,
    on_progress: &mut dyn FnMut(Progress<'_>),
) -> Outcome {
    let _span = tracing::info_span!("job", guest = %job.program.name).entered();
    let deadline = context.deadline.clone();
    let mut supervisor = Supervisor {
        context,
        job,
        deadline,
        recorder: Recorder::new(on_progress),
        trace: Trace::default(),
        worker_supervision: None,
    };
    let termination = supervisor.supervise_job().unwrap_or_else(|termination| termination);
    let read_set = job.observe.then(|| supervisor.finish_observation(&termination));
    let outcome = supervisor.recorder.into_outcome(termination, read_set);
    tracing::info!(
        termination = outcome.termination.format_for_log(),
        duration = ?outcome.duration,
        stdout_bytes = outcome.stdout.total_bytes(),
        stderr_bytes = outcome.stderr.total_bytes(),
        "job finished"
    );
    outcome
}

enum WorkerReply {
    Terminated(Termination),
    StaleCode(String),
}

struct Supervisor<'a, 'progress> {
    context: &'a mut JobContext,
    job: Job<'a>,
    deadline: Deadline,
    recorder: Recorder<'progress>,
    /// Empty unless the job is observed.
    trace: Trace,
    worker_supervision: Option<Supervision>,
}

impl Supervisor<'_, '_> {
    /// `Err` is a termination that the worker did not report.
    fn supervise_job(&mut self) -> Result<Termination, Termination> {
        self.deadline.ensure_not_expired()?;
        let program = self.job.program;
        // The worker starts first, so that it initializes while the jail is built.
        let mut worker = if program.profile.is_trusted {
            self.context.pool.acquire_worker(self.context.worker.take())?
        } else {
            Worker::start(&self.context.pool.launcher, Role::ModuleWorker)?
        };
        self.prepare_jail()?;
        self.restart_timeout();
        let mut is_cache_stale = false;
        loop {
            let is_loaded = worker.loaded_digests.contains(program.sha256());
            let code = if is_loaded { None } else { Some(self.get_native_code(is_cache_stale)?) };
            // On an error the worker is dropped, which kills it.
            self.send_run_request(&mut worker, code)?;
            match self.run_worker_protocol(&mut worker)? {
                WorkerReply::StaleCode(reason) if is_cache_stale => {
                    return Err(Termination::InternalError(format!(
                        "cannot load compiled code: {reason}"
                    )));
                }
                WorkerReply::StaleCode(reason) => {
                    tracing::info!(reason, "wasmtime rejected the cached code");
                    is_cache_stale = true;
                }
                WorkerReply::Terminated(termination) => {
                    // An untrusted guest's worker is confined to this capability set and may be
                    // compromised, so it is never reused.
                    if program.profile.is_trusted {
                        self.context.worker = Some(worker);
                    }
                    return Ok(termination);
                }
            }
        }
    }

    fn prepare_jail(&mut self) -> Result<(), Termination> {
        let profile = self.job.program.profile;
        let spec = &self.context.spec;
        if profile.is_exec_wrapper {
            self.ensure_native_allowed()?;
        } else if spec.capabilities.relocates_paths() {
            self.context.require_jail("a mount")?;
        } else if !spec.inject.is_empty() {
            self.context.require_jail("`inject`")?;
        } else if matches!(spec.capabilities.sandbox, Some(Tier::Namespaces | Tier::Landlock)) {
            self.context.require_jail("the requested sandbox")?;
        } else if profile.file_access == FileAccess::Preopens || self.context.jail.is_some() {
            // Without a jail, the workspace is read-only for a module.
            self.context.try_start_jail()?;
        }
        Ok(())
    }

    fn restart_timeout(&mut self) {
        self.deadline = self.context.deadline.with_timeout(self.job.timeout);
        self.recorder.start_time = Instant::now();
    }

    fn ensure_native_allowed(&self) -> Result<(), Termination> {
        if self.context.spec.capabilities.no_native {
            return Err(Termination::InternalError(
                "it needs a native program, which --no-native denies".into(),
            ));
        }
        Ok(())
    }

    /// Compile time does not count against the job's timeout.
    fn get_native_code(&mut self, is_cache_stale: bool) -> Result<NativeCode, Termination> {
        let program = self.job.program;
        let JobContext { state_directory, pool, deadline, .. } = &*self.context;
        if !is_cache_stale && let Some(code) = code_cache::open_entry(state_directory, program) {
            tracing::debug!("code cache hit");
            return Ok(code);
        }
        (self.recorder.on_progress)(Progress::Compiling(program.name));
        let result = code_cache::build_entry(
            state_directory,
            program,
            is_cache_stale,
            &pool.launcher,
            deadline,
        );
        self.restart_timeout();
        self.recorder.is_compile_interrupted = matches!(result, Err(CompileError::Interrupted(_)));
        result.map_err(|error| match error {
            CompileError::Invalid(reason) => {
                Termination::InternalError(format!("the guest `{}` {reason}", program.name))
            }
            CompileError::Interrupted(termination) => termination,
        })
    }

    fn send_run_request(
        &self,
        worker: &mut Worker,
        code: Option<NativeCode>,
    ) -> Result<(), Termination> {
        let channel = &worker.process.channel;
        let jail = self.context.jail.as_ref();
        let current_view = if jail.is_some() { ViewKind::Jail } else { ViewKind::Host };
        let reads_files = self.job.program.profile.file_access != FileAccess::None;
        if worker.view.is_none_or(|open_view| reads_files && open_view != current_view) {
            let root = jail.and_then(|jail| jail.root.as_ref()).map(AsFd::as_fd);
            let request = ToWorker::OpenView(Box::new((
                self.context.layout_inputs.clone(),
                self.context.get_scope(),
            )));
            channel.send_with(&request, root.as_slice())?;
            worker.view = Some(current_view);
        }
        let request = ToWorker::Run(self.build_run_request());
        Ok(channel.send_with(&request, code.as_ref().map(AsFd::as_fd).as_slice())?)
    }

    fn run_worker_protocol(&mut self, worker: &mut Worker) -> Result<WorkerReply, Termination> {
        let channel = &worker.process.channel;
        let is_exec_wrapper = self.job.program.profile.is_exec_wrapper;
        if is_exec_wrapper {
            // The guest starts concurrently with the jail. The timeout excludes both.
            self.context.require_jail("a native command")?;
            self.restart_timeout();
        }
        let reports_timeout = self.job.program.profile.reports_timeout;
        let mut interruption = None;
        // Once the wrapped command has exited, the guest only reports that, with no deadline.
        let mut has_command_exited = false;
        loop {
            if !has_command_exited
                && interruption.is_none()
                && let Err(termination) = self.deadline.wait_until_readable(channel.as_fd())
            {
                if reports_timeout && termination == Termination::TimedOut {
                    self.record_final_output(channel);
                }
                // The loop continues, to drain the output that the worker has already sent.
                worker.process.kill();
                interruption = Some(termination);
            }
            let Ok((message, mut descriptors)) = channel.receive_with() else {
                return Err(interruption.unwrap_or_else(|| self.classify_worker_exit()));
            };
            match message {
                FromWorker::Output(stream, bytes) => self.recorder.record_output(stream, &bytes),
                FromWorker::Note(note) => self.recorder.record_note(note),
                _ if interruption.is_some() => {}
                FromWorker::Listener => self.observe_worker(descriptors.pop())?,
                FromWorker::Trace(trace) => self.trace.append(trace),
                FromWorker::Exec { command, capture } => {
                    let result = self.execute_command(command.into_vec(), capture);
                    has_command_exited = is_exec_wrapper;
                    channel.send(&result)?;
                }
                FromWorker::StaleCode(reason) => return Ok(WorkerReply::StaleCode(reason)),
                FromWorker::Terminated { termination, usage, is_workspace_only } => {
                    self.recorder.is_workspace_only = is_workspace_only;
                    self.recorder.record_usage(usage);
                    if reports_timeout {
                        // The guest's own timeout ends with an ordinary exit code.
                        self.deadline.ensure_not_expired()?;
                    }
                    worker.loaded_digests.insert(self.job.program.sha256().into());
                    return Ok(WorkerReply::Terminated(termination));
                }
            }
        }
    }

    /// Records output until the guest terminates, for at most the grace period.
    fn record_final_output(&mut self, channel: &Channel) {
        let end_time = Instant::now() + self.job.grace_period;
        let deadline = Deadline::new(Some(end_time), self.context.spec.cancel.clone());
        while deadline.wait_until_readable(channel.as_fd()).is_ok()
            && let Ok(FromWorker::Output(stream, bytes)) = channel.receive()
        {
            self.recorder.record_output(stream, &bytes);
        }
    }

    fn observe_worker(&mut self, listener: Option<OwnedFd>) -> std::io::Result<()> {
        let listener =
            listener
                .filter(|_| self.job.observe && self.worker_supervision.is_none())
                .ok_or_else(|| std::io::Error::other("the worker sent an unexpected listener"))?;
        let root = self.context.get_view()?.clone_root()?;
        self.worker_supervision = Some(Supervision::attach(listener, root)?);
        Ok(())
    }

    /// Call it after an untrusted guest's worker has been reaped.
    fn finish_observation(&mut self, termination: &Termination) -> ReadSet {
        let mut trace = std::mem::take(&mut self.trace);
        if let Some(worker_trace) =
            self.worker_supervision.take().and_then(|supervision| supervision.finish().trace)
        {
            trace.append(worker_trace);
        }
        if !matches!(termination, Termination::Exited(_) | Termination::Signaled(_)) {
            trace.append(Trace::incomplete("it did not run to its end"));
        }
        if self.context.get_tier() == Tier::None {
            trace = Trace::incomplete("nothing is observed with `--sandbox none`");
        }
        tracing::debug!(
            path_count = trace.entries.len(),
            trace.incomplete_reason,
            "observed the job"
        );
        observation::build_read_set(self.context, trace)
    }

    /// Attributes the worker's unexpected exit to the check, unless the check cannot have caused it.
    fn classify_worker_exit(&self) -> Termination {
        let reason = "the WebAssembly worker died".into();
        let is_isolated_from_check = self.job.program.profile.is_trusted
            && self.context.get_tier().strength() >= Tier::Namespaces.strength();
        if is_isolated_from_check {
            Termination::InternalError(reason)
        } else {
            Termination::Crashed(reason)
        }
    }

    fn build_environment(&self) -> BTreeMap<String, String> {
        let mut variables = self.context.get_environment().clone();
        variables.extend(self.job.env.iter().cloned());
        variables
    }

    fn build_run_request(&self) -> RunRequest {
        let Job { program, input, args, cwd, stdin, .. } = self.job;
        let capabilities = &self.context.spec.capabilities;
        let cwd = self.context.map_path(cwd);
        let pwd = ("PWD".into(), cwd.to_string_lossy().into_owned());
        let timeout = program.profile.reports_timeout.then(|| {
            (TIMEOUT_VARIABLE.into(), self.deadline.get_remaining_time().as_micros().to_string())
        });
        RunRequest {
            sha256: program.sha256().into(),
            profile: program.profile,
            is_component: engine::is_component(&program.wasm),
            input: input.to_vec().into(),
            args: [program.name.to_owned()].into_iter().chain(args.iter().cloned()).collect(),
            env: if program.profile.is_exec_wrapper {
                BTreeMap::new()
            } else {
                self.build_environment().into_iter().chain([pwd]).chain(timeout).collect()
            },
            cwd,
            stdin: match stdin {
                Stdin::Bytes(bytes) if !program.profile.is_exec_wrapper => {
                    Some(bytes.to_vec().into())
                }
                _ => None,
            },
            max_memory_bytes: capabilities
                .limits
                .memory
                .map_or(DEFAULT_GUEST_MEMORY_BYTES, |size| size.0),
            allow_net: capabilities.allow_net,
            allow_port: capabilities.allow_port.clone(),
            observe: self.job.observe,
        }
    }

    /// Implements the `exec` import. If `capture`, the output goes to the guest, not the recorder.
    fn execute_command(&mut self, command: Vec<u8>, capture: bool) -> ExecResult {
        tracing::debug!(command_bytes = command.len(), capture, "running a native command");
        let mut captured = [Vec::new(), Vec::new()];
        let mut notes = Vec::new();
        let mut restrictions = Vec::new();
        let mut usage = ResourceUsage::default();
        let cwd = self.context.map_path(self.job.cwd);
        let permission = self.ensure_native_allowed();
        let launch = CommandRequest {
            command,
            cwd: &cwd,
            env: self.build_environment(),
            stdin: if capture { Stdin::Bytes(&[]) } else { self.job.stdin },
            grace: self.job.grace_period,
            notes: self.job.notes_pipe.then_some(&mut notes),
            trace: (self.job.observe && self.context.get_tier() != Tier::None)
                .then_some(&mut self.trace),
            restrictions: &mut restrictions,
            usage: &mut usage,
        };
        let mut on_output = |stream: Stream, bytes: &[u8]| match &mut captured[stream as usize] {
            _ if !capture => self.recorder.record_output(stream, bytes),
            buffer if buffer.len() <= MAX_CAPTURED_BYTES => buffer.extend_from_slice(bytes),
            _ => {}
        };
        let result = permission
            .and_then(|()| self.context.require_jail("a native command"))
            .and_then(|jail| jail.run(launch, &self.deadline, &mut on_output));
        let mut termination = result.unwrap_or_else(|termination| termination);
        self.recorder.record_usage(usage);
        for restriction in restrictions {
            self.recorder.record_note(Note::Restriction(restriction));
        }
        for line in String::from_utf8_lossy(&notes).lines() {
            self.recorder.record_note(Note::Status(line.into()));
        }
        if captured.iter().any(|stream| stream.len() > MAX_CAPTURED_BYTES) {
            termination = Termination::Limit(format!(
                "a command printed more than the {} MiB that a module can capture",
                MAX_CAPTURED_BYTES >> 20
            ));
        }
        let [stdout, stderr] = captured;
        // Any other termination stops the guest before it reads the output, so record it here.
        if !matches!(termination, Termination::Exited(_) | Termination::Signaled(_)) {
            self.recorder.record_output(Stream::Stdout, &stdout);
            self.recorder.record_output(Stream::Stderr, &stderr);
        }
        ExecResult { termination, stdout: stdout.into(), stderr: stderr.into() }
    }
}
