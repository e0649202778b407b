//! The messages between the supervisor and the worker.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::job::{GuestProfile, Note, ResourceUsage, Stream, Termination};
use crate::layout::LayoutInputs;
use crate::trace::Trace;
use crate::view::ViewScope;

#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    /// Sets the view for subsequent runs. Carries the descriptor of the jail's root, if any.
    OpenView(Box<(LayoutInputs, ViewScope)>),
    /// Closes that descriptor.
    CloseView,
    /// Carries the descriptor of the native code, unless the worker has already loaded it.
    Run(RunRequest),
}

#[derive(Serialize, Deserialize)]
pub struct RunRequest {
    pub sha256: String,
    pub profile: GuestProfile,
    pub is_component: bool,
    pub input: ByteBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    /// `None` if the guest must not consume standard input.
    pub stdin: Option<ByteBuf>,
    pub max_memory_bytes: u64,
    pub allow_net: bool,
    pub allow_port: Vec<u16>,
    pub observe: bool,
}

#[derive(Serialize, Deserialize)]
pub enum FromWorker {
    Output(Stream, ByteBuf),
    Note(Note),
    /// The response is an [`ExecResult`].
    Exec {
        command: ByteBuf,
        capture: bool,
    },
    /// Carries the seccomp listener of an observed module's worker, which WASI's calls block on.
    Listener,
    /// The paths that an observed guest passed to the file imports.
    Trace(Trace),
    /// Wasmtime rejected the cached code.
    StaleCode(String),
    Terminated {
        termination: Termination,
        usage: ResourceUsage,
        is_workspace_only: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub struct ExecResult {
    pub termination: Termination,
    pub stdout: ByteBuf,
    pub stderr: ByteBuf,
}
