//! Changes root's credentials to an unprivileged user's.

use std::fs::File;
use std::io;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

/// Reserved as the 16-bit -1, so it owns no file. `nobody` can own files.
const UNPRIVILEGED_ID: u32 = 65535;
const NOBODY_ID: u32 = 65534;

/// Runs `operation` with no file permissions beyond those for "other", but able to mount.
/// The outer error means that the credentials were not restored.
pub fn run_unprivileged(operation: impl FnOnce() -> io::Result<()>) -> io::Result<io::Result<()>> {
    let uid = rustix::process::geteuid();
    let gid = rustix::process::getegid();
    let groups = rustix::process::getgroups()?;
    let capabilities = thread::capabilities(None)?;
    if let Err(error) = thread::set_thread_groups(&[]) {
        return Ok(Err(error.into()));
    }
    let mount_only = CapabilitySets { effective: CapabilitySet::SYS_ADMIN, ..capabilities };
    let result = thread::set_thread_res_gid(None, Gid::from_raw(UNPRIVILEGED_ID), None)
        .and_then(|()| thread::set_thread_res_uid(None, Uid::from_raw(UNPRIVILEGED_ID), None))
        .and_then(|()| thread::set_capabilities(None, mount_only))
        .map_err(io::Error::from)
        .and_then(|()| operation());
    thread::set_thread_res_uid(None, uid, None)?;
    thread::set_capabilities(None, capabilities)?;
    thread::set_thread_res_gid(None, gid, None)?;
    thread::set_thread_groups(&groups)?;
    Ok(result)
}

/// Enters a nested user namespace in which user 0 is `nobody`. `process_directory` is a writable
/// `/proc/self`.
pub fn become_nobody(process_directory: &File) -> io::Result<()> {
    crate::sys::linux::unshare_users()?;
    for name in ["gid_map", "uid_map"] {
        let flags = OFlags::WRONLY | OFlags::CLOEXEC;
        let map = rustix::fs::openat(process_directory, name, flags, Mode::empty())?;
        rustix::io::write(map, format!("{NOBODY_ID} 0 1").as_bytes())?;
    }
    Ok(())
}
