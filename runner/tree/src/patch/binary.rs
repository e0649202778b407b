//! Decodes git's binary patches within a size limit, which diffy's own decoder lacks.

use std::io::Read;

use diffy::binary::{BinaryBlock, BinaryBlockKind};
use flate2::bufread::ZlibDecoder;

const BASE85_ALPHABET: &[u8] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// The content that `block` turns `old` into. `None` if it is invalid or exceeds `max_bytes`.
pub(super) fn apply_block(old: &[u8], block: &BinaryBlock, max_bytes: usize) -> Option<Vec<u8>> {
    let size = usize::try_from(block.data.size).ok().filter(|size| *size <= max_bytes)?;
    let compressed = decode_base85(block.data.data)?;
    let mut data = Vec::new();
    ZlibDecoder::new(&compressed[..]).take(size as u64 + 1).read_to_end(&mut data).ok()?;
    match block.kind {
        _ if data.len() != size => None,
        BinaryBlockKind::Literal => Some(data),
        BinaryBlockKind::Delta => apply_delta(old, &data, max_bytes),
    }
}

/// Each line starts with a letter that gives its decoded length.
fn decode_base85(text: &[u8]) -> Option<Vec<u8>> {
    let get_digit = |byte: &u8| memchr::memchr(*byte, BASE85_ALPHABET);
    let mut bytes = Vec::new();
    for line in text.split(u8::is_ascii_whitespace).filter(|line| !line.is_empty()) {
        let end = bytes.len() + get_digit(&line[0])?.checked_sub(9)?;
        for group in line[1..].chunks(5) {
            let add_digit = |value: u64, byte| Some(value * 85 + get_digit(byte)? as u64);
            bytes.extend(u32::try_from(group.iter().try_fold(0, add_digit)?).ok()?.to_be_bytes());
        }
        bytes.truncate(end);
    }
    Some(bytes)
}

/// The format is "Deltified representation" in gitformat-pack(5).
fn apply_delta(old: &[u8], mut delta: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
    read_size(&mut delta).filter(|size| *size == old.len())?;
    let size = read_size(&mut delta).filter(|size| *size <= max_bytes)?;
    let mut content = Vec::new();
    while let Some(&instruction) = delta.split_off_first() {
        let chunk = if instruction < 0x80 {
            delta.split_off(..usize::from(instruction))?
        } else {
            let mut fields = [0; 8];
            for bit in (0..7_usize).filter(|bit| (instruction >> *bit) & 1 == 1) {
                fields[bit] = *delta.split_off_first()?;
            }
            let fields = u64::from_le_bytes(fields);
            let length = if fields >> 32 == 0 { 0x10000 } else { fields >> 32 };
            old.get(fields as u32 as usize..)?.get(..length as usize)?
        };
        if content.len() + chunk.len() > size {
            return None;
        }
        content.extend_from_slice(chunk);
    }
    (content.len() == size).then_some(content)
}

fn read_size(delta: &mut &[u8]) -> Option<usize> {
    let mut size = 0;
    for shift in (0..56).step_by(7) {
        let byte = *delta.split_off_first()?;
        size |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(size);
        }
    }
    None
}
