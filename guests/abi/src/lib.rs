//! The `donegate` import module, which the host offers to core WebAssembly modules in addition to WASI.
//!
//! | Import | Does |
//! |---|---|
//! | `buffer(which, ptr, cap) -> len` | copies up to `cap` bytes of a [`buffer`], and returns its whole length |
//! | `note(kind, ptr, len)` | sends a [`note`] out of band, so that printed text cannot forge it |
//! | `exec(ptr, len, capture) -> status` | runs a bash command in the jail; see [`ExecStatus`] |
#![no_std]

extern crate alloc;

pub mod files;

#[cfg(target_family = "wasm")]
pub mod guest;

/// The name of the import module.
pub const MODULE: &str = "donegate";

/// What `buffer` can copy.
pub mod buffer {
    /// The request that the guest was started with.
    pub const INPUT: u32 = 0;
    /// Standard output of the last captured `exec`.
    pub const STDOUT: u32 = 1;
    /// Standard error of the last captured `exec`.
    pub const STDERR: u32 = 2;
}

/// The kinds of `note`. Each carries UTF-8 text.
pub mod note {
    /// The guest cannot produce an exact result. The call terminates the guest.
    pub const UNSUPPORTED: u32 = 0;
    /// A watched command's index and its failing status.
    pub const STATUS: u32 = 1;
    /// A finding: path, line number and message, separated by NUL. Path and line may be empty.
    pub const FINDING: u32 = 2;
    /// The guest terminates with the status of its last `exec`, which may be a signal.
    pub const END_AS_EXEC: u32 = 3;
}

/// How an `exec` ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecStatus {
    /// Returned as the code itself.
    Exited(u8),
    /// Returned as 256 plus the signal's number.
    Signaled(u8),
}

impl ExecStatus {
    pub fn encode(self) -> u32 {
        match self {
            Self::Exited(code) => code.into(),
            Self::Signaled(signal) => 256 + u32::from(signal),
        }
    }

    pub fn decode(status: u32) -> Self {
        u8::try_from(status).map_or(Self::Signaled(status as u8), Self::Exited)
    }
}
