//! The submit gate: an agent's structured output, and the requirements on it.

mod diagnostic;
mod guest;
mod measure;
mod payload;
mod promise;
mod rules;
mod verification;

pub use self::guest::JsonGuest;
pub use self::measure::{check_schemas, measure_requirements, validate_submission};
pub use self::payload::{ExecutorMetadata, Submission, read_payload};
pub use self::promise::list_requirements;
pub use self::verification::{build_verification_record, get_input_cid};
