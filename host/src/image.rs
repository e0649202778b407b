//! An unpacked image in the state directory.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use donegate_fs::{StateDirectory, Subdirectory};
use serde::{Deserialize, Serialize};

use crate::capabilities::MountTarget;

const SETTINGS_FILE: &str = "settings";

/// The parts of an image's configuration that apply to checks.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ImageSettings {
    pub env: Vec<(String, String)>,
    pub working_directory: Option<MountTarget>,
}

/// Holds a shared lock on the image's directory, which prevents its eviction.
pub struct CachedImage {
    pub rootfs: PathBuf,
    pub settings: ImageSettings,
    _lock: File,
}

impl ImageSettings {
    pub fn write_to(&self, image_directory: &Path) -> io::Result<()> {
        let bytes = postcard::to_vec(self).map_err(io::Error::other)?;
        fs::write(image_directory.join(SETTINGS_FILE), bytes)
    }
}

impl CachedImage {
    /// The subdirectory of an image's directory that contains its files.
    pub const ROOTFS: &'static str = "rootfs";

    pub fn open(state_directory: &Path, digest: &str) -> io::Result<Self> {
        let directory =
            StateDirectory::new(state_directory).get_entry_path(Subdirectory::Images, digest);
        let lock = File::open(&directory)?;
        lock.lock_shared()?;
        let bytes = fs::read(directory.join(SETTINGS_FILE))?;
        Ok(Self {
            rootfs: std::path::absolute(directory.join(Self::ROOTFS))?,
            settings: postcard::from_bytes(&bytes).map_err(io::Error::other)?,
            _lock: lock,
        })
    }
}
