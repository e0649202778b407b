//! The script's arguments, environment, streams and termination.
//!
//! Bytes come from JavaScript as a binary string, which has one character for each byte.

use std::io::{self, Read, Write};
use std::time::Duration;
use std::{env, process, thread};

use donegate_abi::{guest, note};
use rquickjs::{Ctx, Object, Result, TypedArray};

use crate::add_function;

pub fn add_functions(native: &Object<'_>) -> Result<()> {
    native.set("input", native.ctx().json_parse(guest::input())?)?;
    native.set("args", env::args().skip(1).collect::<Vec<_>>())?;
    let variables = Object::new(native.ctx().clone())?;
    env::vars().try_for_each(|(name, value)| variables.set(name, value))?;
    variables.remove(crate::TIMEOUT_VARIABLE)?;
    native.set("env", variables)?;
    add_function(native, "writeText", |fd: u32, text: String| write_stream(fd, text.as_bytes()))?;
    add_function(native, "writeBytes", |fd: u32, bytes: String| {
        write_stream(fd, &decode_binary_string(&bytes))
    })?;
    add_function(native, "readStdin", read_stdin)?;
    add_function(native, "encodeUtf8", encode_utf8)?;
    add_function(native, "decodeUtf8", |bytes: String| {
        String::from_utf8_lossy_owned(decode_binary_string(&bytes))
    })?;
    add_function(native, "sleep", |milliseconds: f64| {
        thread::sleep(Duration::from_secs_f64(milliseconds / 1000.0));
    })?;
    add_function(native, "reportFinding", |fields: String| guest::note(note::FINDING, &fields))?;
    add_function(native, "exitUnsupported", |reason: String| -> () {
        guest::exit_unsupported(&reason)
    })?;
    add_function(native, "exit", |code: i32| -> () { process::exit(code) })
}

pub fn decode_binary_string(text: &str) -> Vec<u8> {
    text.chars().map(|character| character as u8).collect()
}

fn write_stream(fd: u32, bytes: &[u8]) -> Result<()> {
    let mut stream: Box<dyn Write> =
        if fd == 1 { Box::new(io::stdout()) } else { Box::new(io::stderr()) };
    Ok(stream.write_all(bytes).and_then(|()| stream.flush())?)
}

fn read_stdin(ctx: Ctx<'_>) -> Result<TypedArray<'_, u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    TypedArray::new_copy(ctx, bytes)
}

fn encode_utf8(ctx: Ctx<'_>, text: String) -> Result<TypedArray<'_, u8>> {
    TypedArray::new_copy(ctx, text)
}
