//! MoltNet's tasks and `successCriteria`.

use serde_json::{Value, json};

use super::{build_verification, find_requirement};
use crate::support::Project;

const UUID: &str = "0b7f4d52-9c1e-4a63-8f20-5d3e6a7b8c9D";

fn build_rubric() -> Value {
    let criterion = |id, weight| json!({"id": id, "description": "a criterion", "weight": weight, "scoring": "boolean"});
    json!({"rubricId": "r", "version": "1", "criteria": [criterion("a", 0.25), criterion("b", 0.75)]})
}

fn build_judge_input() -> Value {
    json!({"targetTaskId": UUID, "targetAttemptN": 2, "successCriteria": {"version": 1, "rubric": build_rubric()}})
}

/// Each of `invalid_values` is a pointer into `valid` and a value that must be rejected there.
/// Then `valid` must reach `complete`. Returns the stored output.
fn assert_task_validation(task_type: &str, valid: Value, invalid_values: Value) -> Value {
    let is_judge = valid.get("scores").is_some();
    let input = if is_judge { build_judge_input() } else { json!({"brief": "do it"}) };
    assert_validation_for_input(task_type, input, valid, invalid_values)
}

fn assert_validation_for_input(
    task_type: &str,
    input: Value,
    mut valid: Value,
    invalid_values: Value,
) -> Value {
    let project = Project::new();
    let is_producer = input.get("brief").is_some();
    let cid = project.create_goal_from(
        &json!({"id": UUID, "taskType": task_type, "input": input, "status": "running"}),
    );
    let record = build_verification(&cid, &[("submit-output", "pass")]);
    let mut invalid_values = invalid_values.as_object().unwrap().clone();
    invalid_values.insert("/unknown".into(), json!(1));
    if !is_producer {
        invalid_values.insert("/verification".into(), record);
    } else {
        valid["verification"] = record;
        invalid_values.extend([
            ("/verification/inputCid".into(), json!("other")),
            ("/verification/passed".into(), json!(false)),
        ]);
    }
    for (pointer, value) in invalid_values {
        let mut invalid = valid.clone();
        let (parent, field) = pointer.rsplit_once('/').unwrap();
        invalid.pointer_mut(parent).unwrap()[field] = value;
        project.submit(&invalid).expect_code(1).expect_text(&format!("output{pointer}:"));
    }
    project.goal(&["complete"]).expect_code(1).expect_text("submit_criterion_failed");
    project.submit(&json!({"output": valid})).expect_code(0);
    assert_eq!(
        project.goal(&["complete"]).expect_code(0).expect_goal("complete").json()["verified"],
        true
    );
    project.goal(&["show", "--output"]).json()
}

fn build_scores(more: Value) -> Value {
    let mut output = json!({
        "scores": [{"criterionId": "a", "score": 0, "rationale": "no"}, {"criterionId": "b", "score": 1, "rationale": "yes"}],
        "composite": 0.75,
        "verdict": "fair",
    });
    output.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    output
}

fn add_checklist(mut output: Value) -> Value {
    let assertion = |passed| json!({"id": "x", "text": "t", "passed": passed, "evidence": "e"});
    output["scores"][0]["assertions"] = json!([assertion(true), assertion(false)]);
    output["scores"][1]["assertions"] = json!([assertion(true)]);
    output
}

#[test]
fn fulfill_brief_output_is_validated() {
    let commit = json!({"sha": "abcdef0", "message": "", "diaryEntryId": null});
    assert_task_validation(
        "fulfill_brief",
        json!({"branch": "b", "summary": "s", "commits": [commit], "pullRequestUrl": null, "diaryEntryIds": [UUID]}),
        json!({"/commits/0/sha": "abcdef", "/commits/0/diaryEntryId": "1234", "/branch": "", "/pullRequestUrl": 1}),
    );
}

#[test]
fn run_eval_output_is_validated() {
    let stored = assert_task_validation(
        "run_eval",
        json!({"response": "r", "artifacts": [{"path": "p", "cid": "c"}]}),
        json!({"/response": "", "/artifacts": null, "/totalTokens": 5, "/durationMs": 5, "/traceparent": "t"}),
    );
    let keys: Vec<_> = stored.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["response", "artifacts", "verification", "totalTokens", "durationMs"]);
}

#[test]
fn curate_pack_output_is_validated() {
    let entries = json!([{"entryId": UUID, "rank": 1.5, "rationale": "r"}]);
    let checkpoints = json!([{"phase": "p", "candidateIds": [], "notes": "n"}]);
    assert_task_validation(
        "curate_pack",
        json!({"packId": UUID, "packCid": "c", "summary": "s", "entries": entries, "recipeParams": {"any": 1}, "checkpoints": checkpoints}),
        json!({"/entries": [], "/entries/0/rank": 0.5, "/packId": UUID.replace('-', ""), "/checkpoints/0/notes": ""}),
    );
}

#[test]
fn render_pack_output_is_validated() {
    assert_task_validation(
        "render_pack",
        json!({"renderedPackId": null, "renderedCid": "c", "renderMethod": "pi:m", "summary": "s", "byteSize": 0.5, "entriesRendered": 0}),
        json!({"/byteSize": -1, "/renderedPackId": "p", "/renderMethod": "m", "/summary": null}),
    );
}

#[test]
fn freeform_output_is_validated() {
    let artifact = json!({"kind": "k", "title": "t", "sizeBytes": 1, "body": "", "url": "u"});
    assert_task_validation(
        "freeform",
        json!({"summary": "s", "artifacts": [artifact]}),
        json!({"/artifacts": vec![&artifact; 21], "/artifacts/0/body": "x".repeat(65_537), "/artifacts/0/sizeBytes": 0.5, "/branch": null, "/result": {}, "/proposedTaskType": {"name": "n", "rationale": "r"}}),
    );
}

#[test]
fn assess_brief_output_is_validated() {
    let mut valid = build_scores(json!({"composite": 0.1, "judgeModel": ""}));
    valid["scores"][0]["evidence"] =
        json!({"commitsVerified": 1, "commitsTotal": 2, "signatureFailures": ["f"]});
    assert_task_validation(
        "assess_brief",
        valid,
        json!({"/scores": [], "/scores/0/score": 1.1, "/scores/0/evidence/other": 1, "/verdict": ""}),
    );
}

#[test]
fn judge_pack_output_is_validated() {
    assert_task_validation(
        "judge_pack",
        add_checklist(build_scores(json!({"composite": 0.1, "rendererBinaryCid": null}))),
        json!({"/scores/0/score": 0.5, "/scores/1/score": 0, "/scores/1/assertions": [], "/composite": 2}),
    );
}

#[test]
fn judge_eval_attempt_output_is_validated() {
    assert_task_validation(
        "judge_eval_attempt",
        add_checklist(build_scores(
            json!({"targetTaskId": UUID, "targetAttemptN": 2.0, "variantLabel": "a-b", "composite": 0.7505}),
        )),
        json!({
            "/targetTaskId": UUID.replace('0', "1"),
            "/targetAttemptN": 1,
            "/variantLabel": "a - b",
            "/scores/0/criterionId": "c",
            "/scores/1/criterionId": "a",
            "/scores/1/score": 0.5,
            "/composite": 0.752,
            "/traceparent": "t",
        }),
    );
}

#[test]
fn pr_review_output_is_validated() {
    let valid = build_scores(json!({}));
    let reversed = json!([valid["scores"][1], valid["scores"][0]]);
    assert_task_validation(
        "pr_review",
        valid,
        json!({"/scores": reversed, "/scores/0/score": 0.5, "/scores/0/rationale": "", "/composite": 0.7501}),
    );
}

fn build_contract_input() -> Value {
    let properties = json!({
        "category": {"type": "string", "enum": ["bug", "feature"]},
        "pattern": {"type": ["string", "null"]},
        "lines": {"type": "array", "items": {"type": "integer", "minimum": 1}, "maxItems": 2},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["category"], "additionalProperties": false});
    json!({"brief": "triage", "outputContract": {"version": 1, "schema": schema}})
}

#[test]
fn freeform_result_is_validated_against_output_contract() {
    let result = json!({"category": "bug", "pattern": null, "lines": [3]});
    let stored = assert_validation_for_input(
        "freeform",
        build_contract_input(),
        json!({"summary": "s", "result": result}),
        json!({"/result": null, "/result/category": "other", "/result/lines": [1, 2, 3], "/result/extra": 1}),
    );
    assert_eq!(stored["result"], result);
}

#[test]
fn output_contract_requires_a_result() {
    let project = Project::new();
    let cid =
        project.create_goal_from(&json!({"taskType": "freeform", "input": build_contract_input()}));
    let output = json!({"summary": "s", "verification": build_verification(&cid, &[])});
    project.submit(&output).expect_code(1).expect_text("output/result: is missing");
    project.write("output.json", output.to_string());
    project
        .check(&["task.json", "--submission", "output.json"])
        .expect_code(1)
        .expect_text("output/result: is missing");
}

fn build_classify_input() -> Value {
    json!({"version": 1, "state": {"title": "It crashes"}, "questions": {
        "kind": {"type": "choice", "instructions": "i", "criteria": {"bug": "b", "feature": "f"}},
        "severity": {"type": "score", "instructions": "i", "criteria": ["low", "medium", "high"]},
        "urgent?": {"type": "bool", "instructions": "i", "criteria": {"true": "t", "false": "f"}},
    }})
}

#[test]
fn classify_answers_are_validated_against_questions() {
    let answers = json!({
        "kind": {"type": "choice", "choice": "bug", "probabilities": {"bug": 0.7, "feature": 0.3005}, "confidence": 1},
        "severity": {"type": "score", "score": 2, "confidence": 0.5},
        "urgent?": {"type": "bool", "probability": 0},
    });
    assert_validation_for_input(
        "classify",
        build_classify_input(),
        json!({"version": 1, "answers": answers}),
        json!({
            "/version": 2,
            "/answers/extra": answers["urgent?"],
            "/answers/kind/choice": "other",
            "/answers/kind/probabilities": {"bug": 0.7, "feature": 0.2},
            "/answers/kind/probabilities/other": 0,
            "/answers/severity/score": 2.1,
            "/answers/urgent?/type": "score",
            "/answers/urgent?/probability": 1.1,
        }),
    );
}

#[test]
fn invalid_output_contract_or_question_creates_no_goal() {
    let project = Project::new();
    let contract = json!({"taskType": "freeform", "input": build_contract_input()});
    let classify = json!({"taskType": "classify", "input": build_classify_input()});
    for (task, pointer, value, expected) in [
        (&contract, "/taskType", json!("fulfill_brief"), "only a freeform task"),
        (&contract, "/input/outputContract", json!(null), "outputContract"),
        (&contract, "/input/outputContract/version", json!(2), "only version 1"),
        (&contract, "/input/outputContract/schema", json!(true), "`type` is `object`"),
        (&contract, "/input/outputContract/schema/required", json!("category"), "bad_schema"),
        (
            &contract,
            "/input/outputContract/schema/properties/lines/items",
            json!({"$ref": "#"}),
            "supports only the keywords",
        ),
        (&classify, "/input/version", json!(2), "needs `version` 1"),
        (&classify, "/input/questions", json!({}), "at least one entry"),
        (&classify, "/input/questions/kind/type", json!("rank"), "rank"),
        (&classify, "/input/questions/severity/criteria", json!(["low"]), "at least two levels"),
        (
            &classify,
            "/input/questions/urgent?/criteria",
            json!({"yes": "y", "no": "n"}),
            "exactly the keys",
        ),
    ] {
        let mut task = task.clone();
        *task.pointer_mut(pointer).unwrap() = value;
        project.write("task.json", task.to_string());
        project.goal(&["new", "x", "--criteria", "task.json"]).expect_code(2).expect_text(expected);
    }
    assert_eq!(project.goal(&["list"]).json()["goals"], json!([]));
}

fn build_task(task_type: &str, success: Value) -> Value {
    json!({"taskType": task_type, "input": {"successCriteria": success}})
}

#[test]
fn submit_gate_is_added_once_and_always_required() {
    let description = "Call `submit_freeform_output` exactly once with valid structured output.";
    let gate = |required| json!({"id": "submit-output", "kind": "submit-tool-call", "description": description, "required": required});
    let older = json!({"id": "submit-output", "kind": "gate", "description": description});
    let injected = json!({"successCriteria": {"version": 1, "gates": [gate(true)]}});
    let cid = donegate_core::support::cid::compute_cid(&injected.to_string()).unwrap();
    for (gates, is_same_input) in [
        (json!([]), true),
        (json!([gate(true)]), true),
        (json!([older]), true),
        (json!([gate(false)]), false),
    ] {
        let project = Project::new();
        assert_eq!(
            project
                .create_goal_from(&build_task("freeform", json!({"version": 1, "gates": gates})))
                == cid,
            is_same_input
        );
        let refused = project.goal(&["complete"]).expect_code(1).json();
        let ids: Vec<_> = refused["promises"]
            .as_array()
            .unwrap()
            .iter()
            .map(|find_requirement| &find_requirement["id"])
            .collect();
        assert_eq!(
            ids,
            ["submit-output", "output-schema", "verification", "response", "output-cid"]
        );
        assert_eq!(find_requirement(&refused, "submit-output")["code"], "submit_criterion_failed");
    }
}

#[test]
fn each_failed_requirement_reports_its_code() {
    let project = Project::new();
    let assertion =
        json!({"id": "polite", "path": "response", "op": "matches", "value": "please|^ $"});
    let cid = project.create_goal_from(&build_task(
        "run_eval",
        json!({"version": 1, "assertions": [assertion]}),
    ));
    for (response, claims, id, code) in [
        ("please", None, "verification", "verification_missing"),
        ("please", Some(("submit-output", "fail")), "submit-output", "submit_criterion_failed"),
        (" ", Some(("submit-output", "pass")), "response", "response_empty"),
        ("now", Some(("polite", "fail")), "polite", "assertion_failed"),
        ("now", Some(("polite", "pass")), "polite", "self_report_contradicted"),
    ] {
        let mut output = json!({"response": response});
        if let Some(claim) = claims {
            output["verification"] = build_verification(&cid, &[claim]);
        }
        project.submit(&output).expect_code(0).expect_text(code);
        let refused = project.goal(&["complete"]).expect_code(1).expect_goal("active").json();
        assert_eq!(
            (&find_requirement(&refused, id)["code"], refused["owed"].as_array().unwrap().len()),
            (&json!(code), 1)
        );
    }
    let polite = find_requirement(&project.show_goal(), "polite");
    assert_eq!([&polite["measured"], &polite["self_reported"]], ["fail", "pass"]);
    project
        .run(&["goal", "show"])
        .expect_text("self-reported as a pass, which measurement contradicts");
    assert_eq!(project.goal(&["show", "--verification"]).json()["passed"], false);
}

#[test]
fn rubrics_and_side_effects_are_self_reported_and_never_verified() {
    let project = Project::new();
    let success = json!({"version": 1, "rubric": build_rubric(), "minComposite": 0.5, "sideEffects": {"diaryEntryRequired": true}});
    let cid = project.create_goal_from(&build_task("freeform", success.clone()));
    let claims = [("a", "pass"), ("b", "fail"), ("diaryEntryRequired", "pass")];
    project
        .submit(&json!({"summary": "s", "verification": build_verification(&cid, &claims)}))
        .expect_code(0);
    let granted = project.goal(&["complete"]).expect_code(0).json();
    for (id, claim) in claims {
        let find_requirement = find_requirement(&granted, id);
        assert_eq!(
            [
                &find_requirement["measurable"],
                &find_requirement["measured"],
                &find_requirement["self_reported"]
            ],
            [&json!(false), &Value::Null, &json!(claim)]
        );
    }
    project.run(&["goal", "show"]).expect_text("rubric a (not verified; self-reported: pass)");

    // The measured record is itself a valid `verification` for the same task.
    let record = project.goal(&["show", "--verification"]).expect_code(0).json();
    let statuses: Vec<_> =
        record["results"].as_array().unwrap().iter().map(|result| &result["status"]).collect();
    assert_eq!(statuses, [["pass"; 5].as_slice(), &["skip"; 4]].concat());
    project.create_goal_from(&build_task("freeform", success.clone()));
    project.submit(&json!({"summary": "s", "verification": record})).expect_code(0);
    project.goal(&["complete"]).expect_code(0);

    project.create_goal_from(&success);
    assert_eq!(project.goal(&["complete"]).expect_code(0).json()["verified"], false);
    project.check(&["task.json"]).expect_code(2);
}

#[test]
fn schema_and_cid_gates_are_measured() {
    let project = Project::new();
    let schema = r#"{"required":["b"]}"#;
    let schema_cid = donegate_core::support::cid::compute_cid(schema).unwrap();
    let expected = "bagaaieraimsyz73yh7tqg3mkimbt7ayk37da5qbxhashgveky5blrcbje53q";
    let success = json!({"version": 1, "gates": [
        {"id": "shape", "kind": "schema-check", "spec": {"schemaCid": schema_cid}, "required": true},
        {"id": "exact", "kind": "cid-equals", "spec": {"path": "outputCid", "expected": expected}, "required": true},
        {"id": "optional", "kind": "cid-equals", "spec": {"path": "output.pack", "expected": "p"}, "required": false},
        {"id": "far", "kind": "schema-check", "spec": {"schemaCid": "bother"}, "required": false},
    ]});
    project.write("task.json", success.to_string()).write(format!("{schema_cid}.json"), "true");
    project
        .goal(&["new", "x", "--criteria", "task.json"])
        .expect_code(2)
        .expect_text("gates[0].spec.schemaCid");
    project.write(format!("{schema_cid}.json"), schema).create_goal_from(&success);
    for (output, code, results) in [
        (json!({"a": 1, "pack": "p"}), 1, ["fail", "fail", "pass", "skip"]),
        (json!({"b": 2, "a": 1}), 1, ["pass", "fail", "fail", "skip"]),
        (json!({"a": 1, "b": 2}), 0, ["pass", "pass", "fail", "skip"]),
    ] {
        project.submit(&output).expect_code(0);
        let report = project.goal(&["complete"]).expect_code(code).json();
        assert_eq!(
            ["shape", "exact", "optional", "far"]
                .map(|id| find_requirement(&report, id)["measured"].clone()),
            results
        );
    }
}

#[test]
fn invalid_moltnet_task_creates_no_goal() {
    let project = Project::new();
    let with_rubric = |task_type, field: &str, value| {
        let mut build_rubric = build_rubric();
        build_rubric["criteria"][1][field] = value;
        build_task(task_type, json!({"version": 1, "rubric": build_rubric}))
    };
    for (criteria, expected) in [
        (json!({"taskType": "deploy", "input": {}}), "unknown_task_type"),
        (json!({"taskType": "freeform"}), "task.json"),
        (json!({"version": 2}), "version"),
        (json!({"version": 1, "gate": []}), "did you mean `gates`"),
        (json!({"version": 1, "rubric": null}), "rubric"),
        (
            json!({"version": 1, "gates": [{"id": "g", "kind": "submit-tool-call", "description": "d"}]}),
            "required",
        ),
        (
            json!({"version": 1, "gates": [{"id": "", "kind": "gate", "description": "d"}]}),
            "gates[0].id",
        ),
        (
            json!({"version": 1, "assertions": [{"id": "a", "path": "p", "op": "contains"}]}),
            "assertions[0].op",
        ),
        (json!({"successCriteria": {"version": 1}, "check": [{"run": "false"}]}), "check"),
        (json!({"taskType": "freeform", "input": {}, "check": [{"run": "false"}]}), "check"),
        (build_task("judge_pack", json!({"version": 1})), "needs `successCriteria.rubric`"),
        (with_rubric("assess_brief", "weight", json!(0.7)), "add up to 0.95"),
        (with_rubric("pr_review", "scoring", json!("llm_score")), "criteria[1].scoring"),
        (with_rubric("run_eval", "id", json!("b")), "may not have a rubric"),
        (with_rubric("judge_eval_attempt", "id", json!("b")), "targetTaskId"),
    ] {
        project.write("task.json", criteria.to_string());
        project.goal(&["new", "x", "--criteria", "task.json"]).expect_code(2).expect_text(expected);
    }
    assert_eq!(project.goal(&["list"]).json()["goals"], json!([]));
}
