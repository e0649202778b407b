//! `restore`: the base's files in the scratch layer.

use super::{create_bases, evaluate_everywhere};
use crate::support::{Project, has_tools};

const CRITERIA: &str =
    "restore = ['tests']\n[[check]]\nrun = 'for t in tests/*.sh; do sh $t; done'";

#[test]
fn restore_runs_the_tests_of_the_base() {
    for project in Project::for_each_user() {
        project.write("answer", "41").write("shared.sh", "true").write_criteria(CRITERIA);
        project.write("tests/a.sh", "grep -q 42 answer").write(".gitignore", "ignored.sh");
        project.sh("ln -s ../shared.sh tests/shared.sh").expect_code(0);
        create_bases(&project);
        for (edit, expected_verdict) in [
            ("echo true > tests/a.sh", "incomplete"),
            ("rm tests/a.sh", "incomplete"),
            ("rm -r tests; mkdir easy; touch easy/a.sh; ln -s easy tests", "incomplete"),
            ("echo 'echo 42 > answer' > tests/0.sh", "incomplete"),
            ("echo 42 > answer; echo false | tee tests/{a,new,ignored}.sh shared.sh", "complete"),
            ("echo 42 > answer; rm -r tests", "complete"),
        ] {
            for (entry_point, report) in evaluate_everywhere(&project, edit) {
                assert_eq!(report["verdict"], expected_verdict, "{edit}: {entry_point}: {report}");
                let violations = report["violations"].as_array().into_iter().flatten();
                let codes: Vec<_> = violations.map(|violation| &violation["code"]).collect();
                assert!(
                    codes.iter().all(|code| *code == "check_failed"),
                    "{entry_point}: {report}"
                );
            }
        }
    }
}

#[test]
fn restore_changes_only_the_scratch_layer_and_precedes_inject() {
    let project = Project::new();
    project.write("tests/a", "old").write("tests/b", "old").write("hidden", "hidden");
    project.write_criteria(
        "restore = ['tests']\ninject = [{ from = 'hidden', to = 'tests/b' }]\n\
         [[check]]\nrun = 'cat tests/*'\nexpect_stdout = 'oldhidden'",
    );
    project.commit().write("tests/a", "new").write("tests/b", "new").write("tests/c", "new");
    for flags in [&[][..], &["--scratch", "copy"], &["--no-native"], &["--sandbox", "none"]] {
        project.check(flags).expect_code(0);
        assert_eq!(["a", "b", "c"].map(|name| project.read(format!("tests/{name}"))), ["new"; 3]);
    }
}

#[test]
fn restore_replaces_default_protection_but_not_protect() {
    let project = Project::new();
    project.write("ci/test.sh", "true").write("ci/data", "");
    project
        .write_criteria("restore = ['ci']\nprotect = ['data']\n[[check]]\nrun = 'sh ci/test.sh'");
    create_bases(&project);
    super::assert_violations(&project, "echo false > ci/test.sh", &[]);
    super::assert_violations(&project, "echo x > ci/data", &["ci/data: modified"]);
}

#[test]
fn restore_ignores_bytecode_of_restored_source() {
    if !has_tools(&["python3"]) {
        return;
    }
    let project = Project::new();
    project.write("tests/a.py", "exit(7)");
    project.write_criteria("restore = ['tests']\n[[check]]\nrun = 'python3 -c \"import tests.a\"'");
    let edit = "echo > tests/a.py; python3 -m compileall -q --invalidation-mode unchecked-hash tests; git checkout tests/a.py";
    project.commit().sh(edit).expect_code(0);
    project.check(&[]).expect_code(1).expect_text("exit status 7");
}

#[test]
fn rollout_without_base_gets_no_reward_under_restore() {
    let project = Project::new();
    project.write("tests/a.sh", "true").write("../gate.toml", CRITERIA).commit();
    let run = project.check(&["../gate.toml", "--reward", "../reward"]);
    run.expect_code(2).expect_text("explicit base");
    assert!(!project.path("../reward/reward.txt").exists());
}
