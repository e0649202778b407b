//! Collects secret values from variables, untracked `.env*` files and git's configuration.

use std::collections::VecDeque;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use donegate_tree::Repository;

use super::classify::extract_secrets;
use super::encodings::decode_losslessly;
use super::expand::expand_references;
use super::parse::parse_assignments;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TOTAL_BYTES: usize = 16 << 20;
const MAX_CONFIG_FILES: usize = 1000;
const MAX_DIRECTORY_ENTRIES: usize = 2_000_000;

#[derive(Default)]
pub(super) struct Collection {
    pub values: Vec<String>,
    /// A description of each source that exceeded a limit.
    pub skipped: Vec<String>,
    total_bytes: usize,
    /// Every name and value, in the order read.
    assignments: Vec<(String, String)>,
}

pub(super) fn collect_values(workspace: &Path, variables: &[(String, String)]) -> Collection {
    let mut collection = Collection { assignments: variables.to_vec(), ..Collection::default() };
    let (dotenv_files, repositories) = collection.find_sources(workspace);
    collection.read_git_configs(&repositories);
    collection.read_dotenv_files(workspace, &dotenv_files);
    let expanded = expand_references(&collection.assignments);
    let assignments = collection.assignments.iter().chain(&expanded);
    collection.values =
        assignments.flat_map(|(name, value)| extract_secrets(name, value)).collect();
    collection
}

impl Collection {
    /// Returns the `.env*` files and the repositories under `workspace`, shallowest first.
    fn find_sources(&mut self, workspace: &Path) -> (Vec<PathBuf>, Vec<Repository>) {
        let mut dotenv_files = Vec::new();
        let mut repositories = Vec::new();
        let mut queue = VecDeque::from([workspace.to_owned()]);
        let mut entry_count = 0;
        while let Some(directory) = queue.pop_front() {
            if entry_count > MAX_DIRECTORY_ENTRIES {
                self.skipped.push(format!(
                    "masking of .env files after the first {MAX_DIRECTORY_ENTRIES} directory entries"
                ));
                break;
            }
            let queue_length = queue.len();
            let mut is_generated = false;
            for entry in fs::read_dir(&directory).into_iter().flatten().map_while(Result::ok) {
                entry_count += 1;
                match entry.file_name().as_bytes() {
                    b".git" => repositories.extend(Repository::open(&directory).ok().flatten()),
                    b"node_modules" => {}
                    b"CACHEDIR.TAG" | b"pyvenv.cfg" => is_generated = directory != workspace,
                    _ if entry.file_type().is_ok_and(|kind| kind.is_dir()) => {
                        queue.push_back(entry.path());
                    }
                    name if name.starts_with(b".env") || name.ends_with(b".env") => {
                        dotenv_files.push(entry.path());
                    }
                    _ => {}
                }
            }
            if is_generated {
                queue.truncate(queue_length);
            }
        }
        (dotenv_files, repositories)
    }

    /// A tracked file, such as `.env.example`, is part of the source code and is not masked.
    fn read_dotenv_files(&mut self, workspace: &Path, files: &[PathBuf]) {
        if files.is_empty() {
            return;
        }
        let repository = Repository::open(workspace).ok().flatten();
        let index =
            repository.and_then(|found| found.read_tracked_paths(b"").ok()).unwrap_or_default();
        let tracked_paths = index.list();
        for path in files {
            let relative = path.strip_prefix(workspace).unwrap_or(path).as_os_str().as_bytes();
            // Git tracks a link's target path, and not the content behind it.
            if tracked_paths.binary_search(&relative).is_err() || path.is_symlink() {
                self.read_file(path);
            }
        }
    }

    fn read_git_configs(&mut self, repositories: &[Repository]) {
        let home = env::home_dir().unwrap_or_default();
        let config_home = env::var_os("XDG_CONFIG_HOME").filter(|path| !path.is_empty());
        let config_home = config_home.map_or_else(|| home.join(".config"), PathBuf::from);
        let mut paths = vec![home.join(".gitconfig"), config_home.join("git/config")];
        for Repository { git_dir, common_dir, .. } in repositories {
            paths.extend([common_dir.join("config"), git_dir.join("config.worktree")]);
        }
        let mut index = 0;
        let max_length = paths.len() + MAX_CONFIG_FILES;
        while let Some(path) = paths.get(index).cloned() {
            index += 1;
            // The `path` of `[include]` and `[includeIf]`, whatever the condition is.
            for include in self.read_file(&path) {
                let included = match include.strip_prefix("~/") {
                    Some(relative) => home.join(relative),
                    None => path.with_file_name("").join(include),
                };
                if paths.len() < max_length && !paths.contains(&included) {
                    paths.push(included);
                }
            }
        }
    }

    /// Adds the assignments of the regular file at `path`, and returns the values of its `path` keys.
    fn read_file(&mut self, path: &Path) -> Vec<String> {
        if self.total_bytes > MAX_TOTAL_BYTES {
            return Vec::new();
        }
        let bytes =
            donegate_tree::read_regular_file(path, MAX_FILE_BYTES).unwrap_or_else(|error| {
                self.skipped.push(format!("masking of secrets ({error})"));
                Vec::new()
            });
        self.total_bytes += bytes.len();
        if self.total_bytes > MAX_TOTAL_BYTES {
            self.skipped.push(format!(
                "masking of secrets in files after {}, past the limit of {} MiB in total",
                path.display(),
                MAX_TOTAL_BYTES >> 20
            ));
        }
        let mut includes = Vec::new();
        for (name, value) in parse_assignments(&decode_losslessly(&bytes)) {
            if name.eq_ignore_ascii_case("path") {
                includes.push(value.clone());
            }
            self.assignments.push((name.to_owned(), value));
        }
        includes
    }
}
