//! The ledger under kills, races, a full disk and other versions.

use std::fs;
use std::process::Stdio;
use std::thread;
use std::time::Instant;

use rusqlite::Connection;
use serde_json::json;

use crate::support::{Project, Run, RunExt, ignore_test};

fn open_database(project: &Project) -> Connection {
    Connection::open(project.state.join("ledger.sqlite")).unwrap()
}

fn run_concurrently(work: impl Fn(usize) -> Run + Sync) -> Vec<Run> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..16).map(|n| scope.spawn(move || work(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn two_hundred_kills_leave_no_goal_complete_without_its_proof() {
    let project = Project::new();
    // Enough output that a commit spans many pages, and that the log is emptied now and then.
    let proof = "proof\n".repeat(10_000);
    project.write("a", &proof).write_criteria("[[check]]\nrun = 'grep proof a'");
    let mut random = fastrand::Rng::with_seed(3);
    let mut id = project.new_goal(&[]);
    project.goal(&["check"]).expect_code(0);
    let started = Instant::now();
    project.goal(&["check"]).expect_code(0);
    // The delay adapts to the machine's load, so that about half of the commands finish before the
    // kill.
    let mut max_delay = started.elapsed();
    let (mut kills, mut completed) = (0, 0);
    while kills < 200 {
        let args =
            if random.u8(..5) == 0 { ["goal", "amend", &id] } else { ["goal", "complete", &id] };
        let mut child = project.donegate(&args).stdout(Stdio::null()).spawn().unwrap();
        thread::sleep(max_delay.mul_f64(random.f64()));
        child.kill().unwrap();
        let exit_code = child.wait().unwrap().code();
        kills += usize::from(exit_code.is_none());
        max_delay = max_delay.mul_f64(if exit_code.is_none() { 1.03 } else { 0.92 });

        let goals = donegate::Goals::open(&project.state).unwrap();
        let goal = goals.get(&id).unwrap();
        assert_eq!(goal.status.is_open(), goal.proof.is_none());
        assert!(
            exit_code.is_none_or(|code| code == 0 && (args[1] == "amend" || goal.proof.is_some())),
            "{exit_code:?}"
        );
        if let Some(evaluation) = goal.proof {
            let report = goals.load_evaluation(evaluation).unwrap().report;
            assert!(
                report.verdict == donegate::Verdict::Complete && report.checks[0].stdout == proof
            );
            completed += 1;
            id = project.new_goal(&[]);
        }
    }
    assert!(completed > 0, "no command ever got as far as its commit");
    let verdict: String =
        open_database(&project).query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
}

#[test]
fn a_full_disk_is_a_clear_error_and_loses_nothing() {
    let project = Project::new();
    if project.sh("unshare -Urm mount -t tmpfs tmpfs /tmp").code != 0 {
        return ignore_test("no tmpfs can be mounted in a user namespace");
    }
    project.write("a", "proof\n".repeat(20_000)).write_criteria("[[check]]\nrun = 'grep proof a'");
    project.write(
        "../script",
        r#"code=$(readlink "$DONEGATE_HOME/code")
        mount -t tmpfs -o size=2m,mode=700 tmpfs "$DONEGATE_HOME" && ln -s "$code" "$DONEGATE_HOME/code" || exit
        goal() { "$DONEGATE" goal "$@" --json; }
        goal new first && goal check || exit
        head -c 3000000 /dev/zero > "$DONEGATE_HOME/filler"
        goal new second; goal pause; goal show
        truncate -s -60000 "$DONEGATE_HOME/filler"
        goal complete; goal show
        rm "$DONEGATE_HOME/filler"
        goal complete && goal log && goal list"#,
    );
    let results = project.sh("unshare -Urm bash ../script").expect_code(0).json_lines();
    let [_, _, new, pause, summary, complete, second_summary, granted, log, list] = &results[..]
    else {
        panic!("{results:?}")
    };
    for refused in [new, pause, complete] {
        assert_eq!(refused["error"]["kind"], "fault", "{refused:.400}");
        assert!(
            refused["error"]["message"].as_str().unwrap().contains("the disk is full"),
            "{refused}"
        );
    }
    for summary in [summary, second_summary] {
        assert_eq!(
            (&summary["goal"]["status"], &summary["checks"][0]["stdout_bytes"]),
            (&json!("active"), &json!(120_000))
        );
    }
    assert_eq!(granted["goal"]["status"], "complete");
    assert_eq!(
        (log["log"].as_array().unwrap().len(), list["goals"].as_array().unwrap().len()),
        (4, 1)
    );
}

#[test]
fn sixteen_processes_make_the_first_goals_at_once() {
    let project = Project::new();
    run_concurrently(|_| project.goal(&["new", "x"]).expect_code(0));
    assert_eq!(project.goal(&["list"]).json()["goals"].as_array().unwrap().len(), 16);
}

#[test]
fn sixteen_processes_completing_at_once_have_one_winner() {
    let project = Project::new();
    let id = project.write("a", "").new_goal(&["--run", "test -f a"]);
    let results = run_concurrently(|_| {
        project.goal(&["complete", &id]).expect_code(0).expect_goal("complete")
    });
    assert_eq!(results.iter().filter(|result| result.json()["decision"] == "granted").count(), 1);
    assert_eq!(project.list_event_kinds().iter().filter(|kind| *kind == "complete").count(), 1);
}

#[test]
fn sixteen_processes_submitting_at_once_have_one_winner() {
    let project = Project::new();
    project.write_criteria("output_schema = { type = 'integer' }").new_goal(&[]);
    let results = run_concurrently(|n| project.submit(&json!(n)));
    let (winners, losers): (Vec<_>, Vec<_>) =
        results.into_iter().enumerate().partition(|(_, result)| result.code == 0);
    assert_eq!(winners.len(), 1);
    assert_eq!(project.show_goal()["submission"]["output"], winners[0].0);
    losers
        .into_iter()
        .for_each(|(_, result)| drop(result.expect_code(1).expect_text("already_submitted")));
}

#[test]
fn a_ledger_from_a_newer_version_is_refused_untouched() {
    let project = Project::new();
    project.new_goal(&[]);
    open_database(&project).pragma_update(None, "user_version", 2).unwrap();
    let bytes = || {
        ["ledger.sqlite", "ledger.sqlite-wal"]
            .map(|name| fs::read(project.state.join(name)).unwrap_or_default())
    };
    let before = bytes();
    for command in [&["new", "x"][..], &["complete"], &["list"], &["prune"]] {
        project.goal(command).expect_code(3).expect_text("version 2").expect_text("Upgrade");
    }
    assert!(bytes() == before);
}

#[test]
fn corrupt_ledger_is_an_error_and_is_not_modified() {
    let project = Project::new();
    let junk = "not a database ".repeat(100);
    project.write(project.state.join("ledger.sqlite"), &junk);
    project.goal(&["new", "x"]).expect_code(3).expect_text("ledger");
    assert_eq!(project.read(project.state.join("ledger.sqlite")), junk);
}

#[test]
fn read_only_ledger_error_suggests_hooks_and_mcp() {
    let project = Project::unprivileged();
    let refuse = |command: &[&str]| {
        project
            .goal(command)
            .expect_code(3)
            .expect_text("donegate hook install")
            .expect_text("donegate mcp");
    };
    project.sh("chmod a-w ../state").expect_code(0);
    refuse(&["new", "x"]);
    project.sh("chmod u+w ../state").expect_code(0);
    project.new_goal(&["--run", "true"]);
    project.sh("chmod a-w ../state ../state/ledger*").expect_code(0);
    for command in [&["new", "x"][..], &["complete"], &["amend"], &["cancel"]] {
        refuse(command);
    }
    project.goal(&["show"]).expect_code(0).expect_goal("active");
    project.sh("chmod u+w ../state").expect_code(0);
}

#[test]
fn evaluations_are_append_only_and_pruning_drops_only_old_output() {
    let project = Project::new();
    project.write("a", "noise\n".repeat(100_000)).new_goal(&["--run", "cat a && test -f done"]);
    for _ in 0..3 {
        project.goal(&["complete"]).expect_code(1);
    }
    project.write("a", "proof\n").write("done", "").goal(&["complete"]).expect_code(0);
    for statement in
        ["DELETE FROM evaluations", "UPDATE evaluations SET report = ''", "DELETE FROM events"]
    {
        assert!(
            open_database(&project)
                .execute(statement, [])
                .unwrap_err()
                .to_string()
                .contains("append-only")
        );
    }

    let pruned = |args: &[&str]| {
        project.goal(&[&["prune"], args].concat()).expect_code(0).json()["pruned"]["evaluations"]
            .clone()
    };
    assert_eq!(pruned(&[]), 0);
    assert_eq!(pruned(&["--older-than", "0"]), 3);
    assert!(fs::metadata(project.state.join("ledger.sqlite")).unwrap().len() < 300_000);
    assert_eq!(project.show_goal()["checks"][0]["stdout"], "proof\n");
    let first = project.goal(&["log", "--entry", "2"]).expect_statuses(&["fail"]).json();
    assert_eq!(
        (&first["output_pruned"], &first["checks"][0]["stdout_bytes"]),
        (&json!(true), &json!(600_000))
    );

    assert_eq!(pruned(&["--older-than", "0", "--proofs"]), 1);
    project
        .donegate(&["goal", "show", "--exit-code"])
        .run()
        .expect_code(0)
        .expect_text("has been pruned");
    assert_eq!(project.list_event_kinds().len(), 6);
}
