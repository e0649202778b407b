//! Limits root to the permission bits for "other" in system directories.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use donegate_fs::is_under_any;

use super::{Access, Layout};

/// The read and search permission bits for "other".
pub const OTHER_READ: u32 = 0o004;
pub const OTHER_SEARCH: u32 = 0o001;

/// Package stores, whose whole content is published.
const PUBLIC_STORES: [&str; 2] = ["/nix/store", "/snap"];

/// Whether `mode` hides a file's content, or everything under a directory, from other users.
pub fn is_private_mode(mode: u32, is_directory: bool) -> bool {
    mode & if is_directory { OTHER_SEARCH } else { OTHER_READ } == 0
}

fn is_private_path(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| is_private_mode(metadata.mode(), metadata.is_dir()))
}

/// Changes the `Installed` rules in `system_directories` to `System`. A private path that has its
/// own rule, such as a granted key or a toolchain installed with umask 077, stays readable.
pub fn restrict_root(layout: &mut Layout, system_directories: &[PathBuf], bundles: &[PathBuf]) {
    let is_restricted =
        |path: &Path| is_under_any(path, system_directories) && !is_under_any(path, &PUBLIC_STORES);
    let mut private_ancestors = Vec::new();
    for (path, access) in layout.rules.iter_mut().filter(|(path, _)| is_restricted(path)) {
        let ancestors = path.ancestors().take_while(|ancestor| is_restricted(ancestor));
        match ancestors.filter(|ancestor| is_private_path(ancestor)).last() {
            Some(ancestor) if !system_directories.contains(path) => {
                private_ancestors.push(ancestor.to_owned());
            }
            _ if *access == Access::Installed && !is_under_any(path, bundles) => {
                *access = Access::System;
            }
            _ => {}
        }
    }
    // An empty mask keeps the rules under a private directory reachable.
    for ancestor in private_ancestors {
        if layout.get_access(&ancestor) == Some(Access::System) {
            layout.rules.insert(ancestor, Access::Masked);
        }
    }
}
