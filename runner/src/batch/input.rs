//! Splits the input into lines.

use std::ffi::CString;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc::SyncSender;
use std::time::Instant;

use donegate_core::support::document::MAX_BYTES;
use donegate_core::support::error::{Context, Result};
use serde::Deserialize;

/// The jobs of one read can share a jail template.
const BUFFER_BYTES: usize = 1 << 20;

pub(super) struct Line {
    /// The 1-based line number.
    pub number: u64,
    /// `None` if the line exceeds [`MAX_BYTES`].
    pub bytes: Option<Vec<u8>>,
    /// The bytes of its `patch`, if that may not be UTF-8.
    pub patch: Option<Vec<u8>>,
    /// When its last byte was read.
    pub read_time: Instant,
}

struct TimedReader<R> {
    input: R,
    last_read_time: Instant,
}

impl<R: Read> Read for TimedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|_| self.last_read_time = Instant::now())
    }
}

/// Sends each non-blank line, until the input ends or the receiver is dropped.
pub(super) fn send_lines(input: impl Read, sender: &SyncSender<Result<Line>>) {
    let reader = TimedReader { input, last_read_time: Instant::now() };
    let mut input = BufReader::with_capacity(BUFFER_BYTES, reader);
    for number in 1.. {
        let Some(line) =
            read_line(&mut input, number).or_fault("cannot read the input").transpose()
        else {
            return;
        };
        let is_blank =
            matches!(&line, Ok(Line { bytes: Some(bytes), .. }) if bytes.trim_ascii().is_empty());
        if !is_blank && sender.send(line).is_err() {
            return;
        }
    }
}

fn read_line(
    input: &mut BufReader<TimedReader<impl Read>>,
    number: u64,
) -> io::Result<Option<Line>> {
    let mut bytes = Vec::new();
    let length = input.take(MAX_BYTES + 1).read_until(b'\n', &mut bytes)? as u64;
    let is_too_long = length > MAX_BYTES && !bytes.ends_with(b"\n");
    if is_too_long {
        input.skip_until(b'\n')?;
    }
    let patch = decode_escaped_patch(&bytes);
    replace_lone_surrogates(&mut bytes);
    let read_time = input.get_ref().last_read_time;
    Ok((length > 0).then(|| Line {
        number,
        bytes: (!is_too_long).then_some(bytes),
        patch,
        read_time,
    }))
}

/// The `patch` of `json`, with U+DC80 to U+DCFF as the bytes that Python's `surrogateescape` encodes
/// with them. Returns `None` if there is no such escape.
fn decode_escaped_patch(json: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Job {
        /// serde_json reads a string into a byte type as WTF-8, which has unpaired surrogates.
        patch: CString,
    }
    [br"\udc", br"\uDC"].iter().find_map(|escape| memchr::memmem::find(json, *escape))?;
    let encoded = serde_json::from_slice::<Job>(json).ok()?.patch;
    let (mut remaining, mut patch) = (encoded.as_bytes(), Vec::new());
    loop {
        match remaining {
            [0xed, high @ (0xb2 | 0xb3), low, ..] => {
                patch.push(0x80 | (high & 1) << 6 | low & 0x3f)
            }
            [0xed, 0xa0..=0xbf, _, ..] => patch.extend("\u{fffd}".as_bytes()),
            [byte, rest @ ..] => {
                patch.push(*byte);
                remaining = rest;
                continue;
            }
            [] => return Some(patch),
        }
        remaining = &remaining[3..];
    }
}

/// Replaces each unpaired surrogate escape in `json` with U+FFFD. Python and JavaScript write one
/// for a rollout's invalid text, which must not make its line an error with no score.
fn replace_lone_surrogates(json: &mut [u8]) {
    const ESCAPE_LENGTH: usize = 6;
    let parse_escape = |json: &[u8], index: usize| {
        let digits = json.get(index..index + ESCAPE_LENGTH)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut index = 0;
    while let Some(offset) = json.get(index..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        index += offset;
        index += match (parse_escape(json, index), parse_escape(json, index + ESCAPE_LENGTH)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 2 * ESCAPE_LENGTH,
            (Some(0xd800..=0xdfff), _) => {
                json[index..index + ESCAPE_LENGTH].copy_from_slice(br"\ufffd");
                ESCAPE_LENGTH
            }
            _ => 2,
        };
    }
}
