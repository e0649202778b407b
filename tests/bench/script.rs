//! A small JSON check as a `script`, against Node.js and CPython under bubblewrap.

use std::fs;

use crate::harness::{
    BenchFixture, Candidate, compare_candidates, has_tool, measure_duration, report_target,
    run_command,
};

const JAVASCRIPT: &str =
    "const manifest = JSON.parse(require('fs').readFileSync('package.json', 'utf8'));
if (!manifest.license) process.exit(1);
console.log(manifest.name);";
const PYTHON: &str = "import json
with open('package.json') as file:
    manifest = json.load(file)
assert manifest['license']
print(manifest['name'])";

pub fn run() {
    let fixture = BenchFixture::new();
    fixture.write("package.json", r#"{"name": "example", "license": "MIT"}"#);
    if has_tool("bwrap") && has_tool("node") {
        // Debian's `/usr/bin/node` is an older release.
        let ratio =
            compare_script(&fixture, "check.js", JAVASCRIPT, "PATH=/usr/local/bin:$PATH node");
        report_target("Node.js under bubblewrap over a JavaScript check", ratio, 5.0);
        measure_first_run(&fixture);
    }
    if has_tool("bwrap") && has_tool("componentize-py") {
        let ratio = compare_script(&fixture, "check.py", PYTHON, "python3");
        report_target("python3 under bubblewrap over a Python check", ratio, 1.0);
    }
}

/// Returns the time of `interpreter` under bubblewrap, divided by donegate's.
fn compare_script(fixture: &BenchFixture, name: &str, source: &str, interpreter: &str) -> f64 {
    fixture.write(name, source);
    fixture.write("donegate.toml", format!("[[check]]\nscript = '{name}'"));
    let candidates = vec![
        Candidate::from_command("donegate check", fixture.donegate(&["check", "--fresh"])),
        Candidate::from_command("bubblewrap", fixture.bubblewrap(&format!("{interpreter} {name}"))),
    ];
    let medians = compare_candidates(name, 100, candidates);
    medians[1] / medians[0]
}

fn measure_first_run(fixture: &BenchFixture) {
    let candidate = Candidate::new("donegate check", || {
        fs::remove_dir_all(&fixture.state).unwrap();
        measure_duration(|| drop(run_command(&mut fixture.donegate(&["check"]), 0)))
    });
    let seconds = compare_candidates("check.js on an empty cache", 5, vec![candidate])[0];
    report_target("2 s over the first JavaScript check", 2.0 / seconds, 1.0);
}
