//! The decision for one event of a session: which goals and gates it evaluates, when a turn begins
//! and ends, and whose a change is.
//!
//! The invariant: a tree that an agent changed is never left unevaluated, or failing, without a
//! refusal or a notice. A turn therefore closes only after one of those, and an open turn's start
//! and frozen configuration pass to the next turn of any session.

use std::collections::BTreeSet;
use std::path::PathBuf;

use donegate_core::support::error::{Error, Result};

use super::{GateAction, GateState, GoalState, decide_gate_action, replaces_gate};
use crate::agent::hook::event::{Deferral, Event};
use crate::agent::session_gate::{
    ConfigPart, Difference, GateKey, TreeDigests, TurnState, find_nearest_gate,
};
use crate::goal::GoalStatus::{self, Active, Cancelled};

/// All that [`handle_event`] reads and changes. It has no other input or effect.
pub trait Session {
    /// Milliseconds since the Unix epoch, no later than any [`Session::scan_tree`].
    fn get_call_time(&self) -> i64;
    fn list_goals(&mut self) -> Vec<GoalEntry>;
    fn list_gates(&mut self) -> Vec<GateEntry>;
    fn load_goal(&mut self, goal_id: &str) -> Result<GoalState>;
    /// The current tree, with the ignored files that the goal's criteria name.
    fn scan_tree(&mut self, key: &GateKey, goal_id: Option<&str>) -> TreeDigests;
    /// Records the result of [`Session::scan_tree`], and returns the recording's id.
    fn record_base(&mut self, key: &GateKey, goal_id: &str) -> Option<String>;
    fn list_differences(
        &mut self,
        key: &GateKey,
        goal_id: &str,
        includes_protected: bool,
    ) -> Result<BTreeSet<Difference>>;
    /// Freezes the gate's files as the goal `goal_id` or as a new one, except for what `inheritance`
    /// takes from another goal. Returns the goal's id, or `None` if there are no criteria.
    fn freeze_gate(
        &mut self,
        key: &GateKey,
        goal_id: Option<&str>,
        inheritance: Option<Inheritance>,
    ) -> Result<Option<String>>;
    /// `None` removes the gate.
    fn save_turn(&mut self, key: &GateKey, turn: Option<&TurnState>) -> Result<()>;
    fn reset_counters(&mut self, goal_id: &str) -> Result<()>;
    fn resume_goal(&mut self, goal_id: &str) -> Result<()>;
    /// Applies [`super::decide_goal_action`] and [`super::decide_outcome`], and returns whether the
    /// event is refused, here or by another registration of the hook.
    fn handle_goal(&mut self, goal_id: &str, gate: Option<(&GateKey, &TurnState)>) -> Result<bool>;
    fn send_notice(&mut self, notice: Notice);
}

/// An open goal of the user or the agent.
#[derive(Clone, Debug)]
pub struct GoalEntry {
    pub id: String,
    /// The absolute directory in which its checks start.
    pub directory: PathBuf,
    pub creation_time: i64,
}

#[derive(Clone, Debug)]
pub struct GateEntry {
    pub key: GateKey,
    /// Shared by the worktrees of one repository.
    pub repository: PathBuf,
    /// Whether it is the innermost gate that contains the session's directory.
    pub is_nearest: bool,
    /// The state of this session.
    pub own: Option<TurnState>,
    /// The state that any session last stored. It is open while another session may be running.
    pub latest: Option<TurnState>,
}

#[derive(Clone, Copy, Debug)]
pub struct Inheritance<'a> {
    pub goal_id: &'a str,
    /// The differences whose parts are inherited. `None` is every part but the grants.
    pub parts: Option<&'a BTreeSet<Difference>>,
}

#[derive(Debug)]
pub enum Notice<'a> {
    Error(Error),
    /// The user's change could not be frozen, so the earlier configuration stays.
    Rejected(Error),
    Deferred(Deferral),
    /// The gate is paused or cancelled.
    Disabled {
        goal_id: &'a str,
        status: GoalStatus,
    },
    /// `goal amend` ran during the turn, so possibly in the agent's shell.
    Amended {
        goal_id: &'a str,
    },
    /// An agent has changed `parts`, which are not adopted.
    Pending {
        key: &'a GateKey,
        goal_id: &'a str,
        parts: Vec<&'a ConfigPart>,
    },
}

pub fn handle_event(session: &mut impl Session, event: Event) {
    let gates = session.list_gates();
    if matches!(event, Event::SessionStart | Event::Prompt { .. }) {
        for gate in &gates {
            let result = begin_turn(session, gate, &gates, event);
            report_error(session, result);
        }
        return;
    }
    let mut is_refused = false;
    let mut replaced = Vec::new();
    for goal in session.list_goals() {
        let result = session.load_goal(&goal.id).and_then(|state| {
            if replaces_gate(&state) {
                let keys = gates.iter().map(|gate| &gate.key);
                let key = find_nearest_gate(keys, &goal.directory);
                replaced.extend(key.map(|key| (key, goal.creation_time)));
            }
            match event {
                Event::DeferredStop(deferral) if state.status == Active => {
                    session.send_notice(Notice::Deferred(deferral));
                }
                _ => is_refused |= session.handle_goal(&goal.id, None)?,
            }
            Ok(())
        });
        report_error(session, result);
    }
    let mut turns = Vec::new();
    for gate in &gates {
        let result = load_turn(session, gate, &gates, event).and_then(|turn| {
            let Some(turn) = turn else { return Ok(()) };
            let current = session.scan_tree(&gate.key, turn.goal_id.as_deref());
            // A goal that was created during the turn may be the agent's.
            let is_replaced = replaced.iter().any(|&(key, creation_time)| {
                *key == gate.key && turn.start_time.is_none_or(|time| creation_time <= time)
            });
            if !is_replaced {
                is_refused |= handle_gate(session, gate, &turn, &current, event)?;
            }
            turns.push((&gate.key, turn, current));
            Ok(())
        });
        report_error(session, result);
    }
    // One refusal continues the turn for every gate.
    for (key, mut turn, current) in turns {
        let is_accepted = match event {
            Event::Stop | Event::GoalBlocked => !is_refused,
            Event::DeferredStop(Deferral::PlanMode) => turn.start.has_same_tree(&current),
            _ => false,
        };
        turn.is_open = !is_accepted || event == Event::GoalBlocked;
        let result =
            if is_accepted { advance_turn_start(session, key, &mut turn, current) } else { Ok(()) };
        let result = result.and_then(|()| session.save_turn(key, Some(&turn)));
        report_error(session, result);
    }
}

fn report_error(session: &mut impl Session, result: Result<()>) {
    if let Err(error) = result {
        session.send_notice(Notice::Error(error));
    }
}

fn begin_turn(
    session: &mut impl Session,
    gate: &GateEntry,
    gates: &[GateEntry],
    event: Event,
) -> Result<()> {
    let is_automatic = event == Event::Prompt { is_automatic: true };
    // A resumed or compacted session repeats the event, possibly in the middle of a turn.
    if event == Event::SessionStart && gate.own.is_some() {
        return Ok(());
    }
    let mut turns = gates.iter().flat_map(|gate| &gate.own).chain(&gate.latest);
    let turn = if is_automatic || turns.any(|turn| turn.is_open) {
        continue_turn(session, gate, gates)?
    } else {
        adopt_user_changes(session, gate, event)?
    };
    if let Some(goal_id) = turn.as_ref().and_then(|turn| turn.goal_id.as_ref())
        && !is_automatic
    {
        session.reset_counters(goal_id)?;
    }
    session.save_turn(&gate.key, turn.as_ref())
}

/// The last turn of `gate`, or else this session's turn of the same gate in another worktree.
fn find_previous_turn(gate: &GateEntry, gates: &[GateEntry]) -> Option<TurnState> {
    gate.latest.clone().or(gate.own.clone()).or_else(|| {
        let is_counterpart = |other: &&GateEntry| {
            (&other.repository, &other.key.directory) == (&gate.repository, &gate.key.directory)
        };
        let turn = gates.iter().filter(is_counterpart).find_map(|other| other.own.clone())?;
        Some(TurnState { base: None, ..turn })
    })
}

/// The goal of `turn`, unless the user has discarded its configuration by cancelling it.
fn find_source_goal(
    session: &mut impl Session,
    turn: &TurnState,
) -> Result<Option<(String, GoalState)>> {
    let Some(goal_id) = &turn.goal_id else { return Ok(None) };
    let state = session.load_goal(goal_id)?;
    Ok((state.status != Cancelled).then(|| (goal_id.clone(), state)))
}

/// Opens the previous turn of `gate` in this session. Every change since its start is an agent's.
fn continue_turn(
    session: &mut impl Session,
    gate: &GateEntry,
    gates: &[GateEntry],
) -> Result<Option<TurnState>> {
    let previous = find_previous_turn(gate, gates).unwrap_or_default();
    if let Some(own) = gate.own.as_ref().filter(|own| own.is_open || **own == previous) {
        return Ok(Some(TurnState { is_open: true, ..own.clone() }));
    }
    let own_goal = gate.own.as_ref().and_then(|own| own.goal_id.as_deref());
    let source = find_source_goal(session, &previous)?;
    let inheritance = source.as_ref().map(|(goal_id, _)| Inheritance { goal_id, parts: None });
    let goal_id = match session.freeze_gate(&gate.key, own_goal, inheritance) {
        Ok(None) => return Ok(None),
        Ok(goal_id) => goal_id,
        // The next stop tries again, and reports the error if the tree has changed.
        Err(_) if source.is_none() => None,
        Err(error) => return Err(error),
    };
    let mut turn = TurnState { goal_id, is_open: true, ..previous };
    // A different `config_id` marks an amendment, which the turn's end reports.
    if let Some(goal_id) = &turn.goal_id
        && source.is_none_or(|(_, state)| state.config_id == turn.config_id)
    {
        turn.config_id = session.load_goal(goal_id)?.config_id;
    }
    Ok(Some(turn))
}

/// Starts a turn from the current tree, after a closed turn. What differs from that turn's
/// configuration is the user's change, unless an agent left it so.
fn adopt_user_changes(
    session: &mut impl Session,
    gate: &GateEntry,
    event: Event,
) -> Result<Option<TurnState>> {
    let key = &gate.key;
    let own_goal = gate.own.as_ref().and_then(|own| own.goal_id.as_deref());
    let previous = gate.latest.clone().or(gate.own.clone()).unwrap_or_default();
    let source = find_source_goal(session, &previous)?;
    let mut turn = TurnState { is_open: event != Event::SessionStart, ..TurnState::default() };
    let mut user_changes = BTreeSet::new();
    if let Some((goal_id, state)) = &source {
        let current = session.scan_tree(key, Some(goal_id));
        for difference in list_differences(session, key, goal_id, &previous, &current)? {
            // An amendment accepts what was pending, and a new session runs under the current settings.
            let is_pending = previous.pending.iter().any(|pending| pending.part == difference.part)
                && previous.config_id == state.config_id
                && (gate.own.is_some() || difference.part != ConfigPart::Settings);
            if is_pending {
                turn.pending.insert(difference);
            } else {
                user_changes.insert(difference);
            }
        }
    }
    let source = source.as_ref().map(|(goal_id, _)| goal_id.as_str());
    let inherit = |parts| source.map(|goal_id| Inheritance { goal_id, parts });
    turn.goal_id = if source.is_some() && source == own_goal && user_changes.is_empty() {
        own_goal.map(str::to_owned)
    } else {
        match session.freeze_gate(key, own_goal, inherit(Some(&turn.pending))) {
            Ok(None) => return Ok(None),
            Ok(goal_id) => goal_id,
            Err(error) if source.is_some() => {
                session.send_notice(Notice::Rejected(error));
                turn.rejected = user_changes;
                session.freeze_gate(key, own_goal, inherit(None))?
            }
            Err(error) => {
                // Other criteria, such as a test's fixture, matter only once their directory changes.
                if gate.is_nearest {
                    session.send_notice(Notice::Error(error));
                }
                None
            }
        }
    };
    turn.start = session.scan_tree(key, turn.goal_id.as_deref());
    turn.start_time = Some(session.get_call_time());
    if let Some(goal_id) = &turn.goal_id {
        turn.config_id = session.load_goal(goal_id)?.config_id;
        turn.base = session.record_base(key, goal_id);
    }
    Ok(Some(turn))
}

/// Comparing protected files is skipped if the tree is one in which none differed.
fn list_differences(
    session: &mut impl Session,
    key: &GateKey,
    goal_id: &str,
    turn: &TurnState,
    current: &TreeDigests,
) -> Result<BTreeSet<Difference>> {
    let is_clean = turn.pending.is_empty() && turn.rejected.is_empty();
    session.list_differences(key, goal_id, !(is_clean && turn.start.has_same_tree(current)))
}

/// The turn of `gate` at an event inside a turn, which may be the first to see the gate.
fn load_turn(
    session: &mut impl Session,
    gate: &GateEntry,
    gates: &[GateEntry],
    event: Event,
) -> Result<Option<TurnState>> {
    let turn = match continue_turn(session, gate, gates)? {
        Some(turn) if turn.goal_id.is_none() => match session.freeze_gate(&gate.key, None, None) {
            Ok(None) => None,
            Ok(Some(goal_id)) => {
                let config_id = session.load_goal(&goal_id)?.config_id;
                Some(TurnState { goal_id: Some(goal_id), config_id, ..turn })
            }
            Err(error) => {
                let is_changed = !turn.start.has_same_subtree(&session.scan_tree(&gate.key, None));
                if (is_changed || gate.is_nearest) && event != Event::TaskComplete {
                    session.send_notice(Notice::Error(error));
                }
                Some(turn)
            }
        },
        turn => turn,
    };
    // The turn must be open if the process is killed during the evaluation.
    if turn.is_none() || turn != gate.own {
        session.save_turn(&gate.key, turn.as_ref())?;
    }
    Ok(turn)
}

/// Returns whether the event is refused.
fn handle_gate(
    session: &mut impl Session,
    gate: &GateEntry,
    turn: &TurnState,
    current: &TreeDigests,
    event: Event,
) -> Result<bool> {
    let Some(goal_id) = &turn.goal_id else { return Ok(false) };
    let goal = session.load_goal(goal_id)?;
    let state = GateState {
        goal: &goal,
        is_nearest: gate.is_nearest,
        is_changed: !turn.start.has_same_subtree(current),
        is_proven: current.tree.is_some() && current.tree == goal.proof_digest,
    };
    match decide_gate_action(state, event) {
        GateAction::Allow => {}
        GateAction::ReportDeferral(deferral) => session.send_notice(Notice::Deferred(deferral)),
        GateAction::ReportDisabled => {
            session.send_notice(Notice::Disabled { goal_id, status: goal.status });
        }
        GateAction::HandleGoal => return session.handle_goal(goal_id, Some((&gate.key, turn))),
        GateAction::ReopenGoal => {
            session.resume_goal(goal_id)?;
            return session.handle_goal(goal_id, Some((&gate.key, turn)));
        }
    }
    Ok(false)
}

/// Moves the turn's start to `current`, after recording what the agent changed in the configuration.
fn advance_turn_start(
    session: &mut impl Session,
    key: &GateKey,
    turn: &mut TurnState,
    current: TreeDigests,
) -> Result<()> {
    if let Some((goal_id, state)) = &find_source_goal(session, turn)? {
        if turn.start_time.is_some() && turn.config_id != state.config_id {
            session.send_notice(Notice::Amended { goal_id });
        }
        // A pass shows that no protected file differs.
        let mut pending = if current.tree.is_some() && current.tree == state.proof_digest {
            session.list_differences(key, goal_id, false)?
        } else {
            list_differences(session, key, goal_id, turn, &current)?
        };
        // Only the user can write grants.
        pending
            .retain(|change| !turn.rejected.contains(change) && change.part != ConfigPart::Grants);
        // Harnesses rewrite their settings at each permission prompt, which needs no notice.
        let parts = pending.iter().map(|change| &change.part);
        let parts: Vec<_> = parts.filter(|part| **part != ConfigPart::Settings).collect();
        if !parts.is_empty() && (pending != turn.pending || !turn.start.has_same_tree(&current)) {
            session.send_notice(Notice::Pending { key, goal_id, parts });
        }
        (turn.pending, turn.config_id) = (pending, state.config_id);
        turn.base = session.record_base(key, goal_id);
        session.reset_counters(goal_id)?;
    }
    turn.start = current;
    turn.start_time = Some(session.get_call_time());
    Ok(())
}
