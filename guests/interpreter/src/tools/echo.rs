//! Bash's `echo`.

use crate::call::{Call, ParseResult, Tool};
use crate::stop::{ShellResult, Unsupported};

struct Echo(String);

pub fn parse(args: &[String]) -> ParseResult {
    let is_option = |word: &&String| {
        let letters = word.strip_prefix('-').unwrap_or_default();
        !letters.is_empty() && letters.chars().all(|letter| "neE".contains(letter))
    };
    let (options, words) = args.split_at(args.iter().take_while(is_option).count());
    let letters = options.concat();
    let has_escapes = letters.rfind('e') > letters.rfind('E');
    let mut text = String::new();
    for (index, word) in words.iter().enumerate() {
        if index > 0 {
            text.push(' ');
        }
        let mut characters = word.chars();
        while let Some(character) = characters.next() {
            text.push(match character {
                '\\' if has_escapes => match characters.next() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some('\\') => '\\',
                    _ => return Err(Unsupported::new(word, "has an escape that is not compiled")),
                },
                _ => character,
            });
        }
    }
    if !letters.contains('n') {
        text.push('\n');
    }
    Ok(Box::new(Echo(text)))
}

impl Tool for Echo {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        // Bash writes a line at a time, which decides whether it can receive SIGPIPE.
        let (first, rest) = self.0.split_at(self.0.find('\n').map_or(0, |end| end + 1));
        call.write(first.as_bytes()).await?;
        call.print(rest);
        Ok(0)
    }
}
