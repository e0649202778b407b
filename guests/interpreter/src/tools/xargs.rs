//! `xargs` with `-0`, `-d`, `-r`, `-n` and `-I`, over the compiled tools.

use super::get_parser;
use super::options::{find_first_operand, parse_delimiter, split_args};
use crate::call::{Call, ParseResult, Tool};
use crate::stop::{ShellResult, Unsupported, reject_if, unsupported};
use crate::streams::{Input, Sink, Source, Streams};
use crate::variables::contains_word;

const OPTIONS: &str = "0,null d,delimiter= r,no-run-if-empty n,max-args= I=";
/// GNU's default size of a command line, including the NUL after each word.
const MAX_COMMAND_BYTES: usize = 128 << 10;
const FAILURE_STATUS: u8 = 123;

struct Xargs {
    /// `None` splits at blanks, or at lines if there is a `placeholder`.
    delimiter: Option<char>,
    skips_empty_input: bool,
    max_item_count: usize,
    placeholder: Option<String>,
    tool: String,
    initial_args: Vec<String>,
}

pub fn parse(args: &[String]) -> ParseResult {
    let (options, command) = args.split_at(find_first_operand(OPTIONS, args));
    let (flags, _) = split_args(OPTIONS, options)?;
    let (tool, initial_args) = command.split_first().map_or(("echo", &[][..]), |(a, b)| (a, b));
    let is_builtin = contains_word(": [ cd exit set xargs", tool);
    reject_if(is_builtin, tool, "is not compiled as a command of xargs")?;
    let (max_item_count, placeholder) = match flags.find_only(&["n", "I"])? {
        Some(flag) if flag.name == "n" => (flag.parse_count()?, None),
        Some(flag) => (1, Some(flag.value.to_owned())),
        None => (usize::MAX, None),
    };
    let is_invalid =
        max_item_count == 0 || placeholder.as_ref().is_some_and(|it| tool.contains(it));
    reject_if(is_invalid, "xargs", "has an option value that is not compiled")?;
    let xargs = Xargs {
        delimiter: match flags.find_only(&["0", "d"])? {
            Some(flag) if flag.name == "0" => Some('\0'),
            Some(flag) if ["\\n", "\n"].contains(&flag.value) => Some('\n'),
            Some(flag) => Some(parse_delimiter(flag.value)?.into()),
            None => None,
        },
        skips_empty_input: flags.has("r") || placeholder.is_some(),
        max_item_count,
        placeholder,
        tool: tool.to_owned(),
        initial_args: initial_args.to_vec(),
    };
    // `1` is a valid count, pattern and path.
    let sample_count = if max_item_count == 2 { 2 } else { 1 };
    xargs.parse_command(&["1"; 2][..sample_count])?;
    Ok(Box::new(xargs))
}

impl Xargs {
    fn parse_command(&self, items: &[&str]) -> ParseResult {
        let initial_args = self.initial_args.iter();
        let args: Vec<_> = match &self.placeholder {
            Some(placeholder) => {
                initial_args.map(|arg| arg.replace(placeholder, items[0])).collect()
            }
            None => initial_args.cloned().chain(items.iter().map(|&item| item.into())).collect(),
        };
        let size = count_bytes([&self.tool].into_iter().chain(&args));
        reject_if(size > MAX_COMMAND_BYTES, "xargs", "has an argument that is too long")?;
        // These run as coreutils' programs, which differ from bash's builtins in other forms.
        let matches_builtin = match (self.tool.as_str(), &args[..]) {
            ("test", [operator, _]) => contains_word("-e -f -d -s -r -x -h -L", operator),
            ("test", _) => false,
            ("echo" | "true" | "false", [only]) => only != "--help" && only != "--version",
            _ => true,
        };
        if !matches_builtin {
            return Err(Unsupported::new(&self.tool, "is not compiled in this form under xargs"));
        }
        get_parser(&self.tool)?(&args)
    }

    fn split_items<'a>(&self, input: &'a str) -> ShellResult<Vec<&'a str>> {
        let special_characters = match self.delimiter {
            Some('\0') => &[][..],
            Some(_) => &['\0'],
            None => &['\0', '\'', '"', '\\', '\r', '\x0b', '\x0c'],
        };
        let has_special = input.contains(special_characters);
        reject_if(has_special, "xargs", "reads a quote, a backslash or a control character")?;
        let is_present = |item: &&str| !item.is_empty();
        Ok(match self.delimiter {
            Some(delimiter) => input.split_terminator(delimiter).collect(),
            None if self.placeholder.is_some() => {
                input.split('\n').map(str::trim_ascii_start).filter(is_present).collect()
            }
            None => input.split_ascii_whitespace().collect(),
        })
    }
}

fn count_bytes<'a>(words: impl Iterator<Item = &'a String>) -> usize {
    words.map(|word| word.len() + 1).sum()
}

impl Tool for Xargs {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let Some(mut reader) = call.open("-")? else { return Ok(1) };
        let input = String::from_utf8(reader.read_all().await?);
        let input = input.map_err(|_| unsupported("xargs", "reads text that is not UTF-8"))?;
        let items = self.split_items(&input)?;
        if items.is_empty() && self.skips_empty_input {
            return Ok(0);
        }
        if let Sink::Pipe(pipe) = &call.streams.out {
            pipe.has_xargs_writer.set(true);
        }
        let streams = Streams { input: Input::new(Source::Empty), ..call.streams.clone() };
        let initial_bytes = count_bytes([&self.tool].into_iter().chain(&self.initial_args));
        let (mut status, mut remaining) = (0, &items[..]);
        loop {
            let mut size = initial_bytes;
            let fitting = remaining.iter().take(self.max_item_count).take_while(|item| {
                size += item.len() + 1;
                size <= MAX_COMMAND_BYTES
            });
            let count = fitting.count();
            let is_too_long = count == 0 && !remaining.is_empty();
            reject_if(is_too_long, "xargs", "has an argument that is too long")?;
            let tool = self.parse_command(&remaining[..count])?;
            let mut child = Call::new(call.shell, &self.tool, &streams);
            let child_status = tool.run_boxed(&mut child).await?;
            if child_status != 0 {
                status = FAILURE_STATUS;
            }
            child.flush().await?;
            call.shell.child_statuses.push(child_status);
            remaining = &remaining[count..];
            if remaining.is_empty() {
                return Ok(status);
            }
        }
    }
}
