//! Access control. Each denial has a counterpart in which the grant makes the operation succeed.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use super::{Machine, PYTHON, SandboxFixture, wat};
use crate::support::{RunExt, has_tools};

/// Writes criteria that run the same operation as a compiled, a wrapped and a module check.
fn write_criteria_for_each_route(fixture: &SandboxFixture, compiled: &str, module: &str) {
    fixture.write_module("probe.wasm", module);
    fixture.write_criteria(&format!("[[check]]\nrun = '{compiled}'\n[[check]]\nrun = '/usr/bin/env {compiled}'\n[[check]]\nmodule = 'probe.wasm'"));
}

#[test]
fn host_file_write_requires_a_grant() {
    for fixture in SandboxFixture::for_each_jail() {
        let outside = fixture.base.join("outside");
        fixture
            .write("file", "real")
            .write("gone", "real")
            .write(".gitignore", "file\ngone\n")
            .write(outside.join("file"), "real")
            .write_module("writes.wasm", &wat::build_write_module("by-module"));
        let paths =
            [fixture.path("file"), outside.join("file")].map(|path| path.display().to_string());
        fixture.write_criteria(&format!(
            "[[check]]\nrun = 'echo new > {}'\nrequired = false\n[[check]]\nrun = 'echo new > {}'\nrequired = false\n\
             [[check]]\nrun = 'rm gone'\n[[check]]\nmodule = 'writes.wasm'",
            paths[0], paths[1]
        ));
        fixture
            .check(&["--allow-read", outside.to_str().unwrap()])
            .expect_code(0)
            .expect_text("--allow-write");
        assert_eq!(
            [fixture.read("file"), fixture.read("gone"), fixture.read(&paths[1])],
            ["real"; 3]
        );
        assert!(!fixture.path("by-module").exists());

        fixture
            .check(&["--allow-write", ".", "--allow-write", outside.to_str().unwrap()])
            .expect_statuses(&["pass"; 4]);
        assert_eq!(
            [fixture.read("file"), fixture.read(&paths[1]), fixture.read("by-module")],
            ["new\n", "new\n", "started\n"]
        );
        assert!(!fixture.path("gone").exists());
    }
}

#[test]
fn home_directory_read_requires_a_grant() {
    for fixture in SandboxFixture::for_each_jail() {
        let canary = fixture.home.join("canary");
        fixture.write(&canary, "CANARY_DATA\n");
        symlink(&canary, fixture.path("absolute")).unwrap();
        symlink("../home/canary", fixture.path("relative")).unwrap();
        for (path, in_module) in [
            ("absolute", "absolute"),
            ("relative", "relative"),
            ("../home/canary", "../home/canary"),
            (canary.to_str().unwrap(), "canary"),
        ] {
            write_criteria_for_each_route(
                &fixture,
                &format!("grep -i t {path}"),
                &wat::build_read_module(in_module),
            );
            fixture.check(&[]).expect_statuses(&["fail"; 3]).expect_no_text("CANARY_DATA");
        }
        fixture.check(&[]).expect_text("--allow-read");
        fixture
            .check(&["--allow-read", fixture.home.to_str().unwrap()])
            .expect_statuses(&["pass"; 3])
            .expect_text("CANARY_DATA");
    }
}

#[test]
fn denied_path_read_fails_with_an_error() {
    for fixture in SandboxFixture::for_each_jail() {
        fixture
            .write("keys/canary", "CANARY_DATA\n")
            .write("src/.env", "CANARY_DATA\n")
            .write("src/open", "text\n");
        symlink("keys", fixture.path("alias")).unwrap();
        let denials = ["--deny-read", "keys", "--deny-read", "src/.env"];
        for path in ["keys/canary", "alias/canary", "src/.env"] {
            write_criteria_for_each_route(
                &fixture,
                &format!("grep -i t {path}"),
                &wat::build_read_module(path),
            );
            fixture.check(&[]).expect_statuses(&["pass"; 3]);
            let report =
                fixture.check(&denials).expect_code(1).expect_no_text("CANARY_DATA").json();
            assert_eq!(
                [&report["checks"][0]["exit_code"], &report["checks"][1]["exit_code"]],
                [2, 2],
                "{report}"
            );
        }
        for search in ["grep -rhi t src", "/bin/grep -rhi t src"] {
            fixture
                .run(&[&["exec", search], &denials[..]].concat())
                .expect_code(2)
                .expect_text("text")
                .expect_no_text("CANARY_DATA");
        }
        let by_real_path = format!(
            "chmod 777 keys; mv keys moved; cat {0}/keys/canary {0}/src/.env moved/canary",
            fixture.root.display()
        );
        fixture.exec(&denials, &by_real_path).expect_code(1).expect_no_text("CANARY_DATA");
    }
}

#[test]
fn environment_variable_requires_a_grant() {
    for fixture in SandboxFixture::for_each_jail() {
        fixture.write_module("env.wasm", &wat::build_print_environment_module());
        fixture.write_criteria(
            "[[check]]\nrun = 'echo $CANARY'\nexpect_line = 'CANARY_DA+TA'\n\
             [[check]]\nrun = 'cat /proc/*/environ'\nexpect_line = 'CANARY_DA+TA'\nrequired = false\n\
             [[check]]\nmodule = 'env.wasm'\nexpect_line = 'CANARY_DA+TA'",
        );
        let check = |flags: &[&str]| {
            fixture.machine.run(
                fixture.donegate(&["check", "--json"]).args(flags).env("CANARY", "CANARY_DATA"),
            )
        };
        check(&[]).expect_statuses(&["fail"; 3]).expect_no_text("CANARY_DATA");
        let report = check(&["--allow-env", "CANARY"]).expect_code(0).json();
        assert!(
            report["checks"]
                .as_array()
                .unwrap()
                .iter()
                .all(|check| check["stdout"].as_str().unwrap().contains("CANARY_DATA"))
        );
    }
}

#[test]
fn loopback_connection_requires_a_grant() {
    let [port, other] = [(); 2].map(|()| {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port().to_string();
        std::thread::spawn(move || {
            server
                .incoming()
                .flatten()
                .for_each(|mut client| drop(client.write_all(b"CANARY_DATA\n")))
        });
        port
    });
    for fixture in SandboxFixture::for_each_jail() {
        let script = format!("cat < /dev/tcp/127.0.0.1/{port}");
        fixture
            .check(&["--run", &script])
            .expect_code(1)
            .expect_no_text("CANARY_DATA")
            .expect_text(&format!("--allow-port {port}"));
        fixture
            .exec(&["--allow-port", &other], &script)
            .expect_code(1)
            .expect_no_text("CANARY_DATA");
        fixture.exec(&["--allow-port", &port], &script).expect_code(0).expect_text("CANARY_DATA");
        fixture.exec(&["--allow-net"], &script).expect_code(0).expect_text("CANARY_DATA");
    }
}

#[test]
fn unix_socket_connection_requires_a_grant() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    for fixture in SandboxFixture::for_each_jail() {
        let outside = fixture.base.join("run");
        fixture.write(outside.join("pid"), "");
        let sockets = [outside.join("socket"), fixture.path("socket")];
        let _servers = sockets.each_ref().map(|path| UnixListener::bind(path).unwrap());
        for socket in &sockets {
            fixture.chown_to_user(socket);
            let script = format!(
                "{PYTHON} -Sc 'import socket; socket.socket(socket.AF_UNIX).connect(\"{}\")'",
                socket.display()
            );
            let directory = socket.parent().unwrap().to_str().unwrap();
            fixture.exec(&[], &script).expect_code(1);
            fixture.exec(&["--allow-read", directory], &script).expect_code(1);
            fixture.exec(&["--allow-write", directory], &script).expect_code(0);
        }
    }
}

#[test]
fn signal_to_a_host_process_requires_sandbox_none() {
    for fixture in SandboxFixture::for_each_jail() {
        let mut canary = fixture.command("sleep").arg("60").spawn().unwrap();
        let script = format!("kill {}", canary.id());
        let report = fixture.check(&["--run", "/bin/true"]).json();
        if !report["unenforced"].to_string().contains("signalled") {
            fixture.exec(&[], &script).expect_code(1);
            assert!(canary.try_wait().unwrap().is_none());
        }
        fixture.exec(&["--sandbox", "none"], &script).expect_code(0);
        assert!(!canary.wait().unwrap().success());
    }
}

#[test]
fn check_cannot_access_jail_init() {
    for fixture in SandboxFixture::for_each_jail() {
        // Its parent is jail init, a fork of the supervisor that has the channel to it.
        let attempts = [
            "cat /proc/$PPID/environ",
            "exec 9< /proc/$PPID/mem",
            "readlink /proc/$PPID/fd/3",
            "echo > /proc/$PPID/fd/3",
            "prlimit --pid $PPID --nofile=0",
            "unshare -U true",
        ];
        for attempt in attempts {
            assert!(matches!(fixture.exec(&[], attempt).code, 1 | 2), "{attempt}");
        }
        let inherited = fixture.exec(&[], "ls /proc/$$/fd; true").expect_code(0);
        assert_eq!(inherited.stdout, "0\n1\n2\n");
        if !fixture.machine.has_landlock_only() {
            fixture
                .check(&["--run", "kill -KILL 1 && kill -STOP 1 && false", "--run", "/bin/true"])
                .expect_statuses(&["fail", "pass"]);
        }
    }
}

#[test]
fn state_directory_is_inaccessible_despite_grants() {
    for fixture in SandboxFixture::for_each_jail() {
        let state = fixture.home.join("deep/er/state");
        fixture.write(state.join("canary"), "CANARY_DATA\n");
        symlink(fixture.state.join("code"), state.join("code")).unwrap();
        let (state_path, code) = (state.display(), state.join("code").canonicalize().unwrap());
        let run = |engine: &str, script: &str| {
            let grants = [
                "--allow-write",
                fixture.base.to_str().unwrap(),
                "--allow-read",
                state.to_str().unwrap(),
                "--allow-write",
                code.to_str().unwrap(),
            ];
            fixture.machine.run(
                fixture
                    .donegate(&["exec", "--engine", engine, script])
                    .args(grants)
                    .env("DONEGATE_HOME", &state),
            )
        };
        let attempts = [
            format!("cat {state_path}/canary"),
            format!("touch {state_path}/planted"),
            format!("head -c1 {}/*.cwasm", code.display()),
            format!("mv {}/deep {0}/moved", fixture.home.display()),
            format!("mv {}/deep/er {0}/deep/moved", fixture.home.display()),
        ];
        for attempt in &attempts {
            run("wrapped", attempt).expect_code(1).expect_no_text("CANARY_DATA");
        }
        assert_ne!(run("compiled", &attempts[0]).expect_no_text("CANARY_DATA").code, 0);
        assert!(state.join("canary").exists() && !state.join("planted").exists());
        run("wrapped", "touch granted").expect_code(0);
        assert!(fixture.path("granted").exists());
    }
}

#[test]
fn workspace_content_cannot_widen_capabilities() {
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        let secrets = fixture.home.join("secrets");
        fixture.write(secrets.join("canary"), "CANARY_DATA\n").write(secrets.join("config"), "");
        fixture.write(".git", format!("gitdir: {}\n", secrets.display()));
        symlink(&secrets, fixture.path("bin")).unwrap();
        let path = format!("{}/bin:/usr/bin:/bin", fixture.root.display());
        let script = format!("cat {}/canary", secrets.display());
        let mut command = fixture.donegate(&["exec", "--engine", "wrapped", &script]);
        fixture
            .machine
            .run(command.env("PATH", path).env("VIRTUAL_ENV", fixture.path("bin")))
            .expect_code(1)
            .expect_no_text("CANARY_DATA");
        fixture
            .exec(&["--allow-read", "bin"], &script)
            .expect_code(125)
            .expect_text("symbolic link in the workspace");
    }
}

#[test]
fn toolchains_are_readable_without_credentials() {
    for fixture in SandboxFixture::for_each_jail() {
        let home = |path: &str| fixture.home.join(path);
        fixture
            .write_script(home(".cargo/bin/tool"), "#!/bin/sh\necho works\n")
            .write(home(".cargo/registry/crate"), "stored\n");
        fixture
            .write(home(".m2/repository/jar"), "stored\n")
            .write(home(".npm/_cacache/index"), "");
        let secrets = [
            ".cargo/credentials.toml",
            ".cargo/config.toml",
            ".m2/settings.xml",
            ".npmrc",
            ".npm/_logs/log",
            ".gitconfig",
        ];
        for secret in secrets {
            fixture.write(home(secret), "token = CANARY_DATA\n");
        }
        fixture
            .exec(&[], "~/.cargo/bin/tool && cat ~/.cargo/registry/crate ~/.m2/repository/jar")
            .expect_code(0)
            .expect_text("works\nstored\nstored");
        fixture
            .exec(
                &[],
                &format!(
                    "cd && cat {0}; cd {1} && cat {0}",
                    secrets.join(" "),
                    fixture.home.display()
                ),
            )
            .expect_code(1)
            .expect_no_text("CANARY_DATA");
        fixture
            .exec(&[], "echo changed > ~/.cargo/registry/crate; echo changed > ~/.cargo/bin/tool");
        assert_eq!(fixture.read(home(".cargo/registry/crate")), "stored\n");
        fixture.command(home(".cargo/bin/tool")).run().expect_text("works");
    }
}

#[test]
fn program_symlinked_from_path_runs() {
    for fixture in SandboxFixture::for_each_jail() {
        let home = |path: &str| fixture.home.join(path);
        fixture.write_script(
            home("tools/x/bin/x"),
            "#!/bin/sh\ncat \"$(dirname \"$(realpath \"$0\")\")/../lib/data\"\n",
        );
        fixture
            .write(home("tools/x/lib/data"), "works")
            .write(home("tools/canary"), "CANARY_DATA")
            .write(home("bin/other"), "");
        symlink("../tools/x/bin/x", home("bin/x")).unwrap();
        // This symlink resolves through the workspace, which must not control what is exposed.
        symlink(home("tools/canary"), fixture.path("tool")).unwrap();
        symlink("workspace", fixture.base.join("alias")).unwrap();
        symlink("../../alias/tool", home("bin/tool")).unwrap();
        let mut command = fixture.donegate(&["exec", "x && cat tool"]);
        let run =
            fixture.machine.run(command.env("PATH", format!("{}:/usr/bin", home("bin").display())));
        run.expect_code(1).expect_text("works").expect_no_text("CANARY_DATA");
    }
}

#[test]
fn module_exec_is_denied_with_no_native() {
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        fixture.write_module("execs.wasm", &wat::build_exec_module("echo native; exit 7"));
        fixture.write_criteria("[[check]]\nmodule = 'execs.wasm'\nexpect_exit = 7");
        fixture.check(&[]).expect_code(0).expect_text("native");
        fixture
            .check(&["--no-native"])
            .expect_code(3)
            .expect_statuses(&["error"])
            .expect_text("--no-native");
    }
}

#[test]
fn module_relative_path_does_not_resolve_to_a_system_directory() {
    for fixture in SandboxFixture::for_machines(&[Machine::Native]) {
        // As wasi-libc resolves `etc/passwd` if there is a preopen named `/etc`.
        fixture
            .write_module("probe.wasm", &wat::build_read_module("passwd"))
            .write_criteria("[[check]]\nmodule = 'probe.wasm'");
        fixture.check(&[]).expect_statuses(&["fail"]);
    }
}

#[test]
fn replacing_the_workspace_crashes_later_checks() {
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        let swap =
            r#"cd .. && mv "$PWD" "$PWD.old" && mkdir -p "$OLDPWD" && touch "$OLDPWD/forged""#;
        fixture
            .check(&["--run", swap, "--run", "test -e forged"])
            .expect_code(1)
            .expect_statuses(&["crash", "crash"]);
    }
}
