//! Single mount operations, in the forms that every supported kernel accepts.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use donegate_fs::get_proc_fd_path;
use rustix::fs::XattrFlags;
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};

pub const DEFAULT_FLAGS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);
/// An empty directory on a staging tmpfs.
pub const EMPTY_DIRECTORY: &str = "empty";

pub fn with_context<T>(action: &str, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(|error| io::Error::other(format!("cannot {action}: {}", error.into())))
}

/// Enters a new mount namespace, and mounts a tmpfs over `directory`, whose own entries remain
/// reachable through the current directory.
pub fn enter_staging_tmpfs(
    directory: &Path,
    options: &str,
    propagation: MountPropagationFlags,
) -> io::Result<()> {
    // gVisor assigns a mount namespace created by `clone` to the parent's user namespace.
    with_context("make a mount namespace", crate::sys::linux::unshare_mounts())?;
    with_context(
        "make mounts private",
        mount::mount_change("/", propagation | MountPropagationFlags::REC),
    )?;
    with_context("enter the scratch directory", std::env::set_current_dir(directory))?;
    with_context("mount a tmpfs", mount_new("tmpfs", directory, DEFAULT_FLAGS, options))?;
    with_context("create the empty layer", fs::create_dir(directory.join(EMPTY_DIRECTORY)))
}

pub fn copy_directory_attributes(source: &fs::Metadata, target: &Path) -> io::Result<()> {
    fs::set_permissions(target, source.permissions())?;
    // This succeeds only for root.
    let _ = std::os::unix::fs::chown(target, Some(source.uid()), Some(source.gid()));
    Ok(())
}

/// Without extended attributes an overlay mounts, but cannot remove a directory.
pub fn ensure_xattr_support(directory: &Path) -> io::Result<()> {
    match rustix::fs::setxattr(directory, "user.donegate", &[], XattrFlags::REPLACE) {
        Ok(()) | Err(rustix::io::Errno::NODATA) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub fn mount_overlay(lower: &Path, upper: &Path, work: &Path, point: &Path) -> io::Result<()> {
    // The overlay's root has the upper directory's mode and owner.
    copy_directory_attributes(&lower.metadata()?, upper)?;
    let mut descriptors = Vec::new();
    let [lower, upper, work] =
        [lower, upper, work].map(|path| format_layer_path(path, &mut descriptors));
    let options = format!("lowerdir={},upperdir={},workdir={},userxattr", lower?, upper?, work?);
    mount_new("overlay", point, DEFAULT_FLAGS, &format!("{options},volatile"))
        .or_else(|_| mount_new("overlay", point, DEFAULT_FLAGS, &options))
}

/// With no upper directory an overlay is far cheaper to mount, but must have two lower ones.
pub fn mount_read_only_overlay(
    top_layer: &Path,
    bottom_layer: &Path,
    point: &Path,
) -> io::Result<()> {
    let mut descriptors = Vec::new();
    let [top_layer, bottom_layer] =
        [top_layer, bottom_layer].map(|path| format_layer_path(path, &mut descriptors));
    let options = format!("lowerdir={}:{},userxattr", top_layer?, bottom_layer?);
    mount_new("overlay", point, DEFAULT_FLAGS | MountFlags::RDONLY, &options)
}

/// Escaping in mount options differs between kernels, so a long path or one with special characters
/// is passed as a descriptor.
fn format_layer_path(path: &Path, descriptors: &mut Vec<File>) -> io::Result<String> {
    let is_plain = |text: &&str| !text.contains([',', ':', '\\', '"', '=']) && text.len() < 200;
    if let Some(plain) = path.to_str().filter(is_plain) {
        return Ok(plain.into());
    }
    let directory = File::open(path)?;
    let name = get_proc_fd_path(&directory).display().to_string();
    descriptors.push(directory);
    Ok(name)
}

pub fn mount_new(kind: &str, point: &Path, flags: MountFlags, options: &str) -> io::Result<()> {
    Ok(mount::mount(kind, point, kind, flags, CString::new(options)?.as_c_str())?)
}

pub fn bind_read_only(source: &Path, point: &Path) -> io::Result<()> {
    mount::mount_bind_recursive(source, point)?;
    make_read_only(point, true)
}

pub fn make_read_only(point: &Path, recursive: bool) -> io::Result<()> {
    match crate::sys::linux::restrict_mount(
        point,
        libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID,
        recursive,
    ) {
        Err(error) if error.raw_os_error() == Some(libc::ENOSYS) => {}
        done => return done,
    }
    // Before Linux 5.12 each mount is changed separately, and must repeat the flags that it has.
    let table = if recursive { fs::read_to_string("/proc/self/mountinfo")? } else { String::new() };
    let listed = table.lines().filter_map(|line| line.split(' ').nth(4));
    let unescape = |name: &str| {
        PathBuf::from(
            [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")]
                .iter()
                .fold(name.to_owned(), |name, (code, text)| name.replace(code, text)),
        )
    };
    for mount_point in
        listed.map(unescape).filter(|listed| listed.starts_with(point)).chain([point.into()])
    {
        let current =
            MountFlags::from_bits_truncate(rustix::fs::statvfs(&mount_point)?.f_flag.bits() as u32);
        let retained = current & (DEFAULT_FLAGS | MountFlags::NOEXEC);
        mount::mount_remount(
            &mount_point,
            MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | retained,
            "",
        )?;
    }
    Ok(())
}

/// `pivot_root(".", ".")` stacks the old root on the new one, from which it is then unmounted.
pub fn pivot_root(root: &Path) -> io::Result<()> {
    std::env::set_current_dir(root)?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}
