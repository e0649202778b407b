//! `[[service]]`, with the real PostgreSQL and with small servers.

use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Machine, PYTHON, SandboxFixture, create_unique_sleep_command, find_processes};
use crate::support::{Project, Run, get_repository_root, has_tools, ignore_test, wait_until};

fn write_criteria(project: &Project, services: Value, checks: Value) {
    project.write("donegate.json", json!({"service": services, "check": checks}).to_string());
}

/// Binds a port on the host's loopback, which is free again when the listener is dropped.
fn bind_port() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn format_fetch_command(port: u16) -> String {
    format!(
        "exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&3 && grep -q served <&3"
    )
}

#[test]
fn documented_postgresql_serves_parallel_checks_without_affecting_the_host_server() {
    if !std::path::Path::new("/usr/lib/postgresql").exists() {
        return ignore_test("PostgreSQL is not installed");
    }
    let page = std::fs::read_to_string(get_repository_root().join("docs/parallel.md")).unwrap();
    let example = page.split("```").find(|block| block.starts_with("toml\n[[service]]")).unwrap();
    let service = example["toml\n".len()..].split("[[check]]").next().unwrap();
    let format_criteria = |port: u16| {
        let psql = format!("psql -h 127.0.0.1 -p {port} -U postgres -qAt");
        let format_peer = |own: &str, other: &str| {
            format!(
                r#"[[check]]
                depends_on = []
                timeout = "60s"
                run = """{psql} -c 'create table {own} as select 42'
                    until {psql} -c 'table {other}'; do sleep 0.05; done"""
                expect_stdout = "42"
                "#
            )
        };
        let service = service.replace("5432", &port.to_string());
        [service, format_peer("a", "b"), format_peer("b", "a")].concat()
    };
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        // The developer's own server is at the same address, and must get no connection.
        let (own_server, mut port) = bind_port();
        if fixture.machine == Machine::Docker {
            // Without mounts, no other user can reach the scratch layer, and PostgreSQL refuses root.
            if fixture.root.metadata().unwrap().uid() == 0 {
                continue;
            }
            fixture.write_criteria(&format_criteria(port));
            fixture.check(&[]).expect_code(1).expect_text("Address already in use");
            port = bind_port().1;
        }
        fixture.write_criteria(&format_criteria(port));
        let report = fixture.check(&["--jobs", "2"]).expect_code(0).json();
        assert_eq!(report["services"], json!([{"id": "db", "status": "pass", "reason": null}]));
        assert!(own_server.accept().is_err());
        assert_eq!(find_processes(&format!("-p {port}")), [""; 0]);
    }
}

#[test]
fn service_is_reachable_from_every_layer_and_a_later_service() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        let (port, sleep) = (bind_port().1, create_unique_sleep_command());
        let fetch = format_fetch_command(port);
        let server = format!("echo $TEXT > page; {PYTHON} -m http.server -b 127.0.0.1 {port}");
        let client = format!("{fetch} && touch connected && {sleep}");
        write_criteria(
            &fixture,
            json!([
                {"id": "web", "run": server, "ready": fetch, "env": {"TEXT": "served"}},
                {"id": "client", "run": client, "ready": "test -e connected"},
            ]),
            json!([
                {"depends_on": [], "run": fetch},
                {"depends_on": [], "run": fetch},
                {"run": "test ! -e page"},
            ]),
        );
        fixture.check(&[]).expect_code(0);
        assert_eq!(find_processes(&sleep), [""; 0]);
    }
}

#[test]
fn failed_check_reaches_a_service_once_and_the_report_has_its_log() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    let (project, port) = (Project::new(), bind_port().1);
    let run = format!("{PYTHON} -m http.server -b 127.0.0.1 {port}");
    let service =
        json!({"id": "web", "run": run, "ready": format!(": </dev/tcp/127.0.0.1/{port}")});
    write_criteria(&project, json!([service]), json!([{"run": format_fetch_command(port)}]));
    let report = project.check(&[]).expect_statuses(&["fail"]).json();
    assert_eq!(report["services"][0]["log"].as_str().unwrap().matches("GET /page").count(), 1);
}

#[test]
fn granted_port_is_reachable_from_every_layer_of_a_shared_network() {
    let (listener, port) = bind_port();
    let project = Project::new();
    let connect = json!({"depends_on": [], "run": format!("cat </dev/tcp/127.0.0.1/{port}"), "expect_stdout": "host"});
    let service = json!([{"id": "idle", "run": create_unique_sleep_command()}]);
    write_criteria(&project, service, json!([connect, connect]));
    project.check(&[]).expect_statuses(&["fail", "fail"]);
    listener.set_nonblocking(false).unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming().take(2) {
            std::io::Write::write_all(&mut stream.unwrap(), b"host").unwrap();
        }
    });
    project.check(&["--allow-port", &port.to_string()]).expect_code(0);
}

#[test]
fn service_that_does_not_become_ready_skips_the_checks_and_reports_its_log() {
    let sleep = create_unique_sleep_command();
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        for (run, timeout, status, reason) in [
            ("exit 3", "60s", "fail", "it exited with status 3"),
            ("true", "60s", "fail", "keep it in the foreground"),
            (&sleep, "2s", "timeout", "`ready` did not succeed within 2s"),
        ] {
            let run = format!("echo \"it's out\"; echo error >&2; {run}");
            let service = json!({"id": "db", "run": run, "ready": "false", "timeout": timeout});
            write_criteria(&fixture, json!([service]), json!([{"run": "test -e donegate.json"}]));
            let run = fixture.check(&[]).expect_code(1).expect_statuses(&["skipped"]);
            let report = run.expect_text(reason).expect_text("service_failed").json();
            assert_eq!(report["services"][0]["status"], status);
            assert_eq!(report["services"][0]["log"], "it's out\nerror\n");
        }
    }
    assert_eq!(find_processes(&sleep), [""; 0]);
}

#[test]
fn service_that_exits_during_passing_checks_fails_the_evaluation_with_a_masked_log() {
    let project = Project::new();
    project.write("shared/.keep", "").write(".env", "API_TOKEN=canary-4f8a1c9e77b2\n");
    let run = "exec 3>shared/lock; flock 3; touch locked
        until test -e shared/started; do sleep 0.01; done; cat .env; exit 7";
    write_criteria(
        &project,
        json!([{"id": "db", "run": run, "ready": "test -e locked"}]),
        json!([{"run": "touch shared/started && flock shared/lock sleep 0.5"}]),
    );
    project
        .run(&["check", "--allow-write", "shared"])
        .expect_code(1)
        .expect_text("pass    check-1")
        .expect_text("fail    service db: it exited with status 7\n  | API_TOKEN=[masked]")
        .expect_no_text("canary");
}

#[test]
fn service_that_changes_a_source_file_fails_unless_it_may() {
    let project = Project::new();
    project.write("source", "broken\n").commit();
    let run = format!("echo fixed > source; {}", create_unique_sleep_command());
    let mut service = json!({"id": "app", "run": run, "ready": "grep -q fixed source"});
    let checks = json!([{"run": "grep -q broken source"}]);
    write_criteria(&project, json!([service]), checks.clone());
    project.check(&[]).expect_code(1).expect_text("service app: it changed");
    service["may_change"] = json!(["source"]);
    write_criteria(&project, json!([service]), checks);
    project.check(&[]).expect_code(0);
}

#[test]
fn deadline_and_interrupt_end_the_wait_for_a_service() {
    let project = Project::new();
    project.write("shared/.keep", "");
    let sleep = create_unique_sleep_command();
    let run = format!("touch shared/started; {sleep}");
    let service = json!([{"id": "db", "run": run, "ready": "echo refused; false"}]);
    write_criteria(&project, service, json!([{"run": "test -e shared"}]));
    let mut command = project.donegate(&["check", "--json", "--allow-write", "shared"]);
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the service runs", || project.path("shared/started").exists());
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Run::from(child.wait_with_output().unwrap()).expect_code(130).expect_statuses(&["skipped"]);

    let report = project.check(&["--deadline", "1s"]).expect_code(1).json();
    assert_eq!(report["services"][0]["reason"], "`ready` did not succeed by the deadline");
    assert!(report["services"][0]["log"].as_str().unwrap().starts_with("ready: refused\n"));
    project.check(&["--no-native"]).expect_code(3).expect_text("--no-native");
    assert_eq!(find_processes(&sleep), [""; 0]);
}

#[test]
fn invalid_service_is_a_located_error() {
    let project = Project::new();
    for (fields, message) in [
        (
            "run = 'a'\nready = 'if'",
            "donegate.toml:6:9: service[0].ready: service db: bash syntax error",
        ),
        ("run = ' '", "service db: the command is empty"),
        ("ready = 'a'", "missing field `run`"),
        ("run = 'a'\n[[service]]\nid = 'db'\nrun = 'b'", "an earlier service has the same id"),
    ] {
        let criteria = format!("[[check]]\nrun = 'make'\n[[service]]\nid = 'db'\n{fields}");
        project.write_criteria(&criteria).run(&["check"]).expect_code(2).expect_text(message);
    }
}

#[test]
fn included_service_has_the_prefix_and_the_files_of_its_bundle() {
    let project = Project::new();
    let run = format!("cp \"$DONEGATE_BUNDLE/seed\" . && {}", create_unique_sleep_command());
    let criteria = json!({
        "service": [{"id": "db", "run": run, "ready": "test -e seed"}],
        "check": [{"run": "test -e donegate.toml"}],
    });
    project.write("../source/donegate.json", criteria.to_string()).write("../source/seed", "");
    project.run(&["bundle", "pack", "../source/donegate.json", "-o", "team.gate"]).expect_code(0);
    let report = project.write_criteria("include = [{ ref = 'team.gate' }]").check(&[]);
    assert_eq!(report.expect_code(0).json()["services"][0]["id"], "team/db");
}
