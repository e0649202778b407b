//! `deno test`. It prints each test, and itself fails a run that has a focused test.

use crate::arguments::{get_program_name, has_option, list_operands, list_option_values};
use crate::definition::Definition;
use crate::line::{Line, parse_count, parse_test};
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "deno test",
    is_invocation: |words| {
        get_program_name(words) == "deno" && list_operands(words).next() == Some("test")
    },
    may_run_nothing: |words| has_option(words, &["--no-run", "--permit-no-files"]),
    always_prints_summary: |words| {
        list_option_values(words, &["--reporter"]).all(|value| matches!(value, "pretty" | "dot"))
    },
    parse_line,
    ..Definition::DEFAULT
};

fn parse_line(line: &str) -> Option<Line> {
    if let Some(rest) = line.strip_prefix("running ") {
        let (count, file) = rest.split_once(" from ")?;
        count.trim_end_matches('s').strip_suffix(" test")?.parse::<u32>().ok()?;
        return Some(Line::File(file.trim_start_matches("./").into()));
    }
    if line.starts_with("note ") && line.contains(" called `Deno.exit(0)`") {
        return Some(Line::Aborted);
    }
    let (line, _duration) = line.strip_suffix("s)")?.rsplit_once(" (")?;
    if let Some(list) = line.strip_prefix("ok | ").or_else(|| line.strip_prefix("FAILED | ")) {
        return parse_summary(list).map(Line::Summary);
    }
    let (name, word) = line.trim_start().rsplit_once(" ... ")?;
    // With `--parallel`, a line is `./FILE => TEST ... STEP`.
    match name.strip_prefix("./").and_then(|name| name.split_once(" => ")) {
        Some((file, name)) => {
            parse_test(word, &format!("{file}::{}", name.rsplit(" ... ").next()?))
        }
        None => parse_test(word, name),
    }
}

/// Parses `2 passed (3 steps) | 0 failed`. Steps count, since each `it` of a `describe` is one.
fn parse_summary(list: &str) -> Option<TestCounts> {
    let mut counts = TestCounts::default();
    for item in list.split(" | ") {
        let (item, steps) = item.split_once(" (").unwrap_or((item, "0"));
        let (number, word) = item.split_once(' ')?;
        counts += parse_count(word, number)?;
        counts += parse_count(word, steps.split(' ').next()?)?;
    }
    Some(counts)
}
