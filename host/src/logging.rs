//! The diagnostic log, which `DONEGATE_LOG` enables.
//!
//! Events must not contain commands, variable values, file contents or a check's output, since
//! the log is not masked.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing::subscriber::{DefaultGuard, NoSubscriber};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;

const VARIABLE: &str = "DONEGATE_LOG";
/// Dependencies' events are excluded, since they contain request headers and WASI call arguments.
const TARGET_PREFIX: &str = "donegate";

/// The value of [`VARIABLE`], once the subscriber is installed.
static ACTIVE_FILTER: OnceLock<String> = OnceLock::new();

/// Writes donegate's `tracing` events, including those of its helper processes, to standard error.
///
/// `DONEGATE_LOG` selects them: a level such as `debug`, or a list such as
/// `warn,donegate_host=debug`. Does nothing if it is unset or empty, or if the process already has
/// a global subscriber. An invalid value prints a warning.
pub fn init_logging() {
    let Some(filter) = std::env::var_os(VARIABLE).filter(|filter| !filter.is_empty()) else {
        return;
    };
    let filter = filter.to_string_lossy().into_owned();
    let targets = match parse_filter(&filter) {
        Ok(targets) => targets,
        Err(reason) => {
            let _ = writeln!(
                io::stderr(),
                "warning: ignoring {VARIABLE}={filter:?}: {reason}; use a level such as `debug`, \
                 or a list such as `warn,donegate_host=debug`"
            );
            return;
        }
    };
    let subscriber = tracing_subscriber::registry()
        // Reporting a failed write with `eprintln!` would panic.
        .with(tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false))
        .with(targets)
        .with(filter_fn(|metadata| metadata.target().starts_with(TARGET_PREFIX)));
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        ACTIVE_FILTER.get_or_init(|| filter);
    }
}

fn parse_filter(filter: &str) -> Result<Targets, String> {
    let targets = filter.parse::<Targets>().map_err(|error| error.to_string())?;
    // `Targets` parses a misspelled level as a target's name.
    if let Some((name, _)) = targets.iter().find(|(name, _)| !name.starts_with(TARGET_PREFIX)) {
        return Err(format!("{name:?} is neither a level nor a donegate module"));
    }
    Ok(targets)
}

pub fn is_enabled() -> bool {
    ACTIVE_FILTER.get().is_some()
}

/// Makes an executed helper log exactly when this process does.
pub fn configure_helper(command: &mut Command) {
    match ACTIVE_FILTER.get() {
        Some(filter) => command.env(VARIABLE, filter).stderr(Stdio::inherit()),
        None => command.env_remove(VARIABLE).stderr(Stdio::null()),
    };
}

/// A forked helper inherits an embedding program's subscriber but not its descriptors, so that
/// subscriber could write to a reused descriptor number, such as a check's output pipe.
pub fn disable_foreign_subscriber() -> Option<DefaultGuard> {
    let has_foreign_subscriber = !is_enabled() && LevelFilter::current() != LevelFilter::OFF;
    has_foreign_subscriber.then(|| tracing::subscriber::set_default(NoSubscriber::new()))
}

/// Closes a helper's copy of the supervisor's standard error, before it handles untrusted code.
pub fn close_helper_log() -> io::Result<()> {
    if is_enabled() {
        // A helper's standard output is `/dev/null`.
        rustix::stdio::dup2_stderr(io::stdout())?;
    }
    Ok(())
}
