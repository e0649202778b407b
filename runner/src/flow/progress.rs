//! Terminal output of a run: a line per event, a spinner per running ticket, and a summary.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use donegate_core::support::text::{format_one_line, pluralize, sanitize_text};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::options::Event;
use super::status::{Outcome, Summary, TicketStatus};
use crate::render::terminal::{
    FAILURE_STYLE, SUCCESS_STYLE, TextFormat, WARNING_STYLE, format_duration, get_last_line,
};

const LINE_WIDTH: usize = 400;
const MAX_VIOLATIONS: usize = 20;

/// How much is written to standard error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Notices,
    Steps,
    /// Also the output of workers.
    Output,
}

pub struct ProgressReporter {
    detail: Verbosity,
    progress_bars: MultiProgress,
    displays: Mutex<HashMap<String, TicketDisplay>>,
}

#[derive(Default)]
struct TicketDisplay {
    line: Option<ProgressBar>,
    /// Output since the last newline.
    line_buffer: Vec<u8>,
}

impl ProgressReporter {
    pub fn new(detail: Verbosity) -> Self {
        Self { detail, progress_bars: MultiProgress::new(), displays: Mutex::default() }
    }

    pub fn on_event(&self, ticket: &str, event: Event<'_>) {
        let mut displays = self.displays.lock().unwrap_or_else(PoisonError::into_inner);
        let display = displays.entry(ticket.to_owned()).or_default();
        let print_event =
            |detail, text: String| self.print_line(detail, &format!("{ticket} {text}"));
        match event {
            Event::Spawning { spawn, last_attempt, report } => {
                if let Some(report) =
                    report.filter(|report| spawn.attempt > 1 && !report.owed.is_empty())
                {
                    print_event(
                        Verbosity::Steps,
                        format!(
                            "{}: retrying; unmet conditions: {}",
                            spawn.state,
                            report.owed.join("; ")
                        ),
                    );
                }
                let attempt =
                    format!("{}: attempt {} of {last_attempt}", spawn.state, spawn.attempt);
                print_event(Verbosity::Steps, format!("{attempt}: {}", spawn.worker));
                self.show_spinner(display, format!("{ticket} {attempt}"));
            }
            Event::Output(bytes) => {
                display.show_output(bytes);
                if self.detail == Verbosity::Output {
                    display.line_buffer.extend(bytes);
                    let is_long = display.line_buffer.len() > 64 << 10;
                    let length = if is_long {
                        display.line_buffer.len()
                    } else {
                        memchr::memrchr(b'\n', &display.line_buffer).map_or(0, |at| at + 1)
                    };
                    self.print_output(ticket, display.line_buffer.drain(..length).as_slice());
                }
            }
            Event::Ended(spawn) => {
                self.print_output(ticket, &std::mem::take(&mut display.line_buffer));
                self.hide_spinner(display);
                let duration = spawn
                    .duration_ms
                    .map(|duration| format!(" ({})", format_duration(duration)))
                    .unwrap_or_default();
                print_event(
                    Verbosity::Steps,
                    format!("{}: attempt {} {}{duration}", spawn.state, spawn.attempt, spawn.exit),
                );
            }
            Event::Evaluating {
                state,
                event: donegate_core::report::Event::CheckStarted { check, .. },
            } => self.show_spinner(display, format!("{ticket} {state}: check {}", check.id)),
            Event::Evaluating {
                event: donegate_core::report::Event::Output { bytes, .. }, ..
            } => display.show_output(bytes),
            Event::Evaluating { .. } => {}
            Event::TreeChanged { state } => {
                print_event(
                    Verbosity::Steps,
                    format!(
                        "{state}: the tree changed during its checks; running them again when it is stable"
                    ),
                );
                self.show_spinner(display, format!("{ticket} {state}: waiting for other workers"));
            }
            Event::Moved { from, to, cause } => {
                print_event(Verbosity::Steps, format!("{from} -> {to}: {cause}"))
            }
            Event::Sleeping { state, wait } => print_event(
                Verbosity::Steps,
                format!(
                    "{state}: polling again in {}",
                    format_duration(wait.as_secs_f64() * 1000.0)
                ),
            ),
            Event::Notice(text) => print_event(Verbosity::Notices, format!("note: {text}")),
            Event::Released => {
                self.hide_spinner(display);
                displays.remove(ticket);
            }
        }
    }

    fn print_line(&self, detail: Verbosity, line: &str) {
        if detail <= self.detail {
            self.write_stderr(&format!("{}\n", format_one_line(line, LINE_WIDTH)));
        }
    }

    /// Prefixes each line, so that worker output cannot be mistaken for donegate's own.
    fn print_output(&self, ticket: &str, output: &[u8]) {
        if !output.is_empty() {
            let text = String::from_utf8_lossy(output);
            self.write_stderr(
                &sanitize_text(&text)
                    .lines()
                    .map(|line| format!("{} | {line}\n", format_one_line(ticket, 100)))
                    .collect::<String>(),
            );
        }
    }

    fn write_stderr(&self, text: &str) {
        let _ = self.progress_bars.suspend(|| io::stderr().write_all(text.as_bytes()));
    }

    fn show_spinner(&self, display: &mut TicketDisplay, label: String) {
        self.hide_spinner(display);
        if io::stderr().is_terminal() {
            let style =
                ProgressStyle::with_template("{spinner} {prefix:.bold} {elapsed} {wide_msg:.dim}")
                    .expect("the template is valid");
            let line = self.progress_bars.add(
                ProgressBar::new_spinner()
                    .with_style(style)
                    .with_prefix(format_one_line(&label, 100)),
            );
            line.enable_steady_tick(Duration::from_millis(100));
            display.line = Some(line);
        }
    }

    fn hide_spinner(&self, display: &mut TicketDisplay) {
        if let Some(line) = display.line.take() {
            line.finish_and_clear();
            self.progress_bars.remove(&line);
        }
    }
}

impl TicketDisplay {
    fn show_output(&self, output: &[u8]) {
        if let Some(line) = &self.line
            && let Some(text) = get_last_line(output)
        {
            line.set_message(text);
        }
    }
}

/// Renders each incomplete ticket with its violations, then the counts by outcome.
pub fn render_summary(summary: &Summary, renderer: TextFormat) -> String {
    let mut text = String::new();
    let mut counts = BTreeMap::<Outcome, usize>::new();
    for ticket in &summary.tickets {
        *counts.entry(ticket.outcome).or_default() += 1;
        text.extend(
            ticket
                .report
                .iter()
                .flat_map(|report| &report.checks)
                .map(|check| renderer.format_check(check)),
        );
        if !ticket.outcome.is_done() || summary.tickets.len() == 1 {
            text += &render_status(ticket, renderer);
        }
    }
    if summary.tickets.len() > 1 {
        let counts: Vec<_> =
            counts.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
        let _ =
            writeln!(text, "{}: {}", pluralize(summary.tickets.len(), "ticket"), counts.join(", "));
    }
    text
}

fn render_status(ticket: &TicketStatus, renderer: TextFormat) -> String {
    let TicketStatus { id, state, outcome, .. } = ticket;
    let style = match outcome {
        Outcome::Complete | Outcome::Closed => SUCCESS_STYLE,
        Outcome::Gated
        | Outcome::Inactive
        | Outcome::Waiting
        | Outcome::Busy
        | Outcome::Interrupted => WARNING_STYLE,
        _ => FAILURE_STYLE,
    };
    let is_unverified =
        outcome.is_done() && ticket.report.as_ref().is_some_and(|report| !report.verified);
    let reason = ticket
        .reason
        .as_deref()
        .or(is_unverified.then_some("unverified, as no output or check decided its last move"));
    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    let location =
        if outcome.is_done() || state.is_empty() { String::new() } else { format!(" in {state}") };
    let mut lines = vec![format!("{id}{location}{reason}")];
    lines.extend(
        ticket.violations.iter().take(MAX_VIOLATIONS).map(|violation| format!("owes {violation}")),
    );
    lines.extend(
        (ticket.violations.len() > MAX_VIOLATIONS)
            .then(|| format!("and {} more", ticket.violations.len() - MAX_VIOLATIONS)),
    );
    lines.extend(ticket.log.as_ref().map(|log| format!("log: {}", log.display())));
    lines.extend(
        (*outcome == Outcome::Exhausted)
            .then(|| format!("only a person can grant more: donegate goal retry {id}")),
    );
    let lines: Vec<_> = lines.iter().map(|line| format_one_line(line, 2000)).collect();
    format!("{} {}\n", renderer.apply_style(style, &format!("{outcome}:")), lines.join("\n  "))
}
