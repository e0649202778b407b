//! When a check fails for a missing grant, the report names a flag that is sufficient.

use std::os::unix::net::UnixListener;

use super::{Machine, PYTHON, SandboxFixture};
use crate::support::{Project, RunExt, has_tools, list_toolchain_variables};

const JAILS: &[Machine] = &[Machine::Native, Machine::Docker];

/// Asserts that `script` fails with the hint `flag value`, and passes with that flag.
#[track_caller]
fn expect_hint(fixture: &SandboxFixture, script: &str, flag: &str, value: &str) {
    let report = fixture.check(&["--run", script]).expect_code(1).json();
    assert_eq!(report["checks"][0]["denied"]["flag"], format!("{flag} {value}"), "{report}");
    fixture.check(&["--run", script, flag, value]).expect_code(0);
}

#[track_caller]
fn expect_read_hint(fixture: &SandboxFixture, script: &str, sibling_path: &str) {
    expect_hint(fixture, script, "--allow-read", fixture.base.join(sibling_path).to_str().unwrap());
}

#[test]
fn sibling_path_dependency_hints_allow_read() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("../library/Cargo.toml", "");
        // Cargo names it by an absolute path, made from where it runs.
        expect_read_hint(&fixture, r#"/bin/cat "${PWD%/*}/library/Cargo.toml""#, "library");
    }
}

#[test]
fn cargo_dependency_with_a_space_hints_a_quoted_path() {
    if !has_tools(&["cargo"]) {
        return;
    }
    let package = |name: &str| format!("package = {{ name = '{name}', version = '1.0.0' }}\n");
    for table in ["dependencies", "patch.crates-io"] {
        let project = Project::new();
        project.write("../our library/Cargo.toml", package("library"));
        project.write("../our library/src/lib.rs", "").write("src/lib.rs", "");
        project.write("Cargo.toml", package("app") + table + ".library.path = '../our library'");
        let check = |grants: &[&str]| {
            let mut command = project.donegate(&["check", "--run", "cargo tree"]);
            command.args(grants).envs(list_toolchain_variables()).run()
        };
        let library = project.base.join("our library").display().to_string();
        check(&[]).expect_code(1).expect_text(&format!("--allow-read '{library}'"));
        check(&["--allow-read", &library]).expect_code(0);
    }
}

#[test]
fn editable_install_hints_its_source_directory() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("../library/src/helper/__init__.py", "").write("../other/unrelated.py", "");
        let install = "--without-pip .venv && cd .venv/lib/*/site-packages \
            && realpath $OLDPWD/../other > a.pth && realpath $OLDPWD/../library/src > b.pth";
        fixture.sh(&format!("{PYTHON} -m venv {install}")).expect_code(0);
        expect_read_hint(&fixture, ".venv/bin/python -c 'import helper'", "library/src");
        fixture
            .check(&["--run", ".venv/bin/python -c 'import absent'"])
            .expect_no_text("--allow-read");
    }
}

#[test]
fn linked_node_package_hints_its_target() {
    if !has_tools(&["node"]) {
        return;
    }
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("../library/util.js", "");
        fixture
            .sh("mkdir -p node_modules/@our && ln -s ../../../library node_modules/@our/library")
            .expect_code(0);
        expect_read_hint(&fixture, r#"node -e 'require("@our/library/util")'"#, "library");
    }
}

#[test]
fn hidden_virtualenv_interpreter_hints_its_prefix() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture
            .write_script(
                "../python/bin/python3",
                "#!/bin/sh\n. \"$(dirname \"$(realpath \"$0\")\")/../lib/os\"",
            )
            .write("../python/lib/os", "");
        fixture.write_script(
            ".venv/bin/script",
            format!("#!{}", fixture.path(".venv/bin/python").display()),
        );
        fixture.sh("ln -s $(realpath ../python/bin/python3) .venv/bin/python").expect_code(0);
        expect_read_hint(&fixture, ".venv/bin/python", "python");
        expect_read_hint(&fixture, ".venv/bin/script", "python");
    }
}

#[test]
fn missing_git_identity_hints_gitconfig() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write(
            fixture.home.join(".gitconfig"),
            "[user]\nname = test\nemail = test@example.invalid",
        );
        expect_read_hint(
            &fixture,
            "git init -q && git -c user.useConfigOnly commit --allow-empty -m test",
            "home/.gitconfig",
        );
    }
}

#[test]
fn host_unix_socket_hints_allow_write() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    // Before Linux 7.1, Landlock cannot grant one socket.
    for fixture in SandboxFixture::for_machines(&[Machine::Native]) {
        let socket = fixture.base.join("database");
        let _server = UnixListener::bind(&socket).unwrap();
        fixture.chown_to_user(&socket);
        let socket = socket.to_str().unwrap();
        fixture.write("client.py", "import socket, sys\ntry: socket.socket(1).connect(sys.argv[1])\nexcept OSError as e: sys.exit(f'{sys.argv[1]}: {e}')");
        expect_hint(&fixture, &format!("{PYTHON} client.py {socket}"), "--allow-write", socket);
    }
}

#[test]
fn error_in_the_middle_of_long_output_gives_a_hint() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("../fixture", "");
        expect_read_hint(
            &fixture,
            "seq 50000; /bin/cat ../fixture 2>&1; failed=$?; seq 50000; exit $failed",
            "fixture",
        );
    }
}

#[test]
fn error_text_without_a_denied_operation_gives_no_hint() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("../fixture", "");
        let messages = "Could not resolve; Network is unreachable; EXDEV; ../fixture: not found";
        fixture.write("messages", messages);
        let report = fixture.check(&["--run", "/bin/cat messages && false"]).expect_code(1).json();
        assert!(report["checks"][0]["denied"].is_null(), "{report}");
    }
}

#[test]
fn silent_failure_on_a_hidden_file_gives_an_uncertain_hint() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("../fixture", "").write("run.sh", "cat ../fixture 2> /dev/null");
        let report = fixture.check(&["--run", "sh run.sh"]).expect_code(1).json();
        assert_eq!(report["checks"][0]["denied"]["uncertain"], true, "{report}");
        expect_read_hint(&fixture, "sh run.sh", "fixture");
        expect_read_hint(&fixture, "grep -c '' ../fixture | grep -x 0", "fixture");
    }
}

#[test]
fn python_user_site_is_hinted_only_for_a_module_in_it() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    for fixture in SandboxFixture::for_machines(JAILS) {
        let site = fixture.sh(&format!("{PYTHON} -m site --user-site")).stdout;
        fixture.write(format!("{}/installed.py", site.trim()), "");
        let script = format!("{PYTHON} -c 'import installed'");
        expect_hint(&fixture, &script, "--allow-read", site.trim());
        fixture
            .check(&["--run", &format!("{PYTHON} -c 'import mistyped'")])
            .expect_code(1)
            .expect_no_text("--allow-read");
    }
}

#[test]
fn repetition_for_a_hint_sees_earlier_writes_and_leaves_none() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("../fixture", "").write(".gitignore", "built\nlog\n");
        let scripts = [
            "/bin/mkdir built",
            "/bin/echo once >> built/log && /bin/cat ../fixture",
            "test \"$(cat built/log)\" = once",
        ];
        let arguments = scripts.map(|script| ["--run", script]);
        let run =
            fixture.check(arguments.as_flattened()).expect_statuses(&["pass", "fail", "pass"]);
        run.expect_text("--allow-read");
    }
}

#[test]
fn failed_check_with_a_write_grant_runs_once_and_gets_a_hint() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("../fixture", "").write("log", "");
        let script = "/bin/echo once >> log && /bin/cat ../fixture";
        fixture.check(&["--run", script, "--allow-write", "."]).expect_text("--allow-read");
        assert_eq!(fixture.read("log"), "once\n");
    }
}

#[test]
fn failed_check_with_a_service_connects_to_it_once() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    let server = "import itertools, socket
listener = socket.create_server(('127.0.0.1', 8000))
for count in itertools.count(): listener.accept()[0].send(b'%d\\n' % count)";
    let fetch = "cat < /dev/tcp/127.0.0.1/8000";
    for fixture in SandboxFixture::for_machines(&[Machine::Native]) {
        fixture.write("server.py", server).write_criteria(&format!(
            "[[service]]\nid = 'counter'\nrun = '{PYTHON} server.py'\nready = '{fetch}'\n\
             [[check]]\nrun = '{fetch} && false'\n[[check]]\nrun = '{fetch}'"
        ));
        let report = fixture.check(&[]).expect_statuses(&["fail", "pass"]).json();
        assert_eq!(report["checks"][1]["stdout"], "2\n", "{report}");
    }
}

#[test]
fn hidden_interpreter_of_a_program_on_the_path_gives_a_certain_hint() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        let interpreter = fixture.base.join("environment/bin/python");
        fixture.write("../.pyenv/lib/os", "").write("../environment/pyvenv.cfg", "");
        fixture.write_script("../environment/bin/tool", format!("#!{}\n", interpreter.display()));
        let install = "cd .. && mkdir .pyenv/bin links && cp /bin/sh .pyenv/bin/python \
            && ln -s $PWD/.pyenv/bin/python environment/bin && ln -s $PWD/environment/bin/tool links";
        fixture.sh(install).expect_code(0);
        let check = |grants: &[&str]| {
            let search_path = format!("{}/links:/usr/bin:/bin", fixture.base.display());
            let mut command = fixture.donegate(&["check", "--json", "--run", "tool"]);
            fixture.machine.run(command.args(grants).env("PATH", search_path))
        };
        let prefix = format!("{}/.pyenv", fixture.base.display());
        let report = check(&[]).expect_code(1).expect_no_text("uncertain").json();
        assert_eq!(report["checks"][0]["denied"]["flag"], format!("--allow-read {prefix}"));
        check(&["--allow-read", &prefix]).expect_code(0);
    }
}

#[test]
fn hidden_symlink_to_a_visible_program_hints_the_symlink() {
    // Landlock hides no symlink.
    for fixture in SandboxFixture::for_machines(&[Machine::Native]) {
        let install = "mkdir ../versions && ln -s /bin/sh ../versions/current \
            && ln -s $(realpath ../versions)/current shell";
        fixture.sh(install).expect_code(0);
        expect_read_hint(&fixture, "./shell -c true", "versions/current");
    }
}

#[test]
fn compiled_check_gets_a_hint_for_each_way_out_of_the_workspace() {
    for fixture in SandboxFixture::for_machines(&[Machine::Native]) {
        fixture.write("../data", "line\n");
        std::os::unix::fs::symlink("../data", fixture.path("link")).unwrap();
        for script in ["test -s ../data", "grep -q line link", "grep -q line li*"] {
            let args = ["--fresh", "--run", "/bin/test -L link", "--run", script];
            for args in [&args[..], &["--fresh", "--run", script]] {
                let report = fixture.check(args).expect_code(1).json();
                let check = report["checks"].as_array().unwrap().last().unwrap();
                assert_eq!(check["engine"], "compiled", "{report}");
                assert!(check["denied"]["flag"].as_str().unwrap().ends_with("/data"), "{report}");
            }
        }
    }
}
