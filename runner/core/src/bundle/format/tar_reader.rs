//! Tar, written the same way on every machine and read strictly.
//!
//! The `tar` crate's own reader is made to be lenient: it takes a missing end marker for the end,
//! and buffers extension records of any size. This one accounts for every byte.

use std::io::{self, BufReader, Read, Seek, Write};

use tar::{EntryType, Header};

use super::contents::validate_bundle_path;
use super::{BundleFormatError, MAX_PATH_BYTES};

const BLOCK: u64 = 512;
/// Writers pad an archive to a whole record, which is 10 KiB by default.
const MAX_TRAILER: u64 = 1 << 20;

/// Appends a regular file with no owner and no time.
pub fn append(
    archive: &mut tar::Builder<impl Write>,
    path: &str,
    size: u64,
    executable: bool,
    body: impl Read,
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Regular);
    header.set_size(size);
    header.set_mode(if executable { 0o755 } else { 0o644 });
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    archive.append_data(&mut header, path, body.take(size))
}

pub struct Member {
    pub path: String,
    pub size: u64,
}

/// Reading from it yields the body of the member that [`StrictTarReader::next_file`] last returned.
pub struct StrictTarReader<R> {
    source: R,
    remaining_bytes: u64,
    padding: u64,
}

impl<R: Read> StrictTarReader<R> {
    pub fn new(source: R) -> Self {
        Self { source, remaining_bytes: 0, padding: 0 }
    }

    /// The next regular file, or `None` at the end marker. The previous body must be fully
    /// consumed.
    pub fn next_file(&mut self) -> Result<Option<Member>, BundleFormatError> {
        let mut long_name = None;
        while let Some(header) = self.next_header()? {
            let kind = header.entry_type();
            if kind.is_gnu_longname() && long_name.is_none() {
                long_name = Some(self.read_long_name()?);
                continue;
            }
            let name = long_name.take().unwrap_or_else(|| header.path_bytes().into_owned());
            let name = String::from_utf8(name).map_err(|error| {
                BundleFormatError::BadPath(String::from_utf8_lossy(error.as_bytes()).into())
            })?;
            let path = name.strip_prefix("./").unwrap_or(&name);
            if kind.is_dir() && self.remaining_bytes == 0 {
                if !path.is_empty() {
                    validate_bundle_path(path.trim_end_matches('/'))?;
                }
                continue;
            }
            if !kind.is_file() {
                return Err(BundleFormatError::NotRegular(name));
            }
            validate_bundle_path(path)?;
            return Ok(Some(Member { path: path.to_owned(), size: self.remaining_bytes }));
        }
        Ok(None)
    }

    fn next_header(&mut self) -> Result<Option<Header>, BundleFormatError> {
        let mut padding = [0; BLOCK as usize];
        self.source.read_exact(&mut padding[..self.padding as usize])?;
        expect_zeros(&padding)?;

        let mut header = Header::new_old();
        self.source.read_exact(header.as_mut_bytes())?;
        if expect_zeros(header.as_bytes()).is_ok() {
            return self.read_trailer().map(|()| None);
        }
        let mut expected = header.clone();
        expected.set_cksum();
        let size = header.entry_size().ok();
        let is_intact = header.cksum().ok() == expected.cksum().ok();
        self.remaining_bytes = size.filter(|_| is_intact).ok_or_else(|| {
            BundleFormatError::Damaged("a tar header does not match its checksum".into())
        })?;
        self.padding = (BLOCK - self.remaining_bytes % BLOCK) % BLOCK;
        Ok(Some(header))
    }

    fn read_long_name(&mut self) -> Result<Vec<u8>, BundleFormatError> {
        if self.remaining_bytes > MAX_PATH_BYTES as u64 + 1 {
            return Err(BundleFormatError::TooLarge(format!("{MAX_PATH_BYTES} bytes for a path")));
        }
        let mut name = Vec::new();
        self.read_to_end(&mut name)?;
        name.pop_if(|byte| *byte == 0);
        Ok(name)
    }

    /// The end marker is two blocks of zeros, of which one has been read.
    fn read_trailer(&mut self) -> Result<(), BundleFormatError> {
        let mut rest = Vec::with_capacity(2 * BLOCK as usize);
        let length = (&mut self.source).take(MAX_TRAILER + 1).read_to_end(&mut rest)? as u64;
        expect_zeros(&rest)?;
        match length {
            ..BLOCK => Err(BundleFormatError::Truncated),
            BLOCK..=MAX_TRAILER => Ok(()),
            _ => Err(BundleFormatError::Damaged("there is data after its end".into())),
        }
    }
}

impl<R: Read + Seek> StrictTarReader<BufReader<R>> {
    /// Skips the current body, and returns its offset.
    pub fn skip_body(&mut self) -> Result<u64, BundleFormatError> {
        let offset = self.source.stream_position()?;
        let length = i64::try_from(std::mem::take(&mut self.remaining_bytes));
        self.source.seek_relative(length.map_err(|_| BundleFormatError::Truncated)?)?;
        Ok(offset)
    }
}

impl<R: Read> Read for StrictTarReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&mut self.source).take(self.remaining_bytes).read(buffer)?;
        if count == 0 && self.remaining_bytes > 0 && !buffer.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.remaining_bytes -= count as u64;
        Ok(count)
    }
}

fn expect_zeros(bytes: &[u8]) -> Result<(), BundleFormatError> {
    match bytes.iter().fold(0, |all, byte| all | byte) {
        0 => Ok(()),
        _ => Err(BundleFormatError::Damaged("there is data between or after its entries".into())),
    }
}
