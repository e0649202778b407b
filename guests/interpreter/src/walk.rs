//! Depth-first traversal in `readdir` order, as in the GNU tools.

use donegate_abi::files::Kind;

use crate::state::{ShellState, join};
use crate::stop::{ShellResult, reject_if};
use crate::system::Entry;

/// Below `PATH_MAX`, which limits this traversal but not tools that use file descriptors.
const MAX_PATH_BYTES: usize = 3000;

#[derive(Default)]
pub struct Walk {
    stack: Vec<(String, std::vec::IntoIter<Entry>)>,
}

pub struct WalkEntry {
    pub path: String,
    pub name: String,
    pub kind: Kind,
    /// 1 for an entry of the starting directory.
    pub depth: usize,
}

impl Walk {
    /// Pushes the entries of `directory` (empty for the working directory), and returns them.
    pub fn enter(&mut self, shell: &ShellState, directory: &str) -> ShellResult<&[Entry]> {
        let is_unsupported = directory.len() > MAX_PATH_BYTES || directory.ends_with("//");
        reject_if(is_unsupported, directory, "is a path that tools format differently")?;
        let entries = shell.list_entries(if directory.is_empty() { "." } else { directory })?;
        Ok(self.stack.push_mut((directory.to_owned(), entries.into_iter())).1.as_slice())
    }
}

impl Iterator for Walk {
    type Item = WalkEntry;

    fn next(&mut self) -> Option<WalkEntry> {
        loop {
            let (directory, entries) = self.stack.last_mut()?;
            if let Some(Entry { name, kind }) = entries.next() {
                let path = join(directory, &name);
                return Some(WalkEntry { path, name, kind, depth: self.stack.len() });
            }
            self.stack.pop();
        }
    }
}
