//! The cache of unpacked bundles, keyed by digest. Each entry is verified on every use.
//!
//! ```text
//! bundles/v1/HEX/{manifest.json, config.json, signatures, files/}
//! bundles/v1/names/HEX      the digest that a reference (hashed) last resolved to
//! ```

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_fs::{StateDirectory, Subdirectory};

use super::format::{
    BundleFormatError, BundleHeader, MAX_DOCUMENT_BYTES, PackedBundle, PackedFile, Signatures,
};
use super::reference::RegistryReference;
use crate::support::digest::Digest;
use crate::support::document::read_at_most;

pub struct BundleCache {
    state: PathBuf,
    root: PathBuf,
}

/// An unpacked bundle whose files match their digests.
pub struct UnpackedBundle {
    pub header: BundleHeader,
    pub signatures: Signatures,
    /// The value of `$DONEGATE_BUNDLE` in its checks.
    pub directory: PathBuf,
}

impl BundleCache {
    pub fn new(state: &Path) -> Self {
        Self {
            state: state.to_owned(),
            root: StateDirectory::new(state).get_path(Subdirectory::Bundles),
        }
    }

    fn get_state_directory(&self) -> StateDirectory<'_> {
        StateDirectory::new(&self.state)
    }

    /// The bundle with this digest, unless it is absent or has been changed in any way.
    pub fn get(&self, digest: Digest) -> Option<UnpackedBundle> {
        let entry = self.root.join(digest.to_hex());
        let read = |name| read_at_most(&entry.join(name), MAX_DOCUMENT_BYTES).ok();
        let header = BundleHeader::parse(read("manifest.json")?, read("config.json")?).ok()?;
        let directory = entry.join("files");
        if header.digest != digest || !contains_exactly(&directory, &header.contents.files).ok()? {
            return None;
        }
        // Eviction takes the least recently used bundles first.
        let _ = File::open(&entry).and_then(|directory| directory.set_modified(SystemTime::now()));
        let signatures = read("signatures").unwrap_or_default();
        let signatures =
            Signatures::parse(str::from_utf8(&signatures).ok()?, &header.manifest_json);
        Some(UnpackedBundle { signatures: signatures.ok()?, header, directory })
    }

    /// Verifies `bundle`, and unpacks it unless an intact copy is cached.
    pub fn add(&self, bundle: &PackedBundle) -> Result<UnpackedBundle, BundleFormatError> {
        let header = &bundle.header;
        let entry = self.root.join(header.digest.to_hex());
        let directory = entry.join("files");
        let same =
            |name, json: &[u8]| fs::read(entry.join(name)).is_ok_and(|cached| cached == json);
        let is_intact = || {
            same("manifest.json", &header.manifest_json)
                && same("config.json", &header.config_json)
                && contains_exactly(&directory, &header.contents.files).unwrap_or(false)
        };
        if is_intact() {
            bundle.unpack(None)?;
        } else {
            self.get_state_directory().create_directory(&self.root)?;
            let staging = tempfile::Builder::new()
                .suffix(StateDirectory::TEMPORARY_SUFFIX)
                .tempdir_in(&self.root)?;
            let new_entry = staging.path().join("fresh");
            let state = self.get_state_directory();
            state.create_directory(&new_entry.join("files"))?;
            bundle.unpack(Some(&new_entry.join("files")))?;
            state.open_file(&new_entry.join("manifest.json"))?.write_all(&header.manifest_json)?;
            state.open_file(&new_entry.join("config.json"))?.write_all(&header.config_json)?;

            // Another process may have installed its own copy concurrently, and be using it.
            let lock = File::open(&self.root)?;
            lock.lock()?;
            if !is_intact() {
                if entry.symlink_metadata().is_ok() {
                    fs::rename(&entry, staging.path().join("damaged"))?;
                }
                fs::rename(new_entry, &entry)?;
            }
            // With a ledger, `Goals` evicts instead, since it knows which bundles goals need.
            if !state.get_ledger_path().exists() {
                state.evict_oldest(Subdirectory::Bundles);
            }
        }
        Ok(UnpackedBundle {
            header: header.clone(),
            signatures: bundle.signatures.clone(),
            directory,
        })
    }

    /// Creates an anonymous file on the cache's file system.
    pub fn create_temporary_file(&self) -> io::Result<File> {
        self.get_state_directory().create_directory(&self.root)?;
        tempfile::tempfile_in(&self.root)
    }

    /// Records that `reference` resolves to `bundle`, and stores the bundle's signatures.
    pub fn record_reference(
        &self,
        reference: &RegistryReference,
        bundle: &UnpackedBundle,
    ) -> io::Result<()> {
        let digest = bundle.header.digest;
        let signatures = self.root.join(digest.to_hex()).join("signatures");
        let state = self.get_state_directory();
        state.evict_oldest(Subdirectory::BundleNames);
        state.write_file(&signatures, |file| {
            file.write_all(bundle.signatures.to_text().as_bytes())
        })?;
        for name in [reference, &reference.with_digest(Some(digest))] {
            state.write_file(&self.get_name_path(name), |file| write!(file, "{digest}"))?;
        }
        Ok(())
    }

    /// The digest that `reference` last resolved to.
    pub fn find_recorded_digest(&self, reference: &RegistryReference) -> Option<Digest> {
        fs::read_to_string(self.get_name_path(reference)).ok()?.parse().ok()
    }

    /// The tag is ignored if `reference` has a digest, as in a registry request.
    fn get_name_path(&self, reference: &RegistryReference) -> PathBuf {
        let tag = reference.digest.is_none().then(|| reference.tag_or_latest());
        let name = reference.with_tag(tag).to_string();
        self.get_state_directory().get_entry_path(Subdirectory::BundleNames, name)
    }
}

/// Whether `root` has these files and no others: one more could change what a script does.
fn contains_exactly(root: &Path, files: &[PackedFile]) -> io::Result<bool> {
    let mut expected: HashMap<PathBuf, _> =
        files.iter().map(|file| (root.join(&file.path), file)).collect();
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let kind = entry.file_type()?;
            let path = entry.path();
            if kind.is_dir() {
                directories.push(path);
                continue;
            }
            let Some(file) = expected.remove(&path).filter(|_| kind.is_file()) else {
                return Ok(false);
            };
            if PackedFile::measure(file.path.clone(), File::open(path)?)? != *file {
                return Ok(false);
            }
        }
    }
    Ok(expected.is_empty())
}
