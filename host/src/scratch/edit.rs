//! The supervisor's writes to the scratch layer. They are relative to its root's descriptor, so no
//! symlink in the workspace can redirect them.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use crate::spec::Inject;

/// Removes a file or directory, if it exists.
pub fn remove(layer: &Dir, path: &Path) -> io::Result<()> {
    let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
    match layer.open_dir(Path::new(".").join(path.parent().unwrap_or(path))) {
        Ok(parent) => donegate_fs::remove_tree(parent, name.as_ref()),
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(())
        }
        Err(error) => Err(error),
    }
}

pub fn inject(layer: &Dir, inject: &Inject) -> io::Result<()> {
    remove(layer, &inject.path)?;
    for file in &inject.files {
        layer.create_dir_all(file.path.parent().unwrap_or(Path::new("")))?;
        if file.is_symlink {
            layer.symlink_contents(OsStr::from_bytes(&file.bytes), &file.path)?;
            continue;
        }
        let mode = if file.executable { 0o755 } else { 0o644 };
        layer
            .open_with(&file.path, OpenOptions::new().write(true).create_new(true).mode(mode))?
            .write_all(&file.bytes)?;
    }
    Ok(())
}

/// Sets a file's mtime.
pub fn touch(layer: &Dir, path: &Path, time: SystemTime) -> io::Result<()> {
    let file =
        layer.open_with(path, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK))?;
    file.into_std().set_modified(time)
}
