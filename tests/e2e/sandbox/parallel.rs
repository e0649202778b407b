//! `depends_on`, `--jobs`, `--only` and `retries`.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Machine, SandboxFixture, create_unique_sleep_command, find_processes, wat};
use crate::support::{Project, Run, RunExt, has_tools, wait_until};

fn create_check(id: &str, depends_on: &[&str], run: &str) -> Value {
    json!({"id": id, "depends_on": depends_on, "run": run, "timeout": "60s"})
}

fn write_checks(project: &Project, checks: &[Value]) {
    project.write("donegate.json", json!({"check": checks}).to_string());
}

fn list_field(run: &Run, name: &str) -> Vec<Value> {
    let report = run.json();
    report["checks"].as_array().unwrap().iter().map(|check| check[name].clone()).collect()
}

/// Creates a real directory that every check can write with `--allow-write`, and returns its path.
fn create_shared_directory(project: &Project) -> String {
    project.write("../shared/.keep", "");
    project.base.join("shared").display().to_string()
}

fn list_jails() -> impl Iterator<Item = SandboxFixture> {
    SandboxFixture::for_machines(&[Machine::Native, Machine::Docker])
}

#[test]
fn independent_checks_overlap_in_separate_layers_and_report_in_written_order() {
    for fixture in list_jails() {
        let shared = create_shared_directory(&fixture);
        let create_peer = |own: &str, other: &str| {
            let run = format!(
                "touch {own} ~/{own} {shared}/{own}
                until test -e {shared}/{other}; do sleep 0.01; done
                test ! -e {other}; test ! -e ~/{other}; echo {own}"
            );
            create_check(own, &[], &run)
        };
        let mut first = create_peer("first", "last");
        first["run"] = first["run"].as_str().unwrap().replace("/last;", "/third;").into();
        let third = create_check("third", &["last"], &format!("touch {shared}/third; echo third"));
        write_checks(&fixture, &[first, third, create_peer("last", "first")]);
        let run = fixture.check(&["--jobs", "2", "--allow-write", &shared]).expect_code(0);
        assert_eq!(list_field(&run, "stdout"), ["first\n", "third\n", "last\n"]);
    }
}

#[test]
fn jobs_bounds_the_number_of_running_checks() {
    let project = Project::new();
    let shared = create_shared_directory(&project);
    let run = format!("cd {shared}; lock=$(mktemp -p .); sleep 0.1; ls; rm $lock");
    write_checks(&project, &["a", "b", "c", "d", "e"].map(|id| create_check(id, &[], &run)));
    for jobs in [1, 2] {
        let run = project.check(&["--jobs", &jobs.to_string(), "--allow-write", &shared]);
        let outputs = list_field(&run.expect_code(0), "stdout");
        assert!(outputs.iter().all(|it| it.as_str().unwrap().lines().count() <= jobs));
    }
    project.check(&["--jobs", "0"]).expect_code(2);
}

#[test]
fn diamond_merges_every_kind_of_write_from_both_branches() {
    let modes = list_jails().map(|fixture| (fixture, "overlay"));
    let copies = SandboxFixture::for_machines(&[Machine::Native]).map(|fixture| (fixture, "copy"));
    for (fixture, mode) in modes.chain(copies) {
        fixture.write(".gitignore", "/out\n/old\n").write("old/stale", "").write("out/gone", "");
        let base = r#"echo base | tee out/left out/right out/removed out/replaced
            printf '#!/bin/sh\necho %s' "$PWD" > out/tool; chmod +x out/tool; touch -d @5000 out/tool
            ln -s "$PWD/out/left" out/link; echo home > ~/file; echo temporary > "${TMPDIR:-/tmp}/file"
            mkdir out/locked; touch out/locked/first out/secret; chmod 555 out/locked; chmod 0 out/secret"#;
        let left = "echo left > out/left; grep -qx base out/right";
        let right = r#"grep -qx base out/left; echo right > out/right; rm out/removed out/gone out/replaced
            mkdir out/replaced; rm -r old; mkdir old; touch old/new; rm ~/file
            chmod u+w out/locked; touch out/locked/second; chmod u-w out/locked
            test "$(out/tool)" = "$PWD"; test "$(stat -c %Y out/tool)" = 5000
            grep -qx temporary "${TMPDIR:-/tmp}/file"; test "$(readlink out/link)" = "$PWD/out/left""#;
        let join = "cat out/link out/right; ls old out out/locked; stat -c %a out/locked out/secret
            test -d out/replaced; test ! -e ~/file";
        write_checks(
            &fixture,
            &[
                create_check("base", &[], base),
                create_check("left", &["base"], left),
                create_check("right", &["base"], right),
                create_check("join", &["right", "left"], join),
                create_check("alone", &[], "ls old out"),
            ],
        );
        fixture.commit();
        let run = fixture.check(&["--scratch", mode]).expect_code(0);
        let outputs = list_field(&run, "stdout");
        let words: Vec<_> = outputs[3].as_str().unwrap().split_whitespace().collect();
        assert_eq!(
            words.join(" "),
            "left right old: new out: left link locked replaced right secret tool \
             out/locked: first second 555 0"
        );
        assert_eq!(outputs[4], "old:\nstale\n\nout:\ngone\n");
        assert!(!fixture.path("out/left").exists() && fixture.path("old/stale").exists());
    }
}

#[test]
fn check_without_depends_on_sees_every_earlier_check_and_the_later_write_wins() {
    for fixture in list_jails() {
        write_checks(
            &fixture,
            &[
                create_check("slow", &[], "sleep 0.1; echo slow | tee slow both"),
                create_check("fast", &[], "echo fast | tee fast both"),
                json!({"run": "cat slow fast both"}),
            ],
        );
        let run = fixture.check(&[]).expect_code(0);
        assert_eq!(list_field(&run, "stdout")[2], "slow\nfast\nfast\n");
    }
}

#[test]
fn compiled_checks_and_modules_see_only_their_dependencies() {
    for fixture in list_jails() {
        fixture.write_module("write.wasm", &wat::build_write_module("product"));
        write_checks(
            &fixture,
            &[
                json!({"id": "write", "depends_on": [], "module": "write.wasm"}),
                create_check("inherits", &["write"], "grep -q started product"),
                create_check("imports", &["write"], "grep -q started product"),
                create_check("unrelated", &[], "test ! -e product"),
            ],
        );
        let run = fixture.check(&[]).expect_code(0);
        assert_eq!(list_field(&run, "engine"), ["module", "compiled", "compiled", "compiled"]);
    }
}

#[test]
fn scratch_change_fails_its_own_check_in_any_layer_and_no_dependent() {
    for fixture in list_jails() {
        fixture.write("source", "broken\n");
        let mut checks = [
            create_check("first", &[], "touch product"),
            create_check("repair", &[], "echo fixed > source"),
            create_check("join", &["first", "repair"], "env grep -q fixed source"),
            create_check("again", &["first", "repair"], "echo other > source"),
        ];
        write_checks(&fixture, &checks);
        fixture.commit();
        fixture.check(&[]).expect_statuses(&["pass", "fail", "pass", "fail"]);

        checks[1]["required"] = false.into();
        write_checks(&fixture, &checks[..3]);
        fixture.check(&[]).expect_code(1).expect_text("scratch_changed");
        write_checks(&fixture, &checks[..2]);
        fixture.check(&[]).expect_code(0);
    }
}

#[test]
fn each_independent_check_has_a_cache_that_its_dependents_see() {
    if !has_tools(&["make"]) {
        return;
    }
    let project = Project::new();
    project.write(".gitignore", "/out\n").write("source", "good\n");
    project.write("Makefile", "out/%: source\n\tmkdir -p out && cp source $@ && echo BUILDING\n");
    let mut checks = [
        create_check("a", &[], "make -s out/a"),
        create_check("b", &[], "make -s out/b"),
        create_check("join", &["a", "b"], "grep -q good out/a && grep -q good out/b"),
    ];
    checks.iter_mut().for_each(|check| check["reuse"] = false.into());
    project.write("donegate.json", json!({"cache": ["out"], "check": checks}).to_string()).commit();
    project.check(&[]).expect_code(0).expect_text("BUILDING");
    project.check(&[]).expect_code(0).expect_no_text("BUILDING");
    project.sh("echo evil > source && touch -d 2001-01-01 source").expect_code(0);
    project.check(&[]).expect_statuses(&["pass", "pass", "fail"]);
}

#[test]
fn writes_over_the_disk_limit_fail_the_check_that_imports_them() {
    let project = Project::new();
    project.write("policy.toml", "limits.disk = '64MiB'");
    write_checks(
        &project,
        &[
            create_check("first", &[], "env true"),
            create_check("sparse", &[], "truncate -s 40M one two"),
            json!({"run": "test -e one"}),
            json!({"run": "test -e two"}),
        ],
    );
    project
        .check(&["--policy", "policy.toml"])
        .expect_statuses(&["pass", "pass", "crash", "crash"])
        .expect_text("cannot copy the writes of sparse");
}

#[test]
fn writes_below_an_overlong_path_are_a_failure_and_not_an_error() {
    let project = Project::new();
    let nest = "cd /tmp; for _ in {1..21}; do mkdir $NAME; cd $NAME; done";
    let deep = json!({"depends_on": [], "run": nest, "env": {"NAME": "n".repeat(200)}});
    let last = json!({"run": "test -e donegate.json"});
    write_checks(&project, &[create_check("first", &[], "env true"), deep, last]);
    project.check(&[]).expect_code(1).expect_statuses(&["pass", "pass", "fail"]);
}

#[test]
fn join_of_more_checks_than_descriptors_sees_every_write() {
    let project = Project::new();
    let writers = (0..100).map(|id| create_check(&id.to_string(), &[], &format!("touch {id}.out")));
    let join = json!({"run": "ls *.out | wc -l", "expect_stdout": "100"});
    write_checks(&project, &writers.chain([join]).collect::<Vec<_>>());
    project.sh(r#"ulimit -n 90; "$DONEGATE" check --jobs 2 --fresh"#).expect_code(0);
}

#[test]
fn unknown_dependency_and_cycle_are_located_errors() {
    let project = Project::new();
    for (first, second, message) in [
        ("depends_on = ['tset']", "", "donegate.toml:4:15: "),
        ("depends_on = ['tset']", "", "did you mean `test`?"),
        ("depends_on = ['build']", "", "dependency cycle build -> build"),
        ("depends_on = ['test']", "depends_on = ['build']", "cycle build -> test -> build"),
        ("depends_on = ['test']", "", "`test` has no `depends_on`"),
        ("retries = 101", "", "exceeds the limit of 100"),
    ] {
        project.write_criteria(&format!(
            "[[check]]\nid = 'build'\nrun = 'make'\n{first}\n[[check]]\nid = 'test'\nrun = 'make test'\n{second}"
        ));
        project.run(&["check"]).expect_code(2).expect_text("donegate.toml:4:").expect_text(message);
    }
}

#[test]
fn include_prefixes_dependencies_and_a_skipped_check_passes_its_own_on() {
    let project = Project::new();
    let checks = [
        create_check("build", &[], "touch built"),
        create_check("lint", &["build"], "touch linted"),
        create_check("test", &["lint"], "test -e built"),
    ];
    project.write("../source/donegate.json", json!({"check": checks}).to_string());
    project.run(&["bundle", "pack", "../source/donegate.json", "-o", "team.gate"]).expect_code(0);
    let criteria = json!({
        "include": [{"ref": "team.gate"}, {"ref": "team.gate", "prefix": "b", "skip": {"lint": "slow"}}],
        "check": [create_check("build", &["b/test"], "test -e built && test ! -e linted")],
    });
    project.write("donegate.json", criteria.to_string());
    project.check(&[]).expect_code(0);
    let run = project.check(&["--only", "build"]).expect_code(0);
    assert_eq!(list_field(&run, "id"), ["b/build", "b/test", "build"]);
}

#[test]
fn only_runs_dependencies_and_gives_a_partial_report_with_no_proof() {
    let project = Project::new();
    write_checks(
        &project,
        &[
            create_check("test", &["build"], "test -e built"),
            create_check("build", &[], "touch built"),
            create_check("lint", &[], "test -e missing"),
            json!({"id": "last", "run": "test -e built"}),
        ],
    );
    let run = project.check(&["--only", "test"]).expect_code(0);
    assert_eq!(list_field(&run, "id"), ["test", "build"]);
    assert_eq!(run.json()["partial"], true);
    assert_eq!(project.check(&[]).expect_code(1).json()["partial"], Value::Null);
    project.check(&["--only", "build", "--only", "lint"]).expect_statuses(&["pass", "fail"]);
    project.check(&["--only", "last"]).expect_statuses(&["pass", "pass", "fail", "pass"]);
    project.run(&["check", "--only", "test"]).expect_text("partial, complete: 2 of 2");
    project.check(&["--only", "tset"]).expect_code(2).expect_text("did you mean `test`?");
    for flag in ["--receipt", "--reward"] {
        project.check(&["--only", "test", flag, "../proof"]).expect_code(2);
        assert!(!project.base.join("proof").exists());
    }
}

#[test]
fn retry_starts_from_the_same_layer_and_a_late_pass_is_flaky() {
    for fixture in list_jails() {
        let shared = create_shared_directory(&fixture);
        let attempt = format!(
            "echo attempt | tee -a log ~/log >> {shared}/count; cat log ~/log; test $(wc -l < {shared}/count) = 3"
        );
        let create_checks = |retries: u32| {
            [
                json!({"run": "echo setup | tee log ~/log", "retries": 1}),
                json!({"run": attempt, "retries": retries}),
                json!({"run": "cat log"}),
            ]
        };
        write_checks(&fixture, &create_checks(5));
        let run = fixture.check(&["--allow-write", &shared]).expect_code(0);
        let run = run.expect_text("it passed on attempt 3");
        assert_eq!(list_field(&run, "flaky"), [Value::Null, true.into(), Value::Null]);
        let expected = "setup\nattempt\n";
        assert_eq!(list_field(&run, "stdout")[1..], [expected.repeat(2), expected.into()]);

        write_checks(&fixture, &create_checks(1));
        let run = fixture.check(&["--allow-write", &shared]).expect_code(1);
        assert_eq!(list_field(&run, "flaky")[1], Value::Null);
        assert_eq!(fixture.read("../shared/count").lines().count(), 5);
    }
}

#[test]
fn deadline_and_interrupt_end_every_running_check_and_skip_the_rest() {
    let project = Project::new();
    let (shared, sleep) = (create_shared_directory(&project), create_unique_sleep_command());
    let create_sleeper = |id: &str| {
        let mut check = create_check(id, &[], &format!("echo {id}; touch {shared}/{id}; {sleep}"));
        check["retries"] = 3.into();
        check
    };
    let queued = create_check("queued", &[], "test -e donegate.json");
    let last = json!({"run": "test -e donegate.json"});
    write_checks(&project, &[create_sleeper("a"), create_sleeper("b"), queued, last]);
    let args = ["--jobs", "2", "--allow-write", &shared];

    let mut command = project.donegate(&["check", "--json"]);
    let child = command.args(args).stdout(Stdio::piped()).spawn().unwrap();
    let has_started = |id| project.base.join("shared").join(id).exists();
    wait_until("both checks run", || has_started("a") && has_started("b"));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let run = Run::from(child.wait_with_output().unwrap())
        .expect_code(130)
        .expect_statuses(&["error", "error", "skipped", "skipped"]);
    assert_eq!(list_field(&run, "stdout")[..2], ["a\n", "b\n"]);

    let run = project.check(&[&args[..], &["--deadline", "1s"]].concat());
    run.expect_statuses(&["timeout", "timeout", "skipped", "skipped"]);
    assert_eq!(find_processes(&sleep), [""; 0]);
}

#[test]
fn fail_fast_skips_checks_that_have_not_started() {
    let project = Project::new();
    let checks = [
        create_check("fails", &[], "test -e missing"),
        create_check("next", &[], "touch next"),
        create_check("join", &["fails", "next"], "test -e next"),
    ];
    write_checks(&project, &checks);
    project.check(&["--jobs", "1"]).expect_statuses(&["fail", "pass", "pass"]);
    project.check(&["--jobs", "1", "--fail-fast"]).expect_statuses(&["fail", "skipped", "skipped"]);
    project.check(&["--jobs", "2", "--fail-fast"]).expect_statuses(&["fail", "pass", "skipped"]);
}

#[test]
fn masked_flag_belongs_to_the_check_that_printed_the_secret() {
    let project = Project::new();
    let shared = create_shared_directory(&project);
    project.write(".env", "API_TOKEN=canary-4f8a1c9e77b2\n");
    let wait_for = |name: &str| format!("until test -e {shared}/{name}; do sleep 0.01; done");
    let prints = format!("cat .env; touch {shared}/printed; {}", wait_for("finished"));
    write_checks(
        &project,
        &[
            create_check("prints", &[], &prints),
            create_check("silent", &[], &format!("{}; sleep 0.1; ls .env", wait_for("printed"))),
            create_check("next", &["silent"], &format!("touch {shared}/finished")),
        ],
    );
    let run = project.check(&["--jobs", "2", "--allow-write", &shared]).expect_code(0);
    assert_eq!(list_field(&run, "masked"), [true.into(), Value::Null, Value::Null]);
}

#[test]
fn terminal_has_a_live_line_for_each_running_check() {
    if !has_tools(&["script"]) {
        return;
    }
    let project = Project::new();
    let shared = create_shared_directory(&project);
    let create_waiter = |id: &str| {
        let run = format!("echo {id}-output; until test -e {shared}/seen; do sleep 0.01; done");
        create_check(id, &[], &run)
    };
    write_checks(&project, &[create_waiter("one"), create_waiter("two")]);
    let script = format!(
        r#"TERM=xterm script -qefc '"$DONEGATE" check --jobs 2 --allow-write {shared}' ../screen &
        until grep -qs '1/2] one.*one-output' ../screen && grep -q '2/2] two.*two-output' ../screen
        do kill -0 $! || exit 1; sleep 0.02; done
        touch {shared}/seen; wait $!"#
    );
    project.sh(&script).expect_code(0).expect_text("2 of 2 checks passed");
}

#[test]
fn base_and_canary_runs_include_a_dependency_that_is_written_later() {
    if !has_tools(&["git", super::PYTHON]) {
        return;
    }
    let project = Project::new();
    let tests = "import unittest, calc, generated\nclass Double(unittest.TestCase):\n    \
        def test_five(self): self.assertEqual(calc.double(5), 10)\n";
    project.write(".gitignore", "__pycache__\ngenerated.py\n").write("test_calc.py", tests);
    write_checks(
        &project,
        &[
            create_check("lint", &[], "env test -e calc.py"),
            create_check("test", &["generate"], &format!("{} -m unittest", super::PYTHON)),
            create_check("generate", &[], "touch generated.py"),
        ],
    );
    project.write("calc.py", "def double(n): return n + 2\n").commit();
    let check_change = |source: &str| {
        project.write("calc.py", source);
        project.donegate(&["check", "--json", "--base", "HEAD"]).run()
    };
    let run = check_change("def double(n): return n + 3\n").expect_code(1);
    assert_eq!(list_field(&run, "tests")[1]["preexisting"].as_array().unwrap().len(), 1);
    let run = check_change("def double(n): return n * 2\n").expect_code(0);
    assert_eq!(list_field(&run, "tests")[1]["canary"], "failed");
    let patch = "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\ndouble = abs\n";
    check_change(patch).expect_code(1).expect_text("canary_survived");
}
