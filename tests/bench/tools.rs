//! Each compiled tool compared with the native tool under bare bash, as whole processes, and the first run.

use crate::harness::{
    BenchFixture, Candidate, compare_candidates, has_tool, measure_duration, report_target,
    run_command,
};
use std::fs;

/// `FILE` is the file under test. Each command has little output.
const FILE_COMMANDS: [&str; 27] = [
    "grep -c 'no such text' FILE",
    "grep -ci 'No Such Text' FILE",
    "grep -cE 'fn [a-z_]+\\(&mut self' FILE",
    "grep -cE '^[[:space:]]*[0-9]{4,}[^0-9]' FILE",
    "grep -cv self FILE",
    "grep -c e FILE",
    "grep -c . FILE",
    "grep -c QZX FILE",
    "rg -c 'no such text' FILE",
    "rg -c '\\d+\\.\\d+\\.\\d+' FILE",
    "rg -c 'no such text|nor this' FILE",
    "rg -c 'impl<[A-Z]+> \\w+ for' FILE",
    "rg -ci 'No Such Text' FILE",
    "wc -l FILE",
    "wc -w FILE",
    "cat FILE | wc -l",
    "cat FILE | head -1",
    "head -5 FILE",
    "tail -5 FILE",
    "test -s FILE",
    "head -c 20000000 FILE | sort | wc -l",
    "uniq FILE | wc -l",
    "cut -d ' ' -f 2 FILE | wc -l",
    "tr a-z A-Z < FILE | wc -l",
    "tr -d ' ' < FILE | wc -l",
    "tr -s ' ' < FILE | wc -l",
    "cat FILE | cmp - FILE",
];

const TREE_COMMANDS: [&str; 16] = [
    "grep -rn 'no such text' src",
    "grep -rl 'unsafe impl Send' src",
    "grep -rli 'No Such Text' src",
    "grep -rlE '^[0-9]{12}[a-z]' src",
    "grep -rl fn src | wc -l",
    "grep -l 'no such text' src/*/*/src/*.rs",
    "rg -l 'no such text' src",
    "rg -l '^[0-9]{12}[a-z]' src",
    "find src -name '*.toml' | wc -l",
    "find src -type f -size +100k | wc -l",
    "find src -name '*.rs' -print0 | xargs -0 grep -l 'no such text'",
    "find src -type f | sort | uniq -d",
    "ls src/*/*/src | wc -l",
    "ls -d src/*/*/*/* | wc -l",
    "cat src/*/*/src/*.rs | wc -l",
    "for file in src/*/*/src/*.rs; do test -s $file || exit 1; done",
];

pub fn run() {
    let fixture = BenchFixture::with_sources(15_000);
    let mut text =
        run_command(&mut fixture.bash("find src -name '*.rs' | sort | head -3000 | xargs cat"), 0);
    text.retain(|byte| byte.is_ascii_graphic() || matches!(byte, b' ' | b'\n'));
    let record = r#"{"id": 7, "name": "a task", "done": true, "tags": ["a", "b"]}"#;
    for (name, size, round_count) in [("1-KB", 1_000, 100), ("200-MB", 200_000_000, 5)] {
        fixture.write(name, text.iter().copied().cycle().take(size).collect::<Vec<_>>());
        for command in FILE_COMMANDS {
            compare_with_bash(&fixture, &command.replace("FILE", name), round_count);
        }
    }
    for (name, size, round_count) in [("1-KB.json", 1_000, 30), ("5-MB.json", 5_000_000, 5)] {
        fixture.write(name, format!("[{}]", vec![record; size / record.len()].join(",")));
        compare_with_bash(&fixture, &format!("jq -e 'all(.done)' {name}"), round_count);
    }
    for command in TREE_COMMANDS {
        compare_with_bash(&fixture, command, 9);
    }
    measure_recursive_search(&fixture);
    measure_first_run(&fixture);
}

fn compare_with_bash(fixture: &BenchFixture, command: &str, round_count: usize) {
    let tool = command.split(' ').next().unwrap();
    if tool != "for" && !has_tool(tool) {
        return;
    }
    let expected = fixture.bash(command).output().unwrap();
    let expected_code = expected.status.code().unwrap();
    let compiled = || fixture.donegate(&["exec", "--engine", "compiled", command]);
    assert_eq!(
        run_command(&mut compiled(), expected_code).len(),
        expected.stdout.len(),
        "{command}"
    );
    let candidates = vec![
        Candidate::from_commands("donegate", [compiled()], expected_code),
        Candidate::from_commands("bash", [fixture.bash(command)], expected_code),
    ];
    let medians =
        compare_candidates(&format!("`{}`", command.replace('|', "\\|")), round_count, candidates);
    report_target("Against bash", medians[1] / medians[0], 1.0);
}

fn measure_recursive_search(fixture: &BenchFixture) {
    let command = "! grep -rn 'no such text' src";
    if has_tool("bwrap") {
        let candidates = vec![
            Candidate::from_command(
                "donegate",
                fixture.donegate(&["check", "--fresh", "--run", command]),
            ),
            Candidate::from_command("GNU grep under bubblewrap", fixture.bubblewrap(command)),
        ];
        let medians = compare_candidates("Recursive search of 15,000 files", 15, candidates);
        report_target("Against bubblewrap", medians[1] / medians[0], 2.0);
    }
}

fn measure_first_run(fixture: &BenchFixture) {
    let cold_candidate = Candidate::new("donegate", || {
        fs::remove_dir_all(&fixture.state).unwrap();
        let mut check =
            fixture.donegate(&["check", "--run", "grep -q . 1-KB", "--run", "test -f 1-KB"]);
        measure_duration(|| drop(run_command(&mut check, 0)))
    });
    let medians = compare_candidates("First run on an empty cache", 5, vec![cold_candidate]);
    report_target("Against 1.5 seconds", 1.5 / medians[0], 1.0);
}
