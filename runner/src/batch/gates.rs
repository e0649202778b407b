//! The cache of the criteria that a batch has loaded.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use donegate_core::bundle::BundleStore;
use donegate_core::criteria::Arguments;
use donegate_core::gate::{Draft, Gate};
use donegate_core::support::error::Result;
use donegate_core::support::state::state_dir;
use donegate_fs::{StatSignature, get_unix_nanos};
use serde_json::Value;

use super::mutex::lock;
use super::rollout::SourcePaths;

/// The cache is cleared at either limit, which bounds memory when every line differs.
const MAX_GATE_COUNT: usize = 256;
const MAX_CACHE_BYTES: usize = 256 << 20;

pub(super) struct LoadedGate {
    pub gate: Gate,
    pub origins: SourcePaths,
    /// The source files, with their metadata at load time.
    stamps: Vec<(PathBuf, Option<StatSignature>)>,
}

#[derive(PartialEq, Eq, Hash)]
enum Source {
    File(PathBuf),
    Inline(String),
}

#[derive(Default)]
pub(super) struct GateCache(Mutex<CacheEntries>);

#[derive(Default)]
struct CacheEntries {
    gates: HashMap<(Source, String), Arc<LoadedGate>>,
    bytes: usize,
}

impl GateCache {
    pub fn load_file(&self, file: &Path, params: &Arguments) -> Result<Arc<LoadedGate>> {
        self.load(Source::File(file.to_owned()), params, || Draft::read(file))
    }

    /// Paths in inline criteria are relative to the current directory.
    pub fn load_inline(&self, criteria: Value, params: &Arguments) -> Result<Arc<LoadedGate>> {
        self.load(Source::Inline(criteria.to_string()), params, || {
            let mut draft = Draft::from_value("criteria", criteria)?;
            draft.search_directories.push(".".into());
            Ok(draft)
        })
    }

    /// A batch may run for days, so a gate is reused only while its files are unchanged.
    fn load(
        &self,
        source: Source,
        params: &Arguments,
        draft: impl FnOnce() -> Result<Draft>,
    ) -> Result<Arc<LoadedGate>> {
        let key = (source, format!("{params:?}"));
        let cached = lock(&self.0).gates.get(&key).cloned();
        if let Some(cached) = cached.filter(|cached| {
            cached.stamps.iter().all(|(file, expected)| read_stamp(file) == *expected)
        }) {
            return Ok(cached);
        }
        let started = get_unix_nanos();
        let mut draft = draft()?;
        draft.expand(&BundleStore::offline(&state_dir()?), params)?;
        let gate = draft.freeze_measurable()?;
        let files = &gate.sources;
        let stamps: Vec<_> = files.iter().map(|file| (file.clone(), read_stamp(file))).collect();
        let loaded = Arc::new(LoadedGate { origins: SourcePaths::resolve(files)?, gate, stamps });
        if loaded
            .stamps
            .iter()
            .all(|(_, stamp)| stamp.is_some_and(|stamp| stamp.is_settled(started)))
        {
            lock(&self.0).insert(key, &loaded);
        }
        Ok(loaded)
    }
}

impl CacheEntries {
    fn insert(&mut self, key: (Source, String), loaded: &Arc<LoadedGate>) {
        let inline = if let Source::Inline(text) = &key.0 { text.len() } else { 0 };
        let bytes = inline
            + key.1.len()
            + loaded
                .stamps
                .iter()
                .filter_map(|(_, stamp)| Some(stamp.as_ref()?.size as usize))
                .sum::<usize>();
        if self.gates.len() >= MAX_GATE_COUNT || self.bytes + bytes > MAX_CACHE_BYTES {
            *self = Self::default();
        }
        self.bytes += bytes;
        self.gates.insert(key, Arc::clone(loaded));
    }
}

pub(super) fn read_stamp(file: &Path) -> Option<StatSignature> {
    rustix::fs::stat(file).ok().as_ref().map(StatSignature::from_stat)
}
