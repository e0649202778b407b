//! The I/O of one hook call: finds the gated workspaces, and gives `rules` access to them.

mod blame;
mod discovery;
mod freeze;
mod handler;
mod session;

use std::path::PathBuf;
use std::time::Instant;

use donegate_core::support::error::Result;
use donegate_core::support::state::state_dir;
use donegate_core::support::workspace::Workspace;

use self::handler::CallHandler;
use super::event::Event;
use super::options::Options;
use super::payload::Call;
use super::reply::Decision;
use super::{rules, sessions};
use crate::agent::{feedback, session_gate};
use crate::goal::{Goals, get_unix_millis};
use crate::policy::session::Session;

/// A call whose session or workspaces may be gated.
pub struct HookContext<'a> {
    call: &'a Call,
    options: &'a Options<'a>,
    state_directory: PathBuf,
    /// The gated workspaces that the call names.
    workspaces: Vec<Workspace>,
}

impl<'a> HookContext<'a> {
    /// Returns `None` if nothing can gate the call. Opens no database.
    pub fn find(call: &'a Call, options: &'a Options<'a>) -> Result<Option<Self>> {
        if call.event == Event::Other {
            return Ok(None);
        }
        let state_directory = state_dir()?;
        let directories = match (&options.directory, call.directories.as_slice()) {
            (Some(directory), _) => std::slice::from_ref(directory),
            (None, []) => &[PathBuf::from(".")],
            (None, directories) => directories,
        };
        // A session stays gated if the agent changes directory or deletes the criteria.
        let is_session_gated = call
            .session
            .as_ref()
            .is_some_and(|session| sessions::has_record(&state_directory, session));
        let mut workspaces: Vec<Workspace> = Vec::new();
        for directory in directories {
            let Ok(workspace) = Workspace::discover(directory, options.directory.is_some()) else {
                continue;
            };
            let outer = discovery::should_search(call.event)
                .then(|| discovery::find_outer_workspace(&workspace, &state_directory))
                .flatten();
            if workspaces.iter().all(|other| other.root != workspace.root)
                && (workspace.find_criteria().is_some()
                    || Goals::may_have_open_goal(&state_directory, &workspace.root)
                    || session_gate::may_have_gate(&state_directory, &workspace.root)
                    || is_session_gated && workspace.root.join(".git").exists()
                    || discovery::should_search(call.event)
                        && !discovery::search_criteria(&workspace).is_empty())
            {
                workspaces.push(workspace);
            }
            workspaces
                .extend(outer.filter(|it| workspaces.iter().all(|other| other.root != it.root)));
        }
        let is_gated = is_session_gated || !workspaces.is_empty();
        Ok(is_gated.then_some(Self { call, options, state_directory, workspaces }))
    }

    pub fn handle_event(self, deadline: Instant) -> Result<Decision> {
        let Self { call, options, state_directory, workspaces } = self;
        let mut grants = (options.grants)()?;
        grants
            .session
            .get_or_insert_with(|| Session::from_harness(call.caller, call.transcript.as_deref()));
        let goals = Goals::open(&state_directory)?;
        let (_session_lock, record) = sessions::record_call(&state_directory, call, &workspaces)?;
        let mut handler = CallHandler {
            call,
            options,
            state_directory: &state_directory,
            workspaces: discovery::list_workspaces(&goals, call, &record, workspaces)?,
            goals,
            grants,
            deadline,
            start_time: get_unix_millis(),
            snapshots: Default::default(),
            scans: Default::default(),
            refusals: Vec::new(),
            decisions: Vec::new(),
        };
        rules::handle_event(&mut handler, call.event);
        let CallHandler { refusals, decisions, .. } = handler;
        let refusal = (!refusals.is_empty()).then(|| Decision::Refuse {
            feedback: feedback::build_feedback(&refusals, &state_directory),
            notice: None,
        });
        Ok(Decision::combine(refusal.into_iter().chain(decisions)))
    }
}
