//! Submitting to a goal with the user's own schema.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{build_verification, find_requirement};
use crate::support::{Project, RunExt};

fn build_schema() -> Value {
    json!({
        "type": "object",
        "properties": {"title": {"type": "string"}, "scores": {"type": "array", "items": {"maximum": 1}}},
        "required": ["title"],
        "additionalProperties": false,
    })
}

#[test]
fn invalid_payload_reports_each_field_and_allows_retry() {
    for project in Project::for_each_user() {
        project.create_goal_from(&json!({"output_schema": build_schema()}));
        let refused = project
            .submit(&json!({"scores": [0, 7], "extra": 1}))
            .expect_code(1)
            .expect_goal("active");
        refused
            .expect_text("output/title: is missing")
            .expect_text("output/scores/1: 7")
            .expect_text("output/extra: is not allowed");
        project.goal(&["complete"]).expect_code(1).expect_text("submit_criterion_failed");
        project.submit(&json!({"title": "t"})).expect_code(0);
        assert_eq!(
            project.goal(&["complete"]).expect_code(0).expect_goal("complete").json()["verified"],
            true
        );
    }
}

#[test]
fn valid_payload_is_final_until_completion_is_refused() {
    let project = Project::new();
    project.create_goal_from(&json!({"output_schema": build_schema(), "outputs": ["done"]}));
    let assert_blocked_by = |title: &str| {
        let before = project.list_event_kinds();
        project.submit(&json!({"title": "late"})).expect_code(1).expect_text("already_submitted");
        assert_eq!(
            (project.list_event_kinds(), &project.show_goal()["submission"]["output"]["title"]),
            (before, &json!(title))
        );
    };
    project.submit(&json!({"title": "first"})).expect_code(0);
    assert_blocked_by("first");
    for command in ["check", "amend", "pause", "complete", "resume"] {
        project.goal(&[command]);
    }
    assert_blocked_by("first");

    project.goal(&["complete"]).expect_code(1);
    project.submit(&json!({})).expect_code(1).expect_text("output/title");
    project.submit(&json!({"title": "second"})).expect_code(0);
    assert_blocked_by("second");
    project.write("done", "").goal(&["complete"]).expect_code(0);
    project.submit(&json!({"title": "third"})).expect_code(1).expect_goal("complete");
}

#[test]
fn schema_is_frozen_and_amendment_cannot_remove_submit_gate() {
    let project = Project::new();
    project
        .write("schema.json", build_schema().to_string())
        .write_criteria("output_schema = 'schema.json'")
        .new_goal(&[]);
    project.write("schema.json", "true");
    project.submit(&json!({})).expect_code(1);
    project.goal(&["amend", "--run", "true"]).expect_code(2).expect_text("cannot be removed");
    project.goal(&["amend"]).expect_code(0);
    project.submit(&json!({})).expect_code(0);
    // Completion validates the stored output against the amended schema.
    project.write("schema.json", build_schema().to_string()).goal(&["amend"]).expect_code(0);
    project.goal(&["complete"]).expect_code(1).expect_text("output_validation_failed");
}

#[test]
fn verification_is_required_only_if_schema_declares_it() {
    let declared = json!({"properties": {"verification": {"type": "object"}}});
    let by_reference = json!({"allOf": [{"$ref": "#/$defs/base"}], "$defs": {"base": declared}});
    for (schema, code) in [(json!({"type": "object"}), 0), (declared, 1), (by_reference, 1)] {
        let project = Project::new();
        let cid = project.create_goal_from(&json!({"output_schema": schema}));
        project.submit(&json!({})).expect_code(0);
        let completion = project.goal(&["complete"]).expect_code(code);
        if code == 1 {
            assert_eq!(
                find_requirement(&completion.json(), "verification")["code"],
                "verification_missing"
            );
            project.submit(&json!({"verification": build_verification(&cid, &[])})).expect_code(0);
            project.goal(&["complete"]).expect_code(0);
        }
    }
}

#[test]
fn missing_required_verification_gives_one_diagnostic_with_code() {
    let project = Project::new();
    project.create_goal_from(&json!({"output_schema": {"required": ["verification"]}}));
    let rejected = project.submit(&json!({})).expect_code(1).json();
    assert_eq!(
        rejected["problems"],
        json!(["output/verification: is missing [verification_missing]"])
    );
    project
        .submit(
            &json!({"verification": {"results": [{"id": "submit-output", "status": "FAILED"}]}}),
        )
        .expect_code(0);
    project.goal(&["complete"]).expect_code(1).expect_text("submit_criterion_failed");
}

#[test]
fn claim_that_contradicts_check_result_blocks_completion() {
    let project = Project::new();
    let cid = project.create_goal_from(&json!({"output_schema": true, "check": [{"id": "lint", "run": "test -f clean", "required": false}]}));
    project
        .submit(&json!({"verification": build_verification(&cid, &[("lint", "pass")])}))
        .expect_code(0);
    project.goal(&["complete"]).expect_code(1).expect_text("self_report_contradicted");
    project
        .submit(&json!({"verification": build_verification(&cid, &[("lint", "fail")])}))
        .expect_code(0);
    project.goal(&["complete"]).expect_code(0);
}

#[test]
fn invalid_schema_creates_no_goal_and_fetches_no_reference() {
    let project = Project::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let outside = project.home.join("schema.json");
    project.write(&outside, "true").write("cut.json", "{");
    for schema in [
        json!({"$ref": format!("http://{}/schema.json", server.local_addr().unwrap())}),
        json!({"$ref": format!("file://{}", outside.display())}),
        json!({"$ref": "#/nowhere"}),
        json!({"type": "text"}),
        json!({"pattern": "("}),
        json!(outside),
        json!("cut.json"),
        json!("absent.json"),
        json!(7),
    ] {
        project.write("task.json", json!({"output_schema": schema}).to_string());
        project.goal(&["new", "x", "--criteria", "task.json", "--allow-net"]).expect_code(2);
    }
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(project.goal(&["list"]).json()["goals"], json!([]));
}

#[test]
fn backtracking_pattern_times_out() {
    let project = Project::new();
    // Some 2^32 steps: far past the limit, and yet finite.
    project
        .write_criteria("assertions = [{ path = 'text', op = 'matches', value = '^(a|a)*$' }]")
        .new_goal(&[]);
    project.write("output.json", json!({"text": "a".repeat(32) + "!"}).to_string());
    project.goal(&["submit", "--file", "output.json", "--timeout", "300ms"]).expect_code(0);
    project
        .goal(&["complete", "--timeout", "300ms"])
        .expect_code(1)
        .expect_goal("active")
        .expect_text("time limit");
}

#[test]
fn irregular_json_payload_is_rejected_or_parsed_consistently() {
    let project = Project::new();
    project.create_goal_from(&json!({"output_schema": true}));
    let submit = |bytes: &[u8], more: &[&str]| {
        project
            .donegate(&["goal", "submit", "--file", "-", "--json"])
            .args(more)
            .run_with_input(bytes)
    };
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for (bytes, cause) in [
        (&b""[..], "EOF"),
        (b"{} {}", "trailing"),
        (b"```json\n{}\n```", "near: ```json"),
        (b"\xff\xfe{}", "UTF-8"),
        (deep.as_bytes(), "100 levels"),
        (b"1e999", "too large"),
    ] {
        submit(bytes, &[]).expect_code(1).expect_text(cause);
    }
    submit(&vec![b' '; 17 << 20], &[]).expect_code(1).expect_text("16 MiB");
    let cid = "bagaaieraimsyz73yh7tqg3mkimbt7ayk37da5qbxhashgveky5blrcbje53q";
    submit(br#"{"b":2,"a":1}"#, &["--output-cid", cid]).expect_code(1).expect_text("outputCid");
    let saved_on_windows = "\u{feff}\r\n{\"a\": 1.0,\r\n \"b\": 2}\r\n";
    assert_eq!(
        submit(saved_on_windows.as_bytes(), &["--output-cid", cid]).expect_code(0).json()["output_cid"],
        cid
    );
}

#[test]
fn stored_output_with_cid_mismatch_blocks_completion() {
    let project = Project::new();
    project.create_goal_from(&json!({"output_schema": build_schema()}));
    project.submit(&json!({"title": "sent"})).expect_code(0);
    let ledger = rusqlite::Connection::open(project.state.join("ledger.sqlite")).unwrap();
    ledger.execute(r#"UPDATE submissions SET output = '{"title":"other"}'"#, []).unwrap();
    project.goal(&["complete"]).expect_code(1).expect_text("output_cid_mismatch");
}

#[test]
fn check_requires_submission_and_goal_without_schema_rejects_one() {
    let project = Project::new();
    project.new_goal(&["--run", "true"]);
    project.submit(&json!({})).expect_code(2).expect_text("takes no submission");
    project
        .write_criteria("output_schema = { type = 'array' }")
        .write("good.json", "[]")
        .write("bad.json", "{");
    project.check(&[]).expect_code(1).expect_text("submit_criterion_failed");
    project.check(&["--submission", "bad.json"]).expect_code(1).expect_text("EOF");
    project.check(&["--submission", "good.json"]).expect_code(0);
}
