//! `cargo nextest run`, which prints each test with its binary.

use crate::arguments::{get_program_name, has_option, list_operands, list_option_values};
use crate::definition::Definition;
use crate::line::{Line, parse_count_list, parse_test};

pub(super) const DEFINITION: Definition = Definition {
    name: "nextest",
    is_invocation: |words| {
        let mut operands = list_operands(words);
        get_program_name(words) == "cargo"
            && matches!((operands.next(), operands.next()), (Some("nextest"), Some("run" | "r")))
    },
    may_run_nothing: |words| {
        has_option(words, &["--no-run"])
            || list_option_values(words, &["--no-tests"])
                .any(|value| matches!(value, "pass" | "warn"))
    },
    parse_line,
    ..Definition::DEFAULT
};

fn parse_line(line: &str) -> Option<Line> {
    let (word, rest) = line.strip_prefix("   ")?.trim_start().split_once(" [")?;
    let (_, rest) = rest.split_once("s] ")?;
    if word == "Summary" {
        let (_, list) = rest.split_once(" run: ")?;
        // `2 passed (1 slow, 1 flaky), 1 skipped`
        let list: String = list.split(['(', ')']).step_by(2).collect();
        return parse_count_list(&list, ",").map(Line::Summary);
    }
    let name = rest.strip_prefix('(').map_or(Some(rest), |rest| Some(rest.split_once(") ")?.1))?;
    parse_test(word, &name.replacen(' ', "::", 1))
}
