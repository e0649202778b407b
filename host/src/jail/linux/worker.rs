//! Landlock and seccomp for the processes that compile and run a user's module.

use std::io;
use std::os::fd::OwnedFd;

use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::landlock::Landlock;
use super::{observer, seccomp};
use crate::jail::WorkerPolicy;
use crate::sys::linux::{ProcessRestrictions, has_seccomp};
use crate::sys::notify::create_listener;

/// Irreversibly confines the calling thread, and the threads that it starts, to `policy`.
/// Applies each of Landlock and seccomp if the kernel has it.
pub fn confine_worker(policy: &WorkerPolicy<'_>) -> io::Result<()> {
    prepare_restrictions(policy)?.enter()
}

/// As [`confine_worker`], and returns a listener for the calls that a trace records. They block
/// until another process serves it. The inner error means that the thread is confined without one.
pub fn confine_observed_worker(policy: &WorkerPolicy<'_>) -> io::Result<io::Result<OwnedFd>> {
    let restrictions = prepare_restrictions(policy)?;
    thread::set_no_new_privs(true)?;
    let listener = create_listener(&seccomp::build_notify_filter(&observer::list_observed_calls()));
    restrictions.enter()?;
    Ok(listener)
}

/// Also drops the calling thread's capabilities.
fn prepare_restrictions(policy: &WorkerPolicy<'_>) -> io::Result<ProcessRestrictions> {
    let landlock = Landlock::probe().build_worker_ruleset(policy)?;
    let sockets = seccomp::Sockets {
        unix: false,
        tcp_connect: !policy.allow_port.is_empty(),
        all_network: policy.allow_net,
    };
    // Root needs these for a workspace that another user owns.
    let retained = thread::capabilities(None)?.effective
        & (CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::NET_BIND_SERVICE);
    thread::set_capabilities(
        None,
        CapabilitySets {
            effective: retained,
            permitted: retained,
            inheritable: CapabilitySet::empty(),
        },
    )?;
    let seccomp = if has_seccomp() { seccomp::build_worker_filter(sockets) } else { Vec::new() };
    Ok(ProcessRestrictions { landlock, seccomp })
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsFd;
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::process::Command;

    use super::*;
    use crate::jail::WorkerFiles;
    use crate::layout::{Access, Layout};

    /// Runs native code in a confined thread, with none of wasmtime's checks before it.
    fn run_confined(policy: &WorkerPolicy<'_>, assertions: impl FnOnce() + Send) {
        let abi = crate::sys::linux::get_landlock_abi();
        assert!(
            abi >= 4,
            "Landlock ABI is {abi}, and the test requires 4; pass `--skip confine_worker`"
        );
        std::thread::scope(|scope| {
            scope.spawn(|| {
                confine_worker(policy).unwrap();
                assertions();
            });
        });
    }

    #[test]
    fn confine_worker_with_layout_permits_only_granted_files_and_ports() {
        let directory = tempfile::tempdir().unwrap();
        let get_path = |name: &str| directory.path().join(name);
        for name in ["read", "write", "hidden"] {
            fs::create_dir(get_path(name)).unwrap();
            fs::write(get_path(name).join("canary"), "canary").unwrap();
        }
        let rules = [(get_path("read"), Access::Scratch), (get_path("write"), Access::Write)];
        let layout = Layout { rules: rules.into(), ..Layout::default() };
        let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [granted, other] = servers.each_ref().map(|server| server.local_addr().unwrap());
        let _unix_server = UnixListener::bind(get_path("write/socket")).unwrap();
        let policy = WorkerPolicy {
            files: WorkerFiles::Layout(&layout),
            allow_net: false,
            allow_port: &[granted.port()],
        };
        run_confined(&policy, || {
            assert_eq!(fs::read(get_path("read/canary")).unwrap(), b"canary");
            fs::write(get_path("write/output"), "output").unwrap();
            TcpStream::connect(granted).unwrap();
            std::thread::spawn(|| ()).join().unwrap();

            fs::read(get_path("hidden/canary")).unwrap_err();
            fs::write(get_path("read/canary"), "changed").unwrap_err();
            fs::remove_file(get_path("read/canary")).unwrap_err();
            fs::set_permissions(get_path("hidden/canary"), PermissionsExt::from_mode(0o666))
                .unwrap_err();
            TcpStream::connect(other).unwrap_err();
            UnixStream::connect(get_path("write/socket")).unwrap_err();
            Command::new("true").spawn().unwrap_err();
        });
    }

    #[test]
    fn confine_worker_with_jail_root_denies_files_outside_it_and_the_network() {
        let directory = tempfile::tempdir().unwrap();
        let root_path = directory.path().join("root");
        let canary = directory.path().join("canary");
        fs::create_dir(&root_path).unwrap();
        fs::write(&canary, "canary").unwrap();
        let root = File::open(&root_path).unwrap();
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        let files = WorkerFiles::JailRoot(root.as_fd());
        run_confined(&WorkerPolicy { files, allow_net: false, allow_port: &[] }, || {
            fs::write(root_path.join("output"), "output").unwrap();
            fs::read(&canary).unwrap_err();
            TcpStream::connect(address).unwrap_err();
        });
    }
}
