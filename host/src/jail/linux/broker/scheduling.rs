//! Changes the priority, policy or affinity of the check's own processes, and of no other.

use libc::c_long;
use rustix::io::{Errno, Result};

use super::caller::{Caller, is_descendant};
use crate::sys::broker::{SchedulingChange, change_scheduling};

const IOPRIO_WHO_PROCESS: i32 = 1;
const IOPRIO_WHO_PGRP: i32 = 2;
/// The size of a mask of 8,192 processors, which is also above that of `sched_attr`.
const MAX_VALUE_BYTES: u32 = 1024;
const MIN_ATTRIBUTE_BYTES: u32 = 48;

pub const CALLS: [c_long; 6] = [
    libc::SYS_setpriority,
    libc::SYS_ioprio_set,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
    libc::SYS_sched_setattr,
];

pub fn schedule_process(caller: Caller<'_>) -> Result<()> {
    let arguments = caller.0.arguments;
    let [first, second, third] = [0, 1, 2].map(|index| arguments[index] as i32);
    let read_integer = |address| {
        caller.read_bytes(address, 4).map(|bytes| i32::from_ne_bytes(bytes.as_chunks().0[0]))
    };
    let read_value =
        |address, length: i32| caller.read_bytes(address, MAX_VALUE_BYTES.min(length as u32) as _);
    let (target, change) = match caller.0.number {
        libc::SYS_setpriority => {
            let kinds = [libc::PRIO_PROCESS as i32, libc::PRIO_PGRP as i32];
            let target = select_target(caller, first, kinds, second)?;
            (target, SchedulingChange::Priority { kind: first, value: third })
        }
        libc::SYS_ioprio_set => {
            let kinds = [IOPRIO_WHO_PROCESS, IOPRIO_WHO_PGRP];
            let target = select_target(caller, first, kinds, second)?;
            (target, SchedulingChange::IoPriority { kind: first, value: third })
        }
        libc::SYS_sched_setaffinity => {
            (first, SchedulingChange::Affinity(read_value(arguments[2], second)?))
        }
        libc::SYS_sched_setparam => {
            (first, SchedulingChange::Parameter(read_integer(arguments[1])?))
        }
        libc::SYS_sched_setscheduler => {
            let priority = read_integer(arguments[2])?;
            (first, SchedulingChange::Policy { policy: second, priority })
        }
        _ => {
            let length = read_integer(arguments[1])?.max(MIN_ATTRIBUTE_BYTES as i32);
            (first, SchedulingChange::Attributes(read_value(arguments[1], length)?))
        }
    };
    let target = if target == 0 { caller.get_thread_id() } else { target };
    // Another process does not exist in the `namespaces` tier either.
    if is_descendant(target) { change_scheduling(target, change) } else { Err(Errno::SRCH) }
}

/// Returns the id of a process, or of a group's leader. Jail init has a session of its own, so a
/// group that one of the check's processes leads contains no other process.
fn select_target(
    caller: Caller<'_>,
    kind: i32,
    [process, group]: [i32; 2],
    id: i32,
) -> Result<i32> {
    match id {
        _ if kind != process && kind != group => Err(Errno::PERM),
        0 if kind == group => {
            rustix::process::getpgid(rustix::process::Pid::from_raw(caller.get_thread_id()))
                .map(|group| group.as_raw_pid())
        }
        _ => Ok(id),
    }
}
