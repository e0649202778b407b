//! Runs a check's script on QuickJS. This crate has the engine and the system calls, and `lib/` has
//! the Node.js interfaces, the module system and the event loop.

mod documents;
mod files;
mod imports;
mod modules;
mod process;

use std::cell::OnceCell;
use std::convert::Infallible;
use std::env;
use std::time::{Duration, Instant};

use rquickjs::function::{IntoArgs, IntoJsFunc};
use rquickjs::{
    Context, Ctx, FromJs, Function, Module, Object, Persistent, Result, Runtime, Value,
};

/// The limit on the stack in linear memory. It is reached before the host's limit on the native
/// stack, so that deep recursion is a `RangeError` with a stack trace.
const MAX_STACK_BYTES: usize = 384 << 10;
/// The global through which `lib/native.js` receives this crate's functions.
const NATIVE_GLOBAL: &str = "native";
/// The variable in which the host passes the remaining time, in microseconds.
const TIMEOUT_VARIABLE: &str = "DONEGATE_TIMEOUT_US";

thread_local! {
    /// The object in which `lib/` registers the functions that this crate calls.
    static HOOKS: OnceCell<Persistent<Object<'static>>> = const { OnceCell::new() };
    static DEADLINE: Option<Instant> = env::var(TIMEOUT_VARIABLE)
        .ok()
        .and_then(|text| Instant::now().checked_add(Duration::from_micros(text.parse().ok()?)));
}

fn main() -> Result<()> {
    let runtime = Runtime::new()?;
    runtime.set_max_stack_size(MAX_STACK_BYTES);
    runtime.set_loader(modules::Modules, modules::Modules);
    DEADLINE.with(|_| ());
    runtime.set_interrupt_handler(Some(Box::new(is_timed_out)));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        |ctx, promise, reason, is_handled| {
            exit_if_timed_out(&reason);
            let result = call_hook::<()>(&ctx, "trackRejection", (promise, reason, is_handled));
            result.unwrap_or_else(|error| abort_script(&ctx, error));
        },
    )));
    Context::full(&runtime)?
        .with(|ctx| run_script(&ctx).unwrap_or_else(|error| abort_script(&ctx, error)));
    // The event loop ends only through `exit`.
    std::process::abort()
}

fn run_script(ctx: &Ctx<'_>) -> Result<()> {
    let native = Object::new(ctx.clone())?;
    let hooks = Object::new(ctx.clone())?;
    native.set("hooks", hooks.clone())?;
    HOOKS.with(|cell| drop(cell.set(Persistent::save(ctx, hooks))));
    documents::add_functions(&native)?;
    files::add_functions(&native)?;
    modules::add_functions(&native)?;
    process::add_functions(&native)?;
    ctx.globals().set(NATIVE_GLOBAL, native)?;
    Module::evaluate(ctx.clone(), "internal:", "import './main.js'")?.finish::<()>()?;
    let Err(error) = run_event_loop(ctx);
    if !error.is_exception() {
        return Err(error);
    }
    let exception = ctx.catch();
    exit_if_timed_out(&exception);
    call_hook(ctx, "handleException", (exception,))
}

fn run_event_loop(ctx: &Ctx<'_>) -> Result<Infallible> {
    call_hook::<()>(ctx, "start", ())?;
    loop {
        if let Err(error) = ctx.drain_jobs() {
            return Err(ctx.throw(error.into_value(ctx)?));
        }
        call_hook::<()>(ctx, "runNextTask", ())?;
    }
}

fn add_function<'js, P>(
    native: &Object<'js>,
    name: &str,
    function: impl IntoJsFunc<'js, P> + 'js,
) -> Result<()> {
    native.set(name, Function::new(native.ctx().clone(), function)?)
}

fn call_hook<'js, R: FromJs<'js>>(
    ctx: &Ctx<'js>,
    name: &str,
    arguments: impl IntoArgs<'js>,
) -> Result<R> {
    let hooks = HOOKS.with(|cell| cell.get().cloned()).ok_or(rquickjs::Error::Unknown)?;
    hooks.restore(ctx)?.get::<_, Function>(name)?.call(arguments)
}

fn is_timed_out() -> bool {
    DEADLINE.with(|deadline| deadline.is_some_and(|deadline| Instant::now() >= deadline))
}

/// After the deadline, `exception` is the engine's interrupt, and has the script's stack.
fn exit_if_timed_out(exception: &Value<'_>) {
    if is_timed_out() {
        eprintln!("The script timed out");
        for frame in get_stack(exception).lines().filter(|line| line.starts_with("    at ")) {
            eprintln!("{frame}");
        }
        std::process::exit(1);
    }
}

fn get_stack(exception: &Value<'_>) -> String {
    exception.as_object().and_then(|object| object.get("stack").ok()).unwrap_or_default()
}

/// Terminates with a trap, after an `error` that `lib/` could not handle.
fn abort_script(ctx: &Ctx<'_>, error: rquickjs::Error) -> ! {
    let exception = ctx.catch();
    exit_if_timed_out(&exception);
    let message = exception.as_exception().and_then(rquickjs::Exception::message);
    eprintln!("{}\n{}", message.unwrap_or_else(|| error.to_string()), get_stack(&exception));
    std::process::abort()
}
