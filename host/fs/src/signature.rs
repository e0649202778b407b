//! Detects a change to a file without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::Stat;
use sha2::{Digest, Sha256};

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// Twice the longest tick of the kernel's clock for file timestamps.
const FINE_RESOLUTION: u64 = NANOS_PER_SECOND / 50;
/// Some file systems store whole seconds, and FAT stores even seconds.
const COARSE_RESOLUTION: u64 = 2 * NANOS_PER_SECOND + FINE_RESOLUTION;

/// The `stat` fields that a write changes. Times are in nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StatSignature {
    pub inode: u64,
    pub size: u64,
    pub modified: u64,
    /// The ctime, which no user can set.
    pub changed: u64,
}

impl StatSignature {
    // The fields' types differ between platforms.
    #[allow(clippy::unnecessary_cast)]
    pub fn from_stat(stat: &Stat) -> Self {
        Self {
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            modified: to_nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: to_nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }

    pub fn from_metadata(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            modified: to_nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: to_nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether a write after `unix_nanos` must change the signature. Two writes within the
    /// timestamp resolution can have the same one.
    pub fn is_settled(&self, unix_nanos: u64) -> bool {
        let is_coarse = self.changed.is_multiple_of(NANOS_PER_SECOND);
        let resolution = if is_coarse { COARSE_RESOLUTION } else { FINE_RESOLUTION };
        self.changed.saturating_add(resolution) < unix_nanos
    }

    /// Whether the last write was certainly before [`get_file_clock_nanos`] returned `clock_nanos`,
    /// so that any write since then changes the signature.
    pub fn predates(&self, clock_nanos: u64) -> bool {
        let is_coarse = self.changed.is_multiple_of(NANOS_PER_SECOND);
        self.changed.saturating_add(if is_coarse { COARSE_RESOLUTION } else { 0 }) < clock_nanos
    }

    pub fn to_words(self) -> [u64; 4] {
        [self.inode, self.size, self.modified, self.changed]
    }

    pub fn compute_digest(&self) -> [u8; 32] {
        Sha256::digest(self.to_words().map(u64::to_le_bytes).as_flattened()).into()
    }
}

fn to_nanos(seconds: i64, nanos: i64) -> u64 {
    (seconds as u64).wrapping_mul(NANOS_PER_SECOND).wrapping_add(nanos as u64)
}

/// The current time in nanoseconds since the Unix epoch.
pub fn get_unix_nanos() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}

/// A time in nanoseconds since the Unix epoch that no later write's ctime is less than.
pub fn get_file_clock_nanos() -> u64 {
    cfg_select! {
        target_os = "linux" => {
            let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
            to_nanos(time.tv_sec, time.tv_nsec)
        }
        _ => get_unix_nanos().saturating_sub(FINE_RESOLUTION),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_stat_and_from_metadata_agree() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(3).unwrap();
        file.set_modified(UNIX_EPOCH - std::time::Duration::from_millis(1500)).unwrap();
        assert_eq!(
            StatSignature::from_stat(&rustix::fs::fstat(&file).unwrap()),
            StatSignature::from_metadata(&file.metadata().unwrap())
        );
    }

    #[test]
    fn is_settled_with_whole_second_ctime_assumes_coarse_resolution() {
        let create_signature = |changed| StatSignature { inode: 1, size: 0, modified: 0, changed };
        assert!(create_signature(NANOS_PER_SECOND + 1).is_settled(2 * NANOS_PER_SECOND));
        assert!(!create_signature(NANOS_PER_SECOND + 1).is_settled(NANOS_PER_SECOND + 2));
        assert!(!create_signature(NANOS_PER_SECOND).is_settled(3 * NANOS_PER_SECOND));
        assert!(create_signature(NANOS_PER_SECOND).is_settled(4 * NANOS_PER_SECOND));
    }
}
