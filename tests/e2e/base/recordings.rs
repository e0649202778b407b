//! The base that a goal or a turn records.

use super::get_stdout;
use crate::agents::payloads::Agent;
use crate::support::Project;

const PRINT_BASE: &str = "[[check]]\nrun = 'cd \"$DONEGATE_BASE\" && cat *.txt'";

fn is_stored(project: &Project, text: &str) -> bool {
    project.sh(&format!("grep -rq {text} {}/bases", project.state.display())).code == 0
}

#[test]
fn goal_base_has_uncommitted_files_and_survives_commits_and_amendment() {
    let project = Project::new();
    project.write_criteria(PRINT_BASE).write("a.txt", "committed\n").write("b.txt", "b\n").commit();
    project.write("b.txt", "edited\n").write("c.txt", "untracked\n");
    project.run(&["goal", "new", "Work"]).expect_code(0);
    assert!(is_stored(&project, "untracked") && !is_stored(&project, "committed"));
    project.sh("echo new | tee *.txt").expect_code(0);
    project.commit().run(&["goal", "amend"]);
    let run = project.run(&["goal", "check", "--json"]).expect_code(0);
    assert_eq!(get_stdout(&run, 0), "committed\nedited\nuntracked\n");
}

#[test]
fn recording_omits_denied_content_and_crlf_checkouts() {
    let project = Project::new();
    project.write_criteria(PRINT_BASE).write("a.txt", "committed\n").commit();
    project.write("a.txt", "committed\r\n").write("key", "canary").write("notes", "visible");
    project.run(&["goal", "new", "Work", "--deny-read", "key"]).expect_code(0);
    assert!(is_stored(&project, "visible"));
    assert!(!is_stored(&project, "canary") && !is_stored(&project, "committed"));
    let run = project.write("a.txt", "").run(&["goal", "check", "--json"]).expect_code(0);
    assert_eq!(get_stdout(&run, 0), "committed\r\n");
}

#[test]
fn corrupt_or_missing_recording_never_passes() {
    let project = Project::new();
    project.write_criteria(PRINT_BASE).write("a.txt", "original\n");
    project.run(&["goal", "new", "Work"]).expect_code(0);
    project.write("a.txt", "new\n").run(&["goal", "check"]).expect_code(0);
    let layers = format!("{}/bases/v1/*", project.state.display());
    project.sh(&format!("sed -i s/original/replaced/ {layers}")).expect_code(0);
    project.run(&["goal", "check"]).expect_code(1).expect_text("content of a.txt");
    project.sh(&format!("rm {layers}")).expect_code(0);
    project.run(&["goal", "check"]).expect_code(3).expect_text("evicted");
}

#[test]
fn session_gate_compares_with_the_start_of_each_turn() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = '! grep -v -e ^diff -e ^@@ \"$DONEGATE_DIFF\"'");
    project.write("file", "one\n").write("removed", "").commit();
    let agent = Agent::new(&project, "claude").start();
    agent.stop().expect_allowed();
    project.sh("echo two > file; rm removed").expect_code(0);
    agent.submit_prompt("edit");
    project.write("file", "three\n").commit();
    let feedback = agent.stop().expect_refused("-two");
    assert!(feedback.contains("+three") && !feedback.contains("a/removed"), "{feedback}");
}
