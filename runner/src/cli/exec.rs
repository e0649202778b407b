//! `donegate exec`

use std::io::{self, ErrorKind, Seek, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use donegate_core::evaluate::{Evaluator, Request};
use donegate_core::gate::{Gate, Passthrough};
use donegate_core::report::{CheckReport, Engine, Event, Status};
use donegate_core::support::error::{Context, Result};
use donegate_core::support::state::state_dir;
use donegate_host::{Cancel, Stream};
use tempfile::SpooledTempFile;

use super::Cli;
use super::flags::RequestFlags;
use super::global::Global;
use super::interrupt::Interrupt;
use super::output::{print_json, print_stderr};

// The same as GNU `timeout`.
const TIMED_OUT: u8 = 124;
pub const OWN_ERROR: u8 = 125;

const EXAMPLES: &str = "\
Examples:
  donegate exec 'cargo test'
  git diff | donegate exec --timeout 5s 'grep -c TODO'

The exit status is the command's own, 124 on a timeout, or 125 on an error of donegate's.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("result", |flag| flag.hide(true)))]
pub struct Args {
    /// A bash command, as one argument
    command: String,
    /// Use only this engine
    #[arg(long, value_parser = PossibleValuesParser::new(["compiled", "wrapped"]).map(parse_engine))]
    engine: Option<Engine>,
    #[command(flatten)]
    request: RequestFlags,
}

fn parse_engine(name: String) -> Engine {
    if name == "compiled" { Engine::Compiled } else { Engine::Wrapped }
}

/// Whether a command line that does not parse was meant for `exec`.
pub fn is_invoked() -> bool {
    let lenient = Cli::command().ignore_errors(true).try_get_matches();
    lenient.is_ok_and(|matches| matches.subcommand_name() == Some("exec"))
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let workspace = global.discover_workspace()?;
    let gate = Gate::from_unvalidated_command(
        &args.command,
        workspace.relative(&workspace.start).to_owned(),
    );
    let interrupt = Interrupt::watch()?;
    let options = Passthrough { engine: args.engine, forwards_stdin: !is_stdin_null() };
    let request =
        Request { cancel: interrupt.cancel.clone(), ..args.request.build_request(&workspace)? };

    let mut relay = Relay { buffer: None, written: Ok(()), cancel: &request.cancel };
    let mut evaluator = Evaluator::new(&state_dir()?);
    let report = evaluator.execute_command(&gate, options, &request, &mut |event| {
        if !global.json {
            relay.on_event(event);
        }
    });
    let check = &report.check;
    match relay.written {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => {
            return Ok(get_signal_exit_status(libc::SIGPIPE).into());
        }
        written => written.or_fault("cannot forward the output")?,
    }
    if !request.capabilities.deny_read.is_empty() {
        for restriction in &report.unenforced {
            print_stderr(&format!("donegate: not enforced: {restriction}"));
        }
    }
    for warning in &report.warnings {
        print_stderr(&format!("donegate: {}", warning.message));
    }
    if global.json {
        print_json(check)?;
    } else {
        print_termination_reason(check);
    }
    Ok(get_exit_status(check).into())
}

/// Whether standard input is `/dev/null`. Tools such as rg distinguish that from a forwarding pipe.
fn is_stdin_null() -> bool {
    let device = |stat: rustix::fs::Stat| (stat.st_mode, stat.st_rdev);
    rustix::fs::fstat(io::stdin()).map(device) == rustix::fs::stat("/dev/null").map(device)
}

/// Prints the termination reason and any sandbox denial, which the command's output does not show.
fn print_termination_reason(check: &CheckReport) {
    if let (None, Some(reason)) = (check.exit_code, &check.reason) {
        print_stderr(&format!("donegate: {reason}"));
    }
    if let Some(denied) = &check.denied {
        print_stderr(&format!("donegate: {denied}"));
    }
}

fn get_exit_status(check: &CheckReport) -> u8 {
    match (check.exit_code, check.signal, check.status) {
        (Some(code), ..) => code,
        (_, Some(signal), _) => get_signal_exit_status(signal),
        (.., Status::Timeout) => TIMED_OUT,
        (.., Status::Crash) => get_signal_exit_status(libc::SIGKILL),
        _ => OWN_ERROR,
    }
}

fn get_signal_exit_status(signal: i32) -> u8 {
    128 | signal as u8
}

/// Forwards output. That of a compiled command is buffered, since a fallback invalidates it.
struct Relay<'a> {
    /// Records of stream, length and bytes, which preserve the order across both streams.
    buffer: Option<SpooledTempFile>,
    written: io::Result<()>,
    cancel: &'a Cancel,
}

impl Relay<'_> {
    fn on_event(&mut self, event: Event<'_>) {
        if self.written.is_ok() {
            self.written = self.relay(event).inspect_err(|_| self.cancel.cancel());
        }
    }

    fn relay(&mut self, event: Event<'_>) -> io::Result<()> {
        match (event, &mut self.buffer) {
            (Event::CheckStarted { engine, .. }, buffer) => {
                *buffer = (engine == Engine::Compiled).then(|| SpooledTempFile::new(8 << 20))
            }
            (Event::Output { stream, bytes, .. }, None) => forward_output(stream, bytes)?,
            (Event::Output { stream, bytes, .. }, Some(buffer)) => {
                buffer.write_all(&[u8::from(stream == Stream::Stdout)])?;
                buffer.write_all(&bytes.len().to_ne_bytes())?;
                buffer.write_all(bytes)?;
            }
            (Event::CheckFinished(check), Some(buffer)) if check.status != Status::Error => {
                flush_buffer(buffer)?
            }
            _ => {}
        }
        Ok(())
    }
}

fn flush_buffer(buffer: &mut SpooledTempFile) -> io::Result<()> {
    use io::Read;
    buffer.rewind()?;
    let (mut is_stdout, mut length, mut bytes) = ([0], [0; size_of::<usize>()], Vec::new());
    while buffer.read(&mut is_stdout)? == 1 {
        buffer.read_exact(&mut length)?;
        bytes.resize(usize::from_ne_bytes(length), 0);
        buffer.read_exact(&mut bytes)?;
        forward_output(if is_stdout == [1] { Stream::Stdout } else { Stream::Stderr }, &bytes)?;
    }
    Ok(())
}

fn forward_output(stream: Stream, bytes: &[u8]) -> io::Result<()> {
    match stream {
        Stream::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        Stream::Stderr => io::stderr().write_all(bytes),
    }
}
