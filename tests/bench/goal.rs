//! `goal complete` compared with its component operations, on small and large trees and ledgers.

use std::fs::File;
use std::io::Write;

use crate::harness::{
    BenchFixture, Candidate, compare_candidates, measure_duration, report_target, run_command,
};

pub fn run() {
    compare_with_components(15_000, 30);
    compare_with_components(200_000, 7);
    compare_ledger_sizes();
}

/// Also adds an ignored directory of 10 GB, in sparse files.
pub fn add_twenty_checks(fixture: BenchFixture) -> BenchFixture {
    let checks: String =
        (0..20).map(|n| format!("[[check]]\nrun = 'grep -q line-{n} notes.txt'\n")).collect();
    fixture.write("donegate.toml", checks);
    fixture.write("notes.txt", (0..20).map(|n| format!("line-{n}\n")).collect::<String>());
    fixture.write(".gitignore", "/build\n");
    run_command(&mut fixture.bash("mkdir build && truncate -s 1M build/{1..10000}.o"), 0);
    fixture.commit();
    fixture
}

/// Each round completes a new goal on a tree that was just edited, as after an agent's turn.
fn create_completion_candidate<'a>(name: &str, fixture: &'a BenchFixture) -> Candidate<'a> {
    let mut round = 0;
    Candidate::new(name, move || {
        run_command(&mut fixture.donegate(&["goal", "new", "the work"]), 0);
        round += 1;
        fixture.write("work.txt", round.to_string());
        measure_duration(|| drop(run_command(&mut fixture.donegate(&["goal", "complete"]), 0)))
    })
}

fn compare_with_components(file_count: usize, round_count: usize) {
    let fixture = add_twenty_checks(BenchFixture::with_sources(file_count));
    // Otherwise the first ledger commits would wait for the fixture's files to be flushed.
    run_command(&mut fixture.command("sync", &["-f", "."]), 0);
    let mut log = File::create(fixture.state.join("synced")).unwrap();
    let write_durably = move || {
        measure_duration(|| log.write_all(&[1; 4096]).and_then(|()| log.sync_all()).unwrap())
    };
    // `goal show` may run first, and needs a goal.
    run_command(&mut fixture.donegate(&["goal", "new", "earlier work"]), 0);
    run_command(&mut fixture.donegate(&["goal", "complete"]), 0);
    let candidates = vec![
        create_completion_candidate("goal complete", &fixture),
        Candidate::from_command("check", fixture.donegate(&["check"])),
        Candidate::from_command("git status", fixture.command("git", &["status", "--porcelain"])),
        Candidate::new("one durable write", write_durably),
        Candidate::from_command("goal show (one tree scan)", fixture.donegate(&["goal", "show"])),
    ];
    let medians = compare_candidates(
        &format!("twenty compiled checks, {file_count} files"),
        round_count,
        candidates,
    );
    let component_total = medians[1] + 2.0 * medians[2] + medians[3];
    report_target(
        "check, two runs of git status and a durable write, over goal complete",
        component_total / medians[0],
        1.0,
    );
}

fn compare_ledger_sizes() {
    let [small, large] = [10, 100_000].map(|record_count| {
        let fixture = add_twenty_checks(BenchFixture::new());
        fill_ledger(&fixture, record_count);
        fixture
    });
    let candidates = vec![
        create_completion_candidate("10 records", &small),
        create_completion_candidate("100,000 records", &large),
    ];
    let medians = compare_candidates("goal complete, by size of the ledger", 200, candidates);
    report_target("10 records over 100,000, allowing 5% for noise", medians[0] / medians[1], 0.95);
}

/// Copies one completed goal, with its evaluation, until the workspace has `record_count` of them.
fn fill_ledger(fixture: &BenchFixture, record_count: usize) {
    run_command(&mut fixture.donegate(&["goal", "new", "earlier work"]), 0);
    run_command(&mut fixture.donegate(&["goal", "complete"]), 0);
    let ledger = rusqlite::Connection::open(fixture.state.join("ledger.sqlite")).unwrap();
    let insert_sql = format!(
        "BEGIN;
         CREATE TEMP TABLE copy AS WITH RECURSIVE each(n) AS (VALUES (11) UNION SELECT n + 1 FROM each WHERE n < {record_count} + 9)
             SELECT n, printf('%08x', n * 2654435761 % 4294967296) AS name FROM each;
         INSERT INTO events SELECT n, name, at, kind, detail FROM copy, events WHERE kind = 'evaluated';
         INSERT INTO evaluations SELECT n, terms, submission, tree, report FROM copy, evaluations;
         INSERT INTO outputs SELECT n, streams FROM copy, outputs;
         INSERT INTO goals SELECT name, workspace, status, standing, n, json_set(state, '$.id', name, '$.proof', n) FROM copy, goals;
         COMMIT"
    );
    ledger.execute_batch(&insert_sql).unwrap();
}
