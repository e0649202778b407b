//! The scratch layer behaves as the workspace would.

use std::os::unix::fs::lchown;

use super::{Machine, PYTHON, SandboxFixture, wat};
use crate::support::{Project, RunExt, has_tools, ignore_test};

#[test]
fn writes_are_visible_to_later_checks_on_every_route() {
    for fixture in SandboxFixture::for_each_jail() {
        fixture
            .write(".gitignore", "old\n")
            .write("old/file", "")
            .write_module("writes.wasm", &wat::build_write_module("by-module"))
            .write_module("reads.wasm", &wat::build_read_module("dist/index.js"));
        fixture.write_criteria(
            "[[check]]\nrun = 'test ! -e dist'\n\
             [[check]]\nrun = 'mkdir dist && echo built > dist/index.js && rm -r old'\n\
             [[check]]\nrun = 'grep -q built dist/index.js && test ! -e old'\n\
             [[check]]\nmodule = 'reads.wasm'\n\
             [[check]]\nmodule = 'writes.wasm'\n\
             [[check]]\nrun = 'grep -q started by-module'\n\
             [[check]]\nrun = '/bin/grep -q started by-module'",
        );
        let report = fixture.check(&[]).expect_statuses(&["pass"; 7]).json();
        assert_eq!(
            [&report["checks"][2]["engine"], &report["checks"][5]["engine"]],
            ["compiled"; 2]
        );
        assert!(!fixture.path("dist").exists() && fixture.path("old/file").exists());
    }
}

#[test]
fn directory_rename_succeeds_as_in_a_shell() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    for fixture in SandboxFixture::for_each_jail() {
        fixture.write(".gitignore", "deps\n").write("deps/file", "");
        let rename = format!("{PYTHON} -Sc 'import os; os.rename(\"deps\", \"moved\")'");
        fixture
            .check(&["--run", &rename, "--run", "test -f moved/file"])
            .expect_statuses(&["pass"; 2]);
        assert!(fixture.path("deps/file").exists());
        if !fixture.machine.has_landlock_only() {
            // A check that can have side effects is not retried.
            fixture
                .check(&["--run", &rename, "--allow-port", "9"])
                .expect_code(1)
                .expect_text("--scratch copy");
            fixture
                .exec(&["--scratch", "copy"], &format!("{rename} && pwd"))
                .expect_code(0)
                .expect_text(fixture.root.to_str().unwrap());
        }
    }
}

#[test]
fn workspace_owned_by_another_user_is_writable() {
    if !rustix::process::geteuid().is_root() {
        return ignore_test("only root can give files away");
    }
    for fixture in SandboxFixture::for_each_jail() {
        fixture.write(".gitignore", "log\n").write("src/log", "");
        fixture.sh("chmod -R a+rwX .").expect_code(0);
        for path in ["", "src", "src/log"] {
            lchown(fixture.path(path), Some(4321), Some(4321)).unwrap();
        }
        fixture.check(&["--run", "echo more >> src/log && touch src/new"]).expect_code(0);
        assert_eq!(fixture.read("src/log"), "");
    }
}

#[test]
fn workspace_path_with_special_characters_is_usable() {
    for fixture in SandboxFixture::for_each_jail() {
        let directory = fixture.base.join(r#"a b:c,d\e"f=é"#);
        fixture.write(directory.join(".gitignore"), "file\n").write(directory.join("file"), "text");
        let run = fixture.check(&[
            "-C",
            directory.to_str().unwrap(),
            "--run",
            "mv file moved",
            "--run",
            "grep -q text moved",
        ]);
        run.expect_statuses(&["pass"; 2]);
    }
}

#[test]
fn mount_under_the_workspace_is_visible() {
    let project = Project::new();
    if project.sh("unshare -rm true").code != 0 {
        return ignore_test("no mount namespace to mount in");
    }
    project.write(".gitignore", "data\n");
    let script = "mkdir data && mount -t tmpfs data data && echo real > data/file \
        && $DONEGATE check --run 'echo more >> data/file' --run 'grep -c . data/file | grep -x 2' && cat data/file";
    project
        .command("unshare")
        .args(["-rm", "bash", "-c", script])
        .env("DONEGATE", project.binary())
        .run()
        .expect_code(0)
        .expect_no_text("more\n");
}

#[test]
fn git_runs_in_a_worktree_submodule_and_subdirectory() {
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        fixture.write("sub/file", "").commit();
        let setup_command = "git worktree add -q ../linked && git clone -q . ../library \
            && git -c protocol.file.allow=always submodule add -q ../library module && git commit -qm module";
        fixture.sh(setup_command).expect_code(0);
        let commit = "touch new && git add new && git -c user.name=t -c user.email=t@example.invalid commit -qm inside";
        for directory in ["../linked", "module", "sub"] {
            fixture
                .exec(&["-C", directory], "git status --short && git log --format=%s")
                .expect_code(0)
                .expect_text("work");
            // Without mounts, a repository outside the workspace is read-only.
            if directory == "sub" || !fixture.machine.has_landlock_only() {
                fixture.exec(&["-C", directory], commit).expect_code(0);
            }
            fixture
                .sh(&format!("git -C {directory} log --all --format=%s"))
                .expect_no_text("inside");
        }
    }
}

#[test]
fn scratch_directory_is_disk_backed_and_always_removed() {
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        fixture.write("policy.toml", "limits.memory = '32MiB'");
        let script = "head -c 100M /dev/zero > built && sleep 0.2 && mkdir -p locked/in && chmod 0 locked/in locked \
            && for n in {1..60}; do mkdir -p {1..1}/2/3/4/5/6/7/8/9/a-long-name-to-pass-the-limit-of-a-path-soon-enough && cd 1/2/3/4/5/6/7/8/9/a* || exit; done";
        fixture.exec(&["--policy", "policy.toml"], script).expect_code(0);
        assert_eq!(fixture.state.join("scratch").read_dir().unwrap().count(), 0);
    }
}
