//! An in-memory model of the files that a sandbox has in place of the host's.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::writes::RecordedWrites;
use crate::sandbox::Sandbox;

/// The state of a path after a write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Node {
    Removed,
    Directory {
        mode: u32,
        /// Whether it hides the entries that its path had before.
        is_opaque: bool,
    },
    Symlink(PathBuf),
    /// Any other file type is a `File` that cannot be replayed.
    File {
        mode: u32,
        digest: [u8; 32],
        /// The mtime, unless it is the time of the write.
        modified: Option<SystemTime>,
        /// The uid and gid, unless the file is injected.
        owner: Option<[u32; 2]>,
        /// If the inode has several hard links, its first written path and its link count.
        hard_link: Option<(PathBuf, u64)>,
    },
}

impl Node {
    pub fn hides_descendants(&self) -> bool {
        !matches!(self, Self::Directory { is_opaque: false, .. })
    }
}

/// The injected files and the writes of earlier checks, by host path.
#[derive(Default)]
pub struct Overlay {
    /// Keyed by bytes, so that a directory's descendants are one range.
    nodes: BTreeMap<Vec<u8>, Node>,
    /// The paths under which no host file is visible.
    opaque_paths: HashSet<PathBuf>,
    /// The paths that earlier checks wrote in `cache` directories, which have no nodes.
    pub(super) cache_paths: HashSet<PathBuf>,
}

/// Where the state of a path comes from.
pub(super) struct Lookup<'a> {
    pub node: Option<&'a Node>,
    /// Whether the host's file, and for a directory its entries, are visible under `node`.
    pub is_host_visible: bool,
}

impl Overlay {
    /// The files of `sandbox` before any check.
    pub fn new(sandbox: &Sandbox) -> Self {
        let spec = &sandbox.context.spec;
        let mut overlay = Self::default();
        for inject in &spec.inject {
            overlay.remove_path(&spec.workspace.join(&inject.path));
            for file in &inject.files {
                let path = spec.workspace.join(&file.path);
                let parents = path.ancestors().skip(1).take_while(|it| **it != spec.workspace);
                for parent in parents.collect::<Vec<_>>().into_iter().rev() {
                    let lookup = overlay.look_up(parent);
                    let exists = match lookup.node {
                        Some(node) => *node != Node::Removed,
                        None => lookup.is_host_visible && parent.symlink_metadata().is_ok(),
                    };
                    if !exists {
                        overlay.insert(parent, Node::Directory { mode: 0o755, is_opaque: true });
                    }
                }
                let node = if file.is_symlink {
                    Node::Symlink(OsStr::from_bytes(&file.bytes).into())
                } else {
                    let mode = if file.executable { 0o755 } else { 0o644 };
                    let digest = Sha256::digest(&file.bytes).into();
                    Node::File { mode, digest, modified: None, owner: None, hard_link: None }
                };
                overlay.insert(&path, node);
            }
        }
        overlay
    }

    pub fn apply_writes(&mut self, writes: &RecordedWrites) {
        writes.nodes.iter().for_each(|(path, node)| self.insert(path, node.clone()));
        self.cache_paths.extend(writes.cache_paths.iter().cloned());
    }

    /// Removes the absolute `path` and its descendants.
    pub fn remove_path(&mut self, path: &Path) {
        self.insert(path, Node::Removed);
    }

    fn insert(&mut self, path: &Path, node: Node) {
        if node.hides_descendants() {
            self.nodes.extract_if(get_descendant_range(path), |_, _| true).for_each(drop);
            self.opaque_paths.insert(path.into());
        }
        self.nodes.insert(path.as_os_str().as_bytes().into(), node);
    }

    pub(super) fn look_up(&self, path: &Path) -> Lookup<'_> {
        let is_hidden = !self.opaque_paths.is_empty()
            && path.ancestors().any(|ancestor| self.opaque_paths.contains(ancestor));
        Lookup { node: self.nodes.get(path.as_os_str().as_bytes()), is_host_visible: !is_hidden }
    }

    /// The name and node of each child of `directory`.
    pub(super) fn list_children(&self, directory: &Path) -> impl Iterator<Item = (&OsStr, &Node)> {
        let prefix_length = directory.join("").as_os_str().len();
        let descendants = self.nodes.range(get_descendant_range(directory));
        descendants
            .map(move |(path, node)| (&path[prefix_length..], node))
            .filter(|(name, _)| !name.contains(&b'/'))
            .map(|(name, node)| (OsStr::from_bytes(name), node))
    }
}

fn get_descendant_range(directory: &Path) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
    let start = directory.join("").into_os_string().into_encoded_bytes();
    // `0` is the byte after `/`.
    let end = [&start[..start.len() - 1], b"0"].concat();
    (Bound::Excluded(start), Bound::Excluded(end))
}
