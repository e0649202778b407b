//! A record file for each gated session. Sessions without one do not open the ledger, and its lock
//! serializes the hooks of one session.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use donegate_core::support::error::Result;
use donegate_core::support::workspace::Workspace;
use donegate_fs::{StateDirectory, Subdirectory};
use donegate_tree::Repository;
use serde::{Deserialize, Serialize};

use super::event::Event;
use super::payload::Call;
use crate::goal::{convert_write_error, format_timestamp, get_unix_millis};

/// How long after its last call a session with no readable transcript is assumed to be running.
const ASSUMED_TURN_DURATION: Duration = Duration::from_hours(1);

/// Times are milliseconds since the Unix epoch.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionRecord {
    version: u32,
    /// The workspace in which the session was first gated.
    root: PathBuf,
    start: PathBuf,
    /// The roots of the other workspaces that this turn has entered.
    entered_roots: Vec<PathBuf>,
    /// The roots of the worktrees that were created during the session's turns.
    created_roots: Vec<PathBuf>,
    /// The time of the last call of each registered harness.
    call_times: BTreeMap<String, i64>,
    has_stopped: bool,
    /// Whether the last call was neither a stop nor the session's start.
    is_in_turn: bool,
    transcript: Option<PathBuf>,
}

/// What the hook of one harness has done in one workspace.
#[derive(Debug, Default, Serialize)]
pub struct HookActivity {
    pub last_run: Option<String>,
    /// The number of sessions that started and never sent a stop.
    pub sessions_without_stop: usize,
    pub last_session_without_stop: Option<String>,
}

impl SessionRecord {
    pub fn get_first_workspace(&self) -> Option<Workspace> {
        self.root.is_dir().then(|| Workspace { root: self.root.clone(), start: self.start.clone() })
    }

    /// The existing workspaces other than the first that the session may have changed.
    pub fn list_other_roots(&self) -> impl Iterator<Item = &PathBuf> {
        self.entered_roots.iter().chain(&self.created_roots).filter(|root| root.is_dir())
    }

    /// Whether a payload of this turn has named the workspace `root`, or it is the first.
    pub fn has_entered(&self, root: &Path) -> bool {
        self.root == root || self.entered_roots.iter().any(|entered| entered == root)
    }

    /// The latest time at which the agent may have run a tool. No hook reports an interrupt, but a
    /// harness appends each tool's result to the transcript.
    fn estimate_activity_time(&self) -> Option<SystemTime> {
        let read_mtime = |path: &Path| path.metadata().ok()?.modified().ok();
        if let Some(transcript) = &self.transcript
            && let Some(mtime) = read_mtime(transcript)
        {
            // Claude writes a transcript for each subagent.
            let entries = fs::read_dir(transcript.with_extension("").join("subagents"));
            let mtimes =
                entries.into_iter().flatten().filter_map(|it| read_mtime(&it.ok()?.path()));
            return mtimes.chain([mtime]).max();
        }
        Some(to_system_time(*self.call_times.values().max()?) + ASSUMED_TURN_DURATION)
    }

    fn record_call(&mut self, call: &Call, workspaces: &[Workspace]) {
        if let (0, Some(Workspace { root, start })) = (self.version, workspaces.first()) {
            *self =
                Self { version: 1, root: root.clone(), start: start.clone(), ..Self::default() };
        }
        let begins_turn =
            matches!(call.event, Event::SessionStart | Event::Prompt { is_automatic: false });
        if begins_turn && !self.is_in_turn {
            self.entered_roots.clear();
        } else if let Some(&time) = self.call_times.values().max()
            && let Ok(Some(repository)) = Repository::open(&self.root)
        {
            self.created_roots.extend(repository.list_worktrees_since(to_system_time(time)));
        }
        let roots = workspaces.iter().map(|workspace| workspace.root.clone());
        self.entered_roots.extend(roots.filter(|root| *root != self.root));
        for roots in [&mut self.entered_roots, &mut self.created_roots] {
            roots.sort();
            roots.dedup();
        }
        self.call_times.insert(call.registered.name().to_owned(), get_unix_millis());
        self.transcript = call.transcript.clone().or(self.transcript.take());
        self.has_stopped |= matches!(call.event, Event::Stop | Event::DeferredStop(_));
        if call.event != Event::SessionStart {
            self.is_in_turn = call.event != Event::Stop;
        }
    }
}

pub fn has_record(state_directory: &Path, session: &str) -> bool {
    get_record_path(state_directory, session).exists()
}

/// Whether `session` is in a turn that may have changed the workspace `root` after `time`.
pub fn may_have_run_since(state_directory: &Path, session: &str, root: &Path, time: i64) -> bool {
    load_record(&get_record_path(state_directory, session)).is_some_and(|record| {
        record.is_in_turn
            && record.has_entered(root)
            && record.estimate_activity_time() >= Some(to_system_time(time))
    })
}

pub fn to_system_time(unix_millis: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(unix_millis as u64)
}

/// Adds `call` to its session's record, which stays locked until the returned file is dropped.
/// `workspaces` are the gated ones that the payload names.
pub fn record_call(
    state_directory: &Path,
    call: &Call,
    workspaces: &[Workspace],
) -> Result<(File, SessionRecord)> {
    // Calls with no session id have no common record, other than for each workspace.
    let name = call.session.clone().unwrap_or_else(|| format!("\n{:?}", workspaces.first()));
    let path = get_record_path(state_directory, &name);
    let state_directory = StateDirectory::new(state_directory);
    let update = || -> io::Result<_> {
        let mut file = state_directory.open_file(&path)?;
        file.lock()?;
        let mut bytes = Vec::new();
        if file.read_to_end(&mut bytes)? == 0 {
            state_directory.evict_oldest(Subdirectory::Sessions);
        }
        let mut record: SessionRecord = serde_json::from_slice(&bytes).unwrap_or_default();
        record.record_call(call, workspaces);
        // Trailing spaces cover a longer record. Truncating would make some file systems flush.
        let mut updated = serde_json::to_vec(&record)?;
        updated.resize(updated.len().max(bytes.len()), b' ');
        File::options().write(true).open(&path)?.write_all(&updated)?;
        Ok((file, record))
    };
    update().map_err(|error| convert_write_error(&path, error))
}

/// Summarizes the recorded sessions of `harness` in the workspace `root`.
pub fn load_activity(state_directory: &Path, root: &Path, harness: &str) -> HookActivity {
    let entries = StateDirectory::new(state_directory).list_entries(Subdirectory::Sessions);
    let sessions: Vec<_> = entries
        .filter_map(|entry| load_record(&entry.path()))
        .filter(|record| {
            record.root == root || record.list_other_roots().any(|other| other == root)
        })
        .filter_map(|record| Some((*record.call_times.get(harness)?, record.has_stopped)))
        .collect();
    let without_stop = || sessions.iter().filter(|(_, has_stopped)| !has_stopped);
    HookActivity {
        last_run: sessions.iter().max().map(|&(time, _)| format_timestamp(time)),
        sessions_without_stop: without_stop().count(),
        last_session_without_stop: without_stop().max().map(|&(time, _)| format_timestamp(time)),
    }
}

fn load_record(path: &Path) -> Option<SessionRecord> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn get_record_path(state_directory: &Path, session: &str) -> PathBuf {
    StateDirectory::new(state_directory).get_entry_path(Subdirectory::Sessions, session)
}

#[test]
fn released_session_records_round_trip() {
    crate::golden::assert_files_round_trip::<SessionRecord>("state/sessions");
}
