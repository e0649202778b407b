//! Moves the layout's rules to the paths that `root`, `mount` and `workspace_path` select.

use std::path::{Path, PathBuf};
use std::{fs, io};

use donegate_fs::{is_under_any, resolve_in_root};
use serde::{Deserialize, Serialize};

use super::{Access, KERNEL_DIRECTORIES, Layout, LayoutInputs, resolve_grant};
use crate::capabilities::Capabilities;
use crate::image::CachedImage;

/// Host paths are canonical, and paths in the jail have no symlink of `root` in them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relocation {
    root: Option<PathBuf>,
    /// Whether `root` is in the state directory, which is otherwise hidden.
    is_cached_image: bool,
    /// Each source with its target.
    mounts: Vec<(PathBuf, PathBuf)>,
    workspace_path: PathBuf,
}

impl Relocation {
    pub fn new(
        inputs: &LayoutInputs,
        capabilities: &Capabilities,
        image: Option<&CachedImage>,
    ) -> io::Result<Self> {
        let root = match (image, &capabilities.root) {
            (Some(image), _) => Some(image.rootfs.clone()),
            (None, Some(root)) if !root.is_dir() => {
                return Err(io::Error::other(format!(
                    "the root {} is not a directory; `Grants::resolve` unpacks an image",
                    root.display()
                )));
            }
            (None, root) => root.as_ref().map(|root| inputs.resolve_source(root)).transpose()?,
        };
        let mut relocation = Self {
            root,
            is_cached_image: image.is_some(),
            mounts: Vec::new(),
            workspace_path: inputs.workspace.clone(),
        };
        let working_directory = image.and_then(|image| image.settings.working_directory.as_ref());
        relocation.workspace_path = match capabilities.workspace_path.as_ref().or(working_directory)
        {
            Some(target) => relocation.resolve_target(target.as_path())?,
            None => relocation.resolve_path(&inputs.workspace),
        };
        for mount in &capabilities.mount {
            let target = relocation.resolve_target(mount.target.as_path())?;
            if target == relocation.workspace_path
                || relocation.mounts.iter().any(|(_, earlier)| *earlier == target)
            {
                return Err(io::Error::other(format!(
                    "cannot mount {mount}: the workspace or another mount is at {}; choose another target",
                    target.display()
                )));
            }
            relocation.mounts.push((inputs.resolve_source(&mount.source)?, target));
        }
        Ok(relocation)
    }

    pub fn has_root(&self) -> bool {
        self.root.is_some()
    }

    /// Follows the symlinks that the jail's root has in `path`, such as `/var/run` or `/lib`.
    fn resolve_path(&self, path: &Path) -> PathBuf {
        let root = self.root.as_deref().unwrap_or(Path::new("/"));
        resolve_in_root(path, |relative| fs::read_link(root.join(relative)).ok())
            .map(|relative| Path::new("/").join(relative))
            .filter(|resolved| resolved.parent().is_some())
            .unwrap_or_else(|| path.into())
    }

    fn resolve_target(&self, target: &Path) -> io::Result<PathBuf> {
        // The host's symlinks are in the jail only where a rule exposes them.
        let resolved = if self.has_root() { self.resolve_path(target) } else { target.into() };
        if is_under_any(&resolved, &KERNEL_DIRECTORIES) {
            return Err(io::Error::other(format!(
                "cannot mount at {}: the root links it to {}; choose another target",
                target.display(),
                resolved.display()
            )));
        }
        Ok(resolved)
    }
}

impl LayoutInputs {
    fn resolve_source(&self, source: &Path) -> io::Result<PathBuf> {
        let create_error = |reason: &dyn std::fmt::Display| {
            io::Error::other(format!("cannot mount {}: {reason}", source.display()))
        };
        let metadata = source.metadata().map_err(|error| create_error(&error))?;
        let (_, real) = resolve_grant(source, &self.workspace)?;
        if !metadata.is_dir() && !metadata.is_file() || real.parent().is_none() {
            return Err(create_error(&"expected a regular file, or a directory other than /"));
        }
        if !self.may_read(&real) || self.list_state_directories().any(|it| real.starts_with(it)) {
            return Err(create_error(&"it is denied, or in the state directory"));
        }
        if metadata.is_dir() { real.read_dir().map(drop) } else { fs::File::open(&real).map(drop) }
            .map_err(|error| create_error(&error))?;
        Ok(real)
    }

    /// Converts `host_layout` to the paths in the jail.
    pub fn relocate_layout(&self, host_layout: Layout) -> Layout {
        let Some(relocation) = self.relocation.as_deref() else { return host_layout };
        let Relocation { root, workspace_path, .. } = relocation;
        let Layout { rules, links, state_directory, .. } = host_layout;
        let mut layout = Layout { state_directory, ..Layout::default() };
        let (workspace_rules, other_rules): (Vec<_>, Vec<_>) =
            rules.into_iter().partition(|(path, _)| path.starts_with(&self.workspace));

        if let Some(root) = root {
            let rules = if relocation.is_cached_image {
                vec![(root.clone(), Access::Scratch)]
            } else {
                self.list_source_rules(root)
            };
            layout.add_relocated(rules, root, Path::new("/"));
            if root.join("tmp").symlink_metadata().is_err() {
                layout.rules.insert("/tmp".into(), Access::Private);
            }
        }
        let add_rule = |layout: &mut Layout, (path, access): &(PathBuf, Access)| {
            let is_resolved = root.is_some() && !path.starts_with("/dev");
            let target = if is_resolved { relocation.resolve_path(path) } else { path.clone() };
            layout.add_relocated(vec![(path.clone(), *access)], path, &target);
        };
        other_rules.iter().for_each(|rule| add_rule(&mut layout, rule));
        if *workspace_path != self.workspace {
            // A grant of its parent would expose the workspace without the workspace's own rules.
            let own_path = relocation.resolve_path(&self.workspace);
            let is_exposed = (own_path.ancestors())
                .find(|path| path.parent().is_some() && layout.rules.contains_key(*path))
                .is_some_and(|path| layout.rules[path].is_visible());
            if is_exposed {
                add_rule(&mut layout, &(self.workspace.clone(), Access::Masked));
            } else if root.is_none() {
                // `PATH` and a virtualenv's scripts may have the host's path.
                layout.links.insert(own_path, workspace_path.clone());
            }
        }

        let mut trees = vec![(workspace_path, &self.workspace, workspace_rules)];
        let mounts = relocation.mounts.iter();
        trees.extend(
            mounts.map(|(source, target)| (target, source, self.list_source_rules(source))),
        );
        trees.sort_by_key(|(target, ..)| *target);
        let targets: Vec<_> = trees.iter().map(|(target, ..)| *target).collect();
        for (target, source, rules) in trees {
            layout.add_relocated(rules, source, target);
        }
        // A target such as `/root` may contain the state directory's path.
        let bundles = other_rules.iter().filter(|(path, _)| is_under_any(path, &self.bundles));
        bundles.for_each(|rule| add_rule(&mut layout, rule));
        layout.relocated_workspace = Some((self.workspace.clone(), workspace_path.clone()).into());
        for (link, real) in links {
            let real = layout.to_jail_path(&real);
            layout.links.insert(link, real);
        }
        layout.links.retain(|link, _| {
            !targets.iter().any(|target| link.starts_with(target) || target.starts_with(link))
        });
        layout
    }

    /// The rule for `source`, and the denials under it.
    fn list_source_rules(&self, source: &Path) -> Vec<(PathBuf, Access)> {
        let mut layout = Layout::default();
        layout.rules.insert(source.into(), Access::Scratch);
        self.add_denials(&mut layout);
        layout.rules.into_iter().collect()
    }
}

impl Layout {
    /// Replaces everything at `target` with `rules`, which are at or under the host's `source`.
    fn add_relocated(&mut self, rules: Vec<(PathBuf, Access)>, source: &Path, target: &Path) {
        self.rules.retain(|path, _| !path.starts_with(target));
        self.sources.retain(|path, _| !path.starts_with(target));
        for (path, access) in rules {
            let jail_path = replace_prefix(&path, source, target);
            self.rules.insert(jail_path.clone(), access);
            if jail_path != path {
                self.sources.insert(jail_path, path);
            }
        }
    }

    /// Whether an image or a directory replaces the system's directories.
    pub fn has_root(&self) -> bool {
        self.sources.contains_key(Path::new("/"))
    }

    /// The host's path that the rule for `path` shows.
    pub fn get_source<'a>(&'a self, path: &'a Path) -> &'a Path {
        self.sources.get(path).map_or(path, PathBuf::as_path)
    }

    /// The host's file for `path`, in the root or mount that contains it.
    pub fn find_source(&self, path: &Path) -> PathBuf {
        let target = self.find_rule_path(path).unwrap_or(Path::new("/"));
        replace_prefix(path, target, self.get_source(target))
    }

    /// Translates a path in the host's workspace to the jail's. Any other path is unchanged.
    pub fn to_jail_path(&self, path: &Path) -> PathBuf {
        let workspace = self.relocated_workspace.as_deref();
        workspace.map_or(path.into(), |(source, target)| replace_prefix(path, source, target))
    }

    /// The inverse of [`Layout::to_jail_path`]. Returns `None` for a path in the root or a mount.
    pub fn to_host_path(&self, path: &Path) -> Option<PathBuf> {
        let Some((workspace, _)) = self.relocated_workspace.as_deref() else {
            return Some(path.into());
        };
        match self.find_rule_path(path).and_then(|rule| self.sources.get_key_value(rule)) {
            Some((target, source)) => {
                source.starts_with(workspace).then(|| replace_prefix(path, target, source))
            }
            None => Some(path.into()),
        }
    }

    /// The path of the innermost rule that covers `path`.
    fn find_rule_path<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|ancestor| self.rules.contains_key(*ancestor))
    }
}

fn replace_prefix(path: &Path, old: &Path, new: &Path) -> PathBuf {
    path.strip_prefix(old).map_or(path.into(), |rest| new.join(rest).components().collect())
}
