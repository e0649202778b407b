//! The host's guarantees, on every route and in every tier. Each guard is tested only against
//! canaries, processes and loopback servers that the test created.

mod cache;
mod denials;
mod direct_commands;
mod docker;
mod faults;
mod git;
mod guards;
mod hints;
mod landlock;
mod limits;
mod logging;
mod modules;
mod mounts;
mod observation;
mod parallel;
mod programs;
mod roots;
mod scratch;
mod series;
mod services;
mod soak;
mod system_files;
mod termination;
mod tiers;
mod toolchains;
mod unpacking;
pub mod wat;
mod worker;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, SeccompRule};

use crate::support::{Project, Run, RunExt, ignore_test};

/// A machine that is emulated with a seccomp filter on the system calls that it lacks.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Machine {
    Native,
    /// Docker's default seccomp profile and capabilities.
    Docker,
    /// No user namespaces, but root can mount.
    NoUserNamespaces,
    /// No user namespaces, under a process that has the seccomp listener.
    NoListener,
    /// Namespaces can be created, but `mount` is denied in them.
    Ubuntu,
    /// Namespaces, but no Landlock and none of the newer calls, as under gVisor.
    OldKernel,
    /// Neither namespaces nor Landlock.
    NoJail,
}

impl Machine {
    fn run(self, command: &mut Command) -> Run {
        self.run_filtered(|| command.run())
    }

    /// A seccomp filter applies to the thread that loads it, and to that thread's child processes.
    fn run_filtered<T: Send>(self, operation: impl FnOnce() -> T + Send) -> T {
        let namespaces = docker::match_clone_flags(&[libc::CLONE_NEWUSER]);
        let match_any_arguments = |call| (call, Vec::new());
        let landlock = match_any_arguments(libc::SYS_landlock_create_ruleset);
        let (errno, calls) = match self {
            Self::Native => return operation(),
            Self::Docker | Self::NoUserNamespaces => (libc::EPERM, vec![namespaces]),
            Self::NoListener => {
                (libc::EBUSY, vec![namespaces, match_any_arguments(libc::SYS_seccomp)])
            }
            Self::Ubuntu => (libc::EACCES, vec![match_any_arguments(libc::SYS_mount)]),
            Self::OldKernel => (
                libc::ENOSYS,
                [libc::SYS_mount_setattr, libc::SYS_openat2, libc::SYS_close_range]
                    .map(match_any_arguments)
                    .into_iter()
                    .chain([landlock])
                    .collect(),
            ),
            Self::NoJail => (libc::EPERM, vec![namespaces, landlock]),
        };
        std::thread::scope(|scope| {
            let filtered = scope.spawn(|| {
                deny_calls(BTreeMap::from_iter(calls), errno);
                if self == Self::Docker {
                    docker::restrict_thread();
                }
                operation()
            });
            filtered.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Whether the real machine supports the tier that this one selects.
    fn can_emulate(self) -> bool {
        static DOCTOR: std::sync::LazyLock<serde_json::Value> =
            std::sync::LazyLock::new(|| Project::unprivileged().run(&["doctor", "--json"]).json());
        let jail = &DOCTOR["sandboxes"][usize::from(self.has_landlock_only())];
        if jail["available"] != true {
            // A kernel without Landlock is not a defect in the code under test.
            let reason = format!("no {} sandbox here: {}", jail["sandbox"], jail["reason"]);
            if self.has_landlock_only() {
                crate::support::harness::mark_ignored(&reason)
            } else {
                ignore_test(&reason)
            }
        }
        jail["available"] == true
    }

    fn has_landlock_only(self) -> bool {
        matches!(self, Self::Docker | Self::NoUserNamespaces | Self::NoListener | Self::Ubuntu)
    }
}

/// Makes `calls` fail with `errno` in the calling thread and its child processes.
fn deny_calls(calls: BTreeMap<i64, Vec<SeccompRule>>, errno: i32) {
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let action = SeccompAction::Errno(errno as u32);
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, action, architecture);
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

/// One user on one machine.
struct SandboxFixture {
    project: Project,
    machine: Machine,
}

impl std::ops::Deref for SandboxFixture {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl SandboxFixture {
    /// Root, if the tests run as root, and an ordinary user, in each jail.
    fn for_each_jail() -> impl Iterator<Item = Self> {
        Self::for_machines(&[Machine::Native, Machine::OldKernel, Machine::Docker])
    }

    fn for_machines(machines: &[Machine]) -> impl Iterator<Item = Self> + use<> {
        let machines: Vec<_> =
            machines.iter().copied().filter(|machine| machine.can_emulate()).collect();
        let fixtures = machines.into_iter().flat_map(|machine| {
            Project::for_each_user().into_iter().map(move |project| Self { project, machine })
        });
        fixtures.inspect(|fixture| {
            eprintln!("on {:?}, with {}", fixture.machine, fixture.binary().display())
        })
    }

    fn run(&self, args: &[&str]) -> Run {
        self.machine.run(&mut self.donegate(args))
    }

    fn check(&self, args: &[&str]) -> Run {
        self.run(&[&["check", "--json"], args].concat())
    }

    fn exec(&self, flags: &[&str], script: &str) -> Run {
        self.run(&[&["exec", "--engine", "wrapped"], flags, &[script]].concat())
    }
}

/// The processes whose command line contains `marker`.
fn find_processes(marker: &str) -> Vec<String> {
    let lines = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    lines
        .map(|line| String::from_utf8_lossy(&line).replace('\0', " "))
        .filter(|line| line.contains(marker))
        .collect()
}

/// A `sleep` command that no other test runs, and that exits by itself if a guard fails.
fn create_unique_sleep_command() -> String {
    format!("sleep 100.{}", fastrand::u64(1 << 40..1 << 50))
}

/// The system's Python, which every user can run.
const PYTHON: &str = "/usr/bin/python3";
