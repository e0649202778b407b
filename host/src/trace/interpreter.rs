//! Finds the interpreter that the kernel opens for a program, with no system call of the check's.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Linux's `BINPRM_BUF_SIZE`.
const HEADER_BYTES: usize = 256;
/// The magic number, the 64-bit class and little-endian byte order.
const ELF_PREFIX: &[u8] = b"\x7fELF\x02\x01";
const ELF_MACHINE: u64 = cfg_select! {
    target_arch = "x86_64" => 62,
    target_arch = "aarch64" => 183,
    _ => 243,
};
const PROGRAM_HEADER_BYTES: usize = 56;
const PT_INTERP: u64 = 3;

/// Returns `None` for a static program. Fails for any format but `#!` and native ELF, since
/// `binfmt_misc` may then select the interpreter.
pub fn read_interpreter(file: &File) -> io::Result<Option<Vec<u8>>> {
    let mut header = [0; HEADER_BYTES];
    let length = file.read_at(&mut header, 0)?;
    if let Some(line) = header[..length].strip_prefix(b"#!") {
        let name = line.iter().skip_while(|byte| matches!(byte, b' ' | b'\t'));
        let name = name.take_while(|byte| !matches!(byte, b' ' | b'\t' | b'\n' | 0));
        return Ok(Some(name.copied().collect()));
    }
    if !header.starts_with(ELF_PREFIX) || decode_integer(&header[18..20]) != ELF_MACHINE {
        return Err(io::Error::other("it is neither a native program nor a script with `#!`"));
    }
    let mut table = vec![0; decode_integer(&header[56..58]) as usize * PROGRAM_HEADER_BYTES];
    file.read_exact_at(&mut table, decode_integer(&header[32..40]))?;
    let (segments, _) = table.as_chunks::<PROGRAM_HEADER_BYTES>();
    let Some(segment) = segments.iter().find(|segment| decode_integer(&segment[..4]) == PT_INTERP)
    else {
        return Ok(None);
    };
    let mut path = vec![0; decode_integer(&segment[32..40]).min(libc::PATH_MAX as u64) as usize];
    file.read_exact_at(&mut path, decode_integer(&segment[8..16]))?;
    path.truncate(memchr::memchr(0, &path).unwrap_or(path.len()));
    Ok(Some(path))
}

fn decode_integer(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}
