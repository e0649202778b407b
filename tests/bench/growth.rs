//! Receipts and JSON gates, on a typical input and on one ten times larger.

use serde_json::json;

use crate::harness::{BenchFixture, Candidate, compare_candidates, report_target, run_command};

pub fn run() {
    let fixtures = [1_500, 15_000].map(|file_count| {
        let fixture = BenchFixture::with_sources(file_count);
        fixture.write("donegate.toml", "check = [{ run = 'test -d src' }]");
        fixture.commit();
        run_command(&mut fixture.bash("ssh-keygen -q -t ed25519 -N '' -f ../key"), 0);
        (format!("{file_count} files"), fixture)
    });
    compare_input_sizes(
        "A signed receipt",
        &fixtures,
        &["check", "--receipt", "../r", "--key", "../key"],
    );
    compare_input_sizes("`verify`", &fixtures, &["verify", "../r", "--trust", "../key.pub"]);

    let fixtures = [1_000, 10_000].map(|record_count| {
        let fixture = BenchFixture::new();
        let record = json!({"type": "object", "required": ["id", "sha"], "properties": {"id": {"type": "integer"}}});
        let criteria = json!({
            "output_schema": {"properties": {"commits": {"items": record}}},
            "assertions": [{"id": "shas", "path": "commits.*.sha", "op": "matches", "value": "^[0-9a-f]{40}$"}],
        });
        let commits = (0..record_count).map(|id| json!({"id": id, "sha": format!("{id:040x}")}));
        fixture.write("donegate.json", criteria.to_string());
        fixture.write("../output.json", json!({"commits": Vec::from_iter(commits)}).to_string());
        (format!("{record_count} records"), fixture)
    });
    compare_input_sizes(
        "A schema and an assertion",
        &fixtures,
        &["check", "--submission", "../output.json"],
    );
}

fn compare_input_sizes(title: &str, fixtures: &[(String, BenchFixture); 2], arguments: &[&str]) {
    let candidates = fixtures
        .iter()
        .map(|(name, fixture)| Candidate::from_command(name, fixture.donegate(arguments)));
    let medians = compare_candidates(title, 15, candidates.collect());
    report_target("12 times the smaller, over the larger", 12.0 * medians[0] / medians[1], 1.0);
}
