//! Proves a task, by evaluating its base and its solution as jobs of a batch.

use std::fs;
use std::path::Path;

use donegate_core::criteria::Arguments;
use donegate_core::report::{Report, Verdict};
use donegate_core::support::document::Document;
use donegate_core::support::error::{Cause, Context, Error, Exit, Result};
use serde::Serialize;
use serde_json::json;

use super::config::Batch;
use super::slot::Slot;

/// The reports of a task's base and solution.
#[derive(Serialize)]
pub struct Preflight {
    /// Whether the base is incomplete and the solution is complete.
    pub valid: bool,
    pub base: Report,
    pub solution: Report,
}

impl Preflight {
    pub fn get_exit_code(&self) -> Exit {
        match (self.base.verdict, self.solution.verdict) {
            (Verdict::Error, _) | (_, Verdict::Error) => Exit::Fault,
            _ if self.valid => Exit::Complete,
            _ => Exit::Incomplete,
        }
    }
}

impl Batch {
    /// Evaluates the directory `base`, and `solution`: a directory, or a file with a patch on `base`.
    pub fn run_preflight(
        &self,
        base: &str,
        solution: &str,
        params: &Arguments,
    ) -> Result<Preflight> {
        if !Path::new(base).is_dir() {
            return Err(Error::invalid(format!(
                "--base {base} is not a directory; for a commit, pass a checkout of it"
            )));
        }
        let patch = (!Path::new(solution).is_dir()).then(|| fs::read(solution)).transpose();
        let patch = patch.or_invalid(format_args!("--solution {solution}"))?;
        let (gates, bases, finished_jobs) = Default::default();
        let mut slot = Slot::new(self, &gates, &bases, &finished_jobs);
        let mut evaluate = |id: &str, patch: Option<&[u8]>| {
            let (field, value) =
                if patch.is_some() { ("patch", "") } else { ("workspace", solution) };
            let job = json!({"id": id, field: value, "base": base, "params": params});
            match slot.evaluate_job(&Document::from_value(id, job), patch, None) {
                Err(error) if error.get_cause() == Cause::Workspace => {
                    Ok(Report::from_error(&error))
                }
                result => result,
            }
        };
        let base = evaluate("base", Some(&[]))?;
        let solution = evaluate("solution", patch.as_deref())?;
        let valid = (base.verdict, solution.verdict) == (Verdict::Incomplete, Verdict::Complete);
        Ok(Preflight { valid, base, solution })
    }
}
