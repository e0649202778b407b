//! `sort` with `-r`, `-n`, `-u`, `-s`, `-z`, `-c`, `-C`, `-t`, and `-k` of whole fields.

use std::cmp::Ordering;

use memchr::memchr_iter;

use super::options::{default_to_stdin, parse_count, parse_delimiter, split_args};
use crate::call::{Call, ParseResult, Tool};
use crate::locale::Locale;
use crate::stop::{ShellResult, Unsupported, reject_if};
use crate::streams::{LineReader, MAX_BUFFERED_BYTES, split_lines};

const OPTIONS: &str = "r,reverse n,numeric-sort u,unique s,stable z,zero-terminated c,check C t,field-separator= k,key=";
/// Bounds the memory of the [`Entry`] list.
const MAX_LINE_COUNT: usize = 4 << 20;
/// The bytes of a key in one rank. Its last byte holds their count, plus 1 if more follow.
const RANK_BYTES: usize = 7;

struct Sort {
    /// In order of precedence, including the comparison of whole lines that breaks ties.
    keys: Vec<Key>,
    separator: Option<u8>,
    terminator: u8,
    is_unique: bool,
    only_checks: bool,
    reports_disorder: bool,
    files: Vec<String>,
}

#[derive(Clone, Copy, Default)]
struct Key {
    skipped_field_count: usize,
    /// The one-based last field. `None` is the end of the line.
    last_field: Option<usize>,
    is_numeric: bool,
    is_reversed: bool,
}

#[derive(Clone, Copy)]
struct Entry<'a> {
    rank: u64,
    line: &'a [u8],
    /// The part of the current key that no rank has covered yet.
    unranked: &'a [u8],
}

pub fn parse(args: &[String]) -> ParseResult {
    let (flags, files) = split_args(OPTIONS, args)?;
    let only_checks = flags.has("c") || flags.has("C");
    let has_conflict = flags.has("c") && flags.has("C") || only_checks && files.len() > 1;
    reject_if(has_conflict, "sort", "has options that conflict")?;
    if let Some(file) = files.iter().find(|file| file.starts_with('+')) {
        return Err(Unsupported::new(file, "may be an obsolete key"));
    }
    let whole_line = Key { is_reversed: flags.has("r"), ..Key::default() };
    let default_key = Key { is_numeric: flags.has("n"), ..whole_line };
    let key_flags = flags.0.iter().filter(|flag| flag.name == "k");
    let mut keys: Vec<_> =
        key_flags.map(|flag| Key::parse(flag.value, default_key)).collect::<Result<_, _>>()?;
    if keys.is_empty() && default_key.is_numeric {
        keys.push(default_key);
    }
    if keys.is_empty() || !(flags.has("u") || flags.has("s")) {
        keys.push(whole_line);
    }
    Ok(Box::new(Sort {
        keys,
        separator: flags.find_only(&["t"])?.map(|flag| parse_delimiter(flag.value)).transpose()?,
        terminator: if flags.has("z") { 0 } else { b'\n' },
        is_unique: flags.has("u"),
        only_checks,
        reports_disorder: flags.has("c"),
        files: default_to_stdin(files),
    }))
}

impl Key {
    /// Parses `FIRST[,LAST]`. With neither `n` nor `r`, the key has those of `default_key`.
    fn parse(text: &str, default_key: Self) -> Result<Self, Unsupported> {
        let parse_field = |field: &str| {
            let number = parse_count(field.trim_end_matches(['n', 'r'])).ok();
            let number = number.filter(|number| *number > 0);
            number.ok_or_else(|| Unsupported::new(text, "is a key that is not compiled"))
        };
        let (first, last) = text.split_once(',').map_or((text, None), |(a, b)| (a, Some(b)));
        let own_key =
            Self { is_numeric: text.contains('n'), is_reversed: text.contains('r'), ..default_key };
        Ok(Self {
            skipped_field_count: parse_field(first)? - 1,
            last_field: last.map(parse_field).transpose()?,
            ..if text.contains(['n', 'r']) { own_key } else { default_key }
        })
    }

    /// Returns a value that never contradicts the order of keys, and removes what it covers from
    /// `text`. Keys of equal rank are all emptied, and then equal, or none is.
    fn take_rank(&self, text: &mut &[u8]) -> u64 {
        let rank = if self.is_numeric {
            let number = Number::parse(text);
            // An odd magnitude stands for all numbers between two integers.
            let magnitude = match number.integer {
                digits if digits.len() > 18 => i64::MAX,
                digits => {
                    let sum = digits.iter().fold(0, |sum, it| sum * 10 + i64::from(it - b'0'));
                    sum * 2 + i64::from(!number.fraction.is_empty())
                }
            };
            if magnitude % 2 == 0 {
                *text = &[];
            }
            (if number.is_negative { -magnitude } else { magnitude }).abs_diff(i64::MIN)
        } else {
            let prefix = match text.first_chunk() {
                Some(bytes) => u64::from_be_bytes(*bytes),
                None => u64::from_be_bytes(std::array::from_fn(|it| *text.get(it).unwrap_or(&0))),
            };
            let length = text.len().min(RANK_BYTES + 1);
            *text = &text[length.min(RANK_BYTES)..];
            prefix & !0xff | length as u64
        };
        if self.is_reversed { !rank } else { rank }
    }

    fn extract<'a>(&self, line: &'a [u8], separator: Option<u8>) -> &'a [u8] {
        let find_field_end = |number: usize| match separator {
            Some(separator) => memchr_iter(separator, line).nth(number - 1).unwrap_or(line.len()),
            // A field includes its leading blanks.
            None => {
                let mut ends = (1..line.len())
                    .filter(|&index| is_blank(line[index]) && !is_blank(line[index - 1]));
                ends.nth(number - 1).unwrap_or(line.len())
            }
        };
        let end = self.last_field.map_or(line.len(), find_field_end);
        let start = match self.skipped_field_count {
            0 => 0,
            count => find_field_end(count) + usize::from(separator.is_some()),
        };
        line.get(start..end).unwrap_or_default()
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n')
}

/// The number at the start of a key, without leading and trailing zeros.
struct Number<'a> {
    is_negative: bool,
    integer: &'a [u8],
    fraction: &'a [u8],
    /// Whether the integer is followed by what a language may use as a separator.
    is_locale_dependent: bool,
}

impl<'a> Number<'a> {
    fn parse(key: &'a [u8]) -> Self {
        let split_while = |text: &'a [u8], predicate: fn(u8) -> bool| {
            text.split_at(text.iter().take_while(|byte| predicate(**byte)).count())
        };
        let signed = split_while(key, is_blank).1;
        let digits = split_while(signed.strip_prefix(b"-").unwrap_or(signed), |it| it == b'0').1;
        let (integer, rest) = split_while(digits, |byte| byte.is_ascii_digit());
        let after_point = rest.strip_prefix(b".").unwrap_or_default();
        let mut fraction = split_while(after_point, |byte| byte.is_ascii_digit()).0;
        while let [leading @ .., b'0'] = fraction {
            fraction = leading;
        }
        Self {
            is_negative: signed.starts_with(b"-") && !(integer.is_empty() && fraction.is_empty()),
            integer,
            fraction,
            is_locale_dependent: matches!(rest.first(), Some(b',' | b'.' | b'\'' | 0x80..)),
        }
    }

    fn compare(&self, other: &Self) -> Ordering {
        let get_magnitude = |number: &Self| (number.integer.len(), number.integer, number.fraction);
        match (self.is_negative, other.is_negative) {
            (false, false) => get_magnitude(self).cmp(&get_magnitude(other)),
            (true, true) => get_magnitude(other).cmp(&get_magnitude(self)),
            (first, second) => second.cmp(&first),
        }
    }
}

impl Sort {
    /// A stable sort as in the `C` locale. It sorts by integer ranks, then refines each run of ties.
    fn sort_entries(&self, entries: &mut [Entry]) {
        // Each item has a run, the index of its key, and whether that key is yet to be extracted.
        let mut pending = vec![(entries, 0, true)];
        while let Some((run, key_index, is_new_key)) = pending.pop() {
            // A line's address is its position in the input.
            let Some(key) = self.keys.get(key_index) else {
                run.sort_unstable_by_key(|entry| entry.line.as_ptr());
                continue;
            };
            for entry in run.iter_mut() {
                if is_new_key {
                    entry.unranked = key.extract(entry.line, self.separator);
                }
                entry.rank = key.take_rank(&mut entry.unranked);
            }
            run.sort_unstable_by_key(|entry| entry.rank);
            for ties in run.chunk_by_mut(|a, b| a.rank == b.rank).filter(|ties| ties.len() > 1) {
                if ties[0].unranked.is_empty() {
                    pending.push((ties, key_index + 1, true));
                } else if !key.is_numeric {
                    pending.push((ties, key_index, false));
                } else {
                    ties.sort_unstable_by(|first, second| {
                        let ordering = self.compare_lines(first.line, second.line, Locale::Bytes);
                        let by_position = first.line.as_ptr().cmp(&second.line.as_ptr());
                        ordering.unwrap_or(Ordering::Equal).then(by_position)
                    });
                }
            }
        }
    }

    /// Compares as in the `C` locale. Returns `None` if `locale` may give another result.
    fn compare_lines(&self, first: &[u8], second: &[u8], locale: Locale) -> Option<Ordering> {
        for key in &self.keys {
            let [first, second] = [first, second].map(|line| key.extract(line, self.separator));
            let ordering = if key.is_numeric {
                let [first, second] = [first, second].map(Number::parse);
                let is_exact = !(first.is_locale_dependent || second.is_locale_dependent);
                (is_exact || !locale.is_language()).then(|| first.compare(&second))?
            } else {
                locale.collate(first, second)?
            };
            if ordering.is_ne() {
                return Some(if key.is_reversed { ordering.reverse() } else { ordering });
            }
        }
        Some(Ordering::Equal)
    }

    fn compare_exactly(&self, first: &[u8], second: &[u8], call: &Call) -> ShellResult<Ordering> {
        let ordering = self.compare_lines(first, second, call.shell.locale);
        let reason = "may order these lines differently in this locale; set LC_ALL=C in `env`";
        Ok(ordering.ok_or_else(|| Unsupported::new("sort", reason))?)
    }

    /// Stops at the first disorder, as the real tool does.
    async fn check_order(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let Some(reader) = call.open(&self.files[0])? else { return Ok(2) };
        let mut reader = LineReader::new(reader, self.terminator);
        let (mut previous, mut line_number) = (Vec::new(), 0);
        while let Some(block) = reader.read_block().await? {
            for line in split_lines(block, self.terminator) {
                line_number += 1;
                if line_number > 1 {
                    let ordering = self.compare_exactly(&previous, line, call)?;
                    if ordering.is_gt() || self.is_unique && ordering.is_eq() {
                        if self.reports_disorder {
                            let location = format!("{}:{line_number}", self.files[0]);
                            let line = String::from_utf8_lossy(line);
                            call.write_error(&location, &format!("disorder: {line}"))?;
                        }
                        return Ok(1);
                    }
                }
                line.clone_into(&mut previous);
            }
        }
        Ok(0)
    }
}

impl Tool for Sort {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        if self.only_checks {
            return self.check_order(call).await;
        }
        // The real tool reads nothing unless every file is readable.
        for file in self.files.iter().filter(|file| *file != "-") {
            if call.open(file)?.is_none() {
                return Ok(2);
            }
        }
        let mut text = Vec::new();
        for file in &self.files {
            let Some(reader) = call.open(file)? else { return Ok(2) };
            let mut reader = LineReader::new(reader, self.terminator);
            while let Some(block) = reader.read_block().await? {
                text.extend_from_slice(block);
                reject_if(text.len() > MAX_BUFFERED_BYTES, file, "exceeds the buffer size limit")?;
            }
        }
        let line_count = memchr_iter(self.terminator, &text).count();
        reject_if(line_count > MAX_LINE_COUNT, "sort", "reads more lines than the limit")?;
        let mut entries = Vec::with_capacity(line_count);
        let lines = split_lines(&text, self.terminator);
        entries.extend(lines.map(|line| Entry { rank: 0, line, unranked: line }));
        self.sort_entries(&mut entries);
        let is_byte_order = match call.shell.locale {
            Locale::Utf8 => str::from_utf8(&text).is_ok(),
            locale => locale == Locale::Bytes,
        };
        // If each pair of neighbors is in the locale's order, then all lines are.
        if self.is_unique || !is_byte_order {
            let mut output_count = line_count.min(1);
            for index in 1..line_count {
                let (previous, entry) = (entries[output_count - 1], entries[index]);
                let ordering = self.compare_exactly(previous.line, entry.line, call)?;
                if !(ordering.is_eq() && self.is_unique) {
                    entries[output_count] = entry;
                    output_count += 1;
                }
            }
            entries.truncate(output_count);
        }
        for entry in entries {
            call.print(entry.line);
            call.print([self.terminator]);
            call.flush_if_full().await?;
        }
        Ok(0)
    }
}
