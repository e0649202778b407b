//! The result of a service.

use serde::{Deserialize, Serialize};

use super::{Status, Violation, ViolationCode};
use crate::support::serde_helpers::is_default;
use crate::support::text::format_one_line;

/// The result of one service that was started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceReport {
    /// The id of the service in the criteria.
    pub id: String,
    /// [`Status::Pass`] if it became ready, and ran until the checks had finished.
    pub status: Status,
    /// The reason for any other status.
    pub reason: Option<String>,
    /// Both streams, masked and possibly truncated. Empty if every service and check passed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: String,
}

impl ServiceReport {
    /// Returns the violation for this result, unless the service passed.
    pub fn find_violation(&self) -> Option<Violation> {
        let code = match self.status {
            Status::Pass => return None,
            Status::Error => ViolationCode::MachineError,
            _ => ViolationCode::ServiceFailed,
        };
        let mut message = self.reason.clone().unwrap_or_default();
        // An agent's feedback has the violations, and not the log.
        let log = self.log.trim_end();
        let tail = &log[log.ceil_char_boundary(log.len().saturating_sub(200))..];
        if !tail.is_empty() {
            let tail = format_one_line(&tail.replace('\n', " | "), 400);
            message = format!("{message}; its log ends with: {tail}");
        }
        Some(Violation::new(code, format_args!("service {}", self.id), message))
    }
}
