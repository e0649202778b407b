//! `donegate init --hooks`

use serde_json::json;

use crate::support::{Project, Run, RunExt};

/// Runs with a `PATH` that has no real agent.
fn run_init(project: &Project, arguments: &[&str]) -> Run {
    let programs = project.base.join("programs");
    project.write_script(programs.join("gemini"), "#!/bin/sh\n");
    project.donegate(&["init", "--hooks"]).args(arguments).env("PATH", programs).run()
}

#[test]
fn init_hooks_gates_each_installed_harness_and_reports_failures_and_grants() {
    for project in Project::for_each_user() {
        let criteria = "[[check]]\nid = 'readme'\nrun = 'test -f README'\n\
                        [[check]]\nid = 'database'\nrun = 'test -f db'\nneeds = ['port:5432']\n";
        project.write_criteria(criteria).write(project.home.join(".claude/settings.json"), "{}");
        run_init(&project, &[])
            .expect_code(0)
            .expect_text("Failing already: readme, database")
            .expect_text("donegate allow --allow-port 5432");
        assert_eq!(project.read("donegate.toml"), criteria);
        for name in ["claude", "gemini"] {
            let settings = project.read(project.home.join(format!(".{name}/settings.json")));
            assert!(settings.contains(&format!(" hook {name} ")), "{settings}");
        }
        assert!(!project.home.join(".codex").exists());
    }
}

#[test]
fn init_hooks_keeps_the_deadline_of_an_installed_hook() {
    let project = Project::new();
    project.run(&["hook", "install", "claude", "--deadline", "42m"]).expect_code(0);
    let path = project.home.join(".claude/settings.json");
    let original = project.read(&path);
    run_init(&project, &[]).expect_code(0).expect_text("no checks");
    assert_eq!(project.read(&path), original);
}

#[test]
fn init_hooks_gates_other_harnesses_if_one_has_invalid_settings() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = 'test -f donegate.toml'");
    project.write(project.home.join(".claude/settings.json"), "{ invalid");
    let output = run_init(&project, &["--json"]).expect_code(2).json();
    assert_eq!(output["hooks"][0]["harness"], "gemini");
    assert_eq!(output["report"]["verdict"], json!("complete"));
    assert!(output["steps"][0].as_str().unwrap().starts_with("claude is not gated"), "{output}");
}
