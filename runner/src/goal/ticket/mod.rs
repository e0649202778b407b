//! What the ledger and the state directory store for a goal that a loop drives.

mod locks;
mod position;
pub mod progress;
pub mod rows;

pub use self::locks::{Lock, WorkspaceLock, get_run_directory, is_goal_locked, try_lock_goal};
pub use self::position::{Position, Spawn};
pub use self::progress::is_driven;
pub use self::rows::{TicketRow, list_plan_tickets, load_ticket, resolve_goal, save_ticket};
