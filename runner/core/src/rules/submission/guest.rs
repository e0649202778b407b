//! Calls the json guest. Schemas and assertions are user input, so they run in the sandbox.

use std::path::Path;
use std::time::Duration;

use donegate_host::{Job, Program, Sandbox};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::diagnostic::OutputDiagnostic;
use crate::criteria::Assertion;
use crate::report::Event;
use crate::rules::builtin::{ExitError, run_guest};
use crate::support::error::Cause;

const MAX_OUTPUT_BYTES: usize = 256 << 20;

/// The sandbox and the limits in which the json guest runs.
pub struct JsonGuest<'a> {
    pub sandbox: &'a mut Sandbox,
    pub cwd: &'a Path,
    pub timeout: Duration,
    pub on_event: &'a mut dyn FnMut(Event<'_>),
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Validation<'a> {
    Schema(&'a Value),
    Assertion(&'a Assertion),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ValidationResult {
    /// Empty if the output is valid.
    Problems(Vec<OutputDiagnostic>),
    /// The schema cannot be used.
    Invalid(String),
    /// The guest exceeded a time or memory limit, which the output can cause.
    #[serde(skip)]
    Aborted(String),
    /// An error of donegate or the machine.
    #[serde(skip)]
    InternalError(String),
}

#[derive(Serialize)]
struct Input<'a> {
    output: &'a Value,
    tests: &'a [Validation<'a>],
}

impl JsonGuest<'_> {
    /// Returns one result for each of `validations`.
    pub(super) fn validate_output(
        &mut self,
        output: &Value,
        validations: &[Validation],
    ) -> Vec<ValidationResult> {
        if validations.is_empty() {
            return Vec::new();
        }
        let input = serde_json::to_vec(&Input { output, tests: validations })
            .expect("JSON values serialize");
        let program = Program::builtin(&donegate_guests::JSON);

        let job = Job { input: &input, ..Job::new(&program, self.cwd, self.timeout) };
        let mut stdout = Vec::new();
        let missing_result =
            match run_guest(self.sandbox, job, &mut stdout, MAX_OUTPUT_BYTES, self.on_event) {
                Ok(()) => ValidationResult::InternalError(
                    "the json guest returned too few results".to_owned(),
                ),
                // No input makes this guest exit with an error.
                Err(error) if error.downcast_ref::<ExitError>().is_some() => {
                    ValidationResult::InternalError(format!("the json guest failed: {error}"))
                }
                Err(error) if error.get_cause() == Cause::Workspace => {
                    ValidationResult::Aborted(error.to_string())
                }
                Err(error) => ValidationResult::InternalError(error.to_string()),
            };
        let results =
            serde_json::Deserializer::from_slice(&stdout).into_iter().map_while(Result::ok);
        results.chain(std::iter::repeat(missing_result)).take(validations.len()).collect()
    }
}
