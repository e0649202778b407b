//! Hooks, the MCP server, and the restrictions that an agent's session applies to checks.

mod claude;
mod dialects;
pub mod fixture;
mod gate;
mod install;
mod mcp;
mod parity;
pub mod payloads;
mod real;
mod session;

/// Fails until `answer.txt` contains 42, and prints a line that does not occur in the command.
const CRITERIA: &str = r#"
[[check]]
id = "answer"
run = "grep -qx 42 answer.txt || { sed 's/^/the answer is /' answer.txt; exit 1; }"
"#;
