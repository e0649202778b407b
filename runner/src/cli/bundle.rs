//! `donegate bundle`

use std::path::{Path, PathBuf};

use clap::Subcommand;
use donegate_core::bundle::{BundleSource, BundleStore, RegistryReference, SIGNATURE_NAMESPACE};
use donegate_core::gate::Draft;
use donegate_core::signing::{Signer, describe_key, format_fingerprint};
use donegate_core::support::error::{Error, Exit, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::text::{pluralize, sanitize_text};
use serde_json::{Value, json};

use super::global::Global;
use super::output::{print, print_json, print_stderr};
use crate::authoring;
use crate::policy::file::PolicyFile;

const EXAMPLES: &str = "\
Example:
  donegate bundle pack -o team.gate
  donegate bundle sign team.gate --key ~/.ssh/id_ed25519
  donegate bundle push team.gate registry.example/gates/team:v1
  donegate check registry.example/gates/team:v1 --trust team.pub";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write criteria, and the files that they need, as one .gate file
    #[command(after_help = "Example:\n  donegate bundle pack release.toml -o release.gate")]
    Pack {
        /// Criteria in TOML, JSON or YAML [default: the nearest donegate.toml]
        file: Option<PathBuf>,
        /// A bash command that must exit 0; may be repeated
        #[arg(long, value_name = "CMD", allow_hyphen_values = true)]
        run: Vec<String>,
        /// The file to write
        #[arg(short, long, value_name = "OUT.gate")]
        output: PathBuf,
    },
    /// Show every command, import and request of a bundle; run nothing
    #[command(after_help = "Example:\n  donegate bundle inspect registry.example/gates/team:v1")]
    Inspect {
        /// A .gate file or a registry reference
        bundle: String,
    },
    /// Add an OpenSSH Ed25519 signature to a .gate file; its digest stays the same
    #[command(after_help = "Example:\n  donegate bundle sign team.gate --key ~/.ssh/id_ed25519")]
    Sign {
        /// A .gate file
        file: PathBuf,
        /// A private key, or the public key of one in ssh-agent
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// Write the signed bundle here [default: in place]
        #[arg(short, long, value_name = "OUT.gate")]
        output: Option<PathBuf>,
    },
    /// Verify a bundle's integrity and, if keys are given, its signature
    #[command(
        after_help = "Example:\n  donegate bundle verify team.gate --trust allowed_signers\n\n\
        It exits 1 if no trusted key has signed, and 2 if the bundle is damaged."
    )]
    Verify {
        /// A .gate file or a registry reference
        bundle: String,
        /// A trusted public key, or a file of such keys; may be repeated
        #[arg(long, visible_alias = "key", value_name = "KEY")]
        trust: Vec<String>,
        /// Also trust the `trusted_signers` of this policy file
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
    /// Publish a .gate file, with its signatures, in an OCI registry
    #[command(
        after_help = "Example:\n  donegate bundle push team.gate registry.example/gates/team:v1"
    )]
    Push {
        /// A .gate file
        file: PathBuf,
        /// HOST/NAME:TAG
        reference: RegistryReference,
    },
    /// Fetch a bundle into the cache, after which it works offline
    #[command(
        after_help = "Example:\n  donegate bundle pull registry.example/gates/team:v1 -o team.gate"
    )]
    Pull {
        /// HOST/NAME:TAG or HOST/NAME@DIGEST
        reference: RegistryReference,
        /// Also write it to this file
        #[arg(short, long, value_name = "OUT.gate")]
        output: Option<PathBuf>,
    },
    /// Pin each [[include]] to the digest that its tag or file has now
    #[command(after_help = "Example:\n  donegate bundle update && git diff donegate.toml")]
    Update {
        /// The criteria to edit [default: the nearest donegate.toml]
        file: Option<PathBuf>,
    },
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    let store = BundleStore::online(&state_dir()?, &crate::registry::OciRegistry);
    let print_result = |mut json: Value, text: String| {
        json["version"] = donegate_core::report::VERSION.into();
        if global.json { print_json(&json) } else { print(&sanitize_text(&text)) }
    };
    let draft = |file: Option<PathBuf>, run: Vec<String>| match file {
        Some(file) if run.is_empty() => {
            let mut draft = Draft::read(&file)?;
            draft.workspace_root = Some(global.discover_workspace()?.root);
            Ok(draft)
        }
        file => Draft::load(&global.discover_workspace()?, file.as_deref(), &run),
    };
    match args.command {
        Command::Pack { file, run, output } => {
            if !BundleSource::is_bundle_argument(&output) {
                return Err(Error::invalid(
                    "the output's name must end in .gate, or `check` would parse it as criteria",
                ));
            }
            let packing = authoring::pack_bundle(&draft(file, run)?, &store, &output)?;
            packing
                .warnings
                .iter()
                .for_each(|warning| print_stderr(&format!("warning: {warning}")));
            let checks = pluralize(packing.checks, "check");
            let files = pluralize(packing.files, "file");
            let text = format!(
                "packed {checks} and {files} as {}\n{}\n",
                output.display(),
                packing.digest
            );
            print_result(json!(packing), text)?;
        }
        Command::Inspect { bundle } => {
            let inspection =
                authoring::inspect_bundle(&BundleSource::parse(&bundle, "".as_ref())?, &store)?;
            print_result(json!(inspection), inspection.to_string())?;
        }
        Command::Sign { file, key, output } => {
            let signer = Signer::load(&key)?;
            let digest = authoring::sign_bundle(&file, &signer, output.as_ref().unwrap_or(&file))?;
            let key = format_fingerprint(signer.public_key());
            print_result(
                json!({"digest": digest, "signer": key}),
                format!("signed {digest} with {key}\n"),
            )?;
        }
        Command::Verify { bundle, trust, policy } => {
            let trust = PolicyFile::load(policy.as_deref(), &trust, SIGNATURE_NAMESPACE)?.trust;
            let unpacked = store.open(&BundleSource::parse(&bundle, Path::new(""))?)?;
            let digest = unpacked.header.digest;
            let signers: Vec<_> =
                unpacked.signatures.list_signers().iter().map(format_fingerprint).collect();
            let trusted = signers.iter().find_map(|signer| trust.find(signer));
            let trust_status = match (trusted, signers.join(", ")) {
                (Some(key), _) => format!("trusted: signed by {}", describe_key(key)),
                (None, all) if all.is_empty() => "not trusted: it is not signed".to_owned(),
                (None, all) if trust.keys().is_empty() => {
                    format!("not trusted: signed by {all}, but no key was named with --trust")
                }
                (None, all) => format!("not trusted: signed only by {all}"),
            };
            let json = json!({"digest": digest, "signers": signers, "trusted": trusted.is_some()});
            print_result(json, format!("intact: {digest}\n{trust_status}\n"))?;
            if trusted.is_none() && !trust.keys().is_empty() {
                return Ok(Exit::Incomplete);
            }
        }
        Command::Push { file, reference } => {
            let digest = store.push(&file, &reference)?;
            let pinned = reference.with_digest(Some(digest)).to_string();
            print_result(json!({"ref": pinned, "digest": digest}), format!("{pinned}\n"))?;
        }
        Command::Pull { reference, output } => {
            let pulled = match output {
                Some(output) => store.pull_to(&reference, &output)?,
                None => store.pull(&reference)?,
            };
            let digest = pulled.header.digest;
            let pinned = reference.with_digest(Some(digest)).to_string();
            print_result(json!({"ref": pinned, "digest": digest}), format!("{pinned}\n"))?;
        }
        Command::Update { file } => {
            let file = draft(file, Vec::new())?.file;
            let file = file.ok_or_else(|| Error::invalid("name a criteria file to update"))?;
            let pins = authoring::update_pins(&file, &store)?;
            let lines = pins.iter().map(|pin| match pin.before {
                Some(same) if same == pin.after => format!("{}: still {same}\n", pin.reference),
                Some(before) => format!("{}: {before} -> {}\n", pin.reference, pin.after),
                None => format!("{}: pinned to {}\n", pin.reference, pin.after),
            });
            print_result(json!({"includes": pins}), lines.collect())?;
        }
    }
    Ok(Exit::Complete)
}
