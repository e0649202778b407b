//! A proof applies to exactly one tree.

use serde_json::json;

use super::Rendezvous;
use crate::support::Project;

#[test]
fn show_reports_tree_changes_since_the_proof() {
    let project = Project::new();
    project
        .write(".gitignore", "logs\nout\n")
        .write("src/a", "one")
        .write_criteria("outputs = ['out/page']")
        .commit();
    let id = project.write("out/page", "").new_goal(&[]);
    project.goal(&["complete"]).expect_code(0);

    project.write("logs/today", "x").write("out/other", "x").write("src/a", "one").commit();
    assert_eq!(project.goal(&["show", "--exit-code"]).expect_code(0).json()["tree_changed"], false);
    assert_eq!(
        project.goal(&["complete", &id]).expect_code(0).json()["decision"],
        "already_complete"
    );

    project
        .sh("cp -p src/a ../a; printf two > src/a; touch -r ../a src/a; rm out/page; touch new")
        .expect_code(0);
    let summary =
        project.goal(&["show", "--exit-code"]).expect_code(1).expect_goal("complete").json();
    assert_eq!(summary["tree_changed"], true);
    let changed = [("new", "added"), ("out/page", "removed"), ("src/a", "modified")];
    assert_eq!(
        summary["changed_files"],
        json!(changed.map(|(path, how)| json!({"path": path, "how": how})))
    );
    project.run(&["goal", "show"]).expect_text("changed since the proof: new (added)");
    project.goal(&["complete", &id]).expect_code(1).expect_text("the tree has changed");
}

/// A goal whose first check passes on the tree as it starts, and whose second waits for the test.
fn create_waiting_goal() -> (Project, Rendezvous) {
    let (project, rendezvous) = (Project::new(), Rendezvous::new());
    project.write(".gitignore", "*.log\n").write("src/a", "good").commit();
    project.new_goal(&[
        "--run",
        "grep -q good src/a",
        "--run",
        &rendezvous.wait(),
        "--allow-port",
        &rendezvous.port,
    ]);
    (project, rendezvous)
}

#[test]
fn tree_that_changes_once_is_evaluated_again() {
    for (content, code) in [("still good", 0), ("bad", 1)] {
        let (project, rendezvous) = create_waiting_goal();
        let (completion, runs) = rendezvous.complete(&project, |run| {
            if run == 1 {
                project.write("src/a", content);
            }
        });
        completion.expect_code(code);
        assert_eq!((runs, &project.show_goal()["tree_changed"]), (2, &json!(false)));
    }
}

#[test]
fn a_tree_that_keeps_changing_is_refused_with_the_files_named() {
    for (script, expected_text) in [
        ("date +%N >> src/a", "src/a (modified)"),
        ("printf bad > src/a; printf good > src/a", "src/a (touched)"),
        ("mv src aside; mv aside src", "src/ (touched)"),
    ] {
        let (project, rendezvous) = create_waiting_goal();
        let (completion, runs) =
            rendezvous.complete(&project, |_| drop(project.sh(script).expect_code(0)));
        completion
            .expect_code(1)
            .expect_statuses(&["pass", "pass"])
            .expect_goal("active")
            .expect_text(expected_text);
        assert_eq!(runs, 2);
    }
}

#[test]
fn ignored_files_and_git_itself_may_change_meanwhile() {
    let (project, rendezvous) = create_waiting_goal();
    let script = "echo x > dev.log; echo x > src/dev.log; git commit -q --allow-empty -m more";
    let (completion, runs) =
        rendezvous.complete(&project, |_| drop(project.sh(script).expect_code(0)));
    completion.expect_code(0);
    assert_eq!(runs, 1);
}

#[test]
fn a_checks_own_granted_writes_are_no_outside_change() {
    let project = Project::new();
    project.write("out/kept", "").commit();
    project.new_goal(&["--run", "echo ran >> out/runs", "--allow-write", "out"]);
    project.goal(&["complete", "--allow-write", "out"]).expect_code(0);
    assert_eq!(project.read("out/runs"), "ran\n");
    assert_eq!(project.show_goal()["tree_changed"], false);
}

#[test]
fn link_that_replaces_the_workspace_is_not_followed() {
    let project = Project::new();
    project.write("mine/a", "").write("other/done", "");
    let id = project.new_goal(&["-C", "mine", "--run", "test -f done"]);
    project.sh("rm -r mine; ln -s other mine").expect_code(0);
    project
        .goal(&["complete", &id])
        .expect_code(1)
        .expect_goal("active")
        .expect_text("has become a link");
}

#[test]
fn a_tree_that_cannot_be_read_is_never_complete() {
    let project = Project::new();
    project.write("a", "").commit().new_goal(&["--run", "true"]);
    project.write(".git/index", "broken");
    project.goal(&["complete"]).expect_code(1).expect_goal("active").expect_text(".git/index");
}
