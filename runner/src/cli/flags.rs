//! The flags that several commands share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use donegate_core::bundle::{self, BundleStore, SIGNATURE_NAMESPACE};
use donegate_core::criteria::Argument;
use donegate_core::evaluate::{Request, WorkerResult};
use donegate_core::gate::Draft;
use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::time_limit::TimeLimit;
use donegate_core::support::workspace::Workspace;
use donegate_host::{Capabilities, Mount, MountTarget, ScratchMode, Tier};

use crate::goal::GoalSnapshot;
use crate::policy::file::PolicyFile;
use crate::policy::grants::Grants;
use crate::policy::session::Session;

#[derive(Args)]
pub struct CriteriaFlags {
    /// Criteria in TOML, JSON or YAML, a .gate bundle, or one in a registry [default: the nearest donegate.toml]
    pub file: Option<PathBuf>,
    /// A bash command that must exit 0; may be repeated
    #[arg(long, value_name = "CMD", allow_hyphen_values = true)]
    pub run: Vec<String>,
    #[command(flatten)]
    pub bundles: BundleFlags,
}

impl CriteriaFlags {
    pub fn load(&self, workspace: &Workspace) -> Result<Draft> {
        self.bundles.load(workspace, self.file.as_deref(), &self.run)
    }
}

#[derive(Args)]
pub struct AllowChangeFlags {
    /// Accept changes to this protected file or directory; may be repeated
    #[arg(long, value_name = "PATH")]
    allow_change: Vec<PathBuf>,
}

impl AllowChangeFlags {
    /// The paths, relative to the workspace's root.
    pub fn resolve_paths(&self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        let start = workspace.relative(&workspace.start);
        let resolve_path = |argument: &PathBuf| {
            // A report's paths are relative to the root, and can be passed as printed.
            let directory =
                if argument.starts_with(start) { &workspace.root } else { &workspace.start };
            let path = donegate_fs::normalize(&directory.join(argument));
            let relative = path.strip_prefix(&workspace.root).map_err(|_| {
                let argument = argument.display();
                Error::invalid(format!("--allow-change {argument} is outside the workspace"))
            })?;
            Ok(relative.to_owned())
        };
        self.allow_change.iter().map(resolve_path).collect()
    }
}

const BUNDLES: &str = "Bundles";

#[derive(Args, Default)]
pub struct BundleFlags {
    /// Set a parameter of the bundle that is run; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_parameter, help_heading = BUNDLES)]
    pub param: Vec<(String, Argument)>,
    /// Refuse criteria that do not include this bundle: a reference, a .gate file or a digest
    #[arg(long, value_name = "REF", help_heading = BUNDLES)]
    pub require: Vec<String>,
}

impl BundleFlags {
    /// [`Draft::load`] for a person's command, which may fetch bundles from their registries.
    pub fn load(
        &self,
        workspace: &Workspace,
        file: Option<&Path>,
        runs: &[String],
    ) -> Result<Draft> {
        let store = BundleStore::online(&state_dir()?, &crate::registry::OciRegistry);
        let mut draft = Draft::load_with(workspace, file, runs, |file| {
            donegate_core::gate::Draft::from_argument(file, &store)
        })?;
        draft.expand(&store, &self.param.iter().cloned().collect())?;
        for required in &self.require {
            bundle::require_bundle(&draft.includes.bundles, required, &store)?;
        }
        Ok(draft)
    }
}

pub fn parse_parameter(text: &str) -> Result<(String, Argument), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), Argument(value.to_owned())))
}

#[derive(Args)]
pub struct TimeFlags {
    /// The timeout of each check [default: its own `timeout`, else 10m]
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<TimeLimit>,
    /// The timeout of the whole evaluation
    #[arg(long, value_name = "TIME")]
    pub deadline: Option<TimeLimit>,
}

#[derive(Args)]
pub struct JobsFlag {
    /// The maximum number of checks that run at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

// The flags that configure a `Request`.
#[derive(Args)]
pub struct RequestFlags {
    #[command(flatten)]
    pub time: TimeFlags,
    /// The file that contains the worker's result [default: $DONEGATE_RESULT_PATH]
    #[arg(long, value_name = "FILE")]
    pub result: Option<PathBuf>,
    #[command(flatten)]
    pub capabilities: CapabilityFlags,
}

impl RequestFlags {
    pub fn build_request(&self, workspace: &Workspace) -> Result<Request> {
        Ok(self.apply_flags(self.capabilities.load_grants()?.build_request(workspace, None)?))
    }

    /// The request for a goal, whose workspace need not be the current one.
    pub fn build_goal_request(&self, case: &GoalSnapshot) -> Result<Request> {
        let current_directory =
            std::env::current_dir().or_invalid("cannot get the current directory")?;
        Ok(self.apply_flags(case.request(&self.capabilities.load_grants()?, &current_directory)?))
    }

    fn apply_flags(&self, request: Request) -> Request {
        let result =
            self.result.clone().or_else(|| Some(std::env::var_os("DONEGATE_RESULT_PATH")?.into()));
        Request {
            result: result.map(|path| WorkerResult::File { path, previous_mtime: None }),
            timeout: self.time.timeout,
            deadline: self.time.deadline,
            ..request
        }
    }
}

const CAPABILITIES: &str = "Capabilities";

#[derive(Args)]
pub struct CapabilityFlags {
    /// Let checks read PATH
    #[arg(long, value_name = "PATH", help_heading = CAPABILITIES)]
    allow_read: Vec<PathBuf>,
    /// Let checks write the real files at PATH
    #[arg(long, value_name = "PATH", help_heading = CAPABILITIES)]
    allow_write: Vec<PathBuf>,
    /// Let checks connect to this port on the host's loopback
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), help_heading = CAPABILITIES)]
    allow_port: Vec<u16>,
    /// Let checks use the network
    #[arg(long, help_heading = CAPABILITIES)]
    allow_net: bool,
    /// Pass this environment variable to checks
    #[arg(long, value_name = "NAME", value_parser = parse_variable_name, help_heading = CAPABILITIES)]
    allow_env: Vec<String>,
    /// Hide a path, or the matches of a glob, from checks, whatever else is allowed
    #[arg(long, value_name = "GLOB", help_heading = CAPABILITIES)]
    deny_read: Vec<PathBuf>,
    /// Run no native program: only compiled checks and modules
    #[arg(long, help_heading = CAPABILITIES)]
    no_native: bool,
    /// namespaces, landlock, wasi or none [default: the strongest that works]
    #[arg(long, value_name = "NAME", help_heading = CAPABILITIES)]
    sandbox: Option<Tier>,
    /// How to make the scratch layer: overlay or copy
    #[arg(long, value_name = "MODE", help_heading = CAPABILITIES)]
    scratch: Option<ScratchMode>,
    /// Run checks in this root file system: a directory, an OCI archive or HOST/NAME:TAG
    #[arg(long, value_name = "IMAGE", help_heading = CAPABILITIES)]
    root: Option<PathBuf>,
    /// Show a directory at another path, and discard the writes to it; may be repeated
    #[arg(long, value_name = "SOURCE:TARGET", help_heading = CAPABILITIES)]
    mount: Vec<Mount>,
    /// Show the workspace at PATH [default: the image's working directory, else its own path]
    #[arg(long, value_name = "PATH", help_heading = CAPABILITIES)]
    workspace_path: Option<MountTarget>,
    /// Read capabilities and limits from a TOML, JSON or YAML file
    #[arg(long, value_name = "FILE", help_heading = CAPABILITIES)]
    policy: Option<PathBuf>,
    /// Accept only what is signed by this public key, or by one in this file; may be repeated
    #[arg(long, value_name = "KEY", help_heading = CAPABILITIES)]
    trust: Vec<String>,
    /// The signature namespace of the trusted keys, if it is not that of bundles.
    #[arg(skip)]
    pub namespace: Option<&'static str>,
    /// Allow no more than this agent's own sandbox: claude, codex, gemini, cursor, copilot, qwen or srt[:FILE]
    #[arg(long, value_name = "HARNESS", help_heading = CAPABILITIES)]
    session: Option<Session>,
}

impl CapabilityFlags {
    /// The policy file, and the arguments of `--trust`, which may name files.
    pub fn list_file_arguments(&mut self) -> (&mut Option<PathBuf>, &mut [String]) {
        (&mut self.policy, &mut self.trust)
    }

    /// Reads the policy file, so that a command can reuse the result for many evaluations.
    pub fn load_grants(&self) -> Result<Grants> {
        let PolicyFile { capabilities: policy, trust } = PolicyFile::load(
            self.policy.as_deref(),
            &self.trust,
            self.namespace.unwrap_or(SIGNATURE_NAMESPACE),
        )?;
        let mut flags = Capabilities {
            allow_read: self.allow_read.clone(),
            allow_write: self.allow_write.clone(),
            allow_port: self.allow_port.clone(),
            allow_net: self.allow_net,
            allow_env: self.allow_env.clone(),
            deny_read: self.deny_read.clone(),
            no_native: self.no_native,
            sandbox: self.sandbox,
            scratch: self.scratch,
            root: self.root.clone(),
            mount: self.mount.clone(),
            workspace_path: self.workspace_path.clone(),
            ..Capabilities::default()
        };
        crate::image::resolve_sources(&mut flags, Path::new(""))?;
        Ok(Grants { trust, policy, flags, session: self.session.clone() })
    }
}

fn parse_variable_name(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains('=') {
        return Err(
            "expected a variable name without a value; the value comes from the environment",
        );
    }
    Ok(text.to_owned())
}
