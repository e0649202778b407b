//! Writes to the standard streams without the panic of `println!` on a write error.

use std::io::{self, BufWriter, ErrorKind, Write};

use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::text::sanitize_text;
use serde::Serialize;
use serde_json::json;

/// Prints `text` verbatim. Pass untrusted text through [`sanitize_text`] first.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    ignore_broken_pipe(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

/// Prints `value` as one line of JSON.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let written = serde_json::to_writer(&mut stdout, value).map_err(io::Error::from);
    ignore_broken_pipe(written.and_then(|()| stdout.write_all(b"\n")).and_then(|()| stdout.flush()))
}

/// Prints `text` and a newline on standard error, made safe for a terminal.
pub fn print_stderr(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", sanitize_text(text)).as_bytes());
}

pub(super) fn report_error(error: &Error, as_json: bool) {
    print_stderr(&format!("error: {error}"));
    if as_json {
        let _ = print_json(&json!({"version": donegate_core::report::VERSION, "error": error}));
    }
}

/// A broken pipe is not an error: the exit code still reports the verdict.
fn ignore_broken_pipe(written: io::Result<()>) -> Result<()> {
    match written {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.or_fault("cannot write to standard output"),
    }
}
