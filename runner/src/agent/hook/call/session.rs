//! The ledger and the workspaces, as the [`Session`] that `rules` decides for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use donegate_core::evaluate::scan_protected_workspace;
use donegate_core::support::error::{Error, Result};
use donegate_core::support::text::format_list;
use donegate_core::support::workspace::Workspace;
use donegate_tree::{Repository, Tree};

use super::discovery;
use super::handler::{CallHandler, TreeScan};
use crate::agent::active_goals;
use crate::agent::hook::counters::RefusalCounters;
use crate::agent::hook::event::{Deferral, Event};
use crate::agent::hook::reply::Decision;
use crate::agent::hook::rules::{GateEntry, GoalEntry, GoalState, Inheritance, Notice, Session};
use crate::agent::session_gate::{
    self, ConfigPart, Difference, GateKey, TreeDigests, TurnState, find_nearest_gate,
};
use crate::goal::{GoalStatus, Origin};

/// Each gate costs a scan of the tree at every event.
const MAX_GATE_COUNT: usize = 64;

impl Session for CallHandler<'_> {
    fn get_call_time(&self) -> i64 {
        self.start_time
    }

    fn list_goals(&mut self) -> Vec<GoalEntry> {
        self.collect_entries(Self::list_workspace_goals)
    }

    fn list_gates(&mut self) -> Vec<GateEntry> {
        match &self.call.session {
            Some(session) if active_goals::get_assigned_goal_id().is_none() => self
                .collect_entries(|this, workspace| this.list_workspace_gates(workspace, session)),
            _ => Vec::new(),
        }
    }

    fn load_goal(&mut self, goal_id: &str) -> Result<GoalState> {
        let snapshot = self.load_snapshot(goal_id)?;
        let (goal, criteria) = (&snapshot.goal, snapshot.terms.gate.criteria());
        let proof_digest = match goal.proof.map(|id| self.goals.load_evaluation(id)).transpose()? {
            Some(proof) if self.is_turn_proof(goal, &proof.report)? => proof.tree,
            _ => None,
        };
        Ok(GoalState {
            status: goal.status,
            origin: goal.origin,
            is_measurable: criteria.is_measurable(),
            gates_tasks: criteria.gate_tasks,
            config_id: goal.terms,
            is_block_unreported: self.is_block_unreported(goal)?,
            proof_digest,
        })
    }

    fn scan_tree(&mut self, key: &GateKey, goal_id: Option<&str>) -> TreeDigests {
        let scan = self.load_scan(key, goal_id);
        let tree = scan.tree.as_ref().filter(|_| !key.directory.as_os_str().is_empty());
        let subtree = tree.map(|tree| tree.compute_digest_under(&key.directory));
        TreeDigests { tree: scan.digest.clone(), subtree }
    }

    fn record_base(&mut self, key: &GateKey, goal_id: &str) -> Option<String> {
        let scan = self.load_scan(key, Some(goal_id));
        let snapshot = self.load_snapshot(goal_id).ok()?;
        let load_capabilities = || {
            let start = self.get_workspace(&key.root).start;
            let mut current = snapshot.request(&self.grants, &start).ok()?.capabilities;
            current.deny_read.extend_from_slice(&snapshot.terms.capabilities.deny_read);
            Some(current)
        };
        // A base that cannot be recorded excuses nothing, and must not fail the prompt.
        let (tree, digest) = scan.tree.as_ref().zip(scan.digest.as_ref())?;
        self.goals.record_base(tree, digest, &key.root, load_capabilities).ok()
    }

    fn list_differences(
        &mut self,
        key: &GateKey,
        goal_id: &str,
        includes_protected: bool,
    ) -> Result<BTreeSet<Difference>> {
        self.compare_config(key, goal_id, includes_protected)
    }

    fn freeze_gate(
        &mut self,
        key: &GateKey,
        goal_id: Option<&str>,
        inheritance: Option<Inheritance>,
    ) -> Result<Option<String>> {
        self.store_config(key, goal_id, inheritance)
    }

    fn save_turn(&mut self, key: &GateKey, turn: Option<&TurnState>) -> Result<()> {
        let session = self.call.session.as_deref().unwrap_or_default();
        session_gate::save_turn(&self.goals, key, session, turn)
    }

    fn reset_counters(&mut self, goal_id: &str) -> Result<()> {
        let goal = self.goals.get(goal_id)?;
        RefusalCounters::update(&self.goals, goal_id, |counters| {
            counters.reset();
            counters.reported_block_time =
                (goal.status == GoalStatus::Blocked).then_some(goal.since);
        })
    }

    fn resume_goal(&mut self, goal_id: &str) -> Result<()> {
        self.goals.resume(goal_id).map(drop)
    }

    fn handle_goal(&mut self, goal_id: &str, gate: Option<(&GateKey, &TurnState)>) -> Result<bool> {
        let state = self.load_goal(goal_id)?;
        self.apply_goal_action(goal_id, &state, gate)
    }

    fn send_notice(&mut self, notice: Notice) {
        let text = match notice {
            Notice::Error(error) => return self.decisions.push(Decision::internal_error(error)),
            Notice::Rejected(error) => {
                format!(
                    "your change is not adopted, and the earlier criteria stay in force: {error}"
                )
            }
            Notice::Deferred(Deferral::PlanMode) => {
                "nothing is verified yet: the checks run at the first stop outside plan mode."
                    .to_owned()
            }
            Notice::Deferred(Deferral::Subagent) => {
                "nothing is verified yet: the checks run when the subagents have finished."
                    .to_owned()
            }
            Notice::Disabled { goal_id, status } => {
                let remedy = match status {
                    GoalStatus::Paused => format!("`donegate goal resume {goal_id}` turns it on"),
                    _ => "a new session has a new one".to_owned(),
                };
                format!(
                    "the standing gate {goal_id} is {status}, so nothing is verified; {remedy}."
                )
            }
            Notice::Amended { goal_id } => format!(
                "the standing gate {goal_id} was amended during an agent's turn; `donegate goal log {goal_id}` shows the change."
            ),
            Notice::Pending { key, goal_id, parts } => {
                let format_part = |part: &ConfigPart| match part {
                    ConfigPart::Protected(label) => format!("protected {label}"),
                    _ => format!("the criteria in {}", key.get_path().display()),
                };
                format!(
                    "a change made during an agent's turn is not adopted: {}. \
                     `donegate goal amend {goal_id}` accepts it, and `donegate goal cancel {goal_id}` drops this gate.",
                    format_list(&parts.into_iter().map(format_part).collect::<Vec<_>>())
                )
            }
        };
        self.decisions.push(Decision::Allow { notice: Some(text) });
    }
}

impl CallHandler<'_> {
    /// The current tree of `key`, scanned once for each frozen configuration.
    pub fn load_scan(&mut self, key: &GateKey, goal_id: Option<&str>) -> Rc<TreeScan> {
        let Ok(snapshot) = goal_id.map(|id| self.load_snapshot(id)).transpose() else {
            return Rc::default();
        };
        let cache_key = (key.root.clone(), snapshot.as_ref().map(|snapshot| snapshot.goal.terms));
        if let Some(scan) = self.scans.get(&cache_key) {
            return Rc::clone(scan);
        }
        let result = match snapshot.as_ref().map(|snapshot| &snapshot.terms) {
            Some(config) => scan_protected_workspace(
                &config.gate,
                &config.protection,
                &key.root,
                self.state_directory,
            ),
            None => Tree::scan(&key.root, self.state_directory, &[]).map(|tree| (tree, false)),
        };
        let scan = Rc::new(result.map_or_else(
            |_| TreeScan::default(),
            |(tree, is_reusable)| {
                let digest = Some(tree.compute_digest());
                // The gates of one workspace share equal trees, which bounds the memory.
                let is_equal = |((root, _), scan): &(&(PathBuf, _), &Rc<TreeScan>)| {
                    *root == key.root && scan.digest == digest
                };
                match self.scans.iter().find(is_equal) {
                    Some((_, equal)) => {
                        TreeScan { digest, tree: equal.tree.clone(), is_reusable: false }
                    }
                    None => TreeScan { digest, tree: Some(Arc::new(tree)), is_reusable },
                }
            },
        ));
        self.scans.insert(cache_key, Rc::clone(&scan));
        scan
    }

    /// An error in one workspace does not affect the others.
    fn collect_entries<T>(
        &mut self,
        list: impl Fn(&mut Self, &Workspace) -> Result<Vec<T>>,
    ) -> Vec<T> {
        let mut entries = Vec::new();
        for workspace in self.workspaces.clone() {
            match list(self, &workspace) {
                Ok(listed) => entries.extend(listed),
                Err(error) => self.send_notice(Notice::Error(error)),
            }
        }
        entries
    }

    fn list_workspace_goals(&mut self, workspace: &Workspace) -> Result<Vec<GoalEntry>> {
        // An assigned goal is the same in every workspace.
        let is_assigned = active_goals::get_assigned_goal_id().is_some();
        if is_assigned && self.workspaces.first() != Some(workspace) {
            return Ok(Vec::new());
        }
        let session = self.call.session.as_deref();
        let goals = active_goals::list_session_goals(&self.goals, &workspace.root, session)?;
        if session.is_none()
            && !is_assigned
            && self.call.event != Event::TaskComplete
            && workspace.find_criteria().is_some()
            && !goals
                .iter()
                .any(|goal| (goal.origin, goal.status) == (Origin::Person, GoalStatus::Active))
        {
            self.send_notice(Notice::Error(Error::invalid(
                "the payload has no session id to freeze donegate.toml for; create a goal with `donegate goal new`",
            )));
        }
        let mut entries = Vec::new();
        for goal in goals {
            let directory = goal.workspace.join(self.load_snapshot(&goal.id)?.terms.gate.start());
            entries.push(GoalEntry { id: goal.id, directory, creation_time: goal.created });
        }
        Ok(entries)
    }

    /// The stored gates of `workspace`, and those of its criteria files. A worktree also has the
    /// session's gates of the other worktrees, so that deleting a file there lifts none.
    fn list_workspace_gates(
        &mut self,
        workspace: &Workspace,
        session: &str,
    ) -> Result<Vec<GateEntry>> {
        let root = &workspace.root;
        let repository = find_repository(workspace);
        let mut own = session_gate::load_session_turns(&self.goals, root, session)?;
        let mut latest = discovery::load_previous_turns(&self.goals, root, session)?;
        let mut directories = match own.iter().find(|(_, turn)| turn.goal_id.is_some()) {
            Some((key, turn)) => {
                let scan = self.load_scan(key, turn.goal_id.as_deref());
                let tree = scan.tree.as_ref();
                tree.map(|tree| discovery::list_criteria_directories(tree, root))
                    .unwrap_or_default()
            }
            None if discovery::should_search(self.call.event) => {
                discovery::search_criteria(workspace)
            }
            None => BTreeSet::new(),
        };
        let nearest_file = workspace.find_criteria();
        let nearest_directory = nearest_file.as_ref().and_then(|file| file.parent());
        directories.extend(nearest_directory.map(|it| workspace.relative(it).to_owned()));
        for other in &self.workspaces {
            if latest.is_empty() && other.root != *root && find_repository(other) == repository {
                let turns = session_gate::load_session_turns(&self.goals, &other.root, session)?;
                directories.extend(turns.into_keys().map(|key| key.directory));
            }
        }
        let mut keys: BTreeSet<_> = own.keys().chain(latest.keys()).cloned().collect();
        let mut skipped = Vec::new();
        for directory in directories {
            let key = GateKey { root: root.clone(), directory };
            if keys.len() < MAX_GATE_COUNT || nearest_directory == Some(&key.get_path()) {
                keys.insert(key);
            } else if !keys.contains(&key) {
                skipped.push(key.directory.display().to_string());
            }
        }
        if !skipped.is_empty() {
            let notice = format!(
                "a workspace may have {MAX_GATE_COUNT} criteria files, so those in {} gate nothing; merge them.",
                format_list(&skipped)
            );
            self.decisions.push(Decision::Allow { notice: Some(notice) });
        }
        let nearest = find_nearest_gate(keys.iter(), &workspace.start).cloned();
        let build_entry = |key: GateKey| GateEntry {
            repository: repository.clone(),
            is_nearest: nearest.as_ref() == Some(&key),
            own: own.remove(&key),
            latest: latest.remove(&key),
            key,
        };
        Ok(keys.into_iter().map(build_entry).collect())
    }
}

/// A path that only the worktrees of one repository share.
fn find_repository(workspace: &Workspace) -> PathBuf {
    let repository = Repository::open(&workspace.root).ok().flatten();
    repository.map_or_else(|| workspace.root.clone(), |repository| repository.common_dir)
}
