//! Git's system and global configuration, which the workspace does not control.

use std::env;
use std::path::Path;

use gix::config::file::{Metadata, includes, init};
use gix::config::path::interpolate;
use gix::config::{File, Source};

/// The value of `key` for the repository at `git_directory`, with includes followed. `None` if it
/// is unset, or if git would reject the configuration.
pub(super) fn read_user_setting(git_directory: &Path, key: &str) -> Option<Vec<u8>> {
    // `File::from_globals` would also run `git`, to find its installation's configuration.
    let files = [Source::System, Source::Git, Source::User].into_iter().filter_map(|source| {
        let path = source.storage_location(&mut |name| env::var_os(name))?;
        path.is_file().then(|| Metadata::from(source).at(path))
    });
    let home = env::home_dir();
    let includes = includes::Options::follow(
        interpolate::Context { home_dir: home.as_deref(), ..Default::default() },
        includes::conditional::Context { git_dir: Some(git_directory), ..Default::default() },
    );
    let options = init::Options { includes, ..Default::default() };
    Some(File::from_paths_metadata(files, options).ok()??.string(key)?.into())
}
