//! `wc` with `-l`, `-w`, `-m` and `-c`.

use super::options::split_args;
use crate::call::{Call, ParseResult, Tool};
use crate::locale::Locale;
use crate::stop::{ShellResult, reject_if, unsupported};
use crate::streams::{Reader, Source, count_lines};

/// In the order in which they are printed.
const COLUMNS: [&str; 4] = ["l", "w", "m", "c"];
type Counts = [u64; 4];

struct Wc {
    enabled: [bool; 4],
    files: Vec<String>,
}

pub fn parse(args: &[String]) -> ParseResult {
    let (flags, files) = split_args("l,lines w,words m,chars c,bytes", args)?;
    let is_enabled = |name| flags.has(name) || flags.0.is_empty() && name != "m";
    Ok(Box::new(Wc { enabled: COLUMNS.map(is_enabled), files }))
}

impl Wc {
    /// The columns are as wide as the sum of the sizes, or 7 where a size is unknown.
    fn get_column_width(&self, call: &Call, operands: &[&str]) -> ShellResult<usize> {
        if operands.len() == 1 && self.enabled.iter().filter(|enabled| **enabled).count() == 1 {
            return Ok(1);
        }
        let (mut total, mut min_width) = (0, 1);
        for operand in operands {
            let source = match *operand {
                "-" => Ok(call.streams.input.source.clone()),
                path => call.shell.resolve_source(path)?,
            };
            match source {
                Ok(Source::File(_, size)) => total += size,
                Ok(Source::Empty | Source::Pipe(_)) => min_width = 7,
                Err(_) if operands.len() == 1 => {}
                _ => return Err(unsupported(operand, "makes wc's column width version-dependent")),
            }
        }
        Ok(total.to_string().len().max(min_width))
    }

    async fn count_input(&self, reader: &mut Reader<'_>, locale: Locale) -> ShellResult<Counts> {
        let [counts_lines, counts_words, counts_characters, _] = self.enabled;
        let needs_content = counts_lines || counts_words || counts_characters;
        if !needs_content && let Some(size) = reader.get_size() {
            return Ok([0, 0, 0, size]);
        }
        let (mut lines, mut words, mut in_word) = (0, 0, false);
        let mut chunk = Vec::new();
        while reader.read(&mut chunk).await? > 0 {
            lines += count_lines(&chunk) as u64;
            let mut is_exact = !counts_characters || locale == Locale::Bytes || chunk.is_ascii();
            for byte in if counts_words { &chunk[..] } else { &[] } {
                let is_space = matches!(byte, b' ' | b'\t'..=b'\r');
                is_exact &= is_space | byte.is_ascii_graphic();
                words += u64::from(!is_space & !in_word);
                in_word = !is_space;
            }
            reject_if(!is_exact, "wc", "counts non-ASCII text differently by version and locale")?;
            chunk.clear();
        }
        Ok([lines, words, reader.offset, reader.offset])
    }

    fn print_counts(&self, call: &mut Call, counts: Counts, width: usize, name: Option<&str>) {
        let enabled = counts.iter().zip(self.enabled).filter(|(_, enabled)| *enabled);
        let mut cells: Vec<String> = enabled.map(|(count, _)| format!("{count:width$}")).collect();
        cells.extend(name.map(str::to_owned));
        call.print_line(&cells.join(" "));
    }
}

impl Tool for Wc {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let mut operands: Vec<&str> = self.files.iter().map(String::as_str).collect();
        if operands.is_empty() {
            operands.push("-");
        }
        let width = self.get_column_width(call, &operands)?;
        let (mut total, mut status) = (Counts::default(), 0);
        for operand in &operands {
            reject_if(operand.contains('\n'), operand, "is a name that wc quotes")?;
            let Some(mut reader) = call.open(operand)? else {
                status = 1;
                continue;
            };
            let counts = self.count_input(&mut reader, call.shell.locale).await?;
            total = std::array::from_fn(|column| total[column] + counts[column]);
            self.print_counts(call, counts, width, (!self.files.is_empty()).then_some(operand));
            call.flush().await?;
        }
        if operands.len() > 1 {
            self.print_counts(call, total, width, Some("total"));
        }
        Ok(status)
    }
}
