//! `head` with `-n N`, `-N` and `-c N`.

use memchr::memchr_iter;

use super::options::{default_to_stdin, parse_count, split_args};
use crate::call::{Call, ParseResult, Tool};
use crate::stop::ShellResult;
use crate::streams::Reader;

struct Head {
    count: usize,
    counts_bytes: bool,
    files: Vec<String>,
}

pub fn parse(args: &[String]) -> ParseResult {
    let (leading, args) = parse_leading_count(args);
    let (flags, files) = split_args("n,lines= c,bytes=", args)?;
    let mut head =
        Head { count: leading.unwrap_or(10), counts_bytes: false, files: default_to_stdin(files) };
    for flag in flags.0 {
        head.count = flag.parse_count()?;
        head.counts_bytes = flag.name == "c";
    }
    Ok(Box::new(head))
}

/// Parses a leading obsolete `-N` option, and returns it with the remaining arguments.
pub fn parse_leading_count(args: &[String]) -> (Option<usize>, &[String]) {
    let leading = args.first().and_then(|word| parse_count(word.strip_prefix('-')?).ok());
    (leading, if leading.is_some() { &args[1..] } else { args })
}

/// Opens `operand`, and prints its header if there are several `files`.
pub fn open_with_header<'b>(
    call: &mut Call<'_, 'b>,
    files: &[String],
    operand: &str,
    is_first: &mut bool,
) -> ShellResult<Option<Reader<'b>>> {
    let reader = call.open(operand)?;
    if reader.is_some() && files.len() > 1 {
        let separator = if std::mem::take(is_first) { "" } else { "\n" };
        let name = if operand == "-" { "standard input" } else { operand };
        call.print_line(&format!("{separator}==> {name} <=="));
    }
    Ok(reader)
}

/// Returns the end offset of up to `remaining` lines in `chunk`, and decrements `remaining`.
pub fn take_lines(chunk: &[u8], remaining: &mut usize) -> usize {
    let mut end = 0;
    for newline in memchr_iter(b'\n', chunk).take(*remaining) {
        end = newline + 1;
        *remaining -= 1;
    }
    if *remaining == 0 { end } else { chunk.len() }
}

impl Tool for Head {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let (mut status, mut is_first, mut chunk) = (0, true, Vec::new());
        for operand in &self.files {
            let Some(mut reader) = open_with_header(call, &self.files, operand, &mut is_first)?
            else {
                status = 1;
                continue;
            };
            let mut remaining = self.count;
            while remaining > 0 && reader.read(&mut chunk).await? > 0 {
                let end = if self.counts_bytes {
                    let end = remaining.min(chunk.len());
                    remaining -= end;
                    end
                } else {
                    take_lines(&chunk, &mut remaining)
                };
                call.write(&chunk[..end]).await?;
                chunk.clear();
            }
        }
        Ok(status)
    }
}
