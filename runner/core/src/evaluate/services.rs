//! Runs each `[[service]]` in a sandbox of its own, for as long as the checks run.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use donegate_host::{Cancel, SandboxSpec, Stream, Termination};

use super::execute::{CheckSpec, execute};
use super::layers::LayerStore;
use super::post_conditions::find_scratch_change;
use super::run::{CheckLayer, CheckResult};
use super::status::{EvaluationState, classify_termination};
use crate::criteria::{Check, Service};
use crate::gate::{Gate, Passthrough};
use crate::report::{Engine, Event, ServiceReport, Status};
use crate::support::time_limit::TimeLimit;

const MAX_LIFETIME: TimeLimit = TimeLimit(Duration::from_hours(366 * 24));
const MAX_LOG_BYTES: usize = 64 << 10;
/// The interval at which the wait for `ready` checks for an interrupt.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Stops a service when it is dropped, so that a panic cannot leave the scope waiting.
struct StopGuard(Cancel);

impl Drop for StopGuard {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Starts the services in order, calls `run_checks`, and stops them. `run_checks` gets the name of
/// the service that did not become ready, if any.
pub(super) fn run_with_services(
    layers: &LayerStore,
    run_checks: impl FnOnce(Option<&str>) -> Vec<CheckResult>,
) -> (Vec<CheckResult>, Vec<ServiceReport>) {
    let request = layers.runner.request;
    thread::scope(|scope| {
        let mut started = Vec::new();
        let mut failed_name = None;
        for service in &layers.runner.gate.criteria().services {
            let stop = Cancel::default();
            let (ready_sender, ready_receiver) = mpsc::channel();
            let guard = StopGuard(stop.clone());
            let on_ready = move || _ = ready_sender.send(());
            let handle = scope.spawn(move || run_service(layers, service, stop, on_ready));

            let timeout = service.get_ready_timeout();
            let failure = wait_until_ready(&ready_receiver, timeout, &request.cancel).err();
            let is_ready = failure.is_none();
            started.push((guard, handle, failure));
            if !is_ready {
                failed_name = Some(format!("service {}", service.id));
                break;
            }
        }
        let results = run_checks(failed_name.as_deref());

        // In reverse, since a service may exit when an earlier one does.
        let reports = started.into_iter().rev().map(|(guard, handle, failure)| {
            drop(guard);
            let mut report = handle.join().unwrap_or_else(|panic| resume_unwind(panic));
            if let Some((status, reason)) = failure.filter(|_| report.status == Status::Pass) {
                (report.status, report.reason) = (status, Some(reason));
            }
            report
        });
        let mut reports: Vec<_> = reports.collect();
        reports.reverse();
        let statuses = results.iter().map(|result| result.report.status);
        if statuses.chain(reports.iter().map(|it| it.status)).all(|it| it == Status::Pass) {
            reports.iter_mut().for_each(|report| report.log.clear());
        }
        (results, reports)
    })
}

/// The error is the status and reason for a service that has no failure of its own.
fn wait_until_ready(
    receiver: &Receiver<()>,
    timeout: TimeLimit,
    cancel: &Cancel,
) -> Result<(), (Status, String)> {
    let start_time = Instant::now();
    let reason = loop {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(()) => return Ok(()),
            Err(_) if cancel.is_cancelled() => return Err((Status::Error, "interrupted".into())),
            Err(RecvTimeoutError::Disconnected) => break "by the deadline".to_owned(),
            Err(_) if start_time.elapsed() >= timeout.0 => break format!("within {timeout}"),
            Err(_) => {}
        }
    };
    Err((Status::Timeout, format!("`ready` did not succeed {reason}")))
}

/// Returns when the service exits or `stop` is cancelled.
fn run_service(
    layers: &LayerStore,
    service: &Service,
    stop: Cancel,
    on_ready: impl Fn(),
) -> ServiceReport {
    let runner = layers.runner;
    let id = service.id.clone();
    let cache_name = format!("service\0{id}");
    let sandbox_spec =
        SandboxSpec { cancel: stop, cache_name, is_service: true, ..layers.spec.clone() };
    let mut layer = match layers.create_layer_for_spec(sandbox_spec) {
        Ok(layer) => layer,
        Err(error) => {
            let reason = Some(error.to_string());
            return ServiceReport { id, status: Status::Error, reason, log: String::new() };
        }
    };
    let CheckLayer { sandbox, guard } = &mut layer;
    let gate = Gate::from_unvalidated_command(&format_script(service), runner.gate.start().into());
    let options = Passthrough { engine: Some(Engine::Wrapped), forwards_stdin: false };
    let mut spec = CheckSpec::new(&gate, 0, runner.request, Some(options));
    spec.timeout = MAX_LIFETIME;
    spec.env = runner.bundles.resolve_environment(&service.env);
    spec.env.extend(guard.clear_bytecode(sandbox));
    let job = execute(&spec, sandbox, runner.secrets, &mut |event| {
        if let Event::Output { stream: Stream::Stdout, bytes: [_, ..], .. } = event {
            on_ready();
        }
    })
    .job;

    let (status, mut reason) = match job.termination {
        // Only the deadline times it out, and that ends the checks too.
        Termination::Cancelled | Termination::TimedOut => {
            let check = Check { may_change: service.may_change.clone(), ..Check::default() };
            let change = find_scratch_change(guard, &check, &[], sandbox);
            (if change.is_some() { Status::Fail } else { Status::Pass }, change)
        }
        Termination::Exited(0) => {
            (Status::Fail, Some("it exited with status 0; keep it in the foreground".into()))
        }
        Termination::Exited(code) => (Status::Fail, Some(format!("it exited with status {code}"))),
        ref termination => {
            let state = EvaluationState::capture(runner.request, runner.start_time);
            let (status, reason) = classify_termination(&spec, termination, state);
            (status, Some(reason))
        }
    };
    reason.iter_mut().for_each(|reason| runner.secrets.mask_text(reason));
    layers.close_layer(Ok(layer));
    ServiceReport { id, status, reason, log: job.stderr.to_text(MAX_LOG_BYTES) }
}

/// A jail runs one command at a time, so one script runs both `run` and `ready`. It writes the log
/// to standard error, and one line to standard output when `ready` has succeeded.
fn format_script(service: &Service) -> String {
    let quote = |command: &str| format!("'{}'", command.replace('\'', r"'\''"));
    let (run, ready) = (quote(&service.run), quote(service.ready.as_deref().unwrap_or_default()));
    format!(
        r#"(eval {run}) >&2 &
set -- $!
{{
  until _output=$(exec 2>&1; eval {ready}); do
    [ "$_output" = "${{_previous-}}" ] || printf 'ready: %s\n' "$_output" >&2
    _previous=$_output
    sleep 0.05
  done
  echo
}} &
wait $1"#
    )
}
