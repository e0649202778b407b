//! Decodes socket addresses.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::io::{Errno, Result};
use rustix::net::SocketAddrUnix;

use super::caller::Caller;

#[derive(Clone, PartialEq)]
pub enum Address {
    Internet(SocketAddr),
    Abstract(Vec<u8>),
    Path(PathBuf),
}

impl Address {
    /// Reads the `sockaddr` of `length` bytes at `pointer`.
    pub fn read(caller: Caller<'_>, pointer: u64, length: u32) -> Result<Self> {
        if length as usize > size_of::<libc::sockaddr_storage>() {
            return Err(Errno::INVAL);
        }
        let bytes = caller.read_bytes(pointer, length as usize)?;
        let (family, data) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let create_internet_address =
            |ip| Self::Internet(SocketAddr::new(ip, u16::from_be_bytes([data[0], data[1]])));
        match (i32::from(u16::from_ne_bytes(*family)), data) {
            (libc::AF_INET, _) => read_octets::<4>(data, 2).map(create_internet_address),
            (libc::AF_INET6, _) => read_octets::<16>(data, 6).map(create_internet_address),
            (libc::AF_UNIX, [0, name @ ..]) => Ok(Self::Abstract(name.into())),
            (libc::AF_UNIX, _) => {
                let end = memchr::memchr(0, data).unwrap_or(data.len());
                Ok(Self::Path(OsStr::from_bytes(&data[..end]).into()))
            }
            _ => Err(Errno::AFNOSUPPORT),
        }
    }

    /// The port or abstract name that `socket` is bound to.
    pub fn from_socket(socket: &OwnedFd) -> Option<Self> {
        let address = rustix::net::getsockname(socket).ok()?;
        match SocketAddr::try_from(address.clone()) {
            Ok(address) => Some(Self::Internet(address)),
            Err(_) => Some(Self::Abstract(
                SocketAddrUnix::try_from(address).ok()?.abstract_name()?.into(),
            )),
        }
    }

    /// Whether both have the same port or the same name.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Internet(own), Self::Internet(other)) => own.port() == other.port(),
            _ => self == other,
        }
    }
}

fn read_octets<const LENGTH: usize>(data: &[u8], offset: usize) -> Result<IpAddr>
where
    IpAddr: From<[u8; LENGTH]>,
{
    let octets = data.get(offset..).and_then(<[u8]>::first_chunk::<LENGTH>);
    octets.map(|octets| IpAddr::from(*octets)).ok_or(Errno::INVAL)
}

/// Replaces an unspecified destination with the loopback address of its family.
pub fn resolve_destination(destination: SocketAddr) -> SocketAddr {
    let ip = match destination.ip() {
        ip if !ip.to_canonical().is_unspecified() => ip,
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
    };
    SocketAddr::new(ip, destination.port())
}
