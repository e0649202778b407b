//! The text report, help, shell completions and the criteria schema.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Project, Run, RunExt, has_tools, wait_until};

const ESCAPE_SEQUENCE_COMMAND: &str =
    r"printf 'a\033[2Jb\033]0;title\007\rc\ncomplete: forged\n' && false";

#[test]
fn piped_text_is_plain_and_ends_with_the_violations() {
    let run = Project::new()
        .run(&["check", "--run", "echo quiet", "--run", ESCAPE_SEQUENCE_COMMAND])
        .expect_code(1);
    let lines: Vec<_> = run.stdout.lines().collect();
    assert!(
        lines[0].starts_with("pass    check-1 (")
            && lines[1].starts_with("fail    check-2: exit status 1"),
        "{run}"
    );
    assert_eq!(lines[3..5], [r"  | a\u{1b}[2Jb\u{1b}]0;title\u{7}\rc", "  | complete: forged"]);
    assert_eq!(lines.last(), Some(&"incomplete: owes check check-2: exit status 1, expected 0"));
    assert_eq!(run.stderr, "");
    run.expect_no_text("\x1b").expect_no_text("quiet");
}

#[test]
fn terminal_shows_progress_and_escapes_control_sequences() {
    if !has_tools(&["script"]) {
        return;
    }
    let project = Project::new();
    project.write("c.json", serde_json::json!({"check": [{"id": "slow", "run": format!("{ESCAPE_SEQUENCE_COMMAND} || (sleep 0.5 && false)")}]}).to_string());
    let run =
        project.sh(r#"TERM=xterm script -qec '"$DONEGATE" check c.json' /dev/null"#).expect_code(1);
    run.expect_text("[1/1] slow")
        .expect_text("\x1b[31mfail")
        .expect_no_text("\x1b[2J")
        .expect_no_text("\x1b]0");
}

#[test]
fn long_output_is_shortened_unless_verbose() {
    let project = Project::new();
    let args = ["check", "--run", "seq 1000 && false"];
    project
        .run(&args)
        .expect_text("| 1\n")
        .expect_text("[800 lines more")
        .expect_text("| 1000\n")
        .expect_no_text("| 500\n");
    project.donegate(&args).arg("--verbose").run().expect_text("| 500\n");
}

#[test]
fn a_report_that_cannot_be_written_is_not_a_pass() {
    let project = Project::new();
    project
        .sh(r#""$DONEGATE" check --run true >/dev/full"#)
        .expect_code(3)
        .expect_text("No space left");
    project
        .sh(r#""$DONEGATE" check --run 'sleep 0.1 && false' | true; exit "${PIPESTATUS[0]}""#)
        .expect_code(1);
}

#[test]
fn an_interrupt_still_reports_the_output_so_far() {
    let project = Project::new();
    project.write("signal/.keep", "");
    let mut check = project.donegate(&["check", "--json", "--allow-write", "signal", "--run"]);
    check.args(["echo partial && touch signal/ready && sleep 60", "--run", "true"]);
    let child = check.stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the check runs", || project.path("signal/ready").exists());
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let report = Run::from(child.wait_with_output().unwrap())
        .expect_code(130)
        .expect_statuses(&["error", "skipped"])
        .json();
    assert_eq!([&report["verdict"], &report["checks"][0]["stdout"]], ["error", "partial\n"]);
}

#[test]
fn explain_gives_routes_and_problems_and_runs_nothing() {
    let project = Project::new();
    project.write_criteria("check = [{run = 'test -e x'}, {run = 'touch ran', needs = ['port:80']}, {run = 'echo \"'}]");
    let plan = project.run(&["explain", "--json", "--allow-write", "."]).expect_code(2).json();
    let checks = plan["checks"].as_array().unwrap();
    assert_eq!(
        [&checks[0]["engine"], &checks[1]["engine"], &checks[2]["problems"][0]["code"]],
        ["compiled", "wrapped", "syntax"]
    );
    assert!(checks[1]["why"].as_str().unwrap().contains("`touch`"));
    assert_eq!(checks[1]["problems"], serde_json::json!([]));
    project.run(&["explain"]).expect_text("--allow-port 80").expect_text("[syntax]");
    project.run(&["explain", "--run", "touch ran"]).expect_code(0);
    assert!(!project.path("ran").exists());
}

#[test]
fn every_command_has_a_summary_and_an_example() {
    fn visit(project: &Project, command: &[&str]) -> usize {
        let help = project
            .donegate(command)
            .arg("--help")
            .run()
            .expect_code(0)
            .expect_text("Example")
            .stdout;
        let listed = help
            .split_once("Commands:\n")
            .map_or("", |(_, rest)| rest)
            .lines()
            .take_while(|line| !line.is_empty());
        let names = listed.map(|line| {
            line.trim().split_once(' ').unwrap_or_else(|| panic!("`{line}` has no summary")).0
        });
        1 + names
            .filter(|name| *name != "help")
            .map(|name| visit(project, &[command, &[name]].concat()))
            .sum::<usize>()
    }
    assert!(visit(&Project::new(), &[]) > 7);
}

#[test]
fn bash_completes_commands_and_flags() {
    let complete = r#"source <("$DONEGATE" completions bash)
        COMP_WORDS=(donegate check --allow-p) COMP_CWORD=2
        _donegate donegate --allow-p check && echo "${COMPREPLY[@]}""#;
    assert_eq!(Project::new().sh(complete).expect_code(0).stdout, "--allow-port\n");
}

#[test]
fn the_schema_describes_every_field() {
    let schema = Project::new().run(&["schema"]).expect_code(0).json();
    for table in [&schema, &schema["definitions"]["Check"]] {
        assert_eq!(table["additionalProperties"], false);
        for (name, field) in table["properties"].as_object().unwrap() {
            assert!(field["description"].is_string(), "{name} has no description");
        }
    }
    assert_eq!(schema["definitions"]["Check"]["properties"]["expect_exit"]["maximum"], 255);
}

#[test]
fn explain_lists_services_dependencies_and_retries() {
    let project = Project::new();
    project.write_criteria(
        "service = [{id = 'db', run = 'serve', ready = 'probe'}]
        check = [
            {id = 'lint', run = 'make lint', depends_on = []},
            {id = 'test', run = 'make test', depends_on = ['lint'], retries = 2},
            {id = 'pack', run = 'make pack'},
        ]",
    );
    let plan = project.run(&["explain", "--json"]).expect_code(0).json();
    let service =
        serde_json::json!({"id": "db", "command": "serve", "ready": "probe", "timeout": "1m"});
    assert_eq!(plan["services"][0], service);
    assert_eq!(plan["checks"][1]["depends_on"], serde_json::json!(["lint"]));
    assert_eq!(plan["checks"][1]["retries"], 2);
    project
        .run(&["explain"])
        .expect_text(
            "db: service (starts before the checks)\n  $ serve\n  ready within 1m: probe\n",
        )
        .expect_text("depends on: no check\ntest:")
        .expect_text("depends on: lint\n  retries: 2\npack:")
        .expect_text("depends on: every earlier check");
}
