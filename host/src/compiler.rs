//! Compiles one module to native code, in a confined process that runs no guest.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::process::{Resource, Rlimit};
use serde_bytes::{ByteBuf, Bytes};

use crate::channel::Channel;
use crate::deadline::Deadline;
use crate::engine::create_engine;
use crate::helper::{self, Launcher, Role};
use crate::job::{Program, Termination};
use crate::{jail, logging, worker};

const MAX_MEMORY_BYTES: u64 = 4 << 30;
const COMPILE_TIMEOUT: Duration = Duration::from_secs(600);

pub enum CompileError {
    /// The predicate of a sentence about the module.
    Invalid(String),
    /// Cancellation, the caller's deadline, or a system error.
    Interrupted(Termination),
}

impl<T: Into<Termination>> From<T> for CompileError {
    fn from(termination: T) -> Self {
        Self::Interrupted(termination.into())
    }
}

/// Starts a compiler process, and waits until `deadline` for the native code of `program`.
pub fn compile_program(
    program: &Program,
    launcher: &Launcher,
    deadline: &Deadline,
) -> Result<Vec<u8>, CompileError> {
    let program = program.load_bytes()?;
    if program.wasm.len() > Program::MAX_BYTES {
        let limit = Program::MAX_BYTES >> 20;
        return Err(CompileError::Invalid(format!("is larger than the limit of {limit} MiB")));
    }
    let compiler = launcher.start(Role::Compiler)?;
    compiler.channel.send(&Bytes::new(&program.wasm))?;
    if deadline.with_timeout(COMPILE_TIMEOUT).wait_until_readable(compiler.channel.as_fd()).is_err()
    {
        deadline.ensure_not_expired()?;
        let limit = COMPILE_TIMEOUT.as_secs() / 60;
        return Err(CompileError::Invalid(format!(
            "did not compile within the limit of {limit} minutes"
        )));
    }
    match compiler.channel.receive::<Result<ByteBuf, String>>() {
        Ok(Ok(code)) => Ok(code.into_vec()),
        Ok(Err(reason)) => {
            Err(CompileError::Invalid(format!("is not a valid WASI command: {reason}")))
        }
        Err(_) => Err(CompileError::Invalid(format!(
            "crashed the compiler, or exceeded its memory limit of {} GiB",
            MAX_MEMORY_BYTES >> 30
        ))),
    }
}

/// The main function of the compiler process.
pub fn serve(channel: &Channel) -> io::Result<()> {
    helper::exit_with_supervisor(channel)?;
    let limit = Rlimit { current: Some(MAX_MEMORY_BYTES), maximum: Some(MAX_MEMORY_BYTES) };
    if let Err(error) = rustix::process::setrlimit(Resource::Data, limit) {
        tracing::debug!(%error, "cannot set the compiler's memory limit");
    }
    let engine = create_engine();
    logging::close_helper_log()?;
    jail::confine_worker(&Default::default())?;
    let wasm: ByteBuf = channel.receive()?;
    let result = engine.and_then(|engine| worker::compile_command(&engine, &wasm));
    channel.send(&result.map(ByteBuf::from).map_err(|error| format!("{error:#}")))
}
