//! Runs one attempt of one check: spec, execution, status rules, post-conditions.

use std::time::{Duration, Instant};

use donegate_fs::normalize;
use donegate_host::{ReadSet, Sandbox};

use super::budget::CheckOutput;
use super::execute::{CheckSpec, execute};
use super::request::Request;
use super::reuse::ResultCache;
use super::status::{self, EvaluationState};
use super::{hints, needs, post_conditions};
use crate::bundle::BundleDirectories;
use crate::gate::{CheckGraph, Gate};
use crate::report::{CheckReport, Engine, Event, Status, Violation, ViolationCode, Warning};
use crate::rules::ignored_sources;
use crate::rules::protect::ScratchWriteGuard;
use crate::rules::test_results::{DefaultReports, InstalledReporters, ReportFiles};
use crate::secrets::{Secrets, mask_check};

/// The inputs that the checks of one evaluation share, across threads.
pub(super) struct CheckRunner<'a> {
    pub gate: &'a Gate,
    pub graph: CheckGraph,
    pub request: &'a Request,
    pub secrets: &'a Secrets,
    pub results: &'a ResultCache<'a>,
    /// The time from which `request.deadline` counts.
    pub start_time: Instant,
    pub bundles: BundleDirectories,
}

/// A sandbox that contains the writes of a check's dependencies.
pub(super) struct CheckLayer<'a> {
    pub sandbox: Sandbox,
    pub guard: ScratchWriteGuard<'a>,
}

pub(super) struct CheckResult {
    /// Has no output until the budget attaches `output`.
    pub report: CheckReport,
    pub output: CheckOutput,
    pub warnings: Vec<Warning>,
    /// A violation other than the check's own status.
    pub violation: Option<Violation>,
    /// Set if the run was observed.
    pub read_set: Option<ReadSet>,
}

impl From<CheckReport> for CheckResult {
    fn from(report: CheckReport) -> Self {
        Self {
            report,
            output: CheckOutput::default(),
            warnings: Vec::new(),
            violation: None,
            read_set: None,
        }
    }
}

impl<'a> CheckRunner<'a> {
    pub fn create_spec(&self, index: usize) -> CheckSpec<'a> {
        let spec = CheckSpec::new(self.gate, index, self.request, None);
        CheckSpec { env: self.bundles.resolve_environment(&spec.check.env), ..spec }
    }

    /// Returns the result of the check at `index` if it must not start.
    pub fn find_skip_result(
        &self,
        index: usize,
        fail_fast_id: Option<&str>,
    ) -> Option<CheckResult> {
        let state = EvaluationState::capture(self.request, self.start_time);
        let spec = CheckSpec::new(self.gate, index, self.request, None);
        status::find_skip_report(&spec, EvaluationState { fail_fast_id, ..state }).map(Into::into)
    }

    /// Runs the check at `index` once over `layer`.
    pub fn run_check(
        &self,
        index: usize,
        layer: &mut CheckLayer,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> CheckResult {
        let spec = self.create_spec(index);
        let check = spec.check;
        let start_directory = normalize(&self.request.workspace.join(self.gate.start()));
        let sandbox = &mut layer.sandbox;
        match needs::find_missing_grants(&check.needs, self.request, &start_directory, sandbox) {
            Some(reason) => {
                CheckReport::new(check, spec.route.get_engine(), Status::Error, reason).into()
            }
            None => self.reuse_or_run(spec, layer, on_event),
        }
    }

    pub fn run_spec(
        &self,
        mut spec: CheckSpec,
        CheckLayer { sandbox, guard }: &mut CheckLayer,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> CheckResult {
        let check = spec.check;
        let request = self.request;
        let mut warnings = Vec::new();
        let report_pattern = check.tests.as_ref().and_then(|rules| rules.report.as_ref());
        let report_files = report_pattern.map(|pattern| {
            ReportFiles::prepare(pattern, spec.cwd.clone(), &request.workspace, sandbox)
        });

        let default_reports = match report_files {
            Some(_) => DefaultReports::default(),
            None => DefaultReports::prepare(
                &spec.prepared.command,
                &spec.cwd,
                &request.workspace,
                sandbox,
            ),
        };

        let dependencies = self.graph.list_ancestors(spec.index);
        let dependency_time =
            if dependencies.is_empty() { Duration::ZERO } else { self.start_time.elapsed() };
        let mut reporters = None;
        let outcome = loop {
            if spec.route.get_engine() != Engine::Compiled {
                spec.env.extend(guard.clear_bytecode(sandbox));
            }
            if spec.route.get_engine() == Engine::Wrapped {
                reporters = InstalledReporters::install(
                    check,
                    &spec.prepared.command,
                    request.needs_all_tests(check),
                    &request.workspace,
                    &spec.cwd,
                    &mut spec.env,
                    sandbox,
                );
            }
            spec.observe |= hints::needs_observation(&spec, request, dependency_time);
            // A repetition for hints would change a service's state again.
            spec.observe |= !self.gate.criteria().services.is_empty();
            let outcome = execute(&spec, sandbox, self.secrets, on_event);
            if !spec.select_fallback(&outcome) {
                break outcome;
            }
        };

        let mut report = status::create_report(
            &spec,
            &outcome,
            EvaluationState::capture(request, self.start_time),
        );
        // First, because known test failures can restore a pass. The later rules only fail one.
        let report_paths = post_conditions::apply_test_rules(
            &spec,
            &mut report,
            post_conditions::TestInputs {
                output: outcome.test_output,
                reporters,
                job: &outcome.job,
                workspace: &request.workspace,
                report_files,
                default_reports,
            },
            &mut warnings,
            sandbox,
        );
        let hidden_failure = status::find_hidden_failure(&spec, &outcome.job);
        warnings.extend(status::list_tier_warnings(&spec, &outcome.job));
        warnings.extend(spec.prepared.watch.unwatched.iter().map(|reason| {
            Warning::new(
                "unwatched_command",
                format_args!("check {}", check.id),
                format_args!("a failure can go unnoticed: {reason}"),
            )
        }));
        warnings.extend(spec.prepared.refusals.iter().map(|refusal| {
            Warning::new(refusal.code, format_args!("check {}", check.id), &refusal.message)
        }));
        let may_have_written = report.engine != Engine::Compiled || !report_paths.is_empty();
        let scratch_change = may_have_written
            .then(|| post_conditions::find_scratch_change(guard, check, &report_paths, sandbox))
            .flatten();
        let is_required = |index: usize| self.gate.criteria().checks[index].is_required();
        let mut violation = None;
        if let Some(reason) = &scratch_change
            && !report.required
            && self.graph.list_descendants(spec.index).into_iter().any(is_required)
        {
            let subject = format!("the checks after {}", check.id);
            violation = Some(Violation::new(ViolationCode::ScratchChanged, subject, reason));
        }
        if let Some(reason) = hidden_failure.or(scratch_change).or(outcome.stdout_mismatch) {
            report.fail(reason);
        }

        if report.status == Status::Pass {
            warnings.extend(outcome.job.read_set.as_ref().and_then(|read_set| {
                ignored_sources::find_warning(
                    &check.id,
                    read_set,
                    &request.workspace,
                    request.work_start_time,
                )
            }));
        } else if request.canary.is_none() {
            // Without the reporters' variables, which name paths in this sandbox.
            let spec = CheckSpec { route: spec.route, ..self.create_spec(spec.index) };
            let dependencies = dependencies.into_iter().map(|index| self.create_spec(index));
            report.denied = hints::find_denial(spec, &outcome.job, dependencies, sandbox);
        }
        mask_check(self.secrets, &mut report);
        let output = [outcome.job.stdout, outcome.job.stderr];
        let mut read_set = outcome.job.read_set;
        // Removing an old test report is part of the check's effect.
        if let Some(read_set) = &mut read_set {
            for path in report_paths {
                read_set.paths.entry(path).or_default().write = true;
            }
        }
        CheckResult { report, output, warnings, violation, read_set }
    }
}
