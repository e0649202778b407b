//! The interpreter's interface to the operating system.

use donegate_abi::files::{Access, FileResult, Kind, Prefilter, Stat};
use donegate_plan::Stream;

pub struct Entry {
    pub name: String,
    pub kind: Kind,
}

/// Files and streams. A path starts with the directory that [`run`](crate::run) was given, or with `/`.
pub trait System {
    fn stat(&self, path: &str, follow: bool) -> FileResult<Stat>;
    fn check_access(&self, path: &str, access: Access) -> FileResult<bool>;
    /// A directory's entries, in the order that the file system gives them. Fails unless the
    /// directory has both read and search permission.
    fn list(&self, path: &str) -> FileResult<Vec<Entry>>;
    /// Opens a regular file.
    fn open(&self, path: &str) -> FileResult<u32>;
    /// Appends up to `max_bytes` bytes.
    fn read(
        &self,
        handle: u32,
        offset: u64,
        max_bytes: usize,
        into: &mut Vec<u8>,
    ) -> FileResult<()>;
    fn close(&self, handle: u32);
    /// Returns `false` for each of `paths` that the prefilter proves to have no match.
    fn prefilter_files(&self, paths: &[String], _prefilter: &Prefilter) -> Vec<bool> {
        vec![true; paths.len()]
    }
    /// Returns the offset of the first match in `text`, or its length if there is no match.
    /// Returns `None` if the system cannot search.
    fn find_match_start(&self, _prefilter: &Prefilter, _text: &[u8]) -> Option<usize> {
        None
    }
    fn read_stdin(&self, into: &mut [u8]) -> FileResult<usize>;
    fn write(&self, stream: Stream, bytes: &[u8]);
    /// Reports a watched command's failing status, as a note of [`donegate_plan::Watch`].
    fn report_status(&self, text: &str);
}
