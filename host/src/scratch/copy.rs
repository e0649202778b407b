//! A private copy of the workspace, for where an overlay is missing or behaves differently.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptionsExt};
use donegate_fs::{StatSignature, get_unix_nanos};

use super::relocate::relocate_directory;
use crate::deadline::Deadline;
use crate::job::Termination;
use crate::layout::{Access, Layout};

/// The maximum workspace size without reflinks.
const MAX_BYTES: u64 = 1 << 30;

pub struct WorkspaceCopy {
    pub root: PathBuf,
    pub bytes: u64,
    signatures: HashMap<PathBuf, StatSignature>,
    finished_at: u64,
    /// The relocated files, whose content differs from the workspace's from the start.
    relocated: HashMap<PathBuf, StatSignature>,
}

impl WorkspaceCopy {
    /// A path with its own rule in `layout` gets a placeholder: a symlink if it is visible and
    /// `has_mounts` is false, and otherwise an empty entry.
    pub fn create(
        workspace: &Path,
        root: PathBuf,
        layout: &Layout,
        has_mounts: bool,
        clock: &Deadline,
    ) -> Result<Self, Termination> {
        let excluded_paths: HashMap<PathBuf, Access> = layout
            .list_rules_under(workspace)
            .map(|(path, access)| (path.clone(), access))
            .collect();
        let walk = donegate_fs::walk_directory(workspace).filter_entry(|entry| {
            !entry.path().parent().is_some_and(|parent| excluded_paths.contains_key(parent))
        });
        let mut entries = vec![(PathBuf::new(), workspace.metadata()?)];
        // An unreadable directory is copied as an empty directory with mode 000.
        for entry in walk.flatten() {
            clock.ensure_not_expired()?;
            if let (Ok(path), Ok(metadata)) =
                (entry.path().strip_prefix(workspace), entry.path().symlink_metadata())
            {
                entries.push((path.into(), metadata));
            }
        }
        let bytes = entries
            .iter()
            .filter(|(_, metadata)| metadata.is_file())
            .map(|(_, file)| file.len())
            .sum();
        let source = Dir::open_ambient_dir(workspace, cap_std::ambient_authority())?;
        let create_error = |path: &Path, error: io::Error| {
            Termination::InternalError(format!(
                "cannot copy {} to the scratch layer: {error}",
                workspace.join(path).display()
            ))
        };
        let mut signatures = HashMap::new();
        // The copy of each file that has several hard links, by device and inode.
        let mut linked_files = HashMap::new();
        for (path, metadata) in &entries {
            clock.ensure_not_expired()?;
            let real = workspace.join(path);
            let target = root.join(path);
            let file_id = (metadata.dev(), metadata.ino());
            match excluded_paths.get(&real) {
                Some(access) if access.is_visible() && !has_mounts => symlink(&real, &target),
                _ if metadata.is_dir() => fs::create_dir_all(&target),
                Some(_) => File::create(&target)
                    .and_then(|file| file.set_permissions(Permissions::from_mode(0o000))),
                None if metadata.is_symlink() => {
                    fs::read_link(&real).and_then(|link| symlink(link, &target))
                }
                None if let Some(first) = linked_files.get(&file_id) => {
                    fs::hard_link(first, &target)
                }
                None if metadata.is_file() => {
                    let result = copy_file(&source, path, metadata, &target, bytes <= MAX_BYTES);
                    if metadata.nlink() > 1 && target.exists() {
                        linked_files.insert(file_id, target.clone());
                    }
                    result
                }
                None => copy_special(metadata, &target),
            }
            .map_err(|error| {
                if error.kind() == io::ErrorKind::FileTooLarge {
                    create_size_error(bytes)
                } else {
                    create_error(path, error)
                }
            })?;
            signatures.extend(
                target
                    .symlink_metadata()
                    .map(|copied| (path.clone(), StatSignature::from_metadata(&copied))),
            );
        }
        let mut relocated = HashMap::new();
        for (path, _) in entries.iter().filter(|_| !has_mounts) {
            let files = relocate_directory(path, workspace, &root);
            for file in files.map_err(|error| create_error(path, error))? {
                let signature = StatSignature::from_metadata(&file.metadata()?);
                relocated.insert(file, signature);
            }
        }
        for (path, metadata) in entries
            .iter()
            .rev()
            .filter(|(path, metadata)| metadata.is_dir() && !root.join(path).is_symlink())
        {
            let is_locked = excluded_paths.get(&workspace.join(path)) == Some(&Access::Denied)
                || source.read_dir(Path::new(".").join(path)).is_err();
            let directory = File::open(root.join(path))?;
            directory.set_modified(metadata.modified()?)?;
            directory.set_permissions(Permissions::from_mode(if is_locked {
                0
            } else {
                metadata.mode()
            }))?;
        }
        Ok(Self { root, bytes, signatures, finished_at: get_unix_nanos(), relocated })
    }

    /// Whether the file at `path` is certainly unchanged since the copy was created.
    pub fn is_unchanged(&self, path: &Path, file: &Metadata) -> bool {
        let signature = StatSignature::from_metadata(file);
        self.signatures.get(path) == Some(&signature) && signature.is_settled(self.finished_at)
            || !self.relocated.is_empty()
                && self.relocated.get(&self.root.join(path)) == Some(&signature)
    }
}

fn copy_file(
    source: &Dir,
    path: &Path,
    metadata: &Metadata,
    target: &Path,
    may_copy_bytes: bool,
) -> io::Result<()> {
    let mut copy = File::create_new(target)?;
    // Open relative to `source`, so that a concurrently created symlink cannot expose a hidden
    // file.
    let mut original = match source
        .open_with(path, cap_std::fs::OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK))
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return fs::remove_file(target),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return copy.set_permissions(Permissions::from_mode(0o000));
        }
        original => original?.into_std(),
    };
    let is_cloned = cfg_select! {
        target_os = "linux" => rustix::fs::ioctl_ficlone(&copy, &original).is_ok(),
        _ => false,
    };
    if !is_cloned {
        if !may_copy_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        io::copy(&mut original, &mut copy)?;
    }
    copy.set_permissions(Permissions::from_mode(metadata.mode() & 0o777))?;
    copy.set_modified(metadata.modified()?)
}

/// A FIFO or socket is recreated without a peer. A device is skipped.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn copy_special(metadata: &Metadata, target: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, FileType, Mode, mknodat};
        if let kind @ (FileType::Fifo | FileType::Socket) = FileType::from_raw_mode(metadata.mode())
        {
            mknodat(CWD, target, kind, Mode::from_raw_mode(metadata.mode()), 0)?;
        }
    }
    Ok(())
}

fn create_size_error(bytes: u64) -> Termination {
    Termination::InternalError(format!(
        "the scratch layer has to be a copy here, and the workspace contains {}: without reflinks the limit is 1 GiB. \
         Pass --allow-write . if the workspace is disposable, or see `donegate doctor` for the AppArmor profile that allows overlays",
        bytesize::ByteSize(bytes)
    ))
}
