//! Runs [`handle_event`] on seeded random histories of an in-memory repository, and compares each
//! reply with what really happened: who changed what, and what was evaluated or reported since.

use std::collections::{BTreeMap, BTreeSet};

use donegate_core::support::error::Result;

use super::*;
use crate::agent::session_gate::{ConfigPart, Difference, GateKey, TreeDigests, TurnState};

const ROOTS: [&str; 2] = ["/main", "/linked"];
const DIRECTORIES: [&str; 2] = ["", "sub"];
const MAX_REFUSALS: u32 = 2;
const USER_PROMPT: Event = Event::Prompt { is_automatic: false };
/// The indices of a directory's files. Each write gives a file a new version, and 0 is a deletion.
const CRITERIA: usize = 0;
const PROTECTED: usize = 1;
const CODE: usize = 2;

type Files = [u32; 3];

struct ModelGoal {
    key: GateKey,
    state: GoalState,
    frozen: Files,
    counters: RefusalCounters,
    since: i64,
    creation_time: i64,
}

/// What the hook reads and writes.
#[derive(Default)]
struct Store {
    files: BTreeMap<GateKey, Files>,
    goals: Vec<ModelGoal>,
    turns: BTreeMap<(u32, GateKey), TurnState>,
    latest: BTreeMap<GateKey, TurnState>,
}

/// What happened in one call of the hook.
#[derive(Default)]
struct Reply {
    is_refused: bool,
    has_deferral_notice: bool,
    evaluation_count: usize,
}

#[derive(Default)]
struct Model {
    store: Store,
    reply: Reply,
    event: Option<Event>,
    /// The source of versions, configuration ids and times.
    clock: u32,
    session: u32,
    /// The workspaces that each session has entered.
    roots: BTreeMap<u32, BTreeSet<&'static str>>,
    failing_versions: BTreeSet<u32>,
    /// The versions of criteria and protected files that an agent wrote, and no user accepted.
    agent_versions: BTreeSet<u32>,
    /// The gates under which an agent has changed a file since the last pass or notice.
    unverified: BTreeSet<GateKey>,
    history: Vec<String>,
}

fn build_key(root: &str, directory: &str) -> GateKey {
    GateKey { root: root.into(), directory: directory.into() }
}

fn get_part(file: usize) -> ConfigPart {
    if file == CRITERIA { ConfigPart::Criteria } else { ConfigPart::Protected("file".into()) }
}

impl Session for Model {
    fn get_call_time(&self) -> i64 {
        self.clock.into()
    }

    fn list_goals(&mut self) -> Vec<GoalEntry> {
        let goals = self.store.goals.iter().enumerate().filter(|(_, goal)| {
            let is_visible = self.list_keys().contains(&goal.key);
            is_visible && goal.state.origin != Origin::SessionGate && goal.state.status.is_open()
        });
        goals
            .map(|(index, goal)| GoalEntry {
                id: index.to_string(),
                directory: goal.key.get_path(),
                creation_time: goal.creation_time,
            })
            .collect()
    }

    fn list_gates(&mut self) -> Vec<GateEntry> {
        let build_entry = |key: GateKey| GateEntry {
            repository: "/main/.git".into(),
            is_nearest: key.directory.as_os_str().is_empty(),
            own: self.store.turns.get(&(self.session, key.clone())).cloned(),
            latest: self.store.latest.get(&key).cloned(),
            key,
        };
        self.list_keys().into_iter().map(build_entry).collect()
    }

    fn load_goal(&mut self, goal_id: &str) -> Result<GoalState> {
        let goal = self.get_goal(goal_id);
        let is_block_unreported =
            is_block_unreported(&goal.counters, goal.state.status, goal.since);
        Ok(GoalState { is_block_unreported, ..goal.state.clone() })
    }

    fn scan_tree(&mut self, key: &GateKey, _: Option<&str>) -> TreeDigests {
        let files = self.store.files.iter().filter(|(other, _)| other.root == key.root);
        let tree = Some(format!("{:?}", files.map(|(_, files)| files).collect::<Vec<_>>()));
        let subtree = key.directory.parent().map(|_| format!("{:?}", self.store.files[key]));
        TreeDigests { tree, subtree }
    }

    fn record_base(&mut self, _: &GateKey, _: &str) -> Option<String> {
        None
    }

    fn list_differences(
        &mut self,
        key: &GateKey,
        goal_id: &str,
        includes_protected: bool,
    ) -> Result<BTreeSet<Difference>> {
        let (current, frozen) = (self.store.files[key], self.get_goal(goal_id).frozen);
        let files = [CRITERIA].into_iter().chain(includes_protected.then_some(PROTECTED));
        let differing = files.filter(|&file| current[file] != frozen[file]);
        Ok(differing
            .map(|file| Difference {
                part: get_part(file),
                digest: Some(current[file].to_string()),
            })
            .collect())
    }

    fn freeze_gate(
        &mut self,
        key: &GateKey,
        goal_id: Option<&str>,
        inheritance: Option<Inheritance>,
    ) -> Result<Option<String>> {
        let mut frozen = self.store.files[key];
        for file in [CRITERIA, PROTECTED] {
            if let Some(Inheritance { goal_id, parts }) = inheritance
                && parts.is_none_or(|parts| parts.iter().any(|it| it.part == get_part(file)))
            {
                frozen[file] = self.get_goal(goal_id).frozen[file];
            }
        }
        if frozen[CRITERIA] == 0 {
            return Ok(None);
        }
        let goal_id =
            goal_id.map_or_else(|| self.create_goal(key, Origin::SessionGate), str::to_owned);
        if self.get_goal(&goal_id).frozen[..CODE] != frozen[..CODE] {
            self.amend_goal(&goal_id, frozen);
        }
        Ok(Some(goal_id))
    }

    fn save_turn(&mut self, key: &GateKey, turn: Option<&TurnState>) -> Result<()> {
        self.assert(turn.is_some(), "an agent's deletion removed a gate");
        self.store.turns.extend(turn.map(|turn| ((self.session, key.clone()), turn.clone())));
        self.store.latest.extend(turn.map(|turn| (key.clone(), turn.clone())));
        Ok(())
    }

    fn reset_counters(&mut self, goal_id: &str) -> Result<()> {
        let goal = self.get_goal(goal_id);
        goal.counters.reset();
        goal.counters.reported_block_time = Some(goal.since);
        Ok(())
    }

    fn resume_goal(&mut self, goal_id: &str) -> Result<()> {
        let status = self.get_goal(goal_id).state.status;
        self.assert(matches!(status, Blocked | Complete), "the hook resumed a disabled gate");
        self.set_status(goal_id, Active);
        Ok(())
    }

    fn handle_goal(&mut self, goal_id: &str, gate: Option<(&GateKey, &TurnState)>) -> Result<bool> {
        let state = self.load_goal(goal_id)?;
        let action = decide_goal_action(&state, self.event.unwrap());
        let is_refused = match action {
            GoalAction::Allow | GoalAction::CountTurn => false,
            GoalAction::Block => {
                if state.status == Active {
                    self.set_status(goal_id, Blocked);
                }
                false
            }
            GoalAction::ResumeAndEvaluate if gate.is_none() => true,
            GoalAction::ResumeAndEvaluate | GoalAction::Evaluate => self.evaluate_goal(goal_id),
        };
        if !is_refused && self.load_goal(goal_id)?.is_block_unreported {
            let goal = self.get_goal(goal_id);
            goal.counters.reported_block_time = Some(goal.since);
            // A goal that was already inactive says nothing about the tree.
            if gate.is_some() || state.status == Active {
                self.mark_verified(goal_id);
            }
        }
        self.reply.is_refused |= is_refused;
        Ok(is_refused)
    }

    fn send_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Deferred(_) => self.reply.has_deferral_notice = true,
            Notice::Disabled { goal_id, .. } => self.mark_verified(goal_id),
            Notice::Amended { .. } | Notice::Pending { .. } => {}
            Notice::Error(error) | Notice::Rejected(error) => panic!("{error}"),
        }
    }
}

impl Model {
    #[track_caller]
    fn assert(&self, condition: bool, fault: &str) {
        assert!(condition, "{fault}, after:\n{}", self.history.join("\n"));
    }

    fn advance_clock(&mut self) -> u32 {
        self.clock += 1;
        self.clock
    }

    fn list_keys(&self) -> Vec<GateKey> {
        let roots = self.roots[&self.session].iter();
        roots.flat_map(|root| DIRECTORIES.map(|directory| build_key(root, directory))).collect()
    }

    fn get_goal(&mut self, goal_id: &str) -> &mut ModelGoal {
        &mut self.store.goals[goal_id.parse::<usize>().unwrap()]
    }

    fn create_goal(&mut self, key: &GateKey, origin: Origin) -> String {
        let clock = self.advance_clock();
        let state = GoalState {
            status: Active,
            origin,
            is_measurable: origin == Origin::SessionGate || !clock.is_multiple_of(3),
            gates_tasks: clock.is_multiple_of(2),
            config_id: clock.into(),
            is_block_unreported: false,
            proof_digest: None,
        };
        let (key, frozen) = (key.clone(), self.store.files[key]);
        self.store.goals.push(ModelGoal {
            key,
            state,
            frozen,
            counters: Default::default(),
            since: 0,
            creation_time: clock.into(),
        });
        (self.store.goals.len() - 1).to_string()
    }

    fn amend_goal(&mut self, goal_id: &str, frozen: Files) {
        let config_id = self.advance_clock().into();
        let goal = self.get_goal(goal_id);
        if goal.state.status != Cancelled {
            (goal.frozen, goal.state.config_id) = (frozen, config_id);
        }
        if goal.state.status == Complete {
            self.set_status(goal_id, Active);
        }
    }

    fn set_status(&mut self, goal_id: &str, status: GoalStatus) {
        let since = self.advance_clock().into();
        let goal = self.get_goal(goal_id);
        (goal.state.status, goal.state.proof_digest, goal.since) = (status, None, since);
    }

    /// Only a gate, or a user's goal with checks, speaks for the files of its directory.
    fn mark_verified(&mut self, goal_id: &str) {
        let goal = self.get_goal(goal_id);
        if goal.state.is_measurable && goal.state.origin != Origin::Agent {
            let key = goal.key.clone();
            self.unverified.remove(&key);
        }
    }

    fn evaluate_goal(&mut self, goal_id: &str) -> bool {
        self.reply.evaluation_count += 1;
        let ModelGoal { key, state, frozen, .. } = self.get_goal(goal_id);
        let (key, origin, frozen) = (key.clone(), state.origin, *frozen);
        let is_tampered =
            frozen[..CODE].iter().any(|version| self.agent_versions.contains(version));
        let is_exempt = origin != Origin::SessionGate;
        self.assert(!is_tampered || is_exempt, "an agent's change was adopted");
        let current = self.store.files[&key];
        let passes = current[PROTECTED] == frozen[PROTECTED]
            && !self.failing_versions.contains(&current[CODE]);
        let tree_digest = self.scan_tree(&key, None).tree;
        let stop = FailedStop {
            session: Some(self.session.to_string()),
            registration: String::new(),
            time: 0,
            tree_digest: tree_digest.clone(),
            output_digest: String::new(),
        };
        let state = EvaluationState {
            origin,
            status: Active,
            verdict: if passes { Verdict::Complete } else { Verdict::Incomplete },
            blame: BlameState { has_regression: true, ..BlameState::default() },
            stop: StopState {
                stop,
                has_denial: false,
                max_refusals: MAX_REFUSALS,
                exhausted_budget: None,
            },
        };
        let event = self.event.unwrap();
        match decide_outcome(&mut self.get_goal(goal_id).counters, state, event) {
            Outcome::Refuse { .. } => return true,
            Outcome::Accept => {
                self.assert(passes, "a failing tree was accepted");
                self.set_status(goal_id, Complete);
                self.get_goal(goal_id).state.proof_digest = tree_digest;
            }
            Outcome::GiveUp(reason) if reason.blocks_goal() => self.set_status(goal_id, Blocked),
            Outcome::GiveUp(_) | Outcome::Release | Outcome::ReportStatus => {}
        }
        self.mark_verified(goal_id);
        false
    }

    fn send_event(&mut self, event: Event) {
        self.history.push(format!("session {}: {event:?}", self.session));
        (self.event, self.reply) = (Some(event), Reply::default());
        handle_event(self, event);
        let is_verified = self.list_keys().iter().all(|key| !self.unverified.contains(key));
        match event {
            Event::Stop => {
                self.assert(is_verified || self.reply.is_refused, "a change was not evaluated")
            }
            Event::DeferredStop(_) => {
                self.assert(is_verified || self.reply.has_deferral_notice, "a deferral was silent");
                self.assert(self.reply.evaluation_count == 0, "a deferred stop spent the budget");
            }
            _ => {}
        }
    }

    fn write_file(&mut self, rng: &mut fastrand::Rng, key: &GateKey, is_by_agent: bool) -> usize {
        let file = [CRITERIA, PROTECTED, CODE, CODE, CODE, CODE][rng.usize(..6)];
        let is_deletion = is_by_agent && file == CRITERIA && rng.bool();
        let version = if is_deletion { 0 } else { self.advance_clock() };
        self.history.push(format!("{key:?} file {file} = {version}, by agent: {is_by_agent}"));
        if rng.bool() {
            self.failing_versions.insert(version);
        }
        let code_version = self.advance_clock();
        let files = self.store.files.get_mut(key).unwrap();
        files[file] = version;
        // Otherwise a deletion could restore an earlier tree, which would be no change.
        if is_deletion {
            files[CODE] = code_version;
        }
        if is_by_agent {
            self.agent_versions.insert(version);
            let root_key = GateKey { directory: "".into(), ..key.clone() };
            self.unverified.extend([key.clone(), root_key]);
        }
        file
    }

    fn make_agent_edits(&mut self, rng: &mut fastrand::Rng) {
        for _ in 0..rng.usize(..3) {
            if rng.u8(..8) == 0 {
                self.roots.get_mut(&self.session).unwrap().insert(ROOTS[rng.usize(..2)]);
            }
            let key = rng.choice(self.list_keys()).unwrap();
            self.write_file(rng, &key, true);
        }
    }

    /// Runs the agent from a prompt until it is allowed to stop, or is interrupted.
    fn run_turn(&mut self, rng: &mut fastrand::Rng) {
        let mut refusal_count = 0;
        loop {
            let root_count = self.roots[&self.session].len();
            self.make_agent_edits(rng);
            match rng.u8(..16) {
                // No hook has yet seen a workspace that was just entered, until the next prompt.
                0 | 1 if self.roots[&self.session].len() > root_count => {
                    self.send_event(USER_PROMPT)
                }
                0 | 1 => return self.history.push("interrupt".into()),
                2 => return self.send_event(Event::DeferredStop(Deferral::PlanMode)),
                3 => {
                    self.send_event(Event::DeferredStop(Deferral::Subagent));
                    self.make_agent_edits(rng);
                    self.send_event(Event::Prompt { is_automatic: rng.bool() });
                }
                4 => self.send_event(Event::TaskComplete),
                5 => self.send_event(Event::GoalComplete),
                6 => self.send_event(Event::GoalBlocked),
                7 => self.send_event(Event::SessionStart),
                _ => break,
            }
        }
        loop {
            self.send_event(Event::Stop);
            if !self.reply.is_refused {
                break;
            }
            refusal_count += 1;
            let goal_count = self
                .store
                .goals
                .iter()
                .filter(|goal| goal.state.origin != Origin::SessionGate)
                .count();
            let limit = MAX_REFUSALS as usize * (self.list_keys().len() + goal_count);
            self.assert(refusal_count <= limit, "the refusals do not end");
            self.make_agent_edits(rng);
        }
        // A background command edits after the stop, and then reports.
        if rng.u8(..8) == 0 {
            self.make_agent_edits(rng);
            self.send_event(Event::Prompt { is_automatic: true });
            self.run_turn(rng);
        }
    }

    fn change_goal(&mut self, rng: &mut fastrand::Rng) {
        let key = rng.choice(self.list_keys()).unwrap();
        let gate_id = self.store.latest.get(&key).and_then(|turn| turn.goal_id.clone());
        let current = self.store.files[&key];
        match (rng.u8(..8), gate_id) {
            (0, _) => drop(self.create_goal(&key, Origin::Person)),
            (1, _) => drop(self.create_goal(&key, Origin::Agent)),
            (2 | 3, Some(goal_id)) if current[CRITERIA] != 0 => {
                self.agent_versions.retain(|version| !current.contains(version));
                self.amend_goal(&goal_id, current);
                self.history.push(format!("amend {key:?}"));
            }
            _ => {
                let count = self.store.goals.len();
                let goal_id = rng.usize(count.saturating_sub(4)..count).to_string();
                let status =
                    [Active, Active, Paused, Paused, Blocked, Blocked, Cancelled][rng.usize(..7)];
                let state = self.get_goal(&goal_id).state.clone();
                // Cancelling a gate accepts whatever its files become, which the model does not track.
                let is_gate_cancelled = state.origin == Origin::SessionGate && status == Cancelled;
                if state.status.is_open() && !is_gate_cancelled {
                    self.set_status(&goal_id, status);
                    self.history.push(format!("goal {goal_id} is {status}"));
                }
            }
        }
    }

    /// Runs what the user does between two turns, up to the next prompt. Returns how many of the
    /// user's edits that prompt had to adopt.
    fn run_user_actions(&mut self, rng: &mut fastrand::Rng) -> usize {
        if rng.u8(..3) == 0 {
            self.change_goal(rng);
        }
        let key = rng.choice(self.list_keys()).unwrap();
        let is_idle = self.store.latest.values().all(|turn| !turn.is_open);
        let before = self.store.files[&key];
        let has_no_pending =
            self.store.latest.get(&key).is_some_and(|turn| turn.pending.is_empty());
        let is_agents = |version: &u32| self.agent_versions.contains(version);
        let must_adopt = is_idle && has_no_pending && !before[..CODE].iter().any(is_agents);
        let has_edit = rng.bool() && self.write_file(rng, &key, false) != CODE;
        let mut is_resumed = false;
        match rng.u8(..6) {
            0 | 1 => {
                self.session = self.roots.len() as u32;
                self.roots.insert(self.session, [ROOTS[rng.usize(..4) / 3]].into());
                self.send_event(Event::SessionStart);
            }
            2 => (self.session, is_resumed) = (rng.u32(..self.roots.len() as u32), true),
            _ => {}
        }
        let is_interrupted =
            self.store.turns.iter().any(|(id, turn)| id.0 == self.session && turn.is_open);
        if is_resumed {
            self.send_event(Event::SessionStart);
        }
        self.send_event(USER_PROMPT);
        if !(has_edit && must_adopt && !is_interrupted && self.list_keys().contains(&key)) {
            return 0;
        }
        let goal_id = self.store.latest[&key].goal_id.clone().unwrap();
        let frozen = self.get_goal(&goal_id).frozen;
        self.assert(
            frozen[..CODE] == self.store.files[&key][..CODE],
            "a user's change was not adopted",
        );
        1
    }
}

#[test]
fn random_histories_never_leave_an_agents_change_unevaluated_without_a_notice() {
    let mut adoption_count = 0;
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut model =
            Model { clock: 1, history: vec![format!("seed {seed}")], ..Model::default() };
        for root in ROOTS {
            model
                .store
                .files
                .extend(DIRECTORIES.map(|directory| (build_key(root, directory), [1; 3])));
        }
        model.roots.insert(0, [ROOTS[0]].into());
        model.send_event(Event::SessionStart);
        for _ in 0..8 {
            adoption_count += model.run_user_actions(&mut rng);
            model.run_turn(&mut rng);
        }
    }
    assert!(adoption_count > 500, "only {adoption_count} adoptions were checked");
}
