//! Parses test runners' results from a check's streaming output.

use std::borrow::Cow;
use std::collections::BTreeMap;

use donegate_host::Stream;
use donegate_runners::{Line, Progress, Runner, TestCase, TestCounts, parse_line};

/// No runner prints a summary or a test's name on a longer line.
const MAX_LINE_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 16 << 20;
const MAX_NESTED_RUNS: usize = 32;
const MAX_SUMMARIES: usize = 10_000;

#[derive(Default)]
pub struct TestOutputParser {
    /// The unfinished line of each stream.
    partial: [Vec<u8>; 2],
    pub(super) runs: BTreeMap<Runner, RunnerOutput>,
    name_bytes: usize,
    /// Whether vitest ran tests that are expected to fail, which its report writes as passes.
    pub(super) expected_failures: bool,
}

/// What one runner printed.
#[derive(Default)]
pub(super) struct RunnerOutput {
    pub summaries: Vec<TestCounts>,
    /// The named tests of each run.
    pub tests: Vec<Vec<TestCase>>,
    /// Each [`Line::Scope`].
    pub scopes: Vec<String>,
    progress: Progress,
    /// The test count of each run that has started and has no summary yet. Runs can nest.
    pub open: Vec<u64>,
    aborted: bool,
    /// The last [`Line::File`].
    file: Option<String>,
}

impl RunnerOutput {
    pub fn is_unfinished(&self) -> bool {
        self.aborted || !self.open.is_empty()
    }
}

impl TestOutputParser {
    pub fn feed(&mut self, stream: Stream, mut bytes: &[u8]) {
        let mut partial = std::mem::take(&mut self.partial[stream as usize]);
        loop {
            let end = memchr::memchr(b'\n', bytes);
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            partial.extend_from_slice(&piece[..piece.len().min(MAX_LINE_BYTES - partial.len())]);
            let Some(end) = end else { break };
            if (2..MAX_LINE_BYTES).contains(&partial.len()) {
                self.process_line(&partial);
            }
            partial.clear();
            bytes = &bytes[end + 1..];
        }
        self.partial[stream as usize] = partial;
    }

    pub(super) fn finish(&mut self) {
        self.feed(Stream::Stdout, b"\n");
        self.feed(Stream::Stderr, b"\n");
        for (runner, runs) in &mut self.runs {
            if runner.may_omit_summary && runs.progress.is_final {
                runs.summaries.push(runs.progress.counts);
                runs.open.pop();
            }
        }
        self.runs.retain(|_, runs| runs.is_unfinished() || !runs.summaries.is_empty());
    }

    fn process_line(&mut self, bytes: &[u8]) {
        let Ok(text) = str::from_utf8(bytes) else {
            return;
        };
        let text = strip_ansi_codes(text);
        let text = text.trim_end();
        let Some((runner, line)) = parse_line(strip_task_prefix(text).unwrap_or(text)) else {
            return;
        };
        let runs = self.runs.entry(runner).or_default();
        if matches!(line, Line::Start(_)) && runs.tests.len() < MAX_SUMMARIES {
            runs.tests.push(Vec::new());
        }
        match line {
            Line::Start(size) if runs.open.len() < MAX_NESTED_RUNS => runs.open.push(size),
            Line::Running if runs.open.is_empty() => runs.open.push(0),
            Line::Scope(scope) if runs.scopes.len() < MAX_SUMMARIES => runs.scopes.push(scope),
            Line::Start(_) | Line::Running | Line::Scope(_) => {}
            Line::File(file) => runs.file = Some(file),
            Line::Aborted => runs.aborted = true,
            Line::FinalCounts(counts) => {
                runs.progress.counts += counts;
                runs.progress.is_final = true;
            }
            Line::PartialCounts(counts) => runs.progress.counts += counts,
            Line::Test(status, name) => {
                runs.progress.named.add(status, 1);
                let name = match &runs.file {
                    Some(file) => format!("{file}::{name}"),
                    None => name,
                };
                self.name_bytes += name.len() + size_of::<TestCase>();
                if self.name_bytes <= MAX_NAME_BYTES {
                    let test = TestCase { status, name };
                    match runs.tests.last_mut() {
                        Some(tests) => tests.push(test),
                        None => runs.tests.push(vec![test]),
                    }
                }
            }
            Line::Summary(summary) => {
                runs.file = None;
                let progress = std::mem::take(&mut runs.progress);
                let Some(counts) = (runner.compute_total)(progress, summary) else { return };
                self.expected_failures |=
                    runner == Runner::Vitest && text.contains("expected fail");
                let size = counts.passed + counts.failed + counts.skipped;
                let run_index = runs.open.iter().rposition(|open| *open == size);
                runs.open.truncate(run_index.unwrap_or(runs.open.len().saturating_sub(1)));
                if runs.summaries.len() < MAX_SUMMARIES {
                    runs.summaries.push(counts);
                }
            }
        }
    }
}

/// Removes `packages/app test: ` of `pnpm -r`, or `app:test: ` of turbo.
fn strip_task_prefix(line: &str) -> Option<&str> {
    let (prefix, rest) = line.split_once(": ")?;
    let (package, task) = prefix.split_once([' ', ':'])?;
    let is_task = task.starts_with("test") && !task.contains(' ');
    (is_task && !package.is_empty()).then_some(rest)
}

fn strip_ansi_codes(text: &str) -> Cow<'_, str> {
    let Some((plain, coloured)) = text.split_once("\x1b[") else {
        return text.into();
    };
    let after_code = |piece| {
        str::split_once(piece, |c: char| c.is_ascii_alphabetic()).map_or("", |(_, rest)| rest)
    };
    [plain].into_iter().chain(coloured.split("\x1b[").map(after_code)).collect()
}
