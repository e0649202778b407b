//! The messages between the supervisor and jail init.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::capabilities::Limits;
use crate::layout::Layout;
use crate::trace::Trace;

/// The first request. It may carry the server registry of a shared network. Its response is a
/// `Result<Ready, SetupError>`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub isolation: IsolationMode,
    pub layout: Layout,
    pub workspace: PathBuf,
    pub allow_net: bool,
    pub allow_port: Vec<u16>,
    pub limits: Limits,
    /// Whether commands are `nobody`, where user 0 is the only id of jail init's namespace.
    pub runs_as_nobody: bool,
}

/// The first request to a template. Its response is a `Result<(), String>`.
#[cfg(target_os = "linux")]
#[derive(Serialize, Deserialize)]
pub struct TemplateSetup {
    /// An empty directory to mount over.
    pub staging: PathBuf,
    pub system_directories: Vec<PathBuf>,
    pub private_network: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum IsolationMode {
    /// `scratch` contains the workspace's scratch layer.
    Namespaces {
        scratch: PathBuf,
        is_copy: bool,
    },
    /// `shared_memory` replaces `/dev/shm`. `mounted_layout` is what the `namespaces` tier would have.
    Landlock {
        shared_memory: PathBuf,
        mounted_layout: Layout,
    },
    None,
}

/// With namespaces, it carries descriptors for the jail's root, the staging tmpfs and the overlay's
/// upper directory. One message with listening sockets follows for each granted port.
#[derive(Default, Serialize, Deserialize)]
pub struct Ready {
    pub unenforced: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SetupError {
    pub reason: String,
    /// Only the overlay mount failed, so a copy of the workspace may succeed.
    pub is_overlay_error: bool,
}

impl From<std::io::Error> for SetupError {
    fn from(error: std::io::Error) -> Self {
        Self { reason: error.to_string(), is_overlay_error: false }
    }
}

#[derive(Serialize, Deserialize)]
pub enum InitRequest {
    /// Carries descriptors for stdin (optional), stdout, stderr and the notes pipe (optional). The
    /// response is a [`CommandResult`], sent when every process of the command has exited.
    Start(Start),
    /// Terminates the command as a timeout does.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub bash: PathBuf,
    pub command: ByteBuf,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub has_stdin: bool,
    pub timeout: Duration,
    pub grace: Duration,
    pub observe: bool,
    /// Whether a command that needs no shell starts without bash.
    pub may_skip_bash: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CommandResult {
    pub termination: crate::job::Termination,
    /// A pinned directory that the command moved or replaced.
    pub moved_path: Option<PathBuf>,
    pub findings: Findings,
    pub usage: crate::job::ResourceUsage,
}

/// The results of a command's system call handlers.
#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    /// Set if the command was observed.
    pub trace: Option<Trace>,
    /// What the tier refused, and the `namespaces` tier would have allowed.
    pub restrictions: Vec<String>,
}
