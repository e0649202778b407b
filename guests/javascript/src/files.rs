//! File system calls, on absolute paths. Each throws the name of its `errno` as a string.
//!
//! Reads use the host's imports, which need no jail. Writes use WASI, which has directories only if
//! the script runs in the scratch layer.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};

use donegate_abi::files::{Access, FileError, FileResult, guest};
use rquickjs::{Ctx, IntoJs, Object, Result, TypedArray};

use crate::add_function;
use crate::imports::query_path;
use crate::process::decode_binary_string;

const READ_BYTES: usize = 256 << 10;

pub fn add_functions(native: &Object<'_>) -> Result<()> {
    add_function(native, "readFile", read_file)?;
    add_function(native, "readText", |ctx: Ctx, path: String| {
        check_read(&ctx, read_bytes(&path).map(String::from_utf8_lossy_owned))
    })?;
    add_function(native, "queryPath", |ctx: Ctx, path: String, query: u32| {
        check_read(&ctx, query_path(&path, query).map(String::from_utf8_lossy_owned))
    })?;
    add_function(native, "hasAccess", |ctx: Ctx, path: String, is_execute: bool| {
        let access = if is_execute { Access::Execute } else { Access::Read };
        check_read(&ctx, guest::check_access(&path, access))
    })?;
    add_function(native, "writeFile", |ctx: Ctx, path: String, bytes: String, flag: String| {
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .append(flag.contains('a'))
            .truncate(!flag.contains('a'))
            .create_new(flag.contains('x'))
            .open(path);
        check_write(&ctx, file.and_then(|mut file| file.write_all(&decode_binary_string(&bytes))))
    })?;
    add_function(native, "createDirectory", |ctx: Ctx, path: String| {
        check_write(&ctx, fs::create_dir(path))
    })?;
    add_function(native, "removeDirectory", |ctx: Ctx, path: String| {
        check_write(&ctx, fs::remove_dir(path))
    })?;
    add_function(native, "removeFile", |ctx: Ctx, path: String| {
        check_write(&ctx, fs::remove_file(path))
    })?;
    add_function(native, "renameFile", |ctx: Ctx, source: String, target: String| {
        check_write(&ctx, fs::rename(source, target))
    })
}

fn read_file(ctx: Ctx<'_>, path: String) -> Result<TypedArray<'_, u8>> {
    let bytes = check_read(&ctx, read_bytes(&path))?;
    // A copy is counted by the engine's garbage collector.
    TypedArray::new_copy(ctx, bytes)
}

fn read_bytes(path: &str) -> FileResult<Vec<u8>> {
    let handle = guest::open(path)?;
    let mut bytes = Vec::new();
    let result = loop {
        let offset = bytes.len();
        match guest::read(handle, offset as u64, READ_BYTES, &mut bytes) {
            Ok(()) if bytes.len() > offset => {}
            result => break result,
        }
    };
    guest::close(handle);
    result.map(|()| bytes)
}

fn check_read<T>(ctx: &Ctx<'_>, result: FileResult<T>) -> Result<T> {
    result.or_else(|error| {
        let code = match error {
            FileError::Missing => "ENOENT",
            FileError::NotADirectory => "ENOTDIR",
            FileError::Loop => "ELOOP",
            FileError::Denied | FileError::Hidden => "EACCES",
            FileError::Unsupported => "ENOTSUP",
        };
        Err(ctx.throw(code.into_js(ctx)?))
    })
}

fn check_write(ctx: &Ctx<'_>, result: io::Result<()>) -> Result<()> {
    result.or_else(|error| {
        let code = match error.kind() {
            ErrorKind::NotFound => "ENOENT",
            ErrorKind::NotADirectory => "ENOTDIR",
            ErrorKind::IsADirectory => "EISDIR",
            ErrorKind::AlreadyExists => "EEXIST",
            ErrorKind::DirectoryNotEmpty => "ENOTEMPTY",
            ErrorKind::PermissionDenied => "EACCES",
            ErrorKind::ReadOnlyFilesystem => "EROFS",
            ErrorKind::StorageFull => "ENOSPC",
            ErrorKind::CrossesDevices => "EXDEV",
            _ => "EIO",
        };
        Err(ctx.throw(code.into_js(ctx)?))
    })
}
