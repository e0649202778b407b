//! `donegate goal retry` and `donegate goal move`

use donegate_core::evaluate::Request;
use donegate_core::report::Verdict;
use donegate_core::support::error::{Exit, Result};
use donegate_core::support::text::{format_one_line, pluralize};
use serde_json::json;

use super::{GoalSelector, print_goal, report_refusal, require_person};
use crate::cli::flags::RequestFlags;
use crate::cli::global::Global;
use crate::cli::interrupt::Interrupt;
use crate::flow;
use crate::goal::{GoalStatus, Goals};
use crate::render::terminal::TextFormat;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  donegate goal retry\n  donegate goal retry shop.2 --attempts 5"
)]
pub struct RetryArgs {
    #[command(flatten)]
    which: GoalSelector,
    /// The number of attempts to grant [default: the initial limit]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempts: Option<u32>,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  donegate goal move shop.2 deploy")]
pub struct MoveArgs {
    /// A ticket such as shop.2, or its goal's id
    id: String,
    /// The target state of a transition, or the current state to restart it
    state: String,
    #[command(flatten)]
    request: RequestFlags,
}

pub fn retry(args: RetryArgs, goals: &Goals, global: &Global) -> Result<Exit> {
    require_person("grant more attempts")?;
    let goal =
        args.which.resolve_preferring(&[GoalStatus::Active, GoalStatus::Blocked], goals, global)?;
    match flow::grant_attempts(goals, &goal, args.attempts) {
        Ok(granted) => {
            let text = if granted == 0 {
                String::new()
            } else {
                format!("granted {}\n", pluralize(granted as usize, "more attempt"))
            };
            print_goal(global, &goals.get(&goal.id)?, json!({"granted": granted}), &text)
        }
        Err(error) => report_refusal(error, &goal.id, goals, global),
    }
}

pub fn move_to(args: MoveArgs, goals: &mut Goals, global: &Global) -> Result<Exit> {
    require_person("move a ticket")?;
    let case = goals.case(&GoalSelector { id: Some(args.id) }.resolve_goal(goals, global)?.id)?;
    let interrupt = Interrupt::watch()?;
    let request =
        Request { cancel: interrupt.cancel.clone(), ..args.request.build_goal_request(&case)? };
    let report = match flow::move_ticket(goals, &case.goal, &args.state, &request) {
        Ok(report) => report,
        Err(error) => return report_refusal(error, &case.goal.id, goals, global),
    };
    let verdict = report.as_ref().map_or(Verdict::Complete, |report| report.verdict);
    let mut fields = report.as_ref().map_or(json!({}), |report| json!(report));
    fields["moved"] = json!(verdict == Verdict::Complete);
    let text = match report.filter(|_| verdict != Verdict::Complete) {
        Some(report) => TextFormat::for_stdout(false).format_report(&report),
        None => format!("moved to {}\n", format_one_line(&args.state, 200)),
    };
    print_goal(global, &goals.get(&case.goal.id)?, fields, &text)?;
    Ok(verdict.into())
}
