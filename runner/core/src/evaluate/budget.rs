//! Limits the total output in a report. It applies after a check has its status, and never
//! affects one.
//!
//! All streams have one limit, which is lowered until they fit. So the result does not depend on
//! the order in which the checks finish.

use std::collections::HashMap;

use donegate_host::CapturedOutput;

use crate::report::CheckReport;

const MAX_TOTAL_BYTES: usize = 32 << 20;

/// A check's standard output and standard error.
pub(super) type CheckOutput = [CapturedOutput; 2];

pub(super) struct OutputBudget {
    /// The streams of each check by its index, each with its length as text.
    outputs: HashMap<usize, [(CapturedOutput, usize); 2]>,
    stream_limit: usize,
    total_bytes: usize,
}

impl OutputBudget {
    pub fn new() -> Self {
        Self { outputs: HashMap::new(), stream_limit: CapturedOutput::LIMIT, total_bytes: 0 }
    }

    /// Retains the output of the check at `index`. Returns whether the limit was lowered, which
    /// outdates the results of [`Self::attach_output`].
    pub fn add_output(&mut self, index: usize, output: CheckOutput) -> bool {
        let previous_limit = self.stream_limit;
        let streams = output.map(|mut stream| {
            let length = stream.to_text(CapturedOutput::LIMIT).len();
            stream.shrink_to(previous_limit);
            self.total_bytes += length.min(previous_limit);
            (stream, length)
        });
        self.outputs.insert(index, streams);
        while self.total_bytes > MAX_TOTAL_BYTES {
            self.stream_limit -= self.stream_limit.div_ceil(16);
            self.total_bytes = 0;
            for (stream, length) in self.outputs.values_mut().flatten() {
                stream.shrink_to(self.stream_limit);
                self.total_bytes += self.stream_limit.min(*length);
            }
        }
        self.stream_limit < previous_limit
    }

    /// Copies the output of the check at `index` into `report`, truncated to the current limit.
    pub fn attach_output(&self, index: usize, report: &mut CheckReport) {
        let Some([(stdout, _), (stderr, _)]) = self.outputs.get(&index) else { return };
        let (is_stdout_truncated, is_stderr_truncated);
        (report.stdout, is_stdout_truncated) = self.truncate_stream(stdout);
        (report.stderr, is_stderr_truncated) = self.truncate_stream(stderr);
        report.stdout_bytes = stdout.total_bytes();
        report.stderr_bytes = stderr.total_bytes();
        report.truncated = is_stdout_truncated || is_stderr_truncated;
    }

    /// Returns the retained text of `stream`, and whether its middle was omitted.
    fn truncate_stream(&self, stream: &CapturedOutput) -> (String, bool) {
        let mut limit = self.stream_limit;
        let mut text = stream.to_text(limit);
        if text.len() > limit {
            // Each invalid UTF-8 byte became U+FFFD, which takes three bytes.
            limit /= 3;
            text = stream.to_text(limit);
        }
        (text, stream.is_truncated(limit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The retained text of each stream, after the checks finish in the order of `indexes`.
    fn list_texts(outputs: &[CheckOutput], indexes: impl Iterator<Item = usize>) -> Vec<String> {
        let mut budget = OutputBudget::new();
        for index in indexes {
            budget.add_output(index, outputs[index].clone());
        }
        let streams = (0..outputs.len()).flat_map(|index| &budget.outputs[&index]);
        streams.map(|(stream, _)| budget.truncate_stream(stream).0).collect()
    }

    fn create_output(byte: u8, length: usize) -> CheckOutput {
        let mut stream = CapturedOutput::default();
        stream.push(&vec![byte; length]);
        [stream.clone(), stream]
    }

    #[test]
    fn budget_with_large_streams_limits_the_total_and_reserves_capacity_for_each() {
        for (check_count, byte, length) in
            [(40, b'x', 2 << 20), (40, 0xff, 200_000), (300, b'x', 100_000)]
        {
            let outputs = vec![create_output(byte, length); check_count];
            let texts = list_texts(&outputs, 0..check_count);
            assert!(texts.iter().map(String::len).sum::<usize>() <= MAX_TOTAL_BYTES);
            assert!(texts.iter().all(|text| (50_000..=1 << 20).contains(&text.len())));
        }
    }

    #[test]
    fn budget_in_either_order_retains_the_same_text_and_all_of_a_short_stream() {
        let outputs: Vec<_> = (1..=36).map(|step| create_output(b'x', step * 40_000)).collect();
        let texts = list_texts(&outputs, 0..36);
        assert!(texts == list_texts(&outputs, (0..36).rev()));
        assert_eq!(texts[0].len(), 40_000);
        assert!(texts[71].len() < 1_000_000);
    }
}
