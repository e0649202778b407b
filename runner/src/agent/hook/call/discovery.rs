//! Finds the workspaces of a session, and the criteria files in each.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use donegate_core::rules::base::{Base, ChangeSet};
use donegate_core::support::error::Result;
use donegate_core::support::workspace::{CRITERIA_FILES, Workspace};
use donegate_host::Capabilities;
use donegate_tree::{Repository, Tree};

use crate::agent::hook::event::Event;
use crate::agent::hook::payload::Call;
use crate::agent::hook::sessions::{SessionRecord, may_have_run_since, to_system_time};
use crate::agent::session_gate::{
    GateKey, LatestTurn, TurnState, load_latest_turns, may_have_gate,
};
use crate::goal::Goals;

/// A directory that is neither a repository nor gated can be of any size.
const MAX_DEPTH_OUTSIDE_PROJECT: usize = 2;

/// A stop does not search, so that an ungated one takes constant time.
pub fn should_search(event: Event) -> bool {
    matches!(event, Event::SessionStart | Event::Prompt { .. })
}

/// The relative directories of the criteria files in `workspace`.
pub fn search_criteria(workspace: &Workspace) -> BTreeSet<PathBuf> {
    let is_project = workspace.root.join(".git").exists() || workspace.find_criteria().is_some();
    let max_depth = if is_project { usize::MAX } else { MAX_DEPTH_OUTSIDE_PROJECT };
    // A gate reports an unreadable tree itself, and an ungated workspace has nothing to report.
    let tree = Tree::scan_names(&workspace.root, &CRITERIA_FILES, max_depth).unwrap_or_default();
    list_criteria_directories(&tree, &workspace.root)
}

/// The directories of the criteria files in `tree`. A nested repository is another workspace.
pub fn list_criteria_directories(tree: &Tree, root: &Path) -> BTreeSet<PathBuf> {
    let is_criteria = |path: &&Path| {
        // Comparing bytes first is much faster than comparing components.
        let bytes = path.as_os_str().as_encoded_bytes();
        CRITERIA_FILES.iter().any(|name| bytes.ends_with(name.as_bytes()) && path.ends_with(name))
    };
    let is_repository = |directory: &Path| {
        !directory.as_os_str().is_empty() && root.join(directory).join(".git").exists()
    };
    let files = tree.entries().iter().map(|entry| entry.path()).filter(is_criteria);
    files
        .filter_map(Path::parent)
        .filter(|directory| !directory.ancestors().any(is_repository))
        .map(Path::to_owned)
        .collect()
}

/// The gated workspace whose tree includes the files of `workspace`. Those stay under its gate if
/// there is no repository, or if `git init` has made their directory a workspace of its own.
pub fn find_outer_workspace(workspace: &Workspace, state_directory: &Path) -> Option<Workspace> {
    let root = workspace.root.ancestors().skip(1).find(|it| may_have_gate(state_directory, it))?;
    let outer = Workspace { root: root.to_owned(), start: workspace.start.clone() };
    let includes_files = match Repository::open(root).ok()? {
        Some(repository) => {
            let prefix = [outer.relative(&workspace.root).as_os_str().as_bytes(), b"/"].concat();
            let tracked = repository.read_tracked_paths(b"").ok()?;
            tracked.list().iter().any(|path| path.starts_with(&prefix))
        }
        None => {
            let parent = Workspace { start: workspace.root.parent()?.to_owned(), ..outer.clone() };
            !workspace.root.join(".git").exists() && parent.find_criteria().is_some()
        }
    };
    includes_files.then_some(outer)
}

/// The session's first workspace, those in `named`, and the others that it may have changed.
pub fn list_workspaces(
    goals: &Goals,
    call: &Call,
    record: &SessionRecord,
    named: Vec<Workspace>,
) -> Result<Vec<Workspace>> {
    let Some(session) = &call.session else { return Ok(named) };
    let mut workspaces = Vec::from_iter(record.get_first_workspace());
    for workspace in named {
        if workspaces.iter().all(|other| other.root != workspace.root) {
            workspaces.push(workspace);
        }
    }
    let mut other_roots: BTreeSet<_> = record.list_other_roots().cloned().collect();
    // This session continues an interrupted turn, in its worktrees too.
    for Workspace { root, .. } in &workspaces {
        let turns = load_stored_turns(goals, root, session)?.into_values();
        let open_turns = turns.filter(|turn| turn.is_open);
        other_roots.extend(open_turns.flat_map(|turn| list_created_worktrees(root, &turn)));
    }
    for root in other_roots {
        if workspaces.iter().any(|other| other.root == root) {
            continue;
        }
        let turns = load_latest_turns(goals, &root)?;
        // A workspace in which another session has run since is that session's, unless this
        // session is still working in it.
        let is_own = |latest: &LatestTurn| {
            latest.session == *session
                || record.has_entered(&root) && latest.open_sessions.contains(session)
        };
        if turns.values().all(is_own)
            && !(turns.is_empty() && is_unchanged_checkout(&root, goals.state()))
        {
            workspaces.push(Workspace { start: root.clone(), root });
        }
    }
    Ok(workspaces)
}

/// The last turn of each gate in `root`. A changed worktree that no hook has seen has the open
/// turns during which it was created.
pub fn load_previous_turns(
    goals: &Goals,
    root: &Path,
    session: &str,
) -> Result<BTreeMap<GateKey, TurnState>> {
    let mut turns = load_stored_turns(goals, root, session)?;
    if !turns.is_empty() {
        return Ok(turns);
    }
    let Ok(Some(repository)) = Repository::open(root) else { return Ok(turns) };
    let mut other_roots = Vec::from_iter(repository.get_main_worktree().map(Path::to_owned));
    other_roots.extend(repository.list_worktrees_since(UNIX_EPOCH));
    for other_root in other_roots {
        for (key, turn) in load_stored_turns(goals, &other_root, session)? {
            if turn.is_open && list_created_worktrees(root, &turn).iter().any(|it| it == root) {
                let key = GateKey { root: root.to_owned(), ..key };
                turns.entry(key).or_insert(TurnState { base: None, ..turn });
            }
        }
    }
    if !turns.is_empty() && is_unchanged_checkout(root, goals.state()) {
        turns.clear();
    }
    Ok(turns)
}

/// The last stored turn of each gate in `root`. It is open if a session other than `session` may
/// have changed the tree since, because one session's stop does not end another's turn.
fn load_stored_turns(
    goals: &Goals,
    root: &Path,
    session: &str,
) -> Result<BTreeMap<GateKey, TurnState>> {
    let resolve_turn = |LatestTurn { mut turn, open_sessions, .. }| {
        let time = turn.start_time.unwrap_or_default();
        let mut others = open_sessions.iter().filter(|other| *other != session);
        turn.is_open =
            turn.is_open || others.any(|it| may_have_run_since(goals.state(), it, root, time));
        turn
    };
    let turns = load_latest_turns(goals, root)?.into_iter();
    Ok(turns.map(|(key, latest)| (key, resolve_turn(latest))).collect())
}

/// The base of `turn` in the workspace `root`. A worktree that was created during the turn has no
/// recording, and starts at the commit that it first checked out.
pub fn resolve_turn_base(root: &Path, turn: &TurnState) -> Option<Base> {
    turn.base.clone().map(Base::Recorded).or_else(|| {
        let is_created = list_created_worktrees(root, turn).iter().any(|it| it == root);
        is_created.then(|| find_initial_base(root))?
    })
}

/// The worktrees of the repository in `root` that were created since the start of `turn`.
fn list_created_worktrees(root: &Path, turn: &TurnState) -> Vec<PathBuf> {
    match (Repository::open(root), turn.start_time) {
        (Ok(Some(repository)), Some(time)) => repository.list_worktrees_since(to_system_time(time)),
        _ => Vec::new(),
    }
}

fn find_initial_base(root: &Path) -> Option<Base> {
    Repository::open(root).ok()??.read_initial_commit().map(Base::Revision)
}

/// Whether the files in `root` are those that git first checked out there.
fn is_unchanged_checkout(root: &Path, state_directory: &Path) -> bool {
    find_initial_base(root).is_some_and(|base| {
        ChangeSet::load(&base, root, state_directory, &Capabilities::default(), false)
            .is_ok_and(|change_set| change_set.changes.is_empty())
    })
}
