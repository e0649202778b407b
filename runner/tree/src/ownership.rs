//! git's `safe.directory`, for a repository that another user owns.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gix::config::file::{Metadata, includes, init};
use gix::config::{File, Source};

use crate::git::Repository;
use crate::paths::as_path;

impl Repository {
    /// Whether another user owns the repository of the canonical `root`, and git accepts it
    /// because of `safe.directory` or `SUDO_UID`.
    pub fn is_safe_directory(&self, root: &Path) -> bool {
        let user = rustix::process::geteuid();
        let owners = [root, &self.git_dir].into_iter().filter_map(|path| path.metadata().ok());
        let others: Vec<_> =
            owners.map(|file| file.uid()).filter(|uid| *uid != user.as_raw()).collect();
        let is_sudo_user =
            |uid: &u32| user.is_root() && env::var("SUDO_UID") == Ok(uid.to_string());
        !others.is_empty() && (others.iter().all(is_sudo_user) || is_listed_as_safe(root))
    }
}

/// Reads only the scopes in which git respects `safe.directory`, which exclude the repository's.
fn is_listed_as_safe(root: &Path) -> bool {
    let home = env::home_dir().unwrap_or_default();
    let files = [Source::System, Source::Git, Source::User].into_iter().filter_map(|source| {
        let path = source.storage_location(&mut |name| env::var_os(name))?;
        path.is_file().then(|| Metadata::from(source).at(path))
    });
    let includes = includes::Options::follow_without_conditional(Some(&home));
    let options = init::Options { includes, ..Default::default() };
    let configs = [File::from_paths_metadata(files, options), File::from_env(options)];
    let values =
        configs.iter().flatten().flatten().filter_map(|file| file.strings("safe.directory"));
    values.flatten().fold(false, |is_safe, value| {
        let path = as_path(&value);
        let path = path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home.join(rest));
        let is_match = match path.parent().filter(|_| path.ends_with("*")) {
            Some(parent) => {
                value == "*" || parent.canonicalize().is_ok_and(|real| root.starts_with(real))
            }
            None => path.canonicalize().is_ok_and(|real| real == root),
        };
        // An empty value resets the list.
        !value.is_empty() && (is_safe || is_match)
    })
}
