//! The diagnostic log that `DONEGATE_LOG` enables.

use super::{Machine, SandboxFixture, wat};
use crate::support::{Project, Run, RunExt};

fn run_with_log(project: &Project, filter: &str) -> Run {
    project
        .donegate(&["check", "--fresh", "--run", "/bin/true"])
        .env("DONEGATE_LOG", filter)
        .run()
        .expect_code(0)
}

#[test]
fn log_at_trace_level_covers_every_process_and_omits_check_data() {
    let project = Project::new().with_cold_cache();
    project
        .write_module("environment.wasm", &wat::build_print_environment_module())
        .write_criteria(
            "[[check]]\nrun = '/bin/echo COMMAND_CANARY $API_TOKEN'\n\
             [[check]]\nmodule = 'environment.wasm'",
        );
    let run = project
        .donegate(&["check", "--json", "--allow-env", "API_TOKEN"])
        .envs([("DONEGATE_LOG", "trace"), ("API_TOKEN", "SECRET_CANARY_0123456789")])
        .run()
        .expect_statuses(&["pass"; 2]);
    let log = &run.stderr;
    assert!(log.contains("job finished"), "{log}");
    for role in ["worker", "module-worker", "jail-init", "compiler"] {
        assert!(log.contains(&format!("helper{{role={role}}}")), "no event from {role}:\n{log}");
    }
    assert!(!log.contains("CANARY"), "{log}");
    assert!(log.lines().all(|line| line.contains(" donegate")), "{log}");
    for check in run.json()["checks"].as_array().unwrap() {
        assert_eq!(check["stderr"].as_str().unwrap_or_default(), "");
        assert!(!check["stdout"].as_str().unwrap().contains("DONEGATE_LOG"), "{check}");
    }
}

#[test]
fn log_descriptor_is_not_accessible_to_a_check() {
    // Writes to its own descriptors and to the standard error of its parent, jail init.
    let script = "for fd in {2..64}; do echo CANARY >&$fd || true; done; echo CANARY >> /proc/$PPID/fd/2 || true; /bin/true";
    for fixture in
        SandboxFixture::for_machines(&[Machine::Native, Machine::OldKernel, Machine::Docker])
    {
        let mut command = fixture.donegate(&["check", "--json", "--run", script]);
        let run = fixture.machine.run(command.env("DONEGATE_LOG", "debug")).expect_code(0);
        assert!(run.stderr.contains("helper{role=jail-init}"), "{}", run.stderr);
        assert!(!run.stderr.contains("CANARY"), "{}", run.stderr);
        assert!(run.json()["checks"][0]["stderr"].as_str().unwrap().contains("CANARY"));
    }
}

#[test]
fn log_filter_selects_events_by_level_and_module() {
    let project = Project::new();
    for filter in ["", "off", "error"] {
        run_with_log(&project, filter).expect_no_text("donegate_host");
    }
    run_with_log(&project, "info").expect_text("job finished").expect_no_text("helper started");
    run_with_log(&project, "donegate_host::entry=debug")
        .expect_text("helper started")
        .expect_no_text("job finished");
}

#[test]
fn invalid_log_filter_prints_one_warning_and_changes_no_verdict() {
    let project = Project::new();
    for filter in ["debgu", "donegate=loud", "wasmtime_wasi=trace"] {
        let run = run_with_log(&project, filter);
        assert_eq!(run.stderr.matches("ignoring DONEGATE_LOG").count(), 1, "{}", run.stderr);
    }
}

#[test]
fn unwritable_log_changes_no_verdict() {
    let project = Project::new();
    for redirection in ["2> /dev/full", "2>&-"] {
        let command =
            format!("DONEGATE_LOG=trace $DONEGATE check --json --run /bin/true {redirection}");
        project.sh(&command).expect_code(0).expect_statuses(&["pass"]);
    }
}
