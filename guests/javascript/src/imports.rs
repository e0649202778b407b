//! The imports of `donegate_abi::files` that only this guest uses.
#![allow(unsafe_code)]

use donegate_abi::files::{FileError, FileResult};

mod raw {
    #[link(wasm_import_module = "donegate_files")]
    unsafe extern "C" {
        pub fn query_path(path: *const u8, len: usize, query: u32, out: *mut u8, cap: usize)
        -> i32;
    }
}

pub fn query_path(path: &str, query: u32) -> FileResult<Vec<u8>> {
    let mut bytes = vec![0; 8 << 10];
    loop {
        // SAFETY: the host reads the path and writes at most `bytes.len()` bytes.
        let code = unsafe {
            raw::query_path(path.as_ptr(), path.len(), query, bytes.as_mut_ptr(), bytes.len())
        };
        let length = FileError::decode(code)? as usize;
        let is_complete = length <= bytes.len();
        bytes.resize(length, 0);
        if is_complete {
            return Ok(bytes);
        }
    }
}
