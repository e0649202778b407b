//! The last observed run of each check, as one file in the state directory.
//!
//! A file is replaced atomically, so parallel evaluations need no lock, and a killed one leaves no
//! partial entry. It has a header, the entry, and the contents of the files that the run wrote.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use donegate_fs::{StateDirectory, Subdirectory};
use donegate_host::{Inputs, RecordedWrites, Tier};
use serde::{Deserialize, Serialize};

use crate::evaluate::budget::CheckOutput;
use crate::support::digest::Digest;

/// Hashed into each entry's name, since postcard is not self-describing.
const FORMAT_VERSION: u32 = 2;
const MAX_ENTRY_BYTES: u64 = 128 << 20;
/// The entry's length, and its digest.
const HEADER_BYTES: usize = 8 + 32;

#[derive(Serialize, Deserialize)]
pub(super) enum Entry {
    /// The check is not observed until a run takes longer than `limit`.
    Short {
        limit: Duration,
    },
    /// A compiled check took long enough to be observed.
    Long,
    Run(Box<Run>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Run {
    /// A digest of every input other than files.
    pub context: [u8; 32],
    pub ended_at: SystemTime,
    pub inputs: Inputs,
    /// The workspace-relative bytecode caches that were removed before the run.
    pub bytecode_caches: BTreeSet<PathBuf>,
    /// `None` if the run failed.
    pub pass: Option<Pass>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Pass {
    /// The masked `CheckReport` and `Warning`s, as JSON.
    pub result: String,
    pub output: CheckOutput,
    pub tier: Tier,
    pub unenforced: Vec<String>,
    /// The workspace-relative files that the run changed.
    pub changes: Vec<PathBuf>,
    /// What `ScratchWriteGuard::describe_rules` returned for `changes`.
    pub applied_rules: Vec<String>,
    /// `None` if no check followed.
    pub writes: Option<Arc<RecordedWrites>>,
}

/// An entry, with the file that it was read from.
pub(super) struct StoredEntry {
    pub entry: Entry,
    file: File,
    contents_offset: u64,
}

impl StoredEntry {
    pub fn get_run(&self) -> Option<&Run> {
        if let Entry::Run(run) = &self.entry { Some(run) } else { None }
    }

    pub fn read_contents(&self) -> io::Result<Vec<u8>> {
        let length = self.file.metadata()?.len().saturating_sub(self.contents_offset);
        let mut contents = vec![0; length.min(MAX_ENTRY_BYTES) as usize];
        self.file.read_exact_at(&mut contents, self.contents_offset)?;
        Ok(contents)
    }
}

pub(super) struct EntryFile<'a> {
    state: StateDirectory<'a>,
    path: PathBuf,
}

impl<'a> EntryFile<'a> {
    pub fn new(state_directory: &'a Path, key: &str) -> Self {
        let state = StateDirectory::new(state_directory);
        let key = format!("{FORMAT_VERSION} {key}");
        Self { state, path: state.get_entry_path(Subdirectory::Results, key) }
    }

    /// Returns `None` if the entry is missing or damaged.
    pub fn load(&self) -> Option<StoredEntry> {
        let mut file = File::open(&self.path).ok()?;
        let mut header = [0; HEADER_BYTES];
        file.read_exact(&mut header).ok()?;
        let (length, digest) = header.split_first_chunk()?;
        let length = u64::from_le_bytes(*length).min(MAX_ENTRY_BYTES);
        let mut bytes = Vec::new();
        (&mut file).take(length).read_to_end(&mut bytes).ok()?;
        let entry =
            (Digest::from_content(&bytes).0 == digest).then(|| postcard::from_bytes(&bytes));
        Some(StoredEntry {
            entry: entry?.ok()?,
            file,
            contents_offset: HEADER_BYTES as u64 + length,
        })
    }

    /// A failure to store only repeats the run, so it removes the entry and is not an error.
    pub fn store(&self, entry: &Entry, contents: &[u8]) {
        let result = self.state.write_file(&self.path, |file| {
            let bytes = postcard::to_vec(entry).map_err(io::Error::other)?;
            let length = (bytes.len() as u64).to_le_bytes();
            file.write_all(&[&length, &Digest::from_content(&bytes).0[..], &bytes].concat())?;
            file.write_all(contents)
        });
        if let Err(error) = result {
            tracing::debug!(%error, "cannot store a result");
            self.remove();
        }
        // Eviction stats every entry, which takes longer than a short check.
        if matches!(entry, Entry::Run(run) if run.pass.is_some()) || fastrand::u8(..32) == 0 {
            self.state.evict_oldest(Subdirectory::Results);
        }
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
