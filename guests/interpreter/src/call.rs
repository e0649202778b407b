//! One tool invocation: its streams, buffered output and error reporting.

use crate::state::ShellState;
use crate::stop::{PathError, ShellResult, StatusFuture, Unsupported, unsupported};
use crate::streams::{Reader, Sink, Source, Streams};

/// The buffer size at which a tool should flush its output.
const FLUSH_THRESHOLD_BYTES: usize = 32 << 10;

/// A tool with parsed arguments.
pub trait Tool {
    /// Returns the exit status.
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8>;
}

/// The dyn-compatible form of [`Tool`].
pub trait DynTool {
    fn run_boxed<'a>(&'a self, call: &'a mut Call) -> StatusFuture<'a>;
}

impl<T: Tool> DynTool for T {
    fn run_boxed<'a>(&'a self, call: &'a mut Call) -> StatusFuture<'a> {
        Box::pin(self.run(call))
    }
}

pub type ParseResult = Result<Box<dyn DynTool>, Unsupported>;

pub struct Call<'a, 'b> {
    pub shell: &'a mut ShellState<'b>,
    pub streams: &'a Streams,
    tool: &'a str,
    buffer: Vec<u8>,
}

impl<'a, 'b> Call<'a, 'b> {
    pub fn new(shell: &'a mut ShellState<'b>, tool: &'a str, streams: &'a Streams) -> Self {
        Self { shell, streams, tool, buffer: Vec::new() }
    }

    pub fn is_discarded(&self) -> bool {
        matches!(self.streams.out, Sink::Null)
    }

    pub fn print(&mut self, bytes: impl AsRef<[u8]>) {
        self.buffer.extend_from_slice(bytes.as_ref());
    }

    pub fn print_line(&mut self, text: &str) {
        self.print(text);
        self.print("\n");
    }

    pub async fn flush_if_full(&mut self) -> ShellResult {
        if self.buffer.len() >= FLUSH_THRESHOLD_BYTES { self.flush().await } else { Ok(()) }
    }

    /// Prints the line count of one file, as `-c` does.
    pub fn print_count(&mut self, label: Option<&str>, count: usize) {
        match label {
            Some(label) => self.print_line(&format!("{label}:{count}")),
            None => self.print_line(&count.to_string()),
        }
    }

    pub async fn flush(&mut self) -> ShellResult {
        self.streams.out.write(self.shell.system, &self.buffer).await?;
        self.buffer.clear();
        Ok(())
    }

    /// Flushes the buffer, then writes `bytes` unbuffered.
    pub async fn write(&mut self, bytes: &[u8]) -> ShellResult {
        self.flush().await?;
        self.streams.out.write(self.shell.system, bytes).await
    }

    pub fn write_error(&self, subject: &str, message: &str) -> ShellResult {
        self.shell.write_error(self.streams, &format!("{}: {subject}: {message}", self.tool))
    }

    /// Opens a file, or standard input for `-`.
    pub fn try_open(&self, operand: &str) -> ShellResult<Result<Reader<'b>, PathError>> {
        let input = &self.streams.input;
        match operand {
            "-" if !matches!(input.source, Source::Empty) && input.is_consumed.replace(true) => {
                Err(unsupported(self.tool, "reads partly consumed input"))
            }
            "-" => Reader::new(self.shell.system, input.source.clone()),
            path => self.shell.open(path),
        }
    }

    /// Like [`Call::try_open`], but writes a [`PathError`] to stderr and returns `None`.
    pub fn open(&self, operand: &str) -> ShellResult<Option<Reader<'b>>> {
        match self.try_open(operand)? {
            Ok(reader) => Ok(Some(reader)),
            Err(PathError(cause)) => {
                self.write_error(operand, cause)?;
                Ok(None)
            }
        }
    }
}
