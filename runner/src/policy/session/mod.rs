//! The sandbox policy of an agent's session, read from its harness, as a bound on capabilities.

pub mod claude;
pub mod codex;
mod copilot;
mod cursor;
pub mod gemini;
mod policy;
pub mod qwen;
pub mod settings;
mod srt;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use donegate_core::support::error::{Error, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::workspace::Workspace;
use donegate_host::Capabilities;

use self::codex::Profile as CodexProfile;
use self::policy::Policy;
use self::settings::{Settings, Snapshot};
use super::harness::Harness;

/// The source of a session's sandbox policy.
#[derive(Clone, Debug)]
pub enum Session {
    Codex(CodexProfile),
    Claude,
    Gemini,
    Cursor,
    Copilot,
    Qwen,
    /// A sandbox-runtime file, by default `~/.srt-settings.json`.
    Srt(Option<PathBuf>),
    /// A harness that publishes no policy.
    Unknown,
}

impl Session {
    /// The session of `harness` that writes `transcript`.
    pub fn from_harness(harness: Harness, transcript: Option<&Path>) -> Self {
        match harness {
            Harness::Codex => Self::Codex(transcript.map_or(CodexProfile::Configured, |path| {
                CodexProfile::Transcript(path.to_owned())
            })),
            Harness::Claude => Self::Claude,
            Harness::Gemini => Self::Gemini,
            Harness::Cursor => Self::Cursor,
            Harness::Copilot => Self::Copilot,
            Harness::Qwen => Self::Qwen,
            Harness::Kimi | Harness::OpenCode => Self::Unknown,
        }
    }

    /// Intersects `granted` with the session's current policy. With `snapshot`, also intersects it with
    /// the policy under the settings files in `snapshot`.
    pub fn restrict_capabilities(
        &self,
        granted: &Capabilities,
        workspace: &Workspace,
        snapshot: Option<&Snapshot>,
    ) -> Result<Capabilities> {
        let frozen = snapshot
            .map(|snapshot| self.read_policy(&Settings::from_snapshot(snapshot, workspace)))
            .transpose()?;
        let (current, frozen) = match (self.read_policy(&Settings::current(workspace)), frozen) {
            // An agent must not prevent the evaluation by corrupting a settings file of the workspace.
            (Err(_), Some(frozen)) => (frozen, None),
            (current, frozen) => (current?, frozen),
        };
        let state_directory = state_dir()?;
        if current.can_write_under(&state_directory) {
            return Err(Error::fault(format!(
                "the session's sandbox lets it write donegate's state in {}, so it could forge a verdict; \
                 set DONEGATE_HOME to a directory that it cannot write",
                state_directory.display()
            )));
        }
        let restricted = current.restrict_capabilities(granted, &workspace.root)?;
        match frozen {
            Some(frozen) if frozen != current => {
                frozen.restrict_capabilities(&restricted, &workspace.root)
            }
            _ => Ok(restricted),
        }
    }

    fn read_policy(&self, settings: &Settings) -> Result<Policy> {
        match self {
            Self::Codex(profile) => codex::read_policy(profile, settings),
            Self::Claude => claude::read_policy(settings),
            Self::Gemini => gemini::read_policy(settings),
            Self::Cursor => cursor::read_policy(settings),
            Self::Copilot => copilot::read_policy(settings),
            Self::Qwen => qwen::read_policy(settings),
            Self::Srt(file) => srt::read_policy(file.as_deref(), settings),
            Self::Unknown => Ok(Policy::default()),
        }
    }
}

impl FromStr for Session {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some(("srt", file)) => Ok(Self::Srt(Some(file.into()))),
            Some(("codex", transcript)) => Ok(Self::from_harness(Harness::Codex, Some(Path::new(transcript)))),
            _ if text == "srt" => Ok(Self::Srt(None)),
            _ => Harness::from_name(text)
                .map(|harness| Self::from_harness(harness, None))
                .ok_or_else(|| "expected claude, codex[:TRANSCRIPT], gemini, cursor, copilot, kimi, qwen, opencode or srt[:FILE]".to_owned()),
        }
    }
}
