//! Parses options like `getopt_long`, without abbreviations.

use crate::stop::Unsupported;

/// The options that a tool accepts, separated by spaces. Each is `x`, `x,long` or `long`, and
/// ends with `=` if it takes a value. Its first name is the one that [`Flag`] carries.
pub type Spec = &'static str;

pub struct Flag<'a> {
    pub name: &'static str,
    pub value: &'a str,
    /// The argument that contains this flag.
    pub word: &'a str,
}

impl Flag<'_> {
    pub fn to_unsupported(&self) -> Unsupported {
        unsupported_flag_error(self.word)
    }

    /// Parses a context line count, which is bounded because the lines are buffered.
    pub fn parse_context(&self) -> Result<usize, Unsupported> {
        const MAX_CONTEXT: usize = 10_000;
        let count = self.parse_count().ok().filter(|count| *count <= MAX_CONTEXT);
        count.ok_or_else(|| self.to_unsupported())
    }

    pub fn parse_count(&self) -> Result<usize, Unsupported> {
        parse_count(self.value)
    }
}

pub struct Flags<'a>(pub Vec<Flag<'a>>);

impl<'a> Flags<'a> {
    pub fn has(&self, name: &str) -> bool {
        self.find_last(&[name]).is_some()
    }

    /// Whether the last of the flags `on` and `off` is `on`. `None` if neither is present.
    pub fn get_toggle(&self, on: &str, off: &str) -> Option<bool> {
        self.find_last(&[on, off]).map(|flag| flag.name == on)
    }

    /// The last flag that has one of these names.
    pub fn find_last(&self, names: &[&str]) -> Option<&Flag<'a>> {
        self.0.iter().rev().find(|flag| names.contains(&flag.name))
    }

    /// The flag that has one of these names. A second one is unsupported.
    pub fn find_only(&self, names: &[&str]) -> Result<Option<&Flag<'a>>, Unsupported> {
        let mut found = self.0.iter().filter(|flag| names.contains(&flag.name));
        let first = found.next();
        found.next().map_or(Ok(first), |second| Err(second.to_unsupported()))
    }
}

pub fn unsupported_flag_error(word: &str) -> Unsupported {
    Unsupported::new(word, "is an option that is not compiled")
}

/// Parses up to nine decimal digits, with no sign or suffix.
pub fn parse_count(text: &str) -> Result<usize, Unsupported> {
    let is_decimal = text.len() < 10 && text.bytes().all(|byte| byte.is_ascii_digit());
    let count = text.parse().ok().filter(|_| is_decimal);
    count.ok_or_else(|| Unsupported::new(text, "is not a plain count"))
}

/// Parses a field delimiter: one ASCII character other than a newline or a backslash.
pub fn parse_delimiter(text: &str) -> Result<u8, Unsupported> {
    match text.as_bytes() {
        [byte] if !matches!(byte, b'\n' | b'\\') => Ok(*byte),
        _ => Err(Unsupported::new(text, "is a delimiter that is not compiled")),
    }
}

/// The index of the first operand, for a tool that takes no options after it.
pub fn find_first_operand(spec: Spec, args: &[String]) -> usize {
    let mut index = 0;
    while let Some(word) = args.get(index).filter(|word| word.len() > 1 && word.starts_with('-')) {
        if word == "--" {
            return index + 1;
        }
        // A flag that is invalid alone needs the next argument as its value.
        index += if split_args(spec, &args[index..=index]).is_ok() { 1 } else { 2 };
    }
    index.min(args.len())
}

/// Splits arguments into options and operands, which may be mixed.
pub fn split_args(spec: Spec, args: &[String]) -> Result<(Flags<'_>, Vec<String>), Unsupported> {
    let (mut flags, mut operands) = (Vec::new(), Vec::new());
    let mut args = args.iter();
    while let Some(word) = args.next() {
        let unsupported = || unsupported_flag_error(word);
        if word == "--" {
            operands.extend(args.by_ref().cloned());
        } else if let Some(long) = word.strip_prefix("--") {
            let (long, inline_value) =
                long.split_once('=').map_or((long, None), |(key, value)| (key, Some(value)));
            let (name, takes_value) =
                find_option(spec, long).filter(|_| long.len() > 1).ok_or_else(unsupported)?;
            let value = match (takes_value, inline_value) {
                (true, Some(value)) => value,
                (true, None) => args.next().ok_or_else(unsupported)?,
                (false, None) => "",
                (false, Some(_)) => return Err(unsupported()),
            };
            flags.push(Flag { name, value, word });
        } else if let Some(mut rest) = word.strip_prefix('-').filter(|rest| !rest.is_empty()) {
            while !rest.is_empty() {
                let (letter, remaining) = rest.split_at_checked(1).ok_or_else(unsupported)?;
                rest = remaining;
                let (name, takes_value) = find_option(spec, letter).ok_or_else(unsupported)?;
                let value = if !takes_value {
                    ""
                } else if rest.is_empty() {
                    args.next().ok_or_else(unsupported)?
                } else {
                    std::mem::take(&mut rest)
                };
                flags.push(Flag { name, value, word });
            }
        } else {
            operands.push(word.clone());
        }
    }
    Ok((Flags(flags), operands))
}

fn find_option(spec: Spec, name: &str) -> Option<(&'static str, bool)> {
    spec.split(' ').find_map(|option| {
        let names = option.trim_end_matches('=');
        let (first, second) = names.split_once(',').unwrap_or((names, names));
        (name == first || name == second).then_some((first, option.ends_with('=')))
    })
}

/// The operands, or `-` if there are none.
pub fn default_to_stdin(operands: Vec<String>) -> Vec<String> {
    if operands.is_empty() { vec!["-".to_owned()] } else { operands }
}
