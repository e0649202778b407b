//! Runs a [`Plan`](donegate_plan::Plan) exactly as bash and its tools do, or reports it unsupported.
//!
//! The shell guest runs this crate on a [`System`]. The compiler also links it, for [`get_argument_validator`],
//! so that flags and patterns have a single parser.

mod call;
mod executor;
mod expand;
mod glob;
mod locale;
mod pattern;
mod pipeline;
mod search;
mod state;
mod stop;
mod streams;
mod system;
mod tools;
mod variables;
mod walk;

pub use executor::run;
pub use stop::Unsupported;
pub use system::{Entry, System};
pub use tools::get_argument_validator;
pub use variables::{affects_tool_behavior, is_special};
