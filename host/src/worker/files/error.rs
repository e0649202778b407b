//! The errors of the file imports.

use donegate_abi::files::FileError;
use rustix::io::Errno;

use crate::view::ViewError;

pub type FileResult<T> = Result<T, FileError>;

pub fn to_file_error(error: ViewError) -> FileError {
    match error {
        ViewError::Os(Errno::NOENT) => FileError::Missing,
        ViewError::Os(Errno::NOTDIR) => FileError::NotADirectory,
        ViewError::Os(Errno::LOOP) => FileError::Loop,
        ViewError::Os(Errno::ACCESS) => FileError::Denied,
        ViewError::Os(_) => FileError::Unsupported,
        ViewError::Unsupported(_) => FileError::Hidden,
    }
}
