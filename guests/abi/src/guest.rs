//! Safe calls to the host's imports.
#![allow(unsafe_code)]

use crate::ExecStatus;
use alloc::{vec, vec::Vec};

mod raw {
    #[link(wasm_import_module = "donegate")]
    unsafe extern "C" {
        pub fn buffer(buffer_id: u32, ptr: *mut u8, cap: usize) -> usize;
        pub fn note(kind: u32, ptr: *const u8, len: usize);
        pub fn exec(ptr: *const u8, len: usize, capture: u32) -> u32;
    }
}

/// One of the host's [buffers](crate::buffer).
pub fn buffer(buffer_id: u32) -> Vec<u8> {
    // SAFETY: with a capacity of 0 the host writes nothing.
    let mut bytes = vec![0; unsafe { raw::buffer(buffer_id, core::ptr::null_mut(), 0) }];
    // SAFETY: the host writes at most `len` bytes.
    unsafe { raw::buffer(buffer_id, bytes.as_mut_ptr(), bytes.len()) };
    bytes
}

/// The request that this guest was started with.
pub fn input() -> Vec<u8> {
    buffer(crate::buffer::INPUT)
}

/// Sends a [note](crate::note).
pub fn note(kind: u32, text: &str) {
    // SAFETY: the host only reads the slice.
    unsafe { raw::note(kind, text.as_ptr(), text.len()) }
}

/// Terminates this guest, reporting `reason` as an unsupported operation.
pub fn exit_unsupported(reason: &str) -> ! {
    note(crate::note::UNSUPPORTED, reason);
    core::arch::wasm32::unreachable()
}

/// Runs `command` with bash. It shares the check's streams unless `capture` is set: then its
/// input is empty and its output goes to the [buffers](crate::buffer). Where native programs are
/// not allowed, the call ends the check as an error.
pub fn exec(command: &[u8], capture: bool) -> ExecStatus {
    // SAFETY: the host only reads the slice.
    ExecStatus::decode(unsafe { raw::exec(command.as_ptr(), command.len(), capture.into()) })
}
