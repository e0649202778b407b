//! The compiled tools. To add one: write its file, add a line to [`get_parser`], and extend the
//! generator in `tests/e2e/compiled` to call it.

mod cat;
mod cd;
mod compare;
mod cut;
mod echo;
mod exit;
mod find;
mod grep;
mod head;
mod jq;
mod ls;
mod options;
mod rg;
mod set;
mod sort;
mod tail;
mod test;
mod tr;
mod uniq;
mod wc;
mod xargs;

use crate::call::{Call, ParseResult, Tool};
use crate::stop::{ShellResult, Unsupported};

/// Returns the argument parser of `tool`.
pub fn get_parser(tool: &str) -> Result<fn(&[String]) -> ParseResult, Unsupported> {
    Ok(match tool {
        "true" | ":" => |_| Ok(Box::new(ConstantStatus(0))),
        "false" => |_| Ok(Box::new(ConstantStatus(1))),
        "[" => test::parse_bracketed,
        "cat" => cat::parse,
        "cd" => cd::parse,
        "cmp" => compare::parse_cmp,
        "cut" => cut::parse,
        "diff" => compare::parse_diff,
        "echo" => echo::parse,
        "exit" => exit::parse,
        "find" => find::parse,
        "grep" => grep::parse,
        "head" => head::parse,
        "jq" => jq::parse,
        "ls" => ls::parse,
        "rg" => rg::parse,
        "set" => set::parse,
        "sort" => sort::parse,
        "tail" => tail::parse,
        "test" => test::parse,
        "tr" => tr::parse,
        "uniq" => uniq::parse,
        "wc" => wc::parse,
        "xargs" => xargs::parse,
        _ => return Err(Unsupported::new(tool, "is not a compiled tool")),
    })
}

/// Returns a function that validates the arguments of `tool`, if `tool` is compiled.
pub fn get_argument_validator(
    tool: &str,
) -> Result<impl Fn(&[String]) -> Result<(), Unsupported> + use<>, Unsupported> {
    get_parser(tool).map(|parse| move |args: &[String]| parse(args).map(drop))
}

struct ConstantStatus(u8);

impl Tool for ConstantStatus {
    async fn run(&self, _: &mut Call<'_, '_>) -> ShellResult<u8> {
        Ok(self.0)
    }
}
