use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use super::*;
use crate::layout::Access;

/// A directory tree, and the encoded index of its last scan.
struct ScanFixture {
    directory: tempfile::TempDir,
    layout: Layout,
    index_bytes: Vec<u8>,
}

impl ScanFixture {
    fn new(directories: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let fixture = Self { directory, layout: Layout::default(), index_bytes: Vec::new() };
        fixture.set_mode("", 0o755);
        directories.iter().for_each(|name| fixture.create_directory(name));
        fixture
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.get_path(name), PermissionsExt::from_mode(mode)).unwrap();
    }

    fn create_directory(&self, name: &str) {
        fs::create_dir(self.get_path(name)).unwrap();
        self.set_mode(name, 0o755);
    }

    fn create_file(&self, name: &str, mode: u32) {
        fs::write(self.get_path(name), "canary").unwrap();
        self.set_mode(name, mode);
    }

    /// Scans `clock_offset` nanoseconds in the future. Returns whether the index changed.
    #[track_caller]
    fn assert_private(&mut self, clock_offset: u64, expected: &[&str]) -> bool {
        // Exceeds the timestamp resolution, so that the listings are cached.
        std::thread::sleep(Duration::from_millis(30));
        let old_index = decode_index(&self.index_bytes).unwrap_or_default();
        let now = get_unix_nanos() + clock_offset;
        let mut scan = scan_directories(&self.layout, self.directory.path(), old_index, now);
        scan.private_paths.sort();
        assert_eq!(
            scan.private_paths,
            Vec::from_iter(expected.iter().map(|name| self.get_path(name)))
        );
        let is_index_changed = scan.is_index_changed;
        let index_bytes = postcard::to_vec(&scan.index).unwrap();
        drop(scan);
        self.index_bytes = index_bytes;
        is_index_changed
    }
}

#[test]
fn scan_with_index_detects_every_directory_change() {
    let mut fixture = ScanFixture::new(&["a", "a/deep", "b", "c", "etc"]);
    fixture.create_file("etc/config", 0o644);
    assert!(fixture.assert_private(0, &[]));
    assert!(!fixture.assert_private(0, &[]));
    fixture.create_file("a/deep/key", 0o600);
    fixture.set_mode("b", 0o700);
    fixture.set_mode("etc/config", 0o640);
    fixture.assert_private(0, &["a/deep/key", "b", "etc/config"]);
    assert!(!fixture.assert_private(0, &["a/deep/key", "b", "etc/config"]));
    fs::rename(fixture.get_path("a"), fixture.get_path("c/moved")).unwrap();
    fixture.create_file("b/key", 0o600);
    fixture.set_mode("b", 0o755);
    fixture.assert_private(0, &["b/key", "c/moved/deep/key", "etc/config"]);
}

#[test]
fn scan_after_listing_expires_detects_chmod() {
    let mut fixture = ScanFixture::new(&["a"]);
    fixture.create_file("a/key", 0o644);
    fixture.assert_private(0, &[]);
    fixture.set_mode("a/key", 0o600);
    fixture.assert_private(MAX_LISTING_AGE_NANOS, &["a/key"]);
}

#[test]
fn scan_omits_only_paths_with_a_rule_in_the_current_layout() {
    let mut fixture = ScanFixture::new(&["a"]);
    fixture.create_file("a/key", 0o600);
    fixture.create_file("key", 0o600);
    fixture.layout.rules = ["a", "key"].map(|name| (fixture.get_path(name), Access::Read)).into();
    fixture.assert_private(0, &[]);
    fixture.layout.rules.clear();
    fixture.assert_private(0, &["a/key", "key"]);
}

#[test]
fn scan_with_multiple_threads_detects_changes_in_each_chunk() {
    let mut fixture = ScanFixture::new(&[]);
    let names = Vec::from_iter((0..2 * MIN_ENTRIES_PER_THREAD).map(|index| format!("{index:04}")));
    names.iter().for_each(|name| fixture.create_directory(name));
    fixture.assert_private(0, &[]);
    let keys = Vec::from_iter(names.iter().step_by(97).map(|name| format!("{name}/key")));
    keys.iter().for_each(|key| fixture.create_file(key, 0o600));
    fixture.assert_private(0, &Vec::from_iter(keys.iter().map(String::as_str)));
}

#[test]
fn decode_index_rejects_invalid_child_ranges() {
    for children in [0..1, 1..2, 2..2] {
        let bytes = postcard::to_vec(&vec![Entry { children, ..Entry::default() }]).unwrap();
        assert!(decode_index(&bytes).is_none());
    }
}
