//! `bun test`. It prints each test, but nothing about a focused one, so its reporter records only that.

use crate::arguments::{get_program_name, has_option, list_operands};
use crate::definition::Definition;
use crate::line::{Line, parse_count};
use crate::reporter::Reporter;
use crate::results::Status;

pub(super) const DEFINITION: Definition = Definition {
    name: "bun test",
    is_invocation: |words| {
        get_program_name(words) == "bun" && list_operands(words).next() == Some("test")
    },
    may_run_nothing: |words| has_option(words, &["--pass-with-no-tests"]),
    always_prints_summary: |_| true,
    parse_line,
    // `tail` can remove the first counts and keep the last line.
    compute_total: |progress, _| progress.is_final.then_some(progress.counts),
    reporter: Some(&Reporter {
        files: &[("bun.cjs", include_str!("../../reporters/bun.cjs"))],
        variable: "BUN_OPTIONS",
        extend_value: |directory, value| {
            Some(format!("--preload={directory}/bun.cjs {value}").trim_end().into())
        },
    }),
    results_prefix: "bun",
    ..Definition::DEFAULT
};

const EXTENSIONS: [&str; 8] = ["js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts"];

fn parse_line(line: &str) -> Option<Line> {
    if let Some(file) = line.trim_start_matches("::group::").strip_suffix(':')
        && file.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension))
    {
        return Some(Line::File(file.into()));
    }
    let (marker, rest) = line.strip_prefix(' ').unwrap_or(line).split_once(' ')?;
    let status = match (marker, rest) {
        ("bun", _) => return rest.starts_with("test v").then_some(Line::Start(0)),
        ("Ran", _) => {
            let is_summary = rest.contains(" across ") && rest.ends_with("s]");
            return is_summary.then(|| Line::Summary(Default::default()));
        }
        _ if line.starts_with(' ') || marker.starts_with(|c: char| c.is_ascii_digit()) => {
            return match rest {
                "pass" => parse_count(rest, marker).map(Line::FinalCounts),
                "fail" => parse_count(rest, marker).map(Line::PartialCounts),
                "skip" | "todo" => parse_count("skipped", marker).map(Line::PartialCounts),
                _ => None,
            };
        }
        // With colours forced, the markers are symbols that many other programs print.
        ("(pass)", _) => Status::Passed,
        ("(fail)", _) => Status::Failed,
        ("(skip)" | "(todo)", _) => Status::Skipped,
        _ => return None,
    };
    // The duration is omitted where it rounds to zero.
    let duration = rest.strip_suffix("ms]").and_then(|rest| rest.rsplit_once(" ["));
    let name =
        duration.filter(|(_, time)| time.parse::<f64>().is_ok()).map_or(rest, |(name, _)| name);
    Some(Line::Test(status, name.into()))
}
