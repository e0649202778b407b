//! Runs a built-in guest for a rule.

use std::fmt;

use donegate_host::{Job, Progress, Sandbox, Stream, Termination};

use crate::report::Event;
use crate::support::error::{Error, Result};
use crate::support::text::format_one_line;

/// A guest's nonzero exit, which a caller can downcast to.
#[derive(Debug)]
pub(super) struct ExitError {
    status: u8,
    stderr: String,
}

impl fmt::Display for ExitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stderr.as_str() {
            "" => write!(f, "exited with status {}", self.status),
            stderr => f.write_str(stderr),
        }
    }
}

impl std::error::Error for ExitError {}

/// Runs `job` and appends its standard output to `stdout`, even if it fails. It is an error for
/// `stdout` to grow past `max_bytes`.
pub(super) fn run_guest(
    sandbox: &mut Sandbox,
    job: Job<'_>,
    stdout: &mut Vec<u8>,
    max_bytes: usize,
    on_event: &mut dyn FnMut(Event<'_>),
) -> Result<()> {
    let outcome = sandbox.run_job(job, &mut |progress| match progress {
        Progress::Output(Stream::Stdout, bytes) if stdout.len() <= max_bytes => {
            stdout.extend_from_slice(bytes)
        }
        Progress::Output(..) => {}
        Progress::Compiling(guest) => on_event(Event::Compiling(guest)),
    });
    if stdout.len() > max_bytes {
        return Err(Error::refused(format!(
            "the output exceeds the limit of {} MiB",
            max_bytes >> 20
        )));
    }
    check_termination(outcome.termination, format_one_line(&outcome.stderr.to_text(1000), 300))
}

/// The guest's input comes from the workspace, so every failure that input can cause is attributed
/// to the workspace.
fn check_termination(termination: Termination, stderr: String) -> Result<()> {
    Err(match termination {
        Termination::Exited(0) => return Ok(()),
        Termination::Exited(status) => Error::refused(ExitError { status, stderr }),
        Termination::Signaled(signal) => Error::refused(format!("killed by signal {signal}")),
        Termination::TimedOut => Error::refused("no result within the time limit"),
        Termination::Crashed(reason)
        | Termination::Limit(reason)
        | Termination::SpawnFailed(reason) => Error::refused(reason),
        Termination::Cancelled => Error::fault("interrupted"),
        Termination::InternalError(reason) | Termination::Unsupported(reason) => {
            Error::fault(reason)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::error::Cause;

    #[test]
    fn only_terminations_that_input_cannot_cause_are_machine_errors() {
        assert!(check_termination(Termination::Exited(0), String::new()).is_ok());
        for (termination, expected) in [
            (Termination::Exited(1), Cause::Workspace),
            (Termination::Signaled(9), Cause::Workspace),
            (Termination::TimedOut, Cause::Workspace),
            (Termination::Crashed("trap".into()), Cause::Workspace),
            (Termination::Limit("memory".into()), Cause::Workspace),
            (Termination::SpawnFailed("no cwd".into()), Cause::Workspace),
            (Termination::Cancelled, Cause::Machine),
            (Termination::InternalError("no jail".into()), Cause::Machine),
            (Termination::Unsupported("unsupported".into()), Cause::Machine),
        ] {
            let error = check_termination(termination, String::new()).unwrap_err();
            assert_eq!(error.get_cause(), expected, "{error}");
            assert!(!error.to_string().is_empty());
        }
    }
}
