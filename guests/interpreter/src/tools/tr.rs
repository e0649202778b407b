//! `tr` with `-c`, `-d` and `-s`, over sets of ASCII characters.

use super::options::{find_first_operand, split_args};
use crate::call::{Call, ParseResult, Tool};
use crate::stop::{ShellResult, Unsupported};

const OPTIONS: &str = "c,complement d,delete s,squeeze-repeats";

/// Each table is indexed by a byte.
struct Tr {
    is_deleted: [bool; 256],
    replacements: [u8; 256],
    is_squeezed: [bool; 256],
}

pub fn parse(args: &[String]) -> ParseResult {
    let (options, operands) = args.split_at(find_first_operand(OPTIONS, args));
    let (flags, _) = split_args(OPTIONS, options)?;
    let parse_operand = |text: &String| {
        parse_set(text).ok_or_else(|| Unsupported::new(text, "is a set that is not compiled"))
    };
    let mut sets: Vec<_> = operands.iter().map(parse_operand).collect::<Result<_, _>>()?;
    if let Some(set) = sets.first_mut().filter(|_| flags.has("c")) {
        *set = (0..=u8::MAX).filter(|byte| !set.contains(byte)).collect();
    }
    let to_table = |set: &[u8]| std::array::from_fn(|byte| set.contains(&(byte as u8)));
    let mut tr = Tr {
        is_deleted: [false; 256],
        replacements: std::array::from_fn(|byte| byte as u8),
        is_squeezed: to_table(sets.last().filter(|_| flags.has("s")).map_or(&[], |set| set)),
    };
    match (&sets[..], flags.has("d"), flags.has("s")) {
        ([_], false, true) => {}
        ([deleted], true, false) | ([deleted, _], true, true) => tr.is_deleted = to_table(deleted),
        ([from, to], false, _) if is_plain_translation(operands, to, flags.has("c")) => {
            for (index, byte) in from.iter().enumerate() {
                tr.replacements[usize::from(*byte)] = to[index.min(to.len() - 1)];
            }
        }
        _ => return Err(Unsupported::new("tr", "has sets that are not compiled")),
    }
    Ok(Box::new(tr))
}

/// The real tool restricts where classes can be used to translate.
fn is_plain_translation(operands: &[String], to: &[u8], is_complement: bool) -> bool {
    let is_case_class = |text: &String| text == "[:upper:]" || text == "[:lower:]";
    match (operands[1].contains("[:"), is_complement) {
        (true, _) => !is_complement && operands.iter().all(is_case_class),
        (false, true) => to.len() == 1,
        (false, false) => !to.is_empty(),
    }
}

fn parse_set(text: &str) -> Option<Vec<u8>> {
    // `[=c=]` is an equivalence class, and `[c*n]` a repetition.
    if !text.is_ascii() || text.contains("[=") || text.contains('[') && text.contains('*') {
        return None;
    }
    let (mut set, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        if let Some(class) = rest.strip_prefix("[:") {
            let (name, remaining) = class.split_once(":]")?;
            set.extend((0..0x80).filter(get_class_predicate(name)?));
            rest = remaining;
            continue;
        }
        let first = take_character(&mut rest)?;
        let mut last = first;
        if let Some(remaining) = rest.strip_prefix('-').filter(|remaining| !remaining.is_empty()) {
            rest = remaining;
            last = take_character(&mut rest).filter(|last| *last >= first)?;
        }
        set.extend(first..=last);
    }
    Some(set)
}

/// Removes one character or escape sequence from the start of `text`.
fn take_character(text: &mut &str) -> Option<u8> {
    let (length, byte) = match text.as_bytes() {
        [b'\\', b'n', ..] => (2, b'\n'),
        [b'\\', b'r', ..] => (2, b'\r'),
        [b'\\', b't', ..] => (2, b'\t'),
        [b'\\', b'\\', ..] => (2, b'\\'),
        [b'\\', digits @ ..] => {
            let count = digits.iter().take(3).take_while(|it| matches!(it, b'0'..=b'7')).count();
            (1 + count, u8::from_str_radix(&text[1..=count], 8).ok().filter(u8::is_ascii)?)
        }
        bytes => (1, *bytes.first()?),
    };
    *text = &text[length..];
    Some(byte)
}

fn get_class_predicate(name: &str) -> Option<fn(&u8) -> bool> {
    Some(match name {
        "alnum" => u8::is_ascii_alphanumeric,
        "alpha" => u8::is_ascii_alphabetic,
        "blank" => |byte| matches!(byte, b' ' | b'\t'),
        "cntrl" => u8::is_ascii_control,
        "digit" => u8::is_ascii_digit,
        "graph" => u8::is_ascii_graphic,
        "lower" => u8::is_ascii_lowercase,
        "print" => |byte| matches!(byte, b' '..=b'~'),
        "punct" => u8::is_ascii_punctuation,
        "space" => |byte| matches!(byte, b' ' | b'\t'..=b'\r'),
        "upper" => u8::is_ascii_uppercase,
        "xdigit" => u8::is_ascii_hexdigit,
        _ => return None,
    })
}

/// Replaces each byte of `bytes` with the result of `translate`, and removes it if the flag is false.
#[inline(never)]
fn filter_bytes(bytes: &mut Vec<u8>, mut translate: impl FnMut(u8) -> (u8, bool)) {
    // No branch depends on the text, since such a branch is often mispredicted.
    let (input, mut length) = (&mut bytes[..], 0);
    let row_bytes = input.len() / 8 * 8;
    for start in (0..row_bytes).step_by(8) {
        // A row is read before it is written, so that no load waits for the address of a store.
        let row = input[start..].as_chunks::<8>().0[0].map(&mut translate);
        let (output, mut count) = (&mut input[length..][..8], 0);
        for (byte, is_retained) in row {
            output[count] = byte;
            count += usize::from(is_retained);
        }
        length += count;
    }
    for index in row_bytes..input.len() {
        let (byte, is_retained) = translate(input[index]);
        input[length] = byte;
        length += usize::from(is_retained);
    }
    bytes.truncate(length);
}

impl Tool for Tr {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let Some(mut reader) = call.open("-")? else { return Ok(1) };
        let (mut chunk, mut previous) = (Vec::new(), u16::MAX);
        let deletes = self.is_deleted.contains(&true);
        let squeezes = self.is_squeezed.contains(&true);
        let replace = |byte: u8| self.replacements[usize::from(byte)];
        while reader.read(&mut chunk).await? > 0 {
            if deletes {
                filter_bytes(&mut chunk, |byte| (byte, !self.is_deleted[usize::from(byte)]));
            }
            if squeezes {
                let mut last = previous;
                filter_bytes(&mut chunk, move |byte| {
                    let output = replace(byte);
                    let is_repeat =
                        std::mem::replace(&mut last, output.into()) == u16::from(output);
                    (output, !(is_repeat & self.is_squeezed[usize::from(output)]))
                });
                previous = chunk.last().map_or(previous, |byte| (*byte).into());
            } else if !deletes {
                filter_bytes(&mut chunk, |byte| (replace(byte), true));
            }
            call.print(&chunk);
            call.flush_if_full().await?;
            chunk.clear();
        }
        Ok(0)
    }
}
