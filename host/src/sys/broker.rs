//! The calls that jail init makes on behalf of a check, with values copied from its memory.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::{Errno, Result};

fn check_result(result: i64) -> Result<usize> {
    super::check_errno(result)
        .map(|value| value as usize)
        .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}

/// An `ioctl` request that sets inode attributes from a value of `length` bytes.
#[derive(Clone, Copy)]
pub struct AttributeRequest {
    pub number: u32,
    pub length: usize,
    _private: (),
}

impl AttributeRequest {
    /// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`.
    pub const ALL: [Self; 2] = [
        Self { number: 0x4008_6602, length: 4, _private: () },
        Self { number: 0x401c_5820, length: 28, _private: () },
    ];

    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|request| request.number == number)
    }
}

pub fn set_inode_attributes(file: &OwnedFd, request: AttributeRequest, value: &[u8]) -> Result<()> {
    // SAFETY: for these requests the kernel only reads from the pointer, and validates it.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), request.number as _, value.as_ptr()) };
    check_result(result.into()).map(drop)
}

/// The index of the pseudo-terminal `master` in `/dev/pts`.
pub fn get_terminal_index(master: &OwnedFd) -> Result<u32> {
    let mut index = 0_u32;
    // SAFETY: the kernel writes one `u32`.
    let result = unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCGPTN, &raw mut index) };
    check_result(result.into())?;
    Ok(index)
}

/// Restricts `socket` to the loopback interface. Only `CAP_NET_RAW` can undo that.
pub fn bind_to_loopback(socket: &OwnedFd) -> Result<()> {
    let (level, option) = (libc::SOL_SOCKET, libc::SO_BINDTODEVICE);
    // SAFETY: the kernel reads the two bytes of the name.
    let result =
        unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, c"lo".as_ptr().cast(), 2) };
    check_result(result.into()).map(drop)
}

pub enum SchedulingChange {
    Priority {
        kind: i32,
        value: i32,
    },
    IoPriority {
        kind: i32,
        value: i32,
    },
    Affinity(Vec<u8>),
    Parameter(i32),
    Policy {
        policy: i32,
        priority: i32,
    },
    /// A `sched_attr`, of at least 4 bytes.
    Attributes(Vec<u8>),
}

pub fn change_scheduling(target: i32, change: SchedulingChange) -> Result<()> {
    use libc::syscall;
    // SAFETY: each pointer outlives its call. The kernel reads only the given length, and writes
    // only the first field of `sched_attr`.
    let result = unsafe {
        match change {
            SchedulingChange::Priority { kind, value } => {
                syscall(libc::SYS_setpriority, kind, target, value)
            }
            SchedulingChange::IoPriority { kind, value } => {
                syscall(libc::SYS_ioprio_set, kind, target, value)
            }
            SchedulingChange::Affinity(mask) => {
                syscall(libc::SYS_sched_setaffinity, target, mask.len(), mask.as_ptr())
            }
            SchedulingChange::Parameter(priority) => {
                syscall(libc::SYS_sched_setparam, target, &raw const priority)
            }
            SchedulingChange::Policy { policy, priority } => {
                syscall(libc::SYS_sched_setscheduler, target, policy, &raw const priority)
            }
            SchedulingChange::Attributes(mut attributes) => {
                let length = attributes.len() as u32;
                attributes[..4].copy_from_slice(&length.to_ne_bytes());
                syscall(libc::SYS_sched_setattr, target, attributes.as_mut_ptr(), 0)
            }
        }
    };
    check_result(result).map(drop)
}
