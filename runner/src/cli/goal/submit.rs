//! `donegate goal submit`

use std::path::PathBuf;

use donegate_core::rules::submission::{ExecutorMetadata, read_payload};
use donegate_core::support::error::{Exit, Result};
use donegate_core::support::text::format_one_line;
use serde_json::json;

use super::{GoalSelector, print_goal, report_refusal};
use crate::cli::flags::RequestFlags;
use crate::cli::global::Global;
use crate::goal::{Goals, Submitted};

const EXAMPLES: &str = "\
Examples:
  donegate goal submit --file review.json
  make-review | donegate goal submit 3fa9 --file - --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    which: GoalSelector,
    /// The output, as JSON; `-` is standard input
    #[arg(long, value_name = "FILE")]
    file: PathBuf,
    /// Refuse the output unless it has this CID
    #[arg(long, value_name = "CID")]
    output_cid: Option<String>,
    /// The tokens that the agent used, for a run_eval task's stored output
    #[arg(long, value_name = "N", default_value_t = 0)]
    total_tokens: u64,
    /// The trace of the run, for the task types that store one
    #[arg(long, value_name = "TEXT")]
    traceparent: Option<String>,
    #[command(flatten)]
    request: RequestFlags,
}

pub fn run(args: Args, goals: &mut Goals, global: &Global) -> Result<Exit> {
    let payload = read_payload(&args.file)?;
    let case = goals.case(&args.which.resolve_goal(goals, global)?.id)?;
    let executor = ExecutorMetadata {
        total_tokens: args.total_tokens,
        traceparent: args.traceparent,
        output_cid: args.output_cid,
        ..ExecutorMetadata::default()
    };
    let lines = |items: &[String]| -> String {
        items.iter().map(|item| format!("  {}\n", format_one_line(item, 2000))).collect()
    };
    match goals.submit(&case, &payload, executor, args.request.build_goal_request(&case)?) {
        Ok(Submitted::Accepted { goal, submission, owed: violations }) => {
            let warning = if violations.is_empty() {
                ""
            } else {
                "warning: completion will be refused for:\n"
            };
            let text = format!("submitted {}\n{warning}{}", submission.cid(), lines(&violations));
            print_goal(
                global,
                &goal,
                json!({"accepted": true, "output_cid": submission.cid(), "owed": violations}),
                &text,
            )
        }
        Ok(Submitted::Invalid(problems)) => {
            let code = "output_validation_failed";
            let text =
                format!("refused [{code}]; fix these and submit again:\n{}", lines(&problems));
            print_goal(
                global,
                &case.goal,
                json!({"accepted": false, "code": code, "problems": problems}),
                &text,
            )?;
            Ok(Exit::Incomplete)
        }
        Err(error) => report_refusal(error, &case.goal.id, goals, global),
    }
}
