//! Which files differ between the scratch layer and the real workspace.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

pub struct Comparison<'a> {
    pub workspace: &'a Path,
    /// The workspace as checks see it.
    pub layer: &'a Dir,
    /// A directory with an entry for everything that may have changed: the overlay's upper
    /// directory, or the copy.
    pub backing: &'a Path,
    pub is_overlay: bool,
    pub is_unchanged: &'a dyn Fn(&Path, &Metadata) -> bool,
}

impl Comparison<'_> {
    /// Every added, removed or changed file or link. What cannot be read counts as changed.
    pub fn run(&self) -> io::Result<BTreeSet<PathBuf>> {
        let real = Dir::open_ambient_dir(self.workspace, cap_std::ambient_authority())?;
        let mut candidates = BTreeSet::new();
        let mut directories = vec![PathBuf::new()];
        while let Some(directory) = directories.pop() {
            let Ok(entries) = self.backing.join(&directory).read_dir() else {
                self.add_real(&directory, &mut candidates);
                continue;
            };
            for entry in entries.flatten() {
                let path = directory.join(entry.file_name());
                match entry.metadata() {
                    Ok(metadata) if metadata.is_dir() => directories.push(path),
                    Ok(metadata) if (self.is_unchanged)(&path, &metadata) => {}
                    _ => self.add_real(&path, &mut candidates),
                }
            }
            // A directory that was removed and recreated is opaque, with no whiteout for each old
            // entry. An overlay's root cannot be.
            if self.is_overlay && directory.as_os_str().is_empty() {
                continue;
            }
            let relative_path = Path::new(".").join(&directory);
            if !real.symlink_metadata(&relative_path).is_ok_and(|real| real.is_dir()) {
                candidates.insert(directory);
                continue;
            }
            let list_names = |root: &Dir| {
                root.read_dir(&relative_path)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.file_name())
                    .collect::<BTreeSet<_>>()
            };
            for removed_name in list_names(&real).difference(&list_names(self.layer)) {
                self.add_real(&directory.join(removed_name), &mut candidates);
            }
        }
        candidates.retain(|path| !is_same(&real, self.layer, path).unwrap_or(false));
        Ok(candidates)
    }

    /// Adds `path` and its descendants in the real workspace.
    fn add_real(&self, path: &Path, candidates: &mut BTreeSet<PathBuf>) {
        let real = self.workspace.join(path);
        if real.symlink_metadata().is_ok_and(|real| real.is_dir()) {
            let descendants = donegate_fs::walk_directory(&real).flatten();
            candidates.extend(descendants.filter_map(|entry| {
                Some(entry.path().strip_prefix(self.workspace).ok()?.to_owned())
            }));
        }
        candidates.insert(path.into());
    }
}

/// Directories and special files have no content to differ in.
fn is_same(real: &Dir, layer: &Dir, path: &Path) -> io::Result<bool> {
    let get_content_metadata = |root: &Dir| {
        root.symlink_metadata(path).ok().filter(|entry| entry.is_file() || entry.is_symlink())
    };
    match (get_content_metadata(real), get_content_metadata(layer)) {
        (None, None) => Ok(true),
        (Some(old), Some(new)) if old.is_symlink() && new.is_symlink() => {
            Ok(real.read_link_contents(path)? == layer.read_link_contents(path)?)
        }
        (Some(old), Some(new))
            if old.is_file()
                && new.is_file()
                && old.len() == new.len()
                && (old.mode() ^ new.mode()) & 0o100 == 0 =>
        {
            has_same_bytes(open(real, path)?, open(layer, path)?)
        }
        _ => Ok(false),
    }
}

pub fn open(root: &Dir, path: &Path) -> io::Result<impl Read + use<>> {
    root.open_with(path, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK))
}

pub fn has_same_bytes(first: impl Read, second: impl Read) -> io::Result<bool> {
    let mut first = BufReader::new(first);
    let mut second = BufReader::new(second);
    loop {
        let left = first.fill_buf()?;
        let right = second.fill_buf()?;
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        first.consume(length);
        second.consume(length);
    }
}
