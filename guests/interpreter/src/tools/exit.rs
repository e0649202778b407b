//! `exit [STATUS]`.

use super::options::parse_count;
use crate::call::{Call, ParseResult, Tool};
use crate::stop::{ShellResult, Stop, Unsupported};

struct Exit(Option<u8>);

pub fn parse(args: &[String]) -> ParseResult {
    match args {
        [] => Ok(Box::new(Exit(None))),
        [status] => Ok(Box::new(Exit(Some(parse_count(status)? as u8)))),
        [_, extra, ..] => Err(Unsupported::new(extra, "is an extra argument to `exit`")),
    }
}

impl Tool for Exit {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        Err(Stop::Exit(self.0.unwrap_or(call.shell.status)))
    }
}
