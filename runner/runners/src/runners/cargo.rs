//! `cargo test`. Its harness has no stable reporter, but prints each test.

use crate::arguments::{get_program_name, has_option, list_operands};
use crate::definition::Definition;
use crate::line::{Line, parse_count_list, parse_test};
use crate::results::TestCase;

pub(super) const DEFINITION: Definition = Definition {
    name: "cargo test",
    is_invocation: |words| {
        get_program_name(words) == "cargo"
            && matches!(list_operands(words).next(), Some("test" | "t"))
    },
    may_run_nothing: |words| has_option(words, &["--no-run", "--list"]),
    // One target may have a harness of its own.
    always_prints_summary: |words| {
        !has_option(words, &["--test", "--bench", "--example", "--format"])
    },
    parse_line,
    has_partial_summaries: true,
    qualify_names,
    ..Definition::DEFAULT
};

/// Prefixes each name with its target's root file and binary, as in `tests/api.rs::api::works`.
/// Cargo prints those on another stream, so they are paired by order, and only if all of them pair.
fn qualify_names(scopes: &[String], runs: &mut [Vec<TestCase>]) {
    let mut remaining = scopes.iter().peekable();
    let mut paired: Vec<&String> = Vec::new();
    for run in &*runs {
        let is_doc = run.first().map(|test| test.name.contains(" -"));
        let next =
            remaining.next_if(|scope| is_doc.is_none_or(|is_doc| is_doc == scope.is_empty()));
        // One crate's doc-tests can take two runs.
        let repeated =
            paired.last().copied().filter(|scope| scope.is_empty() && is_doc != Some(false));
        let Some(scope) = next.or(repeated) else { return };
        paired.push(scope);
    }
    if remaining.peek().is_none() {
        for (run, scope) in runs.iter_mut().zip(paired) {
            run.iter_mut().for_each(|test| test.name.insert_str(0, scope));
        }
    }
}

/// Parses `Running unittests src/lib.rs (target/debug/deps/NAME-HASH)`. A doc-test has its file in
/// its name, so its scope is empty.
fn parse_scope(line: &str) -> Option<String> {
    if line.starts_with("   Doc-tests ") {
        return Some(String::new());
    }
    let (file, binary) = line.strip_prefix("     Running ")?.strip_suffix(')')?.split_once(" (")?;
    let (name, _hash) = binary.rsplit('/').next()?.rsplit_once('-')?;
    Some(format!("{}::{name}::", file.trim_start_matches("unittests ")))
}

fn parse_line(line: &str) -> Option<Line> {
    if let Some(scope) = parse_scope(line) {
        return Some(Line::Scope(scope));
    }
    if let Some(rest) = line.strip_prefix("running ") {
        let (number, noun) = rest.split_once(' ')?;
        return matches!(noun, "test" | "tests").then_some(Line::Start(number.parse().ok()?));
    }
    let rest = line.strip_prefix("test ")?;
    if let Some(rest) = rest.strip_prefix("result: ") {
        let (_, list) = rest.split_once(". ")?;
        return parse_count_list(list.split("; finished in").next()?, ";").map(Line::Summary);
    }
    let (name, result) = rest.rsplit_once(" ... ")?;
    // A doc-test is named by its line, which moves.
    let name = name.split(" (line ").next()?.trim_end_matches(" - should panic");
    parse_test(result.split(',').next()?, name)
}
