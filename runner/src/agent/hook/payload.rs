//! Parses the payload that a harness writes to a hook's standard input.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use donegate_core::support::error::{Context, Error, Result};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::event::{Deferral, Event};
use crate::agent::feedback::PREFIX;
use crate::policy::harness::Harness;

const MAX_BYTES: usize = 64 << 20;
/// A harness writes its payload immediately, so a longer timeout would only delay the agent.
const READ_TIMEOUT: Duration = Duration::from_secs(2);
/// Each root costs a search for criteria.
const MAX_WORKSPACE_ROOTS: usize = 1000;
/// Bounds the memory of the parsed payload.
const MAX_VALUES: usize = 1_000_000;

/// One call of the hook, in terms common to all harnesses.
#[derive(Clone, Debug)]
pub struct Call {
    /// The harness whose settings name this hook.
    pub registered: Harness,
    /// The harness that is calling: Cursor and Copilot also run the hooks in Claude's settings.
    pub caller: Harness,
    pub event: Event,
    pub session: Option<String>,
    pub directories: Vec<PathBuf>,
    pub transcript: Option<PathBuf>,
    /// The agent's final message, if the harness provides it.
    pub last_message: Option<String>,
}

/// The relevant fields of every harness's payload. Free text stays raw, because a truncated
/// JavaScript string can end in a lone surrogate, which is invalid in a Rust string.
#[derive(Deserialize)]
struct Payload<'a> {
    hook_event_name: Option<String>,
    #[serde(alias = "sessionId")]
    session_id: Option<String>,
    conversation_id: Option<String>,
    cwd: Option<PathBuf>,
    workspace_roots: Option<Vec<PathBuf>>,
    transcript_path: Option<PathBuf>,
    status: Option<String>,
    tool_name: Option<String>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    #[serde(borrow)]
    prompt: Option<&'a RawValue>,
    #[serde(borrow, alias = "prompt_response", alias = "response_text")]
    last_assistant_message: Option<&'a RawValue>,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
    permission_mode: Option<String>,
    /// Claude and Copilot set it only in a subagent. Kimi sets it to `main` outside one.
    #[serde(alias = "agentId")]
    agent_id: Option<String>,
    background_tasks: Option<Vec<BackgroundTask>>,
    timestamp: Option<IgnoredAny>,
    #[serde(rename = "stopReason")]
    stop_reason: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct BackgroundTask {
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Qwen lists only subagents, with this field and no `type`.
    agent_type: Option<IgnoredAny>,
    status: Option<String>,
    /// The session does not wait for an ambient task.
    ambient: Option<bool>,
}

impl BackgroundTask {
    /// Other tasks, such as a development server, may never end.
    fn is_running_subagent(&self) -> bool {
        let kind = self.kind.as_deref().or(self.agent_type.map(|_| "subagent"));
        matches!(kind, Some("subagent" | "workflow"))
            && matches!(self.status.as_deref(), None | Some("running" | "pending"))
            && self.ambient != Some(true)
    }
}

#[derive(Deserialize)]
struct GoalUpdate {
    status: String,
}

impl Call {
    /// A call whose payload could not be read.
    pub fn without_payload(registered: Harness) -> Self {
        Self {
            registered,
            caller: registered,
            event: Event::Other,
            session: None,
            directories: Vec::new(),
            transcript: None,
            last_message: None,
        }
    }

    /// Reads one JSON object, without waiting for the end of `input`.
    pub fn read(registered: Harness, input: impl AsFd) -> Result<Self> {
        const CONTEXT: &str = "cannot read the hook's payload";
        let bytes = read_object(&input).or_invalid(CONTEXT)?;
        let text = String::from_utf8_lossy(&bytes);
        let payload: Payload =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).or_invalid(CONTEXT)?;
        if payload.workspace_roots.as_ref().is_some_and(|roots| roots.len() > MAX_WORKSPACE_ROOTS) {
            return Err(Error::invalid(format!(
                "{CONTEXT}: more than the limit of {MAX_WORKSPACE_ROOTS} workspace_roots"
            )));
        }
        Ok(payload.into_call(registered))
    }
}

/// Reads until the outermost JSON object closes or `input` ends.
fn read_object(input: &impl AsFd) -> io::Result<Vec<u8>> {
    let deadline = Instant::now() + READ_TIMEOUT;
    let mut bytes = Vec::new();
    let mut scanner = ObjectScanner::default();
    loop {
        let timeout = Timespec::try_from(deadline.saturating_duration_since(Instant::now()))
            .map_err(io::Error::other)?;
        if retry_on_intr(|| poll(&mut [PollFd::new(input, PollFlags::IN)], Some(&timeout)))? == 0 {
            let seconds = READ_TIMEOUT.as_secs();
            return Err(io::Error::other(format!(
                "no complete JSON object within {seconds} seconds"
            )));
        }
        bytes.reserve(4096);
        let byte_count = retry_on_intr(|| rustix::io::read(input, spare_capacity(&mut bytes)))?;
        if bytes.len() > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(io::Error::other(format!("larger than the limit of {limit} MiB")));
        }
        if byte_count == 0 || scanner.find_end(&bytes)? {
            return Ok(bytes);
        }
    }
}

/// Finds the end of a JSON object in a growing buffer, and visits each byte once.
#[derive(Default)]
struct ObjectScanner {
    offset: usize,
    depth: usize,
    in_string: bool,
    value_count: usize,
}

impl ObjectScanner {
    /// Resumes the scan of `bytes`, and returns whether the outermost object has closed.
    fn find_end(&mut self, bytes: &[u8]) -> io::Result<bool> {
        while let Some(&byte) = bytes.get(self.offset) {
            self.offset += 1;
            match (self.in_string, byte) {
                (_, b'"') => self.in_string = !self.in_string,
                (true, b'\\') => self.offset += 1,
                (true, _) => {
                    let rest = &bytes[self.offset..];
                    self.offset += memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
                }
                (false, b'{') => self.depth += 1,
                (false, b'}') if self.depth <= 1 => return Ok(true),
                (false, b'}') => self.depth -= 1,
                (false, b',') if self.value_count == MAX_VALUES => {
                    return Err(io::Error::other(format!(
                        "more than the limit of {MAX_VALUES} values"
                    )));
                }
                (false, b',') => self.value_count += 1,
                (false, _) => {}
            }
        }
        Ok(false)
    }
}

impl Payload<'_> {
    fn into_call(self, registered: Harness) -> Call {
        let caller = match registered {
            Harness::Claude if self.conversation_id.is_some() => Harness::Cursor,
            Harness::Claude if self.timestamp.is_some() => Harness::Copilot,
            _ => registered,
        };
        let event = self.classify_event();
        let mut directories = self.workspace_roots.unwrap_or_default();
        directories.extend(self.cwd);
        let session = self.conversation_id.or(self.session_id).filter(|id| !id.trim().is_empty());
        let text = |raw: &RawValue| {
            serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned())
        };
        let last_message = self.last_assistant_message.map(text);
        Call {
            registered,
            caller,
            event,
            session,
            directories,
            transcript: self.transcript_path,
            last_message,
        }
    }

    fn classify_event(&self) -> Event {
        match self.hook_event_name.as_deref() {
            Some("SessionStart" | "sessionStart") => Event::SessionStart,
            Some("UserPromptSubmit" | "BeforeAgent" | "beforeSubmitPrompt") => {
                self.classify_prompt()
            }
            // Cursor also reports a turn that was aborted or failed.
            Some("Stop" | "stop" | "AfterAgent")
                if matches!(self.status.as_deref(), None | Some("completed")) =>
            {
                self.classify_stop()
            }
            Some("TaskCompleted") => Event::TaskComplete,
            Some("PreToolUse")
                if matches!(self.tool_name.as_deref(), Some("update_goal" | "UpdateGoal")) =>
            {
                self.classify_goal_update()
            }
            // Copilot names no event.
            None if self.stop_reason.is_some() => self.classify_stop(),
            None if self.prompt.is_some() => self.classify_prompt(),
            None if self.source.is_some() => Event::SessionStart,
            _ => Event::Other,
        }
    }

    fn is_from_subagent(&self) -> bool {
        !matches!(self.agent_id.as_deref(), None | Some("" | "main"))
    }

    fn classify_prompt(&self) -> Event {
        if self.is_from_subagent() {
            return Event::Other;
        }
        let text = self.prompt.map_or("", RawValue::get);
        let is_from_system = match self.source {
            Some(source) => source.get() == r#""system""#,
            // Claude may omit `source`, and then only the envelope identifies a task's report.
            None => text.starts_with(r#""<task-notification>"#),
        };
        let is_automatic = is_from_system || text.contains(PREFIX);
        Event::Prompt { is_automatic }
    }

    fn classify_stop(&self) -> Event {
        if self.is_from_subagent() {
            Event::Other
        } else if self.background_tasks.iter().flatten().any(BackgroundTask::is_running_subagent) {
            Event::DeferredStop(Deferral::Subagent)
        } else if self.permission_mode.as_deref() == Some("plan") {
            Event::DeferredStop(Deferral::PlanMode)
        } else {
            Event::Stop
        }
    }

    fn classify_goal_update(&self) -> Event {
        let update =
            self.tool_input.and_then(|input| serde_json::from_str::<GoalUpdate>(input.get()).ok());
        match update.as_ref().map(|update| update.status.as_str()) {
            Some("complete") => Event::GoalComplete,
            Some("blocked") => Event::GoalBlocked,
            _ => Event::Other,
        }
    }
}
