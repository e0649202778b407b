//! Lets a check reach its own servers and the granted ports, on the host's network stack.
//!
//! Docker denies `pidfd_getfd`, so jail init creates each stream socket, and retains a descriptor
//! until the socket listens or connects. Landlock denies the check's own TCP `bind` and `connect`.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use libc::c_long;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType, sockopt};

use super::address::{Address, resolve_destination};
use super::caller::{Caller, get_own_link};
use super::restriction::{Restriction, Restrictions};
use super::{BrokerPolicy, convert_error, files, metadata, report_success};
use crate::jail::platform::notify::{Call, Response};
use crate::jail::platform::seccomp::Sockets;
use crate::jail::processes;

pub const CALLS: [c_long; 3] = [libc::SYS_bind, libc::SYS_listen, libc::SYS_connect];
/// The growth in pending sockets after which those that the check has closed are released.
const RELEASE_INTERVAL: usize = 64;

/// The sockets that neither listen nor are connected, by inode.
#[derive(Clone, Default)]
struct PendingSockets(Arc<Mutex<HashMap<u64, OwnedFd>>>);

impl PendingSockets {
    fn lock(&self) -> MutexGuard<'_, HashMap<u64, OwnedFd>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_bound_to(&self, address: &Address) -> bool {
        self.lock().values().filter_map(Address::from_socket).any(|bound| bound.overlaps(address))
    }

    fn release_closed(&self) {
        let open_inodes: HashSet<u64> =
            processes::list_descendants(Path::new("/proc"), std::process::id() as i32)
                .iter()
                .flat_map(|process| process.directory.join("fd").read_dir().into_iter().flatten())
                .filter_map(|entry| read_socket_inode(&entry.ok()?.path()).ok())
                .collect();
        self.lock().retain(|inode, _| open_inodes.contains(inode));
    }
}

#[derive(Default)]
pub struct SocketBroker {
    pending: PendingSockets,
    /// The number of pending sockets after the last release.
    retained_count: usize,
}

impl SocketBroker {
    /// Handles `socket` and `socketpair`, whose first three arguments are the same integers.
    pub fn create_socket(
        &mut self,
        policy: Sockets,
        restrictions: &mut Restrictions,
        call: &Call,
    ) -> Result<Response> {
        use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_SEQPACKET, SOCK_STREAM};
        let [family, type_and_flags, protocol] =
            [0, 1, 2].map(|index| call.arguments[index] as i32);
        let Sockets { unix, tcp_connect: is_brokered, all_network } = policy;
        let restriction = match (family, type_and_flags & 0xf, protocol) {
            // Unlike these, one of a datagram pair can send to any path.
            (_, SOCK_STREAM | SOCK_SEQPACKET, _) if call.number == libc::SYS_socketpair => {
                return Ok(Response::Continue);
            }
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET, _) if is_brokered => None,
            (AF_UNIX, ..) if unix => return Ok(Response::Continue),
            (AF_UNIX, ..) => Some(Restriction::UnixSocket),
            _ if all_network => return Ok(Response::Continue),
            // Without `CAP_NET_ADMIN`, it only lists what `/proc/net` also shows.
            (AF_NETLINK, _, libc::NETLINK_ROUTE) => return Ok(Response::Continue),
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {
                (!is_brokered).then_some(Restriction::TcpSocket)
            }
            _ => Some(Restriction::NetworkSocket),
        };
        if let Some(restriction) = restriction {
            restrictions.record(restriction);
            return Err(Errno::ACCESS);
        }
        if self.pending.lock().len() >= self.retained_count + RELEASE_INTERVAL {
            self.pending.release_closed();
            self.retained_count = self.pending.lock().len();
        }
        let flags = SocketFlags::from_bits_retain((type_and_flags & !0xf) as u32);
        let socket = rustix::net::socket_with(
            AddressFamily::from_raw(family as _),
            SocketType::from_raw((type_and_flags & 0xf) as _),
            flags | SocketFlags::CLOEXEC,
            None,
        )?;
        if family != AF_UNIX {
            crate::sys::broker::bind_to_loopback(&socket)?;
        }
        let source = rustix::io::fcntl_dupfd_cloexec(&socket, 0)?;
        self.pending.lock().insert(rustix::fs::fstat(&socket)?.st_ino, socket);
        Ok(Response::Descriptor { source, is_cloexec: flags.contains(SocketFlags::CLOEXEC) })
    }

    /// Handles one of [`CALLS`].
    pub fn handle_call(
        &self,
        policy: &BrokerPolicy,
        restrictions: &mut Restrictions,
        caller: Caller<'_>,
    ) -> Result<Response> {
        let Call { number, arguments, .. } = *caller.0;
        let link = caller.get_descriptor_link(arguments[0] as i32);
        let inode = read_socket_inode(link.as_ref())?;
        let Some(socket) = self.pending.lock().remove(&inode) else {
            // Another thread can substitute any socket before a continued call runs.
            return match number {
                libc::SYS_bind => Ok(Response::Continue),
                // Performing it could move a registered server to another port.
                libc::SYS_listen => Ok(Response::Return(0)),
                _ if policy.sockets.unix && !is_tcp_socket(&link) => Ok(Response::Continue),
                _ => Err(Errno::ISCONN),
            };
        };
        let read_address = || Address::read(caller, arguments[1], arguments[2] as u32);
        let result = match number {
            libc::SYS_bind => read_address()
                .and_then(|address| self.bind_socket(policy, restrictions, &socket, address)),
            libc::SYS_listen => match rustix::net::listen(&socket, arguments[1] as i32) {
                Ok(()) => return policy.servers.add_server(&socket).map(report_success),
                Err(errno) => Err(errno),
            },
            _ => match read_address().and_then(|address| authorize_peer(policy, caller, address)) {
                Ok(peer) => return self.connect_socket(caller.0, inode, socket, peer),
                Err(errno) => Err(errno),
            },
        };
        self.pending.lock().insert(inode, socket);
        result
    }

    fn bind_socket(
        &self,
        policy: &BrokerPolicy,
        restrictions: &mut Restrictions,
        socket: &OwnedFd,
        address: Address,
    ) -> Result<Response> {
        let is_ephemeral = matches!(address, Address::Internet(address) if address.port() == 0);
        if !is_ephemeral && self.pending.is_bound_to(&address) {
            self.pending.release_closed();
        }
        let local_address = match address {
            Address::Internet(local_address) => local_address,
            Address::Abstract(_) => return Ok(Response::Continue),
            Address::Path(path) => {
                files::record_unwritable_path(policy, restrictions, path);
                return Ok(Response::Continue);
            }
        };
        let ip = local_address.ip().to_canonical();
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Err(Errno::ADDRNOTAVAIL);
        }
        // With `SO_REUSEPORT`, the socket would otherwise receive another server's connections.
        let port = local_address.port();
        let is_own_port = is_ephemeral
            || self.pending.is_bound_to(&address)
            || policy.servers.has_server_on_port(port)?;
        if !is_own_port && is_port_in_use(port) {
            restrictions.record(Restriction::PortInUse(port));
            return Err(Errno::ADDRINUSE);
        }
        rustix::net::bind(socket, &local_address).map(report_success)
    }

    fn connect_socket(
        &self,
        call: &Call,
        inode: u64,
        socket: OwnedFd,
        peer: Peer,
    ) -> Result<Response> {
        let is_blocking = !rustix::fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
        let pending = self.pending.clone();
        let connect = move || {
            let (address, _file) = peer;
            let result = rustix::net::connect(&socket, &address);
            // A program may repeat the call to get its error, or to try again.
            if result.is_err_and(|errno| errno != Errno::INPROGRESS || has_error(&socket)) {
                pending.lock().insert(inode, socket);
            }
            result.map_or_else(Response::Fail, report_success)
        };
        if !is_blocking {
            return Ok(connect());
        }
        // It blocks while the server's backlog is full, and the server may be waiting for jail init.
        let call = call.clone();
        std::thread::Builder::new()
            .spawn(move || call.respond(connect()))
            .map_err(convert_error)?;
        Ok(Response::Deferred)
    }
}

/// An address to connect to, and the socket file that it refers to, if any.
type Peer = (SocketAddrAny, Option<OwnedFd>);

fn authorize_peer(policy: &BrokerPolicy, caller: Caller<'_>, address: Address) -> Result<Peer> {
    let (peer, address) = match address {
        Address::Path(path) => {
            let file = caller.resolve_path(libc::AT_FDCWD, &path, 0)?;
            metadata::ensure_writable(&policy.layout, &file)?;
            return Ok((SocketAddrUnix::new(get_own_link(&file))?.into(), Some(file)));
        }
        Address::Abstract(ref name) => (SocketAddrUnix::new_abstract_name(name)?.into(), address),
        Address::Internet(destination) => {
            let destination = resolve_destination(destination);
            if !destination.ip().to_canonical().is_loopback() {
                return Err(Errno::NETUNREACH);
            }
            if policy.granted_ports.contains(&destination.port()) {
                return Ok((destination.into(), None));
            }
            (destination.into(), Address::Internet(destination))
        }
    };
    if policy.servers.has_server_at(&address)? { Ok((peer, None)) } else { Err(Errno::CONNREFUSED) }
}

fn has_error(socket: &OwnedFd) -> bool {
    let mut descriptors = [PollFd::new(socket, PollFlags::empty())];
    rustix::event::poll(&mut descriptors, Some(&Timespec::default())) == Ok(1)
}

/// `link` is a descriptor's link in procfs.
fn read_socket_inode(link: &Path) -> Result<u64> {
    let target = rustix::fs::readlink(link, Vec::new())
        .map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })?;
    let parse = || target.to_str().ok()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok();
    parse().ok_or(Errno::NOTSOCK)
}

fn is_tcp_socket(link: &str) -> bool {
    let mut protocol = [0; 32];
    rustix::fs::getxattr(link, "system.sockprotoname", &mut protocol).is_ok()
        && protocol.starts_with(b"TCP")
}

/// Whether a socket uses `port` exclusively, at any address.
fn is_port_in_use(port: u16) -> bool {
    let wildcards: [(AddressFamily, IpAddr); 2] = [
        (AddressFamily::INET, Ipv4Addr::UNSPECIFIED.into()),
        (AddressFamily::INET6, Ipv6Addr::UNSPECIFIED.into()),
    ];
    wildcards.into_iter().any(|(family, ip)| {
        let bind = || {
            let probe =
                rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
            sockopt::set_socket_reuseaddr(&probe, true)?;
            rustix::net::bind(&probe, &SocketAddr::new(ip, port))
        };
        bind() == Err(Errno::ADDRINUSE)
    })
}
