//! Starts the jails of a series from one process, which has prepared what they have in common.
//!
//! They inherit its user namespace, seccomp filter and read-only mounts, and its network namespace
//! for as long as no jail has used it. Everything else is new for each jail.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{fs, io};

use super::backend::{JailBuilder, JailTemplate};
use super::network::{get_sibling_flags, start_in_user_namespace};
use super::protocol::TemplateSetup;
use super::{init, platform};
use crate::channel::Channel;
use crate::helper::{self, Helper, Role};
use crate::layout::Access;
use crate::logging;
use crate::scratch::ScratchDirectory;
use crate::sys::poll::poll_readable;
use crate::sys::process::SingleThreaded;
use crate::sys::shared_memory_child::ChildStack;

/// Bounds how long a template caches the host's directory entries.
const MAX_AGE: Duration = Duration::from_secs(10);
/// An idle template exits, so that it holds no file system that the host has unmounted.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts jail init from the template of `builder`. Replaces one that is not of `kind`, or is older
/// than `submission_time` and could omit the mounts and files of this evaluation.
pub fn start_init(
    builder: &mut JailBuilder<'_>,
    submission_time: Instant,
    kind: (bool, bool),
) -> io::Result<Helper> {
    let role = Role::Init { namespaces: get_sibling_flags()?, private_network: false };
    if let Some(template) = builder.template
        && template.kind == kind
        && template.creation_time >= submission_time
        && template.creation_time.elapsed() < MAX_AGE
        && let Ok(init) = template.process.start_sibling(role)
    {
        return Ok(init);
    }
    let template = create_template(builder, kind)?;
    builder.template.insert(template).process.start_sibling(role)
}

fn create_template(builder: &JailBuilder<'_>, kind: (bool, bool)) -> io::Result<JailTemplate> {
    let (private_network, is_root) = kind;
    let creation_time = Instant::now();
    let process = start_in_user_namespace(builder.launcher, Role::JailTemplate, is_root)?;
    let staging = ScratchDirectory::new(builder.state_directory)?;
    let rules = builder.grants.build_layout().rules.into_iter();
    process.channel.send(&TemplateSetup {
        staging: staging.path.clone(),
        system_directories: rules.filter(|it| it.1 == Access::System).map(|it| it.0).collect(),
        private_network,
    })?;
    process.channel.receive::<Result<(), String>>()?.map_err(io::Error::other)?;
    Ok(JailTemplate { process, creation_time, kind, staging })
}

/// The main function of [`Role::JailTemplate`].
pub fn serve(channel: &Channel) -> io::Result<()> {
    let setup: TemplateSetup = channel.receive()?;
    let prepared = platform::prepare_template(&setup);
    channel.send(&prepared.as_ref().map(drop).map_err(ToString::to_string))?;
    let Ok(prepared) = prepared else { return Ok(()) };
    let mut stack = ChildStack::new(SingleThreaded::before_main())?;
    let clone_flags = get_sibling_flags()? | libc::CLONE_PARENT;
    while poll_readable([Some(channel.as_fd())], IDLE_TIMEOUT) == [true] {
        let (_, socket) = helper::receive_launch_request(channel)?;
        if setup.private_network && !is_network_unused().unwrap_or(false) {
            platform::enter_private_network()?;
        }
        let announce = |pid| drop(helper::send_launch_response(channel, Ok(pid as i32)));
        let serve_init = |socket: OwnedFd| init::serve(&socket.into(), false, Some(&prepared));
        stack
            .run_helper(clone_flags, &socket, logging::is_enabled(), announce, serve_init)
            .or_else(|error| helper::send_launch_response(channel, Err(error)))?;
    }
    Ok(())
}

/// Whether this network namespace has no socket, has carried no packet, and has no IPv6 flow label,
/// which outlives its socket. A check has no capability to change anything else in it.
fn is_network_unused() -> io::Result<bool> {
    let read = |name: &str| fs::read_to_string(format!("/proc/self/net/{name}"));
    let is_zero = |counters: &str| counters.split_whitespace().all(|counter| counter == "0");
    Ok(read("sockstat")?.starts_with("sockets: used 0\n")
        && read("dev")?.lines().filter_map(|line| line.split_once(':')).all(|it| is_zero(it.1))
        && read("ip6_flowlabel").unwrap_or_default().lines().nth(1).is_none())
}
