//! The unpacked layers and images in the state directory.
//!
//! An entry appears by a rename, so it is complete if it exists. One process writes at a time.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Context, Result};
use donegate_fs::{StateDirectory, Subdirectory, remove_tree};
use donegate_host::CachedImage;

use super::layer::{self, EntryKind, MAX_IMAGE_BYTES, create_size_error};
use super::manifest::{Image, ImageSource};
use super::rootfs::RootfsTree;

/// Contains an entry's size, since measuring every image for an eviction would take minutes.
const SIZE_FILE: &str = "size";
/// How often a used entry's time is updated, by which entries are evicted.
const TOUCH_INTERVAL: Duration = Duration::from_secs(60);
const WRITE_CONTEXT: &str = "cannot write to the image cache";

pub struct ImageStore<'a> {
    state: StateDirectory<'a>,
}

impl<'a> ImageStore<'a> {
    pub fn new(state_directory: &'a Path) -> Self {
        Self { state: StateDirectory::new(state_directory) }
    }

    pub fn create_temporary_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.state.get_path(Subdirectory::Layers))
    }

    /// Unpacks the image with the manifest or index `digest`, unless it is cached.
    pub fn ensure_image(&self, digest: Digest, source: &dyn ImageSource) -> Result<()> {
        let path = self.state.get_entry_path(Subdirectory::Images, digest.to_string());
        if touch_entry(&path) {
            return Ok(());
        }
        let _lock = self.lock_for_writing().or_fault(WRITE_CONTEXT)?;
        if touch_entry(&path) {
            return Ok(());
        }
        let result = self.unpack_image(&Image::load(source, digest)?, source, &path);
        self.evict_entries(Subdirectory::Images);
        self.evict_entries(Subdirectory::Layers);
        result
    }

    fn lock_for_writing(&self) -> io::Result<File> {
        let layers = self.state.get_path(Subdirectory::Layers);
        self.state.create_directory(&self.state.get_path(Subdirectory::Images))?;
        self.state.create_directory(&layers)?;
        let lock = File::open(layers)?;
        lock.lock()?;
        Ok(lock)
    }

    fn unpack_image(&self, image: &Image, source: &dyn ImageSource, path: &Path) -> Result<()> {
        let mut tree = RootfsTree::new();
        let mut total_bytes = 0;
        for layer @ (blob, diff_id) in &image.layers {
            let context = format!("layer {}", blob.digest);
            let max_bytes = MAX_IMAGE_BYTES.checked_sub(total_bytes).filter(|it| blob.size <= *it);
            let max_bytes = max_bytes.ok_or_else(create_size_error).or_invalid(&context)?;
            let directory = self.state.get_entry_path(Subdirectory::Layers, diff_id.to_string());
            if !touch_entry(&directory) {
                tracing::info!(digest = %blob.digest, bytes = blob.size, "unpacking a layer");
                create_entry(&directory, |staged| {
                    layer::unpack_layer(source.open_blob(blob)?, layer, staged, max_bytes)?;
                    layer::read_entries(staged).map(|it| sum_sizes(&it)).or_fault(&context)
                })?;
            }
            let entries = layer::read_entries(&directory).or_fault(&context)?;
            total_bytes += sum_sizes(&entries);
            tree.apply_layer(directory, entries).or_invalid(&context)?;
        }
        create_entry(path, |staged| {
            tree.write_to(&staged.join(CachedImage::ROOTFS)).or_fault(WRITE_CONTEXT)?;
            image.settings.write_to(staged).or_fault(WRITE_CONTEXT)?;
            Ok(total_bytes)
        })
    }

    /// An image keeps its files when their layer is evicted, since they are hard links.
    fn evict_entries(&self, subdirectory: Subdirectory) {
        let entries = self.state.list_entries(subdirectory).filter_map(|entry| {
            let size = fs::read_to_string(entry.path().join(SIZE_FILE)).ok()?.parse().ok()?;
            Some((entry.path(), entry.metadata().ok()?, size))
        });
        for path in subdirectory.select_evictions(entries) {
            let staged = get_staging_path(&path);
            // A sandbox holds a shared lock on its image.
            if let Ok(lock) = File::open(&path)
                && lock.try_lock().is_ok()
                && fs::rename(&path, &staged).is_ok()
            {
                // The next entry's creation retries it.
                let _ = remove_tree(rustix::fs::CWD, &staged);
            }
        }
    }
}

fn sum_sizes(entries: &[layer::Entry]) -> u64 {
    let sizes = entries.iter().map(|entry| match entry.kind {
        EntryKind::File { size } => size,
        _ => 0,
    });
    sizes.sum()
}

/// Returns whether the entry exists.
fn touch_entry(path: &Path) -> bool {
    let Ok(modified) = path.metadata().and_then(|metadata| metadata.modified()) else {
        return false;
    };
    if modified.elapsed().is_ok_and(|age| age > TOUCH_INTERVAL) {
        // This fails in a read-only state directory, where nothing is evicted.
        let _ = File::open(path).and_then(|directory| directory.set_modified(SystemTime::now()));
    }
    true
}

fn get_staging_path(entry_path: &Path) -> PathBuf {
    entry_path.with_file_name(format!("staged{}", StateDirectory::TEMPORARY_SUFFIX))
}

/// `write` fills an empty directory, and returns the size of its content.
fn create_entry(path: &Path, write: impl FnOnce(&Path) -> Result<u64>) -> Result<()> {
    let staged = get_staging_path(path);
    // A killed process may have left it.
    remove_tree(rustix::fs::CWD, &staged).or_fault(WRITE_CONTEXT)?;
    fs::create_dir(&staged).or_fault(WRITE_CONTEXT)?;
    let publish = |size: u64| {
        fs::write(staged.join(SIZE_FILE), size.to_string())?;
        // After a power failure, the entry could otherwise have empty programs, which exit 0.
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(File::open(&staged)?)?;
        fs::rename(&staged, path)
    };
    let result = write(&staged).and_then(|size| publish(size).or_fault(WRITE_CONTEXT));
    if result.is_err() {
        let _ = remove_tree(rustix::fs::CWD, &staged);
    }
    result
}
