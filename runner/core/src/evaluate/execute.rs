//! Runs one [`CheckSpec`] and records its [`CheckOutcome`]. Nothing here assigns a status.

use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_fs::normalize;
use donegate_host::{Job, Outcome, Program, Progress, Sandbox, Stdin, Stream, Termination};

use super::digests::OutputHashes;
use super::expect::Expectations;
use super::request::Request;
use crate::criteria::{self, Check};
use crate::gate::{Gate, Passthrough, PreparedCheck, Route};
use crate::report::{Digests, Engine, Event};
use crate::rules::test_results::TestOutputParser;
use crate::script::Language;
use crate::secrets::{MaskedOutput, Secrets};
use crate::support::time_limit::TimeLimit;

/// The time that a script has after its timeout to print a stack trace. The guest's clock starts
/// after the supervisor's, and much later on a loaded machine.
const SCRIPT_GRACE_PERIOD: Duration = Duration::from_secs(1);

/// Every input of one run of a check, except the sandbox's files and capabilities.
pub(super) struct CheckSpec<'a> {
    /// The index of `check` in the criteria.
    pub index: usize,
    pub check: &'a Check,
    pub prepared: &'a PreparedCheck,
    pub route: Route<'a>,
    pub workspace: PathBuf,
    /// The absolute working directory.
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
    pub stdin: Stdin<'a>,
    /// The limit for the compiled run and its fallback together.
    pub timeout: TimeLimit,
    /// Whether the check may run on [`Route::Wrapped`].
    pub allows_wrapping: bool,
    /// The duration of the compiled run, if this spec is its fallback.
    pub compiled_duration: Option<Duration>,
    /// Whether a service is running, in which a run can change state.
    pub has_services: bool,
    /// Whether to record the read set.
    pub observe: bool,
}

/// Everything that was observed in one run of a check.
pub(super) struct CheckOutcome {
    /// The termination, duration, masked output and masked notes.
    pub job: Outcome,
    pub digests: Digests,
    /// The first expectation on standard output that the unmasked stream violated.
    pub stdout_mismatch: Option<String>,
    /// The test summaries in the unmasked output.
    pub test_output: TestOutputParser,
}

impl<'a> CheckSpec<'a> {
    /// The spec of the check at `index` of `gate`. `passthrough` is set for `donegate exec`.
    pub fn new(
        gate: &'a Gate,
        index: usize,
        request: &Request,
        passthrough: Option<Passthrough>,
    ) -> Self {
        let check = &gate.criteria().checks[index];
        let options = passthrough.unwrap_or_default();
        let start = request.workspace.join(gate.start());
        Self {
            index,
            check,
            prepared: &gate.prepared()[index],
            route: Route::select(gate, index, passthrough),
            workspace: request.workspace.clone(),
            cwd: normalize(&start.join(check.cwd.as_ref().map_or(Path::new(""), Path::new))),
            env: check.env.clone().into_iter().collect(),
            stdin: if options.forwards_stdin {
                Stdin::Forward
            } else {
                Stdin::Bytes(check.stdin.as_deref().unwrap_or_default().as_bytes())
            },
            timeout: request.get_check_timeout(check),

            allows_wrapping: options.engine != Some(Engine::Compiled),
            compiled_duration: None,
            has_services: !gate.criteria().services.is_empty(),
            observe: false,
        }
    }

    /// Switches to bash if `outcome` is of a compiled run that could not reproduce bash exactly.
    /// Returns whether the spec must be executed again.
    pub fn select_fallback(&mut self, outcome: &CheckOutcome) -> bool {
        match (&self.route, &outcome.job.termination) {
            (Route::Compiled(_), Termination::Unsupported(reason)) if self.allows_wrapping => {
                self.route = Route::Wrapped(format!("the compiled check gave up: {reason}"));
                self.compiled_duration = Some(outcome.job.duration);
                true
            }
            _ => false,
        }
    }
}

/// Runs `spec` once in `sandbox`. `secrets` are masked in the events and in the captured output.
pub(super) fn execute(
    spec: &CheckSpec,
    sandbox: &mut Sandbox,
    secrets: &Secrets,
    on_event: &mut dyn FnMut(Event<'_>),
) -> CheckOutcome {
    let CheckSpec { index, check, prepared, .. } = *spec;
    let engine = spec.route.get_engine();
    on_event(Event::CheckStarted { index, check, engine });

    let instrumented = prepared.watch.instrumented.as_deref().filter(|_| engine == Engine::Wrapped);
    let mut stdin = spec.stdin;
    let mut script_input;
    let (program, input) = match &spec.route {
        Route::Compiled(compiled) => {
            (&Program::builtin(&donegate_guests::SHELL), compiled.input.as_slice())
        }
        Route::Wrapped(_) => (
            &Program::builtin(&donegate_guests::WRAP),
            instrumented.or(check.run.as_deref()).unwrap_or_default().as_bytes(),
        ),
        Route::Module(program) => (*program, &[][..]),
        Route::Script(script) => {
            let bundle_directory = criteria::find_bundle_directory(&spec.env);
            script_input = script.create_input(&spec.workspace, &spec.cwd, bundle_directory);
            // A component cannot read `Job::input`.
            if script.get_language() == Language::Python {
                script_input.extend(check.stdin.as_deref().unwrap_or_default().bytes());
                stdin = Stdin::Bytes(&script_input);
                (script.get_program(), &[][..])
            } else {
                (script.get_program(), script_input.as_slice())
            }
        }
    };
    let timeout = spec.timeout.0.saturating_sub(spec.compiled_duration.unwrap_or_default());
    let mut job = Job {
        input,
        args: &criteria::expand_module_arguments(&check.args, &spec.env),
        env: &spec.env,
        stdin,
        notes_pipe: instrumented.is_some(),
        observe: spec.observe,
        ..Job::new(program, &spec.cwd, timeout)
    };
    if matches!(spec.route, Route::Script(_)) {
        job.grace_period = SCRIPT_GRACE_PERIOD;
    }

    let may_run_tests = check.tests.is_some() || prepared.command.may_run_tests;
    let mut expectations = Expectations::new(check, prepared);
    let mut test_output = TestOutputParser::default();
    let mut hashes = OutputHashes::default();
    let mut output = MaskedOutput::new(secrets);
    let mut outcome = sandbox.run_job(job, &mut |progress| match progress {
        Progress::Output(stream, bytes) => {
            if may_run_tests {
                test_output.feed(stream, bytes);
            }
            if stream == Stream::Stdout {
                expectations.feed(bytes);
            }
            // The digests cover masked bytes, or they would confirm a guessed password.
            output.write_chunk(stream, bytes, |stream, masked| {
                hashes.feed(stream, masked);
                on_event(Event::Output { index, stream, bytes: masked });
            });
        }
        Progress::Compiling(guest) => on_event(Event::Compiling(guest)),
    });
    output.mask_outcome(&mut outcome, |stream, masked| {
        hashes.feed(stream, masked);
        on_event(Event::Output { index, stream, bytes: masked });
    });
    CheckOutcome {
        job: outcome,
        digests: hashes.finish(program),
        stdout_mismatch: expectations.find_mismatch(),
        test_output,
    }
}
