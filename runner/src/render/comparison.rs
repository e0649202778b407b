//! The comparison of tests and diagnostics with the base, as lines of text.

use donegate_core::report::Report;
use donegate_core::support::text::{format_list, format_one_line};

/// One line of at most `width` characters for each nonempty list of each check.
pub fn list_comparison_lines(report: &Report, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for check in &report.checks {
        let tests = check.tests.as_ref().map(|tests| &tests.comparison);
        for comparison in tests.into_iter().chain([&check.diagnostics]) {
            for (label, names) in [
                ("regressed", &comparison.regressed),
                ("removed", &comparison.removed),
                ("preexisting", &comparison.preexisting),
                ("fixed", &comparison.fixed),
            ] {
                if !names.is_empty() {
                    let line = format!("{label} in {}: {}", check.id, format_list(names));
                    lines.push(format_one_line(&line, width));
                }
            }
        }
    }
    lines
}
