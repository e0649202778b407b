//! Input and output streams. Pipeline stages are cooperative futures, so a pipe buffers at most one
//! write.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use donegate_plan::Stream;

use crate::stop::{
    PathError, ShellResult, Stop, classify_fs_error, reject_if, unreadable_error, unsupported,
};
use crate::system::System;

/// The size of one read.
pub const CHUNK_BYTES: usize = 128 << 10;
/// The size limit of one buffered line, command substitution or file.
pub const MAX_BUFFERED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Pipe {
    bytes: RefCell<Vec<u8>>,
    pub writer_ended: Cell<bool>,
    pub reader_ended: Cell<bool>,
    /// `xargs` turns the SIGPIPE of its command into an error of its own.
    pub has_xargs_writer: Cell<bool>,
    write_count: Cell<usize>,
    first_write_bytes: Cell<usize>,
    was_read: Cell<bool>,
    was_drained: Cell<bool>,
}

impl Pipe {
    /// Whether a native writer could receive SIGPIPE, depending on timing and buffer sizes.
    pub fn may_raise_sigpipe(&self) -> bool {
        const PIPE_BUF: usize = 4096;
        let is_atomic_write =
            self.write_count.get() == 1 && self.first_write_bytes.get() <= PIPE_BUF;
        !(self.was_drained.get()
            || self.write_count.get() == 0
            || is_atomic_write && self.was_read.get())
    }

    async fn write(&self, bytes: &[u8]) -> ShellResult {
        if self.write_count.replace(self.write_count.get() + 1) == 0 {
            self.first_write_bytes.set(bytes.len());
        }
        if self.reader_ended.get() {
            return Err(Stop::BrokenPipe);
        }
        self.bytes.borrow_mut().extend_from_slice(bytes);
        wait_until(|| self.bytes.borrow().is_empty() || self.reader_ended.get()).await;
        Ok(())
    }

    async fn read(&self, buffer: &mut Vec<u8>) -> usize {
        wait_until(|| !self.bytes.borrow().is_empty() || self.writer_ended.get()).await;
        let mut bytes = self.bytes.borrow_mut();
        let count = bytes.len();
        if buffer.is_empty() {
            std::mem::swap(buffer, &mut bytes);
        }
        buffer.append(&mut bytes);
        self.was_read.set(true);
        self.was_drained.set(count == 0);
        count
    }
}

async fn wait_until(is_ready: impl Fn() -> bool) {
    poll_fn(|_| if is_ready() { Poll::Ready(()) } else { Poll::Pending }).await;
}

#[derive(Clone)]
pub enum Sink {
    Real(Stream),
    Null,
    Pipe(Rc<Pipe>),
    Capture(Rc<RefCell<Vec<u8>>>),
}

impl Sink {
    /// Whether what is written here can reach the check's standard output or status.
    pub fn is_observable(&self) -> bool {
        !matches!(self, Self::Null | Self::Real(Stream::Err))
    }

    pub async fn write(&self, system: &dyn System, bytes: &[u8]) -> ShellResult {
        match self {
            _ if bytes.is_empty() => {}
            Self::Real(stream) => system.write(*stream, bytes),
            Self::Null => {}
            Self::Pipe(pipe) => pipe.write(bytes).await?,
            Self::Capture(text) if text.borrow().len() + bytes.len() > MAX_BUFFERED_BYTES => {
                return Err(unsupported("$(", "outputs more than the buffer size limit"));
            }
            Self::Capture(text) => text.borrow_mut().extend_from_slice(bytes),
        }
        Ok(())
    }
}

#[derive(Clone)]
pub enum Source {
    /// `/dev/null`
    Empty,
    /// The check's own standard input, which may be a file, a pipe or a terminal.
    Inherited,
    Pipe(Rc<Pipe>),
    /// The full path of a regular file, and its size.
    File(String, u64),
}

/// Standard input. How much of it a real tool consumes is unspecified, so it is read only once.
pub struct Input {
    pub source: Source,
    pub is_consumed: Cell<bool>,
}

impl Input {
    pub fn new(source: Source) -> Rc<Self> {
        Rc::new(Self { source, is_consumed: Cell::new(false) })
    }
}

#[derive(Clone)]
pub struct Streams {
    pub input: Rc<Input>,
    pub out: Sink,
    pub err: Sink,
}

impl Streams {
    pub fn get_sink_mut(&mut self, stream: Stream) -> &mut Sink {
        match stream {
            Stream::Out => &mut self.out,
            Stream::Err => &mut self.err,
        }
    }
}

/// Counts newlines. The per-column `u8` counters let the compiler vectorize the loop.
pub fn count_lines(bytes: &[u8]) -> usize {
    let (rows, rest) = bytes.as_chunks::<64>();
    let mut count = memchr::memchr_iter(b'\n', rest).count();
    for block in rows.chunks(u8::MAX.into()) {
        let mut columns = [0_u8; 64];
        for row in block {
            for (column, byte) in columns.iter_mut().zip(row) {
                *column += u8::from(*byte == b'\n');
            }
        }
        count += columns.into_iter().map(usize::from).sum::<usize>();
    }
    count
}

pub struct Reader<'a> {
    system: &'a dyn System,
    pub source: Source,
    handle: Option<u32>,
    pub offset: u64,
}

impl<'a> Reader<'a> {
    pub fn new(system: &'a dyn System, source: Source) -> ShellResult<Result<Self, PathError>> {
        let handle = match &source {
            Source::File(path, _) => classify_fs_error(path, system.open(path))?.map(Some),
            _ => Ok(None),
        };
        Ok(handle.map(|handle| Self { system, source, handle, offset: 0 }))
    }

    /// The size, if this reads a regular file.
    pub fn get_size(&self) -> Option<u64> {
        match self.source {
            Source::File(_, size) => Some(size),
            _ => None,
        }
    }

    /// Appends the next chunk and returns its length, which is 0 at the end.
    pub async fn read(&mut self, buffer: &mut Vec<u8>) -> ShellResult<usize> {
        let start = buffer.len();
        reject_if(start > MAX_BUFFERED_BYTES, self.get_name(), "exceeds the buffer size limit")?;
        let count = match (&self.source, self.handle) {
            (Source::Pipe(pipe), _) => Ok(pipe.read(buffer).await),
            (Source::Inherited, _) => {
                buffer.resize(start + CHUNK_BYTES, 0);
                self.system.read_stdin(&mut buffer[start..])
            }
            (Source::File(_, size), Some(handle)) => {
                // Limit the read to the remaining file size, to avoid allocating unused memory.
                let max_bytes = size.saturating_sub(self.offset).clamp(1, CHUNK_BYTES as u64);
                self.system
                    .read(handle, self.offset, max_bytes as usize, buffer)
                    .map(|()| buffer.len() - start)
            }
            _ => Ok(0),
        };
        let count = count.map_err(|_| unreadable_error(self.get_name()))?;
        buffer.truncate(start + count);
        self.offset += count as u64;
        let is_unsupported = self.get_size().is_some_and(|size| self.offset > size);
        reject_if(is_unsupported, self.get_name(), "is longer than its reported size")?;
        Ok(count)
    }

    pub async fn read_all(&mut self) -> ShellResult<Vec<u8>> {
        let mut bytes = Vec::new();
        while self.read(&mut bytes).await? > 0 {}
        Ok(bytes)
    }

    fn get_name(&self) -> &str {
        match &self.source {
            Source::File(path, _) => path,
            _ => "standard input",
        }
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        if let Some(handle) = self.handle {
            self.system.close(handle);
        }
    }
}

/// Reads blocks of whole lines.
pub struct LineReader<'a> {
    reader: Reader<'a>,
    terminator: u8,
    buffer: Vec<u8>,
    /// The length of the block that was returned last.
    block_length: usize,
    is_finished: bool,
}

impl<'a> LineReader<'a> {
    pub fn new(reader: Reader<'a>, terminator: u8) -> Self {
        Self { reader, terminator, buffer: Vec::new(), block_length: 0, is_finished: false }
    }

    /// Returns the next lines, each with its terminator. A last line without one gets it.
    pub async fn read_block(&mut self) -> ShellResult<Option<&[u8]>> {
        self.buffer.drain(..std::mem::take(&mut self.block_length));
        while self.block_length == 0 && !self.is_finished {
            let start = self.buffer.len();
            self.is_finished = self.reader.read(&mut self.buffer).await? == 0;
            if self.is_finished && start > 0 {
                self.buffer.push(self.terminator);
            }
            let last = memchr::memrchr(self.terminator, &self.buffer[start..]);
            self.block_length = last.map_or(0, |index| start + index + 1);
        }
        Ok((self.block_length > 0).then(|| &self.buffer[..self.block_length]))
    }
}

/// The lines of a [`LineReader`]'s block, without their terminators.
pub fn split_lines(block: &[u8], terminator: u8) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(terminator, block)
        .map(move |end| &block[std::mem::replace(&mut start, end + 1)..end])
}
