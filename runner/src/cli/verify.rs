//! `donegate verify`

use std::path::PathBuf;

use donegate_core::bundle::{self, BundleStore, RequirementViolation};
use donegate_core::evaluate::{Evaluator, Request};
use donegate_core::gate::Gate;
use donegate_core::rules::base::Base;
use donegate_core::signing::TrustedKeys;
use donegate_core::support::error::{Error, Exit, Result};
use donegate_core::support::state::state_dir;
use donegate_host::Tier;

use super::flags::{AllowChangeFlags, BundleFlags, JobsFlag, RequestFlags};
use super::global::Global;
use super::interrupt::Interrupt;
use super::output::{print, print_json};
use crate::receipt::{self, Receipt};
use crate::render::terminal::{ProgressDisplay, TextFormat};

const EXAMPLES: &str = "\
Examples:
  donegate verify receipt.json --trust ci.pub --criteria release.toml
  donegate verify receipt.json --rerun

It exits 0 if the receipt is valid, and 1 if not. With --trust, or `trusted_signers` in a policy,
the receipt must be signed by one of those keys.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file that `check --receipt` or `goal receipt` has written
    receipt: PathBuf,
    /// Also evaluate the tree again, with the receipt's criteria and your own capabilities
    #[arg(long)]
    rerun: bool,
    /// The git revision or directory that the rerun compares protected files with [default: HEAD]
    #[arg(long, value_name = "REV|DIR", requires = "rerun")]
    base: Option<String>,
    #[command(flatten)]
    allowed_changes: AllowChangeFlags,
    /// Require exactly these criteria: a file, a bundle or a reference
    #[arg(long, value_name = "FILE")]
    criteria: Option<PathBuf>,
    /// Require this command, as passed to `check --run`; may be repeated
    #[arg(long, value_name = "CMD", allow_hyphen_values = true)]
    run: Vec<String>,
    /// Require this sandbox or a stronger one: landlock, namespaces or wasi
    #[arg(long, value_name = "NAME")]
    require_sandbox: Option<Tier>,
    #[command(flatten)]
    concurrency: JobsFlag,
    #[command(flatten)]
    request: RequestFlags,
    #[command(flatten)]
    bundles: BundleFlags,
}

pub fn run(mut args: Args, global: &Global) -> Result<Exit> {
    let workspace = global.discover_workspace()?;
    let state = state_dir()?;
    let store = BundleStore::online(&state, &crate::registry::OciRegistry);
    args.request.capabilities.namespace = Some(receipt::RECEIPT_NAMESPACE);
    let mut request = args.request.build_request(&workspace)?;
    // These keys authenticate the receipt, which identifies its bundles by digest.
    let trust: TrustedKeys = std::mem::take(&mut request.trust);
    let receipt = Receipt::read(&args.receipt, &trust)?;
    if receipt.signed && trust.keys().is_empty() && !args.rerun {
        return Err(Error::invalid(
            "the receipt is signed; name the keys that you trust with --trust, or evaluate the tree again with --rerun",
        ));
    }

    let required = std::mem::take(&mut args.bundles.require);
    let expected = (args.criteria.is_some() || !args.run.is_empty())
        .then(|| args.bundles.load(&workspace, args.criteria.as_deref(), &args.run)?.restore())
        .transpose()?;
    let mut verification =
        receipt::verify_receipt(&receipt, &trust, expected.as_ref(), &workspace.root, &state)?;
    if !required.is_empty() && expected.is_none() && trust.keys().is_empty() {
        return Err(Error::invalid(
            "any receipt can claim to include a bundle; with --require, give --trust or --criteria too",
        ));
    }
    let bundles = expected.as_ref().map_or(receipt.statement.bundles(), Gate::bundles);
    for reference in &required {
        match bundle::find_requirement_violation(bundles, reference, &store)? {
            Some(RequirementViolation::NotIncluded) => {
                verification
                    .add_objection(format_args!("its criteria did not include {reference}"));
            }
            Some(RequirementViolation::SkipsMandatory(ids)) => {
                verification.add_objection(format_args!(
                    "its criteria skipped mandatory checks of {reference}: {}",
                    ids.join(", ")
                ))
            }
            None => {}
        }
    }
    if args.require_sandbox.is_some() && trust.keys().is_empty() && !args.rerun {
        return Err(Error::invalid(
            "any receipt can claim a sandbox; with --require-sandbox, give --trust or --rerun too",
        ));
    }

    if args.rerun && verification.is_valid {
        let statement = &receipt.statement;
        let gate = match expected {
            Some(gate) => gate,
            None => {
                statement.definition().rebuild_gate(statement.bundles(), &workspace.root, &store)?
            }
        };
        let interrupt = Interrupt::watch()?;
        let base = args.base.map_or_else(Base::default, |base| Base::parse(&base, &workspace.root));
        let allowed_changes = args.allowed_changes.resolve_paths(&workspace)?;
        let request = Request {
            fresh: true,
            base,
            allowed_changes,
            jobs: args.concurrency.jobs,
            cancel: interrupt.cancel.clone(),
            ..request
        };
        let mut live = ProgressDisplay::new(
            gate.criteria().checks.len(),
            (!global.json).then(|| TextFormat::for_stdout(false)),
        );
        let mut evaluator = Evaluator::new(&state);
        verification.add_rerun(
            evaluator.evaluate_snapshot(&gate, &request, &mut |event| live.on_event(event)),
        );
    }
    if let Some(minimum) = args.require_sandbox {
        verification.require_tier(minimum);
    }
    if global.json { print_json(&verification) } else { print(&verification.to_string()) }?;
    Ok(verification.get_exit_code())
}
