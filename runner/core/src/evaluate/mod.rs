//! The one completion condition. Every command that gives a verdict calls [`Evaluator::evaluate`].
//!
//! `Gate` -> `CheckSpec` -> `execute` -> `CheckOutcome` -> rules -> `Violation`s -> `Report`

mod attribution;
mod base_run;
mod base_variables;
mod blame;
mod budget;
mod cache;
mod canary;
mod command;
mod copy_retry;
mod denials;
mod digests;
mod execute;
mod expect;
mod git;
mod hints;
mod layer_plan;
mod layers;
mod mandatory;
mod needs;
mod new_tests;
mod outputs;
mod post_conditions;
mod request;
mod reuse;
mod run;
mod schedule;
mod scripts;
mod services;
mod snapshot;
mod status;
mod worker_result;

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Instant;

use donegate_fs::normalize;
use donegate_host::{Host, SandboxSpec};

pub use self::base_run::BaseRun;
use self::base_variables::BaseVariables;
pub use self::command::CommandReport;
use self::copy_retry::create_retry_request;
use self::denials::expand_denials;
use self::git::GitAccess;
use self::layers::{LayerStore, SandboxSummary};
use self::request::DEFAULT_TIMEOUT;
pub use self::request::Request;
use self::reuse::ResultCache;
use self::run::CheckRunner;
use self::services::run_with_services;
pub use self::snapshot::{SnapshotEvaluation, scan_protected_workspace, scan_workspace};
pub use self::worker_result::{WorkerExit, WorkerResult};
use crate::bundle::BundleDirectories;
use crate::criteria::{self, SUBMIT_GATE_ID};
use crate::gate::{self, Gate, Route};
use crate::report::{
    self, CheckReport, Event, Report, ServiceReport, Status, Verdict, Violation, ViolationCode,
};
use crate::rules::protect::{self, ProtectionInput, ScratchWriteGuard};
use crate::rules::submission::{self, JsonGuest};
use crate::secrets::{Secrets, mask_report};
use crate::support::error::{Context, Result};

/// Evaluates workspaces sequentially, and reuses one worker process between evaluations.
pub struct Evaluator {
    host: Host,
    state_directory: PathBuf,
}

impl Evaluator {
    /// Creates an evaluator without starting a process. `state` is the state directory, normally
    /// from [`state_dir`](crate::support::state::state_dir).
    pub fn new(state: &Path) -> Self {
        Self { host: Host::new(state), state_directory: state.to_owned() }
    }

    /// Starts the worker now, so that it initializes while the caller loads the criteria.
    pub fn warm_up(&mut self) {
        self.host.warm_up();
    }

    /// Runs the checks of `gate` on the workspace of `request`, and sends progress to `on_event`.
    /// It never fails: an error is a violation in the report.
    pub fn evaluate(
        &mut self,
        gate: &Gate,
        request: &Request,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Report {
        let start_time = Instant::now();
        let own_secrets = OnceLock::new();
        let secrets = (request.patched.as_ref().map_or(&own_secrets, |it| &it.base.secrets))
            .get_or_init(|| create_secrets(request));
        let mut report = self.evaluate_once(gate, request, secrets, on_event);
        if let Some(fresh) =
            cache::create_confirmation_request(request, &report, start_time.elapsed())
        {
            on_event(Event::Repeating("a proof may not depend on the `cache` directories"));
            report = self.evaluate_once(gate, &fresh, secrets, on_event);
        }
        if let Some(retry) = create_retry_request(request, &report, start_time.elapsed()) {
            on_event(Event::Repeating(
                "overlayfs rejected an operation that a copy of the workspace allows",
            ));
            let retry_report = self.evaluate_once(gate, &retry, secrets, on_event);
            // A workspace that is too large to copy must not turn its failure into an error.
            if retry_report.verdict != Verdict::Error {
                report = retry_report;
            }
        }
        self.attribute_results(gate, request, &mut report);
        report = self.compare_with_base(gate, request, start_time, report);
        self.apply_new_must_fail(gate, request, start_time, &mut report);
        self.apply_canary(gate, request, start_time, &mut report);
        self.confirm_mandatory_checks(gate, request, start_time, &mut report, on_event);
        mask_report(secrets, &mut report);
        report
    }

    /// Calls `callback` with the json guest, in a sandbox with the limits of `request`.
    #[doc(hidden)]
    pub fn with_json_guest<T>(
        &mut self,
        request: &Request,
        callback: impl FnOnce(&mut JsonGuest) -> Result<T>,
    ) -> Result<T> {
        let request = &*expand_denials(request)?.0;
        let spec = request.create_sandbox_spec(Instant::now());
        let sandbox = &mut self.host.create_sandbox(spec).or_fault("cannot set up the sandbox")?;
        callback(&mut JsonGuest {
            sandbox,
            cwd: &request.workspace,
            timeout: request.timeout.unwrap_or(DEFAULT_TIMEOUT).0,
            on_event: &mut |_| {},
        })
    }

    fn evaluate_once(
        &mut self,
        gate: &Gate,
        request: &Request,
        secrets: &Secrets,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Report {
        let start_time = Instant::now();
        let results = ResultCache::new(gate, request, &self.state_directory, false);
        let report = self.evaluate_with_results(gate, request, secrets, &results, on_event);
        if !results.must_repeat() {
            return report;
        }
        on_event(Event::Repeating(reuse::REPEAT_REASON));
        let request = &blame::subtract_elapsed(request, start_time);
        let results = ResultCache::new(gate, request, &self.state_directory, true);
        self.evaluate_with_results(gate, request, secrets, &results, on_event)
    }

    fn evaluate_with_results(
        &self,
        gate: &Gate,
        request: &Request,
        secrets: &Secrets,
        results: &ResultCache,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Report {
        let start_time = Instant::now();
        let (expanded, unenforced, mut setup_error) = match expand_denials(request) {
            Ok((expanded, unmatched_denials)) => (expanded, unmatched_denials, None),
            Err(error) => (Cow::Borrowed(request), Vec::new(), Some(error.to_string())),
        };
        let request = &*expanded;
        let criteria = gate.criteria();

        // Inspect the real workspace before any check can write to it.
        let start_directory = normalize(&request.workspace.join(gate.start()));
        let mut violations =
            outputs::find_missing_outputs(&criteria.outputs, request, &start_directory);
        violations.extend(worker_result::find_worker_violations(
            request.worker,
            request.result.as_ref(),
            criteria.require_result || request.require_result,
            &request.workspace,
        ));
        let bundles =
            BundleDirectories::find(gate.bundles(), &request.trust, &self.state_directory)
                .unwrap_or_else(|error| {
                    violations.push(Violation::from_error("criteria", &error));
                    setup_error = Some("a bundle cannot be used".to_owned());
                    BundleDirectories::default()
                });
        let injected = gate::unpack_injections(gate, &request.capabilities.deny_read)
            .unwrap_or_else(|error| {
                violations.push(Violation::new(ViolationCode::CriteriaError, "inject", &error));
                setup_error = Some(error.to_string());
                Vec::new()
            });
        let state = &self.state_directory;
        if setup_error.is_none()
            && let Err(error) =
                scripts::prepare_scripts(gate, request, &bundles, state, start_time, on_event)
        {
            violations.push(Violation::from_error("script", &error));
            setup_error = Some("a script cannot be used".to_owned());
        }
        let git = GitAccess::find(request).unwrap_or_else(|error| {
            violations.push(Violation::new(ViolationCode::WorkspaceError, "repository", error));
            GitAccess::default()
        });
        let input = ProtectionInput {
            workspace: &request.workspace,
            protection: request.protection.as_deref(),
            base: &request.base,
            patched: request.patched.as_ref(),
            tree: request.tree.as_ref(),
            fresh: request.fresh,
            is_rollout: request.is_rollout,
            capabilities: &request.capabilities,
            allowed_changes: &request.allowed_changes,
        };
        let mut inspection = match git.find_denied_base(gate, request) {
            Some(violation) => {
                violations.push(violation);
                Default::default()
            }
            None => protect::inspect_workspace(gate, input, &self.state_directory),
        };
        violations.append(&mut inspection.violations);
        let overlay = request.base_overlay.as_deref().unwrap_or_default();
        let base_variables =
            BaseVariables::create(gate, request, &bundles, overlay, &self.state_directory)
                .unwrap_or_else(|error| {
                    violations
                        .push(Violation::from_error(format!("base {}", request.base), &error));
                    BaseVariables::default()
                });
        let patch =
            request.patched.as_ref().map_or_default(|it| it.build_overlay(&request.capabilities));
        let mut injected = [&patch[..], &inspection.overlay, overlay, &injected].concat();
        if let Some(canary) = &request.canary {
            canary.apply(&mut injected);
        }
        let spec = SandboxSpec {
            base_directory: base_variables.directory.clone(),
            base_variables: base_variables.values.clone(),
            inject: injected.clone(),
            bundles: bundles.list_paths(),
            network: (!criteria.services.is_empty()).then(Default::default),
            ..cache::configure_cache(gate, request, git.create_sandbox_spec(request, start_time))
        };

        let mut warnings = std::mem::take(&mut inspection.warnings);
        let sandbox = match setup_error {
            Some(message) => Err(io::Error::other(message)),
            None => self.host.create_sandbox(spec.clone()),
        };
        let mut summary = SandboxSummary::new(unenforced);
        let (mut checks, mut services) = (Vec::new(), Vec::new());
        let sandbox = match sandbox {
            Ok(sandbox) => {
                let graph = gate.build_graph();
                let runner =
                    CheckRunner { gate, graph, request, secrets, results, start_time, bundles };
                let injected = injected.split_off(patch.len());
                let guard =
                    ScratchWriteGuard::new(gate, &request.workspace, &mut inspection, injected);
                let layers = LayerStore::new(&runner, &self.host, &spec, sandbox, guard, summary);
                let results;
                (results, services) = run_with_services(&layers, |failed_service| {
                    schedule::run_checks(&layers, failed_service, on_event)
                });
                violations.extend(services.iter().filter_map(ServiceReport::find_violation));
                for result in results {
                    checks.push(result.report);
                    warnings.extend(result.warnings);
                    violations.extend(result.violation);
                }
                let sandbox;
                (summary, sandbox) = layers.finish();
                sandbox
            }
            Err(error) => {
                checks = report_setup_error(gate, &error, on_event);
                Err(error)
            }
        };
        let promises = match sandbox {
            Ok(mut sandbox) => {
                let guest = &mut JsonGuest {
                    sandbox: &mut sandbox,
                    cwd: &request.workspace,
                    timeout: request.timeout.unwrap_or(DEFAULT_TIMEOUT).0,
                    on_event,
                };
                let output = request.submission.as_ref();
                let promises =
                    submission::measure_requirements(gate, output, &checks, guest, &mut violations);
                summary.add_sandbox(&sandbox);
                promises
            }
            Err(error) => {
                if criteria::requires_submission(criteria) {
                    violations.push(Violation::new(
                        ViolationCode::MachineError,
                        SUBMIT_GATE_ID,
                        &error,
                    ));
                }
                Vec::new()
            }
        };
        if request.cancel.is_cancelled() {
            violations.push(Violation::new(
                ViolationCode::MachineError,
                "evaluation",
                "interrupted",
            ));
        }

        violations.splice(..0, checks.iter().filter_map(CheckReport::find_violation));
        Report {
            version: report::VERSION,
            verdict: Verdict::from_violations(&violations),
            score: report::compute_score(&checks, &violations),
            verified: criteria.is_measurable() || !request.outputs.is_empty(),
            partial: false,
            sandbox: summary.tier.to_string(),
            unenforced: summary.unenforced,
            checks,
            services,
            promises,
            owed: violations.iter().map(Violation::to_string).collect(),
            violations,
            warnings,
            changed_tests: inspection.changed_tests,
            bundles: gate.bundles().to_vec(),
            used_cache: summary.used_cache,
            circumstances: None,
            duration_ms: report::to_milliseconds(start_time.elapsed()),
        }
    }
}

/// Finishes every check of `gate` with [`Status::Error`], because the sandbox could not be created.
fn report_setup_error(
    gate: &Gate,
    error: &io::Error,
    on_event: &mut dyn FnMut(Event<'_>),
) -> Vec<CheckReport> {
    let reports = gate.criteria().checks.iter().enumerate().map(|(index, check)| {
        let engine = Route::select(gate, index, None).get_engine();
        CheckReport::new(check, engine, Status::Error, error.to_string())
    });
    reports.inspect(|report| on_event(Event::CheckFinished(report))).collect()
}

/// Returns the secrets in the workspace and the granted variables of `request`.
fn create_secrets(request: &Request) -> Secrets {
    let variables = request.capabilities.allow_env.iter().filter_map(|name| {
        Some((name.clone(), std::env::var_os(name)?.to_string_lossy().into_owned()))
    });
    Secrets::new(&request.workspace, variables.collect())
}
