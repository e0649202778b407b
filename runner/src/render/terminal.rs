//! The report for a terminal: one line per check, the output of failed checks, and a final line
//! with the verdict and the violations.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use donegate_core::report::{CheckReport, Event, OutputRequirement, Report, Status, Verdict};
use donegate_core::support::text::{escape_ci_commands, format_one_line, pluralize, sanitize_text};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::comparison::list_comparison_lines;

pub(crate) const SUCCESS_STYLE: Style = AnsiColor::Green.on_default().bold();
pub(crate) const FAILURE_STYLE: Style = AnsiColor::Red.on_default().bold();
pub(crate) const WARNING_STYLE: Style = AnsiColor::Yellow.on_default().bold();
const DIM_STYLE: Style = Style::new().dimmed();

/// The number of leading and trailing lines of a stream that are printed without `--verbose`.
const FIRST_LINES: usize = 50;
const LAST_LINES: usize = 150;
const LINE_WIDTH: usize = 2000;
const MAX_LISTED_VIOLATIONS: usize = 8;

/// The options for formatting a report as text.
#[derive(Clone, Copy, Debug, Default)]
pub struct TextFormat {
    pub colour: bool,
    /// Print all retained output, including that of passing checks, and each check's engine.
    pub verbose: bool,
}

impl TextFormat {
    /// Enables colour if standard output supports it.
    pub fn for_stdout(verbose: bool) -> Self {
        let is_colour_enabled = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let supports_colour = io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { colour: is_colour_enabled && supports_colour, verbose }
    }

    /// Every check, then the verdict.
    pub fn format_report(self, report: &Report) -> String {
        report
            .checks
            .iter()
            .map(|check| self.format_check(check))
            .chain([self.format_verdict(report)])
            .collect()
    }

    /// Formats the check's status line and, unless it passed, its output.
    pub fn format_check(self, check: &CheckReport) -> String {
        let style = match check.status {
            Status::Pass => SUCCESS_STYLE,
            Status::Skipped => DIM_STYLE,
            _ if check.required => FAILURE_STYLE,
            _ => WARNING_STYLE,
        };
        let status = self.apply_style(style, &format!("{:<7}", check.status.to_string()));
        let labels = [
            (!check.required, ", not required"),
            (check.cached, ", cached"),
            (check.flaky, ", flaky"),
        ];
        let labels: String = labels.iter().filter(|(is_set, _)| *is_set).map(|it| it.1).collect();
        let tests =
            check.tests.as_ref().map_or(String::new(), |tests| format!("{}; ", tests.counts));
        let engine = if self.verbose { format!("{}, ", check.engine) } else { String::new() };
        let details = format!("({tests}{engine}{}{labels})", format_duration(check.duration_ms));
        let mut text = format!("{status} {}", format_one_line(&check.id, LINE_WIDTH));
        let _ = match &check.reason {
            Some(reason) if check.status == Status::Skipped => {
                return format!("{text}: {}\n", format_one_line(reason, LINE_WIDTH));
            }
            Some(reason) => {
                writeln!(
                    text,
                    ": {} {}",
                    format_one_line(reason, LINE_WIDTH),
                    self.apply_style(DIM_STYLE, &details)
                )
            }
            None => writeln!(text, " {}", self.apply_style(DIM_STYLE, &details)),
        };
        if check.status != Status::Pass || self.verbose {
            self.append_quoted(&mut text, '$', &check.command);
            self.append_quoted(&mut text, '|', &check.stdout);
            self.append_quoted(&mut text, '!', &check.stderr);
            // The engine choice can be the cause of an error.
            if check.status == Status::Error || check.fell_back && self.verbose {
                self.append_quoted(&mut text, '?', check.why.as_deref().unwrap_or_default());
            }
        }
        if let Some(reason) = check.rerun_reason.as_ref().filter(|_| self.verbose) {
            let line = format!("ran again, as {}", format_one_line(reason, LINE_WIDTH));
            self.append_quoted(&mut text, '?', &line);
        }
        for finding in &check.findings {
            self.append_quoted(&mut text, '>', &finding.to_string());
        }
        if let Some(denied) = &check.denied {
            self.append_quoted(&mut text, '?', &denied.to_string());
        }
        text
    }

    /// Formats the closing lines. The last one has the verdict and the violations.
    pub fn format_verdict(self, report: &Report) -> String {
        let mut text: String = report.promises.iter().map(format_promise).collect();
        for service in report.services.iter().filter(|it| self.verbose || it.status != Status::Pass)
        {
            let style = if service.status == Status::Pass { SUCCESS_STYLE } else { FAILURE_STYLE };
            let status = self.apply_style(style, &format!("{:<7}", service.status.to_string()));
            let reason = service.reason.as_ref().map_or(String::new(), |it| format!(": {it}"));
            let line = format_one_line(&format!("service {}{reason}", service.id), LINE_WIDTH);
            let _ = writeln!(text, "{status} {line}");
            self.append_quoted(&mut text, '|', &service.log);
        }
        for skipped in report.bundles.iter().flat_map(|bundle| &bundle.skipped) {
            let line = format_one_line(&format!("{}: {}", skipped.id, skipped.reason), LINE_WIDTH);
            let _ = writeln!(text, "{} {line}", self.apply_style(WARNING_STYLE, "skipped"));
        }
        for warning in &report.warnings {
            let line = format_one_line(&warning.to_string(), LINE_WIDTH);
            let _ = writeln!(text, "{} {line}", self.apply_style(WARNING_STYLE, "warning:"));
        }
        for line in list_comparison_lines(report, LINE_WIDTH) {
            let _ = writeln!(text, "{}", escape_ci_commands(&line));
        }
        for change in &report.changed_tests {
            let _ = writeln!(
                text,
                "{} {}",
                self.apply_style(WARNING_STYLE, "test file changed:"),
                format_one_line(change, LINE_WIDTH)
            );
        }
        if report.has_masked_values() {
            let _ = writeln!(
                text,
                "{}",
                self.apply_style(
                    DIM_STYLE,
                    &format!("note: {}", donegate_core::report::MASKED_NOTE)
                )
            );
        }
        if report.sandbox == "none" {
            let _ = writeln!(
                text,
                "{} the checks ran unconfined",
                self.apply_style(WARNING_STYLE, "warning:")
            );
        } else if !report.unenforced.is_empty() {
            let note = format!(
                "note: the {} sandbox does not enforce: {}",
                report.sandbox,
                report.unenforced.join(", ")
            );
            let _ = writeln!(
                text,
                "{}",
                self.apply_style(DIM_STYLE, &format_one_line(&note, LINE_WIDTH))
            );
        }
        let passed = report.checks.iter().filter(|check| check.status == Status::Pass).count();
        let mut violations: Vec<String> = report
            .owed
            .iter()
            .take(MAX_LISTED_VIOLATIONS)
            .map(|violation| format_one_line(violation, 400))
            .collect();
        if report.owed.len() > MAX_LISTED_VIOLATIONS {
            violations.push(format!("and {} more", report.owed.len() - MAX_LISTED_VIOLATIONS));
        }
        let (style, detail) = match report.verdict {
            Verdict::Complete if !report.verified => {
                (WARNING_STYLE, "unverified, as nothing was measured".to_owned())
            }
            Verdict::Complete if report.checks.is_empty() => {
                (SUCCESS_STYLE, "no violations".to_owned())
            }
            Verdict::Complete => (
                SUCCESS_STYLE,
                format!("{passed} of {} passed", pluralize(report.checks.len(), "check")),
            ),
            Verdict::Incomplete => (FAILURE_STYLE, format!("owes {}", violations.join("; "))),
            Verdict::Error => {
                (WARNING_STYLE, format!("could not evaluate {}", violations.join("; ")))
            }
        };
        let scope = if report.partial { "partial, " } else { "" };
        let verdict = self.apply_style(style, &format!("{scope}{}:", report.verdict));
        let _ = writeln!(text, "{verdict} {detail}");
        text
    }

    /// Appends `output` with a margin, so that its lines cannot imitate donegate's own.
    fn append_quoted(self, text: &mut String, mark: char, output: &str) {
        let margin = self.apply_style(DIM_STYLE, &format!("  {mark}"));
        let output = escape_ci_commands(&sanitize_text(output));
        let count = output.lines().count();
        let hidden =
            if self.verbose { 0..0 } else { FIRST_LINES..count.saturating_sub(LAST_LINES) };
        for (number, line) in output.lines().enumerate() {
            let _ = match line.char_indices().nth(LINE_WIDTH).filter(|_| !self.verbose) {
                _ if hidden.contains(&number) && number > hidden.start => continue,
                _ if hidden.contains(&number) => writeln!(
                    text,
                    "{margin} [{} more; --verbose shows them]",
                    pluralize(hidden.len(), "line")
                ),
                Some((end, _)) => {
                    writeln!(text, "{margin} {} [more; --verbose shows it]", &line[..end])
                }
                None => writeln!(text, "{margin} {line}"),
            };
        }
    }

    pub(crate) fn apply_style(self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

/// `0.4 ms`, `250 ms`, `1.2 s` or `3m07s`.
pub fn format_duration(milliseconds: f64) -> String {
    let seconds = (milliseconds / 1000.0) as u64;
    match milliseconds {
        ..10.0 => format!("{milliseconds:.1} ms"),
        ..1000.0 => format!("{milliseconds:.0} ms"),
        ..60_000.0 => format!("{:.1} s", milliseconds / 1000.0),
        _ => format!("{}m{:02}s", seconds / 60, seconds % 60),
    }
}

/// Returns the last line of `bytes`, truncated for the progress display.
pub(crate) fn get_last_line(bytes: &[u8]) -> Option<String> {
    let recent = bytes[bytes.len().saturating_sub(400)..].trim_ascii_end();
    let line = recent.rsplit(|byte| b"\r\n".contains(byte)).next()?;
    (!line.is_empty()).then(|| format_one_line(&String::from_utf8_lossy(line), 200))
}

/// Displays progress: prints each finished check, and a spinner for each running one on a terminal.
pub struct ProgressDisplay {
    format: Option<TextFormat>,
    total: usize,
    /// `None` if standard error is not a terminal.
    area: Option<MultiProgress>,
    /// By the index of the check.
    spinners: BTreeMap<usize, ProgressBar>,
}

impl ProgressDisplay {
    /// Creates the display for `total` checks. With `format` set to `None`, nothing is written to
    /// standard output.
    pub fn new(total: usize, format: Option<TextFormat>) -> Self {
        let area = io::stderr().is_terminal().then(MultiProgress::new);
        Self { format, total, area, spinners: BTreeMap::new() }
    }

    pub fn on_event(&mut self, event: Event<'_>) {
        match event {
            Event::CheckStarted { index, check, .. } => {
                self.remove_spinner(index);
                let Some(area) = &self.area else { return };
                let style =
                    ProgressStyle::with_template("{spinner} {prefix} {elapsed} {wide_msg:.dim}")
                        .expect("the template is valid");
                let prefix =
                    format!("[{}/{}] {}", index + 1, self.total, format_one_line(&check.id, 40));
                let spinner = area
                    .insert(self.spinners.range(..index).count(), ProgressBar::new_spinner())
                    .with_style(style)
                    .with_prefix(prefix)
                    .with_message(format_one_line(&check.command(), 200));
                spinner.enable_steady_tick(Duration::from_millis(100));
                self.spinners.insert(index, spinner);
            }
            Event::Repeating(reason) => {
                let _ = writeln!(
                    io::stderr(),
                    "note: the checks run once more, since {}",
                    format_one_line(reason, LINE_WIDTH)
                );
            }
            Event::Compiling(guest) => {
                for spinner in self.spinners.values() {
                    spinner.set_message(format!("first run: compiling `{guest}` to native code"));
                }
            }
            Event::Output { index, bytes, .. } => {
                if let Some(spinner) = self.spinners.get(&index)
                    && let Some(line) = get_last_line(bytes)
                {
                    spinner.set_message(line);
                }
            }
            Event::CheckStopped { index } => self.remove_spinner(index),
            Event::CheckFinished(check) => {
                let Some(format) = self.format else { return };
                // A closed pipe must not stop the evaluation. Printing the verdict reports any
                // write error.
                let print = || drop(io::stdout().write_all(format.format_check(check).as_bytes()));
                match &self.area {
                    Some(area) => area.suspend(print),
                    None => print(),
                }
            }
        }
    }

    fn remove_spinner(&mut self, index: usize) {
        if let Some((spinner, area)) = self.spinners.remove(&index).zip(self.area.as_ref()) {
            spinner.finish_and_clear();
            area.remove(&spinner);
        }
    }
}

pub(crate) const SUMMARY_WIDTH: usize = 400;

/// Formats the measured and the self-reported result of `promise`.
pub(super) fn format_promise(promise: &OutputRequirement) -> String {
    let OutputRequirement { id, kind, measured, self_reported, detail, .. } = promise;
    let status = measured.map_or("-".to_owned(), |measured| measured.to_string());
    let detail = detail
        .as_ref()
        .map_or(String::new(), |detail| format!(": {}", format_one_line(detail, 2000)));
    let claim = match self_reported {
        Some(claim) if promise.measurable => format!(" (measured; self-reported: {claim})"),
        Some(claim) => format!(" (not verified; self-reported: {claim})"),
        None if promise.measurable => String::new(),
        None => " (not verified; self-reported: nothing)".to_owned(),
    };
    format!("{status:<7} {kind} {}{detail}{claim}\n", format_one_line(id, SUMMARY_WIDTH))
}
