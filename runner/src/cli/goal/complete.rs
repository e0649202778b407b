//! `donegate goal complete` and `donegate goal check`

use donegate_core::evaluate::Request;
use donegate_core::rules::submission;
use donegate_core::support::error::{Error, Exit, Result};
use serde_json::json;

use super::{GoalSelector, format_headline, print_goal, report_refusal};
use crate::cli::flags::{JobsFlag, RequestFlags};
use crate::cli::global::Global;
use crate::cli::interrupt::Interrupt;
use crate::cli::output::print;
use crate::cli::receipt::ReceiptFlags;
use crate::cli::reports::ReportFlags;
use crate::flow::evaluate_goal;
use crate::goal::{Completion, Decision, GoalStatus, Goals, Intent};
use crate::render::terminal::{ProgressDisplay, TextFormat};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: GoalSelector,
    /// Skip the checks after the first required one that fails
    #[arg(long)]
    fail_fast: bool,
    /// Show all output even if completion is refused
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    concurrency: JobsFlag,
    #[command(flatten)]
    request: RequestFlags,
    #[command(flatten)]
    receipt: ReceiptFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

pub fn run(
    args: Args,
    goals: &mut Goals,
    global: &Global,
    requests_completion: bool,
) -> Result<Exit> {
    let reports = args.reports.prepare_files();
    args.receipt.remove_stale();
    let case = goals.case(&args.which.resolve_goal(goals, global)?.id)?;
    // After a failed `goal new`, the previous goal's proof must not be reported as a success.
    if requests_completion
        && case.goal.status == GoalStatus::Complete
        && args.which.get_name().is_none()
    {
        let id = &case.goal.id;
        let error = Error::refused(format!(
            "no goal is open here; the latest, {id}, is already complete, and `donegate goal show` has its proof"
        ));
        return report_refusal(error, id, goals, global);
    }
    let intent = if requests_completion { Intent::Complete } else { Intent::Report };
    let receipt = args.receipt.prepare_receipt(&case.terms.gate, &case.goal.workspace)?;
    let interrupt = Interrupt::watch()?;
    let request = Request {
        fail_fast: args.fail_fast,
        fresh: receipt.is_some(),
        jobs: args.concurrency.jobs,
        cancel: interrupt.cancel.clone(),
        ..args.request.build_goal_request(&case)?
    };

    let reports = reports.bind_request(&request);
    let receipt = receipt.map(|order| order.bind_request(&request));

    // The report is printed only after the result has been recorded.
    let mut live = ProgressDisplay::new(case.terms.gate.criteria().checks.len(), None);
    let Completion { decision, goal, report, tree } =
        match evaluate_goal(goals, &case, request, &mut |event| live.on_event(event), intent) {
            Ok(completion) => completion,
            Err(error) => return report_refusal(error, &case.goal.id, goals, global),
        };
    let written = reports.write(&report);
    let receipt = match (receipt, decision) {
        (Some(order), Decision::Granted | Decision::AlreadyComplete) => {
            order.write_for_goal(&goal, goals)
        }
        (Some(order), Decision::Reported) => {
            order.write_for_report(&case.terms.gate, &report, tree.as_deref())
        }
        _ => Ok(()),
    };
    if global.json {
        let mut fields = json!(report);
        fields["decision"] = json!(decision);
        fields["tree"] = json!(tree);
        if let Some(submission) = &case.submission {
            fields["output_cid"] = json!(submission.cid());
            fields["verification"] =
                submission::build_verification_record(&case.terms.gate, &report);
        }
        print_goal(global, &goal, fields, "")?;
    } else {
        // The report of a completion is its proof, so it includes the output of every check.
        let format = TextFormat::for_stdout(
            args.verbose || matches!(decision, Decision::Granted | Decision::AlreadyComplete),
        );
        let note = if decision == Decision::AlreadyComplete {
            "note: the goal had already been completed\n"
        } else if decision == Decision::Reported && crate::goal::is_driven(goals, &goal.id)? {
            "note: this only reports; `donegate loop` decides once the worker has exited\n"
        } else {
            ""
        };
        print(&format!("{}{note}{}", format_headline(&goal), format.format_report(&report)))?;
    }
    written.and(receipt).map(|()| report.verdict.into())
}
