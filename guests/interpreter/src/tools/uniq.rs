//! `uniq` with `-c`, `-d` and `-u`.

use super::options::{default_to_stdin, split_args};
use crate::call::{Call, ParseResult, Tool};
use crate::stop::{ShellResult, reject_if};
use crate::streams::{LineReader, split_lines};

struct Uniq {
    prints_count: bool,
    omits_single: bool,
    omits_repeated: bool,
    file: String,
}

pub fn parse(args: &[String]) -> ParseResult {
    let (flags, files) = split_args("c,count d,repeated u,unique", args)?;
    let mut files = default_to_stdin(files);
    reject_if(files.len() > 1, &files[files.len() - 1], "is a file that uniq would write")?;
    reject_if(files[0].starts_with('+'), &files[0], "may be an obsolete option")?;
    Ok(Box::new(Uniq {
        prints_count: flags.has("c"),
        omits_single: flags.has("d"),
        omits_repeated: flags.has("u"),
        file: files.remove(0),
    }))
}

impl Uniq {
    fn print_group(&self, call: &mut Call, line: &[u8], count: u64) {
        let is_omitted = match count {
            0 => true,
            1 => self.omits_single,
            _ => self.omits_repeated,
        };
        if !is_omitted {
            match count {
                _ if !self.prints_count => {}
                1 => call.print("      1 "),
                _ => call.print(format!("{count:7} ")),
            }
            call.print(line);
            call.print("\n");
        }
    }
}

impl Tool for Uniq {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let Some(reader) = call.open(&self.file)? else { return Ok(1) };
        let mut reader = LineReader::new(reader, b'\n');
        let (mut previous, mut count) = (Vec::new(), 0);
        while let Some(block) = reader.read_block().await? {
            for line in split_lines(block, b'\n') {
                if line != previous {
                    self.print_group(call, &previous, std::mem::take(&mut count));
                    line.clone_into(&mut previous);
                }
                count += 1;
            }
            call.flush_if_full().await?;
        }
        self.print_group(call, &previous, count);
        Ok(0)
    }
}
