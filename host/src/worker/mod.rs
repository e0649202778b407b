//! The process that runs guests. Its I/O blocks and its code is never interrupted: the supervisor
//! terminates a guest by killing the process. Output is unbuffered, so none is lost.

mod files;
mod imports;
mod limiter;
mod link;
pub mod protocol;
mod state;
mod stop;
mod streams;
mod wasi;

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use limiter::Limiter;
use link::LinkedGuest;
pub use link::compile_command;
use protocol::{FromWorker, RunRequest, ToWorker};
use rustix::time::{ClockId, clock_gettime};
use state::{MAX_HANDLES, State};
use stop::Stop;
use wasmtime::{Engine, GcHeapOutOfMemory, Linker, Store, Trap, WasmBacktrace, component};
use wasmtime_wasi::{I32Exit, WasiView};

use crate::channel::Channel;
use crate::engine::{create_engine, create_pooling_engine};
use crate::jail::{WorkerFiles, WorkerPolicy, confine_observed_worker, confine_worker};
use crate::job::{ResourceUsage, Termination};
use crate::logging;
use crate::sys::code::NativeCode;
use crate::trace::{Operation, Trace, Tracer};
use crate::view::View;

const MAX_BYTES_PER_CALL: usize = 64 << 20;

struct Worker {
    engine: Engine,
    linker: Linker<State>,
    supervisor: Arc<Channel>,
    loaded: HashMap<String, LinkedGuest>,
    /// WASI's calls are futures even when they block. This runtime starts no thread and has no
    /// timers, which the built-in guests never use.
    inline_runtime: tokio::runtime::Runtime,
}

/// `is_pooled` is whether it runs the built-in guests.
pub fn serve(supervisor: Channel, is_pooled: bool) -> io::Result<()> {
    crate::helper::exit_with_supervisor(&supervisor)?;
    let engine = if is_pooled { create_pooling_engine() } else { create_engine() };
    let engine = engine.map_err(io::Error::other)?;
    let mut worker = Worker {
        linker: imports::create_linker(&engine).map_err(io::Error::other)?,
        engine,
        supervisor: Arc::new(supervisor),
        loaded: HashMap::new(),
        inline_runtime: tokio::runtime::Builder::new_current_thread().build()?,
    };
    let mut view = None;
    loop {
        match worker.supervisor.receive_with()? {
            (ToWorker::OpenView(inputs), mut root) => {
                let (grants, scope) = *inputs;
                crate::jail::enforce_file_modes(false)?;
                let new_view = View::new(grants, scope, root.pop())?;
                crate::jail::enforce_file_modes(new_view.has_denials())?;
                view = Some(Arc::new(new_view));
            }
            (ToWorker::CloseView, _) => view = None,
            (ToWorker::Run(request), mut code) => {
                let view =
                    view.clone().ok_or_else(|| io::Error::other("run request without a view"))?;
                // Dropped after the reply, so that the supervisor does not wait for the reset.
                let mut store = None;
                let reply = match code
                    .pop()
                    .map(|code| worker.load_guest(&request, NativeCode::from_fd(code)))
                {
                    Some(Err(reply)) => reply,
                    _ => {
                        let start_cpu_time = get_cpu_time();
                        let mut usage = ResourceUsage::default();
                        let termination =
                            worker.run_guest(request, Arc::clone(&view), &mut usage, &mut store);
                        usage.cpu_time = get_cpu_time().saturating_sub(start_cpu_time);
                        let is_workspace_only = view.take_workspace_only_flag();
                        FromWorker::Terminated { termination, usage, is_workspace_only }
                    }
                };
                worker.supervisor.send(&reply)?;
            }
        }
    }
}

impl Worker {
    fn load_guest(&mut self, request: &RunRequest, code: NativeCode) -> Result<(), FromWorker> {
        let to_stale_reply = |error| FromWorker::StaleCode(format!("{error:#}"));
        let linked = if request.is_component {
            let component = code.load_component(&self.engine).map_err(to_stale_reply)?;
            link::link_component(&self.engine, &component)
        } else {
            link::link_module(
                &self.linker,
                &code.load_module(&self.engine).map_err(to_stale_reply)?,
            )
        };
        // Only code that links is stored, so this entry is from another build of donegate.
        self.loaded.insert(request.sha256.clone(), linked.map_err(to_stale_reply)?);
        Ok(())
    }

    fn run_guest(
        &self,
        request: RunRequest,
        view: Arc<View>,
        usage: &mut ResourceUsage,
        store: &mut Option<Store<State>>,
    ) -> Termination {
        tracing::debug!(
            sha256 = request.sha256,
            is_component = request.is_component,
            "running a guest"
        );
        let _runtime = request.profile.is_trusted.then(|| self.inline_runtime.enter());
        let mut tracer = match request.observe.then(|| view.clone_root()).transpose() {
            Ok(root) => root.map(Tracer::new),
            Err(error) => return error.into(),
        };
        let wasi = match wasi::build_context(&request, &view, &self.supervisor, tracer.as_mut()) {
            Ok(wasi) => wasi,
            Err(termination) => return termination,
        };
        if !request.profile.is_trusted {
            // Only components have sockets.
            let policy = WorkerPolicy {
                files: view
                    .get_jail_root()
                    .map_or_else(|| WorkerFiles::Layout(view.layout()), WorkerFiles::JailRoot),
                allow_net: request.is_component && request.allow_net,
                allow_port: if request.is_component { &request.allow_port } else { &[] },
            };
            if let Err(error) = self.confine(&policy, request.observe) {
                return Termination::InternalError(format!(
                    "cannot confine the WebAssembly worker: {error}"
                ));
            }
        }
        let mut state = State {
            wasi,
            limiter: Limiter::new(request.max_memory_bytes),
            supervisor: Arc::clone(&self.supervisor),
            view,
            cwd: request.cwd.clone(),
            buffers: [request.input.into_vec(), Vec::new(), Vec::new()],
            last_exec: None,
            open_files: Vec::new(),
            directory_cache: Default::default(),
            regex_cache: Default::default(),
            tracer,
        };
        state.record_path(request.cwd.as_os_str().as_encoded_bytes(), true, Operation::LookUp);
        let mut store = store.insert(Store::new(&self.engine, state));
        store.limiter(|state| &mut state.limiter);
        store.set_hostcall_fuel(MAX_BYTES_PER_CALL);
        store.set_max_component_handles(MAX_HANDLES * 4);
        store.data_mut().ctx().table.set_max_capacity(MAX_HANDLES);
        let result = match &self.loaded[&request.sha256] {
            LinkedGuest::Module(module) => module.instantiate(&mut store).and_then(|instance| {
                instance.get_typed_func::<(), ()>(&mut store, "_start")?.call(&mut store, ())
            }),
            LinkedGuest::Component(command) => {
                command.instantiate(&mut store).and_then(|command| {
                    command.wasi_cli_run().call_run(&mut store)?.map_err(|()| I32Exit(1).into())
                })
            }
        };
        usage.peak_memory_bytes = store.data().limiter.get_memory_bytes();
        if let Some(tracer) = store.data_mut().tracer.take()
            && let Err(error) = self.supervisor.send(&FromWorker::Trace(tracer.into_trace()))
        {
            return error.into();
        }
        match result {
            Ok(()) => Termination::Exited(0),
            // wasmtime discards the limiter's error when the GC heap cannot grow.
            Err(error) if error.is::<GcHeapOutOfMemory<()>>() => {
                store.data().limiter.describe_memory_limit()
            }
            Err(error) => classify_error(&error),
        }
    }

    /// WASI accesses preopened directories without the imports, so the supervisor observes this
    /// process's system calls.
    fn confine(&self, policy: &WorkerPolicy<'_>, observe: bool) -> io::Result<()> {
        logging::close_helper_log()?;
        if !observe {
            return confine_worker(policy);
        }
        match confine_observed_worker(policy)? {
            Ok(listener) => self.supervisor.send_with(&FromWorker::Listener, &[listener.as_fd()]),
            Err(error) => self.supervisor.send(&FromWorker::Trace(Trace::without_listener(&error))),
        }
    }
}

fn get_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

fn classify_error(error: &wasmtime::Error) -> Termination {
    if let Some(Stop(termination)) = error.downcast_ref() {
        return termination.clone();
    }
    if let Some(I32Exit(code)) = error.downcast_ref() {
        // Truncation to eight bits, as on Unix, would turn exit code 256 into a pass.
        return u8::try_from(*code).map_or_else(
            |_| Termination::Crashed(format!("exit code {code} is outside 0-255")),
            Termination::Exited,
        );
    }
    if error
        .downcast_ref::<component::ResourceTableError>()
        .is_some_and(|error| matches!(error, component::ResourceTableError::Full))
    {
        return Termination::Limit(format!(
            "the module reached the limit of {MAX_HANDLES} open handles"
        ));
    }
    let cause = error
        .downcast_ref::<Trap>()
        .map_or_else(|| error.root_cause().to_string(), Trap::to_string);
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let function_names = frames.iter().filter_map(|frame| frame.func_name());
    Termination::Crashed(
        function_names
            .fold(cause, |text, name| format!("{text}\n  at {:#}", rustc_demangle::demangle(name))),
    )
}
