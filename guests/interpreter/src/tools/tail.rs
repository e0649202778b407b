//! `tail` with `-n N`, `-N` and `-n +N`.

use memchr::memrchr_iter;

use super::head::{open_with_header, parse_leading_count, take_lines};
use super::options::{default_to_stdin, parse_count, split_args, unsupported_flag_error};
use crate::call::{Call, ParseResult, Tool};
use crate::stop::{ShellResult, reject_if};
use crate::streams::{CHUNK_BYTES, Reader};

struct Tail {
    lines: usize,
    from_start: bool,
    files: Vec<String>,
}

pub fn parse(args: &[String]) -> ParseResult {
    let (leading, rest) = parse_leading_count(args);
    let (flags, files) = split_args("n,lines=", rest)?;
    // The obsolete `-N` is valid only before a single file, and `+N` is ambiguous with a file name.
    let has_single_operand = rest.len() <= 1 && flags.0.is_empty();
    if leading.is_some() && !has_single_operand
        || args.first().is_some_and(|word| word.starts_with('+'))
    {
        return Err(unsupported_flag_error(&args[0]));
    }
    let mut tail =
        Tail { lines: leading.unwrap_or(10), from_start: false, files: default_to_stdin(files) };
    match &flags.0[..] {
        [] => {}
        [flag] => {
            let start = flag.value.strip_prefix('+');
            tail.lines = parse_count(start.unwrap_or(flag.value))?;
            tail.from_start = start.is_some();
        }
        [_, second, ..] => return Err(second.to_unsupported()),
    }
    reject_if(tail.lines == 0, "0", "is a count that versions of tail treat differently")?;
    Ok(Box::new(tail))
}

impl Tail {
    /// Returns the offset of the last `self.lines` lines, if `bytes` contains more lines than that.
    fn find_tail_start(&self, bytes: &[u8]) -> Option<usize> {
        let unterminated = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        memrchr_iter(b'\n', unterminated).nth(self.lines - 1).map(|newline| newline + 1)
    }

    async fn read_last_lines(&self, reader: &mut Reader<'_>) -> ShellResult<Vec<u8>> {
        // Read a growing window at the end of a file. A pipe must be read in full.
        let mut window_bytes = 8192;
        loop {
            let start_offset =
                reader.get_size().map_or(0, |size| size.saturating_sub(window_bytes));
            reader.offset = start_offset;
            let mut bytes = Vec::new();
            let mut limit = CHUNK_BYTES;
            let mut has_all_lines = start_offset == 0;
            loop {
                let is_at_eof = reader.read(&mut bytes).await? == 0;
                if is_at_eof || bytes.len() > limit {
                    let start = self.find_tail_start(&bytes);
                    has_all_lines |= start.is_some();
                    bytes.drain(..start.unwrap_or(0));
                    limit = CHUNK_BYTES.max(bytes.len() * 2);
                }
                if is_at_eof {
                    break;
                }
            }
            if has_all_lines {
                return Ok(bytes);
            }
            window_bytes *= 4;
        }
    }
}

impl Tool for Tail {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let (mut status, mut is_first, mut chunk) = (0, true, Vec::new());
        for operand in &self.files {
            let Some(mut reader) = open_with_header(call, &self.files, operand, &mut is_first)?
            else {
                status = 1;
                continue;
            };
            if !self.from_start {
                call.write(&self.read_last_lines(&mut reader).await?).await?;
                continue;
            }
            let mut lines_to_skip = self.lines - 1;
            while reader.read(&mut chunk).await? > 0 {
                call.write(&chunk[take_lines(&chunk, &mut lines_to_skip)..]).await?;
                chunk.clear();
            }
        }
        Ok(status)
    }
}
