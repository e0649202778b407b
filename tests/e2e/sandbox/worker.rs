//! Worker processes. The host's unit tests cover what a module worker's confinement denies.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use donegate_host::{Capabilities, Host, Job, Program, SandboxSpec, Termination};

use super::{SandboxFixture, wat};
use crate::support::Project;

#[test]
fn module_worker_while_running_has_seccomp_and_no_inherited_environment() {
    for fixture in SandboxFixture::for_each_jail() {
        fixture.write_module("sleep.wasm", &wat::build_sleep_module());
        fixture.write_criteria("[[check]]\nmodule = 'sleep.wasm'\ntimeout = '60s'");
        let mut command = fixture.donegate(&["check"]);
        command.env("SUPERVISOR_SECRET", "CANARY").stdout(Stdio::null());
        let mut supervisor = fixture.machine.run_filtered(|| command.spawn().unwrap());
        let read_proc = |pid: &str, name: &str| {
            let bytes = fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let get_filter_count = |pid: &str| {
            let status = read_proc(pid, "status");
            let field = status.lines().find_map(|line| line.strip_prefix("Seccomp_filters:"));
            field.map_or(0, |count| count.trim().parse::<u32>().unwrap())
        };
        let supervisor_pid = supervisor.id().to_string();
        crate::support::wait_until("a confined worker has no inherited environment", || {
            let children = read_proc(&supervisor_pid, &format!("task/{supervisor_pid}/children"));
            children.split_whitespace().any(|pid| {
                let environment = read_proc(pid, "environ");
                environment.contains("DONEGATE_HELPER_PROCESS")
                    && !environment.contains("CANARY")
                    && get_filter_count(pid) > get_filter_count(&supervisor_pid)
            })
        });
        supervisor.kill().unwrap();
        supervisor.wait().unwrap();
    }
}

#[test]
fn checks_after_a_module_are_not_bound_by_its_confinement() {
    for fixture in SandboxFixture::for_each_jail() {
        fixture
            .write("file", "content")
            .write_module("read.wasm", &wat::build_read_module("file"))
            .write_criteria(
                "[[check]]\nid = 'first'\nmodule = 'read.wasm'\n\
                 [[check]]\nrun = 'test -r /etc/passwd && grep -q root /etc/passwd'\n\
                 [[check]]\nid = 'second'\nmodule = 'read.wasm'",
            );
        fixture.check(&[]).expect_statuses(&["pass"; 3]);
    }
}

#[test]
fn two_sandboxes_of_one_host_run_concurrently_with_separate_scratch_layers() {
    let project = Project::new();
    project.write("../barrier/.keep", "");
    let barrier = project.base.join("barrier");
    let host = Host::new(&project.state);
    let program = Program::builtin(&donegate_guests::WRAP);
    let workspace = project.path(".").canonicalize().unwrap();
    // The second round reuses the workers that the first returned to the pool.
    for names in [["a", "b"], ["c", "d"]] {
        std::thread::scope(|scope| {
            for (name, peer) in [(names[0], names[1]), (names[1], names[0])] {
                let capabilities =
                    Capabilities { allow_write: vec![barrier.clone()], ..Capabilities::default() };
                let spec = SandboxSpec {
                    workspace: workspace.clone(),
                    capabilities,
                    ..SandboxSpec::default()
                };
                let mut sandbox = host.create_sandbox(spec).unwrap();
                // Neither command can exit before the other has written `output`.
                let script = format!(
                    "echo {name} >> output && touch {0}/{name} && \
                     until test -e {0}/{peer}; do sleep 0.01; done && cat output",
                    barrier.display()
                );
                let job = Job::new(&program, &workspace, Duration::from_secs(60));
                scope.spawn(move || {
                    let outcome =
                        sandbox.run_job(Job { input: script.as_bytes(), ..job }, &mut |_| {});
                    assert_eq!(
                        outcome.termination,
                        Termination::Exited(0),
                        "{}",
                        outcome.stderr.to_text(1000)
                    );
                    assert_eq!(outcome.stdout.to_text(1000), format!("{name}\n"));
                });
            }
        });
    }
    assert!(!project.path("output").exists());
}
