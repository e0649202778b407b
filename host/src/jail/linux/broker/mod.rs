//! The `landlock` tier's handler for the system calls that Landlock cannot restrict precisely.
//!
//! Jail init performs a permitted call itself, on a descriptor that it resolved and on copies of
//! the arguments. It continues a call only if Landlock or a register argument confines it.

mod address;
mod caller;
mod files;
mod metadata;
mod restriction;
mod scheduling;
mod servers;
mod sockets;

use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use libc::c_long;
use rustix::io::Errno;

use self::caller::Caller;
use self::files::FileBroker;
pub use self::restriction::Restriction;
use self::restriction::Restrictions;
pub use self::servers::ServerRegistry;
use self::sockets::SocketBroker;
use super::notify::{Call, Handler, Response};
use super::seccomp::{self, Sockets};
use crate::layout::Layout;
use crate::sys::broker::AttributeRequest;
use crate::sys::linux::ProcessRestrictions;

/// What the brokers of all commands in a jail share.
pub struct BrokerPolicy {
    pub layout: Layout,
    /// The layout that the `namespaces` tier would have.
    pub mounted_layout: Layout,
    pub sockets: Sockets,
    pub granted_ports: Vec<u16>,
    pub servers: ServerRegistry,
    /// The directory that replaces `/dev/shm`. Checks cannot access it, so it has only regular files.
    pub shared_memory: PathBuf,
}

/// Handles the calls of one command.
pub struct Broker {
    policy: Arc<BrokerPolicy>,
    files: FileBroker,
    sockets: SocketBroker,
    restrictions: Restrictions,
}

/// Makes the calls that only a broker can confine fail in `command`.
pub fn deny_brokered_calls(command: &mut Command, sockets: Sockets) {
    let seccomp = seccomp::build_fallback_filter(metadata::CALLS, sockets);
    Arc::new(ProcessRestrictions { landlock: None, seccomp }).apply_to(command);
}

impl Broker {
    pub fn new(policy: &Arc<BrokerPolicy>) -> Self {
        Self {
            policy: Arc::clone(policy),
            files: FileBroker::default(),
            sockets: SocketBroker::default(),
            restrictions: Restrictions::default(),
        }
    }

    pub fn into_restrictions(self) -> Vec<Restriction> {
        self.restrictions.0
    }

    fn dispatch_call(&mut self, call: &Call) -> rustix::io::Result<Response> {
        let Self { policy, files, sockets, restrictions } = self;
        let caller = Caller(call);
        let is_attribute_request = call.number == libc::SYS_ioctl
            && AttributeRequest::from_number(call.arguments[1] as u32).is_some();
        match call.number {
            number if files::CALLS.contains(&number) => {
                files.handle_call(policy, restrictions, caller)
            }
            number if metadata::CALLS.contains(&number) || is_attribute_request => {
                metadata::change_metadata(policy, files, caller).map(report_success)
            }
            number if scheduling::CALLS.contains(&number) => {
                scheduling::schedule_process(caller).map(report_success)
            }
            number if sockets::CALLS.contains(&number) && policy.sockets.tcp_connect => {
                sockets.handle_call(policy, restrictions, caller)
            }
            libc::SYS_socket | libc::SYS_socketpair => {
                sockets.create_socket(policy.sockets, restrictions, call)
            }
            libc::SYS_prlimit64 if call.arguments[0] as i32 != 0 => {
                restrictions.record(Restriction::ResourceLimit);
                Err(Errno::PERM)
            }
            _ => Ok(Response::Continue),
        }
    }
}

impl Handler for Broker {
    fn list_calls(&self) -> Vec<c_long> {
        let mut calls = [files::CALLS, metadata::CALLS, &scheduling::CALLS].concat();
        calls.extend([
            libc::SYS_ioctl,
            libc::SYS_prlimit64,
            libc::SYS_socket,
            libc::SYS_socketpair,
        ]);
        calls.extend(sockets::CALLS.iter().filter(|_| self.policy.sockets.tcp_connect));
        calls
    }

    fn handle_call(&mut self, call: &Call) -> Response {
        self.dispatch_call(call).unwrap_or_else(|errno| {
            if matches!(errno, Errno::PERM | Errno::ACCESS) && Caller(call).is_inaccessible() {
                self.restrictions.record(Restriction::InaccessibleProcess);
            }
            Response::Fail(errno)
        })
    }
}

fn report_success((): ()) -> Response {
    Response::Return(0)
}

fn convert_error(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
