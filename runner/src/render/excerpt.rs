//! The lines of a long output that explain a failure.

use donegate_core::support::text::{pluralize, sanitize_text};

/// The prefix that distinguishes a check's output from donegate's own text.
const QUOTE: &str = "  | ";
const LINE_BYTES: usize = 400;
/// The space reserved for a line that counts omitted lines.
const GAP_BYTES: usize = 32;

/// The prefixes with which test runners and compilers start a failure report.
const FAILURE_PREFIXES: [&str; 14] = [
    "not ok",
    "FAIL",
    "--- FAIL",
    "---- ",
    "E  ",
    ">  ",
    "error",
    "ERROR",
    "[ERROR]",
    "panic",
    "Traceback",
    "●",
    "✖",
    "✗",
];
const FAILURE_PHRASES: [&str; 5] = ["panicked at", "Error:", "Exception:", ": error", " FAILED"];
/// These words are common in test names, so they apply only if no prefix or phrase matches.
const FAILURE_KEYWORDS: [&str; 7] =
    ["error", "fail", "assert", "expected", "exception", "fatal", "denied"];

/// Quotes `output` in at most `budget` bytes: the last lines, which contain the runner's summary,
/// and the first failure reports with their context. Without a failure report, returns the tail.
pub fn extract_excerpt(output: &str, budget: usize) -> String {
    let output = sanitize_text(output.trim_end());
    let lines: Vec<&str> = output.lines().collect();
    let mut selection = LineSelection {
        lines: &lines,
        is_selected: vec![false; lines.len()],
        used_bytes: GAP_BYTES,
    };
    let from_end = (0..lines.len()).rev();
    let context_range = |index: usize, after: usize| {
        (index..lines.len().min(index + after + 1)).chain(index.checked_sub(1))
    };
    selection.select_lines(from_end.clone().take(15), budget / 4);
    let reports: Vec<_> = (0..lines.len()).filter(|&index| reports_failure(lines[index])).collect();
    // The details of the first failure take priority over a list of failed tests that precedes
    // them.
    let (names, details): (Vec<usize>, Vec<_>) =
        reports.iter().partition(|&&index| lines[index].contains("FAILED"));
    selection.select_lines(
        details.iter().flat_map(|&index| context_range(index, 14)).chain(names),
        budget,
    );
    if reports.is_empty() {
        selection.select_lines(
            (0..lines.len())
                .filter(|&index| has_failure_keyword(lines[index]))
                .flat_map(|index| context_range(index, 2)),
            budget * 3 / 4,
        );
    }
    if reports.is_empty() || output.len() < budget {
        selection.select_lines(from_end, budget);
    }

    let mut text = String::new();
    let mut index = 0;
    for run in selection.is_selected.chunk_by(|a, b| a == b) {
        if run[0] {
            text.extend(lines[index..index + run.len()].iter().map(|line| quote_line(line)));
        } else {
            text += &format!("  ({} left out)\n", pluralize(run.len(), "line"));
        }
        index += run.len();
    }
    text
}

struct LineSelection<'a> {
    lines: &'a [&'a str],
    is_selected: Vec<bool>,
    used_bytes: usize,
}

impl LineSelection<'_> {
    /// Selects the lines in `order`, until the next one would exceed `budget`.
    fn select_lines(&mut self, order: impl Iterator<Item = usize>, budget: usize) {
        for index in order {
            if self.is_selected[index] {
                continue;
            }
            let is_adjacent = self.is_selected.get(index + 1) == Some(&true)
                || (index > 0 && self.is_selected[index - 1]);
            let cost =
                quote_line(self.lines[index]).len() + if is_adjacent { 0 } else { GAP_BYTES };
            if self.used_bytes + cost > budget {
                return;
            }
            self.used_bytes += cost;
            self.is_selected[index] = true;
        }
    }
}

fn quote_line(line: &str) -> String {
    if line.len() <= LINE_BYTES {
        return format!("{QUOTE}{line}\n");
    }
    let head = line.floor_char_boundary(LINE_BYTES / 2);
    let tail = line.ceil_char_boundary(line.len() - LINE_BYTES / 2);
    format!("{QUOTE}{}…{}\n", &line[..head], &line[tail..])
}

fn reports_failure(line: &str) -> bool {
    let line = line.trim_start();
    let is_pass = ["ok ", "# Subtest", "✓", "✔"].iter().any(|start| line.starts_with(start));
    !is_pass
        && (FAILURE_PREFIXES.iter().any(|start| line.starts_with(start))
            || FAILURE_PHRASES.iter().any(|phrase| line.contains(phrase)))
}

fn has_failure_keyword(line: &str) -> bool {
    let line = line.to_lowercase();
    FAILURE_KEYWORDS.iter().any(|word| line.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_output_is_not_truncated() {
        assert_eq!(extract_excerpt("one\n\x1b[31mtwo\x1b[0m\n", 1000), "  | one\n  | two\n");
    }

    #[test]
    fn failure_is_selected_among_passing_tests_with_failure_keywords() {
        let noise = |count| {
            (0..count).map(|n| format!("test reports_error_{n} ... ok\n")).collect::<String>()
        };
        let output = format!(
            "{}thread 'adds' panicked at src/lib.rs:9\n  left: 3\n right: 4\n{}1 failed\n",
            noise(5000),
            noise(5000)
        );
        let text = extract_excerpt(&output, 2000);
        assert!(
            text.contains("panicked at src/lib.rs:9\n  |   left: 3\n  |  right: 4\n"),
            "{text}"
        );
        assert!(
            text.starts_with("  (4999 lines left out)\n") && text.ends_with("  | 1 failed\n"),
            "{text}"
        );
    }

    #[test]
    fn the_failure_is_found_in_tap_and_after_a_long_list_of_names() {
        let passes: String = (0..500)
            .map(|n| {
                format!(
                    "# Subtest: handles TypeError: {n}\nok {n} - handles TypeError: {n}\n  ---\n"
                )
            })
            .collect();
        let tap = format!(
            "{passes}not ok 501 - adds\n  ---\n{}  5 !== 4\n{passes}",
            "  field: 1\n".repeat(8)
        );
        assert!(extract_excerpt(&tap, 2000).contains("5 !== 4"));
        let names: String = (0..500).map(|n| format!("test case_{n} ... FAILED\n")).collect();
        let cargo = format!(
            "{names}---- case_0 stdout ----\nno such table: users\n{}",
            "    case\n".repeat(500)
        );
        assert!(extract_excerpt(&cargo, 2000).contains("no such table"));
    }

    #[test]
    fn any_output_fits_its_budget() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let pieces = ["error", "\n", "\n", "é日本", "ok ", "\u{1}", &"x".repeat(300)];
            let output: String =
                (0..random.usize(..600)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let budget = random.usize(GAP_BYTES..4000);
            assert!(extract_excerpt(&output, budget).len() <= budget);
        }
    }
}
