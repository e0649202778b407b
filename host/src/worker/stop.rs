//! Terminates a guest from inside a host function.

use std::fmt;

use crate::job::Termination;

/// The error with which a host function terminates the guest.
#[derive(Debug)]
pub struct Stop(pub Termination);

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.0)
    }
}

impl std::error::Error for Stop {}
