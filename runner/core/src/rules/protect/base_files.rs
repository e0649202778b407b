//! Reads a base's files as a checkout of it would resolve them.

use std::cell::RefCell;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use donegate_tree::{BaseError, BaseFile, BaseTree, EntryKind};

use super::files::{MAX_DEFINITION_BYTES, ProjectFiles, read_workspace_file};
use crate::gate::ExcludedDirectories;
use crate::rules::base::Base;
use crate::support::error::Result;

pub(super) struct BaseFiles<'a> {
    pub tree: &'a BaseTree,
    base: &'a Base,
    workspace: &'a Path,
    /// The first failed read. Taken as an absent file, it would leave that file unprotected.
    error: RefCell<Option<BaseError>>,
}

impl<'a> BaseFiles<'a> {
    pub fn new(base: &'a Base, tree: &'a BaseTree, workspace: &'a Path) -> Self {
        Self { tree, base, workspace, error: RefCell::default() }
    }

    /// Classifies the workspace's directories. The base's project directories stay such, even if
    /// they now look like virtualenvs.
    pub fn classify_directories(&self) -> ExcludedDirectories {
        let tracked = self.tree.files().iter().filter(|file| file.tracked).map(BaseFile::path);
        let Base::Directory(directory) = self.base else {
            return ExcludedDirectories::new(self.workspace, tracked);
        };
        let in_base = ExcludedDirectories::new(directory, tracked);
        let paths = self.tree.files().iter().map(BaseFile::path);
        ExcludedDirectories::new(self.workspace, paths.filter(|it| in_base.is_project_file(it)))
    }

    pub fn ensure_reads_succeeded(&self) -> Result<()> {
        self.error.take().map_or(Ok(()), |error| Err(self.base.convert_error(error)))
    }

    fn read_content(&self, file: &BaseFile) -> Option<Vec<u8>> {
        let record_error = |error| {
            self.error.borrow_mut().get_or_insert(error);
        };
        self.tree.read_file(file).map_err(record_error).ok()
    }
}

impl ProjectFiles for BaseFiles<'_> {
    fn list_files(&self) -> Vec<(&Path, EntryKind)> {
        self.tree.files().iter().map(|file| (file.path(), file.kind)).collect()
    }

    fn read_file(&self, path: &Path) -> Option<Vec<u8>> {
        let (real_path, _) = self.resolve_links(self.workspace, path)?;
        // A directory also has ignored files, which `tree` omits.
        if let Base::Directory(directory) = self.base {
            return read_workspace_file(directory, &real_path);
        }
        let content = self.read_content(self.tree.get_file(&real_path)?)?;
        (content.len() as u64 <= MAX_DEFINITION_BYTES).then_some(content)
    }

    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        if let Base::Directory(directory) = self.base {
            return directory.join(path).read_link().ok();
        }
        let file = self.tree.get_file(path).filter(|file| file.kind == EntryKind::Symlink)?;
        Some(OsString::from_vec(self.read_content(file)?).into())
    }
}
