//! Safe calls to the host's file imports.
#![allow(unsafe_code)]

use super::{Access, FileError, FileResult, Prefilter, Stat};
use alloc::{vec, vec::Vec};

mod raw {
    #[link(wasm_import_module = "donegate_files")]
    unsafe extern "C" {
        pub fn cwd(out: *mut u8, cap: usize) -> i32;
        pub fn stat(path: *const u8, len: usize, follow: u32, out: *mut [[u8; 8]; 4]) -> i32;

        pub fn check_access(path: *const u8, len: usize, access: u32) -> i32;
        pub fn list(path: *const u8, len: usize, out: *mut u8, cap: usize) -> i32;
        #[link_name = "open_file"]
        pub fn open(path: *const u8, len: usize) -> i32;
        #[link_name = "read_file"]
        pub fn read(handle: u32, offset: u64, out: *mut u8, cap: usize) -> i32;
        #[link_name = "close_file"]
        pub safe fn close(handle: u32);

        pub fn prefilter_files(
            paths: *const u8,
            len: usize,
            regex: *const u8,
            regex_len: usize,
            is_anchored: u32,
            out: *mut u8,
        );
        pub fn find_match_start(
            regex: *const u8,
            regex_len: usize,
            text: *const u8,
            len: usize,
        ) -> i32;
    }
}

pub use raw::close;

/// Repeats `call` with a larger buffer until the result fits.
fn read_with_retry(
    mut capacity: usize,
    call: impl Fn(*mut u8, usize) -> i32,
) -> FileResult<Vec<u8>> {
    loop {
        let mut bytes = vec![0; capacity];
        let length = FileError::decode(call(bytes.as_mut_ptr(), capacity))? as usize;
        if length <= capacity {
            bytes.truncate(length);
            return Ok(bytes);
        }
        capacity = length;
    }
}

pub fn get_cwd() -> FileResult<Vec<u8>> {
    // SAFETY: the host writes at most `cap` bytes.
    read_with_retry(256, |out, cap| unsafe { raw::cwd(out, cap) })
}

pub fn stat(path: &str, follow: bool) -> FileResult<Stat> {
    let mut words = [[0; 8]; 4];
    // SAFETY: the host reads the path and writes one encoded `Stat`.
    FileError::decode(unsafe { raw::stat(path.as_ptr(), path.len(), follow.into(), &mut words) })?;
    Ok(Stat::decode(words))
}

pub fn check_access(path: &str, access: Access) -> FileResult<bool> {
    // SAFETY: the host only reads the path.
    FileError::decode(unsafe { raw::check_access(path.as_ptr(), path.len(), access as u32) })
        .map(|result| result == 1)
}

pub fn list(path: &str) -> FileResult<Vec<u8>> {
    // SAFETY: the host reads the path and writes at most `cap` bytes.
    read_with_retry(8 << 10, |out, cap| unsafe { raw::list(path.as_ptr(), path.len(), out, cap) })
}

pub fn open(path: &str) -> FileResult<u32> {
    // SAFETY: the host only reads the path.
    FileError::decode(unsafe { raw::open(path.as_ptr(), path.len()) })
}

/// Appends up to `max_bytes` bytes.
pub fn read(handle: u32, offset: u64, max_bytes: usize, into: &mut Vec<u8>) -> FileResult<()> {
    into.reserve(max_bytes);
    let destination = into.spare_capacity_mut().as_mut_ptr().cast();
    // SAFETY: the host writes at most `max_bytes` bytes.
    let count = FileError::decode(unsafe { raw::read(handle, offset, destination, max_bytes) })?;
    // SAFETY: the host has written that many.
    unsafe { into.set_len(into.len() + count as usize) };
    Ok(())
}

pub fn prefilter_files(paths: &str, prefilter: &Prefilter) -> Vec<u8> {
    let mut match_flags = vec![1; paths.split('\0').count()];
    // SAFETY: the host reads both texts and writes at most one byte for each path.
    unsafe {
        raw::prefilter_files(
            paths.as_ptr(),
            paths.len(),
            prefilter.regex.as_ptr(),
            prefilter.regex.len(),
            prefilter.is_anchored.into(),
            match_flags.as_mut_ptr(),
        )
    };
    match_flags
}

pub fn find_match_start(regex: &str, text: &[u8]) -> FileResult<u32> {
    // SAFETY: the host only reads both texts.
    FileError::decode(unsafe {
        raw::find_match_start(regex.as_ptr(), regex.len(), text.as_ptr(), text.len())
    })
}
