//! Prints selected lines and their context.

use std::collections::VecDeque;

use memchr::{memchr_iter, memrchr_iter};

use super::settings::{Output, SearchSettings};
use crate::call::Call;
use crate::pattern::Matcher;
use crate::stop::{ShellResult, reject_if};
use crate::streams::{MAX_BUFFERED_BYTES, count_lines};

pub struct Printer<'a> {
    settings: &'a SearchSettings,
    label: Option<&'a str>,
    checks_encoding: bool,
    /// Whether any file has printed a line yet.
    has_printed: &'a mut bool,
    /// The number of the last line processed.
    line_number: u64,
    last_printed_line: Option<u64>,
    before: VecDeque<Vec<u8>>,
    remaining_after_context: usize,
}

/// Iterates over the lines of `text`, including their newlines.
pub fn split_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr_iter(b'\n', text)
        .map(move |newline| &text[std::mem::replace(&mut start, newline + 1)..=newline])
}

impl<'a> Printer<'a> {
    pub fn new(
        settings: &'a SearchSettings,
        label: Option<&'a str>,
        checks_encoding: bool,
        has_printed: &'a mut bool,
    ) -> Self {
        Self {
            settings,
            label,
            checks_encoding,
            has_printed,
            line_number: 0,
            last_printed_line: None,
            before: VecDeque::new(),
            remaining_after_context: 0,
        }
    }

    pub fn print_selected(
        &mut self,
        call: &mut Call,
        line: &[u8],
        matcher: &mut Matcher,
    ) -> ShellResult {
        self.line_number += 1;
        while let Some(context_line) = self.before.pop_front() {
            self.print(call, self.line_number - self.before.len() as u64 - 1, &context_line, "-")?;
        }
        self.remaining_after_context = self.settings.context.map_or(0, |(_, after)| after);
        if self.settings.output != Output::Spans {
            return self.print(call, self.line_number, line, ":");
        }
        reject_if(line.len() > MAX_BUFFERED_BYTES / 32, "-o", "exceeds the line length limit")?;
        for span in matcher.find_spans(&line[..line.len() - 1])? {
            self.print(call, self.line_number, &line[span], ":")?;
            call.print("\n");
        }
        Ok(())
    }

    /// Consumes the unselected lines in `text`, printing or buffering those that are context.
    pub fn skip_lines(&mut self, call: &mut Call, mut text: &[u8]) -> ShellResult {
        for line in split_lines(text).take(self.remaining_after_context) {
            self.line_number += 1;
            self.remaining_after_context -= 1;
            self.print(call, self.line_number, line, "-")?;
            text = &text[line.len()..];
        }
        if self.settings.prints_line_numbers || self.settings.context.is_some() {
            self.line_number += count_lines(text) as u64;
        }
        if let Some((before @ 1.., _)) = self.settings.context {
            let start = memrchr_iter(b'\n', text).nth(before).map_or(0, |newline| newline + 1);
            self.before.extend(split_lines(&text[start..]).map(<[u8]>::to_vec));
            self.before.drain(..self.before.len().saturating_sub(before));
        }
        Ok(())
    }

    fn print(&mut self, call: &mut Call, number: u64, text: &[u8], separator: &str) -> ShellResult {
        let is_binary = self.checks_encoding && !text.is_ascii() && str::from_utf8(text).is_err();
        reject_if(is_binary, "grep", "treats a selected non-UTF-8 line as binary")?;
        let is_adjacent = self.last_printed_line == Some(number - 1);
        if self.settings.context.is_some() && *self.has_printed && !is_adjacent {
            call.print("--\n");
        }
        *self.has_printed = true;
        self.last_printed_line = Some(number);
        if let Some(label) = self.label {
            call.print(label);
            call.print(separator);
        }
        if self.settings.prints_line_numbers {
            call.print(number.to_string());
            call.print(separator);
        }
        call.print(text);
        Ok(())
    }
}
