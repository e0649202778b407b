//! Removes directory trees that a check created.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self as raw, AtFlags, Dir, Mode, OFlags};
use rustix::io::Errno;

/// Removes a file, or a directory of any mode and depth, and follows no symlink. Deep
/// subdirectories are moved to the top, which bounds the recursion and the open descriptors.
pub fn remove_tree(parent: impl AsFd, name: &Path) -> io::Result<()> {
    const INLINE_DEPTH: u32 = 32;

    fn open_writable(parent: impl AsFd, name: &Path) -> rustix::io::Result<OwnedFd> {
        let open = || {
            raw::openat(
                &parent,
                name,
                OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            )
        };
        let directory = match open() {
            Err(Errno::ACCESS) => {
                raw::chmodat(&parent, name, Mode::RWXU, AtFlags::empty()).and_then(|()| open())?
            }
            directory => directory?,
        };
        if !Mode::from_raw_mode(raw::fstat(&directory)?.st_mode).contains(Mode::RWXU) {
            raw::fchmod(&directory, Mode::RWXU)?;
        }
        Ok(directory)
    }

    fn remove_entries(directory: &OwnedFd, top: &OwnedFd, depth: u32) -> rustix::io::Result<bool> {
        let mut moved_any = false;
        for entry in Dir::read_from(directory)?.collect::<Result<Vec<_>, _>>()? {
            let name = Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(
                entry.file_name().to_bytes(),
            ));
            if matches!(entry.file_name().to_bytes(), b"." | b"..")
                || raw::unlinkat(directory, name, AtFlags::empty()).is_ok()
            {
                continue;
            }
            let child = open_writable(directory, name)?;
            if depth < INLINE_DEPTH {
                moved_any |= remove_entries(&child, top, depth + 1)?;
                raw::unlinkat(directory, name, AtFlags::REMOVEDIR)?;
            } else {
                raw::renameat(directory, name, top, format!(".deep-{}", entry.ino()))?;
                moved_any = true;
            }
        }
        Ok(moved_any)
    }

    if let Ok(()) | Err(Errno::NOENT) = raw::unlinkat(&parent, name, AtFlags::empty()) {
        return Ok(());
    }
    let top = open_writable(&parent, name)?;
    while remove_entries(&top, &top, 0)? {}
    Ok(raw::unlinkat(&parent, name, AtFlags::REMOVEDIR)?)
}
