//! Which changes make a check run again.

use serde_json::json;

use super::{TIERS, format_check, run_after_clock_tick, run_check, write_checks};
use crate::support::{Project, has_tools, wait_until};

#[test]
fn unchanged_check_is_cached_with_its_original_output_and_tier() {
    for project in Project::for_each_user() {
        for tier in TIERS {
            project.write("data", "good\n");
            write_checks(&project, &["cat data && echo $RANDOM$RANDOM >&2"]);
            let args = ["--sandbox", tier];
            let mut first = run_check(&project, &args).expect_cached(&[false]).json();
            project.write("README.md", tier);
            let second = run_check(&project, &args).expect_code(0).json();
            first["checks"][0]["cached"] = true.into();
            first["checks"][0].as_object_mut().unwrap().shift_remove("rerun_reason");
            assert_eq!(second["checks"], first["checks"]);
            assert_eq!(second["sandbox"], tier);
            assert_eq!(second["unenforced"], first["unenforced"]);
        }
    }
}

#[test]
fn changed_input_reruns_the_check_and_is_named() {
    let cases = [
        ("grep -q good data", "cp -p data ../old; echo evil > data; touch -r ../old data", "data"),
        ("test -s data", ": > data", "data"),
        ("test -x tool", "chmod -x tool", "tool"),
        ("./tool", "sed -i s/true/false/ tool", "tool"),
        ("test ! -e absent", "touch absent", "absent"),
        ("test \"$(ls cases)\" = one", "touch cases/two", "cases"),
        ("test cases -ot data", "touch cases/two; touch -d 2001-01-01 data", "cases"),
        ("grep -q good link", "ln -sf tool link", "link"),
        ("grep -q good link", "echo evil > data", "data"),
        ("cat cases/one", "mv cases moved", "cases"),
        ("test $(stat -c %Y link) -gt 1", "touch -h -d @1 link", "link"),
        ("(cd cases && cat ../data)", "rm data", "data"),
    ];
    for (index, (script, edit, name)) in cases.into_iter().enumerate() {
        let project = if index % 3 == 0 { Project::unprivileged() } else { Project::new() };
        project.write("cases/one", "").write_script("tool", "#!/bin/sh\ntrue\n");
        project.sh("touch -d 2010-01-01 cases; echo good > data; ln -s data link").expect_code(0);
        write_checks(&project, &[script]);
        let args = ["--sandbox", TIERS[index % 2]];
        run_check(&project, &args).expect_code(0);
        run_check(&project, &args).expect_cached(&[true]);
        project.sh(edit).expect_code(0);
        let run =
            run_after_clock_tick(project.donegate(&["check", "-v"]).args(args)).expect_code(1);
        run.expect_text(&format!("ran again, as {name}"));
    }
}

#[test]
fn changed_environment_command_or_grant_reruns_the_check() {
    let project = Project::new();
    project.write("../shared/data", "");
    write_checks(&project, &["test \"$LEVEL$TZ\" != bad && ! test -e ../shared/data"]);
    let run_with = |name: &str, value: &str, args: &[&str]| {
        run_after_clock_tick(project.donegate(&["check", "--json"]).args(args).env(name, value))
    };
    let level = ["--allow-env", "LEVEL"];
    for (name, base_args, args, value) in [
        ("TZ", &[][..], &[][..], "bad"),
        ("LEVEL", &level, &level, "bad"),
        ("TZ", &[], &["--allow-read", "../shared"], "UTC"),
    ] {
        run_with(name, "UTC", base_args).expect_code(0);
        run_with(name, "UTC", base_args).expect_cached(&[true]);
        run_with(name, value, args).expect_code(1);
    }
    run_check(&project, &[]).expect_code(0);
    run_with("WITHHELD", "anything", &[]).expect_cached(&[true]);
    run_check(&project, &["--timeout", "10ms"]).expect_statuses(&["timeout"]);
}

#[test]
fn changed_injected_file_reruns_the_check() {
    let project = Project::new();
    project.write("../hidden/case", "good\n");
    let inject = "inject = [{ from = 'hidden', to = 'tests/hidden' }]\n";
    let check = format_check("grep -q good tests/hidden/case");
    project.write("../criteria.toml", format!("{inject}{check}"));
    run_check(&project, &["../criteria.toml"]).expect_code(0);
    run_check(&project, &["../criteria.toml"]).expect_cached(&[true]);
    project.write("../hidden/case", "evil\n");
    run_check(&project, &["../criteria.toml"]).expect_code(1);
}

#[test]
fn edit_during_the_run_is_not_covered_by_its_pass() {
    for edit in ["echo evil > data", "rm data"] {
        let project = Project::new();
        project.write("data", "good\n").write("signal", "");
        let script =
            "grep -q good data && touch started && until test -s signal; do sleep 0.01; done";
        write_checks(&project, &[script]);
        std::thread::scope(|scope| {
            let run = scope.spawn(|| run_check(&project, &[]));
            let find_marker = "ls $DONEGATE_HOME/scratch/*/upper/started";
            wait_until("the check has read its input", || project.sh(find_marker).code == 0);
            project.sh(&format!("{edit}; echo go > signal")).expect_code(0);
            run.join().unwrap().expect_code(0);
        });
        run_check(&project, &[]).expect_code(1);
    }
}

#[test]
fn slow_compiled_check_is_cached_until_its_file_changes() {
    let project = Project::new();
    project.write("log", "an ordinary line\n".repeat(2_000_000));
    project.write_criteria("[[check]]\nrun = \"! grep -E '[a-z]+[0-9]+$' log\"");
    run_check(&project, &[]).expect_code(0);
    run_check(&project, &[]).expect_code(0);
    run_check(&project, &[]).expect_cached(&[true]).expect_text("\"compiled\"");
    project.write("log", "error1\n");
    run_check(&project, &[]).expect_code(1);
}

#[test]
fn pytest_result_survives_a_readme_edit_with_its_test_names() {
    if !has_tools(&["pytest"]) {
        return;
    }
    let project = Project::new();
    project.write("README.md", "one").write("test_value.py", "def test_value():\n    pass\n");
    project.write_criteria(
        "[[check]]\nrun = 'pytest -q --junitxml=out.xml'\ntests.report = 'out.xml'\n[[check]]\nrun = 'pytest -q'",
    );
    let first = run_check(&project, &[]).expect_code(0).json();
    project.write("README.md", "two");
    let second = run_check(&project, &[]).expect_cached(&[true, true]).json();
    for index in 0..2 {
        assert_eq!(second["checks"][index]["tests"], first["checks"][index]["tests"]);
        assert_eq!(second["checks"][index]["tests"]["passed"], 1);
    }
    project.write("test_other.py", "def test_other():\n    assert False\n");
    run_check(&project, &[]).expect_statuses(&["fail", "fail"]);
}

#[test]
fn changed_umask_reruns_the_check() {
    let project = Project::new();
    write_checks(&project, &["touch product && test $(stat -c %a product) = 644"]);
    let run_with =
        |umask: &str| project.sh(&format!("sleep 0.02; umask {umask}; $DONEGATE check --json"));
    run_with("022").expect_code(0);
    run_with("022").expect_cached(&[true]);
    run_with("077").expect_code(1);
}

#[test]
fn pass_without_bash_depends_on_the_program_and_on_earlier_path_entries() {
    let project = Project::new();
    let search_path = ["first", "second"].map(|name| project.path(name).display().to_string());
    let env = json!(search_path.join(":"));
    project.write_criteria(&format!("[[check]]\nrun = 'tool'\nenv.PATH = {env}\n"));
    for changed_program in ["second/tool", "first/tool"] {
        project.write_script("second/tool", "#!/bin/sh\nexec /bin/sleep 0.03\n");
        run_check(&project, &[]).expect_code(0);
        run_check(&project, &[]).expect_code(0).expect_cached(&[true]);
        project.write_script(changed_program, "#!/bin/sh\nexit 1\n");
        run_check(&project, &[]).expect_code(1);
    }
}
