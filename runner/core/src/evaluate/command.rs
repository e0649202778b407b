//! Runs one command for `donegate exec`: no masking, no post-conditions and no verdict.

use std::time::{Duration, Instant};

use super::Evaluator;
use super::budget::OutputBudget;
use super::denials::expand_denials;
use super::execute::{CheckSpec, execute};
use super::git::GitAccess;
use super::hints;
use super::request::Request;
use super::status::{EvaluationState, create_report, find_skip_report, list_tier_warnings};
use crate::gate::{Gate, Passthrough};
use crate::report::{CheckReport, Event, Status, Warning};
use crate::secrets::Secrets;

/// The result of [`Evaluator::execute_command`].
pub struct CommandReport {
    /// The command's termination and output. An error of donegate's is [`Status::Error`].
    pub check: CheckReport,
    /// The restrictions that the sandbox could not enforce.
    pub unenforced: Vec<String>,
    /// The operations that only the sandbox tier refused.
    pub warnings: Vec<Warning>,
}

impl Evaluator {
    /// Runs the only check of `gate`, which comes from [`Gate::from_unvalidated_command`].
    #[doc(hidden)]
    pub fn execute_command(
        &mut self,
        gate: &Gate,
        options: Passthrough,
        request: &Request,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> CommandReport {
        let start_time = Instant::now();
        let mut spec = CheckSpec::new(gate, 0, request, Some(options));
        let mut unenforced = Vec::new();
        let mut warnings = Vec::new();
        let setup = expand_denials(request).map_err(std::io::Error::other);
        let sandbox = setup.and_then(|(request, unmatched_denials)| {
            unenforced = unmatched_denials;
            // With an invalid pointer the command still runs, and git reports the error itself.
            let git = GitAccess::find(&request).unwrap_or_default();
            self.host.create_sandbox(git.create_sandbox_spec(&request, start_time))
        });
        let check = match sandbox {
            Ok(mut sandbox) => {
                let skip_report =
                    find_skip_report(&spec, EvaluationState::capture(request, start_time));
                let report = skip_report.unwrap_or_else(|| {
                    let outcome = loop {
                        spec.observe = hints::needs_observation(&spec, request, Duration::ZERO);
                        let outcome = execute(&spec, &mut sandbox, &Secrets::default(), on_event);
                        if !spec.select_fallback(&outcome) {
                            break outcome;
                        }
                    };
                    let mut report = create_report(
                        &spec,
                        &outcome,
                        EvaluationState::capture(request, start_time),
                    );
                    warnings = list_tier_warnings(&spec, &outcome.job);
                    if report.status != Status::Pass {
                        report.denied =
                            hints::find_denial(spec, &outcome.job, [].into_iter(), &mut sandbox);
                    }
                    let mut budget = OutputBudget::new();
                    budget.add_output(0, [outcome.job.stdout, outcome.job.stderr]);
                    budget.attach_output(0, &mut report);
                    report
                });
                unenforced.extend(sandbox.list_unenforced());
                report
            }
            Err(error) => CheckReport::new(
                spec.check,
                spec.route.get_engine(),
                Status::Error,
                error.to_string(),
            ),
        };
        on_event(Event::CheckFinished(&check));
        CommandReport { check, unenforced, warnings }
    }
}
