//! A cgroup for one jail, if a version 2 cgroup was delegated to donegate. The kernel then enforces
//! the memory and process limits between the monitor's samples.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use rustix::process::Pid;

use crate::capabilities::Limits;

static DELEGATED: LazyLock<Option<PathBuf>> = LazyLock::new(claim_delegated_cgroup);

pub struct Cgroup {
    path: PathBuf,
    /// The event counters at the last read.
    memory_kills: u64,
    denied_forks: u64,
}

impl Cgroup {
    /// Moves jail init, which has started nothing yet, into a new cgroup.
    pub fn create_for_init(init: Pid, limits: &Limits) -> Option<Self> {
        let parent = DELEGATED.as_ref()?;
        // A cgroup outlives its jail, as it can be removed only once init has been waited for.
        for entry in parent.read_dir().ok()?.flatten() {
            let owner = entry.file_name().to_str().and_then(|name| name.parse().ok());
            let has_exited = |pid| pid == init || rustix::process::test_kill_process(pid).is_err();
            if owner.and_then(Pid::from_raw).is_some_and(has_exited) {
                let _ = fs::remove_dir(entry.path());
            }
        }
        let path = parent.join(init.to_string());
        fs::create_dir(&path).ok()?;
        // A kernel that does not account for swap has no such file.
        let _ = write_control_file(&path, "memory.swap.max", 0);
        write_control_file(&path, "memory.max", limits.memory()).ok()?;
        write_control_file(&path, "pids.max", limits.processes().saturating_add(1)).ok()?;
        write_control_file(&path, "cgroup.procs", init).ok()?;
        Some(Self { path, memory_kills: 0, denied_forks: 0 })
    }

    /// Whether a process was killed for memory since the last call.
    pub fn has_new_oom_kills(&mut self) -> bool {
        has_counter_increased(&self.path.join("memory.events"), "oom_kill ", &mut self.memory_kills)
    }

    /// Whether a process or thread was refused since the last call.
    pub fn has_new_denied_forks(&mut self) -> bool {
        has_counter_increased(&self.path.join("pids.events"), "max ", &mut self.denied_forks)
    }
}

/// Makes donegate's own cgroup the parent of its jails', unless another program is in it.
fn claim_delegated_cgroup() -> Option<PathBuf> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new("/sys/fs/cgroup").join(membership.strip_prefix("0::/")?.trim_end());
    // Root can write any cgroup, so it takes only one that systemd has marked as delegated.
    if rustix::process::geteuid().is_root() {
        rustix::fs::getxattr(&own, "user.delegate", &mut [0; 1]).ok()?;
    }
    let members = fs::read_to_string(own.join("cgroup.procs")).ok()?;
    let children: String = fs::read_dir("/proc/self/task")
        .ok()?
        .filter_map(|task| fs::read_to_string(task.ok()?.path().join("children")).ok())
        .collect();
    let supervisor = std::process::id().to_string();
    let own_pids: BTreeSet<&str> = children.split_whitespace().chain([&*supervisor]).collect();
    if !members.lines().all(|member| own_pids.contains(member)) {
        return None;
    }
    // A cgroup that enables controllers for its children must contain no process.
    let leaf = own.join("supervisor");
    fs::create_dir_all(&leaf).ok()?;
    // A helper that another thread starts meanwhile inherits the new cgroup, or appears in the
    // second pass.
    for _ in 0..2 {
        let members = fs::read_to_string(own.join("cgroup.procs")).ok()?;
        members.lines().for_each(|member| drop(write_control_file(&leaf, "cgroup.procs", member)));
    }
    write_control_file(&own, "cgroup.subtree_control", "+memory +pids").ok()?;
    Some(own)
}

fn write_control_file(cgroup: &Path, file: &str, value: impl ToString) -> io::Result<()> {
    fs::write(cgroup.join(file), value.to_string())
}

fn has_counter_increased(events: &Path, key: &str, last_count: &mut u64) -> bool {
    let events = fs::read_to_string(events).unwrap_or_default();
    let count = events.lines().find_map(|line| line.strip_prefix(key)?.parse().ok());
    count.is_some_and(|count| std::mem::replace(last_count, count) < count)
}
