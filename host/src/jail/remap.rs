//! Without mounts, the private directories and the workspace's copy cannot have their host paths.
//! They are remapped under the scratch directory, with symlinks to the shared paths, so that
//! `~/.cargo` and `../sibling` still resolve.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use donegate_fs::is_under_any;

use crate::environment::toolchains::is_location_variable;
use crate::layout::{Access, Layout, toolchains};

const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

pub struct PathRemapper {
    root: PathBuf,
    temporary: PathBuf,
}

impl PathRemapper {
    pub fn new(scratch: &Path) -> Self {
        Self { root: scratch.join("m"), temporary: scratch.join("tmp") }
    }

    pub fn remap_path(&self, real: &Path) -> PathBuf {
        self.root.join(real.strip_prefix("/").unwrap_or(real))
    }

    /// Where the private version of `real` is. The workspace and the home directory may be in `/tmp`.
    pub fn locate_path(&self, real: &Path) -> PathBuf {
        if let Ok(name) = real.strip_prefix("/dev/shm") {
            return self.temporary.with_file_name("shm").join(name);
        }
        let is_remapped = |rest: &Path| {
            let top = Path::new("/tmp").join(rest.iter().next().unwrap_or_default());
            !rest.is_empty() && self.remap_path(&top).symlink_metadata().is_ok()
        };
        match real.strip_prefix("/tmp") {
            Ok(rest) if !is_remapped(rest) => self.temporary.join(rest),
            _ => self.remap_path(real),
        }
    }

    /// The host path that the `remapped` path stands for.
    pub fn restore_path(&self, remapped: &Path) -> Option<PathBuf> {
        [(&self.root, "/"), (&self.temporary, "/tmp")].into_iter().find_map(|(prefix, real)| {
            Some(Path::new(real).join(remapped.strip_prefix(prefix).ok()?).components().collect())
        })
    }

    /// Creates the directories and symlinks, and updates `layout` and `env` to refer to them.
    pub fn create_remapped_paths(
        &self,
        layout: &mut Layout,
        workspace: &Path,
        is_copied: bool,
        env: &mut BTreeMap<String, String>,
    ) -> io::Result<()> {
        let mut private_directories = toolchains::list_cache_directories();
        private_directories.retain(|cache| layout.get_access(cache) != Some(Access::Write));
        private_directories.extend(is_copied.then(|| workspace.into()));
        let shared = layout
            .rules
            .iter()
            .filter(|(path, access)| {
                access.is_visible() && !is_under_any(path, &private_directories)
            })
            .map(|(path, _)| (path, path));
        let mut linked: Vec<&PathBuf> = Vec::new();
        for (path, target) in shared.chain(&layout.links) {
            if is_under_any(path, &linked)
                || private_directories.iter().any(|directory| directory.starts_with(path))
            {
                continue;
            }
            let link = self.remap_path(path);
            fs::create_dir_all(link.parent().unwrap_or(&link))?;
            // This fails if the path already exists as the parent of another symlink.
            if std::os::unix::fs::symlink(target, link).is_ok() {
                linked.push(path);
            }
        }
        fs::create_dir(&self.temporary)?;
        for (name, value) in
            env.iter_mut().filter(|(name, _)| is_location_variable(name) || name.ends_with("PATH"))
        {
            let is_remapped = |path: &Path| {
                let is_visible = layout.get_access(path).is_some_and(Access::is_visible);
                path.is_absolute()
                    && (is_under_any(path, &private_directories)
                        || !is_visible
                            && (name == "HOME" || layout.list_rules_under(path).next().is_some()))
            };
            let entries = std::env::split_paths(value)
                .map(|path| if is_remapped(&path) { self.remap_path(&path) } else { path });
            *value = std::env::join_paths(entries)
                .map_err(io::Error::other)?
                .to_string_lossy()
                .into_owned();
        }
        if let Some(home) = env.get("HOME").filter(|home| Path::new(home).starts_with(&self.root)) {
            fs::create_dir_all(home)?;
        }
        env.insert("TMPDIR".into(), self.temporary.to_string_lossy().into_owned());
        // Java reads neither variable.
        let java_properties = [("java.io.tmpdir", "TMPDIR"), ("user.home", "HOME")]
            .into_iter()
            .filter_map(|(property, name)| Some(format!("-D{property}=\"{}\"", env.get(name)?)));
        let options: Vec<_> = java_properties.chain(env.get(JAVA_OPTIONS).cloned()).collect();
        env.insert(JAVA_OPTIONS.into(), options.join(" "));
        layout.rules.retain(|_, access| *access != Access::Private);
        layout
            .rules
            .values_mut()
            .filter(|access| **access == Access::Scratch)
            .for_each(|access| *access = Access::Read);
        layout
            .rules
            .extend([(self.root.clone(), Access::Write), (self.temporary.clone(), Access::Write)]);
        Ok(())
    }
}
