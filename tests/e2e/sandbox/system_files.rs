//! Root reads only world-readable files in system directories. The canaries are in a directory
//! that is mounted over `/opt` in a private mount namespace.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, symlink};

use super::{Machine, SandboxFixture, wat};
use crate::support::{Run, RunExt};

const PRIVATE_PATHS: [&str; 5] = [
    "/opt/app/root-key",
    "/opt/app/group-key",
    "/opt/app/nobody-key",
    "/opt/app/link",
    "/opt/private/nested/readable",
];

/// A mount under `/opt` prevents an overlay of it.
const MOUNT_COMMANDS: [&str; 2] = [":", "mount -t tmpfs -o mode=755 tmpfs /opt/volume"];

fn create_root_fixtures() -> impl Iterator<Item = SandboxFixture> {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        crate::support::ignore_test("the test requires uid 0");
    }
    let fixtures =
        SandboxFixture::for_machines(&[Machine::Native, Machine::NoUserNamespaces]).step_by(2);
    fixtures.filter(move |_| is_root).inspect(|fixture| {
        for (name, mode, uid) in [
            ("app/public", 0o644, 0),
            ("app/root-key", 0o600, 0),
            ("app/group-key", 0o640, 1234),
            ("app/nobody-key", 0o600, 65534),
            ("private/nested/readable", 0o644, 0),
            ("volume/empty", 0o644, 0),
        ] {
            let path = fixture.base.join("opt").join(name);
            fixture.write(&path, if name == "app/public" { "PUBLIC" } else { "CANARY" });
            chown(&path, Some(uid), None).unwrap();
            set_mode(fixture, name, mode);
        }
        set_mode(fixture, "private", 0o700);
        symlink("root-key", fixture.base.join("opt/app/link")).unwrap();
    })
}

fn set_mode(fixture: &SandboxFixture, name: &str, mode: u32) {
    let path = fixture.base.join("opt").join(name);
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn run_with_canaries(fixture: &SandboxFixture, setup_command: &str, args: &[&str]) -> Run {
    let script = format!("mount --bind ../opt /opt && {setup_command} && exec \"$@\"");
    let mut command = fixture.command("unshare");
    command.args(["--mount", "sh", "-c", &script, "sh"]).arg(fixture.binary()).args(args);
    fixture.machine.run_filtered(|| command.run())
}

#[test]
fn wrapped_check_as_root_reads_only_public_system_files() {
    let script =
        format!("cat /opt/app/public {}; grep -r . /opt/app /opt/private", PRIVATE_PATHS.join(" "));
    for fixture in create_root_fixtures() {
        for mount_command in MOUNT_COMMANDS {
            run_with_canaries(&fixture, mount_command, &["exec", "--engine", "wrapped", &script])
                .expect_text("PUBLIC")
                .expect_no_text("CANARY");
        }
    }
}

#[test]
fn compiled_check_as_root_reads_only_public_system_files() {
    for fixture in create_root_fixtures() {
        for tier in
            ["wasi", if fixture.machine == Machine::Native { "namespaces" } else { "landlock" }]
        {
            let run_compiled = |script: &str| {
                run_with_canaries(
                    &fixture,
                    ":",
                    &["exec", "--no-native", "--sandbox", tier, script],
                )
            };
            run_compiled("cat /opt/app/public").expect_code(0).expect_text("PUBLIC");
            run_compiled("test -r /opt/app/root-key").expect_code(1);
            run_compiled("grep -r . /opt/app /opt/private").expect_no_text("CANARY");
            for path in PRIVATE_PATHS {
                run_compiled(&format!("cat {path}")).expect_no_text("CANARY");
            }
        }
    }
}

#[test]
fn module_as_root_reads_only_public_system_files() {
    for fixture in create_root_fixtures() {
        for (name, expected_status) in [("public", "pass"), ("root-key", "fail")] {
            fixture
                .write_module("cat.wasm", &wat::build_exec_module(&format!("cat /opt/app/{name}")))
                .write_criteria("[[check]]\nmodule = 'cat.wasm'");
            run_with_canaries(&fixture, ":", &["check", "--json"])
                .expect_statuses(&[expected_status])
                .expect_no_text("CANARY");
        }
    }
}

#[test]
fn private_system_file_with_a_grant_is_readable() {
    for fixture in create_root_fixtures() {
        for path in ["/opt/app/root-key", "/opt/private/nested/readable"] {
            for engine in ["wrapped", "compiled"] {
                let script = format!("cat {path}");
                let args = ["exec", "--engine", engine, "--allow-read", path, &script];
                run_with_canaries(&fixture, ":", &args).expect_code(0).expect_text("CANARY");
            }
        }
    }
}

#[test]
fn workspace_and_toolchain_in_a_private_system_directory_stay_usable() {
    for fixture in create_root_fixtures() {
        let source = fixture.base.join("opt/private/workspace/source");
        fixture
            .write(&source, "SOURCE")
            .write_script(fixture.base.join("opt/private/tool/bin/tool"), "#!/bin/sh\ncat source");
        chown(&source, Some(1234), Some(1234)).unwrap();
        set_mode(&fixture, "private/workspace/source", 0o600);
        set_mode(&fixture, "private/tool/bin/tool", 0o700);
        let setup_command = "cd /opt/private/workspace && PATH=/opt/private/tool/bin:$PATH";
        let script = "cat /opt/private/nested/readable; echo EDITED >> source && tool";
        run_with_canaries(&fixture, setup_command, &["exec", "--engine", "wrapped", script])
            .expect_code(0)
            .expect_text("SOURCEEDITED")
            .expect_no_text("CANARY");
    }
}

#[test]
fn wrapped_check_as_root_cannot_read_private_sys_files() {
    for fixture in create_root_fixtures() {
        let setup_command = "mount --bind /opt/app /sys/kernel";
        let script = "cat /sys/kernel/root-key; cat /sys/devices/system/cpu/online";
        let args = ["exec", "--engine", "wrapped", script];
        run_with_canaries(&fixture, setup_command, &args).expect_code(0).expect_no_text("CANARY");
        run_with_canaries(&fixture, setup_command, &[&args[..], &["--sandbox", "none"]].concat())
            .expect_text("CANARY");
    }
}
