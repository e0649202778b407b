//! Runs WASI modules, and the native commands that they request, under one capability set and a
//! deadline. It is independent of goals and criteria.

mod capabilities;
mod capture;
mod channel;
mod code_cache;
mod compiler;
mod deadline;
mod denial;
mod engine;
mod entry;
mod environment;
mod helper;
mod host;
mod image;
mod inputs;
mod jail;
mod job;
mod layout;
mod logging;
mod read_set;
mod sandbox;
mod scratch;
mod spec;
mod supervisor;
mod sys;
// Only Linux observes system calls.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod trace;
mod view;
mod worker;

pub use capabilities::{Capabilities, Limits, Mount, MountTarget, ScratchMode, Tier};
pub use capture::CapturedOutput;
pub use denial::Denial;
pub use host::Host;
pub use image::{CachedImage, ImageSettings};
pub use inputs::{Inputs, Overlay, RecordedWrites};
pub use jail::{SharedDirectory, WriteStorage, Writes};
pub use job::{Cancel, Job, Note, Outcome, Program, Progress, Stdin, Stream, Termination};
pub use layout::toolchains::list_toolchain_directories;
pub use logging::init_logging;
pub use read_set::{PathUse, ReadSet};
pub use sandbox::Sandbox;
pub use scratch::ScratchDirectory;
pub use spec::{Inject, InjectedFile, SandboxSpec, SharedNetwork};
