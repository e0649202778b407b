//! Gates an agent through hooks and the MCP server.

pub mod active_goals;
pub mod feedback;
pub mod hook;
pub mod mcp;
pub mod session_gate;
