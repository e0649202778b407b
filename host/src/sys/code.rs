//! Loads native code from the cache.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use wasmtime::component::Component;
use wasmtime::{Engine, Module};

/// An open file that contains the compiler's output.
pub struct NativeCode(OwnedFd);

impl NativeCode {
    /// `descriptor` must come from the code cache, directly or through the supervisor.
    pub fn from_fd(descriptor: OwnedFd) -> Self {
        Self(descriptor)
    }

    pub fn load_module(self, engine: &Engine) -> wasmtime::Result<Module> {
        // SAFETY: wasmtime wrote the content, no check can access the file, and it is replaced
        // only by renaming.
        unsafe { Module::deserialize_open_file(engine, self.0.into()) }
    }

    pub fn load_component(self, engine: &Engine) -> wasmtime::Result<Component> {
        // SAFETY: as in `load_module`.
        unsafe { Component::deserialize_file(engine, format!("/dev/fd/{}", self.0.as_raw_fd())) }
    }
}

impl AsFd for NativeCode {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
