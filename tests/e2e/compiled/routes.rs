//! Which route a command takes, and what happens when the guest gives up.

use serde_json::json;

use super::{write_criteria, write_optional_checks};
use crate::support::{Project, RunExt};

#[test]
fn explain_names_the_word_that_causes_a_wrap() {
    let cases = [
        ("grep -q a f && awk 1 f", "awk"),
        ("grep -q a f | grep -z a", "-z"),
        (r"grep '\(a\)\1' f", r"\(a\)\1"),
        ("ls -l", "-l"),
        ("find . -delete", "-delete"),
        ("jq 'to_entries' f", "to_entries"),
        ("echo a > out", "> out"),
        ("echo ${a:-b}", "${a:-b}"),
        ("echo $RANDOM", "$RANDOM"),
        ("PATH=bin; grep a f", "PATH"),
        ("LC_ALL=C grep a f", "LC_ALL=C"),
        ("while true; do :; done", "while"),
        ("test -f ~/a", "~/a"),
        ("./grep a f", "./grep"),
    ];
    let project = Project::new();
    let criteria = write_optional_checks(&project, cases.map(|(run, _)| run));
    let explained = project.run(&["explain", "--json", &criteria]).json();
    for ((run, word), check) in cases.iter().zip(explained["checks"].as_array().unwrap()) {
        assert_eq!(check["engine"], "wrapped", "{run}");
        assert!(check["why"].as_str().unwrap().starts_with(&format!("`{word}`")), "{check}");
    }
}

#[test]
fn check_that_sets_path_is_wrapped() {
    let project = Project::new();
    project.write("f", "a\n").write_script("bin/grep", "#!/bin/sh\nexit 1\n");
    let check = json!({ "run": "grep -q a f", "env": { "PATH": "bin:/usr/bin:/bin" } });
    project.check(&[&write_criteria(&project, vec![check])]).expect_statuses(&["fail"]);
}

#[test]
fn fallback_discards_output_and_runs_bash_on_same_input() {
    let project = Project::new();
    project.write("latin1", b"caf\xe9\n");
    let check = json!({ "run": "cat && grep -q . latin1 && wc -w < latin1", "stdin": "once\n", "expect_stdout": "once\n1" });
    let criteria = write_criteria(&project, vec![check]);
    let report = project.check(&[&criteria]).expect_code(0).json();
    assert_eq!(report["checks"][0]["engine"], "wrapped");
    assert!(report["checks"][0]["why"].as_str().unwrap().contains("gave up"));
    project.check(&["--no-native", &criteria]).expect_code(3).expect_statuses(&["error"]);
}

#[test]
fn negated_error_fails_check_and_keeps_exit_code() {
    let project = Project::new();
    project.write("f", "a\n");
    for run in [
        "! grep -q a gone",
        "! rg a gone",
        "! grep a < gone",
        "! jq -e . gone",
        "! grep -s a gone | grep -q b",
        "! { grep -q a gone; }",
    ] {
        let report = project
            .check(&["--run", run])
            .expect_statuses(&["fail"])
            .expect_text(if run.contains('<') { "cannot open gone" } else { "` failed (status" })
            .json();
        assert_eq!(report["checks"][0]["engine"], "compiled");
        assert_eq!(report["checks"][0]["exit_code"], 0);
    }
    for run in ["! grep -q b f", "! ls gone", "! test -e gone"] {
        project.check(&["--run", run]).expect_code(0);
    }
}

#[test]
fn path_access_is_identical_on_both_routes() {
    for project in Project::for_each_user() {
        let canary = project.home.join("canary");
        project
            .write(&canary, "secret\n")
            .write("private/key", "secret\n")
            .write("open", "secret\n");
        project.sh("ln -s ~/canary link && ln -s ~ door && echo secret > locked").expect_code(0);
        let (absolute, open) = (
            format!("cat {}", canary.display()),
            format!("cat {}", project.path("open").display()),
        );
        let commands = [
            &absolute,
            &open,
            "cat link",
            "cat door/*",
            "test -e link",
            "grep -Rc secret . | grep -c :1",
            "cat private/key",
            "grep -rh secret .",
            "ls private",
            "test -r locked",
            "cat locked",
            "cat ../home/canary",
        ];
        for grant in [["--deny-read", "private"], ["--allow-read", canary.to_str().unwrap()]] {
            project.sh("chmod 0 locked").expect_code(0);
            for command in commands {
                let run = |route: &[&str]| {
                    project.donegate(&["exec", command]).args(grant).args(route).run()
                };
                let (chosen, wrapped) = (run(&[]), run(&["--engine", "wrapped"]));
                assert_eq!(
                    (chosen.code, &chosen.stdout),
                    (wrapped.code, &wrapped.stdout),
                    "{command} {grant:?}"
                );
            }
        }
        project.run(&["exec", "--engine", "compiled", &absolute]).expect_no_text("secret");
        project
            .run(&[
                "exec",
                "--engine",
                "compiled",
                "--allow-read",
                canary.to_str().unwrap(),
                &absolute,
            ])
            .expect_text("secret");
    }
}

#[test]
fn ripgrep_without_path_or_stdin_searches_cwd() {
    let project = Project::new();
    project.write("f", "needle\n");
    project.run(&["exec", "--engine", "compiled", "rg needle"]).expect_text("f:needle");
    if crate::support::has_tools(&["rg"]) {
        project.run(&["exec", "--engine", "wrapped", "rg needle"]).expect_text("f:needle");
        project.donegate(&["exec", "rg needle"]).run_with_input("hay\n").expect_code(1);
    }
}

#[test]
fn compiled_check_sees_writes_of_wrapped_check() {
    let project = Project::new();
    let built =
        "mkdir out && for n in $(seq 80); do echo hay > out/$n; done && echo needle > out/7";
    let report = project
        .check(&["--run", built, "--run", "test $(grep -rl needle .) = ./out/7"])
        .expect_code(0)
        .json();
    assert_eq!(report["checks"][1]["engine"], "compiled");
}
