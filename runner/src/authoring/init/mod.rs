//! A first `donegate.toml`, from what a repository's projects already use.

mod cargo;
mod directory;
mod format;
mod go;
mod jvm;
mod native;
mod node;
mod project;
mod python;
mod scripting;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use donegate_core::support::workspace::Workspace;

use self::directory::{Directory, FileIndex};
pub use self::format::SCHEMA_FILE;
pub use self::project::ProposedCheck;
use self::project::{Installation, NOT_INSTALLED, Project, is_auxiliary};

/// The deepest directory, below the start directory, that is searched for a project.
const MAX_DEPTH: usize = 4;

/// The projects that were detected before the current one.
#[derive(Clone, Copy)]
struct Context {
    /// A parent directory has a project with tests.
    is_nested: bool,
    /// The same directory has a project with tests.
    is_tested: bool,
}

/// The functions that detect each ecosystem's project in one directory.
const DETECTORS: [fn(Directory, Context) -> Option<Project>; 9] = [
    cargo::detect_project,
    node::detect_project,
    python::detect_project,
    go::detect_project,
    jvm::detect_project,
    scripting::detect_deno_project,
    scripting::detect_ruby_project,
    scripting::detect_php_project,
    native::detect_project,
];

/// The checks that suit a repository.
#[derive(Debug, Default)]
pub struct Proposal {
    pub checks: Vec<ProposedCheck>,
    /// Build directories to cache between runs.
    pub cache: Vec<String>,
}

impl Proposal {
    /// Reads the manifests in and under the start directory. It runs nothing.
    pub fn for_workspace(workspace: &Workspace) -> Self {
        let index = FileIndex::scan(workspace);
        let start = index.get_start();
        let mut projects = detect_projects(start);
        // Where a project has tests, a Makefile nearly always wraps them.
        if !projects.iter().any(|(_, project)| project.is_tested) {
            let make =
                native::detect_makefile(start).filter(|it| it.is_tested || projects.is_empty());
            projects.extend(make.map(|project| (start, project)));
        }
        let usable: Vec<Directory> = (projects.iter())
            .filter(|(_, it)| it.is_tested && it.installation != Installation::Missing)
            .map(|(directory, _)| *directory)
            .collect();
        let has_start_project = projects.iter().any(|(directory, _)| directory.is_start());

        let mut proposal = Self::default();
        for (directory, mut project) in projects {
            // A subdirectory's tests never replace those of the start directory.
            let has_alternative = if directory.is_start() {
                usable.iter().any(|other| other.is_start())
            } else {
                has_start_project || !usable.is_empty()
            };
            if project.installation == Installation::Missing && has_alternative {
                for check in &mut project.checks {
                    check.disabled_reason.get_or_insert(NOT_INSTALLED);
                }
            } else {
                proposal.cache.extend(project.cache);
            }
            proposal.checks.extend(project.checks);
        }
        proposal
    }
}

fn detect_projects(start: Directory<'_>) -> Vec<(Directory<'_>, Project)> {
    let mut projects: Vec<(Directory, Project)> = Vec::new();
    let mut members: [HashSet<PathBuf>; DETECTORS.len()] = Default::default();
    let mut tested: HashSet<&Path> = HashSet::new();
    let is_searched = |directory: &Directory| {
        directory.get_relative_path().split('/').count() <= MAX_DEPTH && !is_auxiliary(*directory)
    };
    for directory in start.list_descendants().filter(is_searched) {
        let is_nested = directory.path.ancestors().skip(1).any(|path| tested.contains(path));
        for (detect, members) in DETECTORS.iter().zip(&mut members) {
            if members.contains(directory.path) {
                continue;
            }
            let context = Context { is_nested, is_tested: tested.contains(directory.path) };
            let Some(mut project) = detect(directory, context) else { continue };
            members.extend(project.members.drain(..));
            // Bindings and tools inside another project are rarely set up with it.
            if is_nested && project.installation == Installation::Unknown {
                project.installation = Installation::Missing;
            }
            if project.is_tested {
                tested.insert(directory.path);
            }
            if !project.checks.is_empty() {
                projects.push((directory, project));
            }
        }
    }
    projects
}
