//! Gates in subdirectories and in worktrees.

use super::{create_passing_project, start_session};
use crate::agents::CRITERIA;
use crate::agents::payloads::Agent;
use crate::support::{Project, RunExt, has_tools};

fn create_monorepo(project: Project) -> Project {
    for package in ["packages/api", "packages/api-client"] {
        project.write(format!("{package}/donegate.toml"), CRITERIA);
        project.write(format!("{package}/answer.txt"), "42\n");
    }
    project.commit();
    project
}

#[test]
fn each_nested_criteria_file_gates_only_the_changes_under_its_directory() {
    for project in Project::for_each_user() {
        let project = create_monorepo(project);
        project.write("packages/api/answer.txt", "older\n");
        let agent = start_session(&project, "one");
        project.write("README", "").write("packages/api-client/notes", "");
        agent.stop().expect_allowed();

        agent.submit_prompt("next");
        project.write("packages/api-client/answer.txt", "41\n");
        let feedback = agent.stop().expect_refused("packages/api-client/donegate.toml");
        assert!(feedback.contains("the answer is 41") && !feedback.contains("older"), "{feedback}");
    }
}

#[test]
fn goal_command_without_an_id_selects_the_gate_of_its_directory() {
    let project = create_monorepo(Project::new());
    start_session(&project, "one");
    project.run(&["goal", "pause"]).expect_code(2).expect_text("packages/api-client");
    for package in ["packages/api", "packages/api-client"] {
        let run = project.run(&["-C", package, "goal", "show"]);
        run.expect_text(&format!("{package}/donegate.toml"));
    }
}

#[test]
fn failure_of_the_same_check_in_another_directory_excuses_nothing() {
    let project = create_monorepo(Project::new());
    let agent = start_session(&project, "one");
    project.write("packages/api-client/answer.txt", "41\n");
    for _ in 0..2 {
        agent.stop().expect_refused("Refusal");
    }
    agent.stop().expect_notice("no progress");
    agent.submit_prompt("next");
    project.write("packages/api/answer.txt", "41\n");
    agent.stop().expect_refused("Refusal 1");
}

#[test]
fn outer_gate_applies_under_a_nested_one_and_a_goal_replaces_only_its_own() {
    let project = create_monorepo(Project::new());
    project.write_criteria("[[check]]\nid = 'outer'\nrun = 'test ! -e packages/api/broken'\n");
    let agent =
        Agent { cwd: project.path("packages/api"), ..Agent::new(&project, "claude") }.start();
    project.write("packages/api/broken", "");
    agent.stop().expect_refused("check outer");
    project.sh("rm packages/api/broken").expect_code(0);
    agent.stop().expect_allowed();

    project.run(&["goal", "new", "work", "--run", "test -f README"]).expect_code(0);
    agent.submit_prompt("next");
    project.write("packages/api/broken", "");
    project.write("README", "").write("packages/api-client/answer.txt", "41\n");
    assert!(!agent.stop().expect_refused("the answer is 41").contains("outer"));
}

#[test]
fn agents_nested_criteria_do_not_lift_the_outer_gate_for_a_session_that_starts_under_them() {
    for (is_repository, script) in [(true, "true"), (true, "git init -q app"), (false, "true")] {
        let project = Project::new();
        project.write_criteria("[[check]]\nid = 'outer'\nrun = 'test ! -e app/broken'\n");
        project.write("app/source", "");
        if is_repository {
            project.commit();
        }
        let agent = start_session(&project, "one");
        project.write("app/donegate.toml", "[[check]]\nrun = 'test -f source'\n");
        project.sh(script).expect_code(0);
        agent.stop().expect_allowed();
        let agent = Agent { session: "two", cwd: project.path("app"), ..agent }.start();
        project.write("app/broken", "");
        agent.stop().expect_refused("check outer");
    }
}

#[test]
fn session_in_an_untracked_nested_repository_is_not_under_the_outer_gate() {
    let project = create_passing_project(Project::new());
    project.write("app-notes", "").commit();
    project.sh("git init -q app").expect_code(0);
    let outer = start_session(&project, "one");
    outer.stop().expect_allowed();
    let agent = Agent { session: "two", cwd: project.path("app"), ..outer }.start();
    project.write("answer.txt", "41\n");
    agent.stop().expect_allowed();
}

#[test]
fn gates_that_fail_alternately_still_give_up() {
    let project = create_monorepo(Project::new());
    let agent = start_session(&project, "one");
    let is_refused = |index: &usize| {
        for (parity, package) in ["api", "api-client"].into_iter().enumerate() {
            let answer = if index % 2 == parity { index + 100 } else { 42 };
            project.write(format!("packages/{package}/answer.txt"), format!("{answer}\n"));
        }
        agent.stop().feedback.is_some()
    };
    assert_eq!((0..12).take_while(is_refused).count(), 10);
}

#[test]
fn untracked_nested_criteria_gate_and_ignored_ones_do_not() {
    let project = Project::new();
    project.write(".gitignore", "vendor\n").commit();
    let agent = start_session(&project, "one");
    agent.stop().expect_allowed();
    project.write("vendor/donegate.toml", CRITERIA).write("app/donegate.toml", CRITERIA);
    project.write("app/answer.txt", "42\n");
    agent.submit_prompt("next");
    project.write("vendor/answer.txt", "1\n").write("app/answer.txt", "2\n");
    assert!(!agent.stop().expect_refused("the answer is 2").contains("vendor"));
}

#[test]
fn invalid_nested_criteria_are_reported_only_when_their_directory_changes() {
    let project = create_passing_project(Project::new());
    project.write("fixtures/donegate.toml", "[[check]]\nrnu = 'true'\n");
    let agent = start_session(&project, "one");
    project.write("notes", "");
    agent.stop().expect_allowed();
    agent.submit_prompt("next");
    project.write("fixtures/notes", "");
    agent.stop().expect_notice("`rnu`");
}

#[test]
fn agents_worktree_is_gated_by_the_sessions_criteria() {
    for (change, enters_worktree) in [
        ("echo '[[check]]\nrun = \"true\"' > donegate.toml", true),
        ("rm donegate.toml", true),
        ("git rm -q donegate.toml && git commit -qam work", false),
    ] {
        let project = create_passing_project(Project::new());
        project.commit();
        let mut agent = start_session(&project, "one");
        let script = format!(
            "git worktree add -q ../linked && cd ../linked && echo 7 > answer.txt && {change}"
        );
        project.sh(&script).expect_code(0);
        if enters_worktree {
            agent.cwd = project.base.join("linked");
        }
        agent.stop().expect_refused("the answer is 7");
        agent.cwd = project.root.clone();
        agent.stop().expect_refused("Nothing has changed");
        project.write("../linked/answer.txt", "42\n");
        agent.stop().expect_notice("is not adopted");
    }
}

#[test]
fn worktree_of_an_interrupted_turn_is_evaluated_in_the_next_session() {
    for directory in ["linked", "workspace"] {
        let project = create_passing_project(Project::new());
        project.commit();
        let interrupted = start_session(&project, "one");
        project.sh("git worktree add -q ../linked").expect_code(0);
        project.write("../linked/answer.txt", "7\n");
        project.write("../linked/donegate.toml", "[[check]]\nrun = 'true'\n");
        let agent = Agent { session: "two", cwd: project.base.join(directory), ..interrupted };
        agent.start().stop().expect_refused("the answer is 7");
    }
}

#[test]
fn agents_worktree_is_compared_with_its_initial_commit() {
    if !has_tools(&["python3"]) {
        return;
    }
    for (script, expected) in [
        ("sed -i /test_answer/d test_app.py && echo 7 > answer.txt", "removed or skipped tests"),
        ("echo 7 > answer.txt", "regressed in tests: test_app.py::T::test_answer"),
        ("echo edited > notes", "were there before this turn"),
    ] {
        let project = Project::new();
        project.write_criteria("[[check]]\nid = 'tests'\nrun = 'python3 -B -m unittest'\n");
        project.write(
            "test_app.py",
            "import unittest\nclass T(unittest.TestCase):\n  \
             def test_older(self): self.fail()\n  \
             def test_answer(self): self.assertEqual(open('answer.txt').read(), '42')\n",
        );
        project.write("answer.txt", "42").commit();
        let agent = start_session(&project, "one");
        let script = format!(
            "git worktree add -q ../linked && cd ../linked && {script} && git add -A && git commit -qm work"
        );
        project.sh(&script).expect_code(0);
        agent.stop().expect_refused(expected);
    }
}

#[test]
fn worktree_that_is_unchanged_or_another_sessions_is_not_evaluated() {
    let project = Project::new();
    project.write_criteria(CRITERIA).write("answer.txt", "0\n").commit();
    project.write("answer.txt", "42\n");
    let agent = start_session(&project, "one");
    project.sh("git worktree add -q ../unchanged && git worktree add -q ../other").expect_code(0);
    Agent { session: "two", cwd: project.base.join("other"), ..Agent::new(&project, "claude") }
        .start();
    project.write("../other/answer.txt", "7\n");
    agent.stop().expect_allowed();
}

#[test]
fn worktree_inherits_grants_and_denials_at_its_own_paths() {
    for project in Project::for_each_user() {
        let canary = project.home.join("notes/canary");
        project.write(&canary, "x").write("private", "x").write("out/file", "").commit();
        project.sh("git worktree add -q ../linked && cp -r ../linked ../copy").expect_code(0);
        let mut allow =
            project.donegate(&["allow", "--deny-read", "private", "--allow-write", "out"]);
        allow.arg("--allow-read").arg(&canary).run().expect_code(0);
        let run_in = |directory, command: &str| project.run(&["-C", directory, "exec", command]);
        let read_canary = format!("cat {}", canary.display());
        run_in("../linked", &read_canary).expect_code(0);
        assert_ne!(run_in("../copy", &read_canary).code, 0);
        assert_ne!(run_in("../linked", "grep x private").code, 0);
        run_in("../linked", "echo written > out/file").expect_code(0);
        assert_ne!(run_in("../linked", "echo written > ../workspace/out/file").code, 0);
        assert_eq!(
            [project.read("../linked/out/file"), project.read("out/file")],
            ["written\n", ""]
        );
        project.run(&["-C", "../linked", "allow"]).expect_text("inherits").expect_text("canary");
    }
}
