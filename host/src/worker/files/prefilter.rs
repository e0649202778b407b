//! Skips the files and lines that a search cannot match, in native code. Files are read in parallel,
//! and are not copied into the guest. On any error a file stays a candidate, so that the guest reads
//! it and reports the error.

use std::fs::File;
use std::io::Read;
use std::sync::Mutex;
use std::thread;

use donegate_abi::files::FileError;
use memchr::{memchr, memrchr};
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use rustix::fs::{Mode, openat};
use wasmtime::Result;

use super::directory_cache::{DirectoryFdCache, READ_FLAGS};
use super::encode_result;
use super::read::{PAGE_BYTES, SLOW_COPY_DISTANCES};
use crate::trace::Operation;
use crate::view::View;
use crate::worker::state::{Guest, borrow_guest_memory};

const BUFFER_BYTES: usize = 128 << 10;
const MAX_PATTERN_BYTES: usize = 32 << 10;
const MAX_CACHED_REGEXES: usize = 8;
const MAX_PATHS_BYTES: u32 = 32 << 20;
const MAX_PATHS: usize = 1 << 16;
const MAX_THREADS: usize = 8;
/// The number of files that a thread takes at a time, and the minimum for starting a thread.
const BATCH_SIZE: usize = 32;

/// The latest regexes by their source. `None` is one that is invalid or too large.
#[derive(Default)]
pub struct RegexCache(Vec<(Vec<u8>, Option<Regex>)>);

impl RegexCache {
    /// Builds `source` unless it is cached, and returns its index for [`Self::get`].
    fn insert(&mut self, source: &[u8]) -> Option<usize> {
        if let Some(index) = self.0.iter().position(|(cached_source, _)| cached_source == source) {
            return Some(index);
        }
        let text = str::from_utf8(source).ok().filter(|text| text.len() <= MAX_PATTERN_BYTES)?;
        let regex = Regex::builder()
            .syntax(syntax::Config::new().utf8(false))
            .configure(Regex::config().utf8_empty(false).dfa(false).onepass(false))
            .build(text);
        self.0.truncate(MAX_CACHED_REGEXES - 1);
        self.0.insert(0, (source.to_vec(), regex.ok()));
        Some(0)
    }

    fn get(&self, index: Option<usize>) -> Option<&Regex> {
        self.0.get(index?)?.1.as_ref()
    }
}

pub fn find_match_start(
    mut guest: Guest,
    regex: u32,
    regex_length: u32,
    text: u32,
    text_length: u32,
) -> Result<i32> {
    let (source, state) = borrow_guest_memory(&mut guest, regex, regex_length)?;
    let index = state.regex_cache.insert(source);
    let (text, state) = borrow_guest_memory(&mut guest, text, text_length)?;
    let regex = state.regex_cache.get(index).ok_or(FileError::Unsupported);
    encode_result(regex.map(|regex| regex.find(&*text).map_or(text.len(), |found| found.start())))
}

pub fn prefilter_files(
    mut guest: Guest,
    paths: u32,
    paths_length: u32,
    regex: u32,
    regex_length: u32,
    is_anchored: u32,
    out: u32,
) -> Result<()> {
    let (source, state) = borrow_guest_memory(&mut guest, regex, regex_length)?;
    let index = state.regex_cache.insert(source);
    let Some(regex) = state.regex_cache.get(index).cloned() else { return Ok(()) };
    if paths_length > MAX_PATHS_BYTES {
        return Ok(());
    }
    let paths = borrow_guest_memory(&mut guest, paths, paths_length)?.0.to_vec();
    let paths: Vec<_> = paths.split(|byte| *byte == 0).take(MAX_PATHS).collect();
    let (candidate_flags, state) = borrow_guest_memory(&mut guest, out, paths.len().try_into()?)?;
    paths.iter().for_each(|path| state.record_path(path, false, Operation::Read));
    let view = &*state.view;
    let batches = Mutex::new(paths.chunks(BATCH_SIZE).zip(candidate_flags.chunks_mut(BATCH_SIZE)));
    let take_batch = || batches.lock().ok()?.next();
    let process_batches = || {
        let mut buffer = vec![0; BUFFER_BYTES + PAGE_BYTES * 2];
        let start = buffer.as_ptr().align_offset(PAGE_BYTES) + SLOW_COPY_DISTANCES.end;
        let mut prefilter = Prefilter {
            view,
            regex: regex.clone(),
            is_anchored: is_anchored != 0,
            directory_cache: DirectoryFdCache::default(),
            buffer: &mut buffer[start..][..BUFFER_BYTES],
        };
        while let Some((paths, candidate_flags)) = take_batch() {
            for (path, is_candidate) in paths.iter().zip(candidate_flags) {
                *is_candidate = prefilter.prove_no_match(path).is_none().into();
            }
        }
    };
    thread::scope(|scope| {
        let max_thread_count = (paths.len() / BATCH_SIZE).min(MAX_THREADS);
        let core_count = if max_thread_count > 1 {
            thread::available_parallelism().map_or(1, usize::from)
        } else {
            1
        };
        for _ in 1..max_thread_count.min(core_count) {
            // If a thread cannot start, the other threads process its batches.
            let _ = thread::Builder::new().spawn_scoped(scope, process_batches);
        }
        process_batches();
    });
    Ok(())
}

struct Prefilter<'a> {
    view: &'a View,
    regex: Regex,
    is_anchored: bool,
    directory_cache: DirectoryFdCache,
    buffer: &'a mut [u8],
}

impl Prefilter<'_> {
    /// Returns `Some` only if the file at `path` certainly has no match.
    fn prove_no_match(&mut self, path: &[u8]) -> Option<()> {
        let (directory, name) = path.split_at(memrchr(b'/', path)?);
        let directory = self.directory_cache.open(self.view, directory).ok()?;
        let mut file = File::from(openat(directory, &name[1..], READ_FLAGS, Mode::empty()).ok()?);
        // The buffer starts with the last newline and the incomplete line after it.
        self.buffer[0] = b'\n';
        let mut retained_length = 1;
        let mut is_first = true;
        while retained_length < BUFFER_BYTES {
            let mut end = retained_length + file.read(&mut self.buffer[retained_length..]).ok()?;
            let is_at_eof = end == retained_length;
            if is_at_eof {
                self.buffer[end] = b'\n';
                end += usize::from(retained_length > 1);
            }
            let text = &self.buffer[..end];
            // Ripgrep transcodes a file that starts with a byte order mark.
            let has_mark =
                std::mem::take(&mut is_first) && matches!(text, [_, 0xef | 0xfe | 0xff, ..]);
            if has_mark || self.is_anchored && memchr(0, text).is_some() {
                return None;
            }
            let newline = memrchr(b'\n', text)?;
            if newline > 0 && self.regex.is_match(&text[..=newline]) {
                return None;
            }
            if is_at_eof {
                return Some(());
            }
            self.buffer.copy_within(newline..end, 0);
            retained_length = end - newline;
        }
        None
    }
}
