//! A real suite inside the sandbox and outside it: a cold build and test of the `tempfile` crate,
//! which starts hundreds of processes and writes hundreds of files.
//!
//! `DONEGATE_ROUNDS` sets the number of measured rounds, each of which takes about a minute.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use crate::harness::{
    BenchFixture, Candidate, compare_candidates, get_tools_directory, measure_duration,
    report_target, run_command,
};
use crate::hook::build_hook_command;

const SUITE: &str = "cargo test --offline && cargo test --offline --release";

fn create_fixture() -> Option<BenchFixture> {
    let project = get_tools_directory().join("suites/tempfile");
    if !project.exists() {
        println!("\nThe suite is not installed; `.ci/setup` installs it.");
        return None;
    }
    let fixture = BenchFixture::new();
    run_command(fixture.command("cp", &["-rT"]).arg(project).arg("."), 0);
    fixture.write(".gitignore", "/target\n");
    fixture.write("donegate.toml", format!("[[check]]\nrun = '{SUITE}'"));
    fixture.commit();
    Some(fixture)
}

pub fn run() {
    let Some(fixture) = create_fixture() else { return };
    let create_cold_candidate = |name: &str, mut command: Command| {
        set_cargo_environment(&mut command);
        let leftovers = [fixture.root.join("target"), fixture.state.join("results")];
        Candidate::new(name, move || {
            let elapsed = measure_duration(|| drop(run_command(&mut command, 0)));
            // Only the unsandboxed run leaves `target`. Discarding the scratch layer is measured.
            for directory in &leftovers {
                let _ = fs::remove_dir_all(directory);
            }
            elapsed
        })
    };
    let check = ["check", "--sandbox", "namespaces"];
    let candidates = vec![
        create_cold_candidate("outside", fixture.bash(SUITE)),
        create_cold_candidate("unobserved", fixture.donegate(&[&check[..], &["--fresh"]].concat())),
        create_cold_candidate("observed, with nothing to reuse", fixture.donegate(&check)),
    ];
    let round_count = env::var("DONEGATE_ROUNDS").map_or(1, |count| count.parse().unwrap());
    let medians = compare_candidates("Building and testing `tempfile`", round_count, candidates);
    report_target("Seconds outside", medians[0], 10.0);
    report_target("Speed unobserved, over that outside", medians[0] / medians[1], 1.0 / 1.03);
    report_target("Speed observed, over that outside", medians[0] / medians[2], 1.0 / 1.1);
}

/// A stop after `donegate check` passed, and one after a docs edit.
pub fn measure_cached_stops() {
    let Some(fixture) = create_fixture() else { return };
    let measure_command = |mut command: Command| {
        set_cargo_environment(&mut command);
        measure_duration(|| drop(run_command(&mut command, 0)))
    };
    let send_event = |event| measure_command(build_hook_command(&fixture, event, "one"));
    let edit_file = |path: &str| {
        send_event("UserPromptSubmit");
        fixture.write(path, fs::read_to_string(fixture.root.join(path)).unwrap() + "// edited\n");
        std::thread::sleep(Duration::from_millis(20));
    };
    let suite_time = measure_command(fixture.bash(SUITE));
    fs::remove_dir_all(fixture.root.join("target")).unwrap();
    edit_file("src/util.rs");
    measure_command(fixture.donegate(&["check"]));
    let after_check = send_event("Stop");
    edit_file("README.md");
    let after_docs_edit = send_event("Stop");

    println!("\n| `tempfile` | ms |\n|---|--:|");
    let stops =
        [("a stop after `check`", after_check), ("a stop after a docs edit", after_docs_edit)];
    for (name, time) in [("the suite", suite_time)].iter().chain(&stops) {
        println!("| {name} | {:.1} |", time.as_secs_f64() * 1000.0);
    }
    for (name, time) in stops {
        report_target(
            &format!("The suite over {name}"),
            suite_time.div_duration_f64(time),
            1.0 / 0.03,
        );
    }
}

/// Passes the real toolchain's paths, since the fixture's home directory has no toolchain.
fn set_cargo_environment(command: &mut Command) {
    for (variable, default_name) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        let get_default_path = || env::home_dir().unwrap().join(default_name);
        command.env(variable, env::var_os(variable).map_or_else(get_default_path, PathBuf::from));
    }
    command.env("PATH", env::var_os("PATH").unwrap());
}
