//! Matches the expectations on standard output against the whole stream, incrementally.

use crate::criteria::Check;
use crate::gate::PreparedCheck;
use crate::support::line_pattern::{LinePattern, LineSearch};
use crate::support::text::format_one_line;

pub(super) struct Expectations<'a> {
    check: &'a Check,
    /// The buffered prefix of a UTF-8 sequence.
    incomplete: Vec<u8>,
    exact: Option<ExactText<'a>>,
    expected: Option<LineSearch<'a>>,
    rejected: Option<LineSearch<'a>>,
}

impl<'a> Expectations<'a> {
    pub fn new(check: &'a Check, prepared: &'a PreparedCheck) -> Self {
        Self {
            check,
            incomplete: Vec::new(),
            exact: check.expect_stdout.as_deref().map(ExactText::new),
            expected: prepared.expect_line.as_ref().map(LinePattern::start_search),
            rejected: prepared.reject_line.as_ref().map(LinePattern::start_search),
        }
    }

    /// Consumes the next `bytes`, decoded as lossy UTF-8 as in the report.
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.exact.is_none() && self.expected.is_none() && self.rejected.is_none() {
            return;
        }
        let mut pending = std::mem::take(&mut self.incomplete);
        pending.extend_from_slice(bytes);
        let complete_length = pending.len() - count_incomplete_bytes(&pending);
        self.feed_text(&String::from_utf8_lossy(&pending[..complete_length]));
        pending.drain(..complete_length);
        self.incomplete = pending;
    }

    /// Ends the stream, and returns a failure reason for the first violated expectation.
    pub fn find_mismatch(mut self) -> Option<String> {
        let rest = std::mem::take(&mut self.incomplete);
        self.feed_text(&String::from_utf8_lossy(&rest));
        let format_pattern =
            |text: &Option<String>| format_one_line(text.as_deref().unwrap_or_default(), 80);
        if self.exact.is_some_and(|exact| !exact.is_match()) {
            Some(format!("standard output is not `{}`", format_pattern(&self.check.expect_stdout)))
        } else if self.expected.is_some_and(|search| !search.finish()) {
            Some(format!(
                "no line of standard output matches `{}`",
                format_pattern(&self.check.expect_line)
            ))
        } else if self.rejected.is_some_and(LineSearch::finish) {
            Some(format!(
                "a line of standard output matches `{}`",
                format_pattern(&self.check.reject_line)
            ))
        } else {
            None
        }
    }

    fn feed_text(&mut self, text: &str) {
        if let Some(exact) = &mut self.exact {
            exact.feed(text);
        }
        for search in self.expected.iter_mut().chain(&mut self.rejected) {
            search.feed(text);
        }
    }
}

/// Returns the length of the incomplete UTF-8 sequence at the end of `bytes`.
fn count_incomplete_bytes(bytes: &[u8]) -> usize {
    let is_incomplete = |length: &usize| {
        str::from_utf8(&bytes[bytes.len() - length..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_incomplete).unwrap_or(0)
}

/// Compares a stream with a text, ignoring leading and trailing whitespace in both.
struct ExactText<'a> {
    /// The unmatched suffix of the expected text, or `None` after a mismatch.
    remaining: Option<&'a [u8]>,
    has_started: bool,
}

impl<'a> ExactText<'a> {
    fn new(expected: &'a str) -> Self {
        Self { remaining: Some(expected.trim().as_bytes()), has_started: false }
    }

    fn feed(&mut self, text: &str) {
        let Some(remaining) = self.remaining else { return };
        let text = if self.has_started { text } else { text.trim_start() };
        self.has_started |= !text.is_empty();
        self.remaining = match text.split_at_checked(remaining.len()) {
            Some((head, tail)) => {
                (head.as_bytes() == remaining && tail.trim_start().is_empty()).then_some(&[])
            }
            None => remaining.strip_prefix(text.as_bytes()),
        };
    }

    fn is_match(&self) -> bool {
        self.remaining.is_some_and(<[u8]>::is_empty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_text_with_any_chunk_size_agrees_with_trimmed_comparison() {
        let mut random = fastrand::Rng::with_seed(11);
        let alphabet: [&[u8]; 7] =
            [b"a", b" ", b"\n", "é".as_bytes(), "\u{2003}".as_bytes(), b"\xff", b"\xe2\x80"];
        for expected in ["", "a", " a é\n", "é\u{fffd}"] {
            let check = Check { expect_stdout: Some(expected.to_owned()), ..Check::default() };
            let prepared = PreparedCheck::default();
            for _ in 0..3000 {
                let output: Vec<u8> = (0..random.usize(..5))
                    .flat_map(|_| alphabet[random.usize(..7)])
                    .copied()
                    .collect();
                let mut expectations = Expectations::new(&check, &prepared);
                output.chunks(random.usize(1..5)).for_each(|chunk| expectations.feed(chunk));
                let equal = String::from_utf8_lossy(&output).trim() == expected.trim();
                assert_eq!(
                    expectations.find_mismatch().is_none(),
                    equal,
                    "{expected:?} and {output:?}"
                );
            }
        }
    }
}
