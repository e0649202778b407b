//! The processes that descend from jail init.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal};

pub struct Process {
    pid: i32,
    pub directory: PathBuf,
    pub threads: u64,
    /// Counts shared pages once for each process that has them.
    pub resident_bytes: u64,
}

impl Process {
    /// This process's proportional share of anonymous and shared memory. Slow to read.
    pub fn read_proportional_bytes(&self) -> u64 {
        let Ok(rollup) = fs::read_to_string(self.directory.join("smaps_rollup")) else {
            return self.resident_bytes;
        };
        let sizes = rollup
            .lines()
            .filter_map(|line| line.strip_prefix("Pss_Anon:").or(line.strip_prefix("Pss_Shmem:")));
        sizes.filter_map(|size| size.trim().strip_suffix(" kB")?.parse::<u64>().ok()).sum::<u64>()
            * 1024
    }
}

/// Reads the procfs at `proc`. `ancestor` is a pid in that procfs's namespace.
pub fn list_descendants(proc: &Path, ancestor: i32) -> Vec<Process> {
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    for (parent, process) in fs::read_dir(proc)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| read_process(entry.path()))
    {
        children.entry(parent).or_default().push(process);
    }
    let mut descendants = children.remove(&ancestor).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = descendants.get(next) {
        descendants.extend(children.remove(&process.pid).unwrap_or_default());
        next += 1;
    }
    descendants
}

fn read_process(directory: PathBuf) -> Option<(i32, Process)> {
    let pid = directory.file_name()?.to_str()?.parse().ok()?;
    let stat = fs::read(directory.join("stat")).ok()?;
    // The name in parentheses can contain any byte. Field 3 of proc_pid_stat(5) follows it.
    let fields: Vec<&str> = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?)
        .ok()?
        .split_whitespace()
        .collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let resident_bytes = field(24)? * rustix::param::page_size() as u64;
    Some((field(4)? as i32, Process { pid, directory, threads: field(20)?, resident_bytes }))
}

/// Signals all descendants of the caller, jail init. `group` is bash's process group.
pub fn signal_all(group: Pid, signal: Signal) {
    let own = rustix::process::getpid();
    if own.is_init() {
        return crate::sys::signals::signal_namespace(signal);
    }
    let _ = rustix::process::kill_process_group(group, signal);
    for pid in list_descendants(Path::new("/proc"), own.as_raw_pid())
        .iter()
        .filter_map(|process| Pid::from_raw(process.pid))
    {
        // A second signal would interrupt a handler's cleanup.
        if rustix::process::getpgid(Some(pid)) != Ok(group) {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }
}
