//! Measures a running command against the limits. Address-space limits would be simpler, but
//! Node and the JVM reserve far more than they use.

use std::path::PathBuf;
use std::time::Instant;

use bytesize::ByteSize;
use rustix::process::Pid;

use super::cgroup::Cgroup;
use super::processes::{self, Process};
use crate::capabilities::Limits;
use crate::job::Termination;

/// The minimum ratio of the sampling interval to the duration of a sample.
const SAMPLE_INTERVAL_RATIO: u32 = 100;

pub struct ResourceMonitor {
    limits: Limits,
    cgroup: Option<Cgroup>,
    /// A procfs, and jail init's pid in it.
    proc: (PathBuf, i32),
    /// The tmpfs that contains the private directories, in the `namespaces` tier.
    tmpfs_root: Option<PathBuf>,
    scratch: PathBuf,
    /// The size of the workspace's copy, which does not count toward the disk limit.
    copied_bytes: u64,
    free_at_start: u64,
    next_process_sample: Instant,
    next_disk_sample: Instant,
}

impl ResourceMonitor {
    /// `tmpfs_root` is the jail's root in the `namespaces` tier.
    pub fn new(
        limits: Limits,
        init: Pid,
        tmpfs_root: Option<PathBuf>,
        scratch: PathBuf,
        copied_bytes: u64,
    ) -> Self {
        let free_at_start = get_size_and_free_bytes(&scratch).1;
        let next_sample = Instant::now() + crate::deadline::POLL_INTERVAL;
        let proc = match &tmpfs_root {
            Some(root) => (root.join("proc"), 1),
            None => ("/proc".into(), init.as_raw_pid()),
        };
        Self {
            cgroup: Cgroup::create_for_init(init, &limits),
            limits,
            proc,
            tmpfs_root,
            scratch,
            copied_bytes,
            free_at_start,
            next_process_sample: next_sample,
            next_disk_sample: next_sample,
        }
    }

    /// Takes the samples that are due, and fails if one exceeds its limit.
    pub fn sample_limits(&mut self) -> Result<(), Termination> {
        sample_if_due(&mut self.next_process_sample, || {
            check_cgroup_events(&self.limits, &mut self.cgroup)?;
            check_process_limits(&self.limits, &self.proc, self.tmpfs_root.as_ref())
        })?;
        sample_if_due(&mut self.next_disk_sample, || {
            check_disk_limit(&self.limits, &self.scratch, self.copied_bytes)
        })
    }

    /// Detects a command that reached a limit and exited between two samples.
    pub fn check_after_exit(&mut self) -> Result<(), Termination> {
        check_cgroup_events(&self.limits, &mut self.cgroup)?;
        if let Some((size, 0)) = self.tmpfs_root.as_ref().map(get_size_and_free_bytes) {
            return Err(create_limit_error(
                format!("{} in /tmp and the private home", ByteSize(size)),
                "disk and limits.memory",
            ));
        }
        if self.free_at_start.saturating_sub(get_size_and_free_bytes(&self.scratch).1)
            < self.limits.disk() / 2
        {
            return Ok(());
        }
        check_disk_limit(&self.limits, &self.scratch, self.copied_bytes)
    }
}

fn sample_if_due(
    next_sample: &mut Instant,
    measure: impl FnOnce() -> Result<(), Termination>,
) -> Result<(), Termination> {
    let start = Instant::now();
    if start < *next_sample {
        return Ok(());
    }
    let result = measure();
    *next_sample = start
        + (start.elapsed() * SAMPLE_INTERVAL_RATIO)
            .clamp(crate::deadline::POLL_INTERVAL, std::time::Duration::from_secs(10));
    result
}

fn check_cgroup_events(limits: &Limits, cgroup: &mut Option<Cgroup>) -> Result<(), Termination> {
    match cgroup.as_mut().map(|cgroup| (cgroup.has_new_oom_kills(), cgroup.has_new_denied_forks()))
    {
        Some((true, _)) => Err(create_memory_limit_error(limits)),
        Some((_, true)) => Err(create_process_limit_error(limits)),
        _ => Ok(()),
    }
}

fn check_process_limits(
    limits: &Limits,
    (proc, init): &(PathBuf, i32),
    tmpfs_root: Option<&PathBuf>,
) -> Result<(), Termination> {
    let running = processes::list_descendants(proc, *init);
    if running.iter().map(|process| process.threads).sum::<u64>() > limits.processes() {
        return Err(create_process_limit_error(limits));
    }
    let tmpfs_bytes = tmpfs_root.map(get_size_and_free_bytes).map_or(0, |(size, free)| size - free);
    let exceeds = |bytes: fn(&Process) -> u64| {
        running.iter().map(bytes).sum::<u64>() + tmpfs_bytes > limits.memory()
    };
    if exceeds(|process| process.resident_bytes) && exceeds(Process::read_proportional_bytes) {
        return Err(create_memory_limit_error(limits));
    }
    Ok(())
}

fn check_disk_limit(
    limits: &Limits,
    scratch: &std::path::Path,
    copied_bytes: u64,
) -> Result<(), Termination> {
    if donegate_fs::measure_disk_usage(scratch).saturating_sub(copied_bytes) < limits.disk() {
        return Ok(());
    }
    Err(create_limit_error(format!("{} of scratch disk", ByteSize(limits.disk())), "disk"))
}

/// The size and the free bytes of a file system.
fn get_size_and_free_bytes(path: &PathBuf) -> (u64, u64) {
    rustix::fs::statvfs(path).map_or((u64::MAX, u64::MAX), |system| {
        (
            system.f_blocks.saturating_mul(system.f_frsize),
            system.f_bfree.saturating_mul(system.f_frsize),
        )
    })
}

fn create_process_limit_error(limits: &Limits) -> Termination {
    create_limit_error(format!("{} processes and threads", limits.processes()), "processes")
}

fn create_memory_limit_error(limits: &Limits) -> Termination {
    create_limit_error(format!("{} of memory", ByteSize(limits.memory())), "memory")
}

fn create_limit_error(limit: String, name: &str) -> Termination {
    Termination::Limit(format!("reached the limit of {limit}; raise limits.{name} in the policy"))
}
