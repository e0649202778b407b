//! The host-side state of one guest run.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use wasmtime::{Caller, Extern, Result, bail, format_err};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{WasiCtxView, WasiView};

use super::files::directory_cache::DirectoryFdCache;
use super::files::prefilter::RegexCache;
use super::limiter::Limiter;
use crate::channel::Channel;
use crate::job::Termination;
use crate::trace::{Operation, PathArgument, Tracer};
use crate::view::View;

pub const MAX_HANDLES: usize = 512;

pub type Guest<'a> = Caller<'a, State>;

pub struct State {
    pub wasi: WasiP1Ctx,
    pub limiter: Limiter,
    pub supervisor: Arc<Channel>,
    pub view: Arc<View>,
    /// The base directory of the guest's relative paths.
    pub cwd: PathBuf,
    /// Indexed by `donegate_abi::buffer`.
    pub buffers: [Vec<u8>; 3],
    pub last_exec: Option<Termination>,
    /// Indexed by the guest's handles.
    pub open_files: Vec<Option<File>>,
    pub directory_cache: DirectoryFdCache,
    pub regex_cache: RegexCache,
    /// Set if the run is observed.
    pub tracer: Option<Tracer>,
}

impl State {
    pub fn record_path(&mut self, path: &[u8], follow: bool, operation: Operation) {
        if let Some(tracer) = &mut self.tracer {
            tracer.record_path(PathArgument::new(path, follow), operation);
        }
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

/// Borrows `length` bytes of guest memory at `start`, together with the host state.
pub fn borrow_guest_memory<'a>(
    caller: &'a mut Caller<'_, State>,
    start: u32,
    length: u32,
) -> Result<(&'a mut [u8], &'a mut State)> {
    let Some(Extern::Memory(memory)) = caller.get_export("memory") else {
        bail!("the module exports no memory")
    };
    let (memory, state) = memory.data_and_store_mut(caller);
    let bytes = memory.get_mut(start as usize..start as usize + length as usize);
    Ok((bytes.ok_or_else(|| format_err!("a pointer is outside the module's memory"))?, state))
}
