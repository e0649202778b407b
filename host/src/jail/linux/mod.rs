//! Confinement on Linux. `../unsupported.rs` replaces this module on other operating systems.

mod broker;
mod credentials;
mod landlock;
mod mounts;
mod notify;
mod observer;
mod seccomp;
mod supervision;
mod worker;

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::{fs, io};

use broker::{BrokerPolicy, ServerRegistry};
use landlock::Landlock;
pub use mounts::PreparedMounts;
use mounts::with_context;
use rustix::process::{DumpableBehavior, Pid};
use rustix::thread::{CapabilitySet, CapabilitySets};
pub use supervision::Supervision;
pub use worker::{confine_observed_worker, confine_worker};

use super::protocol::{IsolationMode, Ready, Setup, SetupError, Start, TemplateSetup};
use crate::sys::linux::ProcessRestrictions;

/// The `clone` flags for jail init, which creates its mount and network namespaces itself.
pub fn get_namespace_flags() -> io::Result<i32> {
    Ok(libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::CLONE_NEWIPC)
}

/// The slowest setup step, so jail init runs it while the supervisor builds the layout.
pub fn enter_private_network() -> io::Result<()> {
    with_context("make a private network", crate::sys::linux::enter_private_network())
}

/// Prepares what each jail of a template inherits: its mounts, its network and its seccomp filter.
pub fn prepare_template(setup: &TemplateSetup) -> io::Result<PreparedMounts> {
    if setup.private_network {
        enter_private_network()?;
    }
    let mounts = PreparedMounts::create(&setup.staging, &setup.system_directories);
    let mounts = with_context("mount the system's directories", mounts)?;
    let seccomp = seccomp::build_jail_filter(None);
    with_context("apply seccomp", ProcessRestrictions { landlock: None, seccomp }.enter())?;
    Ok(mounts)
}

/// Maps each id to itself: the user's own, or for root all of them, so that files of any owner
/// behave as they do outside. If `is_root`, an ordinary user has id 0 in the namespace.
pub fn map_identity(init: Pid, is_root: bool) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{init}/{file}"), text);
    let map_all = |file: &str| {
        let own = fs::read_to_string(format!("/proc/self/{file}"))?;
        let ranges = own
            .lines()
            .map(|range| range.split_whitespace().collect::<Vec<_>>())
            .filter(|range| range.len() == 3);
        write(
            file,
            &ranges.map(|range| format!("{0} {0} {1}\n", range[0], range[2])).collect::<String>(),
        )
    };
    let user = rustix::process::geteuid();
    let group = rustix::process::getegid().as_raw();
    let map = || {
        if user.is_root() && map_all("gid_map").is_ok() {
            return map_all("uid_map");
        }
        write("setgroups", "deny")?;
        let format_map = |id: u32| format!("{} {id} 1", if is_root { 0 } else { id });
        write("gid_map", &format_map(group))?;
        write("uid_map", &format_map(user.as_raw()))
    };
    with_context("map the user id", map())
}

/// What the Landlock tier cannot enforce on this kernel, or why it cannot be used.
pub fn list_landlock_limitations(allow_net: bool, has_ports: bool) -> io::Result<Vec<String>> {
    Landlock::probe().list_limitations(allow_net, has_ports)
}

/// The restrictions to apply to each command. In namespaces, it inherits all of them from init.
pub struct Confinement(Option<(Arc<ProcessRestrictions>, Arc<BrokerPolicy>)>);

impl Confinement {
    /// Also returns the groups of descriptors that go with [`Ready`].
    pub fn build(
        setup: &Setup,
        server_registry: Option<OwnedFd>,
        prepared: Option<&PreparedMounts>,
    ) -> Result<(Self, Ready, Vec<Vec<OwnedFd>>), SetupError> {
        let mut ready = Ready::default();
        let mut descriptors = Vec::new();
        // Orphans are reparented to this process, so that it can kill every descendant.
        with_context(
            "adopt orphans",
            rustix::process::set_child_subreaper(Some(rustix::process::getpid())),
        )?;
        let for_commands = match &setup.isolation {
            IsolationMode::None => return Ok((Self(None), ready, descriptors)),
            IsolationMode::Namespaces { scratch, is_copy } => {
                // The jail's own `/proc` is read-only.
                let process_directory =
                    setup.runs_as_nobody.then(|| fs::File::open("/proc/self")).transpose()?;
                descriptors.push(mounts::enter(
                    setup,
                    scratch,
                    *is_copy,
                    prepared,
                    &mut ready.unenforced,
                )?);
                if !setup.allow_net {
                    for port in &setup.allow_port {
                        let listeners = super::ports::get_loopback_addresses(*port)
                            .into_iter()
                            .flat_map(TcpListener::bind);
                        descriptors.push(listeners.map(OwnedFd::from).collect());
                    }
                }
                if let Some(directory) = process_directory {
                    with_context("become `nobody`", credentials::become_nobody(&directory))?;
                }
                let landlock =
                    Landlock::probe().build_namespaces_ruleset(setup, &mut ready.unenforced)?;
                let seccomp = prepared.map_or_else(|| seccomp::build_jail_filter(None), |_| vec![]);
                with_context(
                    "apply Landlock and seccomp",
                    ProcessRestrictions { landlock, seccomp }.enter(),
                )?;
                None
            }
            IsolationMode::Landlock { shared_memory, mounted_layout } => {
                let (landlock, sockets) = Landlock::probe().build_standalone_ruleset(setup)?;
                let seccomp = seccomp::build_jail_filter(Some(sockets));
                let policy = BrokerPolicy {
                    layout: setup.layout.clone(),
                    sockets,
                    granted_ports: setup.allow_port.clone(),
                    servers: server_registry
                        .map_or_else(ServerRegistry::new, |it| Ok(it.into()))?,
                    shared_memory: shared_memory.clone(),
                    mounted_layout: mounted_layout.clone(),
                };
                Some((Arc::new(ProcessRestrictions { landlock, seccomp }), Arc::new(policy)))
            }
        };
        with_context("drop privileges", drop_privileges(setup))?;
        // This process is a fork of the supervisor, with its secrets and a channel to it.
        with_context(
            "hide jail init",
            rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable),
        )?;
        Ok((Self(for_commands), ready, descriptors))
    }

    /// `missing_paths` are the candidates that preceded the program in `PATH`.
    pub fn spawn_command(
        &self,
        command: &mut Command,
        start: &Start,
        missing_paths: &[PathBuf],
    ) -> io::Result<(Child, Supervision)> {
        if let Some((restrictions, _)) = &self.0 {
            restrictions.apply_to(command);
        }
        Supervision::spawn(command, start, missing_paths, self.0.as_ref().map(|(_, policy)| policy))
    }
}

/// Root retains its capabilities over reachable files and user ids, since test suites that run as
/// root depend on them. A denied path has mode 000, so any denial drops `DAC_OVERRIDE`.
fn drop_privileges(setup: &Setup) -> io::Result<()> {
    let mut retained = CapabilitySet::empty();
    if rustix::process::geteuid().is_root() {
        retained = CapabilitySet::CHOWN
            | CapabilitySet::FOWNER
            | CapabilitySet::SETUID
            | CapabilitySet::SETGID;
        retained |= CapabilitySet::KILL | CapabilitySet::NET_BIND_SERVICE;
        retained.set(CapabilitySet::DAC_OVERRIDE, !setup.layout.has_denials());
    }
    retained &= rustix::thread::capabilities(None)?.permitted;
    // `no_new_privs` prevents `execve` from restoring the other capabilities.
    rustix::thread::set_no_new_privs(true)?;
    Ok(rustix::thread::set_capabilities(
        None,
        CapabilitySets {
            effective: retained,
            permitted: retained,
            inheritable: CapabilitySet::empty(),
        },
    )?)
}

/// If `is_enforced`, clears the effective capabilities that override file modes, as they are for a
/// command in the jail. Otherwise restores them.
pub fn enforce_file_modes(is_enforced: bool) -> io::Result<()> {
    let mut sets = rustix::thread::capabilities(None)?;
    let overrides = sets.permitted & (CapabilitySet::DAC_OVERRIDE | CapabilitySet::DAC_READ_SEARCH);
    if sets.effective.intersects(overrides) != is_enforced || overrides.is_empty() {
        return Ok(());
    }
    sets.effective.set(overrides, !is_enforced);
    Ok(rustix::thread::set_capabilities(None, sets)?)
}
