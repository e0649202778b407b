//! Reads a file into memory under a size limit.

use std::fs::File;
use std::io::{self, ErrorKind, Read};

/// Reads `file` to its end, or fails with [`ErrorKind::FileTooLarge`] if it has more than `limit`
/// bytes. The caller opens the file, and so decides whether links and FIFOs are allowed.
pub fn read_bounded(file: File, limit: u64) -> io::Result<Vec<u8>> {
    // The size rejects a large file without reading it. A pipe or a growing file needs `take`.
    let size = file.metadata()?.len();
    if size <= limit {
        let mut bytes = Vec::with_capacity(size as usize + 1);
        if file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit {
            return Ok(bytes);
        }
    }
    let message = format!("larger than the limit of {} MiB", limit >> 20);
    Err(io::Error::new(ErrorKind::FileTooLarge, message))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::OwnedFd;

    use super::*;

    #[test]
    fn read_bounded_of_file_or_pipe_accepts_limit_and_rejects_one_more_byte() {
        for (limit, expected) in [(4, Ok(b"data".to_vec())), (3, Err(ErrorKind::FileTooLarge))] {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            file.write_all(b"data").unwrap();
            let (reader, mut writer) = io::pipe().unwrap();
            writer.write_all(b"data").unwrap();
            drop(writer);
            for source in [file.reopen().unwrap(), OwnedFd::from(reader).into()] {
                assert_eq!(read_bounded(source, limit).map_err(|error| error.kind()), expected);
            }
        }
    }
}
