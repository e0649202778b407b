//! The byte strings as which a secret value can appear in output.

use std::fmt::Write;

/// A byte that is not UTF-8 is represented as this private-use code point plus the byte.
const RAW_BYTE_BASE: u32 = 0x10_ff00;

/// Decodes `bytes` as UTF-8, and preserves each invalid byte for [`list_encodings`].
pub(super) fn decode_losslessly(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        let code_points = chunk.invalid().iter().map(|&byte| RAW_BYTE_BASE + u32::from(byte));
        text.extend(code_points.filter_map(char::from_u32));
    }
    text
}

/// Returns the original bytes of `value`, its text as Latin-1 and lossy decoders read it, and the
/// JSON escapings of that text.
pub(super) fn list_encodings(value: &str) -> Vec<Vec<u8>> {
    let mut original = Vec::new();
    let mut latin1 = String::new();
    for character in value.chars() {
        match u32::from(character).checked_sub(RAW_BYTE_BASE) {
            Some(byte) => {
                original.push(byte as u8);
                latin1.push(char::from(byte as u8));
            }
            None => {
                original.extend(character.encode_utf8(&mut [0; 4]).bytes());
                latin1.push(character);
            }
        }
    }
    let mut encodings = Vec::new();
    for text in [latin1, String::from_utf8_lossy(&original).into_owned()] {
        let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('\t', "\\t");
        let [lowercase, uppercase] =
            [false, true].map(|is_upper| escape_non_ascii(&escaped, is_upper));
        // PHP also escapes slashes.
        let php = lowercase.replace('/', "\\/");
        encodings.extend([text, escaped, lowercase, uppercase, php].map(String::into_bytes));
    }
    encodings.push(original);
    encodings.sort_unstable();
    encodings.dedup();
    encodings
}

fn escape_non_ascii(text: &str, is_uppercase: bool) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        let _ = match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => escaped.write_char(byte.into()),
            _ if is_uppercase => write!(escaped, "\\u{unit:04X}"),
            _ => write!(escaped, "\\u{unit:04x}"),
        };
    }
    escaped
}
