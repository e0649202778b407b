//! A fake of each harness, which sends the documented payloads and parses replies as documented.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Project, Run, RunExt};

pub const HARNESSES: [&str; 6] = ["claude", "codex", "gemini", "cursor", "copilot", "kimi"];

pub struct Agent<'a> {
    pub project: &'a Project,
    pub harness: &'static str,
    pub session: &'static str,
    pub cwd: PathBuf,
    /// Extra arguments of `donegate hook HARNESS`.
    pub flags: Vec<&'static str>,
}

/// A reply, as the harness interprets it.
#[derive(Debug)]
pub struct HookResponse {
    /// The text for the agent, if it was refused.
    pub feedback: Option<String>,
    /// The text for the user.
    pub notice: String,
}

impl<'a> Agent<'a> {
    pub fn new(project: &'a Project, harness: &'static str) -> Self {
        Self {
            project,
            harness,
            session: "session-1",
            cwd: project.root.clone(),
            flags: Vec::new(),
        }
    }

    pub fn build_command(&self) -> Command {
        let mut command = self.project.donegate(&["hook", self.harness]);
        // As under Cursor, only the payload identifies the project.
        command.args(&self.flags).current_dir(&self.project.home);
        command
    }

    pub fn send(&self, payload: &Value) -> HookResponse {
        self.parse_reply(&self.build_command().run_with_input(payload.to_string()))
    }

    /// Only Claude's payloads name this file.
    pub fn get_transcript_path(&self) -> PathBuf {
        self.project.home.join(format!("{}.jsonl", self.session))
    }

    /// Starts the session and its first turn.
    pub fn start(self) -> Self {
        self.project.write(self.get_transcript_path(), "");
        let name = if self.harness == "cursor" { "sessionStart" } else { "SessionStart" };
        self.send(&self.build_payload(name, json!({"source": "startup"}))).expect_allowed();
        self.submit_prompt("do the work");
        self
    }

    pub fn submit_prompt(&self, text: &str) {
        let name = match self.harness {
            "gemini" => "BeforeAgent",
            "cursor" => "beforeSubmitPrompt",
            _ => "UserPromptSubmit",
        };
        let prompt = if self.harness == "kimi" {
            json!([{"type": "text", "text": text}])
        } else {
            json!(text)
        };
        self.send(&self.build_payload(name, json!({"prompt": prompt}))).expect_allowed();
    }

    /// Tries to stop. Gemini and Cursor then submit a refusal as the next prompt.
    pub fn stop(&self) -> HookResponse {
        let response = self.send(&self.build_stop_payload());
        if let (Some(feedback), "gemini" | "cursor") = (&response.feedback, self.harness) {
            self.submit_prompt(feedback);
        }
        response
    }

    pub fn update_goal(&self, status: &str) -> HookResponse {
        let tool = if self.harness == "kimi" { "UpdateGoal" } else { "update_goal" };
        self.send(&self.build_payload(
            "PreToolUse",
            json!({"tool_name": tool, "tool_input": {"status": status}}),
        ))
    }

    pub fn build_stop_payload(&self) -> Value {
        match self.harness {
            "claude" | "codex" => self.build_payload("Stop", json!({"stop_hook_active": false, "last_assistant_message": "done"})),
            "gemini" => self.build_payload("AfterAgent", json!({"prompt": "go", "prompt_response": "done", "stop_hook_active": false})),
            "cursor" => self.build_payload("stop", json!({"status": "completed", "loop_count": 0})),
            "copilot" => self.build_payload("", json!({"stopReason": "end_turn", "transcriptPath": "/none", "stop_hook_active": false})),
            _ => self.build_payload("Stop", json!({"turn_id": 1, "step": 2, "response_text": "done", "stop_hook_active": false})),
        }
    }

    pub fn build_payload(&self, event: &str, extra_fields: Value) -> Value {
        let (session, cwd) = (self.session, &self.cwd);
        let mut payload = match self.harness {
            "claude" => {
                json!({"hook_event_name": event, "session_id": session, "cwd": cwd, "transcript_path": self.get_transcript_path(), "permission_mode": "default"})
            }
            "codex" => {
                json!({"hook_event_name": event, "session_id": session, "cwd": cwd, "transcript_path": null, "turn_id": "1", "model": "m"})
            }
            "gemini" => {
                json!({"hook_event_name": event, "session_id": session, "cwd": cwd, "transcript_path": "", "timestamp": "2027-01-01T00:00:00Z"})
            }
            "cursor" => {
                json!({"hook_event_name": event, "conversation_id": session, "generation_id": "1", "cursor_version": "3", "workspace_roots": [cwd], "user_email": null})
            }
            "copilot" => {
                json!({"sessionId": session, "cwd": cwd, "timestamp": 1_800_000_000_000_u64})
            }
            _ => {
                json!({"hook_event_name": event, "session_id": session, "cwd": cwd, "agent_id": "main"})
            }
        };
        payload.as_object_mut().unwrap().extend(extra_fields.as_object().unwrap().clone());
        payload
    }

    /// Fails on anything that the harness would discard or misread.
    #[track_caller]
    pub fn parse_reply(&self, run: &Run) -> HookResponse {
        if run.code == 2 {
            assert!(
                matches!(self.harness, "claude" | "codex" | "kimi")
                    && run.stdout.is_empty()
                    && !run.stderr.is_empty(),
                "{run}"
            );
            return HookResponse { feedback: Some(run.stderr.clone()), notice: String::new() };
        }
        assert_eq!(run.code, 0, "{run}");
        let reply = run.json();
        let known_keys: &[&str] = match self.harness {
            "cursor" => &["followup_message", "continue"],
            "copilot" => &["decision", "reason"],
            "kimi" => &[],
            _ => &["decision", "reason", "continue", "stopReason", "systemMessage"],
        };
        assert!(
            reply.as_object().unwrap().keys().all(|key| known_keys.contains(&key.as_str())),
            "{run}"
        );
        assert_eq!(reply["decision"] == "block", reply.get("reason").is_some(), "{run}");
        assert!(reply.get("reason").is_none() || reply.get("stopReason").is_none(), "{run}");
        let text = |first, second| {
            reply
                .get(first)
                .or(reply.get(second))
                .map(|text: &Value| text.as_str().unwrap().to_owned())
        };
        let notice = if known_keys.contains(&"systemMessage") {
            text("stopReason", "systemMessage")
        } else {
            Some(run.stderr.clone())
        };
        HookResponse {
            feedback: text("reason", "followup_message"),
            notice: notice.unwrap_or_default(),
        }
    }
}

impl HookResponse {
    #[track_caller]
    pub fn expect_allowed(self) {
        assert!(self.feedback.is_none() && self.notice.is_empty(), "{self:?}");
    }

    /// Asserts a refusal whose feedback contains `text`, and returns the feedback.
    #[track_caller]
    pub fn expect_refused(self, text: &str) -> String {
        assert!(
            self.feedback.as_ref().is_some_and(|feedback| feedback.contains(text)),
            "no refusal with `{text}`: {self:?}"
        );
        self.feedback.unwrap()
    }

    /// Asserts that the event is allowed, with a notice that contains `text`.
    #[track_caller]
    pub fn expect_notice(self, text: &str) {
        assert!(
            self.feedback.is_none() && self.notice.contains(text),
            "no notice with `{text}`: {self:?}"
        );
    }
}

/// The status of the default goal of `goal show`, and its exit code.
#[track_caller]
pub fn get_goal_status(project: &Project) -> (String, i32) {
    let run = project.run(&["goal", "show", "--json", "--exit-code"]);
    (run.json()["goal"]["status"].as_str().unwrap_or_else(|| panic!("{run}")).to_owned(), run.code)
}
