//! Write a donegate check in Rust. Build it for `wasm32-wasip1`, and name it as a check's `module`.
//!
//! ```ignore
//! fn main() -> std::process::ExitCode {
//!     donegate_sdk::check(|findings| {
//!         for path in donegate_sdk::files("src")? {
//!             if std::fs::read(&path)?.is_empty() {
//!                 findings.in_file(&path, "is empty");
//!             }
//!         }
//!         Ok(())
//!     })
//! }
//! ```
#![cfg(target_family = "wasm")]

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, panic};

use donegate_abi::{buffer, guest, note};

pub use donegate_abi::ExecStatus as Status;

/// Runs a check. The exit status is 0 if it finds nothing, 1 if it does, and 2 on an error.
///
/// A panic ends the check as a crash, with its message, a backtrace and all that it printed.
pub fn check(body: impl FnOnce(&mut Findings) -> Result<(), Box<dyn Error>>) -> ExitCode {
    panic::set_hook(Box::new(|panic| {
        flush();
        eprintln!("the check {panic}");
    }));
    let mut findings = Findings { count: 0 };
    // WASI has no working directory, so the C library starts at `/`, where `..` cannot resolve.
    let chdir_result = env::var_os("PWD").map_or(Ok(()), env::set_current_dir);
    match chdir_result.map_err(Into::into).and_then(|()| body(&mut findings)) {
        Ok(()) => u8::from(findings.count > 0).into(),
        Err(error) => {
            eprintln!("error: {error}");
            2.into()
        }
    }
}

/// The violations that a check reports. Each appears in every report format and fails the check.
pub struct Findings {
    count: usize,
}

impl Findings {
    /// A finding at a line of a file. The first line is 1.
    pub fn at_line(&mut self, path: impl AsRef<Path>, line: usize, message: impl Display) {
        self.add(path.as_ref(), line, message);
    }

    /// A finding about a whole file.
    pub fn in_file(&mut self, path: impl AsRef<Path>, message: impl Display) {
        self.add(path.as_ref(), "", message);
    }

    /// A finding with no location.
    pub fn general(&mut self, message: impl Display) {
        self.add(Path::new(""), "", message);
    }

    fn add(&mut self, path: &Path, line: impl Display, message: impl Display) {
        self.count += 1;
        guest::note(note::FINDING, &format!("{}\0{line}\0{message}", path.display()));
    }
}

/// The regular files at and below `path`, sorted. Links below it and `.git` are left out.
pub fn files(path: impl AsRef<Path>) -> io::Result<Vec<PathBuf>> {
    let path = path.as_ref();
    let add_path_context = |path: &Path, error: io::Error| {
        io::Error::new(error.kind(), format!("{}: {error}", path.display()))
    };
    let kind = fs::metadata(path).map_err(|error| add_path_context(path, error))?.file_type();
    let (mut pending, mut files) = (vec![(path.to_owned(), kind)], Vec::new());
    while let Some((path, kind)) = pending.pop() {
        if kind.is_file() {
            files.push(path.strip_prefix(".").unwrap_or(&path).to_owned());
        } else if kind.is_dir() {
            for entry in fs::read_dir(&path).map_err(|error| add_path_context(&path, error))? {
                let entry = entry?;
                if entry.file_name() != ".git" {
                    pending.push((entry.path(), entry.file_type()?));
                }
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Runs a bash command in the sandbox, sharing the check's input and output.
///
/// Where native programs are not allowed, this ends the check as an error.
pub fn exec(command: &str) -> Status {
    flush();
    guest::exec(command.as_bytes(), false)
}

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Output {
    pub status: Status,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// As [`exec`], but the command has no input, and its output is returned instead of printed.
pub fn output(command: &str) -> Output {
    let status = guest::exec(command.as_bytes(), true);
    Output { status, stdout: guest::buffer(buffer::STDOUT), stderr: guest::buffer(buffer::STDERR) }
}

/// Flushes stdout, so that a partial line is neither lost nor reordered.
fn flush() {
    let _ = io::stdout().flush();
}
