//! `donegate check`

use std::path::{Path, PathBuf};

use donegate_core::evaluate::{Evaluator, Request, SnapshotEvaluation};
use donegate_core::report::Event;
use donegate_core::rules::base::Base;
use donegate_core::rules::submission::Submission;
use donegate_core::support::error::{Exit, Result};
use donegate_core::support::output_file::{FileKind, OutputFile};
use donegate_core::support::state::state_dir;
use donegate_core::support::workspace::Workspace;

use super::base_criteria::BaseCopy;
use super::flags::{AllowChangeFlags, CriteriaFlags, JobsFlag, RequestFlags};
use super::global::Global;
use super::interrupt::Interrupt;
use super::output::{print, print_json};
use super::receipt::ReceiptFlags;
use super::reports::ReportFlags;
use crate::batch::{self, RewardDirectory, SourcePaths};
use crate::render::terminal::{ProgressDisplay, TextFormat};

const EXAMPLES: &str = "\
Examples:
  donegate check
  donegate check --run 'cargo test' --run '! grep -rn TODO src' --timeout 5m
  donegate check release.toml --allow-port 5432 --json
  donegate check --base origin/main --criteria-from-base";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    criteria: CriteriaFlags,
    /// Run only this check and those that it depends on, for a partial report; may be repeated
    #[arg(long, value_name = "ID", conflicts_with_all = ["receipt", "reward", "require"])]
    only: Vec<String>,
    /// Skip the checks after the first required one that fails
    #[arg(long)]
    fail_fast: bool,
    /// Reuse no result, and neither read nor update any cache
    #[arg(long)]
    fresh: bool,
    /// The git revision or directory where the work started; enables the default protections [default: HEAD]
    #[arg(long, value_name = "REV|DIR")]
    base: Option<String>,
    /// Read the criteria, the policy and the files that they name from the base, as CI should
    #[arg(long, requires = "base")]
    criteria_from_base: bool,
    #[command(flatten)]
    allowed_changes: AllowChangeFlags,
    /// The JSON output to validate against `output_schema` and `assertions`
    #[arg(long, value_name = "FILE")]
    submission: Option<PathBuf>,
    /// Evaluate the current directory as a rollout, and write its Harbor score to DIR
    #[arg(long, value_name = "DIR")]
    reward: Option<PathBuf>,
    /// Show all output, including that of passing checks
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    concurrency: JobsFlag,
    #[command(flatten)]
    request: RequestFlags,
    #[command(flatten)]
    reports: ReportFlags,
    #[command(flatten)]
    receipt: ReceiptFlags,
}

/// Removes stale scores and reports when the command line fails before [`run`]. Scans the raw
/// arguments, since the parser stops at the first invalid one.
pub fn remove_stale_outputs() {
    let arguments: Vec<_> = std::env::args_os().collect();
    let value_of = |flag: &str| {
        let separate_value =
            arguments.windows(2).find(|pair| pair[0] == flag).map(|pair| Path::new(&pair[1]));
        separate_value.or_else(|| {
            arguments
                .iter()
                .find_map(|argument| argument.to_str()?.strip_prefix(flag)?.strip_prefix('='))
                .map(Path::new)
        })
    };
    let directory = value_of("-C").unwrap_or(Path::new("."));
    if let Some(path) = value_of("--reward") {
        let _ = RewardDirectory::new(&directory.join(path), directory).clear();
    }
    for (flag, kind) in [
        ("--junit", FileKind::Junit),
        ("--ctrf", FileKind::Ctrf),
        ("--markdown", FileKind::Markdown),
        ("--receipt", FileKind::Receipt),
    ] {
        if let Some(path) = value_of(flag) {
            let output = OutputFile::new(&directory.join(path), kind);
            let _ = output.with_workspace(directory).remove_stale();
        }
    }
}

pub fn run(mut args: Args, global: &Global) -> Result<Exit> {
    let reports = args.reports.prepare_files();
    args.receipt.remove_stale();
    let reward = args.reward.as_deref().map(|path| RewardDirectory::new(path, Path::new(".")));
    reward.as_ref().map_or(Ok(()), RewardDirectory::clear)?;
    let mut evaluator = Evaluator::new(&state_dir()?);
    evaluator.warm_up();
    // A rollout could create a repository above its directory, which would move the workspace root.
    let workspace = match reward {
        Some(_) => Workspace::at(Path::new("."))?,
        None => global.discover_workspace()?,
    };
    let base_copy = args.base.as_deref().filter(|_| args.criteria_from_base).map(|base| {
        let base = Base::parse(base, &workspace.root);
        BaseCopy::create(base, &workspace, global.directory.as_deref(), &state_dir()?)
    });
    let base_copy = base_copy.transpose()?;
    let mut gate = match &base_copy {
        Some(copy) => {
            args.base = copy.commit.clone().or(args.base);
            copy.map_arguments(&mut args.criteria, &mut args.request.capabilities);
            copy.load_gate(&args.criteria)?
        }
        None => args.criteria.load(&workspace)?.freeze_measurable()?,
    };
    if !args.only.is_empty() {
        let indexes = args.only.iter().map(|id| gate.find_check_index(id));
        let ids = gate.list_ids_with_dependencies(indexes.collect::<Result<_>>()?);
        gate = gate.select_checks(&ids);
    }
    let receipt = args.receipt.prepare_receipt(&gate, &workspace.root)?;

    let base = match (args.base.as_deref(), &reward) {
        (base, Some(_)) => batch::validate_rollout(
            &gate,
            &SourcePaths::resolve(&gate.sources)?,
            base,
            &workspace.root,
        )?,
        (Some(base), None) => Base::parse(base, &workspace.root),
        (None, None) => Base::default(),
    };
    let interrupt = Interrupt::watch()?;
    let mut request = Request {
        fail_fast: args.fail_fast,
        // Another pull request could have written the `cache` directories.
        fresh: args.fresh || receipt.is_some() || args.criteria_from_base,
        is_rollout: reward.is_some(),
        base,
        allowed_changes: args.allowed_changes.resolve_paths(&workspace)?,
        submission: args.submission.as_deref().map(Submission::read).transpose()?,
        jobs: args.concurrency.jobs,
        cancel: interrupt.cancel.clone(),
        ..args.request.build_request(&workspace)?
    };

    if request.is_rollout {
        batch::validate_environment(&request.capabilities, &workspace.root)?;
    }
    let bundle_directory = base_copy.as_ref().and_then(|copy| copy.find_bundle_directory(&gate));
    request.capabilities.allow_read.extend(bundle_directory);

    let reports = reports.bind_request(&request);
    let receipt = receipt.map(|order| order.bind_request(&request));
    donegate_core::bundle::verify_signers(gate.bundles(), &request.trust)?;
    // With a deadline, modules compile during the evaluation, which it limits.
    if request.deadline.is_none() {
        super::modules::validate_modules(&gate)?;
    }
    let format = (!global.json).then(|| TextFormat::for_stdout(args.verbose));
    let mut live = ProgressDisplay::new(gate.criteria().checks.len(), format);
    let on_event = &mut |event: Event<'_>| live.on_event(event);
    let SnapshotEvaluation { mut report, tree, .. } = match receipt {
        Some(_) => evaluator.evaluate_snapshot(&gate, &request, on_event),
        None => evaluator.evaluate(&gate, &request, on_event).into(),
    };
    report.partial = !args.only.is_empty();
    report.warnings.extend(base_copy.iter().flat_map(|copy| copy.list_warnings(&gate)));
    let receipt =
        receipt.map_or(Ok(()), |order| order.write_for_report(&gate, &report, tree.as_deref()));

    let written = reward
        .map_or(Ok(()), |reward| reward.write(&report))
        .and(reports.write(&report))
        .and(receipt);
    match format {
        Some(format) => print(&format.format_verdict(&report))?,
        None => print_json(&report)?,
    }
    written.map(|()| report.verdict.into())
}
