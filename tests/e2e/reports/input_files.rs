//! A link in the workspace makes donegate disclose no file that the capability set hides.

use serde_json::json;

use crate::support::{Project, RunExt};

const CRITERIA: &str = "[[check]]\nrun = 'true'\n";
const STATES: &str = "name: ship\nstates:\n  work:\n    initial: true\n  done:\n    final: true\n\
    transitions:\n  - from: work\n    to: done\n";
const PLAN: &str = "# Rhei: Shop\n\n## Tasks\n\n### Task 1: One\n**State:** work\n";

#[test]
fn linked_input_is_never_quoted_in_an_error() {
    let flow = "loop --flow states.yaml --plan shop.rhei.md";
    let cases = [
        ("donegate.toml", "check"),
        ("donegate.toml", "explain"),
        ("donegate.toml", "goal new objective"),
        ("donegate.toml", "hook install claude"),
        ("answer.json", "check --submission answer.json"),
        ("policy.toml", "check --policy policy.toml"),
        ("gate.toml", "bundle pack gate.toml -o ../packed.gate"),
        ("states.yaml", flow),
        ("shop.rhei.md", flow),
        (".agents/rhei/settings.json", flow),
    ];
    for (link, command) in cases {
        for project in Project::for_each_user() {
            project
                .write_criteria(CRITERIA)
                .write("states.yaml", STATES)
                .write("shop.rhei.md", PLAN);
            project.write(link, "").sh("$DONEGATE allow --deny-read .env").expect_code(0);
            for target in [project.home.join("hidden"), project.path(".env")] {
                project.write(&target, "---\nCANARY: [line\n---\n");
                project.sh(&format!("ln -sf {} {link}", target.display())).expect_code(0);
                let run = project.sh(&format!("$DONEGATE {command}"));
                run.expect_text("is a symbolic link").expect_no_text("CANARY");
            }
        }
    }
}

#[test]
fn valid_linked_input_is_refused_only_if_it_is_denied() {
    let project = Project::new();
    project.write("private/gate.toml", "[[check]]\nrun = 'echo CANARY'\n");
    project.write("private/data.json", "{\"token\": \"CANARY\"}").write("plain.toml", CRITERIA);
    let links = "ln -s private/gate.toml donegate.toml && ln -s private/data.json answer.json";
    project.sh(links).expect_code(0);
    for command in
        [&["check"][..], &["explain"], &["check", "plain.toml", "--submission", "answer.json"]]
    {
        project.run(command).expect_code(0);
        let run = project.run(&[command, &["--deny-read", "priv*"]].concat());
        run.expect_code(2).expect_text("is a symbolic link").expect_no_text("CANARY");
    }
}

#[test]
fn batch_criteria_linked_from_a_rollout_are_not_quoted() {
    let project = Project::new();
    project.write("../hidden", "CANARY line\n").write("../rollout/file", "");
    project.sh("ln -s ../hidden ../rollout/donegate.toml").expect_code(0);
    let job = json!({"id": 1, "workspace": "../rollout", "criteria": "../rollout/donegate.toml"});
    let run = project.donegate(&["batch"]).run_with_input(format!("{job}\n"));
    run.expect_text("is a symbolic link").expect_no_text("CANARY");
}

#[test]
fn outputs_and_result_report_the_same_for_every_hidden_target() {
    for project in Project::for_each_user() {
        project.write_criteria(&format!("outputs = ['link']\nrequire_result = true\n{CRITERIA}"));
        project.write("../text", "summary").write("../blank", "").write("private/text", "summary");
        project.sh("mkdir -m 0 ../locked").expect_code(0);
        let targets = [
            "../text",
            "../blank",
            "../missing",
            "../locked/file",
            "private/text",
            "private/missing",
        ];
        let violations = targets.map(|target| {
            project.sh(&format!("ln -sfn {target} link")).expect_code(0);
            let run = project.check(&["--result", "link", "--deny-read", "private"]);
            run.expect_code(1).json()["owed"].clone()
        });
        assert_eq!(violations[0].as_array().unwrap().len(), 2);
        assert!(violations.iter().all(|found| *found == violations[0]), "{violations:#?}");
    }
}

#[test]
fn init_detects_nothing_through_a_link_that_leaves_the_workspace() {
    let project = Project::new();
    project.write("../other/package.json", r#"{"scripts": {"lint": "eslint"}}"#);
    project.write("../other/Cargo.toml", "").write("../other/tests/test_one.py", "");
    project.sh("ln -s ../other/* .").expect_code(0);
    assert_eq!(project.run(&["init", "--json"]).expect_code(0).json()["checks"], json!([]));
}

#[test]
fn denied_output_schema_is_never_disclosed() {
    let project = Project::new();
    project.write("private/data.json", "{\"token\": \"CANARY\"}");
    project.sh("ln -s private/data.json schema.json").expect_code(0);
    for name in ["schema.json", "private/data.json"] {
        project.write_criteria(&format!("output_schema = '{name}'"));
        project.run(&["explain"]).expect_code(0);
        project.run(&["goal", "new", "Work", "--deny-read", "priv*"]).expect_code(2);
        project.run(&["goal", "show", "--schema"]).expect_no_text("CANARY");
    }
    project.write("private/gate.toml", "output_schema = 'data.json'");
    project.run(&["explain", "private/gate.toml", "--deny-read", "priv*"]).expect_code(0);
}
