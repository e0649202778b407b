//! Splits a stream into blocks of complete lines.

use memchr::{memchr, memrchr2};

use crate::stop::ShellResult;
use crate::streams::Reader;

#[derive(Default)]
pub struct BlockReader {
    buffer: Vec<u8>,
    /// The end offset in `buffer` of the last block returned.
    end: usize,
    is_at_eof: bool,
}

impl BlockReader {
    pub fn reset(&mut self) {
        self.buffer.clear();
        self.end = 0;
        self.is_at_eof = false;
    }

    /// Reads the next block. Appends a newline to an unterminated last line. As in grep, a NUL also
    /// terminates a line.
    pub async fn read_block(&mut self, reader: &mut Reader<'_>) -> ShellResult<Option<&mut [u8]>> {
        self.buffer.drain(..std::mem::take(&mut self.end));
        while self.end == 0 && !self.is_at_eof {
            let start = self.buffer.len();
            // Detect EOF from the file size, so that a small file is always one block.
            self.is_at_eof = reader.read(&mut self.buffer).await? == 0
                || reader.get_size() == Some(reader.offset);
            if self.is_at_eof {
                if self.buffer.last().is_some_and(|last| !matches!(last, b'\n' | 0)) {
                    self.buffer.push(b'\n');
                }
                self.end = self.buffer.len();
            } else if let Some(newline) = memrchr2(b'\n', 0, &self.buffer[start..]) {
                self.end = start + newline + 1;
            }
        }
        Ok(if self.end > 0 { Some(&mut self.buffer[..self.end]) } else { None })
    }

    /// Whether the chunk after the last block contains a NUL. Invalidates further block reads.
    pub async fn next_chunk_has_nul(&mut self, reader: &mut Reader<'_>) -> ShellResult<bool> {
        self.buffer.drain(..std::mem::take(&mut self.end));
        if !self.is_at_eof {
            reader.read(&mut self.buffer).await?;
        }
        Ok(memchr(0, &self.buffer).is_some())
    }
}
