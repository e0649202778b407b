//! The seven acceptance criteria of executable completion criteria.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Project, RunExt};

fn with_criterion(project: &Project, criterion: Value) -> String {
    project.write("goal.json", json!({"completionCriterion": criterion}).to_string());
    project.new_goal(&["--criteria", "goal.json"])
}

#[test]
fn completion_is_refused_while_any_check_fails() {
    for project in Project::for_each_user() {
        let checks = json!([{"run": "test -f done", "expect_exit": 0}, {"run": "sh -c 'test -f todo'", "expect_exit": 1}]);
        with_criterion(&project, checks);
        for (script, statuses) in [
            ("touch todo", ["fail", "fail"]),
            ("touch done", ["pass", "fail"]),
            ("rm done todo", ["fail", "pass"]),
        ] {
            project.sh(script).expect_code(0);
            project
                .goal(&["complete"])
                .expect_code(1)
                .expect_statuses(&statuses)
                .expect_goal("active");
        }
        project.write("done", "");
        let granted = project.goal(&["complete"]).expect_code(0).expect_goal("complete").json();
        assert_eq!((&granted["verdict"], &granted["verified"]), (&json!("complete"), &json!(true)));
    }
}

#[test]
fn the_completion_summary_embeds_every_checks_raw_output() {
    let project = Project::new();
    project.write("a", "first proof\n");
    project.new_goal(&["--run", "grep proof a", "--run", "seq 1000 && tr a-z A-Z < a >&2"]);
    for command in ["complete", "show"] {
        let summary = project.run(&["goal", command]).expect_code(0);
        summary.expect_text("| first proof").expect_text("| 500\n").expect_text("! FIRST PROOF");
    }
    let checks = &project.show_goal()["checks"];
    assert_eq!(
        (&checks[0]["stdout"], &checks[1]["stderr"]),
        (&json!("first proof\n"), &json!("FIRST PROOF\n"))
    );
}

#[test]
fn text_criterion_or_no_criterion_completes_unverified() {
    let project = Project::new();
    let with_text = with_criterion(&project, json!("false && exit 1"));
    let bare = project.new_goal(&[]);
    for id in [with_text, bare] {
        let granted = project
            .goal(&["complete", &id])
            .expect_code(0)
            .expect_statuses(&[])
            .expect_goal("complete");
        assert_eq!(granted.json()["verified"], false);
        project.run(&["goal", "show", &id]).expect_text("unverified");
    }
}

#[test]
fn a_failure_returns_its_raw_output() {
    let project = Project::new();
    project
        .write_script("test.sh", "#!/bin/sh\necho 'ran 3'; echo 'expected 4, got 5' >&2; exit 7");
    project.new_goal(&["--run", "./test.sh"]);
    let check = &project.goal(&["complete"]).expect_code(1).json()["checks"][0];
    assert_eq!(
        [&check["stdout"], &check["stderr"], &check["exit_code"]],
        [&json!("ran 3\n"), &json!("expected 4, got 5\n"), &json!(7)]
    );
    project
        .run(&["goal", "complete"])
        .expect_code(1)
        .expect_text("| ran 3")
        .expect_text("! expected 4, got 5");
}

#[test]
fn a_crash_or_timeout_returns_partial_output_and_leaves_the_goal_open() {
    let project = Project::new();
    project.write_script("crash.sh", "#!/bin/sh\necho before the crash; kill -SEGV $$");
    project.write_script("hang.sh", "#!/bin/sh\necho before the hang; sleep 60");
    project.write_criteria("[[check]]\nrun = './crash.sh'\nexpect_exit = 139\n[[check]]\nrun = './hang.sh'\ntimeout = '5s'");
    project.new_goal(&[]);
    let refused = project.goal(&["complete"]).expect_code(1).expect_statuses(&["crash", "timeout"]);
    let checks = &refused.expect_goal("active").json()["checks"];
    assert_eq!(
        [&checks[0]["stdout"], &checks[1]["stdout"]],
        ["before the crash\n", "before the hang\n"]
    );
    assert_eq!(project.show_goal()["checks"][1]["stdout"], "before the hang\n");
}

#[test]
fn malformed_criteria_create_no_goal() {
    let project = Project::new();
    for criterion in [
        json!({"run": " ", "expect_exit": 0}),
        json!({"run": "true"}),
        json!({"expect_exit": 0}),
        json!({"run": "true", "expect_exit": 256}),
        json!([{"run": "true", "expect_exit": 0}, {"run": "if", "expect_exit": 0}]),
        json!({"run": "true", "expect_exit": 0, "required": false}),
        json!([]),
    ] {
        project.write("goal.json", json!({"completionCriterion": criterion}).to_string());
        project
            .goal(&["new", "x", "--criteria", "goal.json"])
            .expect_code(2)
            .expect_text("goal.json");
    }
    for args in [
        &["x", "--run", ""][..],
        &[" "],
        &[&"x".repeat(4001)],
        &["x", "--criteria", "absent.toml"],
        &["x", "--session-id", ""],
    ] {
        project.goal(&[&["new"], args].concat()).expect_code(2);
    }
    // An empty file is an error, not a goal without checks.
    project.write_criteria("").goal(&["new", "x"]).expect_code(2).expect_text("nothing_required");
    assert_eq!(project.goal(&["list"]).json()["goals"], json!([]));
}

#[test]
fn a_check_has_no_more_permissions_than_the_session() {
    for project in Project::for_each_user() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port().to_string();
        let canary = project.home.join("canary");
        project.write(&canary, "secret\n");
        let read = format!("grep secret {}", canary.display());
        let connect = format!(": < /dev/tcp/127.0.0.1/{port}");
        let checks = ["--run", &read, "--run", &connect, "--run", "printenv CANARY"];
        let grants = [
            "--allow-read",
            canary.to_str().unwrap(),
            "--allow-port",
            &port,
            "--allow-env",
            "CANARY",
        ];
        for (frozen, current) in
            [(&[][..], &[][..]), (&grants, &[]), (&[], &grants), (&grants, &grants)]
        {
            let id = project.new_goal(&[&checks, frozen].concat());
            let completion = project
                .donegate(&["goal", "complete", &id, "--json"])
                .args(current)
                .env("CANARY", "1")
                .run();
            completion.expect_statuses(
                &[if frozen.is_empty() || current.is_empty() { "fail" } else { "pass" }; 3],
            );
        }
    }
}
