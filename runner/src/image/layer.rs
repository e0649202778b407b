//! Unpacks one layer into a list of entries and numbered files. No name from the archive reaches
//! the file system here.

use std::cell::Cell;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use donegate_core::support::digest::{Digest, HashingReader};
use donegate_core::support::error::{Context, Result};
use serde::{Deserialize, Serialize};
use tar::EntryType;

use super::manifest::{Descriptor, verify_digest};
use super::zstd::ZstdReader;

/// The limit on an image's unpacked size.
pub const MAX_IMAGE_BYTES: u64 = 64 << 30;
/// Bounds the memory for an image's entries. Each counts as its names and `ENTRY_OVERHEAD_BYTES`.
pub const MAX_NAME_BYTES: usize = 512 << 20;
pub const ENTRY_OVERHEAD_BYTES: usize = 128;
/// The `tar` crate reads extended headers into memory, whatever their size.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const ENTRIES_FILE: &str = "entries";

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub path: OsString,
    pub kind: EntryKind,
}

#[derive(Serialize, Deserialize)]
pub enum EntryKind {
    Directory(Attributes),
    /// Its content is the file that is named after the entry's index.
    File {
        size: u64,
    },
    Symlink(OsString, Attributes),
    HardLink(OsString),
    /// A device or a FIFO, which is omitted.
    Special,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Attributes {
    pub mode: u32,
    pub owner: (u32, u32),
    pub mtime_seconds: u32,
}

impl Attributes {
    /// Of a directory that only its descendants' paths name.
    pub const IMPLICIT: Self = Self { mode: 0o755, owner: (0, 0), mtime_seconds: 0 };

    fn from_header(header: &tar::Header) -> io::Result<Self> {
        // Some writers leave these fields blank.
        let to_u32 = |field: io::Result<u64>| field.ok().and_then(|it| it.try_into().ok());
        Ok(Self {
            mode: header.mode()? & 0o7777,
            owner: (to_u32(header.uid()).unwrap_or(0), to_u32(header.gid()).unwrap_or(0)),
            mtime_seconds: to_u32(header.mtime()).unwrap_or(0),
        })
    }

    pub fn apply_to(self, file: &File) -> io::Result<()> {
        // This succeeds only for root, and only for the ids that its user namespace maps.
        let _ = std::os::unix::fs::fchown(file, Some(self.owner.0), Some(self.owner.1));
        // Python compares a source file's mtime with the one in its bytecode.
        file.set_modified(UNIX_EPOCH + Duration::from_secs(self.mtime_seconds.into()))?;
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}

pub fn create_size_error() -> io::Error {
    io::Error::other(format!("the image exceeds the limit of {} GiB", MAX_IMAGE_BYTES >> 30))
}

pub fn create_count_error() -> io::Error {
    let limit = MAX_NAME_BYTES >> 20;
    io::Error::other(format!("the image's list of files exceeds the limit of {limit} MiB"))
}

pub fn read_entries(directory: &Path) -> io::Result<Vec<Entry>> {
    postcard::from_bytes(&fs::read(directory.join(ENTRIES_FILE))?).map_err(io::Error::other)
}

/// Unpacks `blob` into the empty `directory`, and verifies it before and after decompression.
pub fn unpack_layer(
    blob: impl Read,
    (descriptor, diff_id): &(Descriptor, Digest),
    directory: &Path,
    max_bytes: u64,
) -> Result<()> {
    let context = format!("layer {}", descriptor.digest);
    let mut blob = HashingReader::new(blob.take(descriptor.size));
    let result = decompress(&mut blob).and_then(|tar| {
        let mut tar = HashingReader::new(tar.take(2 * MAX_IMAGE_BYTES));
        let entries = unpack_entries(&mut tar, directory, max_bytes)?;
        let bytes = postcard::to_vec(&entries).map_err(io::Error::other)?;
        fs::write(directory.join(ENTRIES_FILE), bytes)?;
        tar.finish()
    });
    // First, since damage also causes errors in the decompressor.
    verify_digest(descriptor.digest, blob.finish().or_invalid(&context)?)?;
    verify_digest(*diff_id, result.or_invalid(&context)?)
}

/// Selects by content, since tools mislabel media types and both digests are verified.
fn decompress<'a>(blob: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut blob = BufReader::with_capacity(128 << 10, blob);
    Ok(match blob.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(blob)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(ZstdReader::new(blob))
        }
        _ => Box::new(blob),
    })
}

/// Reads a tar stream, with special rules for the bytes between two files' contents.
struct TarReader<'a, R> {
    inner: R,
    /// How many more such bytes may follow. `None` within a file's content.
    remaining_header_bytes: &'a Cell<Option<u64>>,
}

impl<R: Read> Read for TarReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = self.inner.read(buffer)?;
        let Some(remaining) = self.remaining_header_bytes.get() else { return Ok(count) };
        // `umoci insert` omits the last file's padding, and container runtimes accept that.
        if count == 0 {
            buffer.fill(0);
            count = buffer.len();
        }
        let remaining = remaining.checked_sub(count as u64).ok_or_else(|| {
            io::Error::other(format!(
                "a header exceeds the limit of {} MiB",
                MAX_HEADER_BYTES >> 20
            ))
        })?;
        self.remaining_header_bytes.set(Some(remaining));
        Ok(count)
    }
}

fn unpack_entries(tar: impl Read, directory: &Path, mut max_bytes: u64) -> io::Result<Vec<Entry>> {
    let remaining_header_bytes = &Cell::new(Some(MAX_HEADER_BYTES));
    let mut archive = tar::Archive::new(TarReader { inner: tar, remaining_header_bytes });
    let mut entries = Vec::new();
    let mut name_bytes = 0;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = OsString::from_vec(entry.path_bytes().into_owned());
        let target = OsString::from_vec(entry.link_name_bytes().unwrap_or_default().into_owned());
        name_bytes += ENTRY_OVERHEAD_BYTES + path.len() + target.len();
        if name_bytes > MAX_NAME_BYTES {
            return Err(create_count_error());
        }
        if path.len().max(target.len()) >= libc::PATH_MAX as usize {
            return Err(io::Error::other(format!("a path has {} bytes or more", libc::PATH_MAX)));
        }
        let entry_type = entry.header().entry_type();
        if entry_type == EntryType::XGlobalHeader {
            continue;
        }
        let attributes = Attributes::from_header(entry.header())?;
        let kind = match entry_type {
            EntryType::Directory => EntryKind::Directory(attributes),
            // The V7 format has no type for directories.
            EntryType::Regular if path.as_encoded_bytes().ends_with(b"/") => {
                EntryKind::Directory(attributes)
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let size = entry.size();
                max_bytes = max_bytes.checked_sub(size).ok_or_else(create_size_error)?;
                remaining_header_bytes.set(None);
                let mut file = File::create_new(directory.join(entries.len().to_string()))?;
                if io::copy(&mut entry, &mut file)? != size {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                // The host must not get an image's set-user-ID programs.
                Attributes { mode: attributes.mode & 0o1777, ..attributes }.apply_to(&file)?;
                EntryKind::File { size }
            }
            EntryType::Symlink => EntryKind::Symlink(target, attributes),
            EntryType::Link => EntryKind::HardLink(target),
            _ => EntryKind::Special,
        };
        entries.push(Entry { path, kind });
        remaining_header_bytes.set(Some(MAX_HEADER_BYTES));
    }
    Ok(entries)
}
