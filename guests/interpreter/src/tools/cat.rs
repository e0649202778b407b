//! `cat`, with no options.

use super::options::{default_to_stdin, split_args};
use crate::call::{Call, ParseResult, Tool};
use crate::stop::ShellResult;

struct Cat(Vec<String>);

pub fn parse(args: &[String]) -> ParseResult {
    Ok(Box::new(Cat(default_to_stdin(split_args("", args)?.1))))
}

impl Tool for Cat {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let (mut status, mut chunk) = (0, Vec::new());
        for operand in &self.0 {
            let Some(mut reader) = call.open(operand)? else {
                status = 1;
                continue;
            };
            while reader.read(&mut chunk).await? > 0 {
                call.write(&chunk).await?;
                chunk.clear();
            }
        }
        Ok(status)
    }
}
