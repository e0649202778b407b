//! The supported agent programs.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt};

use donegate_core::support::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harness {
    Claude,
    Codex,
    Gemini,
    Cursor,
    Copilot,
    Kimi,
    Qwen,
    OpenCode,
}

impl Harness {
    pub const ALL: [Self; 8] = [
        Self::Claude,
        Self::Codex,
        Self::Gemini,
        Self::Cursor,
        Self::Copilot,
        Self::Kimi,
        Self::Qwen,
        Self::OpenCode,
    ];

    /// Matches `name` case-insensitively.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|harness| harness.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Cursor => "cursor",
            Self::Copilot => "copilot",
            Self::Kimi => "kimi",
            Self::Qwen => "qwen",
            Self::OpenCode => "opencode",
        }
    }

    /// The directory of the user's settings.
    pub fn get_config_directory(self) -> Result<PathBuf> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let (configured, default_name) = match self {
            Self::Claude => (variable("CLAUDE_CONFIG_DIR"), ".claude"),
            Self::Codex => (variable("CODEX_HOME"), ".codex"),
            Self::Gemini => {
                (variable("GEMINI_CLI_HOME").map(|home| home.join(".gemini")), ".gemini")
            }
            Self::Cursor => (None, ".cursor"),
            Self::Copilot => (variable("COPILOT_HOME"), ".copilot"),
            Self::Kimi => (variable("KIMI_CODE_HOME"), ".kimi-code"),
            Self::Qwen => (variable("QWEN_HOME"), ".qwen"),
            Self::OpenCode => {
                (variable("XDG_CONFIG_HOME").map(|home| home.join("opencode")), ".config/opencode")
            }
        };
        configured.or_else(|| Some(env::home_dir()?.join(default_name))).ok_or_else(|| {
            Error::fault(format!(
                "there is no home directory to find {self}'s settings in; set HOME"
            ))
        })
    }

    /// The deadline of a hook that was registered manually, under the harness's default timeout.
    pub fn get_default_deadline(self) -> Duration {
        Duration::from_secs(match self {
            Self::Claude | Self::Codex | Self::OpenCode => 570,
            Self::Gemini | Self::Qwen => 50,
            Self::Cursor | Self::Copilot | Self::Kimi => 20,
        })
    }

    /// After this many consecutive refusals, the harness silently allows the stop.
    pub fn get_refusal_limit(self) -> u32 {
        match self {
            Self::Claude | Self::Copilot => 8,
            // Qwen discards the eighth.
            Self::Qwen => 7,
            Self::Kimi => 1,
            _ => u32::MAX,
        }
    }
}

impl fmt::Display for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
