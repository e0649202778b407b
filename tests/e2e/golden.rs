//! What the released version stored must open whole. `tests/golden/record` made the files.

#[path = "../golden/subset.rs"]
mod subset;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use self::subset::assert_subset;
use crate::support::{Project, Run, RunExt, get_repository_root};

/// A copy of the golden files, mounted at `/srv` where they were recorded.
struct GoldenFixture(Project);

impl GoldenFixture {
    fn new() -> Self {
        let project = Project::new();
        let mut copy = project.command("cp");
        copy.arg("-rT").arg(get_golden_path("")).arg(&project.root).run().expect_code(0);
        project.sh("mkdir data out && ln -s \"$DONEGATE_HOME/code\" state/code").expect_code(0);
        project.sh("cd project && git init -q -b main && git add -A").expect_code(0);
        Self(project)
    }

    fn run(&self, args: &[&str]) -> Run {
        let script = r#"mount --bind . /srv && cd /srv/project && exec "$@""#;
        self.0
            .command("unshare")
            .args(["--map-root-user", "--mount", "sh", "-c", script, "sh"])
            .arg(self.0.binary())
            .args(args)
            .envs([("HOME", "/srv/home"), ("DONEGATE_HOME", "/srv/state")])
            .run()
    }

    fn find_goal(&self, objective: &str) -> String {
        let goals = read_golden("printed/list.json")["goals"].take();
        let mut goals = goals.as_array().unwrap().iter();
        let goal = goals.find(|goal| goal["objective"] == objective).unwrap();
        goal["id"].as_str().unwrap().to_owned()
    }
}

fn get_golden_path(relative_path: &str) -> PathBuf {
    get_repository_root().join("tests/golden/v1").join(relative_path)
}

/// The recorded JSON, less the active goals' elapsed time, which depends on the clock.
fn read_golden(relative_path: &str) -> Value {
    fn remove_elapsed_time(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                if fields.get("status").is_some_and(|status| status == "active") {
                    fields.remove("time_used_ms");
                }
                fields.values_mut().for_each(remove_elapsed_time);
            }
            Value::Array(items) => items.iter_mut().for_each(remove_elapsed_time),
            _ => {}
        }
    }
    let bytes = fs::read(get_golden_path(relative_path)).unwrap();
    let mut value = serde_json::from_slice(&bytes).unwrap();
    remove_elapsed_time(&mut value);
    value
}

#[test]
fn released_ledger_prints_every_recorded_field() {
    let fixture = GoldenFixture::new();
    let expected = read_golden("printed/list.json");
    assert_subset(&expected, &fixture.run(&["goal", "list", "--all", "--json"]).json(), "list");
    let goals = expected["goals"].as_array().unwrap();
    for status in ["active", "paused", "blocked", "complete", "cancelled"] {
        assert!(goals.iter().any(|goal| goal["status"] == status), "no goal is {status}");
    }
    for id in goals.iter().map(|goal| goal["id"].as_str().unwrap()) {
        for command in ["show", "log"] {
            let name = format!("printed/{command}-{id}.json");
            let actual = fixture.run(&["goal", command, id, "--json"]).expect_code(0).json();
            assert_subset(&read_golden(&name), &actual, &name);
        }
    }
}

#[test]
fn released_goal_completes_once_its_check_passes() {
    let fixture = GoldenFixture::new();
    let id = fixture.find_goal("Paused goal");
    fixture.run(&["goal", "resume", &id]).expect_code(0);
    fixture.run(&["goal", "complete", &id]).expect_code(1);
    fixture.0.write("project/other", "");
    fixture.run(&["goal", "complete", &id]).expect_code(0);
}

#[test]
fn released_proof_gives_the_recorded_receipt() {
    let fixture = GoldenFixture::new();
    let id = fixture.find_goal("Compute the value");
    let actual = fixture.run(&["goal", "receipt", &id]).expect_code(0).json();
    assert_subset(&read_golden("statements/goal.json"), &actual, "receipt");
}

#[test]
fn released_grants_are_listed() {
    let fixture = GoldenFixture::new();
    let actual = fixture.run(&["allow", "--json"]).expect_code(0).json();
    assert_subset(&read_golden("printed/allow.json"), &actual, "allow");
}

#[test]
fn released_install_records_restore_the_original_settings() {
    let fixture = GoldenFixture::new();
    for harness in ["claude", "gemini"] {
        fixture.run(&["hook", "uninstall", harness]).expect_code(0);
    }
    assert_eq!(fixture.0.read("home/.claude/settings.json"), "{\"theme\":   \"dark\"}\n");
    assert!(!fixture.0.path("home/.gemini").exists());
}

#[test]
fn released_bundle_keeps_its_fields_and_signature() {
    let fixture = GoldenFixture::new();
    let actual = fixture.run(&["bundle", "inspect", "team.gate", "--json"]).expect_code(0).json();
    assert_subset(&read_golden("printed/bundle.json"), &actual, "bundle");
    fixture.run(&["bundle", "verify", "team.gate", "--trust", "team.pub"]).expect_code(0);
}

#[test]
fn released_receipt_verifies_against_its_tree_and_criteria() {
    let fixture = GoldenFixture::new();
    let args = [
        "verify",
        "../receipt.json",
        "--trust",
        "team.pub",
        "--criteria",
        "donegate.toml",
        "--json",
    ];
    let expected = json!({"holds": true, "authentic": true, "tree_matches": true});
    assert_subset(&expected, &fixture.run(&args).expect_code(0).json(), "verify");
    fixture.0.write("project/value.txt", "41\n");
    fixture.run(&args).expect_code(1);
}

#[test]
fn released_report_round_trips() {
    let expected = read_golden("report.json");
    let report: donegate::Report = serde_json::from_value(expected.clone()).unwrap();
    assert_subset(&expected, &serde_json::to_value(report).unwrap(), "report");
}
