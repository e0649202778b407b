//! Whole `donegate check` processes, with default settings, compared with other ways to run a check.

use crate::harness::{BenchFixture, Candidate, compare_candidates, has_tool, report_target};
use std::process::Command;

pub fn run() {
    for file_count in [1_500, 15_000] {
        let fixture = BenchFixture::with_sources(file_count);
        let notes: String = (0..20).map(|number| format!("item {number} is done\n")).collect();
        fixture.write("NOTES.md", notes);
        fixture.commit();
        compare_check_latency(&fixture, file_count);
    }
}

fn build_check_command(fixture: &BenchFixture, scripts: &[String], engine: &str) -> Command {
    let runs: Vec<&str> = scripts.iter().flat_map(|script| ["--run", script]).collect();
    let report = crate::harness::run_command(fixture.donegate(&["check", "--json"]).args(&runs), 0);
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    assert!(
        report["checks"].as_array().unwrap().iter().all(|check| check["engine"] == engine),
        "{report}"
    );
    let mut command = fixture.donegate(&["check", "--fresh"]);
    command.args(runs);
    command
}

/// Each toolchain on `PATH` adds a mount to the jail, so this uses only system directories.
fn create_check_candidate(
    fixture: &BenchFixture,
    scripts: &[String],
    engine: &str,
) -> Candidate<'static> {
    let mut command = build_check_command(fixture, scripts, engine);
    command.env("PATH", "/usr/bin:/usr/local/bin");
    Candidate::from_command("donegate", command)
}

/// Returns candidates that run `script` under the slower comparison tools.
fn create_peer_candidates(fixture: &BenchFixture, script: &str) -> Vec<Candidate<'static>> {
    let settings = fixture.base.join("srt.json");
    fixture.write(&settings, r#"{"network":{"allowedDomains":[],"deniedDomains":[]},"filesystem":{"denyRead":[],"allowWrite":["."],"denyWrite":[]}}"#);
    let suite = fixture.base.join("check.bats");
    fixture.write(&suite, format!("@test check {{\n{script}\n}}\n"));
    let peers: [(&str, &str, &[&str]); 3] = [
        ("codex sandbox", "codex", &["sandbox", "--", "bash", "-c", script]),
        ("sandbox-runtime", "srt", &["--settings", settings.to_str().unwrap(), "-c", script]),
        ("bats", "bats", &[suite.to_str().unwrap()]),
    ];
    peers
        .into_iter()
        .filter(|(_, tool, _)| has_tool(tool))
        .map(|(name, tool, args)| Candidate::from_command(name, fixture.command(tool, args)))
        .collect()
}

fn compare_check_latency(fixture: &BenchFixture, file_count: usize) {
    let compiled: Vec<String> =
        (0..20).map(|number| format!("grep -q 'item {number} is done' NOTES.md")).collect();
    // A program named by its path is never compiled.
    let wrapped: Vec<String> = compiled.iter().map(|script| format!("/usr/bin/{script}")).collect();
    // A redirection makes donegate start bash too.
    let with_bash: Vec<_> = wrapped.iter().map(|it| it.replace("NOTES", "< NOTES")).collect();
    let run_each = |name: &str, scripts: &[String], run: fn(&BenchFixture, &str) -> Command| {
        Candidate::from_commands(name, scripts.iter().map(|script| run(fixture, script)), 0)
    };

    for (kind, scripts, single_target, twenty_target) in [
        ("compiled", &compiled, 2.5, 25.0),
        ("wrapped", &wrapped, 1.2, 2.5),
        ("wrapped shell", &with_bash, 1.2, 2.5),
    ] {
        let engine = kind.trim_end_matches(" shell");
        let first = &scripts[..1];
        let candidates = vec![
            create_check_candidate(fixture, first, engine),
            run_each("bubblewrap", first, BenchFixture::bubblewrap),
            run_each("bare bash", first, BenchFixture::bash),
            Candidate::from_command(
                "donegate, with the tests' tools on `PATH`",
                build_check_command(fixture, first, engine),
            ),
        ];
        let medians =
            compare_candidates(&format!("One {kind} check, {file_count} files"), 150, candidates);
        report_target("bubblewrap / donegate", medians[1] / medians[0], single_target);

        let candidates = vec![
            create_check_candidate(fixture, scripts, engine),
            run_each("bubblewrap once per check", scripts, BenchFixture::bubblewrap),
            run_each(
                "one bubblewrap around all",
                &[scripts.join(" && ")],
                BenchFixture::bubblewrap,
            ),
            run_each("bare bash once per check", scripts, BenchFixture::bash),
        ];
        let medians = compare_candidates(
            &format!("Twenty {kind} checks, {file_count} files"),
            20,
            candidates,
        );
        report_target(
            "bubblewrap once per check / donegate",
            medians[1] / medians[0],
            twenty_target,
        );
        if engine == "compiled" {
            report_target("one bubblewrap around all / donegate", medians[2] / medians[0], 3.0);
        }
    }

    let candidates = [create_check_candidate(fixture, &wrapped[..1], "wrapped")]
        .into_iter()
        .chain(create_peer_candidates(fixture, &wrapped[0]));
    let medians = compare_candidates(
        &format!("One wrapped check, other peers, {file_count} files"),
        15,
        candidates.collect(),
    );
    if has_tool("codex") {
        report_target("codex sandbox / donegate", medians[1] / medians[0], 7.0);
    }

    let search = ["! grep -rn 'OldLexerState' src".to_owned()];
    let candidates = vec![
        create_check_candidate(fixture, &search, "compiled"),
        run_each("GNU grep under bubblewrap", &search, BenchFixture::bubblewrap),
        run_each("bare GNU grep", &search, BenchFixture::bash),
    ];
    let medians =
        compare_candidates(&format!("Recursive search, {file_count} files"), 15, candidates);
    report_target("bubblewrap / donegate", medians[1] / medians[0], 2.0);
}
