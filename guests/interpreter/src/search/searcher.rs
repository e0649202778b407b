//! Searches one file, a block of lines at a time.

use memchr::{memchr, memrchr};

use super::blocks::BlockReader;
use super::printer::{self, Printer};
use super::settings::{Binary, Output, SearchSettings};
use crate::call::Call;
use crate::locale::Locale;
use crate::pattern::Matcher;
use crate::stop::{ShellResult, unsupported};
use crate::streams::{Reader, count_lines};

/// Every version detects a NUL within this many leading bytes before it prints anything.
const BINARY_DETECTION_BYTES: usize = 8000;

pub struct Searcher<'a> {
    pub matcher: Matcher<'a>,
    pub settings: SearchSettings,
    blocks: BlockReader,
    has_printed: bool,
}

#[derive(Default)]
pub struct MatchSummary {
    pub count: usize,
    /// Lines were selected, but not printed.
    pub is_binary: bool,
}

impl<'a> Searcher<'a> {
    pub fn new(matcher: Matcher<'a>, settings: SearchSettings) -> Self {
        Self { matcher, settings, blocks: BlockReader::default(), has_printed: false }
    }

    /// Searches `reader`, printing `label` before each line.
    pub async fn search_file(
        &mut self,
        call: &mut Call<'_, '_>,
        mut reader: Reader<'_>,
        name: &str,
        label: Option<&str>,
        binary: Binary,
    ) -> ShellResult<MatchSummary> {
        let binary_error = || unsupported(name, "has version-dependent binary detection");
        let settings = &self.settings;
        let prints_lines = matches!(settings.output, Output::Lines | Output::Spans);
        let max_count = settings.max_count.unwrap_or(usize::MAX);
        let limit = if settings.output == Output::FirstMatch { 1 } else { max_count };
        let late_nul_affects_result = prints_lines || binary != Binary::EndsLines;
        let checks_encoding = !settings.is_ripgrep && call.shell.locale != Locale::Bytes;
        let mut printer = Printer::new(settings, label, checks_encoding, &mut self.has_printed);
        let mut summary = MatchSummary::default();
        let mut is_first_block = true;
        let mut has_late_nul = false;
        let is_file = reader.get_size().is_some();
        self.blocks.reset();
        while let Some(mut block) = self.blocks.read_block(&mut reader).await? {
            if is_first_block && settings.is_ripgrep {
                block = strip_byte_order_mark(block)
                    .ok_or_else(|| unsupported(name, "has an unsupported byte order mark"))?;
            }
            if let Some(nul) = memchr(0, block) {
                // Ripgrep's first read is three bytes, which it searches if they contain a newline.
                let is_split = settings.is_ripgrep && block[..nul.min(3)].contains(&b'\n');
                let is_early =
                    is_first_block && is_file && nul < BINARY_DETECTION_BYTES && !is_split;
                match binary {
                    Binary::Unsupported => return Err(binary_error()),
                    Binary::Skipped if is_early => return Ok(summary),
                    _ => {
                        has_late_nul = !summary.is_binary && !is_early;
                        summary.is_binary |= is_early;
                    }
                }
                if settings.is_ripgrep {
                    // Ripgrep stops reading at an unspecified offset before the NUL.
                    let end = memrchr(b'\n', &block[..nul]).map_or(0, |newline| newline + 1);
                    block = &mut block[..end];
                } else {
                    for byte in block.iter_mut() {
                        *byte = if *byte == 0 { b'\n' } else { *byte };
                    }
                }
            }
            is_first_block = false;
            let is_silent = !prints_lines || summary.is_binary;
            let limit = if prints_lines && summary.is_binary { 1 } else { limit };
            let needs_start = !is_silent || settings.is_inverted;
            let mut offset = 0;
            while offset < block.len() && summary.count < limit {
                let matched =
                    self.matcher.find_next_line(call.shell.system, block, offset, needs_start)?;
                let (start, end) =
                    matched.map_or((block.len(), block.len()), |line| (line.start, line.end + 1));
                let (unmatched, line) = (&block[offset..start], &block[start..end]);
                offset = end;
                if is_silent {
                    let count = if settings.is_inverted {
                        count_lines(unmatched)
                    } else {
                        usize::from(start < end)
                    };
                    summary.count = limit.min(summary.count + count);
                } else if settings.is_inverted {
                    for line in printer::split_lines(unmatched).take(limit - summary.count) {
                        printer.print_selected(call, line, &mut self.matcher)?;
                        summary.count += 1;
                    }
                    printer.skip_lines(call, line)?;
                } else {
                    printer.skip_lines(call, unmatched)?;
                    if start < end {
                        printer.print_selected(call, line, &mut self.matcher)?;
                        summary.count += 1;
                    }
                }
            }
            if summary.count >= limit {
                // The native tool's buffer may extend past this block.
                has_late_nul |= late_nul_affects_result
                    && is_file
                    && !summary.is_binary
                    && self.blocks.next_chunk_has_nul(&mut reader).await?;
            }
            if summary.count > 0
                && (has_late_nul && late_nul_affects_result
                    || summary.is_binary && prints_lines && settings.context.is_some())
            {
                return Err(binary_error());
            }
            if summary.count >= limit || has_late_nul && settings.is_ripgrep {
                break;
            }
            call.flush_if_full().await?;
        }
        summary.is_binary &= prints_lines && summary.count > 0;
        Ok(summary)
    }
}

/// Strips a UTF-8 BOM, as ripgrep does. Returns `None` if the BOM's handling is not emulated.
fn strip_byte_order_mark(block: &mut [u8]) -> Option<&mut [u8]> {
    match block {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0xef, 0xbb, 0xbf, b'\n'] => None,
        [0xef, 0xbb, 0xbf, 0xef, 0xbb, 0xbf, ..] => None,
        [0xef, 0xbb, 0xbf, rest @ ..] => Some(rest),
        _ => Some(block),
    }
}
