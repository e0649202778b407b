//! The read-only mounts that do not depend on an evaluation, and a set of them made in advance.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use donegate_fs::get_proc_fd_path;
use rustix::mount::{self, MountPropagationFlags};

use super::calls::{
    DEFAULT_FLAGS, EMPTY_DIRECTORY, bind_read_only, enter_staging_tmpfs, make_read_only, mount_new,
    mount_read_only_overlay,
};
use crate::jail::platform::credentials::run_unprivileged;
use crate::jail::platform::landlock::{DEVICES, SYS_DIRECTORIES};

/// Each path in a jail, and the mount point of its mount in a template.
pub struct PreparedMounts(BTreeMap<PathBuf, PathBuf>);

impl PreparedMounts {
    /// Enters a mount namespace that has `/dev`, `/sys` and `system_directories` under `staging`.
    pub fn create(staging: &Path, system_directories: &[PathBuf]) -> io::Result<Self> {
        // The host may mount a later workspace on demand.
        enter_staging_tmpfs(staging, "mode=755", MountPropagationFlags::DOWNSTREAM)?;
        let mut mounts = BTreeMap::new();
        let kernel_directories = ["/dev", "/sys"].map(PathBuf::from);
        for (index, path) in kernel_directories.iter().chain(system_directories).enumerate() {
            let point = staging.join(index.to_string());
            fs::create_dir(&point)?;
            match index {
                0 => mount_dev(&point)?,
                1 => mount_sys(&point)?,
                _ if mount_system_overlay(path, staging, &point)? => {}
                _ => continue,
            }
            make_read_only(&point, false)?;
            mounts.insert(path.clone(), point);
        }
        Ok(Self(mounts))
    }

    /// Moves the mount for `path` to `point`, in a copy of the template's mount namespace. Returns
    /// whether there is one.
    pub fn move_mount(&self, path: &Path, point: &Path) -> io::Result<bool> {
        let Some(source) = self.0.get(path) else { return Ok(false) };
        // gVisor cannot move a mount.
        mount::mount_move(source, point).or_else(|_| bind_read_only(source, point))?;
        Ok(true)
    }
}

pub fn mount_dev(point: &Path) -> io::Result<()> {
    mount_new("tmpfs", point, DEFAULT_FLAGS, "mode=755")?;
    ["pts", "shm"].iter().try_for_each(|name| fs::create_dir(point.join(name)))?;
    let links = [
        ("ptmx", "pts/ptmx"),
        ("fd", "/proc/self/fd"),
        ("stdin", "fd/0"),
        ("stdout", "fd/1"),
        ("stderr", "fd/2"),
    ];
    links.iter().try_for_each(|(name, target)| symlink(target, point.join(name)))?;
    bind_host_paths(&DEVICES, point)
}

/// It is a separate file system, so that programs such as `find -xdev` skip it.
pub fn mount_sys(point: &Path) -> io::Result<()> {
    mount_new("tmpfs", point, DEFAULT_FLAGS, "mode=755")?;
    bind_host_paths(&SYS_DIRECTORIES, point)
}

/// Binds each of `paths` that exists under `point`, which stands for its first component.
fn bind_host_paths(paths: &[&str], point: &Path) -> io::Result<()> {
    for path in paths.iter().map(Path::new) {
        let Ok(source) = path.metadata() else { continue };
        let target: PathBuf = point.iter().chain(path.iter().skip(2)).collect();
        if source.is_dir() {
            fs::create_dir_all(&target)
        } else {
            File::create(&target).map(drop)
        }?;
        bind_read_only(path, &target)?;
    }
    Ok(())
}

/// An overlay checks each access to its lower layers against its creator's credentials, so one that
/// an unprivileged user created hides private files even from root. Returns whether it is mounted.
pub fn mount_system_overlay(path: &Path, staging: &Path, point: &Path) -> io::Result<bool> {
    let empty_path = staging.join(EMPTY_DIRECTORY);
    fs::set_permissions(&empty_path, Permissions::from_mode(0o755))?;
    // The unprivileged user cannot resolve paths on the staging tmpfs.
    let empty = File::open(empty_path)?;
    let target = File::open(point)?;
    // The last layer is the only one whose extended attributes the overlay does not read.
    let mount_layers =
        || mount_read_only_overlay(&get_proc_fd_path(&empty), path, &get_proc_fd_path(&target));
    Ok(run_unprivileged(mount_layers)?.is_ok())
}
