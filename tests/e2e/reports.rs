//! JUnit, CTRF and Markdown reports, validated with third-party parsers.

mod input_files;
mod output_files;

use serde_json::json;

use crate::support::{Project, RunExt, find_installed};

const CRITERIA: &str = r#"
outputs = ["missing.md"]
[[check]]
id = "a <b> & \"c\" | `d`"
run = '''printf '\0\001\033[2J\357\277\276 ]]></x>\n```\n</details>\n# title @someone\n::error::x\n##[error]x\n'; exit 1'''
[[check]]
id = "good"
run = "echo fine"
[[check]]
id = "optional"
run = "false"
required = false
[[check]]
id = "slow"
run = "sleep 30"
timeout = "100ms"
"#;

const READERS: &str = r#"
import json, sys
import jsonschema, junitparser, markdown_it
suite, = junitparser.JUnitXml.fromfile("../r.xml")
ctrf = json.load(open("../r.json"))
jsonschema.validate(ctrf, json.load(open(f"{sys.argv[1]}-{ctrf['specVersion']}.json")))
print(json.dumps({
    "junit": [[case.name, [type(result).__name__ for result in case.result]] for case in suite],
    "totals": [suite.tests, suite.failures, suite.errors, suite.skipped],
    "out": next(iter(suite)).system_out,
    "ctrf": [test["status"] for test in ctrf["results"]["tests"]],
    "html": markdown_it.MarkdownIt().enable("table").render(open("../r.md").read()),
}))
"#;

#[test]
fn independent_readers_find_the_verdict_and_output_stays_text() {
    let Some(tools) = find_installed("test-runners") else {
        return;
    };
    let project = Project::new();
    let flags = ["check", "--junit", "../r.xml", "--ctrf", "../r.json", "--markdown", "../r.md"];
    let terminal = project.write_criteria(CRITERIA).run(&flags).expect_code(1).stdout;
    let schema = tools.join("node/node_modules/ctrf/dist/ctrf-schema");
    let read = project
        .command(tools.join("python/bin/python"))
        .args(["-c", READERS])
        .arg(schema)
        .run()
        .expect_code(0)
        .json();

    let cases = json!([
        ["a <b> & \"c\" | `d`", ["Failure"]],
        ["good", []],
        ["optional", ["Skipped"]],
        ["slow", ["Failure"]],
        ["output missing.md", ["Failure"]]
    ]);
    assert_eq!(read["junit"], cases);
    assert_eq!(read["totals"], json!([5, 3, 0, 1]));
    assert!(read["out"].as_str().unwrap().starts_with("\\u{0}\\u{1}\\u{1b}[2J\u{fffd} ]]></x>\n"));
    assert_eq!(read["ctrf"], json!(["failed", "passed", "other", "failed", "failed"]));

    let html = read["html"].as_str().unwrap();
    assert!(html.contains("<td><code>a &lt;b&gt; &amp; &quot;c&quot; | `d`</code></td>"), "{html}");
    assert!(
        html.contains("| ```\n| &lt;/details&gt;\n| # title @someone\n") && !html.contains("<h1>"),
        "{html}"
    );
    for log in
        [terminal, project.read("../r.md"), project.read("../r.xml"), project.read("../r.json")]
    {
        assert!(
            !log.contains("##[") && !log.lines().any(|line| line.trim_start().starts_with("::")),
            "{log}"
        );
    }
}

#[test]
fn markdown_fits_a_comment_and_a_goal_writes_reports_too() {
    let project = Project::new();
    project.write_criteria(
        &"[[check]]\nrun = 'seq 20000; false'\n"
            .repeat(12)
            .replace("; false'", "'\nexpect_stdout = ''"),
    );
    project.run(&["goal", "new", "Work"]).expect_code(0);
    project.run(&["goal", "complete", "--markdown", "../r.md"]).expect_code(1);
    let markdown = project.read("../r.md");
    assert!(
        markdown.len() < 65_536
            && markdown.contains("| 20000\n")
            && markdown.contains("more omitted")
    );
}

#[test]
fn a_report_that_cannot_be_written_is_an_error_and_loses_no_other() {
    let project = Project::new();
    let run = project.write("file", "").run(&[
        "check",
        "--run",
        "true",
        "--junit",
        "file/r.xml",
        "--ctrf",
        "r.json",
    ]);
    run.expect_code(3).expect_text("cannot write file/r.xml").expect_text("1 of 1 check passed");
    assert!(project.path("r.json").exists());
}
