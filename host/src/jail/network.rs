//! Lets several jails share one loopback.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::PoisonError;

use rustix::event::epoll;

use super::platform;
use crate::channel::Channel;
use crate::helper::{self, Helper, HelperMain, Launcher, Role};
use crate::spec::SharedNetwork;

pub fn get_server_registry(network: &SharedNetwork) -> io::Result<BorrowedFd<'_>> {
    let registry = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    Ok(network.server_registry.get_or_init(|| registry).as_fd())
}

/// Starts jail init in the namespace of `network`, which `launcher` creates on first use. Only a
/// process in its user namespace can join it, so a launcher stays in both and forks each init.
pub fn start_init_in_network(
    network: &SharedNetwork,
    launcher: &Launcher,
    is_root: bool,
) -> io::Result<Helper> {
    let mut process = network.launcher.lock().unwrap_or_else(PoisonError::into_inner);
    let process = match &mut *process {
        Some(process) => process,
        unstarted => {
            let process = start_in_user_namespace(launcher, Role::NetworkLauncher, is_root)?;
            process.channel.receive::<Result<(), String>>()?.map_err(io::Error::other)?;
            unstarted.insert(process)
        }
    };
    process.start_sibling(Role::Init { namespaces: get_sibling_flags()?, private_network: false })
}

/// Starts a launcher whose `role` has a new user namespace, and maps its ids.
pub(super) fn start_in_user_namespace(
    launcher: &Launcher,
    role: Role,
    is_root: bool,
) -> io::Result<Helper> {
    let process = (launcher.start(role))
        .map_err(|error| io::Error::other(format!("cannot create a user namespace: {error}")))?;
    platform::map_identity(process.pid, is_root)?;
    Ok(process)
}

/// The `clone` flags for a jail init that inherits such a launcher's user namespace.
pub(super) fn get_sibling_flags() -> io::Result<i32> {
    Ok(platform::get_namespace_flags()? & !libc::CLONE_NEWUSER)
}

/// The main function of [`Role::NetworkLauncher`].
pub fn serve_network_launcher(channel: &Channel, helper_main: HelperMain) -> io::Result<()> {
    channel.send(&platform::enter_private_network().map_err(|error| error.to_string()))?;
    helper::serve_launcher(channel, helper_main)
}
