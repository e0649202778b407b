//! The digest of one file, and when it may be reused.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;

use donegate_fs::StatSignature;
use rustix::fs::{FileType, Mode, OFlags, Stat, fstat, openat, readlinkat};
use sha2::{Digest, Sha256};

use crate::entry::EntryKind;

/// Larger files are not hashed: a huge sparse file would stall every command.
const MAX_DIGESTED_BYTES: u64 = 4 << 30;

/// The kind and digest of `name` in `directory`, of which `stat` was just taken.
pub(super) fn hash_entry(
    directory: BorrowedFd,
    name: &[u8],
    stat: &Stat,
) -> io::Result<(EntryKind, [u8; 32])> {
    let signature = StatSignature::from_stat(stat);
    let opaque = || Ok((EntryKind::Opaque, signature.compute_digest()));
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::Symlink => {
            let target = readlinkat(directory, name, Vec::new())?;
            Ok((EntryKind::Symlink, Sha256::digest(target.as_bytes()).into()))
        }
        FileType::RegularFile if signature.size <= MAX_DIGESTED_BYTES => {
            let file = match open_regular(directory, name) {
                Ok(Some(file)) => file,
                Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
                _ => return opaque(),
            };
            let executable = Mode::from_raw_mode(stat.st_mode).contains(Mode::XUSR);
            let kind = if executable { EntryKind::Executable } else { EntryKind::File };
            Ok((kind, hash_file(file, signature.size)?))
        }
        _ => opaque(),
    }
}

/// Opens `name` if it is a regular file, without following a symlink.
pub(super) fn open_regular(directory: BorrowedFd, name: &[u8]) -> io::Result<Option<File>> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = match openat(directory, name, flags, Mode::empty()) {
        Err(rustix::io::Errno::LOOP | rustix::io::Errno::NXIO) => return Ok(None),
        file => file?,
    };
    Ok(FileType::from_raw_mode(fstat(&file)?.st_mode).is_file().then(|| file.into()))
}

/// Reads at most `size` bytes, so that a growing file cannot block the scan.
fn hash_file(file: File, size: u64) -> io::Result<[u8; 32]> {
    let mut hash = Sha256::new();
    let mut buffer = vec![0; size.min(1 << 17) as usize];
    let mut file = file.take(size);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hash.finalize().into()),
            read => hash.update(&buffer[..read]),
        }
    }
}
