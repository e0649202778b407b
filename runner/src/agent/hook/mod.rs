//! Gates an agent's stop through its harness's hooks.
//!
//! `payload` and `reply` implement each harness's protocol. `rules` has the decisions, as pure
//! functions, and `call` has the I/O around them.

mod call;
mod counters;
mod event;
mod install;
mod options;
mod payload;
mod reply;
mod rules;
mod sessions;

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};
use std::{io, process, thread};

use donegate_core::support::error::{Context, Error, Result};

pub use self::install::{HookStatus, SettingsFile, list_statuses, resolve_deadline};
pub use self::options::Options;
use self::payload::Call;
use self::reply::{Decision, Reply};
pub use self::sessions::{HookActivity, load_activity};
use crate::policy::harness::Harness;

/// The time after the deadline for recording a verdict. The watchdog then replies without one.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// Reads one payload from standard input, writes exactly one reply, and returns the exit code.
pub fn handle_call(harness: Harness, options: &Options) -> u8 {
    let started = Instant::now();
    let call = match catch_panic(|| Call::read(harness, io::stdin())) {
        Ok(call) => call,
        Err(error) => {
            return send_reply(&Call::without_payload(harness), Decision::internal_error(error));
        }
    };
    let decision = catch_panic(|| {
        let Some(context) = call::HookContext::find(&call, options)? else {
            return Ok(Decision::ALLOW);
        };
        let deadline =
            started + options.deadline.map_or(harness.get_default_deadline(), |limit| limit.0);
        start_watchdog(call.clone(), deadline + GRACE_PERIOD)?;
        context.handle_event(deadline)
    });
    send_reply(&call, decision.unwrap_or_else(Decision::internal_error))
}

/// Replies to a call whose command line is invalid.
pub fn reply_to_usage_error(harness: Harness, error: impl Display) -> u8 {
    let call = Call::read(harness, io::stdin()).unwrap_or_else(|_| Call::without_payload(harness));
    send_reply(&call, Decision::internal_error(error))
}

/// Replies at `deadline`, since a harness whose own timeout expires allows the stop silently.
fn start_watchdog(call: Call, deadline: Instant) -> Result<()> {
    let watch = move || {
        thread::sleep(deadline.saturating_duration_since(Instant::now()));
        process::exit(
            send_reply(&call, Decision::internal_error("donegate did not finish in time")).into(),
        );
    };
    thread::Builder::new().spawn(watch).map(drop).or_fault("cannot start a thread")
}

/// Only the first caller replies. A second thread parks until the process exits.
fn send_reply(call: &Call, decision: Decision) -> u8 {
    static SENT: Once = Once::new();
    let mut exit_code = None;
    SENT.call_once(|| exit_code = Some(Reply::new(call, decision).send()));
    loop {
        match exit_code {
            Some(code) => return code,
            None => thread::park(),
        }
    }
}

/// Turns a panic into an error. Nothing is printed, since standard error can be part of a reply.
fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static PANIC: Mutex<String> = Mutex::new(String::new());
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(|info| {
        PANIC.lock().into_iter().for_each(|mut text| *text = info.to_string())
    }));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    panic::set_hook(previous_hook);
    result.unwrap_or_else(|_| {
        Err(Error::fault(format!(
            "internal error: donegate {}",
            PANIC.lock().map(|text| text.clone()).unwrap_or_default()
        )))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panic_is_reported_as_an_internal_error() {
        let error = catch_panic::<()>(|| panic!("test panic")).unwrap_err();
        let Decision::GiveUp { notice } = Decision::internal_error(error) else {
            panic!("expected Decision::GiveUp")
        };
        assert!(
            notice.contains("nothing is verified") && notice.contains("test panic"),
            "{notice}"
        );
    }
}
