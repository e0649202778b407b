//! The state directory's ownership, permissions and size limits.

use std::fs;

use rusqlite::Connection;
use serde_json::json;

use crate::support::{Project, Run, RunExt, ignore_test};

fn send_hook_event(project: &Project, session: &str, event: &str) -> Run {
    let payload = json!({"session_id": session, "cwd": project.root, "hook_event_name": event, "prompt": "edit"});
    project.donegate(&["hook", "claude"]).run_with_input(payload.to_string())
}

/// Runs one turn that writes `text` to `input.txt`.
fn run_turn(project: &Project, session: &str, text: &str) -> Run {
    send_hook_event(project, session, "UserPromptSubmit").expect_code(0);
    project.write("input.txt", text);
    send_hook_event(project, session, "Stop")
}

fn query_integer(project: &Project, query: &str) -> i64 {
    let ledger = Connection::open(project.state.join("ledger.sqlite")).unwrap();
    ledger.query_row(query, [], |row| row.get(0)).unwrap()
}

fn count_entries(project: &Project, directory: &str) -> usize {
    project.state.join(directory).read_dir().unwrap().count()
}

#[test]
fn cleanup_with_user_files_in_every_subdirectory_removes_none() {
    for project in Project::for_each_user() {
        let user_files = [
            "scratch/report/draft.txt",
            "scratch/notes.txt",
            "output/20240101.log",
            "runs/20240101/1-train-2.log",
            "trees/kept/oak.txt",
            "trees/latest/elm.txt",
            "sessions/monday.txt",
            "grants/proposal.json",
            "bundles/v1/archive/file",
        ];
        for path in user_files {
            project.write(project.state.join(path), "user data");
        }
        let abandoned = project.state.join("scratch/a1B2c3.donegate");
        project.write(abandoned.join("upper/file"), "");
        project.write_criteria("[[check]]\nrun = '/bin/true'");
        run_turn(&project, "first", "1").expect_code(0);
        project.run(&["allow", "--all"]).expect_code(0);
        project.goal(&["prune", "--older-than", "0", "--proofs"]).expect_code(0);
        for path in user_files {
            assert_eq!(project.read(project.state.join(path)), "user data");
        }
        assert!(!abandoned.exists());
        assert_eq!(count_entries(&project, "trees/kept"), 1);
    }
}

#[test]
fn state_directory_after_any_first_command_is_private() {
    for command in [
        "check",
        "check --json --run /bin/true",
        "goal new x",
        "allow --allow-env CI",
        "hook install claude",
    ] {
        for project in Project::for_each_user() {
            project.write_criteria("[[check]]\nrun = 'test -f missing'");
            let script = format!(
                "umask 0; chmod 755 ../state; $DONEGATE {command}; stat -c mode=%a ../state"
            );
            project.sh(&script).expect_text("mode=700");
            run_turn(&project, "first", "1").expect_text("Full output");
            assert_eq!(project.sh("find ../state ! -type l -perm /077").expect_code(0).stdout, "");
        }
    }
}

#[test]
fn state_directory_with_the_sticky_bit_keeps_its_mode_and_has_private_entries() {
    let project = Project::new();
    project.sh("chmod 1777 ../state").expect_code(0);
    project.write_criteria("[[check]]\nrun = 'test -f missing'");
    run_turn(&project, "first", "1").expect_text("Full output");
    let accessible = project.sh("find ../state ! -type l -perm /077 -printf '%p %m'").stdout;
    assert_eq!(accessible, "../state 1777");
}

#[test]
fn session_gate_over_many_turns_stops_growing_and_keeps_proofs_and_open_goals() {
    let project = Project::new();
    project.write("input.txt", "proof\n").write_criteria("[[check]]\nrun = 'cat input.txt'");
    let completed = project.new_goal(&[]);
    project.goal(&["complete"]).expect_code(0);
    let paused = project.new_goal(&["--session-id", "other"]);
    project.goal(&["check"]).expect_code(0);
    project.goal(&["pause"]).expect_code(0);

    let run_turns = |turns: std::ops::Range<u32>| {
        for turn in turns {
            run_turn(&project, "first", &format!("{turn:04}\n").repeat(4000)).expect_code(0);
        }
        let row_counts = ["events", "evaluations", "outputs"]
            .map(|table| query_integer(&project, &format!("SELECT count(*) FROM {table}")));
        (row_counts, count_entries(&project, "trees/kept"))
    };
    let expected = run_turns(0..25);
    assert_eq!(expected.0[1..], [22, 12]);
    assert_eq!(run_turns(25..50), expected);
    for (id, status) in [(&completed, "complete"), (&paused, "paused")] {
        let summary = project.goal(&["show", id]).expect_goal(status).json();
        assert_eq!(summary["checks"][0]["stdout"], "proof\n");
    }
    project.goal(&["log"]).expect_code(0).expect_text("created");
}

#[test]
fn retention_after_many_evaluations_keeps_the_baseline_of_the_turn() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = 'grep -q pass input.txt'");
    run_turn(&project, "first", "pass").expect_code(0);
    let baseline = query_integer(&project, "SELECT max(id) FROM evaluations");
    run_turn(&project, "first", "fail").expect_text("Not done");
    for _ in 0..25 {
        project.goal(&["check"]).expect_code(1);
    }
    assert_eq!(query_integer(&project, "SELECT min(id) FROM evaluations"), baseline);
    assert_eq!(query_integer(&project, "SELECT count(*) FROM evaluations"), 21);
}

#[test]
fn sweep_after_many_sessions_trims_inactive_gates_and_keeps_each_proof() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = 'cat input.txt'");
    for session in 0..20 {
        for turn in 0..2 {
            run_turn(&project, &session.to_string(), &format!("{session} {turn}")).expect_code(0);
        }
    }
    let first_gate = "SELECT count(*) FROM events WHERE kind = 'evaluated' AND goal = (SELECT id FROM goals ORDER BY rowid)";
    assert_eq!(query_integer(&project, first_gate), 1);
    assert_eq!(
        query_integer(&project, "SELECT count(*) FROM goals JOIN outputs ON evaluation = proof"),
        20
    );
    assert_eq!(query_integer(&project, "SELECT count(*) FROM terms"), 1);
}

#[test]
fn caches_over_their_entry_limit_lose_only_generated_entries() {
    let project = Project::new();
    for (directory, entry_count) in [("sessions", 1100), ("trees/latest", 300)] {
        project.write(project.state.join(directory).join("notes.txt"), "user data");
        for index in 0..entry_count {
            fs::write(project.state.join(directory).join(format!("{index:064x}")), "").unwrap();
        }
    }
    project.write_criteria("[[check]]\nrun = 'cat input.txt'");
    run_turn(&project, "first", "1").expect_code(0);
    // The limit of 256, the user's file, and this workspace's tree and base record.
    assert_eq!(count_entries(&project, "trees/latest"), 259);
    assert_eq!(count_entries(&project, "sessions"), 1025);
    for directory in ["sessions", "trees/latest"] {
        assert_eq!(project.read(project.state.join(directory).join("notes.txt")), "user data");
    }
}

#[test]
fn sweep_over_the_bundle_limit_keeps_the_bundle_of_an_open_goal() {
    let project = Project::new();
    project
        .write("../source/donegate.toml", "[[check]]\nrun = 'test -f \"$DONEGATE_BUNDLE/rule\"'");
    project.write("../source/rule", "");
    project
        .run(&["bundle", "pack", "../source/donegate.toml", "-o", "../team.gate"])
        .expect_code(0);
    let open = project.new_goal(&["--criteria", "../team.gate"]);
    fs::remove_file(project.path("../team.gate")).unwrap();
    for index in 0..300 {
        fs::create_dir(project.state.join(format!("bundles/v1/{index:064x}"))).unwrap();
    }
    let other = project.new_goal(&["--run", "test -f missing"]);
    for _ in 0..110 {
        project.goal(&["check", &other]).expect_code(1);
    }
    assert_eq!(count_entries(&project, "bundles/v1"), 257);
    assert_eq!(query_integer(&project, "SELECT count(*) FROM evaluations"), 100);
    project.goal(&["complete", &open]).expect_code(0);
}

#[test]
fn prune_on_a_full_disk_frees_space_and_keeps_the_proof() {
    // The first size leaves the output in the write-ahead log, and the second in the database.
    for line_count in [10_000, 100_000] {
        let project = Project::new();
        if project.sh("unshare -Urm mount -t tmpfs tmpfs /tmp").code != 0 {
            return ignore_test("no tmpfs can be mounted in a user namespace");
        }
        project.write("a", "proof\n".repeat(line_count)).write_criteria("[[check]]\nrun = 'cat a'");
        project.write(
            "../script",
            r#"set -e; code=$(readlink "$DONEGATE_HOME/code")
            mount -t tmpfs -o size=12m tmpfs "$DONEGATE_HOME"; ln -s "$code" "$DONEGATE_HOME/code"
            for command in 'new first' check check check check complete; do "$DONEGATE" goal $command >/dev/null; done
            head -c 13000000 /dev/zero > "$DONEGATE_HOME/filler" || true
            "$DONEGATE" goal prune --older-than 0 --json
            "$DONEGATE" goal show --json
            "$DONEGATE" goal new second --json"#,
        );
        let results = project.sh("unshare -Urm bash ../script").expect_code(0).json_lines();
        assert_eq!(results[0]["pruned"]["evaluations"], 4);
        assert_eq!(results[1]["checks"][0]["stdout"], "proof\n".repeat(line_count));
        assert_eq!(results[2]["goal"]["status"], "active");
    }
}
