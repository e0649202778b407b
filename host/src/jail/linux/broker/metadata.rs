//! Changes a file's mode, owner, times or attributes, which Landlock does not restrict.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};
use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use super::BrokerPolicy;
use super::caller::{Caller, get_own_link};
use super::files::FileBroker;
use crate::layout::{Access, Layout};
use crate::sys::broker::{AttributeRequest, set_inode_attributes};

const SYS_FCHMODAT2: c_long = 452;
const MAX_ATTRIBUTE_BYTES: u64 = 64 << 10;

#[rustfmt::skip]
pub const CALLS: &[c_long] = {
    use libc::*;
    &[
        SYS_fchmod, SYS_fchmodat, SYS_FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat,
        SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr,
        SYS_fremovexattr,
        #[cfg(target_arch = "x86_64")] SYS_chmod,
        #[cfg(target_arch = "x86_64")] SYS_chown,
        #[cfg(target_arch = "x86_64")] SYS_lchown,
        #[cfg(target_arch = "x86_64")] SYS_utime,
        #[cfg(target_arch = "x86_64")] SYS_utimes,
        #[cfg(target_arch = "x86_64")] SYS_futimesat,
    ]
};

enum Change {
    Mode(u64),
    Owner(u64, u64),
    Times(Timestamps),
    SetAttribute { name: PathBuf, value: Vec<u8>, flags: XattrFlags },
    RemoveAttribute(PathBuf),
    InodeAttributes(AttributeRequest, Vec<u8>),
}

/// Performs one of [`CALLS`], or an `ioctl` with an [`AttributeRequest`], if its file is writable.
pub fn change_metadata(
    policy: &BrokerPolicy,
    files: &FileBroker,
    caller: Caller<'_>,
) -> Result<()> {
    let (file, change) = decode_call(caller)?;
    if !files.is_private_file(policy, &file) {
        ensure_writable(&policy.layout, &file)?;
    }
    let link = get_own_link(&file);
    match change {
        Change::Mode(mode) => rustix::fs::chmod(link, Mode::from_raw_mode(mode as u32)),
        Change::Owner(user, group) => {
            let [user, group] = [user, group].map(|id| Some(id as u32).filter(|id| *id != !0));
            rustix::fs::chown(link, user.map(Uid::from_raw), group.map(Gid::from_raw))
        }
        Change::Times(times) => rustix::fs::utimensat(CWD, link, &times, AtFlags::empty()),
        Change::SetAttribute { name, value, flags } => {
            rustix::fs::setxattr(link, name, &value, flags)
        }
        Change::RemoveAttribute(name) => rustix::fs::removexattr(link, name),
        Change::InodeAttributes(request, value) => {
            let file_type = FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode);
            if !file_type.is_file() && !file_type.is_dir() {
                return Err(Errno::NOTTY);
            }
            let opened = rustix::fs::open(link, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
            set_inode_attributes(&opened, request, &value)
        }
    }
}

/// Fails unless `file` is at a writable path, or has no path. Landlock lets a check link or rename
/// only between writable paths, so the result cannot become stale.
pub fn ensure_writable(layout: &Layout, file: &OwnedFd) -> Result<()> {
    let path = std::fs::read_link(get_own_link(file)).or(Err(Errno::ACCESS))?;
    if layout.get_access(&path) == Some(Access::Write) {
        return Ok(());
    }
    let stat = rustix::fs::fstat(file)?;
    let is_anonymous = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Fifo | FileType::Socket => path.is_relative(),
        file_type => file_type.is_file() && stat.st_nlink == 0,
    };
    if is_anonymous { Ok(()) } else { Err(Errno::ACCESS) }
}

#[expect(non_upper_case_globals)]
fn decode_call(caller: Caller<'_>) -> Result<(OwnedFd, Change)> {
    use libc::{
        SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_fremovexattr, SYS_fsetxattr,
        SYS_ioctl, SYS_lremovexattr, SYS_lsetxattr, SYS_removexattr, SYS_setxattr, SYS_utimensat,
    };
    let [first, second, third, fourth, fifth, _] = caller.0.arguments;
    let resolve_descriptor = || caller.resolve_descriptor(first as i32);
    let resolve_path = |flags| caller.resolve_path(AT_FDCWD, &caller.read_path(first)?, flags);
    let resolve_at =
        |flags: u64| caller.resolve_path(first as i32, &caller.read_path(second)?, flags as i32);
    let resolve_optional_path =
        |flags| if second == 0 { resolve_descriptor() } else { resolve_at(flags) };
    let read_attribute = || {
        if fourth > MAX_ATTRIBUTE_BYTES {
            return Err(Errno::TOOBIG);
        }
        let (name, value) = (caller.read_path(second)?, caller.read_bytes(third, fourth as usize)?);
        Ok(Change::SetAttribute { name, value, flags: XattrFlags::from_bits_retain(fifth as u32) })
    };
    let read_attribute_name = || caller.read_path(second).map(Change::RemoveAttribute);
    Ok(match caller.0.number {
        SYS_fchmod => (resolve_descriptor()?, Change::Mode(second)),
        SYS_fchmodat => (resolve_at(0)?, Change::Mode(third)),
        SYS_FCHMODAT2 => (resolve_at(fourth)?, Change::Mode(third)),
        SYS_fchown => (resolve_descriptor()?, Change::Owner(second, third)),
        SYS_fchownat => (resolve_at(fifth)?, Change::Owner(third, fourth)),
        SYS_utimensat => (resolve_optional_path(fourth)?, read_times(caller, third, 1)?),
        SYS_setxattr => (resolve_path(0)?, read_attribute()?),
        SYS_lsetxattr => (resolve_path(AT_SYMLINK_NOFOLLOW)?, read_attribute()?),
        SYS_fsetxattr => (resolve_descriptor()?, read_attribute()?),
        SYS_removexattr => (resolve_path(0)?, read_attribute_name()?),
        SYS_lremovexattr => (resolve_path(AT_SYMLINK_NOFOLLOW)?, read_attribute_name()?),
        SYS_fremovexattr => (resolve_descriptor()?, read_attribute_name()?),
        SYS_ioctl => {
            let request = AttributeRequest::from_number(second as u32).ok_or(Errno::NOTTY)?;
            let value = caller.read_bytes(third, request.length)?;
            (resolve_descriptor()?, Change::InodeAttributes(request, value))
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (resolve_path(0)?, Change::Mode(second)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (resolve_path(0)?, Change::Owner(second, third)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (resolve_path(AT_SYMLINK_NOFOLLOW)?, Change::Owner(second, third)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utime if second != 0 => {
            let [accessed, modified] = caller.read_words(second)?;
            (resolve_path(0)?, create_times([accessed, 0, modified, 0], 1))
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utime | libc::SYS_utimes => (resolve_path(0)?, read_times(caller, second, 1000)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_futimesat => (resolve_optional_path(0)?, read_times(caller, third, 1000)?),
        _ => return Err(Errno::NOSYS),
    })
}

/// Reads two `timespec` or `timeval` values. A null `address` means the current time.
fn read_times(caller: Caller<'_>, address: u64, nanos_per_unit: i64) -> Result<Change> {
    Ok(match address {
        0 => create_times([0, rustix::fs::UTIME_NOW, 0, rustix::fs::UTIME_NOW], 1),
        _ => create_times(caller.read_words(address)?, nanos_per_unit),
    })
}

fn create_times(words: [i64; 4], nanos_per_unit: i64) -> Change {
    let [last_access, last_modification] = [0, 2].map(|index| Timespec {
        tv_sec: words[index],
        tv_nsec: words[index + 1].saturating_mul(nanos_per_unit),
    });
    Change::Times(Timestamps { last_access, last_modification })
}
