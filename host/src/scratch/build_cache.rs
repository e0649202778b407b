//! Stores an overlay's writes to `cache` directories and tools' caches for the next evaluation.
//!
//! An evaluation takes the cache by renaming it, and renames it back when it ends. So two
//! evaluations never share it, and one that is killed leaves no partial cache.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_fs::{StatSignature, StateDirectory, Subdirectory, get_file_clock_nanos, remove_tree};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::tool_caches::{is_tool_cache, list_tool_caches};
use super::{GO_UPPER, UPPER};
use crate::spec::SandboxSpec;

const MANIFEST: &str = "manifest-1";

/// Hashed into `Manifest::lower_digest`, so that a cache in another format is discarded.
const FORMAT_VERSION: &str = "4";

/// The inputs of the cached writes.
#[derive(Serialize, Deserialize)]
struct Manifest {
    /// First, so that eviction reads no further.
    bytes: u64,
    /// The overlay is mounted `volatile`, so its files may not survive a reboot.
    boot_id: String,
    /// A digest of the real cache directories. The cached upper layer is valid only over the same
    /// ones.
    lower_digest: [u8; 32],
    sources: HashMap<Vec<u8>, [u64; 4]>,
    ended_at: SystemTime,
    /// The workspace-relative caches of tools.
    tool_caches: Vec<PathBuf>,
    /// [`BuildCache::backdated`]. It applies until each file changes, since the check that builds
    /// from it may not have run.
    backdated: HashMap<Vec<u8>, SystemTime>,
}

type Sources = HashMap<PathBuf, Metadata>;

pub struct BuildCache {
    cache_path: PathBuf,
    spec: SandboxSpec,
    /// When the layer was created, in nanoseconds since the Unix epoch.
    start_nanos: u64,
    /// The sources before the checks. `None` if there is neither a stored cache nor a `cache` entry.
    sources: Option<Sources>,
    /// The digest of the real `cache` directories before the checks.
    lower_digest: Sha256,
    /// Sources whose change a build tool would miss, since it compares mtimes: a file that was
    /// restored with an old mtime, or that had other content in the last evaluation. Each has the
    /// mtime to give it in the scratch layer.
    pub backdated: Vec<(PathBuf, SystemTime)>,
    /// Whether the layer starts with an earlier evaluation's writes.
    pub is_restored: bool,
}

impl BuildCache {
    /// Moves the stored cache, if it is still valid, to the overlay's upper directory.
    pub fn take(spec: &SandboxSpec, state: &Path, scratch: &Path) -> io::Result<Self> {
        let cache = if spec.skips_cache { Vec::new() } else { spec.cache.clone() };
        let spec = &SandboxSpec { cache, ..spec.clone() };
        // The key includes the grants, since build output can contain files that narrower grants
        // hide, and the bundles, so that other criteria never run what a third-party bundle built.
        let tool_key = spec.tool_cache_key.as_ref().filter(|_| spec.cache.is_empty());
        let names = (&spec.cache_name, tool_key);
        let key = (&spec.workspace, &spec.cache, &spec.capabilities, &spec.bundles, names);
        let key = postcard::to_vec(&key).map_err(io::Error::other)?;
        let cache_path = StateDirectory::new(state)
            .get_entry_path(Subdirectory::BuildCaches, OsStr::from_bytes(&key));
        let taken = scratch.join("taken");
        let is_taken = fs::rename(&cache_path, &taken).is_ok();
        let mut cache = Self {
            cache_path,
            spec: spec.clone(),
            start_nanos: get_file_clock_nanos(),
            sources: None,
            lower_digest: Sha256::new_with_prefix(FORMAT_VERSION),
            backdated: Vec::new(),
            is_restored: false,
        };
        digest_lower_paths(&mut cache.lower_digest, &spec.workspace, &spec.cache);
        if is_taken {
            cache.restore(&taken, scratch)?;
            remove_tree(rustix::fs::CWD, &taken)?;
        }
        // Otherwise the products of a source that is removed during the checks would persist.
        if cache.sources.is_none() && !spec.cache.is_empty() {
            cache.sources = cache.list_tracked_files().map(|files| list_sources(spec, &files));
        }
        Ok(cache)
    }

    fn restore(&mut self, taken: &Path, scratch: &Path) -> io::Result<()> {
        let manifest = fs::read(taken.join(MANIFEST)).unwrap_or_default();
        let (Ok(previous), Some(tracked_files)) =
            (postcard::from_bytes::<Manifest>(&manifest), self.list_tracked_files())
        else {
            return Ok(());
        };
        let sources = list_sources(&self.spec, &tracked_files);
        let is_changed = |path: &Path, file: &Metadata| {
            previous.sources.get(path.as_os_str().as_bytes())
                != Some(&StatSignature::from_metadata(file).to_words())
        };
        // Build tools keep the products of a removed source, and read the mtime of a link's target.
        self.is_restored = previous.boot_id == read_boot_id()
            && previous.lower_digest == self.finish_lower_digest(&previous.tool_caches)
            && previous.tool_caches.iter().all(|path| self.may_retain(path, &tracked_files))
            && (previous.sources.keys())
                .all(|path| sources.contains_key(Path::new(OsStr::from_bytes(path))))
            && !sources.iter().any(|(path, file)| file.is_symlink() && is_changed(path, file));
        if self.is_restored {
            for name in [UPPER, GO_UPPER].into_iter().filter(|name| taken.join(name).exists()) {
                fs::rename(taken.join(name), scratch.join(name))?;
            }
            let now = SystemTime::now();
            let backdated = sources.iter().filter_map(|(path, file)| {
                let time = if is_changed(path, file) {
                    file.modified().is_ok_and(|it| it <= previous.ended_at).then_some(now)
                } else {
                    previous.backdated.get(path.as_os_str().as_bytes()).copied()
                };
                Some((path.clone(), time?))
            });
            self.backdated = backdated.collect();
        }
        self.sources = Some(sources);
        Ok(())
    }

    fn list_tracked_files(&self) -> Option<Vec<PathBuf>> {
        self.spec.list_tracked_files?(&self.spec.workspace)
    }

    /// Whether restoring the tool cache `path` neither hides a tracked file nor creates a parent.
    fn may_retain(&self, path: &Path, tracked_files: &[PathBuf]) -> bool {
        let parent = self.spec.workspace.join(path.parent().unwrap_or(path));
        parent.canonicalize().is_ok_and(|real| real == parent && real.is_dir())
            && !tracked_files.iter().any(|file| file.starts_with(path))
    }

    fn finish_lower_digest(&self, tool_caches: &[PathBuf]) -> [u8; 32] {
        let mut digest = self.lower_digest.clone();
        digest_lower_paths(&mut digest, &self.spec.workspace, tool_caches);
        digest.finalize().into()
    }

    /// `list_changed_paths` returns the paths that differ between this evaluation's scratch layer
    /// and the real workspace.
    pub fn store(
        mut self,
        scratch: &Path,
        list_changed_paths: impl FnOnce() -> io::Result<BTreeSet<PathBuf>>,
    ) -> io::Result<()> {
        let upper = scratch.join(UPPER);
        let mut tool_caches = match self.spec.tool_cache_key {
            Some(_) => list_tool_caches(&upper, &self.spec.cache),
            None => Vec::new(),
        };
        let has_go_cache =
            scratch.join(GO_UPPER).read_dir().is_ok_and(|mut it| it.next().is_some());
        if self.spec.cache.is_empty() && tool_caches.is_empty() && !has_go_cache {
            return Ok(());
        }
        let changed_paths = list_changed_paths()?;
        let Some(tracked_files) = self.list_tracked_files() else { return Ok(()) };
        tool_caches.retain(|path| self.may_retain(path, &tracked_files));

        let staged = scratch.join("staged");
        for directory in &self.spec.cache {
            let from = upper.join(directory);
            // A check may have replaced an ancestor with a symlink.
            if from.is_dir() && from.canonicalize()? == from {
                self.stage_path(directory, &upper, &staged)?;
            }
        }
        tool_caches.iter().try_for_each(|path| self.stage_path(path, &upper, &staged))?;
        if has_go_cache {
            fs::create_dir_all(&staged)?;
            fs::rename(scratch.join(GO_UPPER), staged.join(GO_UPPER))?;
        }
        let bytes = donegate_fs::measure_disk_usage(&staged);
        if bytes == 0 || bytes > self.spec.capabilities.limits.disk() / 2 {
            return Ok(());
        }

        let is_listed_early = self.sources.is_some();
        let sources =
            self.sources.take().unwrap_or_else(|| list_sources(&self.spec, &tracked_files));
        let sources = sources.iter().map(|(path, file)| {
            let signature = StatSignature::from_metadata(file);
            // The checks may have seen other content. The entry stays, so that a later removal of
            // the file is detected.
            let is_exact = (is_listed_early || signature.predates(self.start_nanos))
                && !changed_paths.contains(path);
            (
                path.as_os_str().as_bytes().into(),
                if is_exact { signature.to_words() } else { [0; 4] },
            )
        });
        let manifest = Manifest {
            bytes,
            boot_id: read_boot_id(),
            lower_digest: self.finish_lower_digest(&tool_caches),
            sources: sources.collect(),
            ended_at: SystemTime::now(),
            tool_caches,
            backdated: (self.backdated.iter())
                .map(|(path, time)| (path.as_os_str().as_bytes().into(), *time))
                .collect(),
        };
        fs::write(staged.join(MANIFEST), postcard::to_vec(&manifest).map_err(io::Error::other)?)?;
        let caches_directory = self.cache_path.parent().unwrap_or(&self.cache_path);
        donegate_fs::create_private_directory(caches_directory)?;
        fs::rename(staged, &self.cache_path)?;
        evict(caches_directory, scratch)
    }

    /// Moves the relative `path` from `upper` to the upper directory in `staged`.
    fn stage_path(&self, path: &Path, upper: &Path, staged: &Path) -> io::Result<()> {
        let target = staged.join(UPPER).join(path);
        fs::create_dir_all(target.parent().unwrap_or(staged))?;
        fs::rename(upper.join(path), target)?;
        // An overlay reports the mode of the upper directory.
        for parent in path.ancestors().skip(1) {
            if let Ok(real) = self.spec.workspace.join(parent).metadata() {
                fs::set_permissions(staged.join(UPPER).join(parent), real.permissions())?;
            }
        }
        Ok(())
    }
}

fn read_boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Moves the least recently used caches into `scratch`, which is removed next.
fn evict(caches_directory: &Path, scratch: &Path) -> io::Result<()> {
    let entries = Subdirectory::BuildCaches.list_entries_in(caches_directory).filter_map(|entry| {
        let mut manifest = fs::File::open(entry.path().join(MANIFEST)).ok()?;
        let mut start = [0; 10];
        io::Read::read_exact(&mut manifest, &mut start).ok()?;
        Some((entry.path(), manifest.metadata().ok()?, postcard::from_bytes(&start).ok()?))
    });
    let evicted = Subdirectory::BuildCaches.select_evictions(entries);
    evicted
        .enumerate()
        .try_for_each(|(index, cache)| fs::rename(cache, scratch.join(format!("evicted-{index}"))))
}

/// Whether `directory` contains installed packages or a tool's cache, and so no source.
fn is_tool_directory(directory: &Path) -> bool {
    ["node_modules", "__pycache__"].iter().any(|name| directory.ends_with(name))
        || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|marker| directory.join(marker).exists())
}

/// The workspace's files and links, except the untracked ones in a tool's directory. A file that
/// `.gitignore` matches can be a generated source.
fn list_sources(spec: &SandboxSpec, tracked_files: &[PathBuf]) -> Sources {
    let skipped: Vec<_> =
        spec.cache.iter().map(|directory| spec.workspace.join(directory)).collect();
    let mut walk = ignore::WalkBuilder::new(&spec.workspace);
    walk.standard_filters(false);
    walk.filter_entry(move |entry| {
        entry.file_name() != ".git"
            && !is_tool_cache(entry.path())
            && !(entry.file_type().is_some_and(|kind| kind.is_dir())
                && is_tool_directory(entry.path()))
            && !skipped.iter().any(|directory| directory == entry.path())
    });
    let files = walk.build().flatten().filter_map(|entry| {
        Some((entry.path().strip_prefix(&spec.workspace).ok()?.to_owned(), entry.metadata().ok()?))
    });
    let mut sources: HashMap<_, _> = files.collect();
    for path in tracked_files {
        if !sources.contains_key(path)
            && let Ok(file) = spec.workspace.join(path).symlink_metadata()
        {
            sources.insert(path.clone(), file);
        }
    }
    sources.retain(|_, file| file.is_file() || file.is_symlink());
    sources
}

/// Adds the real files at or under the workspace-relative `paths` to `digest`.
fn digest_lower_paths(digest: &mut Sha256, workspace: &Path, paths: &[PathBuf]) {
    for path in paths.iter().map(|path| workspace.join(path)) {
        let descendants = donegate_fs::walk_directory(&path).flatten().map(|it| it.into_path());
        for path in path.is_file().then(|| path.clone()).into_iter().chain(descendants) {
            if let Ok(file) = path.symlink_metadata() {
                digest.update(StatSignature::from_metadata(&file).compute_digest());
            }
        }
    }
}
