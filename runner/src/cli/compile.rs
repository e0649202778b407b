//! `donegate compile`

use std::path::PathBuf;

use donegate_core::report;
use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Context, Exit, Result};
use donegate_core::support::output_file::{FileKind, OutputFile};
use donegate_core::support::text::pluralize;
use serde_json::json;

use super::flags::CriteriaFlags;
use super::global::Global;
use super::output::{print_json, print_stderr};
use crate::authoring::build_standalone_module;

const EXAMPLES: &str = "\
Examples:
  donegate compile -o gate.wasm
  donegate compile --run '! grep -rn TODO src' -o gate.wasm && wasmtime --dir . gate.wasm

The module prints a line for each check. It exits 0 if all required checks pass, 1 if one fails,
and 3 if it cannot determine the exact result.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    criteria: CriteriaFlags,
    /// The output path of the module
    #[arg(short, long, value_name = "OUT.wasm")]
    output: PathBuf,
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    let gate = args.criteria.load(&global.discover_workspace()?)?.freeze_measurable()?;
    let module = build_standalone_module(&gate)?;
    let path = args.output.display();
    OutputFile::new(&args.output, FileKind::Module)
        .write(|file| file.write_all(&module))
        .or_invalid(format_args!("cannot write {path}"))?;
    let checks = gate.criteria().checks.len() + gate.criteria().outputs.len();
    if global.json {
        let version = report::VERSION;
        let sha256 = Digest::from_content(&module).to_hex();
        print_json(
            &json!({ "version": version, "path": path.to_string(), "checks": checks, "sha256": sha256 }),
        )?;
    } else {
        print_stderr(&format!("wrote {path}, with {}", pluralize(checks, "check")));
    }
    Ok(Exit::Complete)
}
