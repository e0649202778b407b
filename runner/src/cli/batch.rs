//! `donegate batch`

use std::fs::File;
use std::io::{self, BufReader, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use donegate_core::bundle::BundleStore;
use donegate_core::evaluate::{Evaluator, Request};
use donegate_core::gate::Draft;
use donegate_core::support::error::{Context, Exit, Result};
use donegate_core::support::state::state_dir;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::flags::{CapabilityFlags, TimeFlags};
use super::global::Global;
use super::interrupt::Interrupt;
use super::output::print_stderr;
use crate::batch::{Batch, PreviousResults, Summary};

const EXAMPLES: &str = r#"Examples:
  echo '{"id": "a", "workspace": "rollouts/a", "criteria": "task.toml"}' | donegate batch
  donegate batch jobs.jsonl --criteria task.toml --resume out.jsonl >> out.jsonl

A line has `id`, one of `workspace`, `archive` and `patch`, `criteria` (inline or a path) and, to protect files, `base`.
The summary goes to standard error; with --json it is JSON.
Exit codes: 0 all complete, 1 some incomplete, 3 some could not be evaluated."#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Jobs, as JSON Lines [default: standard input]
    input: Option<PathBuf>,
    /// The number of concurrent evaluations [default: one per core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// The criteria for lines without a `criteria` field
    #[arg(long, value_name = "FILE")]
    criteria: Option<PathBuf>,
    /// Skip the jobs that have a report in this output of a previous run
    #[arg(long, value_name = "FILE")]
    resume: Option<PathBuf>,
    /// In each job, skip the checks after the first required one that fails
    #[arg(long)]
    fail_fast: bool,
    #[command(flatten)]
    time: TimeFlags,
    #[command(flatten)]
    capabilities: CapabilityFlags,
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    if let Some(file) = &args.criteria {
        let mut draft = Draft::read(file)?;
        // Each job can set the parameters.
        let placeholders =
            draft.criteria.bundle.as_ref().map_or_default(|it| it.build_placeholders());
        draft.expand(&BundleStore::offline(&state_dir()?), &placeholders)?;
        draft.freeze_measurable()?;
    }
    let input = match args.input.filter(|file| file.as_os_str() != "-") {
        Some(file) => File::open(&file).or_invalid(file.display())?,
        None => duplicate_stream(io::stdin())?,
    };
    let mut output = duplicate_stream(io::stdout())?;
    let earlier = args
        .resume
        .map(|file| PreviousResults::read(&file, &mut output))
        .transpose()?
        .unwrap_or_default();

    let interrupt = Interrupt::watch()?;
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let mut batch = create_batch(&args.time, &args.capabilities, &interrupt)?;
    batch.jobs = args.jobs.map_or_else(cores, usize::from);
    batch.criteria = args.criteria;
    batch.request.fail_fast = args.fail_fast;
    // Reports on the same terminal would corrupt the bar, and already indicate progress.
    let bar = (io::stderr().is_terminal() && !output.is_terminal())
        .then(|| create_progress_bar(&input, &earlier.summary));
    let summary = batch.run(
        BufReader::with_capacity(64 << 10, input),
        &mut output,
        earlier,
        &move |summary| {
            if let Some(bar) = &bar {
                bar.set_message(summary.format_counts());
                bar.set_position(summary.total);
            }
        },
    )?;
    print_stderr(&if global.json {
        json!({"summary": summary}).to_string()
    } else {
        summary.to_string()
    });
    Ok(summary.get_exit_code())
}

/// A batch with one slot and no default criteria. It selects the tier once, so that no job can
/// fall back to a weaker one.
pub fn create_batch(
    time: &TimeFlags,
    flags: &CapabilityFlags,
    interrupt: &Interrupt,
) -> Result<Batch> {
    let (grants, state) = (flags.load_grants()?, state_dir()?);
    let granted = grants.policy.merge(&grants.flags);
    let request = Request {
        trust: grants.trust.clone(),
        jail_tier: granted
            .sandbox
            .or_else(|| Evaluator::new(&state).find_jail_tier(granted.allow_net)),
        // The evaluations themselves occupy the cores.
        jobs: Some(std::num::NonZeroUsize::MIN),
        cancel: interrupt.cancel.clone(),
        timeout: time.timeout,
        deadline: time.deadline,
        ..Request::default()
    };
    Ok(Batch { jobs: 1, criteria: None, grants, request, state })
}

/// Duplicates a standard stream, to bypass the buffer and the lock of `std`.
fn duplicate_stream(stream: impl AsFd) -> Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from).or_fault("cannot use a standard stream")
}

fn create_progress_bar(input: &File, earlier: &Summary) -> ProgressBar {
    let (bar, template) = match count_lines(input) {
        Ok(total) => (ProgressBar::new(total), "{bar:30} {pos}/{len} jobs, {eta} left: {wide_msg}"),
        Err(_) => (ProgressBar::no_length(), "{spinner} {pos} jobs, {per_sec}: {wide_msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar =
        bar.with_style(style).with_position(earlier.total).with_finish(ProgressFinish::AndClear);
    bar.reset_eta();
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

/// Counts lines without moving the file offset. Fails for a pipe.
fn count_lines(input: &File) -> io::Result<u64> {
    use std::os::unix::fs::FileExt;
    let (mut buffer, mut offset, mut lines) = (vec![0; 64 << 10], 0, 0);
    let length = input.metadata()?.len();
    loop {
        let read = input.read_at(&mut buffer, offset)?;
        lines += memchr::memchr_iter(b'\n', &buffer[..read]).count() as u64;
        offset += read as u64;
        if read == 0 || offset >= length {
            return Ok(lines);
        }
    }
}
