//! The calls that have no safe wrapper. All of the host's `unsafe` is in this module.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod broker;
pub mod code;
#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(target_os = "linux")]
pub mod notify;
pub mod poll;
pub mod process;
#[cfg(target_os = "linux")]
pub mod shared_memory_child;
pub mod signals;

pub fn get_physical_memory() -> u64 {
    // SAFETY: `sysconf` takes no pointers.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    pages as u64 * rustix::param::page_size() as u64
}

fn check_errno<T: Into<i64> + Copy>(result: T) -> std::io::Result<T> {
    if result.into() < 0 { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}
