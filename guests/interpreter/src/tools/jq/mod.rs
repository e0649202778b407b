//! The part of `jq` that checks use, where versions 1.6 to 1.8 agree.

mod eval;
mod filter;
mod json;

use self::eval::EvalError;
use self::filter::Filter;
use self::json::Value;
use super::options::split_args;
use crate::call::{Call, ParseResult, Tool};
use crate::stop::{ShellResult, Unsupported, reject_if, unsupported};
use crate::streams::MAX_BUFFERED_BYTES;

/// Parsed JSON uses many times the memory of its text.
const MAX_INPUT_BYTES: u64 = 8 << 20;

struct Jq {
    filter: Filter,
    sets_status: bool,
    is_raw: bool,
    is_compact: bool,
    file: String,
}

pub fn parse(args: &[String]) -> ParseResult {
    let is_unsupported = args.iter().any(|word| word == "--" || word == "-");
    reject_if(is_unsupported, "-", "is read differently by versions of jq")?;
    let (flags, operands) = split_args("e,exit-status r,raw-output c,compact-output", args)?;
    let (filter, file) = match &operands[..] {
        [filter] => (filter, "-"),
        [filter, file] => (filter, file.as_str()),
        _ => return Err(Unsupported::new("jq", "requires a filter and at most one file")),
    };
    Ok(Box::new(Jq {
        filter: Filter::parse(filter)
            .ok_or_else(|| Unsupported::new(filter, "is a filter that is not compiled"))?,
        sets_status: flags.has("e"),
        is_raw: flags.has("r"),
        is_compact: flags.has("c"),
        file: file.to_owned(),
    }))
}

impl Tool for Jq {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let input_error =
            |reason| unsupported(if self.file == "-" { "jq" } else { &self.file }, reason);
        let Some(mut reader) = call.open(&self.file)? else { return Ok(2) };
        let mut bytes = Vec::new();
        while reader.read(&mut bytes).await? > 0 {
            if reader.get_size().unwrap_or(reader.offset) > MAX_INPUT_BYTES {
                return Err(input_error("exceeds the input size limit of the compiled jq"));
            }
        }
        let inputs = json::parse_all(&bytes)
            .ok_or_else(|| input_error("is not JSON that all jq versions parse identically"))?;
        let (mut status, mut text, mut result_count) = (0, String::new(), 0);
        let indent = if self.is_compact { None } else { Some(0) };
        for input in &inputs {
            status = 4;
            let result = self.filter.run(input, &mut |value| {
                match &value {
                    Value::String(string) if self.is_raw && !string.contains('\0') => {
                        text += string
                    }
                    Value::String(_) if self.is_raw => return Err(EvalError::Unsupported),
                    _ => value.print(&mut text, indent).ok_or(EvalError::Unsupported)?,
                }
                text.push('\n');
                status = u8::from(!value.is_truthy());
                result_count += 1;
                if text.len() > MAX_BUFFERED_BYTES { Err(EvalError::Unsupported) } else { Ok(()) }
            });
            match result {
                Ok(()) => {}
                Err(EvalError::Error(message)) if inputs.len() == 1 => {
                    call.write_error("error", message)?;
                    call.print(text);
                    return Ok(5);
                }
                Err(_) => return Err(input_error("has a version-dependent result")),
            }
        }
        if self.sets_status && (inputs.is_empty() || status == 4 && result_count > 0) {
            return Err(input_error("has no final result, so the exit status varies by version"));
        }
        call.print(text);
        Ok(if self.sets_status { status } else { 0 })
    }
}
