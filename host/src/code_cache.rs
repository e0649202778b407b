//! The on-disk cache of modules' native code. Only the supervisor writes it.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use donegate_fs::{StateDirectory, Subdirectory};

use crate::compiler::{self, CompileError};
use crate::deadline::{Deadline, POLL_INTERVAL};
use crate::helper::Launcher;
use crate::job::{Program, Termination};
use crate::sys::code::NativeCode;

/// The code that could not be written to the state directory, by the module's digest.
static ANONYMOUS_ENTRIES: Mutex<BTreeMap<String, File>> = Mutex::new(BTreeMap::new());

/// Compiles `program` and stores its code. If another thread or process is doing so, waits for
/// that code instead. `is_stale` means that wasmtime has rejected the existing entry.
pub fn build_entry(
    state_directory: &Path,
    program: &Program,
    is_stale: bool,
    launcher: &Launcher,
    deadline: &Deadline,
) -> Result<NativeCode, CompileError> {
    let read_inode = || Some(get_entry_path(state_directory, program).metadata().ok()?.ino());
    let stale_inode = is_stale.then(read_inode);
    let _lock = EntryLock::acquire(state_directory, program, deadline)?;
    if stale_inode != Some(read_inode())
        && let Some(code) = open_entry(state_directory, program)
    {
        return Ok(code);
    }
    tracing::info!(sha256 = program.sha256(), "code cache miss; compiling");
    let code = compiler::compile_program(program, launcher, deadline)?;
    Ok(store_entry(state_directory, program, &code)?)
}

/// Held while one module is compiled.
struct EntryLock {
    path: PathBuf,
    _file: File,
}

impl EntryLock {
    /// Returns `None` if `state_directory` is read-only or has no locks.
    fn acquire(
        state_directory: &Path,
        program: &Program,
        deadline: &Deadline,
    ) -> Result<Option<Self>, Termination> {
        let path = get_entry_path(state_directory, program)
            .with_extension(format!("lock{}", StateDirectory::TEMPORARY_SUFFIX));
        let Ok(file) = StateDirectory::new(state_directory).open_file(&path) else {
            return Ok(None);
        };
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self { path, _file: file })),
                Err(TryLockError::Error(_)) => return Ok(None),
                Err(TryLockError::WouldBlock) => deadline.ensure_not_expired()?,
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

impl Drop for EntryLock {
    fn drop(&mut self) {
        // Waiters keep the removed file open, and later callers find the entry.
        let _ = fs::remove_file(&self.path);
    }
}

fn get_entry_path(state_directory: &Path, program: &Program) -> PathBuf {
    // Wasmtime rejects code from another version, configuration or processor, which is then rebuilt.
    let name = format!("{}-{}.cwasm", program.sha256(), env!("CARGO_PKG_VERSION"));
    StateDirectory::new(state_directory).get_path(Subdirectory::Code).join(name)
}

/// An entry's modification time is derived from its `length`. Any write changes that time, so
/// corruption is detected without reading the file.
fn compute_expected_mtime(length: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000 + length % 500_000_000)
}

pub fn open_entry(state_directory: &Path, program: &Program) -> Option<NativeCode> {
    let anonymous_entries = ANONYMOUS_ENTRIES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(file) = anonymous_entries.get(program.sha256()) {
        return Some(NativeCode::from_fd(file.try_clone().ok()?.into()));
    }
    drop(anonymous_entries);
    let file = File::open(get_entry_path(state_directory, program)).ok()?;
    let metadata = file.metadata().ok()?;
    let has_trusted_owner = [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid());
    let is_intact = metadata.modified().ok()? == compute_expected_mtime(metadata.len());
    if !(has_trusted_owner && is_intact) {
        tracing::warn!(
            guest = program.name,
            has_trusted_owner,
            is_intact,
            "ignoring a cache entry"
        );
        return None;
    }
    Some(NativeCode::from_fd(file.into()))
}

/// Falls back to an anonymous file if `state_directory` is full or read-only.
fn store_entry(state_directory: &Path, program: &Program, code: &[u8]) -> io::Result<NativeCode> {
    let file = write_entry(state_directory, program, code).or_else(|error| {
        tracing::warn!(guest = program.name, %error, "cannot write the code cache");
        let file = write_anonymous_file(code)?;
        let mut entries = ANONYMOUS_ENTRIES.lock().unwrap_or_else(PoisonError::into_inner);
        entries.insert(program.sha256().into(), file.try_clone()?);
        io::Result::Ok(file)
    })?;
    Ok(NativeCode::from_fd(file.into()))
}

fn write_entry(state_directory: &Path, program: &Program, code: &[u8]) -> io::Result<File> {
    let path = get_entry_path(state_directory, program);
    let state_directory = StateDirectory::new(state_directory);
    state_directory.evict_oldest(Subdirectory::Code);
    state_directory.write_file(&path, |file| {
        file.write_all(code)?;
        file.set_modified(compute_expected_mtime(code.len() as u64))?;
        file.sync_all()
    })?;
    File::open(path)
}

fn write_anonymous_file(code: &[u8]) -> io::Result<File> {
    let mut file = cfg_select! {
        target_os = "linux" => File::from(rustix::fs::memfd_create("code", rustix::fs::MemfdFlags::CLOEXEC)?),
        _ => tempfile::tempfile()?,
    };
    file.write_all(code)?;
    Ok(file)
}
