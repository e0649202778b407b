//! Assertions have MoltNet's semantics.

use serde_json::{Value, json};

use crate::support::Project;

/// Each row is an assertion and its result: `[path, op, value, passes]`, or without the value.
fn assert_results(output: Value, rows: Value) {
    let rows = rows.as_array().unwrap();
    let assertion = |row: &Value| match &row.as_array().unwrap()[..] {
        [path, op, value, _] => json!({"path": path, "op": op, "value": value}),
        row => json!({"path": row[0], "op": row[1]}),
    };
    let project = Project::new();
    project.write(
        "criteria.json",
        json!({"assertions": Value::from_iter(rows.iter().map(assertion))}).to_string(),
    );
    project.write("output.json", output.to_string());
    let report =
        project.check(&["criteria.json", "--submission", "output.json"]).expect_code(1).json();
    let results: Vec<_> = report["promises"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|find_requirement| find_requirement["kind"] == "assertion")
        .collect();
    assert_eq!(results.len(), rows.len());
    for (row, result) in rows.iter().zip(results) {
        let passes = row.as_array().unwrap().last() == Some(&json!(true));
        assert_eq!(result["measured"], if passes { "pass" } else { "fail" }, "{row}: {result}");
    }
}

#[test]
fn assertion_results_match_moltnet_evaluator() {
    assert_results(
        json!({"rows": [{"n": 3}, {}, {"n": null}], "gaps": [1, null], "none": [], "face": "😀", "tags": ["a"]}),
        json!([
            ["rows.*.n", "equals", 3, true],
            ["gaps.1", "equals", null, true],
            ["none", "exists", true],
            ["face", "min-length", 2, true],
            ["tags.00", "equals", "a", true],
            ["gaps.*", "exists", false],
            ["rows.2.n", "equals", null, false],
            ["none.*", "exists", false],
            ["tags", "equals", ["a"], false],
            ["tags.length", "equals", 1, false],
            ["face", "matches", "(", false],
        ]),
    );
}

#[test]
fn assertion_paths_numbers_and_patterns_follow_javascript() {
    assert_results(
        json!({"list": ["a", "b"], "map": {"*": 1}, "off": false, "n": 2.0, "gaps": [null], "digit": "٣", "face": "😀", "text": "aa\n"}),
        json!([
            ["list.1e0", "equals", "b", true],
            ["list.0x1", "equals", "b", true],
            ["list. 1", "equals", "b", true],
            ["list.", "equals", "a", true],
            ["list.-0", "equals", "a", true],
            ["list.-1", "exists", false],
            ["list.2", "exists", false],
            ["list.inf", "exists", false],
            ["list.*", "equals", "a", false],
            ["map.*", "exists", false],
            ["text.0", "exists", false],
            ["off", "exists", true],
            ["off", "equals", 0, false],
            ["gaps.0", "equals", false],
            ["n", "equals", 2, true],
            ["n", "equals", "2", false],
            ["n", "in-range", [2, 2], true],
            ["n", "in-range", [2.5, 3], false],
            ["n", "in-range", [1, 3, 5], false],
            ["n", "min-length", 0, false],
            ["list", "min-length", 2, true],
            ["list", "min-length", "1", false],
            ["n", "matches", "2", false],
            ["digit", "matches", "\\d", false],
            ["face", "matches", "^..$", true],
            ["face", "matches", "^😀$", true],
            ["text", "matches", "(a)\\1(?=\\n)", true],
            ["text", "matches", "a$", false],
            ["text", "matches", "\\b+a", false],
            ["text", "matches", "[\\b+]?\\ba{2}", true],
        ]),
    );
}
