//! The cache of the bases that a batch's patches apply to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use donegate_core::gate::Gate;
use donegate_core::rules::protect::PatchBase;
use donegate_core::support::error::Result;
use donegate_fs::StatSignature;
use serde_json::json;

use super::gates::read_stamp;
use super::mutex::lock;

/// The cache is cleared at either limit.
const MAX_BASE_COUNT: usize = 256;
const MAX_FILE_COUNT: usize = 2_000_000;

/// A base, with its root directory's metadata at the time of the scan.
type Entry = Option<(Arc<PatchBase>, Option<StatSignature>)>;
/// The base directory and the criteria.
type Key = (PathBuf, String);

#[derive(Default)]
pub(super) struct BaseCache {
    /// Each entry has its own lock, so that only one slot scans it.
    entries: Mutex<HashMap<Key, Arc<Mutex<Entry>>>>,
    file_count: AtomicUsize,
}

impl BaseCache {
    /// Scans the canonical directory `root` on first use, and again if its own entries change.
    pub fn load_base(&self, gate: &Gate, root: &Path, state: &Path) -> Result<Arc<PatchBase>> {
        let key = (root.to_owned(), format_protection_key(gate));
        let entry = {
            let mut entries = lock(&self.entries);
            let is_full = entries.len() >= MAX_BASE_COUNT
                || self.file_count.load(Ordering::Relaxed) > MAX_FILE_COUNT;
            if is_full && !entries.contains_key(&key) {
                entries.clear();
                self.file_count.store(0, Ordering::Relaxed);
            }
            Arc::clone(entries.entry(key).or_default())
        };
        let mut entry = lock(&entry);
        let stamp = read_stamp(root);
        if let Some((base, _)) = entry.as_ref().filter(|(_, expected)| *expected == stamp) {
            return Ok(Arc::clone(base));
        }
        let base = Arc::new(PatchBase::load(gate, root, state)?);
        self.file_count.fetch_add(base.get_file_count(), Ordering::Relaxed);
        *entry = Some((Arc::clone(&base), stamp));
        Ok(base)
    }
}

/// Omits the parameters' values, which can differ in each job and never select a protected file.
fn format_protection_key(gate: &Gate) -> String {
    let mut criteria = gate.criteria().clone();
    for check in &mut criteria.checks {
        check.env.retain(|name, _| !name.starts_with("DONEGATE_PARAM_"));
    }
    json!([gate.start(), criteria]).to_string()
}
