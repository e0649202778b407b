//! Selects the handlers for a command's system calls, and collects their results.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;

use super::broker::{self, Broker, BrokerPolicy, Restriction};
use super::notify::Supervisor;
use crate::jail::protocol::{Findings, Start};
use crate::trace::{Operation, PathArgument, Trace, Tracer};

pub struct Supervision {
    supervisor: Option<Supervisor<(Option<Tracer>, Option<Broker>)>>,
    /// The result if no handler gives one.
    fallback: Findings,
}

impl Supervision {
    /// Where no listener is available, the command runs unobserved, and brokered calls fail.
    pub(super) fn spawn(
        command: &mut Command,
        start: &Start,
        missing_paths: &[PathBuf],
        policy: Option<&Arc<BrokerPolicy>>,
    ) -> io::Result<(Child, Self)> {
        if !start.observe && policy.is_none() {
            return Ok((
                command.spawn()?,
                Self { supervisor: None, fallback: Findings::default() },
            ));
        }
        let tracer =
            start.observe.then(|| create_tracer(command, start, missing_paths)).transpose()?;
        let error = match Supervisor::start((tracer, policy.map(Broker::new)), command) {
            Ok((child, supervisor)) => return Ok((child?, Self::new(supervisor, start.observe))),
            Err(error) => error,
        };
        if let Some(policy) = policy {
            broker::deny_brokered_calls(command, policy.sockets);
        }
        let fallback = Findings {
            trace: start.observe.then(|| Trace::without_listener(&error)),
            restrictions: Vec::from_iter(policy.map(|_| Restriction::NoListener.to_string())),
        };
        Ok((command.spawn()?, Self { supervisor: None, fallback }))
    }

    /// Observes the process that created `listener`, whose paths start at `root`.
    pub fn attach(listener: OwnedFd, root: OwnedFd) -> io::Result<Self> {
        Ok(Self::new(Supervisor::attach((Some(Tracer::new(root)), None), listener)?, true))
    }

    fn new(supervisor: Supervisor<(Option<Tracer>, Option<Broker>)>, is_observed: bool) -> Self {
        let trace = is_observed.then(|| Trace::incomplete("the observing thread failed"));
        Self { supervisor: Some(supervisor), fallback: Findings { trace, ..Findings::default() } }
    }

    /// Call it when every process has been reaped.
    pub fn finish(self) -> Findings {
        let Some((tracer, broker)) = self.supervisor.and_then(Supervisor::finish) else {
            return self.fallback;
        };
        let restrictions = broker.into_iter().flat_map(Broker::into_restrictions);
        Findings {
            trace: tracer.map(Tracer::into_trace),
            restrictions: restrictions.map(|restriction| restriction.to_string()).collect(),
        }
    }
}

/// Records the calls that find and start `command`, which no handler receives.
fn create_tracer(
    command: &Command,
    start: &Start,
    missing_paths: &[PathBuf],
) -> io::Result<Tracer> {
    let mut tracer = Tracer::new(File::open("/")?.into());
    let cwd = start.cwd.as_os_str().as_bytes();
    for path in [&start.cwd].into_iter().chain(missing_paths) {
        tracer.record_path(PathArgument::new(path.as_os_str().as_bytes(), true), Operation::LookUp);
    }
    let program = start.cwd.join(command.get_program());
    tracer.record_program(PathArgument::new(program.as_os_str().as_bytes(), true), cwd);
    Ok(tracer)
}
