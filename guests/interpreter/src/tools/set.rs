//! `set` with `-e`, `-u` and `-o pipefail`.

use super::options::unsupported_flag_error;
use crate::call::{Call, ParseResult, Tool};
use crate::stop::{ShellResult, reject_if};

#[derive(Default)]
struct SetOptions {
    errexit: Option<bool>,
    nounset: Option<bool>,
    pipefail: Option<bool>,
}

pub fn parse(args: &[String]) -> ParseResult {
    reject_if(args.is_empty(), "set", "is compiled only with options")?;
    let mut set = SetOptions::default();
    let mut args = args.iter().map(String::as_str);
    while let Some(word) = args.next() {
        let letters = word.strip_prefix(['-', '+']).filter(|letters| !letters.is_empty());
        for letter in letters.ok_or_else(|| unsupported_flag_error(word))?.chars() {
            let name = if letter == 'o' { args.next() } else { None };
            let option = match (letter, name) {
                ('e', _) | (_, Some("errexit")) => &mut set.errexit,
                ('u', _) | (_, Some("nounset")) => &mut set.nounset,
                (_, Some("pipefail")) => &mut set.pipefail,
                _ => return Err(unsupported_flag_error(name.unwrap_or(word))),
            };
            *option = Some(word.starts_with('-'));
        }
    }
    Ok(Box::new(set))
}

impl Tool for SetOptions {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let shell = &mut call.shell;
        shell.errexit = self.errexit.unwrap_or(shell.errexit);
        shell.nounset = self.nounset.unwrap_or(shell.nounset);
        shell.pipefail = self.pipefail.unwrap_or(shell.pipefail);
        Ok(0)
    }
}
