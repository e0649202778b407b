//! MoltNet's tasks and `successCriteria`.

mod question;
mod success;
mod task;
mod task_type;

pub use self::question::Question;
pub use self::success::{Assertion, CidSpec, Scoring, SideEffects, SuccessCriteria, TaskGate};
pub use self::task::{MoltnetTask, SUBMIT_GATE_ID};
pub use self::task_type::{OutputForm, TaskType};
