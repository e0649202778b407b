//! The addresses at which the check's own servers listen.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{Timespec, epoll};
use rustix::io::Result;
use sha2::{Digest, Sha256};

use super::address::Address;
use super::convert_error;

/// The hosts of a key, other than IPv4 addresses.
const IPV6_LOOPBACK: u64 = 1 << 32;
const IPV6_ANY: u64 = 2 << 32;
const DUAL_STACK_ANY: u64 = 3 << 32;
const ABSTRACT_FLAG: u64 = 1 << 63;

/// An epoll instance, in which each server's data is the key of its address. The kernel removes a
/// socket on its last `close`, so the registry neither keeps a server open nor outlives one.
pub struct ServerRegistry(OwnedFd);

impl From<OwnedFd> for ServerRegistry {
    fn from(epoll: OwnedFd) -> Self {
        Self(epoll)
    }
}

impl ServerRegistry {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    pub(super) fn add_server(&self, socket: &OwnedFd) -> Result<()> {
        let key = match Address::from_socket(socket) {
            Some(Address::Internet(address)) => {
                let is_dual_stack = rustix::net::sockopt::ipv6_v6only(socket) == Ok(false);
                let host = match address.ip().to_canonical() {
                    IpAddr::V4(ip) => ip.to_bits().into(),
                    ip if ip.is_loopback() => IPV6_LOOPBACK,
                    _ if is_dual_stack => DUAL_STACK_ANY,
                    _ => IPV6_ANY,
                };
                create_key(host, address.port())
            }
            Some(Address::Abstract(name)) => create_abstract_key(&name),
            _ => return Ok(()),
        };
        epoll::add(&self.0, socket, epoll::EventData::new_u64(key), epoll::EventFlags::empty())
    }

    /// Whether a server accepts connections to `destination`, which is a loopback address or a name.
    pub(super) fn has_server_at(&self, destination: &Address) -> Result<bool> {
        let matching_keys = match destination {
            Address::Internet(address) => {
                let hosts = match address.ip().to_canonical() {
                    IpAddr::V4(ip) => [
                        ip.to_bits().into(),
                        Ipv4Addr::UNSPECIFIED.to_bits().into(),
                        DUAL_STACK_ANY,
                    ],
                    IpAddr::V6(_) => [IPV6_LOOPBACK, IPV6_ANY, DUAL_STACK_ANY],
                };
                hosts.map(|host| create_key(host, address.port())).into()
            }
            Address::Abstract(name) => vec![create_abstract_key(name)],
            Address::Path(_) => Vec::new(),
        };
        Ok(self.list_keys()?.iter().any(|key| matching_keys.contains(key)))
    }

    pub(super) fn has_server_on_port(&self, port: u16) -> Result<bool> {
        Ok(self.list_keys()?.iter().any(|key| key & ABSTRACT_FLAG == 0 && *key as u16 == port))
    }

    /// Omits a server that was shut down, since another process can take its port.
    fn list_keys(&self) -> Result<Vec<u64>> {
        let path = format!("/proc/self/fdinfo/{}", self.0.as_raw_fd());
        let registrations = std::fs::read_to_string(path).map_err(convert_error)?;
        let parse_key = |line: &str| {
            u64::from_str_radix(line.split_once("data:")?.1.split_whitespace().next()?, 16).ok()
        };
        let mut keys: Vec<u64> = registrations.lines().filter_map(parse_key).collect();
        let mut hangups = Vec::<epoll::Event>::with_capacity(keys.len() + 1);
        let buffer = rustix::buffer::spare_capacity(&mut hangups);
        epoll::wait(&self.0, buffer, Some(&Timespec::default()))?;
        for hangup_key in hangups.into_iter().map(|event| { event.data }.u64()) {
            if let Some(index) = keys.iter().position(|key| *key == hangup_key) {
                keys.swap_remove(index);
            }
        }
        Ok(keys)
    }
}

fn create_key(host: u64, port: u16) -> u64 {
    host << u16::BITS | u64::from(port)
}

fn create_abstract_key(name: &[u8]) -> u64 {
    u64::from_ne_bytes(Sha256::digest(name).as_slice().as_chunks().0[0]) | ABSTRACT_FLAG
}
