//! Checks from the scripts of a JavaScript package or workspace.

mod package;
mod script;

use std::collections::HashMap;

use donegate_core::support::document::Format;
use donegate_core::support::paths::find_on_path;

use self::package::{Kind, Package, Step, remove_duplicates};
use super::Context;
use super::directory::Directory;
use super::project::{Installation, Project, is_auxiliary, list_members, list_strings};

const MANIFEST: &str = "package.json";

/// The files that each manager writes when it installs.
const INSTALLATION_FILES: [(&str, &str); 6] = [
    ("pnpm", "node_modules/.pnpm"),
    ("yarn", "node_modules/.yarn-integrity"),
    ("yarn", "node_modules/.yarn-state.yml"),
    ("yarn", ".pnp.cjs"),
    ("bun", "node_modules/.bun"),
    ("npm", "node_modules/.package-lock.json"),
];

const LOCK_FILES: [(&str, &str); 5] = [
    ("npm", "package-lock.json"),
    ("pnpm", "pnpm-lock.yaml"),
    ("yarn", "yarn.lock"),
    ("bun", "bun.lock"),
    ("bun", "bun.lockb"),
];

pub(super) fn detect_project(directory: Directory, _: Context) -> Option<Project> {
    directory.find_first_file(&[MANIFEST, "pnpm-workspace.yaml"])?;
    // `init` can start in a member, whose dependencies are installed at its workspace's root.
    let is_owner = |it: &Directory| directory.is_start() && !list_member_globs(*it).is_empty();
    let owner = directory.list_ancestors().find(is_owner).unwrap_or(directory);
    let is_installed = [directory, owner]
        .iter()
        .any(|it| it.find_first_file(&["node_modules", ".pnp.cjs"]).is_some());
    let manager = select_manager(owner, is_installed);
    let runs_hooks = manager != "yarn" || !owner.has_file(".yarnrc.yml");
    let load = |directory| Package::load(directory, manager, runs_hooks);
    let root = load(directory);
    let members = list_members(directory, MANIFEST, &list_member_globs(directory));
    let members: Vec<_> = members.into_iter().map(load).collect();

    let mut project = Project::default();
    add_checks(&mut project, &root, &members);
    project.members = members.iter().map(|member| member.directory.path.to_owned()).collect();
    if is_installed {
        project.installation = Installation::Present;
    } else if root.list_dependencies().next().is_some() || !members.is_empty() {
        project.installation = Installation::Missing;
    }
    Some(project)
}

/// The manager that installed the dependencies, else the declared one, else that of the lock file.
fn select_manager(directory: Directory, is_installed: bool) -> &'static str {
    let manifest = directory.read_document(MANIFEST, Format::Json);
    let declared = manifest["packageManager"].as_str().and_then(|it| it.split('@').next());
    let has_file = |(_, file): &&(&str, &str)| directory.has_file(file);
    let mut candidates = (INSTALLATION_FILES.iter().filter(has_file))
        .chain(LOCK_FILES.iter().filter(|(manager, _)| Some(*manager) == declared))
        .chain(LOCK_FILES.iter().filter(has_file))
        .map(|(manager, _)| *manager);
    // Any manager can run scripts from an existing `node_modules`.
    let is_replaceable = is_installed && !directory.has_file(".pnp.cjs");
    candidates.find(|manager| !is_replaceable || find_on_path(manager).is_some()).unwrap_or("npm")
}

fn list_member_globs(directory: Directory) -> Vec<String> {
    let workspaces = &directory.read_document(MANIFEST, Format::Json)["workspaces"];
    let pnpm = directory.read_document("pnpm-workspace.yaml", Format::Yaml);
    [&pnpm["packages"], workspaces, &workspaces["packages"]]
        .into_iter()
        .flat_map(list_strings)
        .collect()
}

/// A member gets the kinds of scripts that the root lacks. It also gets its own test check in place
/// of a recursive one, so that an edit to one package reuses the results of the others.
fn add_checks(project: &mut Project, root: &Package, members: &[Package]) {
    let mut root_steps = root.list_steps();
    let scripts = &root.manifest["scripts"];
    let is_split = !members.is_empty()
        && scripts["posttest"].is_null()
        && matches!(&script::list_commands(scripts, "test", false)[..], [only] if script::is_recursive_test(only));
    if is_split {
        root_steps.retain(|step| step.kinds[0] != Kind::Test);
        root_steps.extend(root.create_step(Kind::Build, "pretest").filter(|_| root.runs_hooks));
    }
    remove_duplicates(&mut root_steps);

    let runs_member_tests = root_steps.iter().any(|step| {
        step.kinds.contains(&Kind::Test) && step.commands.iter().any(script::delegates_to_members)
    });
    let mut member_steps = Vec::new();
    for member in members {
        let mut steps = member.list_steps();
        // The root's script can start a member's, as through turbo.
        let is_watching = |step: &Step| step.commands.iter().any(script::watches_without_ci);
        if steps.iter().any(is_watching) {
            let tests = root_steps.iter_mut().filter(|step| step.kinds.contains(&Kind::Test));
            for step in tests.filter(|step| !step.run.starts_with("CI=")) {
                step.run.insert_str(0, "CI=true ");
            }
        }
        if runs_member_tests {
            remove_duplicates(&mut steps);
        }
        steps.retain(|step| {
            !root_steps.iter().any(|root_step| root_step.kinds.contains(&step.kinds[0]))
                && (!is_auxiliary(member.directory) || is_split && step.name == "test")
        });
        remove_duplicates(&mut steps);
        member_steps.push(Some(steps));
    }

    let (root_builds, root_steps): (Vec<_>, Vec<_>) = root_steps.into_iter().partition(is_build);
    let root_build_ids = add_steps(project, root, root_builds, Vec::new());
    let mut graph =
        MemberGraph { members, steps: member_steps, build_ids: HashMap::new(), root_build_ids };
    let mut build_ids = graph.root_build_ids.clone();
    for index in 0..members.len() {
        build_ids.extend(graph.add_member(project, index));
    }
    add_steps(project, root, root_steps, build_ids);
}

fn is_build(step: &Step) -> bool {
    step.kinds.contains(&Kind::Build)
}

/// Adds `steps`, after the checks `build_ids` and the package's own build. Returns the ids that a
/// check needs in `depends_on` to see all those builds.
fn add_steps(
    project: &mut Project,
    package: &Package,
    mut steps: Vec<Step>,
    mut build_ids: Vec<String>,
) -> Vec<String> {
    build_ids.sort();
    build_ids.dedup();
    steps.sort_by_key(|step| !is_build(step));
    for step in steps {
        project.is_tested |= step.kinds.contains(&Kind::Test);
        let name = format!("{}-{}", package.manager, step.name.replace(':', "-"));
        let check = project.add_check(package.directory, &name, step.run.as_str(), MANIFEST);
        check.depends_on = build_ids.clone();
        check.disabled_reason = step.disabled_reason;
        if is_build(&step) && step.disabled_reason.is_none() {
            build_ids = vec![check.id.clone()];
        }
    }
    build_ids
}

/// Adds each member's checks after those of the members that it imports.
struct MemberGraph<'a> {
    members: &'a [Package<'a>],
    /// `None` once the member has been visited, which also breaks cycles.
    steps: Vec<Option<Vec<Step>>>,
    build_ids: HashMap<usize, Vec<String>>,
    root_build_ids: Vec<String>,
}

impl MemberGraph<'_> {
    /// Returns the ids of the builds that the member's dependents need.
    fn add_member(&mut self, project: &mut Project, index: usize) -> Vec<String> {
        if let Some(steps) = self.steps[index].take() {
            let members = self.members;
            let mut build_ids = self.root_build_ids.clone();
            for name in members[index].list_dependencies() {
                if let Some(other) = members.iter().position(|it| it.manifest["name"] == **name) {
                    build_ids.extend(self.add_member(project, other));
                }
            }
            self.build_ids.insert(index, add_steps(project, &members[index], steps, build_ids));
        }
        self.build_ids.get(&index).cloned().unwrap_or_default()
    }
}
