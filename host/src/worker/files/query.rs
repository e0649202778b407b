//! The `query_path` import, which gives the JavaScript guest what `node:fs` needs.

use donegate_abi::files::PathQuery;
use rustix::fs::Stat;
use std::os::fd::AsFd;
use wasmtime::{Result, bail};

use super::error::{FileResult, to_file_error};
use super::{list_directory, resolve_guest_path, write_result};
use crate::trace::Operation;
use crate::view::{ResolvedPath, View};
use crate::worker::state::Guest;

pub fn query_path(
    mut guest: Guest,
    path: u32,
    length: u32,
    query: u32,
    out: u32,
    capacity: u32,
) -> Result<i32> {
    let Some(query) = PathQuery::decode(query) else { bail!("there is no path query {query}") };
    let (follow, operation) = match query {
        PathQuery::RealPath => (true, Operation::LookUp),
        PathQuery::LinkTarget => (false, Operation::LookUp),
        PathQuery::Entries => (true, Operation::Read),
        PathQuery::Stat => (true, Operation::Stat),
        PathQuery::LinkStat => (false, Operation::Stat),
    };
    let resolved = resolve_guest_path(&mut guest, path, length, follow, operation)?;
    let result = resolved.and_then(|resolved| run_query(&guest.data().view, resolved, query));
    write_result(&mut guest, out, capacity, result)
}

fn run_query(view: &View, resolved: ResolvedPath, query: PathQuery) -> FileResult<Vec<u8>> {
    let path = match query {
        PathQuery::RealPath => resolved.path,
        PathQuery::LinkTarget => view.read_link(&resolved).map_err(to_file_error)?,
        // As in the jail, a denied entry is listed and cannot be opened.
        PathQuery::Entries => {
            return list_directory(view.open(&resolved).map_err(to_file_error)?.as_fd());
        }
        PathQuery::Stat | PathQuery::LinkStat => return Ok(format_stat(&resolved.stat).into()),
    };
    Ok(path.into_os_string().into_encoded_bytes())
}

fn format_stat(stat: &Stat) -> String {
    let modified_ms = stat.st_mtime as f64 * 1e3 + stat.st_mtime_nsec as f64 / 1e6;
    let changed_ms = stat.st_ctime as f64 * 1e3 + stat.st_ctime_nsec as f64 / 1e6;
    let Stat { st_dev, st_mode, st_nlink, st_ino, st_size, .. } = stat;
    format!("[{st_dev},{st_mode},{st_nlink},{st_ino},{st_size},{modified_ms},{changed_ms}]")
}
