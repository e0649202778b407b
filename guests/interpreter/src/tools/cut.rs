//! `cut` with `-b`, `-c`, or `-f` with `-d` and `-s`.

use std::ops::Range;

use memchr::memchr;

use super::options::{default_to_stdin, parse_count, parse_delimiter, split_args};
use crate::call::{Call, ParseResult, Tool};
use crate::locale::Locale;
use crate::stop::{ShellResult, Unsupported, reject_if};
use crate::streams::{LineReader, split_lines};

struct Cut {
    unit: Unit,
    /// Zero-based, and sorted by their start. They may overlap.
    ranges: Vec<Range<usize>>,
    files: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Byte,
    Character,
    Field { delimiter: u8, omits_undelimited: bool },
}

pub fn parse(args: &[String]) -> ParseResult {
    let (flags, files) =
        split_args("b,bytes= c,characters= f,fields= d,delimiter= s,only-delimited", args)?;
    let list = flags.find_only(&["b", "c", "f"])?;
    let list = list.ok_or_else(|| Unsupported::new("cut", "has no list"))?;
    let delimiter = flags.find_only(&["d"])?.map(|flag| parse_delimiter(flag.value)).transpose()?;
    let unit = match list.name {
        "f" => {
            Unit::Field { delimiter: delimiter.unwrap_or(b'\t'), omits_undelimited: flags.has("s") }
        }
        _ if flags.0.len() > 1 => return Err(list.to_unsupported()),
        "b" => Unit::Byte,
        _ => Unit::Character,
    };
    let ranges = list.value.split(',').map(parse_range).collect::<Option<Vec<_>>>();
    let mut ranges = ranges.ok_or_else(|| Unsupported::new(list.value, "is not a plain list"))?;
    ranges.sort_by_key(|range| range.start);
    Ok(Box::new(Cut { unit, ranges, files: default_to_stdin(files) }))
}

fn parse_range(text: &str) -> Option<Range<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let parse_bound = |bound: &str, default| match bound {
        "" => Some(default),
        _ => parse_count(bound).ok(),
    };
    let range = parse_bound(first, 1)?.checked_sub(1)?..parse_bound(last, usize::MAX)?;
    (!range.is_empty() && !(first.is_empty() && last.is_empty())).then_some(range)
}

impl Cut {
    fn print_line(&self, call: &mut Call, line: &[u8]) {
        // The number of leading bytes or fields that have been printed or skipped.
        let mut position = 0;
        match self.unit {
            Unit::Byte | Unit::Character => {
                for range in &self.ranges {
                    let end = range.end.min(line.len());
                    call.print(line.get(range.start.max(position)..end).unwrap_or_default());
                    position = position.max(end);
                }
            }
            Unit::Field { delimiter, omits_undelimited } if memchr(delimiter, line).is_none() => {
                if omits_undelimited {
                    return;
                }
                call.print(line);
            }
            Unit::Field { delimiter, .. } => {
                let mut fields = line.split(|byte| *byte == delimiter);
                let mut separator: &[u8] = &[];
                let delimiter = [delimiter];
                for range in &self.ranges {
                    let unread = fields.by_ref().take(range.end.saturating_sub(position));
                    for field in unread.skip(range.start.saturating_sub(position)) {
                        call.print(std::mem::replace(&mut separator, &delimiter));
                        call.print(field);
                    }
                    position = position.max(range.end);
                }
            }
        }
        call.print("\n");
    }
}

impl Tool for Cut {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let needs_ascii = self.unit == Unit::Character && call.shell.locale != Locale::Bytes;
        let mut status = 0;
        for file in &self.files {
            let Some(reader) = call.open(file)? else {
                status = 1;
                continue;
            };
            let mut reader = LineReader::new(reader, b'\n');
            while let Some(block) = reader.read_block().await? {
                let is_unsupported = needs_ascii && !block.is_ascii();
                reject_if(
                    is_unsupported,
                    "cut -c",
                    "counts non-ASCII text differently by version",
                )?;
                split_lines(block, b'\n').for_each(|line| self.print_line(call, line));
                call.flush_if_full().await?;
            }
        }
        Ok(status)
    }
}
