//! Finds the paths that a check attempted to use, and that it could have used outside the sandbox.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use donegate_fs::is_under_any;

use super::mentions::Mentions;
use super::{Denial, DenialContext, is_recent};
use crate::layout::{Access, KERNEL_DIRECTORIES, Layout};
use crate::read_set::{Attempt, ReadSet, Target};

/// Each denial costs a search of the output.
const MAX_DENIALS: usize = 200;
const MAX_DIRECTORY_ENTRIES: usize = 10_000;
/// A denied manifest implies a grant for its whole package.
const MANIFESTS: [&str; 5] = ["Cargo.toml", "package.json", "go.mod", "pyproject.toml", "pom.xml"];

/// Whether the check renamed a directory of the workspace, or changed a path that overlayfs cannot
/// copy up because its owner has no id in the user namespace.
pub(super) fn has_overlay_rejection(workspace: &Path, read_set: &ReadSet) -> bool {
    let is_lower_directory = |attempt: &Attempt| {
        matches!(&attempt.target, Target::MovedDirectory(path)
            if path.starts_with(workspace) && path.is_dir())
    };
    let user = rustix::process::geteuid();
    let own_ids = (user.as_raw(), rustix::process::getegid().as_raw());
    let copied_paths: BTreeSet<&Path> = read_set
        .paths
        .iter()
        .filter(|(path, uses)| uses.write && !user.is_root() && path.starts_with(workspace))
        .flat_map(|(path, _)| path.ancestors().take_while(|ancestor| *ancestor != workspace))
        .collect();
    let mut copied_files = copied_paths.into_iter().flat_map(Path::symlink_metadata);
    read_set.attempts.iter().any(is_lower_directory)
        || copied_files.any(|file| (file.uid(), file.gid()) != own_ids)
}

/// The latest attempt comes first.
pub(super) fn list_file_denials(
    context: &DenialContext<'_>,
    read_set: &ReadSet,
    mentions: &Mentions,
    is_exec_failure: bool,
) -> Vec<Denial> {
    if read_set.attempts.is_empty() {
        return Vec::new();
    }
    let finder = FileDenialFinder {
        context,
        read_set,
        mentions,
        layout: context.layout_inputs.build_layout(),
        links: OnceCell::new(),
        quoted_names: OnceCell::new(),
    };
    let mut attempts: Vec<_> = read_set.attempts.iter().collect();
    attempts.sort_by_key(|attempt| attempt.later_call_count);
    let candidates = attempts.into_iter().filter_map(|attempt| match &attempt.target {
        Target::HiddenPath(path) => Some((attempt, path, finder.resolve_hidden_path(path)?)),
        Target::ReadOnlyPath(path) => Some((attempt, path, finder.resolve_read_only_path(path)?)),
        _ => None,
    });
    let denials = candidates.take(MAX_DENIALS).filter_map(|(attempt, path, real_path)| {
        let is_mentioned = mentions.contains_path(path, context.workspace);
        let (denial, relevance) = match attempt.target {
            Target::HiddenPath(_) => finder.describe_read(&real_path),
            _ => describe_write(path, &real_path),
        };
        // A shell names the script, and not its missing interpreter.
        let is_failed_program = is_exec_failure
            && is_recent(attempt)
            && read_set.paths.get(path).is_some_and(|uses| uses.content)
            && real_path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
        let uncertain = !is_mentioned && !is_failed_program && relevance != Relevance::Mentioned;
        (!uncertain || relevance == Relevance::Possible && is_recent(attempt))
            .then_some(Denial { uncertain, ..denial })
    });
    denials.collect()
}

/// How a denial relates to the failure, apart from a mention of its whole path.
#[derive(PartialEq, Eq)]
enum Relevance {
    Mentioned,
    Possible,
    /// Programs attempt it routinely, and ignore the error.
    Routine,
}

struct FileDenialFinder<'a> {
    context: &'a DenialContext<'a>,
    read_set: &'a ReadSet,
    mentions: &'a Mentions,
    layout: Layout,
    links: OnceCell<Vec<(&'a Path, PathBuf)>>,
    quoted_names: OnceCell<BTreeSet<&'a str>>,
}

impl FileDenialFinder<'_> {
    fn is_grantable(&self, real_path: &Path) -> bool {
        !is_under_any(real_path, &KERNEL_DIRECTORIES)
            && !real_path.starts_with(self.context.state_directory)
            && real_path.parent().is_some()
    }

    fn has_rule_at_or_under(&self, path: &Path) -> bool {
        self.layout.rules.contains_key(path) || self.layout.list_rules_under(path).next().is_some()
    }

    /// The canonical form of `path`, if it exists on the host and a flag would expose it. For a
    /// hidden symlink to a visible file, it is `path` itself.
    fn resolve_hidden_path(&self, path: &Path) -> Option<PathBuf> {
        let real_path = path.canonicalize().ok()?;
        let is_hidden = match self.layout.get_access(&real_path) {
            Some(Access::Denied) => true,
            None | Some(Access::Private) => !self.has_rule_at_or_under(&real_path),
            Some(_) => return self.is_behind_hidden_link(path).then(|| path.into()),
        };
        (is_hidden && self.is_grantable(&real_path)).then_some(real_path)
    }

    /// The canonical form of `path` must be visible.
    fn is_behind_hidden_link(&self, path: &Path) -> bool {
        matches!(self.layout.get_access(path), None | Some(Access::Private))
            && !self.layout.links.keys().any(|link| path.starts_with(link))
            && self.is_grantable(path)
    }

    /// The nearest existing ancestor of `path`, if the user can write it and checks cannot.
    fn resolve_read_only_path(&self, path: &Path) -> Option<PathBuf> {
        let real_path = path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok())?;
        let access = self.layout.get_access(&real_path);
        (self.is_grantable(&real_path)
            && !matches!(access, Some(Access::Write | Access::Masked | Access::Denied))
            && rustix::fs::access(&real_path, rustix::fs::Access::WRITE_OK).is_ok())
        .then_some(real_path)
    }

    fn describe_read(&self, real_path: &Path) -> (Denial, Relevance) {
        let what = format!("reading {}", real_path.display());
        let link = self.find_link(real_path);
        let is_denied = self.layout.get_access(real_path) == Some(Access::Denied);
        let is_directory = real_path.is_dir();
        let relevance = if is_denied && self.mentions.contains_file_name(real_path)
            || link.is_some_and(|(link, _)| self.mentions.contains_file_name(link))
            || is_directory && self.has_quoted_entry(real_path)
        {
            Relevance::Mentioned
        } else if is_directory && link.is_none() || real_path.starts_with("/run") {
            // A search path, or a daemon that the C library tries.
            Relevance::Routine
        } else {
            Relevance::Possible
        };
        let denial = if is_denied {
            Denial::new(what, "no --deny-read of it")
        } else if real_path.metadata().is_ok_and(|file| file.file_type().is_socket()) {
            Denial::new(
                format!("the host's socket {}", real_path.display()),
                format!("--allow-write {}", quote_path(real_path)),
            )
        } else {
            let linked_path = link.map_or(real_path, |(_, target)| target);
            let granted_path = self.find_package_root(linked_path).unwrap_or(linked_path);
            Denial::new(what, format!("--allow-read {}", quote_path(granted_path)))
        };
        (denial, relevance)
    }

    /// The workspace's symlink that led the check to the hidden `real_path`, and its target.
    fn find_link(&self, real_path: &Path) -> Option<(&Path, &Path)> {
        let links = self.links.get_or_init(|| {
            let paths = self.read_set.paths.keys().map(PathBuf::as_path);
            let links =
                paths.filter(|path| path.starts_with(self.context.workspace) && path.is_symlink());
            links.filter_map(|link| Some((link, self.resolve_hidden_path(link)?))).collect()
        });
        let (link, target) = links.iter().find(|(_, target)| real_path.starts_with(target))?;
        Some((*link, target.as_path()))
    }

    /// A failed import names the module, and not the directory that was searched for it.
    fn has_quoted_entry(&self, directory: &Path) -> bool {
        let quoted_names = self.quoted_names.get_or_init(|| self.mentions.list_quoted_names());
        let entries = directory.read_dir().into_iter().flatten().flatten();
        entries.take(MAX_DIRECTORY_ENTRIES).any(|entry| {
            let file_name = entry.file_name();
            let stem = file_name.to_str().and_then(|name| name.split('.').next());
            stem.is_some_and(|stem| quoted_names.contains(stem))
        })
    }

    /// The package directory that the manifest or executable `file` depends on.
    fn find_package_root<'a>(&self, file: &'a Path) -> Option<&'a Path> {
        let directory = file.parent()?;
        let package = if MANIFESTS.iter().any(|name| file.ends_with(name)) {
            directory
        } else {
            let prefix = directory.parent()?;
            (directory.ends_with("bin") && prefix.join("lib").is_dir()).then_some(prefix)?
        };
        (!self.has_rule_at_or_under(package)).then_some(package)
    }
}

fn describe_write(path: &Path, real_ancestor: &Path) -> (Denial, Relevance) {
    let denial = Denial::new(
        format!("writing {}", path.display()),
        format!("--allow-write {}", quote_path(real_ancestor)),
    );
    let is_bytecode = path.iter().any(|name| name == "__pycache__");
    (denial, if is_bytecode { Relevance::Routine } else { Relevance::Possible })
}

/// The flag is for pasting into a shell, and a check chose the path.
fn quote_path(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}
