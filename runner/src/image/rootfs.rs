//! Applies layers to a tree in memory, and then creates it with hard links to the layers' files.
//! Every symlink is resolved in memory, so each ancestor of a created path is a real directory.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use donegate_fs::{normalize, resolve_in_root};
use rustix::fs::{self as raw, AtFlags, CWD, Gid, Mode, OFlags, Uid};

use super::layer::{
    Attributes, ENTRY_OVERHEAD_BYTES, Entry, EntryKind, MAX_NAME_BYTES, create_count_error,
};

const WHITEOUT_PREFIX: &[u8] = b".wh.";
const OPAQUE_WHITEOUT: &str = ".wh..wh..opq";

#[derive(Clone)]
enum Content {
    Directory(Attributes),
    File { layer_index: usize, entry_index: usize },
    Symlink(OsString, Attributes),
}

struct Node {
    content: Content,
    /// The last layer that has this path or a descendant. Its own whiteouts do not remove it.
    layer_index: usize,
}

pub struct RootfsTree {
    /// By relative path. The root's is empty.
    nodes: BTreeMap<PathBuf, Node>,
    layer_directories: Vec<PathBuf>,
    name_bytes: usize,
}

impl RootfsTree {
    pub fn new() -> Self {
        let root = Node { content: Content::Directory(Attributes::IMPLICIT), layer_index: 0 };
        Self {
            nodes: [(PathBuf::new(), root)].into(),
            layer_directories: Vec::new(),
            name_bytes: 0,
        }
    }

    /// `directory` contains the files of `entries`.
    pub fn apply_layer(&mut self, directory: PathBuf, entries: Vec<Entry>) -> io::Result<()> {
        for (entry_index, Entry { path, kind }) in entries.into_iter().enumerate() {
            self.apply_entry(path.as_ref(), kind, entry_index)
                .map_err(|error| io::Error::other(format!("{path:?}: {error}")))?;
        }
        self.layer_directories.push(directory);
        Ok(())
    }

    /// Follows symlinks in all components but the last.
    fn resolve_parents(&self, path: &Path) -> io::Result<PathBuf> {
        let path = normalize(&Path::new("/").join(path));
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(PathBuf::new());
        };
        let parent = resolve_in_root(parent, |path| match &self.nodes.get(path)?.content {
            Content::Symlink(target, _) => Some(target.into()),
            _ => None,
        });
        Ok(parent.ok_or(rustix::io::Errno::LOOP)?.join(name))
    }

    fn apply_entry(&mut self, path: &Path, kind: EntryKind, entry_index: usize) -> io::Result<()> {
        let layer_index = self.layer_directories.len();
        let path = self.resolve_parents(path)?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            let EntryKind::Directory(attributes) = kind else {
                return Err(io::ErrorKind::NotADirectory.into());
            };
            return self.insert_node(path, Content::Directory(attributes));
        };
        if name == OPAQUE_WHITEOUT {
            self.create_ancestors(&path)?;
            self.remove_subtree(parent, layer_index);
            return Ok(());
        }
        if let Some(removed_name) = name.as_bytes().strip_prefix(WHITEOUT_PREFIX) {
            if matches!(removed_name, b"" | b"." | b"..") {
                return Err(io::Error::other("the whiteout names no file"));
            }
            self.remove_subtree(&parent.join(OsStr::from_bytes(removed_name)), layer_index);
            return Ok(());
        }
        let content = match kind {
            EntryKind::Directory(attributes) => Some(Content::Directory(attributes)),
            EntryKind::File { .. } => Some(Content::File { layer_index, entry_index }),
            EntryKind::Symlink(target, attributes) => Some(Content::Symlink(target, attributes)),
            EntryKind::HardLink(target) => {
                let node = self.nodes.get(&self.resolve_parents(target.as_ref())?);
                let content = node.map(|node| node.content.clone());
                let content = content.filter(|it| !matches!(it, Content::Directory(_)));
                Some(content.ok_or_else(|| {
                    io::Error::other(format!("its target {target:?} is not a file in the image"))
                })?)
            }
            EntryKind::Special => None,
        };
        self.create_ancestors(&path)?;
        if !matches!(content, Some(Content::Directory(_))) {
            self.remove_subtree(&path, usize::MAX);
        }
        content.map_or(Ok(()), |content| self.insert_node(path, content))
    }

    fn create_ancestors(&mut self, path: &Path) -> io::Result<()> {
        let layer_index = self.layer_directories.len();
        for ancestor in path.ancestors().skip(1) {
            match self.nodes.get_mut(ancestor) {
                Some(node) if !matches!(node.content, Content::Directory(_)) => {
                    return Err(io::ErrorKind::NotADirectory.into());
                }
                // Its own ancestors are then up to date too.
                Some(node) if node.layer_index == layer_index => break,
                Some(node) => node.layer_index = layer_index,
                None => {
                    self.insert_node(ancestor.into(), Content::Directory(Attributes::IMPLICIT))?
                }
            }
        }
        Ok(())
    }

    fn insert_node(&mut self, path: PathBuf, content: Content) -> io::Result<()> {
        let target_bytes =
            if let Content::Symlink(target, _) = &content { target.len() } else { 0 };
        self.name_bytes += ENTRY_OVERHEAD_BYTES + path.as_os_str().len() + target_bytes;
        if self.name_bytes > MAX_NAME_BYTES {
            return Err(create_count_error());
        }
        self.nodes.insert(path, Node { content, layer_index: self.layer_directories.len() });
        Ok(())
    }

    /// Removes the nodes at and under `root` whose layer is below `layer_index`.
    fn remove_subtree(&mut self, root: &Path, layer_index: usize) {
        let following = self.nodes.range::<Path, _>((Bound::Included(root), Bound::Unbounded));
        let removed: Vec<_> = (following.take_while(|(path, _)| path.starts_with(root)))
            .filter(|(_, node)| node.layer_index < layer_index)
            .map(|(path, _)| path.clone())
            .collect();
        for path in removed {
            self.nodes.remove(&path);
        }
    }

    /// Creates the tree at `root_path`, which must not exist.
    pub fn write_to(&self, root_path: &Path) -> io::Result<()> {
        fs::create_dir(root_path)?;
        let root = File::open(root_path)?;
        let add_path =
            |path: &Path, error| io::Error::other(format!("cannot create {path:?}: {error}"));
        for (path, node) in self.nodes.iter().skip(1) {
            self.create_node(&root, path, &node.content).map_err(|error| add_path(path, error))?;
        }
        // Last, since a directory may be read-only.
        for (path, node) in self.nodes.iter().rev() {
            if let Content::Directory(attributes) = node.content {
                let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
                let directory =
                    raw::openat(&root, Path::new(".").join(path), flags, Mode::empty())?;
                attributes.apply_to(&directory.into())?;
            }
        }
        Ok(())
    }

    fn create_node(&self, root: &File, path: &Path, content: &Content) -> rustix::io::Result<()> {
        match content {
            Content::Directory(_) => raw::mkdirat(root, path, Mode::RWXU),
            Content::File { layer_index, entry_index } => {
                let source = self.layer_directories[*layer_index].join(entry_index.to_string());
                raw::linkat(CWD, source, root, path, AtFlags::empty())
            }
            Content::Symlink(target, Attributes { owner: (user, group), .. }) => {
                raw::symlinkat(target, root, path)?;
                let (user, group) =
                    (Uid::from_raw_unchecked(*user), Gid::from_raw_unchecked(*group));
                let _ =
                    raw::chownat(root, path, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
                Ok(())
            }
        }
    }
}
