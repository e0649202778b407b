//! WASI's own calls, on the first directory that the runtime opened. The C library would choose among
//! all such directories by name, and take `lib/x` for `/lib/x`.
#![allow(unsafe_code)]

use donegate_abi::files::{FileError, FileResult, Kind, Stat};

const ROOT: wasi::Fd = 3;
const DIRENT_BYTES: usize = size_of::<wasi::Dirent>();

/// Returns the length-prefixed bytes that `donegate compile` placed at `__heap_end`.
pub fn get_payload() -> &'static [u8] {
    unsafe extern "C" {
        static __heap_end: u8;
    }
    let start = std::ptr::with_exposed_provenance::<u32>((&raw const __heap_end).addr());
    // SAFETY: the compiler grew the memory to contain them, and the allocator takes only later pages.
    unsafe { std::slice::from_raw_parts(start.add(1).cast(), start.read() as usize) }
}

fn convert_errno(errno: wasi::Errno) -> FileError {
    if errno == wasi::ERRNO_NOENT { FileError::Missing } else { FileError::Unsupported }
}

fn convert_filetype(filetype: u8) -> Kind {
    let known = [
        (wasi::FILETYPE_REGULAR_FILE, Kind::File),
        (wasi::FILETYPE_DIRECTORY, Kind::Directory),
        (wasi::FILETYPE_SYMBOLIC_LINK, Kind::Link),
    ];
    known.iter().find(|(known, _)| known.raw() == filetype).map_or(Kind::Special, |(_, kind)| *kind)
}

/// Does not follow a link.
pub fn stat(path: &str) -> FileResult<Stat> {
    const NANOS_PER_SECOND: u64 = 1_000_000_000;
    // SAFETY: the runtime only reads the path.
    let stat = unsafe { wasi::path_filestat_get(ROOT, 0, path) }.map_err(convert_errno)?;
    let modified = (
        (stat.mtim / NANOS_PER_SECOND).cast_signed(),
        (stat.mtim % NANOS_PER_SECOND).cast_signed(),
    );
    Ok(Stat { kind: convert_filetype(stat.filetype.raw()), size: stat.size, modified })
}

pub fn read_link(path: &str) -> FileResult<String> {
    let mut target = vec![0; 4096];
    // SAFETY: the runtime writes at most `len` bytes.
    let length = unsafe { wasi::path_readlink(ROOT, path, target.as_mut_ptr(), target.len()) }
        .map_err(convert_errno)?;
    // Some runtimes count a closing NUL.
    let target = target[..length].split(|byte| *byte == 0).next().unwrap_or_default();
    String::from_utf8(target.to_vec()).map_err(|_| FileError::Unsupported)
}

pub fn open(path: &str, is_directory: bool) -> FileResult<u32> {
    let (flags, rights) = if is_directory {
        (wasi::OFLAGS_DIRECTORY, wasi::RIGHTS_FD_READDIR)
    } else {
        (0, wasi::RIGHTS_FD_READ | wasi::RIGHTS_FD_SEEK)
    };
    // SAFETY: the runtime only reads the path.
    unsafe { wasi::path_open(ROOT, 0, path, flags, rights, 0, 0) }
        .map_err(|_| FileError::Unsupported)
}

pub fn read(handle: u32, offset: u64, into: &mut [u8]) -> FileResult<usize> {
    let target = wasi::Iovec { buf: into.as_mut_ptr(), buf_len: into.len() };
    // SAFETY: the runtime writes at most `buf_len` bytes.
    unsafe { wasi::fd_pread(handle, &[target], offset) }.map_err(convert_errno)
}

pub fn close(handle: u32) {
    // SAFETY: the handle came from `open`, and nothing else uses it. It was only read.
    let _ = unsafe { wasi::fd_close(handle) };
}

/// Reads a directory in one call, growing the buffer as needed: runtimes disagree on resumption.
pub fn list(path: &str) -> FileResult<Vec<(String, Kind)>> {
    const MAX_ENTRY_BYTES: usize = DIRENT_BYTES + 1024;
    let mut bytes = vec![0; 16 << 10];
    let length = loop {
        let handle = open(path, true)?;
        // SAFETY: the runtime writes at most `len` bytes.
        let length = unsafe { wasi::fd_readdir(handle, bytes.as_mut_ptr(), bytes.len(), 0) };
        close(handle);
        match length.map_err(convert_errno)? {
            length if length + MAX_ENTRY_BYTES < bytes.len() => break length,
            _ => bytes = vec![0; bytes.len() * 4],
        }
    };
    let (mut rest, mut entries) = (&bytes[..length], Vec::new());
    while let Some((&[.., a, b, c, d, filetype, _, _, _], tail)) =
        rest.split_first_chunk::<DIRENT_BYTES>()
    {
        let name_length = u32::from_le_bytes([a, b, c, d]) as usize;
        let (name, remaining) = tail.split_at_checked(name_length).ok_or(FileError::Unsupported)?;
        let name = String::from_utf8(name.to_vec()).map_err(|_| FileError::Unsupported)?;
        entries.push((name, convert_filetype(filetype)));
        rest = remaining;
    }
    Ok(entries)
}
