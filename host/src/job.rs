//! One run of a module, and its outcome.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use donegate_guests::Guest;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::capture::CapturedOutput;
use crate::read_set::ReadSet;

/// A WASI command: a preview 1 module or a preview 2 component.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) profile: GuestProfile,
    pub(crate) name: &'static str,
    pub(crate) wasm: Cow<'static, [u8]>,
    sha256: Cow<'static, str>,
    /// If set, `wasm` is only a component's header, and this file has the component.
    file: Option<PathBuf>,
}

/// How the supervisor and the worker run a guest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct GuestProfile {
    pub file_access: FileAccess,
    /// A trusted guest runs in a pooled worker, and its compile time does not count against the
    /// job's timeout. Any other guest gets a confined worker for each run.
    pub is_trusted: bool,
    /// The guest only passes its input to `exec`. It requires a jail, and the job's environment
    /// and standard input go to the native command instead.
    pub is_exec_wrapper: bool,
    /// The guest is told its timeout, and then has the grace period to print a stack trace.
    pub reports_timeout: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FileAccess {
    None,
    /// Read-only, through the imports of `donegate_abi::files`, which need no jail.
    Imports,
    /// Also WASI preopens, which are writable in a jail's scratch layer.
    Preopens,
}

impl GuestProfile {
    const READER: Self = Self {
        file_access: FileAccess::Imports,
        is_trusted: true,
        is_exec_wrapper: false,
        reports_timeout: false,
    };
    const EXEC_WRAPPER: Self =
        Self { file_access: FileAccess::None, is_exec_wrapper: true, ..Self::READER };
    const USER_MODULE: Self =
        Self { file_access: FileAccess::Preopens, is_trusted: false, ..Self::READER };
}

impl Program {
    /// The largest module that is compiled.
    pub const MAX_BYTES: usize = 128 << 20;

    /// A built-in guest. `donegate_guests::WRAP` runs its input with bash.
    pub fn builtin(guest: &'static Guest) -> Self {
        let is_wrap = guest.name == donegate_guests::WRAP.name;
        let profile = if is_wrap { GuestProfile::EXEC_WRAPPER } else { GuestProfile::READER };
        Self {
            profile,
            name: guest.name,
            wasm: guest.wasm.into(),
            sha256: guest.sha256.into(),
            file: None,
        }
    }

    /// The guest that runs the script in its input. If `is_writable`, it runs as a user's module.
    pub fn javascript(is_writable: bool) -> Self {
        let profile = if is_writable { GuestProfile::USER_MODULE } else { GuestProfile::READER };
        Self {
            profile: GuestProfile { reports_timeout: true, ..profile },
            ..Self::builtin(&donegate_guests::JAVASCRIPT)
        }
    }

    /// An untrusted module. It gets the capability set as WASI preopens, and the scratch layer.
    pub fn user(wasm: Vec<u8>) -> Self {
        let sha256 = data_encoding::HEXLOWER.encode(&Sha256::digest(&wasm)).into();
        Self {
            profile: GuestProfile::USER_MODULE,
            name: "module",
            wasm: wasm.into(),
            sha256,
            file: None,
        }
    }

    /// An untrusted component that is too large to read on each run. It is read only to compile it.
    pub fn from_component_file(file: PathBuf, sha256: String) -> Self {
        Self { sha256: sha256.into(), file: Some(file), ..Self::user(b"\0asm\x0d\0\x01\0".into()) }
    }

    /// This program with all of its bytes.
    pub(crate) fn load_bytes(&self) -> std::io::Result<Cow<'_, Self>> {
        let Some(file) = &self.file else { return Ok(Cow::Borrowed(self)) };
        let loaded = Self::user(std::fs::read(file)?);
        // The code cache is keyed by the digest.
        if loaded.sha256 != self.sha256 {
            let message = format!("{} does not have the digest {}", file.display(), self.sha256);
            return Err(std::io::Error::other(message));
        }
        Ok(Cow::Owned(loaded))
    }

    /// The module's digest, in hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }
}

/// What to run. Start from [`Job::new`].
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    pub program: &'a Program,
    /// What the guest reads with `donegate_abi::guest::input`.
    pub input: &'a [u8],
    /// The arguments after the program's name.
    pub args: &'a [String],
    /// Set on top of the variables that the capability set passes.
    pub env: &'a [(String, String)],
    /// An absolute path in the real workspace.
    pub cwd: &'a Path,
    pub stdin: Stdin<'a>,
    /// Excludes sandbox setup and the compilation of built-in guests.
    pub timeout: Duration,
    /// The time between SIGTERM and SIGKILL.
    pub grace_period: Duration,
    /// Gives native commands a pipe at `$DONEGATE_NOTES`; each line becomes a [`Note::Status`].
    pub notes_pipe: bool,
    /// Records [`Outcome::read_set`], which slows each system call that takes a path.
    pub observe: bool,
}

impl<'a> Job<'a> {
    pub fn new(program: &'a Program, cwd: &'a Path, timeout: Duration) -> Self {
        Self {
            program,
            input: &[],
            args: &[],
            env: &[],
            cwd,
            stdin: Stdin::Bytes(&[]),
            timeout,
            grace_period: Duration::from_millis(150),
            notes_pipe: false,
            observe: false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Stdin<'a> {
    Bytes(&'a [u8]),
    /// This process's own standard input, for native commands. A guest that reads it terminates
    /// as unsupported, since the consumed bytes would be unavailable to the bash fallback.
    Forward,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// An event of a running job.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// Reports every byte once, including those that [`Outcome`] truncates.
    Output(Stream, &'a [u8]),
    /// The named guest is not in the code cache yet.
    Compiling(&'a str),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub termination: Termination,
    pub stdout: CapturedOutput,
    pub stderr: CapturedOutput,
    pub notes: Vec<Note>,
    pub duration: Duration,
    /// `None` if nothing ran, or if a guest was killed before it could report.
    pub usage: Option<ResourceUsage>,
    /// Whether the job ended while its program was compiling.
    pub is_compile_interrupted: bool,
    /// Whether the file imports looked up only visible paths in the workspace.
    pub is_workspace_only: bool,
    /// Set if the job was observed.
    pub read_set: Option<ReadSet>,
}

/// What a job's guest and processes consumed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ResourceUsage {
    /// User and system time.
    pub cpu_time: Duration,
    /// The peak resident size of the largest process, or the size of the guest's memories.
    pub peak_memory_bytes: u64,
}

impl ResourceUsage {
    pub(crate) fn combine(self, other: Self) -> Self {
        Self {
            cpu_time: self.cpu_time.saturating_add(other.cpu_time),
            peak_memory_bytes: self.peak_memory_bytes.max(other.peak_memory_bytes),
        }
    }
}

/// How a job terminated. Only `Exited` can be a pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Termination {
    Exited(u8),
    Signaled(i32),
    /// A trap, or any other abnormal termination that the check caused.
    Crashed(String),
    /// A limit was reached; the text names it.
    Limit(String),
    TimedOut,
    Cancelled,
    /// The guest cannot reproduce the native result exactly. Its output must be discarded.
    Unsupported(String),
    /// The workspace's content prevented the start: a missing `cwd`, or an invalid module.
    SpawnFailed(String),
    /// An error in donegate or the system, or a missing capability. The text includes the remedy.
    InternalError(String),
}

/// A structured message from a guest, separate from its output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    /// The report of one command's exit status, in the caller's format.
    Status(String),
    Finding {
        path: Option<String>,
        line: Option<u64>,
        message: String,
    },
    /// An operation that the tier refused, and that the `namespaces` tier would have allowed.
    Restriction(String),
}

/// Stops an evaluation from another thread or a signal handler.
#[derive(Clone, Debug, Default)]
pub struct Cancel(pub Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Termination {
    /// Omits the message, which can contain text from the check.
    pub(crate) fn format_for_log(&self) -> String {
        match self {
            Self::Exited(code) => format!("exit code {code}"),
            Self::Signaled(signal) => format!("signal {signal}"),
            Self::Crashed(_) => "crash".into(),
            Self::Limit(_) => "limit".into(),
            Self::TimedOut => "timeout".into(),
            Self::Cancelled => "cancellation".into(),
            Self::Unsupported(_) => "unsupported".into(),
            Self::SpawnFailed(_) => "spawn failure".into(),
            Self::InternalError(_) => "internal error".into(),
        }
    }

    pub(crate) fn from_missing_cwd(cwd: &Path) -> Self {
        Self::SpawnFailed(format!("cannot start in {}: no such directory", cwd.display()))
    }
}

impl From<std::io::Error> for Termination {
    fn from(error: std::io::Error) -> Self {
        Self::InternalError(error.to_string())
    }
}
