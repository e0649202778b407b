//! The report as JUnit XML: one test case per check, test and other violation.

use std::fmt::Write;

use donegate_core::report::{Report, Status};
use donegate_core::support::text::sanitize_text;

use super::case::TestCase;

pub fn render(report: &Report) -> String {
    let cases = super::case::list_cases(report);
    let count = |tag| cases.iter().filter(|case| get_outcome_element(case) == Some(tag)).count();
    let totals = format!(
        r#"name="donegate" tests="{}" failures="{}" errors="{}" time="{:.3}""#,
        cases.len(),
        count("failure"),
        count("error"),
        report.duration_ms / 1000.0
    );
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals} skipped=\"{}\">\n    <properties>\n",
        count("skipped")
    );
    for (name, value) in [("verdict", &report.verdict.to_string()), ("sandbox", &report.sandbox)] {
        let _ =
            writeln!(xml, r#"      <property name="{name}" value="{}"/>"#, escape_attribute(value));
    }
    xml += "    </properties>\n";
    for case in &cases {
        let seconds = case.check.map_or(0.0, |check| check.duration_ms / 1000.0);
        let _ = writeln!(
            xml,
            r#"    <testcase name="{}" classname="{}" time="{seconds:.3}">"#,
            escape_attribute(case.name),
            case.parent.map_or("donegate".into(), |check| format!(
                "donegate.{}",
                escape_attribute(&check.id)
            ))
        );
        if let Some(tag) = get_outcome_element(case) {
            let kind = if tag == "skipped" {
                String::new()
            } else {
                format!(r#" type="{}""#, case.status)
            };
            let _ = writeln!(
                xml,
                r#"      <{tag}{kind} message="{}"/>"#,
                escape_attribute(&case.format_message())
            );
        }
        for (tag, stream) in case
            .check
            .iter()
            .flat_map(|check| [("system-out", &check.stdout), ("system-err", &check.stderr)])
        {
            if !stream.is_empty() {
                let _ = writeln!(xml, "      <{tag}>{}</{tag}>", escape_text(stream));
            }
        }
        xml += "    </testcase>\n";
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

/// Returns the XML element name for a case that did not pass.
fn get_outcome_element(case: &TestCase) -> Option<&'static str> {
    match case.status {
        Status::Pass => None,
        _ if !case.blocks_completion() => Some("skipped"),
        Status::Error => Some("error"),
        _ => Some("failure"),
    }
}

/// Escapes `text`. XML 1.0 forbids most control characters, U+FFFE and U+FFFF, even as references.
fn escape_text(text: &str) -> String {
    let escaped =
        sanitize_text(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let legal = escaped.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    // A CI runner interprets these as commands if the file is printed in its log.
    legal.replace("##[", "#&#35;[").replace("::", "&#58;:")
}

fn escape_attribute(value: &str) -> String {
    escape_text(value).replace('"', "&quot;").replace('\n', "&#10;").replace('\t', "&#9;")
}
