//! A hook call with nothing to evaluate, and hook and MCP calls on twenty compiled checks.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::goal::add_twenty_checks;
use crate::harness::{
    BenchFixture, Candidate, compare_candidates, measure_duration, report_target, run_command,
};

pub fn run() {
    measure_idle_hook();
    measure_hooks_with_checks(15_000, 30);
    measure_hooks_with_checks(200_000, 7);
    measure_base_recording(15_000, 30);
    measure_base_recording(200_000, 7);
}

pub fn build_hook_command(fixture: &BenchFixture, event: &str, session: &str) -> Command {
    let payload = json!({"hook_event_name": event, "session_id": session, "cwd": fixture.root, "prompt": "go on"});
    fixture.write("../payload.json", payload.to_string());
    let mut hook = fixture.donegate(&["hook", "claude", "--deadline", "15m"]);
    hook.stdin(File::open(fixture.base.join("payload.json")).unwrap());
    hook
}

/// Measures one hook call, which must not block the agent.
fn measure_hook_call(fixture: &BenchFixture, event: &str, session: &str) -> Duration {
    let mut hook = build_hook_command(fixture, event, session);
    measure_duration(|| assert_eq!(run_command(&mut hook, 0), b"{}\n"))
}

fn measure_idle_hook() {
    let fixture = BenchFixture::new();
    fixture.write("notes.txt", "");
    fixture.commit();
    // Create a ledger, as a typical user has one.
    run_command(&mut fixture.donegate(&["goal", "new", "earlier work"]), 0);
    run_command(&mut fixture.donegate(&["goal", "cancel"]), 0);
    let candidates = vec![
        Candidate::new("stop hook", || measure_hook_call(&fixture, "Stop", "one")),
        Candidate::from_command("bash -c true", fixture.bash("true")),
        // Unlike a stop, it searches the workspace for criteria files.
        Candidate::new("prompt hook", || measure_hook_call(&fixture, "UserPromptSubmit", "one")),
    ];
    let medians = compare_candidates("nothing to evaluate", 1000, candidates);
    report_target("starting bash over the stop hook", medians[1] / medians[0], 1.0);
    report_target("starting bash over the prompt hook", medians[1] / medians[2], 1.0);
}

/// A prompt that starts a turn, after an edit that makes it record a new base.
fn measure_base_recording(file_count: usize, round_count: usize) {
    let fixture = add_twenty_checks(BenchFixture::with_sources(file_count));
    let candidates = vec![
        Candidate::from_command("git status", fixture.command("git", &["status", "--porcelain"])),
        Candidate::new("prompt hook", || {
            fixture.write("work.txt", fastrand::u64(..).to_string());
            let duration = measure_hook_call(&fixture, "UserPromptSubmit", "one");
            measure_hook_call(&fixture, "Stop", "one");
            duration
        }),
    ];
    let title = format!("recording a base, {file_count} files");
    let medians = compare_candidates(&title, round_count, candidates);
    report_target("git status over the prompt hook", medians[0] / medians[1], 1.0 / 1.5);
}

fn measure_hooks_with_checks(file_count: usize, round_count: usize) {
    let fixture = add_twenty_checks(BenchFixture::with_sources(file_count));
    run_command(&mut fixture.command("sync", &["-f", "."]), 0);
    let edit_file = || fixture.write("work.txt", fastrand::u64(..).to_string());
    let measure_turn = |session: &str, has_changes: bool| {
        measure_hook_call(&fixture, "UserPromptSubmit", session);
        if has_changes {
            edit_file();
        }
        measure_hook_call(&fixture, "Stop", session)
    };

    let mut server =
        fixture.donegate(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut requests = server.stdin.take().unwrap();
    let mut responses = BufReader::new(server.stdout.take().unwrap()).lines();
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let params = json!({"name": "UpdateGoal", "arguments": {"status": "complete"}, "_meta": meta});
    let mut complete_goal = move || {
        writeln!(requests, "{}", json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": "tools/call", "params": params})).unwrap();
        let response: Value = responses.next().unwrap().unwrap().parse().unwrap();
        assert_eq!(
            response["result"]["structuredContent"]["goal"]["status"], "complete",
            "{response}"
        );
    };
    let create_goal = || {
        run_command(&mut fixture.donegate(&["goal", "new", "the work"]), 0);
        edit_file();
    };
    let bash_commands = (0..20).map(|n| fixture.bash(&format!("grep -q line-{n} notes.txt")));
    let status_commands = [(); 2].map(|()| fixture.command("git", &["status", "--porcelain"]));

    let candidates = vec![
        Candidate::from_commands(
            "twenty bare bash commands and two runs of git status",
            bash_commands.chain(status_commands),
            0,
        ),
        Candidate::new("stop hook, standing gate", || measure_turn("one", true)),
        Candidate::new("stop hook, goal", || {
            create_goal();
            measure_hook_call(&fixture, "Stop", "two")
        }),
        Candidate::new("MCP UpdateGoal", {
            let create_goal = &create_goal;
            move || {
                create_goal();
                measure_duration(&mut complete_goal)
            }
        }),
        Candidate::new("stop hook, unchanged tree", || measure_turn("one", false)),
        Candidate::new("first prompt hook, which freezes the gate", || {
            measure_hook_call(&fixture, "UserPromptSubmit", &fastrand::u64(..).to_string())
        }),
    ];
    let medians = compare_candidates(
        &format!("twenty compiled checks, {file_count} files"),
        round_count,
        candidates,
    );
    server.wait().unwrap();
    for (name, median) in ["standing gate", "goal", "MCP call"].into_iter().zip(&medians[1..]) {
        report_target(&format!("bash and git status over the {name}"), medians[0] / median, 1.0);
    }
}
