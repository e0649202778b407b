//! A bundle's config: its criteria, and the list of its files.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    BundleFormatError, MAX_BYTES, MAX_FILES, MAX_PATH_BYTES, create_size_error, from_json,
};
use crate::support::digest::{Digest, HashingReader};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BundleContents {
    /// Raw JSON, which the criteria parser validates.
    pub criteria: Box<RawValue>,
    pub files: Vec<PackedFile>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackedFile {
    pub path: String,
    pub size: u64,
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executable: bool,
}

impl PackedFile {
    /// Computes the size, digest and mode of `file`, to be packed as `path`.
    pub fn measure(path: String, file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self {
            path,
            size: metadata.len(),
            digest: HashingReader::new(file).finish()?,
            executable: metadata.permissions().mode() & 0o100 != 0,
        })
    }
}

impl BundleContents {
    pub(super) fn parse(json: &[u8]) -> Result<Self, BundleFormatError> {
        let contents: Self = from_json("the config", json)?;
        contents.validate()?;
        Ok(contents)
    }

    pub(super) fn validate(&self) -> Result<(), BundleFormatError> {
        Self::check_totals(self.files.len(), self.compute_total_size())?;
        let mut paths = HashSet::new();
        for file in &self.files {
            validate_bundle_path(&file.path)?;
            if !paths.insert(file.path.as_str()) {
                return Err(BundleFormatError::Duplicate(file.path.clone()));
            }
        }
        let mut directories = self
            .files
            .iter()
            .flat_map(|file| file.path.match_indices('/').map(|(end, _)| &file.path[..end]));
        match directories.find(|directory| paths.contains(directory)) {
            Some(both) => Err(BundleFormatError::Duplicate(both.to_owned())),
            None => Ok(()),
        }
    }

    pub fn check_totals(files: usize, bytes: u64) -> Result<(), BundleFormatError> {
        if files > MAX_FILES {
            return Err(BundleFormatError::TooLarge(format!("{MAX_FILES} files")));
        }
        if bytes > MAX_BYTES {
            return Err(create_size_error());
        }
        Ok(())
    }

    pub fn compute_total_size(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| sum.saturating_add(file.size))
    }
}

/// Accepts only a normalized relative path, which cannot escape the directory it is joined to.
pub fn validate_bundle_path(path: &str) -> Result<(), BundleFormatError> {
    const MAX_NAME_BYTES: usize = 255;
    if path.len() > MAX_PATH_BYTES {
        return Err(BundleFormatError::TooLarge(format!("{MAX_PATH_BYTES} bytes for a path")));
    }
    let bad_name = |name: &str| matches!(name, "" | "." | "..") || name.len() > MAX_NAME_BYTES;
    if path.split('/').any(bad_name) || path.contains(|c: char| c.is_control() || c == '\\') {
        return Err(BundleFormatError::BadPath(path.to_owned()));
    }
    Ok(())
}
