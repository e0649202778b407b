//! The imports of `donegate_abi::files`. They resolve paths through the view, so they access
//! nothing that the capability set hides. Any result that could differ in the jail causes a fallback.

pub mod directory_cache;
mod error;
pub mod prefilter;
mod query;
mod read;

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use donegate_abi::files::{Access, FileError, Kind, MODULE, Stat};
use rustix::fs::{self, AtFlags, Dir, FileType, Mode};
use wasmtime::{Linker, Result};

use self::directory_cache::READ_FLAGS;
use self::error::{FileResult, to_file_error};
use super::state::{Guest, MAX_HANDLES, State, borrow_guest_memory};
use crate::trace::Operation;
use crate::view::{ResolvedPath, ViewError};

pub fn add_to_linker(linker: &mut Linker<State>) -> Result<()> {
    linker.func_wrap(MODULE, "cwd", |mut guest: Guest, out: u32, capacity: u32| {
        let state = guest.data();
        let path =
            state.view.find(&state.cwd, true).map(|resolved| resolved.path).map_err(to_file_error);
        write_result(
            &mut guest,
            out,
            capacity,
            path.map(|path| path.into_os_string().into_encoded_bytes()),
        )
    })?;
    linker.func_wrap(
        MODULE,
        "stat",
        |mut guest: Guest, path: u32, length: u32, follow: u32, out: u32| {
            let (path, state) = borrow_guest_memory(&mut guest, path, length)?;
            state.record_path(path, follow != 0, Operation::Stat);
            state.directory_cache.enter_workspace(&state.view, path);
            let stat = match state.directory_cache.find_entry(&state.view, path) {
                Some((_, _, stat)) => Ok(stat),
                None => resolve_path(state, path, follow != 0).map(|resolved| resolved.stat),
            };
            let stat = stat.map(|stat| to_abi_stat(&stat).encode().concat());
            write_result(&mut guest, out, size_of::<[u64; 4]>() as u32, stat)
        },
    )?;
    linker.func_wrap(
        MODULE,
        "check_access",
        |mut guest: Guest, path: u32, length: u32, access: u32| {
            let requested = if access == Access::Read as u32 {
                fs::Access::READ_OK
            } else {
                fs::Access::EXEC_OK
            };
            let resolved = resolve_guest_path(&mut guest, path, length, true, Operation::LookUp)?;
            encode_result(
                resolved.map(|resolved| {
                    guest.data().view.is_access_permitted(&resolved, requested).into()
                }),
            )
        },
    )?;
    linker.func_wrap(
        MODULE,
        "list",
        |mut guest: Guest, path: u32, length: u32, out: u32, capacity: u32| {
            let (path, state) = borrow_guest_memory(&mut guest, path, length)?;
            state.record_path(path, true, Operation::Read);
            let listing = state.directory_cache.open(&state.view, path).and_then(list_directory);
            write_result(&mut guest, out, capacity, listing)
        },
    )?;
    linker.func_wrap(MODULE, "open_file", |mut guest: Guest, path: u32, length: u32| {
        let (path, state) = borrow_guest_memory(&mut guest, path, length)?;
        state.record_path(path, true, Operation::Read);
        encode_result(open_file(state, path))
    })?;
    linker.func_wrap(
        MODULE,
        "read_file",
        |mut guest: Guest, handle: u32, offset: u64, out: u32, capacity: u32| {
            let (target, state) = borrow_guest_memory(&mut guest, out, capacity)?;
            let file = state.open_files.get(handle as usize).and_then(Option::as_ref);
            encode_result(
                file.and_then(|file| read::read_at(file, target, offset).ok())
                    .ok_or(FileError::Unsupported),
            )
        },
    )?;
    linker.func_wrap(MODULE, "close_file", |mut guest: Guest, handle: u32| {
        guest.data_mut().open_files.get_mut(handle as usize).map(Option::take);
    })?;
    linker.func_wrap(MODULE, "prefilter_files", prefilter::prefilter_files)?;
    linker.func_wrap(MODULE, "find_match_start", prefilter::find_match_start)?;
    linker.func_wrap(MODULE, "query_path", query::query_path)?;
    Ok(())
}

fn encode_result(result: FileResult<usize>) -> Result<i32> {
    Ok(result.map_or_else(|error| Ok(error as i32), i32::try_from)?)
}

/// Copies the bytes of `result` to `out` if they fit in `capacity`, and returns their length.
fn write_result(
    guest: &mut Guest,
    out: u32,
    capacity: u32,
    result: FileResult<Vec<u8>>,
) -> Result<i32> {
    let (target, _) = borrow_guest_memory(guest, out, capacity)?;
    if let Ok(bytes) = &result
        && let Some(target) = target.get_mut(..bytes.len())
    {
        target.copy_from_slice(bytes);
    }
    encode_result(result.map(|bytes| bytes.len()))
}

fn resolve_guest_path(
    guest: &mut Guest,
    path: u32,
    length: u32,
    follow: bool,
    operation: Operation,
) -> Result<FileResult<ResolvedPath>> {
    let (path, state) = borrow_guest_memory(guest, path, length)?;
    state.record_path(path, follow, operation);
    Ok(resolve_path(state, path, follow))
}

fn resolve_path(state: &State, path: &[u8], follow: bool) -> FileResult<ResolvedPath> {
    state.view.find(Path::new(OsStr::from_bytes(path)), follow).map_err(to_file_error)
}

fn to_abi_kind(file_type: FileType) -> Kind {
    match file_type {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Directory,
        FileType::Symlink => Kind::Link,
        _ => Kind::Special,
    }
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ by platform")]
fn to_abi_stat(stat: &fs::Stat) -> Stat {
    Stat {
        kind: to_abi_kind(FileType::from_raw_mode(stat.st_mode)),
        size: stat.st_size as u64,
        modified: (stat.st_mtime as i64, stat.st_mtime_nsec as i64),
    }
}

fn list_directory(directory: BorrowedFd) -> FileResult<Vec<u8>> {
    let read = || {
        // This opens `.`, which requires search permission.
        let mut directory = Dir::read_from(directory)?;
        let mut listing = Vec::new();
        while let Some(entry) = directory.read().transpose()? {
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            let file_type = match entry.file_type() {
                FileType::Unknown => FileType::from_raw_mode(
                    fs::statat(directory.fd()?, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode,
                ),
                known => known,
            };
            listing.push(to_abi_kind(file_type) as u8);
            listing.extend(name.to_bytes_with_nul());
        }
        Ok(listing)
    };
    read().map_err(to_file_error)
}

fn open_file(state: &mut State, path: &[u8]) -> FileResult<usize> {
    let file = match state.directory_cache.find_entry(&state.view, path) {
        Some((directory, name, stat)) if FileType::from_raw_mode(stat.st_mode).is_file() => {
            fs::openat(directory, name, READ_FLAGS, Mode::empty()).map_err(ViewError::from)
        }
        _ => match resolve_path(state, path, true)? {
            resolved if resolved.file_type().is_file() => state.view.open(&resolved),
            _ => return Err(FileError::Unsupported),
        },
    };
    let files = &mut state.open_files;
    let handle = files.iter().position(Option::is_none).unwrap_or(files.len());
    if handle >= MAX_HANDLES {
        return Err(FileError::Unsupported);
    }
    files.resize_with(files.len().max(handle + 1), || None);
    files[handle] = Some(file.map_err(to_file_error)?.into());
    Ok(handle)
}
