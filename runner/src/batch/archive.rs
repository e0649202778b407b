//! A workspace that arrives as a tar archive.

use std::cell::Cell;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use donegate_core::support::error::{Context, Error, Result};
use flate2::bufread::MultiGzDecoder;
use tar::{Archive, Entry, EntryType};
use tempfile::TempDir;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The minimum disk usage of a file or directory, in bytes.
const BLOCK_BYTES: u64 = 4096;
/// The maximum size of one entry's headers: long names, PAX records and the sparse map.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// Linux's `PATH_MAX`.
const MAX_PATH_BYTES: usize = 4096;

/// The extracted contents of an archive, in a private directory that is removed on drop.
pub(super) struct ExtractedArchive(TempDir);

impl ExtractedArchive {
    /// Unpacks a tar file, plain or gzipped, of at most `limit` bytes.
    pub fn new(archive: &Path, limit: u64) -> Result<Self> {
        let private = Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new()
            .prefix("donegate-")
            .permissions(private)
            .tempdir()
            .or_fault("cannot create a temporary directory")?;
        unpack(archive, directory.path(), limit).map_err(|error| {
            let kind = error.kind();
            let message =
                format!("cannot unpack {}: {}", archive.display(), format_error_chain(error));
            // The rollout chooses its files' sizes and names, but does not write the archive.
            match kind {
                ErrorKind::FileTooLarge | ErrorKind::InvalidFilename => Error::refused(message),
                _ => Error::invalid(message),
            }
        })?;
        Ok(Self(directory))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

fn unpack(archive: &Path, directory: &Path, limit: u64) -> io::Result<()> {
    let mut file = BufReader::new(File::open(archive)?);
    let reader: Box<dyn Read> = match file.fill_buf()? {
        [] => return Err(io::Error::other("it is empty")),
        start if start.starts_with(&GZIP_MAGIC) => Box::new(MultiGzDecoder::new(file)),
        _ => Box::new(file),
    };
    let read_budget = Cell::new(MAX_HEADER_BYTES);
    let mut remaining_bytes = limit;
    for entry in Archive::new(BudgetedReader { reader, budget: &read_budget }).entries()? {
        let mut entry = entry?;
        validate_headers(&mut entry)?;
        let header_bytes = MAX_HEADER_BYTES - read_budget.replace(u64::MAX);
        let path: PathBuf =
            entry.path()?.components().filter(|part| *part != Component::RootDir).collect();
        let new_parent_count =
            path.ancestors().skip(1).take_while(|parent| !directory.join(parent).exists()).count();
        // Headers count too, so that `limit` also bounds the time spent on decompression.
        remaining_bytes = remaining_bytes
            .checked_sub(entry.size().max(header_bytes).max(BLOCK_BYTES))
            .and_then(|bytes| bytes.checked_sub(new_parent_count as u64 * BLOCK_BYTES))
            .ok_or_else(|| {
                io::Error::new(
                    ErrorKind::FileTooLarge,
                    format!("it expands past the disk limit of {limit} bytes"),
                )
            })?;
        let kind = entry.header().entry_type();
        let is_special = matches!(kind, EntryType::Fifo | EntryType::Char | EntryType::Block);
        // `unpack_in` writes nothing outside, through `..` or through a link.
        if !is_special && !entry.unpack_in(directory)? {
            return Err(io::Error::other(format!(
                "the entry {} escapes the extraction directory",
                path.display()
            )));
        }
        read_budget.set(MAX_HEADER_BYTES);
        // Without owner permissions, a directory could be neither populated nor removed.
        let extracted_path = directory.join(&path);
        if !is_special
            && let Ok(metadata) = extracted_path.symlink_metadata()
            && metadata.is_dir()
        {
            fs::set_permissions(
                extracted_path,
                Permissions::from_mode(metadata.permissions().mode() | 0o700),
            )?;
        }
    }
    Ok(())
}

fn validate_headers(entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
    let link_length = entry.link_name_bytes().map_or(0, |target| target.len());
    if entry.path_bytes().len().max(link_length) > MAX_PATH_BYTES {
        return Err(io::Error::new(
            ErrorKind::InvalidFilename,
            format!(
                "an entry's path or link target is longer than the limit of {MAX_PATH_BYTES} bytes"
            ),
        ));
    }
    // The tar crate would unpack the sparse map as the file's content.
    let mut records = entry.pax_extensions()?.into_iter().flatten().flatten();
    if records.any(|record| record.key_bytes().starts_with(b"GNU.sparse.")) {
        return Err(io::Error::other(
            "PAX sparse files are not supported; create it with --format=gnu or without --sparse",
        ));
    }
    Ok(())
}

/// Fails once `budget` bytes are read. The tar crate buffers extension headers of any size.
struct BudgetedReader<'a, R> {
    reader: R,
    budget: &'a Cell<u64>,
}

impl<R: Read> Read for BudgetedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.reader.read(buffer)?;
        let budget = self.budget.get().checked_sub(byte_count as u64).ok_or_else(|| {
            io::Error::new(
                ErrorKind::FileTooLarge,
                format!(
                    "an entry's headers are larger than the limit of {} MiB",
                    MAX_HEADER_BYTES >> 20
                ),
            )
        })?;
        self.budget.set(budget);
        Ok(byte_count)
    }
}

/// Formats `error` with its sources, where the tar crate stores the cause.
fn format_error_chain(error: io::Error) -> String {
    let chain =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
