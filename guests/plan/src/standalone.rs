//! What `donegate compile` builds into a standalone module.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct StandaloneCheck {
    pub id: String,
    /// An encoded [`Plan`](crate::Plan).
    pub plan: Vec<u8>,
    /// Starts with `.`, the directory that the runtime opened.
    pub cwd: String,
    pub env: Vec<(String, String)>,
    pub stdin: String,
    pub expect_exit: u8,
    pub expect_stdout: Option<String>,
    /// Sparse automata of `regex-automata`, little-endian.
    pub expect_line: Option<Vec<u8>>,
    pub reject_line: Option<Vec<u8>>,
    pub required: bool,
    /// The text of each command, by its [`Watch`](crate::Watch)'s index.
    pub watched_commands: Vec<String>,
}
