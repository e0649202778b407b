//! Reads a file into a guest's buffer at full speed, wherever that buffer is.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

pub const PAGE_BYTES: usize = 4096;
/// On AMD Zen 3, the kernel's `rep movsb` is five times slower if the destination is this many bytes
/// after the source, modulo [`PAGE_BYTES`].
pub const SLOW_COPY_DISTANCES: Range<usize> = 1..32;

/// Equivalent to `file.read_at(target, offset)`.
pub fn read_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<usize> {
    let distance = target.as_ptr().addr().wrapping_sub(offset as usize) % PAGE_BYTES;
    if target.len() <= PAGE_BYTES || !SLOW_COPY_DISTANCES.contains(&distance) {
        return file.read_at(target, offset);
    }
    let shift = SLOW_COPY_DISTANCES.end;
    let length = file.read_at(&mut target[shift..], offset)?;
    target.copy_within(shift..shift + length, 0);
    if shift + length < target.len() {
        return Ok(length);
    }
    Ok(length + file.read_at(&mut target[length..], offset + length as u64)?)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn read_at_with_any_alignment_equals_plain_read() {
        let content: Vec<u8> = (0..10_000_u32).map(|index| (index % 251) as u8).collect();
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&content).unwrap();
        let mut buffer = vec![0; PAGE_BYTES + 5_000];
        for offset in [0, 4_990, 5_000, 5_020, 5_032, 5_040, 10_000] {
            for start in 0..PAGE_BYTES {
                let target = &mut buffer[start..][..5_000];
                let length = read_at(&file, target, offset as u64).unwrap();
                assert_eq!(target[..length], content[offset..content.len().min(offset + 5_000)]);
            }
        }
    }
}
