//! `cmp`, `cmp -s` and `diff -q`, of two files.

use super::options::split_args;
use crate::call::{Call, ParseResult, Tool};
use crate::locale::MessageLocale;
use crate::stop::{ShellResult, Unsupported, reject_if, unreadable_error, unsupported};
use crate::streams::{Reader, count_lines};

struct Compare {
    format: Format,
    files: [String; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Silent,
    Cmp,
    Diff,
}

enum Difference {
    /// The index of the file that is a prefix of the other.
    EndOfFile(usize),
    /// Both numbers start at 1.
    Byte { byte_number: u64, line_number: u64 },
}

pub fn parse_cmp(args: &[String]) -> ParseResult {
    let (flags, files) = split_args("s,silent quiet", args)?;
    create_tool(if flags.0.is_empty() { Format::Cmp } else { Format::Silent }, files)
}

pub fn parse_diff(args: &[String]) -> ParseResult {
    let (flags, files) = split_args("q,brief", args)?;
    reject_if(flags.0.is_empty(), "diff", "is compiled only with -q")?;
    create_tool(Format::Diff, files)
}

fn create_tool(format: Format, files: Vec<String>) -> ParseResult {
    let to_error = |files: Vec<_>| Unsupported::new(&files.join(" "), "is not two files");
    Ok(Box::new(Compare { format, files: files.try_into().map_err(to_error)? }))
}

async fn find_difference(mut readers: [Reader<'_>; 2]) -> ShellResult<Option<Difference>> {
    let mut buffers = [Vec::new(), Vec::new()];
    let (mut byte_number, mut line_number) = (1, 1);
    loop {
        for (reader, buffer) in readers.iter_mut().zip(&mut buffers) {
            if buffer.is_empty() {
                reader.read(buffer).await?;
            }
        }
        let [first, second] = &buffers;
        let length = first.len().min(second.len());
        if length == 0 {
            let shorter_index = usize::from(second.is_empty());
            return Ok((first != second).then_some(Difference::EndOfFile(shorter_index)));
        }
        // `==` on slices calls wasi-libc's `memcmp`, which is not vectorized.
        let is_equal = memchr::arch::all::is_equal(&first[..length], &second[..length]);
        let equal_length = if is_equal {
            length
        } else {
            first.iter().zip(second).take_while(|(a, b)| a == b).count()
        };
        byte_number += equal_length as u64;
        line_number += count_lines(&first[..equal_length]) as u64;
        if !is_equal {
            return Ok(Some(Difference::Byte { byte_number, line_number }));
        }
        buffers.iter_mut().for_each(|buffer| drop(buffer.drain(..length)));
    }
}

impl Compare {
    fn print_difference(&self, call: &mut Call, difference: Difference) -> ShellResult {
        let [first, second] = &self.files;
        let message = match (self.format, difference, MessageLocale::from_env(call.shell.env)) {
            (Format::Silent, ..) => return Ok(()),
            (Format::Cmp, Difference::EndOfFile(index), _) => {
                return call.write_error(&self.files[index], "EOF");
            }
            _ if call.is_discarded() => return Ok(()),
            (Format::Diff, _, locale) if locale != MessageLocale::Translated => {
                format!("Files {first} and {second} differ")
            }
            (_, Difference::Byte { byte_number, line_number }, MessageLocale::Posix) => {
                format!("{first} {second} differ: char {byte_number}, line {line_number}")
            }
            (_, Difference::Byte { byte_number, line_number }, MessageLocale::Utf8) => {
                format!("{first} {second} differ: byte {byte_number}, line {line_number}")
            }
            _ => return Err(unsupported(first, "differs, in words that depend on the locale")),
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_./+-".contains(&byte);
        for file in &self.files {
            reject_if(!file.bytes().all(is_plain), file, "is a name that some versions quote")?;
        }
        call.print_line(&message);
        Ok(())
    }
}

impl Tool for Compare {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let open_operand = |file: &str| match call.try_open(file)? {
            Ok(reader) => Ok(Some(reader)),
            Err(error) if error.is_missing() => call.write_error(file, error.0).map(|()| None),
            // `diff` can answer from the sizes, without opening either file.
            Err(_) => Err(unreadable_error(file)),
        };
        let readers = (open_operand(&self.files[0])?, open_operand(&self.files[1])?);
        let (Some(first), Some(second)) = readers else { return Ok(2) };
        match find_difference([first, second]).await? {
            Some(difference) => self.print_difference(call, difference).map(|()| 1),
            None => Ok(0),
        }
    }
}
