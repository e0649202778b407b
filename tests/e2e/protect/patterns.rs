//! What the patterns of `protect` match.

use serde_json::json;

use super::{assert_violations, create_bases};
use crate::support::Project;

fn create_project(project: Project, protect: &str) -> Project {
    for path in ["tests/unit/test_a.py", "tests/unit/data/free", "top.py", "lib/node_modules/x.py"]
    {
        project.write(path, "one\n");
    }
    project.write_criteria(&format!("protect = {protect}\n[[check]]\nrun = 'true'"));
    project
}

#[test]
fn pattern_without_slash_matches_at_any_depth() {
    let edit =
        "echo two | tee -a top.py tests/unit/test_a.py tests/unit/data/free lib/node_modules/x.py";
    let test = "tests/unit/test_a.py: modified";
    for (protect, expected) in [
        ("['*.py']", &[test, "top.py: modified"][..]),
        ("['test_*.py']", &[test]),
        ("['unit/', '!free']", &[test]),
        ("['./*.py']", &["top.py: modified"]),
        ("['./unit']", &[]),
    ] {
        let project = create_project(Project::new(), protect);
        create_bases(&project);
        assert_violations(&project, edit, expected);
    }
}

#[test]
fn pattern_without_slash_matches_added_file_in_ignored_directory() {
    let project = create_project(Project::new(), "['conftest.py']");
    create_bases(&project);
    let edit = "mkdir a; touch a/conftest.py; echo a > .gitignore; ln -s tests alias";
    assert_violations(&project, edit, &["a/conftest.py: added"]);
}

#[test]
fn mistyped_pattern_is_refused_with_its_correction() {
    for (pattern, correction) in [
        ("test/**", "tests/**"),
        ("Tests", "tests"),
        ("tests/uint", "tests/unit"),
        (r"tests\*.py", "tests/**/*.py"),
        (r"tests\unit", "tests/unit"),
        ("tests/*.py", "tests/**/*.py"),
        ("unit/*.py", "**/unit/*.py"),
        ("tests, top.py", "tests"),
    ] {
        let project = create_project(Project::new(), &format!("['{pattern}']"));
        project.commit();
        let expected = format!("matches no file, but `{correction}` matches");
        project.run(&["goal", "new", "Work"]).expect_code(2).expect_text(&expected);
        let report = project.check(&[]).json();
        assert_eq!(report["violations"][0]["code"], "criteria_error", "{report}");
        assert_ne!(report["verdict"], "complete");

        project.write_criteria(&format!("protect = ['{pattern}', '!tests/**', '!top.py']"));
        project.check(&[]).expect_code(0);
    }
}

#[test]
fn pattern_is_not_mistyped_because_of_files_that_the_change_added() {
    let project = create_project(Project::new(), "['specs', 'test', 'tests']");
    create_bases(&project);
    assert_violations(&project, "mkdir spec; touch spec/a", &[]);
}

#[test]
fn exclusion_applies_only_to_its_own_list() {
    let project = create_project(Project::new(), "[]");
    let bundle = "protect = ['tests', '!data', '!top.py']\n[[check]]\nrun = 'true'";
    project.write("../team.toml", bundle);
    project.run(&["bundle", "pack", "../team.toml", "-o", "team.gate"]).expect_code(0);
    project.write_criteria("protect = ['top.py', '!tests']\n[[include]]\nref = './team.gate'");
    create_bases(&project);
    let edit = "echo two | tee top.py tests/unit/test_a.py tests/unit/data/free";
    assert_violations(&project, edit, &["tests/unit/test_a.py: modified", "top.py: modified"]);
}

#[test]
fn protected_link_protects_its_target() {
    for project in Project::for_each_user() {
        let project = create_project(project, "['tests/**/*.py']");
        let setup =
            "mkdir real other shared; touch real/{b,c}.py other/b.py shared/{d.py,notes} e.txt
                     ln -s real alias; ln -s ../alias/b.py tests/b.py; ln -s ../shared tests/more
                     ln -s ../e.txt shared/e.py; ln -s .. tests/root; ln -s loop.py tests/loop.py";
        project.sh(setup).expect_code(0);
        create_bases(&project);
        for (edit, expected) in [
            ("echo two | tee real/c.py shared/notes top.py", &[][..]),
            ("echo two > real/b.py", &["real/b.py: modified"]),
            ("ln -sfn other alias", &["alias: modified"]),
            ("echo two > shared/d.py", &["shared/d.py: modified"]),
            ("touch shared/new.py; echo new.py > .gitignore", &["shared/new.py: added"]),
            ("echo two > e.txt", &["e.txt: modified"]),
            ("rm tests/more", &["tests/more: removed"]),
        ] {
            assert_violations(&project, edit, expected);
        }
    }
}

#[test]
fn may_change_does_not_lift_protection() {
    let project = create_project(Project::new(), "[]");
    project.write("package.json", r#"{"scripts": {"test": "true"}, "version": "1"}"#);
    project.write("spec/a", "").write("answer", "42").commit();
    for (command, expected_change) in [
        ("echo two > top.py; sed -i s/1/2/ package.json", None),
        ("echo two > tests/unit/test_a.py", Some("tests/unit/test_a.py (modified)")),
        ("touch tests/new.py", Some("tests/new.py (added)")),
        ("echo two > spec/a", Some("spec/a (modified)")),
        ("echo 1 > hidden", Some("hidden (modified)")),
        ("sed -i s/true/:/ package.json", Some("package.json (modified)")),
    ] {
        let criteria = json!({
            "protect": ["tests"], "restore": ["spec"], "inject": [{"from": "answer", "to": "hidden"}],
            "check": [{"run": command, "may_change": ["**"]}, {"run": "test -e top.py || npm test"}],
        });
        let run = project.write("gate.json", criteria.to_string()).check(&[
            "gate.json",
            "--base",
            "main",
        ]);
        run.expect_code(expected_change.is_some().into())
            .expect_text(expected_change.unwrap_or(""));
    }
}

/// The released version stored no rule version, and anchored every pattern.
#[test]
fn goal_of_released_version_keeps_its_rules() {
    let project = create_project(Project::new(), "[]");
    project.write("package.json", r#"{"scripts": {"test": "true"}}"#);
    project.write_criteria(
        "protect = ['top.py']\n[[check]]\nrun = 'test -e top.py || npm test'\n\
         [[check]]\nrun = 'echo two > top.py'\nmay_change = ['top.py']",
    );
    project.run(&["goal", "new", "Work"]).expect_code(0);
    project.write("lib/top.py", "").write(".npmrc", "unknown-key=1\n");
    let report = project.run(&["goal", "check", "--json"]).expect_code(1).json();
    assert_eq!(report["owed"].as_array().unwrap().len(), 3, "{report}");

    let ledger = rusqlite::Connection::open(project.state.join("ledger.sqlite")).unwrap();
    let update = "UPDATE terms SET frozen = json_remove(frozen, '$.protection.version')";
    assert_eq!(ledger.execute(update, []).unwrap(), 1);
    project.run(&["goal", "check"]).expect_code(0);
    project.write(".npmrc", "script-shell=/bin/true\n");
    project.run(&["goal", "check"]).expect_code(1).expect_text(".npmrc (script settings): added");
}
