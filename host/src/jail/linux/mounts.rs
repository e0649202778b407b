//! Builds the jail's root file system from the layout, and pivots into it.

mod calls;
mod system;

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use donegate_fs::{get_proc_fd_path, is_under_any, remove_tree};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags};

pub use self::calls::with_context;
use self::calls::{
    DEFAULT_FLAGS, EMPTY_DIRECTORY, bind_read_only, copy_directory_attributes,
    ensure_xattr_support, enter_staging_tmpfs, make_read_only, mount_new, mount_overlay,
    mount_read_only_overlay, pivot_root,
};
pub use self::system::PreparedMounts;
use self::system::{mount_dev, mount_sys, mount_system_overlay};
use crate::jail::protocol::{Setup, SetupError};
use crate::jail::writes::format_backing_name;
use crate::layout::{Access, KERNEL_DIRECTORIES, find_private_paths};
use crate::scratch::{COPY, GO_UPPER, GO_WORK, UPPER, WORK};

/// Assembles the root on a staging tmpfs over the scratch directory.
struct RootfsBuilder<'a> {
    setup: &'a Setup,
    prepared: Option<&'a PreparedMounts>,
    staging_root: &'a Path,
    root: PathBuf,
    temp_path_count: u32,
    unenforced: &'a mut Vec<String>,
    /// Mounts to make read-only once the mount points in them exist.
    read_only_mounts: Vec<PathBuf>,
    upper: Option<OwnedFd>,
}

/// Returns the new root, the staging tmpfs, and the overlay's upper directory if there is one.
pub fn enter(
    setup: &Setup,
    scratch: &Path,
    is_copy: bool,
    prepared: Option<&PreparedMounts>,
    unenforced: &mut Vec<String>,
) -> Result<Vec<OwnedFd>, SetupError> {
    let size = setup.limits.disk().min(setup.limits.memory());
    enter_staging_tmpfs(scratch, &format!("mode=755,size={size}"), MountPropagationFlags::PRIVATE)?;
    let root = scratch.join("root");
    with_context(
        "create the root",
        fs::create_dir(&root).and_then(|()| Ok(mount::mount_bind(&root, &root)?)),
    )?;
    let mut builder = RootfsBuilder {
        setup,
        prepared,
        staging_root: scratch,
        read_only_mounts: vec![root.clone()],
        root,
        temp_path_count: 0,
        unenforced,
        upper: None,
    };
    if setup.layout.has_root() {
        with_context("mount the root", builder.add_root())?;
    }
    with_context("mount /dev, /proc and /sys", builder.add_kernel_directories())?;
    let mut pinned = BTreeSet::new();
    for (path, access) in setup.layout.rules.iter().filter(|(path, _)| path.parent().is_some()) {
        let action = format!("mount {}", path.display());
        with_context(&action, builder.pin_parents(path, &mut pinned))?;
        if *path == setup.workspace && *access == Access::Scratch {
            with_context(&action, builder.add_workspace(is_copy))
                .map_err(|error| SetupError { is_overlay_error: !is_copy, ..error.into() })?;
        } else {
            with_context(&action, builder.add(path, *access))?;
        }
    }
    if let Some(path) = &setup.layout.go_cache
        && let Err(error) = builder.add_go_cache(path)
    {
        tracing::debug!(%error, "Go's build cache will not persist");
    }
    for (link, target) in &setup.layout.links {
        // This fails if the path already exists, such as the parent of a mount point.
        let _ = builder.add_link(link, target);
    }
    with_context(
        "remount the root read-only",
        builder.read_only_mounts.iter().try_for_each(|path| make_read_only(path, false)),
    )?;
    let staging = File::open(scratch)?;
    with_context("change the root", pivot_root(&builder.root))?;
    Ok([File::open("/")?.into(), staging.into()].into_iter().chain(builder.upper).collect())
}

impl RootfsBuilder<'_> {
    fn get_staged_path(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Returns an unused path on the staging tmpfs, outside the jail's root.
    fn create_temp_path(&mut self) -> PathBuf {
        self.temp_path_count += 1;
        self.staging_root.join(self.temp_path_count.to_string())
    }

    fn create_temp_directory(&mut self) -> io::Result<PathBuf> {
        let directory = self.create_temp_path();
        fs::create_dir(&directory).map(|()| directory)
    }

    /// Creates the directory that receives the writes to `path`.
    fn create_backing_directory(&self, path: &Path) -> io::Result<PathBuf> {
        let directory = self.staging_root.join(format_backing_name(&self.setup.layout, path));
        fs::create_dir(&directory).map(|()| directory)
    }

    /// Creates nothing on the host.
    fn create_mount_point(&self, path: &Path, is_directory: bool) -> io::Result<PathBuf> {
        let point = self.get_staged_path(path);
        if self.setup.layout.relocated_workspace.is_some()
            && !path.parent().is_some_and(|parent| is_under_any(parent, &KERNEL_DIRECTORIES))
        {
            let ancestors: Vec<_> = path.ancestors().filter(|it| it.parent().is_some()).collect();
            for ancestor in ancestors.into_iter().rev() {
                self.replace_entry(ancestor, is_directory || ancestor != path)?;
            }
        } else if is_directory {
            fs::create_dir_all(&point)?;
        } else if point.symlink_metadata().is_err() {
            fs::create_dir_all(point.parent().unwrap_or(&point))?;
            File::create(&point)?;
        }
        Ok(point)
    }

    /// Makes `path` a directory or a file. A symlink in the root or the workspace would lead
    /// to the host's files until the pivot, so it is replaced in the scratch layer.
    fn replace_entry(&self, path: &Path, is_directory: bool) -> io::Result<()> {
        let staged = self.get_staged_path(path);
        let existing = staged.symlink_metadata().ok();
        if existing.as_ref().is_some_and(|it| it.is_dir() == is_directory && !it.is_symlink()) {
            return Ok(());
        }
        let access = path.parent().and_then(|parent| self.setup.layout.get_access(parent));
        if access.is_some_and(|access| access.is_visible() && access != Access::Scratch) {
            return Err(io::Error::other(format!(
                "{} would have to be created among the host's files; choose another target, or pass --root",
                path.display()
            )));
        }
        if existing.is_some() {
            remove_tree(rustix::fs::CWD, &staged)?;
        }
        if is_directory { fs::create_dir(staged) } else { File::create_new(staged).map(drop) }
    }

    fn add_link(&self, link: &Path, target: &Path) -> io::Result<()> {
        // Replacing a symlink of the root, such as `/lib`, would break its programs.
        if link.ancestors().skip(1).any(|parent| self.get_staged_path(parent).is_symlink()) {
            return Ok(());
        }
        self.create_mount_point(link.parent().unwrap_or(link), true)?;
        symlink(target, self.get_staged_path(link))
    }

    /// Mounts a writable overlay as the root, with the files that a container runtime provides.
    fn add_root(&mut self) -> io::Result<()> {
        let layout = &self.setup.layout;
        let lower = layout.get_source(Path::new("/"));
        let upper = self.create_backing_directory(Path::new("/"))?;
        // An overlay cannot copy up another user's directory, which a debootstrapped root has.
        let parents = layout.rules.keys().filter_map(|path| path.parent());
        for path in parents.chain(["/etc", "/tmp", "/var/tmp"].map(Path::new)) {
            copy_up_directories(lower, &upper, path)?;
        }
        fs::create_dir_all(upper.join("etc"))?;
        if self.setup.allow_net {
            for path in ["etc/hosts", "etc/resolv.conf"] {
                let content = fs::read(Path::new("/").join(path)).unwrap_or_default();
                fs::write(upper.join(path), content)?;
            }
        } else {
            let system = rustix::system::uname();
            let name = system.nodename().to_string_lossy();
            fs::write(
                upper.join("etc/hosts"),
                format!("127.0.0.1 localhost {name}\n::1 localhost\n"),
            )?;
        }
        let work = self.create_temp_directory()?;
        self.read_only_mounts.clear();
        mount_overlay(lower, &upper, &work, &self.root)
    }

    /// Moves the template's mount for `path` to `point`. Returns whether there is one.
    fn move_prepared(&self, path: &Path, point: &Path) -> io::Result<bool> {
        self.prepared.map_or(Ok(false), |prepared| prepared.move_mount(path, point))
    }

    /// Mounts the kernel directory `path` with `create`, unless the template's will do: that is
    /// read-only, and has a mount point for no rule but `/dev/shm`.
    fn add_kernel_directory(
        &mut self,
        path: &Path,
        create: fn(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let point = self.create_mount_point(path, true)?;
        let layout = &self.setup.layout;
        let needs_mount_points = (layout.rules.keys().chain(layout.links.keys()))
            .any(|rule| rule.starts_with(path) && rule != Path::new("/dev/shm"));
        if needs_mount_points || !self.move_prepared(path, &point)? {
            create(&point)?;
            self.read_only_mounts.push(point);
        }
        Ok(())
    }

    fn add_kernel_directories(&mut self) -> io::Result<()> {
        self.add_kernel_directory(Path::new("/dev"), mount_dev)?;
        self.add_kernel_directory(Path::new("/sys"), mount_sys)?;
        mount_new(
            "devpts",
            &self.get_staged_path(Path::new("/dev/pts")),
            MountFlags::NOSUID | MountFlags::NOEXEC,
            "newinstance,ptmxmode=0666,mode=620",
        )?;
        // Root could otherwise write the host's settings under /proc/sys.
        let mode = if rustix::process::geteuid().is_root() {
            MountFlags::RDONLY
        } else {
            MountFlags::empty()
        };
        mount_new(
            "proc",
            &self.create_mount_point(Path::new("/proc"), true)?,
            DEFAULT_FLAGS | MountFlags::NOEXEC | mode,
            "",
        )
    }

    /// A mount point cannot be renamed. Without this, a check could move a real directory that
    /// contains a hidden path, and substitute its own for the next evaluation.
    fn pin_parents(&self, path: &Path, pinned: &mut BTreeSet<PathBuf>) -> io::Result<()> {
        let layout = &self.setup.layout;
        let is_renamable = |parent: &&Path| {
            !layout.rules.contains_key(*parent) && layout.get_access(parent) == Some(Access::Write)
        };
        for parent in
            path.ancestors().skip(1).take_while(is_renamable).collect::<Vec<_>>().into_iter().rev()
        {
            if pinned.insert(parent.into()) {
                mount::mount_bind_recursive(
                    self.get_staged_path(parent),
                    self.get_staged_path(parent),
                )?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, access: Access) -> io::Result<()> {
        let host_path = self.setup.layout.get_source(path);
        let is_directory = access == Access::Private || host_path.metadata()?.is_dir();
        let point = self.create_mount_point(path, is_directory)?;
        // A concurrent writer may have replaced a component with a symlink since the layout was
        // built.
        let pinned_source = (access.is_visible() && path.starts_with(&self.setup.workspace))
            .then(|| {
                rustix::fs::openat2(
                    rustix::fs::CWD,
                    host_path,
                    OFlags::PATH | OFlags::CLOEXEC,
                    Mode::empty(),
                    ResolveFlags::NO_SYMLINKS,
                )
            })
            .filter(|opened| !matches!(opened, Err(rustix::io::Errno::NOSYS)))
            .transpose()?;
        let source = pinned_source.as_ref().map_or(host_path.into(), |descriptor| {
            get_proc_fd_path(descriptor).components().collect::<PathBuf>()
        });
        match access {
            Access::Write => Ok(mount::mount_bind_recursive(source, point)?),
            // A read-only substitute would fail the checks that write to a mount.
            Access::Scratch if is_directory && host_path != path => {
                self.mount_tmpfs_overlay(path, &source, &point).map(drop)
            }
            Access::Scratch
                if is_directory && self.mount_tmpfs_overlay(path, &source, &point).is_ok() =>
            {
                Ok(())
            }
            // Unlike a bind mount, an overlay does not connect to the lower layer's sockets and
            // FIFOs.
            Access::Read if is_directory && !self.setup.allow_net => {
                if mount_read_only_overlay(
                    &source,
                    &self.staging_root.join(EMPTY_DIRECTORY),
                    &point,
                )
                .is_ok()
                {
                    return Ok(());
                }
                self.unenforced
                    .push(format!("Unix sockets under {} may be reachable", path.display()));
                bind_read_only(&source, &point)
            }
            Access::System => self.add_system_directory(path, &point),
            Access::Installed | Access::Read | Access::Scratch => bind_read_only(&source, &point),
            Access::Private => {
                if path.parent().and_then(|parent| self.setup.layout.get_access(parent))
                    != Some(Access::Private)
                {
                    mount::mount_bind(self.create_backing_directory(path)?, &point)?;
                }
                let is_shared =
                    matches!(path.file_name().and_then(|name| name.to_str()), Some("tmp" | "shm"));
                fs::set_permissions(
                    &point,
                    Permissions::from_mode(if is_shared { 0o1777 } else { 0o755 }),
                )
            }
            Access::Masked | Access::Denied => {
                let mask = self.create_temp_path();
                if is_directory { fs::create_dir(&mask) } else { File::create(&mask).map(drop) }?;
                if access == Access::Denied {
                    fs::set_permissions(&mask, Permissions::from_mode(0o000))?;
                }
                mount::mount_bind(mask, &point)?;
                self.read_only_mounts.push(point);
                Ok(())
            }
        }
    }

    fn add_system_directory(&mut self, path: &Path, point: &Path) -> io::Result<()> {
        if self.move_prepared(path, point)? || mount_system_overlay(path, self.staging_root, point)?
        {
            return Ok(());
        }
        // A directory with a mount under it cannot be a layer.
        bind_read_only(path, point)?;
        let private_paths = find_private_paths(&self.setup.layout, path);
        private_paths.iter().try_for_each(|private_path| self.add(private_path, Access::Denied))
    }

    /// Mounts an overlay whose upper directory is on disk over the rule that covers `path`.
    fn add_go_cache(&self, path: &Path) -> io::Result<()> {
        let is_visible = self.setup.layout.get_access(path) == Some(Access::Scratch);
        let empty_path = self.staging_root.join(EMPTY_DIRECTORY);
        let lower = if is_visible && path.is_dir() { path } else { &empty_path };
        let point = self.create_mount_point(path, true)?;
        mount_overlay(lower, Path::new(GO_UPPER), Path::new(GO_WORK), &point)
    }

    fn add_workspace(&mut self, is_copy: bool) -> io::Result<()> {
        let point = self.create_mount_point(&self.setup.workspace, true)?;
        let workspace = self.setup.layout.get_source(&self.setup.workspace);
        if is_copy {
            return Ok(mount::mount_bind(COPY, point)?);
        }
        // Some file systems cannot be an upper layer, and none can inside the lower one.
        let on_disk = Path::new(UPPER);
        let upper = match (self.staging_root.starts_with(workspace), on_disk) {
            (false, upper)
                if ensure_xattr_support(upper)
                    .and_then(|()| mount_overlay(workspace, upper, Path::new(WORK), &point))
                    .is_ok() =>
            {
                upper.into()
            }
            _ => {
                ensure_xattr_support(self.staging_root)?;
                self.mount_tmpfs_overlay(&self.setup.workspace, workspace, &point)?
            }
        };
        self.upper = Some(File::open(upper)?.into());
        Ok(())
    }

    /// Mounts the overlay for the rule of `path`, and returns its upper directory.
    fn mount_tmpfs_overlay(
        &mut self,
        path: &Path,
        lower: &Path,
        point: &Path,
    ) -> io::Result<PathBuf> {
        let upper = self.create_backing_directory(path)?;
        let work = self.create_temp_directory()?;
        mount_overlay(lower, &upper, &work, point).map(|()| upper)
    }
}

/// Creates in `upper` each leading component of the absolute `path` that is a directory in `lower`.
fn copy_up_directories(lower: &Path, upper: &Path, path: &Path) -> io::Result<()> {
    let (mut source, mut target) = (lower.to_owned(), upper.to_owned());
    for name in path.iter().skip(1) {
        source.push(name);
        target.push(name);
        let Some(metadata) = source.symlink_metadata().ok().filter(|it| it.is_dir()) else { break };
        if !target.exists() {
            fs::create_dir(&target)?;
            copy_directory_attributes(&metadata, &target)?;
        }
    }
    Ok(())
}
