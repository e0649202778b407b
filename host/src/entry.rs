//! The entry point of every helper process, whether it was forked or executed.

use std::io;

use crate::channel::Channel;
use crate::helper::{self, Role};
use crate::{compiler, jail, logging, sys, worker};

// A constructor, so that any program that links this library can serve as its own helper.
sys::process::run_before_main!(run_helper_if_requested);

fn run_helper_if_requested() {
    if let Some(role) = helper::get_requested_role() {
        logging::init_logging();
        sys::process::run_as_helper(logging::is_enabled(), |socket| run_role(role, socket.into()));
    }
}

/// Serves the supervisor on `channel` until it disconnects.
pub fn run_role(role: Role, channel: Channel) -> io::Result<()> {
    let _guard = logging::disable_foreign_subscriber();
    let _span = tracing::error_span!(parent: None, "helper", role = %role.get_name()).entered();
    tracing::debug!("helper started");
    let result = match role {
        Role::Worker | Role::ModuleWorker => worker::serve(channel, matches!(role, Role::Worker)),
        Role::Compiler => compiler::serve(&channel),
        Role::Init { private_network, .. } => jail::init::serve(&channel, private_network, None),
        #[cfg(target_os = "linux")]
        Role::Launcher => helper::serve_launcher(&channel, run_role),
        #[cfg(target_os = "linux")]
        Role::NetworkLauncher => jail::network::serve_network_launcher(&channel, run_role),
        #[cfg(target_os = "linux")]
        Role::JailTemplate => jail::template::serve(&channel),
    };
    result.inspect_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => tracing::debug!("supervisor disconnected"),
        _ => tracing::error!(%error, "helper failed"),
    })
}
