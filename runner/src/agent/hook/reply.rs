//! Encodes the hook's decision in each harness's reply format.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::event::Event;
use super::payload::Call;
use crate::agent::feedback::{self, PREFIX};
use crate::policy::harness::Harness::{
    Claude, Codex, Copilot, Cursor, Gemini, Kimi, OpenCode, Qwen,
};

/// A `notice` is only for the user, and `feedback` is for the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow {
        notice: Option<String>,
    },
    Refuse {
        feedback: String,
        notice: Option<String>,
    },
    /// The agent may stop, but its goal is not complete.
    GiveUp {
        notice: String,
    },
}

impl Decision {
    pub const ALLOW: Self = Self::Allow { notice: None };

    /// Joins all feedback and all distinct notices. `Refuse` takes precedence, and then `GiveUp`.
    pub fn combine(decisions: impl Iterator<Item = Self>) -> Self {
        let (mut feedbacks, mut notices, mut gives_up) = (Vec::new(), Vec::new(), false);
        for decision in decisions {
            let notice = match decision {
                Self::Allow { notice } => notice,
                Self::Refuse { feedback, notice } => {
                    feedbacks.push(feedback);
                    notice
                }
                Self::GiveUp { notice } => {
                    gives_up = true;
                    Some(notice)
                }
            };
            if let Some(notice) = notice
                && !notices.contains(&notice)
            {
                notices.push(notice);
            }
        }
        match (!notices.is_empty()).then(|| notices.join("\n")) {
            notice if !feedbacks.is_empty() => {
                Self::Refuse { feedback: feedbacks.join("\n\n"), notice }
            }
            Some(notice) if gives_up => Self::GiveUp { notice },
            notice => Self::Allow { notice },
        }
    }

    /// The decision when donegate itself fails.
    pub fn internal_error(cause: impl std::fmt::Display) -> Self {
        Self::GiveUp { notice: format!("could not evaluate, so nothing is verified: {cause}") }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Reply {
    stdout: Option<Value>,
    stderr: Option<String>,
    exit_code: u8,
}

impl Reply {
    /// A reply contains only keys that its harness defines: on any other key, Codex allows the stop.
    pub fn new(call: &Call, decision: Decision) -> Self {
        let shows_notices = matches!(call.caller, Claude | Codex | Gemini | OpenCode | Qwen);
        let json = |mut body: Value, notice: Option<String>| {
            let notice = notice.as_deref().map(feedback::format_notice);
            if let (true, Some(notice)) = (shows_notices, &notice) {
                body["systemMessage"] = notice.as_str().into();
            }
            Self { stdout: Some(body), stderr: notice, exit_code: 0 }
        };
        // With status 2 all of standard error goes to the agent, so it can carry no notice.
        let build_exit_2_reply =
            |feedback| Self { stdout: None, stderr: Some(feedback), exit_code: 2 };
        match (decision, call.event) {
            (Decision::Refuse { feedback, .. }, Event::GoalComplete | Event::TaskComplete) => {
                build_exit_2_reply(feedback)
            }
            (Decision::Refuse { feedback, notice }, _) => match call.registered {
                Kimi => build_exit_2_reply(feedback),
                Cursor => json(json!({"followup_message": feedback}), notice),
                Claude | Codex | Gemini | Copilot | OpenCode | Qwen => {
                    json(json!({"decision": "block", "reason": feedback}), notice)
                }
            },
            // Allowing this call would mark the harness's own goal complete.
            (Decision::GiveUp { .. }, Event::GoalComplete) => build_exit_2_reply(format!(
                "{PREFIX} The goal cannot be shown to be complete. Mark it blocked, and ask the user to run `donegate goal show`."
            )),
            (Decision::GiveUp { notice }, Event::Stop) if shows_notices => {
                let notice = feedback::format_notice(&notice);
                let mut body = json!({"continue": false, "stopReason": notice});
                // Claude's JSON stream has `systemMessage`, but not `stopReason`.
                if call.caller == Claude {
                    body["systemMessage"] = notice.as_str().into();
                }
                Self { stdout: Some(body), stderr: Some(notice), exit_code: 0 }
            }
            (Decision::GiveUp { notice }, _) => json(build_continue_body(call), Some(notice)),
            (Decision::Allow { notice }, _) => json(build_continue_body(call), notice),
        }
    }

    /// Writes the reply, and returns its exit code.
    pub fn send(self) -> u8 {
        // Write errors are ignored, since there is no other channel to report them on.
        if let Some(text) = self.stderr {
            let _ = writeln!(io::stderr(), "{text}");
        }
        if let Some(body) = self.stdout {
            let _ = io::stdout().write_all(format!("{body}\n").as_bytes());
        }
        self.exit_code
    }
}

fn build_continue_body(call: &Call) -> Value {
    match (call.registered, call.event) {
        (Cursor, Event::Prompt { .. }) => json!({"continue": true}),
        _ => json!({}),
    }
}

#[test]
fn combine_joins_every_text_under_the_highest_priority() {
    let allow = |text: &str| Decision::Allow { notice: Some(text.into()) };
    let give_up = |text: &str| Decision::GiveUp { notice: text.into() };
    let refuse = |text: &str| Decision::Refuse { feedback: text.into(), notice: None };
    for (decisions, expected) in [
        (vec![], Decision::ALLOW),
        (vec![Decision::ALLOW, allow("a"), allow("b"), allow("a")], allow("a\nb")),
        (vec![allow("a"), give_up("b"), give_up("c"), Decision::ALLOW], give_up("a\nb\nc")),
        (
            vec![give_up("a"), refuse("b"), refuse("c")],
            Decision::Refuse { feedback: "b\n\nc".into(), notice: Some("a".into()) },
        ),
    ] {
        assert_eq!(Decision::combine(decisions.iter().cloned()), expected, "{decisions:?}");
    }
}
