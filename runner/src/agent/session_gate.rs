//! The stored state of session gates. A session gate is one `donegate.toml` frozen for one session,
//! as a goal that is reopened by each turn that changes the files under its directory. The ledger
//! and the docs call it the standing gate.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use donegate_core::rules::protect::ProtectedDifference;
use donegate_core::support::error::{Error, Result};
use donegate_core::support::workspace::Workspace;
use donegate_fs::{StateDirectory, Subdirectory};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::goal::{Goal, Goals, Json, Origin, QueryExt, convert_write_error};

/// A killed session never closes its turn, so only the most recent sessions are stored.
const MAX_OPEN_SESSIONS: usize = 16;

/// The location of a criteria file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GateKey {
    /// The root of the workspace.
    pub root: PathBuf,
    /// Relative to `root`.
    pub directory: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnState {
    /// The id of the gate's goal. `None` while its criteria cannot be loaded.
    #[serde(rename = "goal")]
    pub goal_id: Option<String>,
    /// The tree at the turn's start.
    #[serde(flatten)]
    pub start: TreeDigests,
    /// The time of the call that scanned that tree, in milliseconds since the Unix epoch.
    pub start_time: Option<i64>,
    /// The id of the recording of that tree, if it could be recorded.
    pub base: Option<String>,
    /// True from a prompt until an allowed stop. An open turn can have unevaluated changes.
    pub is_open: bool,
    /// How an agent left the workspace different from the frozen configuration `config_id`.
    pub pending: BTreeSet<Difference>,
    pub config_id: i64,
    /// The user's changes that could not be frozen, which are therefore not the agent's.
    pub rejected: BTreeSet<Difference>,
}

/// A tree that cannot be read has no digests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeDigests {
    pub tree: Option<String>,
    /// Of the files under the gate's directory. `None` if that is the root.
    pub subtree: Option<String>,
}

/// A part of a gate's frozen configuration that can be adopted on its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConfigPart {
    Criteria,
    /// A protected file or section, by its label.
    Protected(String),
    /// The harnesses' settings files in the workspace.
    Settings,
    Grants,
}

/// A part whose current value, which `digest` identifies, is not the frozen one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Difference {
    pub part: ConfigPart,
    pub digest: Option<String>,
}

/// The state that any session last stored for a gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LatestTurn {
    pub session: String,
    pub turn: TurnState,
    /// The sessions whose own turn is open, most recent first.
    #[serde(default)]
    pub open_sessions: Vec<String>,
}

impl From<&ProtectedDifference> for Difference {
    fn from(difference: &ProtectedDifference) -> Self {
        let label = difference.change.path.to_string_lossy().into_owned();
        Self { part: ConfigPart::Protected(label), digest: difference.digest.clone() }
    }
}

impl GateKey {
    pub fn get_path(&self) -> PathBuf {
        self.root.components().chain(self.directory.components()).collect()
    }
}

impl TreeDigests {
    pub fn has_same_tree(&self, other: &Self) -> bool {
        self.tree.is_some() && self.tree == other.tree
    }

    pub fn has_same_subtree(&self, other: &Self) -> bool {
        self.has_same_tree(other) || self.subtree.is_some() && self.subtree == other.subtree
    }
}

/// The innermost of `keys` whose directory contains the absolute `path`.
pub fn find_nearest_gate<'a>(
    keys: impl Iterator<Item = &'a GateKey>,
    path: &Path,
) -> Option<&'a GateKey> {
    keys.filter(|key| path.starts_with(key.get_path())).max_by_key(|key| key.get_path())
}

/// Returns `goal`, unless it is one of several gates of its session. Then returns the innermost of
/// those that contains `workspace.start`.
pub fn select_nearest_goal(goals: &Goals, goal: Goal, workspace: &Workspace) -> Result<Goal> {
    let (Origin::SessionGate, Some(session)) = (goal.origin, &goal.session) else {
        return Ok(goal);
    };
    let mut turns = load_session_turns(goals, &workspace.root, session)?;
    turns.retain(|_, turn| turn.goal_id.is_some());
    if turns.len() <= 1 {
        return Ok(goal);
    }
    let nearest = find_nearest_gate(turns.keys(), &workspace.start);
    if let Some(goal_id) = nearest.and_then(|key| turns[key].goal_id.as_deref()) {
        return goals.get(goal_id);
    }
    let format_line = |(key, turn): (&GateKey, &TurnState)| {
        format!("\n  {}  {}", turn.goal_id.as_deref().unwrap_or_default(), key.directory.display())
    };
    let lines: String = turns.iter().map(format_line).collect();
    Err(Error::invalid(format!(
        "{} has several standing gates; specify one:{lines}",
        workspace.root.display()
    )))
}

/// Returns `false` only if no gate of `root` is stored. Does not open the ledger.
pub fn may_have_gate(state_directory: &Path, root: &Path) -> bool {
    get_marker_path(state_directory, root).exists()
}

pub fn load_session_turns(
    goals: &Goals,
    root: &Path,
    session: &str,
) -> Result<BTreeMap<GateKey, TurnState>> {
    let prefix = format_session_prefix(root, session);
    let mut turns = load_notes(goals, root, &prefix)?;
    // Version 0.1.0 stored one gate for each session, with no directory in its key.
    if let Some(turn) = goals.ledger().read_note::<TurnState>(&prefix)?
        && let Some(goal_id) = &turn.goal_id
    {
        let directory = goals.case(goal_id)?.terms.gate.start().to_owned();
        turns.entry(GateKey { root: root.to_owned(), directory }).or_insert(turn);
    }
    Ok(turns)
}

pub fn load_latest_turns(goals: &Goals, root: &Path) -> Result<BTreeMap<GateKey, LatestTurn>> {
    load_notes(goals, root, &format_latest_prefix(root))
}

/// Stores `turn` for `session` and as the gate's latest. `None` removes the gate.
pub fn save_turn(
    goals: &Goals,
    key: &GateKey,
    session: &str,
    turn: Option<&TurnState>,
) -> Result<()> {
    let session_prefix = format_session_prefix(&key.root, session);
    let [session_key, latest_key] = [&session_prefix, &format_latest_prefix(&key.root)]
        .map(|prefix| format!("{prefix}\n{}", key.directory.display()));
    let load_latest = || goals.ledger().read_note::<LatestTurn>(&latest_key);
    if load_latest()?.is_some_and(|latest| latest.session == session && Some(&latest.turn) == turn)
    {
        return Ok(());
    }
    let marker = get_marker_path(goals.state(), &key.root);
    goals.ledger().write(|db| {
        let earlier_sessions = load_latest()?.into_iter().flat_map(|latest| latest.open_sessions);
        let keys = [&session_prefix, &session_key, &latest_key];
        db.run_statement("DELETE FROM notes WHERE key IN (?, ?, ?)", keys)?;
        let Some(turn) = turn else {
            if load_latest_turns(goals, &key.root)?.is_empty() {
                // A stale marker only slows the hooks.
                let _ = fs::remove_file(&marker);
            }
            return Ok(());
        };
        StateDirectory::new(goals.state())
            .open_file(&marker)
            .map_err(|error| convert_write_error(&marker, error))?;
        let own_session = turn.is_open.then(|| session.to_owned()).into_iter();
        let open_sessions = own_session.chain(earlier_sessions.filter(|other| other != session));
        let latest = LatestTurn {
            session: session.to_owned(),
            turn: turn.clone(),
            open_sessions: open_sessions.take(MAX_OPEN_SESSIONS).collect(),
        };
        let values = (&session_key, Json(turn), &latest_key, Json(&latest));
        db.run_statement("INSERT INTO notes VALUES (?, ?), (?, ?)", values)
    })
}

/// Loads the notes whose key is `prefix`, a newline and a directory.
fn load_notes<T: DeserializeOwned>(
    goals: &Goals,
    root: &Path,
    prefix: &str,
) -> Result<BTreeMap<GateKey, T>> {
    let query = "SELECT key, value FROM notes WHERE key >= ?1 || char(10) AND key < ?1 || char(11)";
    let notes = goals.ledger().db().fetch_all(query, [prefix], |row| {
        let (key, Json(value)): (String, _) = row.try_into()?;
        Ok((GateKey { root: root.to_owned(), directory: key[prefix.len() + 1..].into() }, value))
    })?;
    Ok(notes.into_iter().collect())
}

fn format_session_prefix(root: &Path, session: &str) -> String {
    format!("standing {}\n{session}", root.display())
}

fn format_latest_prefix(root: &Path) -> String {
    format!("latest turn {}", root.display())
}

fn get_marker_path(state_directory: &Path, root: &Path) -> PathBuf {
    StateDirectory::new(state_directory)
        .get_entry_path(Subdirectory::OpenGoalMarkers, root.join("donegate.toml"))
}

#[test]
fn released_turn_states_round_trip() {
    crate::golden::assert_rows_round_trip::<TurnState>(
        "SELECT value FROM notes WHERE key LIKE 'standing %'",
    );
}

#[test]
fn released_turn_state_is_loaded_and_then_stored_under_its_directory() {
    let (directory, database) = crate::golden::open_ledger();
    let query = "SELECT key, value ->> 'goal' FROM notes WHERE key LIKE 'standing %'";
    let (note_key, goal_id): (String, String) =
        database.query_row(query, [], |row| row.try_into()).unwrap();
    let (root, session) = note_key["standing ".len()..].split_once('\n').unwrap();
    let goals = Goals::open(directory.path()).unwrap();
    let turns = load_session_turns(&goals, root.as_ref(), session).unwrap();
    let key = GateKey { root: root.into(), directory: PathBuf::new() };
    assert_eq!((turns.len(), &turns[&key].goal_id), (1, &Some(goal_id)));
    assert!(turns[&key].start.tree.is_some());

    save_turn(&goals, &key, session, Some(&turns[&key])).unwrap();
    assert_eq!(goals.ledger().read_note::<TurnState>(&note_key).unwrap(), None);
    assert_eq!(load_session_turns(&goals, root.as_ref(), session).unwrap(), turns);
}
