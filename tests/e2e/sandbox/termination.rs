//! Every check terminates with a status and its output, and leaks no process.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::{Machine, PYTHON, SandboxFixture, create_unique_sleep_command, find_processes, wat};
use crate::support::{Project, RunExt, has_tools, wait_until};

/// Each check prints `started` and is killed; its `expect_exit` is the code that it could be
/// mistaken to have. A passing check follows each. A check that would exit by itself prints
/// `finished` afterwards, so its output shows whether it was killed.
fn expect_abnormal_terminations(fixture: &SandboxFixture, checks: &[(&str, u8, &str)]) {
    let passing_check = "[[check]]\nrun = '/bin/true'\n";
    let toml = checks.iter().map(|(definition, code, _)| {
        format!("[[check]]\n{definition}\ntimeout = '4s'\nexpect_exit = {code}\n{passing_check}")
    });
    fixture.write_criteria(&toml.collect::<String>());
    let statuses: Vec<_> = checks.iter().flat_map(|(_, _, status)| [*status, "pass"]).collect();
    let report = fixture.check(&[]).expect_code(1).expect_statuses(&statuses).json();
    for check in report["checks"].as_array().unwrap().iter().step_by(2) {
        assert_eq!(check["stdout"], "started\n", "{check}");
    }
}

#[test]
fn command_that_hangs_or_dies_is_reported_with_its_output() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        let python = format!(
            r#"run = '''{PYTHON} -Sc "import time; print('started'); time.sleep(100); print('finished')" '''"#
        );
        expect_abnormal_terminations(
            &fixture,
            &[
                (
                    "run = 'echo started; while ((SECONDS < 100)); do :; done; echo finished; /bin/ls'",
                    143,
                    "timeout",
                ),
                ("run = 'echo started && mkfifo pipe && cat pipe'", 124, "timeout"),
                (
                    r#"run = 'trap "" TERM && echo started && sleep 100 && echo finished'"#,
                    137,
                    "timeout",
                ),
                (
                    r#"run = 'trap "exit 0" TERM && echo started && { sleep 100 & wait $! && echo finished; }'"#,
                    0,
                    "timeout",
                ),
                ("run = 'echo started && kill -STOP $$'", 0, "timeout"),
                (&python, 1, "timeout"),
                ("run = 'echo started && kill -SEGV $$'", 139, "crash"),
                (r#"run = 'echo started && (sh -c "kill -KILL \$\$"; exit $?)'"#, 137, "crash"),
            ],
        );
    }
}

#[test]
fn module_that_hangs_or_traps_is_reported_with_its_output() {
    for fixture in SandboxFixture::for_machines(&[Machine::Native]) {
        fixture.sh("mkfifo pipe").expect_code(0);
        let modules = [
            ("spins", wat::build_busy_loop_module(), "timeout"),
            ("sleeps", wat::build_sleep_module(), "timeout"),
            ("blocks", wat::build_read_module("pipe"), "timeout"),
            ("waits", wat::build_exec_module("sleep 100"), "timeout"),
            ("traps", wat::build_module("", "unreachable"), "crash"),
            ("wraps", wat::build_exit_module(257), "crash"),
        ];
        let lines = modules.each_ref().map(|(name, text, _)| {
            fixture.write_module(format!("{name}.wasm"), text);
            format!("module = '{name}.wasm'")
        });
        let checks: Vec<_> = lines
            .iter()
            .zip(&modules)
            .map(|(line, (_, _, status))| (line.as_str(), 1, *status))
            .collect();
        expect_abnormal_terminations(&fixture, &checks);
    }
}

#[test]
fn compiled_check_that_hangs_is_reported_with_its_output() {
    let project = Project::new();
    project.sh("mkfifo pipe && truncate -s 1T hole").expect_code(0);
    project.write_criteria(
        "[[check]]\nrun = 'echo started && grep -q x pipe'\ntimeout = '4s'\nexpect_exit = 1\n\
         [[check]]\nrun = 'echo started && wc -l hole && false'\ntimeout = '4s'\nexpect_exit = 1\n\
         [[check]]\nrun = 'test -e hole'",
    );
    let report = project.check(&[]).expect_statuses(&["timeout", "timeout", "pass"]).json();
    assert_eq!([&report["checks"][0]["stdout"], &report["checks"][1]["stdout"]], ["started\n"; 2]);
    assert_eq!(report["checks"][1]["engine"], "compiled");
}

#[test]
fn exit_codes_of_modules_and_commands_are_preserved() {
    let project = Project::new();
    let codes = [0, 1, 124, 125, 126, 127, 128, 160, 255];
    let toml = codes.map(|code| {
        project.write_module(format!("{code}.wasm"), &wat::build_exit_module(code));
        format!("[[check]]\nmodule = '{code}.wasm'\nexpect_exit = {code}\n[[check]]\nrun = 'sh -c \"exit {code}\"'\nexpect_exit = {code}\n")
    });
    project.write_criteria(&toml.concat()).check(&[]).expect_statuses(&["pass"; 18]);
}

#[test]
fn component_reports_pass_fail_crash_and_timeout() {
    let project = Project::new();
    let bodies = [
        "(i32.const 0)",
        "(i32.const 1)",
        "unreachable",
        "(loop $again (br $again)) (i32.const 0)",
    ];
    let toml = bodies.iter().enumerate().map(|(number, body)| {
        project.write_module(format!("{number}.wasm"), &wat::build_component(body));
        format!("[[check]]\nmodule = '{number}.wasm'\ntimeout = '5s'\n")
    });
    project
        .write_criteria(&toml.collect::<String>())
        .check(&[])
        .expect_statuses(&["pass", "fail", "crash", "timeout"]);
}

#[test]
fn background_process_is_killed_when_its_check_exits() {
    for fixture in SandboxFixture::for_each_jail() {
        for flags in [&[][..], &["--sandbox", "none"]] {
            let sleep = create_unique_sleep_command();
            let script = format!("{sleep} & (setsid {sleep} &) && echo left");
            let run = fixture.check(&[flags, &["--timeout", "60s", "--run", &script]].concat());
            assert_eq!(run.expect_code(0).json()["checks"][0]["stdout"], "left\n");
            assert_eq!(find_processes(&sleep), [""; 0]);
        }
    }
}

#[test]
fn sigint_or_sigkill_of_the_supervisor_kills_every_descendant() {
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        for signal in [Signal::INT, Signal::KILL] {
            let sleep = create_unique_sleep_command();
            // The helpers are forks, so their command lines also contain the file's name.
            let (native, module) = (format!("{sleep} native.toml"), format!("{sleep} module.toml"));
            fixture.write(
                &native,
                format!("[[check]]\nrun = 'trap \"\" TERM INT && (setsid {sleep} &) && {sleep}'"),
            );
            fixture
                .write(&module, "[[check]]\nmodule = 'sleeps.wasm'")
                .write_module("sleeps.wasm", &wat::build_sleep_module());
            for (file, processes) in [(&native, 5), (&module, 3)] {
                let mut command = fixture.donegate(&["check", file]);
                let mut child = fixture.machine.run_filtered(|| {
                    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
                });
                wait_until("the check runs", || find_processes(&sleep).len() >= processes);
                kill_process(Pid::from_child(&child), signal).unwrap();
                assert!(!child.wait().unwrap().success());
                wait_until("every process is gone", || find_processes(&sleep).is_empty());
            }
        }
        fixture.exec(&[], "true").expect_code(0);
        assert_eq!(
            fixture.state.join("scratch").read_dir().unwrap().count(),
            0,
            "the next run removes stale scratch directories"
        );
    }
}

#[test]
fn gigabyte_of_output_is_truncated_in_bounded_memory() {
    if !has_tools(&["/usr/bin/time"]) {
        return;
    }
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = '''printf 'first\\xff' && head -c 1G /dev/zero && echo last && exit 3'''\nexpect_exit = 3");
    project.run(&["exec", "/bin/true"]).expect_code(0);
    let run = project
        .command("/usr/bin/time")
        .args(["-f", "%M"])
        .arg(project.binary())
        .args(["check", "--json"])
        .run()
        .expect_code(0);
    let check = &run.json()["checks"][0];
    let stdout = check["stdout"].as_str().unwrap();
    assert!(stdout.starts_with("first\u{fffd}") && stdout.ends_with("last\n"));
    assert_eq!(
        (&check["stdout_bytes"], &check["truncated"]),
        (&((1u64 << 30) + 11).into(), &true.into())
    );
    assert!(run.stderr.trim().parse::<u64>().unwrap() < 100_000, "{} kB", run.stderr);
}
