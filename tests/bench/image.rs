//! The cost of a batch job in a cached image.

use serde_json::json;

use crate::harness::{
    BenchFixture, Candidate, compare_candidates, get_tools_directory, report_target,
};

const JOB_COUNT: usize = 500;
const MAX_COST_RATIO: f64 = 1.5;

pub fn run() {
    let image = get_tools_directory().join("image/python.tar");
    if !image.exists() {
        return println!("\nSkipped: {} is missing; `.ci/setup` builds it", image.display());
    }
    let fixture = BenchFixture::with_sources(1_500);
    fixture.write("NOTES.md", "item 7 is done\n");
    // Neither command is compiled, so each job starts a jail.
    for command in
        ["/bin/grep -q 'item 7 is done' NOTES.md", "/bin/sh -c 'cat NOTES.md > /tmp/copy'"]
    {
        let create_candidate = |name: &str, root| {
            let criteria = json!({"check": [{"run": command}]});
            let job =
                json!({"id": 0, "workspace": fixture.root, "criteria": criteria, "root": root});
            let path = format!("{}/{name}.jsonl", fixture.base.display());
            fixture.write(&path, format!("{job}\n").repeat(JOB_COUNT));
            Candidate::from_command(name, fixture.donegate(&["batch", &path]))
        };
        // The warm-up round unpacks the image.
        let candidates =
            vec![create_candidate("host", None), create_candidate("image", Some(&image))];
        let medians =
            compare_candidates(&format!("{JOB_COUNT} jobs of `{command}`"), 5, candidates);
        report_target("Throughput in the image", medians[0] / medians[1], 1.0 / MAX_COST_RATIO);
    }
}
