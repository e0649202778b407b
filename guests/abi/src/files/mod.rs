//! The `donegate_files` import module, through which the shell guest reads files. It is private
//! to built-in guests. Paths are absolute, and each call returns a [`FileError`]'s code or a number
//! that is not negative.
//!
//! | Import | Does |
//! |---|---|
//! | `cwd(out, cap) -> len` | copies, if it fits, the directory in which the check starts, with no links in its path |
//! | `stat(path, len, follow, out)` | writes an encoded [`Stat`] |
//! | `check_access(path, len, access)` | returns 1 if the [`Access`] is allowed, else 0 |
//! | `list(path, len, out, cap) -> len` | copies, if they fit, a directory's entries: a [`Kind`], a name and a NUL each |
//! | `open_file(path, len) -> handle` | opens a regular file |
//! | `read_file(handle, offset, out, cap) -> len` | reads from an offset |
//! | `close_file(handle)` | frees the handle |
//! | `query_path(path, len, query, out, cap) -> len` | copies, if it fits, the result of a [`PathQuery`] |
//! | `prefilter_files(paths, len, regex, len, is_anchored, out)` | writes 0 for each file that the [`Prefilter`] excludes; the paths are separated by NUL |
//! | `find_match_start(regex, len, text, len) -> offset` | searches `text` for a [`Prefilter`]'s regex, and returns `len` if there is no match |

#[cfg(target_family = "wasm")]
pub mod guest;

pub const MODULE: &str = "donegate_files";

pub type FileResult<T> = Result<T, FileError>;

/// The error of a file import.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileError {
    Missing = -1,
    NotADirectory = -2,
    Loop = -3,
    Denied = -4,
    /// The path is outside the capability set, or exists only in the jail.
    Hidden = -5,
    /// The result that a native program would get cannot be determined.
    Unsupported = -6,
}

impl FileError {
    /// Converts an import's return `code` into a result.
    pub fn decode(code: i32) -> Result<u32, Self> {
        let errors = [Self::Missing, Self::NotADirectory, Self::Loop, Self::Denied, Self::Hidden];
        u32::try_from(code).map_err(|_| {
            let error = errors.into_iter().find(|error| *error as i32 == code);
            error.unwrap_or(Self::Unsupported)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File = 1,
    Directory = 2,
    Link = 3,
    Special = 4,
}

impl Kind {
    pub fn decode(code: u8) -> Self {
        let kind =
            [Self::File, Self::Directory, Self::Link].into_iter().find(|kind| *kind as u8 == code);
        kind.unwrap_or(Self::Special)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read = 0,
    Execute = 1,
}

/// Excludes text that has no matching line. A file with a byte order mark is never excluded.
pub struct Prefilter {
    /// In the syntax of `regex::bytes`. A match lies within one line and the newlines around it.
    pub regex: alloc::string::String,
    /// Whether `regex` may depend on where a line ends. A NUL can end one, so a file that contains
    /// one is then never excluded.
    pub is_anchored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathQuery {
    RealPath = 0,
    LinkTarget = 1,
    /// As for `list`, also where a descendant is hidden.
    Entries = 2,
    /// A JSON array: device, mode, link count, inode, size, and `mtime` and `ctime` in milliseconds.
    Stat = 3,
    /// The same, without following a link in the last component.
    LinkStat = 4,
}

impl PathQuery {
    pub fn decode(code: u32) -> Option<Self> {
        let all = [Self::RealPath, Self::LinkTarget, Self::Entries, Self::Stat, Self::LinkStat];
        all.into_iter().find(|query| *query as u32 == code)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub kind: Kind,
    pub size: u64,
    /// Seconds and nanoseconds since 1970.
    pub modified: (i64, i64),
}

impl Stat {
    pub fn encode(self) -> [[u8; 8]; 4] {
        let (seconds, nanoseconds) = self.modified;
        [self.kind as i64, self.size.cast_signed(), seconds, nanoseconds].map(i64::to_le_bytes)
    }

    pub fn decode(words: [[u8; 8]; 4]) -> Self {
        let [kind, size, seconds, nanoseconds] = words.map(i64::from_le_bytes);
        Self {
            kind: Kind::decode(kind as u8),
            size: size.cast_unsigned(),
            modified: (seconds, nanoseconds),
        }
    }
}
