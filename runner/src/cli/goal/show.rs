//! `donegate goal show`

use donegate_core::criteria::OutputForm;
use donegate_core::gate;
use donegate_core::rules::submission;
use donegate_core::support::error::{Error, Exit, Result};

use super::{GoalSelector, format_headline};
use crate::cli::global::Global;
use crate::cli::output::{print, print_json};
use crate::goal::Goals;
use crate::render::terminal::TextFormat;

const EXAMPLES: &str = "\
Examples:
  donegate goal show
  codex exec 'do the goal'; donegate goal show --exit-code
  donegate goal show --schema > output.schema.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    which: GoalSelector,
    /// Exit 1 unless the goal is complete and the tree is unchanged since its proof
    #[arg(long)]
    exit_code: bool,
    /// Print only the JSON Schema that a submission must meet
    #[arg(long, group = "only")]
    schema: bool,
    /// Print only the submitted output, as it is stored
    #[arg(long, group = "only")]
    output: bool,
    /// Print only what donegate measured, as a MoltNet `verification` record
    #[arg(long, group = "only")]
    verification: bool,
}

pub fn run(args: Args, goals: &Goals, global: &Global) -> Result<Exit> {
    let summary = goals.summarize(goals.case(&args.which.resolve_goal(goals, global)?.id)?)?;
    let goal = &summary.case.goal;
    let gate = &summary.case.terms.gate;
    let missing = |item: &str| Error::refused(format!("goal {} has no {item}", goal.id));
    if args.schema {
        print_json(
            &gate::build_output_schema(gate, OutputForm::Submitted)
                .ok_or_else(|| missing("schema"))?,
        )?;
    } else if args.output {
        let submission = summary.case.submission.as_ref().ok_or_else(|| missing("submission"))?;
        print(&format!("{}\n", submission.text()))?;
    } else if args.verification {
        let report = summary
            .report()
            .ok_or_else(|| missing("evaluation yet; `donegate goal check` makes one"))?;
        print_json(&submission::build_verification_record(gate, report))?;
    } else if global.json {
        print_json(&summary.to_json())?;
    } else {
        print(&format!(
            "{}{}",
            format_headline(goal),
            TextFormat::for_stdout(goal.proof.is_some()).format_summary(&summary)
        ))?;
    }
    Ok(match summary.verdict().into() {
        _ if !args.exit_code => Exit::Complete,
        Exit::Complete if summary.tree_changed == Some(true) => Exit::Incomplete,
        exit => exit,
    })
}
