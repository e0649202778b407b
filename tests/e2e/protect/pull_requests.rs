//! `--criteria-from-base` and `--allow-change`.

use serde_json::json;

use crate::support::{Project, Run};

const CRITERIA: &str =
    "protect = ['tests']\n[[include]]\nref = './team.gate'\n[[check]]\nrun = 'sh ci/test.sh'";
const TRIVIAL_CRITERIA: &str = "[[check]]\nrun = 'true'";

/// A repository whose base fails two checks until `answer` is 42.
fn create_repository(project: Project) -> Project {
    project.write("answer", "41").write("ci/test.sh", "sh tests/a.sh");
    project.write("tests/a.sh", "grep -q 42 answer").write("../easy.toml", TRIVIAL_CRITERIA);
    project.write("../team.toml", "[[check]]\nrun = 'grep -q 42 answer'");
    project.run(&["bundle", "pack", "../team.toml", "-o", "team.gate"]).expect_code(0);
    project.write("policy.toml", "").write("easy/donegate.toml", TRIVIAL_CRITERIA);
    project.write("app/donegate.toml", "[[check]]\nrun = 'test -e built'");
    project.write_criteria(CRITERIA).commit();
    project
}

/// Commits `edit` on a branch from `main`, and runs the CI recipe with `flags`.
fn check_pull_request(project: &Project, edit: &str, flags: &str) -> Run {
    let commit = format!("git checkout -qf -B pr main\n{edit}\ngit add -A\ngit commit -qm pr");
    project.sh(&format!("set -e\n{commit}")).expect_code(0);
    project.sh(&format!(
        "$DONEGATE check --json --base $(git rev-parse main) --criteria-from-base {flags}"
    ))
}

#[test]
fn pull_request_cannot_weaken_criteria_from_base() {
    for project in Project::for_each_user() {
        let project = create_repository(project);
        for (edit, flags) in [
            ("cp ../easy.toml donegate.toml", ""),
            ("cp ../easy.toml donegate.toml", "donegate.toml"),
            ("cp ../easy.toml donegate.toml", "$PWD/ci/../donegate.toml"),
            ("ln -sf easy/donegate.toml donegate.toml", "donegate.toml"),
            ("rm donegate.toml", ""),
            ("cp ../easy.toml ci/donegate.toml", "-C ci"),
            ("$DONEGATE bundle pack ../easy.toml -o team.gate", "--require ./team.gate"),
            ("echo 'no_native = true' > policy.toml", "--policy policy.toml"),
        ] {
            check_pull_request(&project, edit, flags).expect_code(1).expect_statuses(&["fail"; 2]);
        }
        check_pull_request(&project, "rm -r app; ln -s easy app", "-C app").expect_code(2);
        check_pull_request(&project, "cp ../easy.toml new.toml", "new.toml").expect_code(2);
        check_pull_request(&project, "echo 42 > answer", "").expect_code(0);
    }
}

#[test]
fn pull_request_cannot_commit_installed_packages() {
    let project = create_repository(Project::new());
    project.write("fixtures/node_modules/a.js", "").write(".gitignore", "node_modules");
    project.sh("git add -f fixtures").expect_code(0);
    project.commit().write("node_modules/.bin/jest", "");
    let edit = "echo 42 > answer; touch fixtures/node_modules/b.js; git add -f fixtures";
    check_pull_request(&project, edit, "").expect_code(0);
    let edit = "echo 42 > answer; mkdir -p .venv/bin tests/node_modules/expect
                touch .venv/bin/pytest tests/node_modules/expect/index.js; git add -f tests";
    let report = check_pull_request(&project, edit, "").json();
    let expected = ["protected .venv: added", "protected tests/node_modules: added"];
    assert_eq!(report["owed"], json!(expected));
}

#[test]
fn pull_request_cannot_reencode_protected_file_against_branch() {
    let project = create_repository(Project::new());
    let edit = "echo '*.sh working-tree-encoding=UTF-16LE' > .gitattributes
                git add .gitattributes; git commit -qm pr; rm tests/a.sh; git checkout tests/a.sh
                touch -d '1 hour' .git/index";
    project.sh(&format!("set -e; git checkout -qb pr; {edit}")).expect_code(0);
    let run = project.check(&["--base", "main", "--criteria-from-base"]);
    run.expect_code(1).expect_text("protected tests/a.sh: modified");
}

#[test]
fn changed_criteria_are_reported_and_not_used() {
    let project = create_repository(Project::new());
    let edit = "echo 42 > answer; echo invalid > donegate.toml";
    let report = check_pull_request(&project, edit, "").expect_code(0).json();
    assert_eq!(report["warnings"][0]["code"], "criteria_changed");
    assert_eq!(report["warnings"][0]["subject"], "donegate.toml");
    project
        .check(&["--base", "pr", "--criteria-from-base"])
        .expect_code(2)
        .expect_text("pr:donegate.toml");
}

#[test]
fn module_injection_and_bundle_directory_come_from_base() {
    let project = Project::new();
    project.write_module("m.wasm", r#"(module (func (export "_start")))"#);
    project.write("hidden", "old").write("style.sh", "grep -q old copy");
    project.write_criteria(
        "inject = [{ from = 'hidden', to = 'copy' }]\n[bundle]\nname = 'own'\n\
         [[check]]\nmodule = 'm.wasm'\n[[check]]\nrun = 'sh \"$DONEGATE_BUNDLE/style.sh\"'",
    );
    let edit = "echo false | tee m.wasm hidden style.sh";
    check_pull_request(project.commit(), edit, "").expect_code(0).expect_statuses(&["pass"; 2]);
}

#[test]
fn criteria_from_base_needs_a_base_that_the_change_does_not_control() {
    let project = Project::new();
    project.write("old/donegate.toml", TRIVIAL_CRITERIA).commit().write_criteria(TRIVIAL_CRITERIA);
    for (flags, message) in [
        (&[][..], "--base"),
        (&["--base", "./old"], "is in the workspace"),
        (&["--base", "main"], "base main has no donegate.toml"),
    ] {
        project
            .check(&[flags, &["--criteria-from-base"]].concat())
            .expect_code(2)
            .expect_text(message);
    }
}

#[test]
fn allow_change_accepts_only_the_named_paths() {
    let project = create_repository(Project::new());
    let edit = "echo 42 > answer; echo true | tee ci/test.sh tests/a.sh tests/ab.sh";
    let [test, added, script] =
        ["tests/a.sh: modified", "tests/ab.sh: added", "ci/test.sh: modified"]
            .map(|it| format!("protected {it}"));
    for (flags, expected) in [
        ("", vec![&test, &added, &script]),
        ("--allow-change tests/a.sh --allow-change tests/a", vec![&added, &script]),
        ("--allow-change ./tests/", vec![&script]),
        ("-C ci --allow-change test.sh", vec![&test, &added]),
        ("--allow-change $PWD/tests --allow-change ci/test.sh", vec![]),
    ] {
        let report = check_pull_request(&project, edit, flags).json();
        assert_eq!(report["owed"], json!(expected), "{flags}");
        let warning_count = report["warnings"].as_array().map_or(0, Vec::len);
        assert_eq!(warning_count, 3 - expected.len(), "{report}");
    }
    check_pull_request(&project, edit, "--allow-change ../other").expect_code(2);
    check_pull_request(&project, edit, "--allow-change ''").expect_code(2);
    check_pull_request(&project, "echo > tests/a.sh", "--allow-change tests").expect_code(1);
}

#[test]
fn allow_change_exempts_a_path_from_restore() {
    let project = Project::new();
    project
        .write("tests/a", "old")
        .write_criteria("restore = ['tests']\n[[check]]\nrun = 'grep new tests/a'");
    check_pull_request(project.commit(), "echo new > tests/a", "").expect_code(1);
    check_pull_request(&project, "echo new > tests/a", "--allow-change tests/a").expect_code(0);
}

#[test]
fn receipt_records_allowed_changes() {
    let project = create_repository(Project::new());
    let flags = "--allow-change tests --receipt ../receipt.json";
    check_pull_request(&project, "echo 42 > answer; touch tests/new", flags).expect_code(0);
    assert!(project.read("../receipt.json").contains("allowed_changes"));
    let rerun = ["verify", "../receipt.json", "--rerun", "--base", "main"];
    project.run(&rerun).expect_code(1).expect_text("tests/new");
    project.run(&[&rerun[..], &["--allow-change", "tests"]].concat()).expect_code(0);
}
