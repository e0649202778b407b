//! A job slot: evaluates one line at a time, and reuses its worker process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Instant;

use donegate_core::evaluate::{Evaluator, Request, WorkerResult};
use donegate_core::report::{Report, Verdict};
use donegate_core::rules::base::Base;
use donegate_core::rules::submission::Submission;
use donegate_core::support::document::{Document, Format, MAX_BYTES};
use donegate_core::support::error::{Error, Result};
use donegate_core::support::input_file;
use donegate_core::support::workspace::Workspace;
use serde::Serialize;
use serde_json::Value;

use super::archive::ExtractedArchive;
use super::bases::BaseCache;
use super::config::Batch;
use super::gates::GateCache;
use super::input::Line;
use super::job::Job;
use super::resume::FinishedJobs;
use super::rollout;

/// A line of output.
#[derive(Serialize)]
pub(super) struct ResultLine {
    /// Null if the line has no readable `id`.
    id: Value,
    line: u64,
    #[serde(skip_serializing_if = "Value::is_null")]
    metadata: Value,
    #[serde(flatten)]
    pub report: Report,
    /// The error that prevented the evaluation.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

pub(super) struct Slot<'a> {
    batch: &'a Batch,
    gates: &'a GateCache,
    bases: &'a BaseCache,
    finished_jobs: &'a FinishedJobs,
    evaluator: Evaluator,
}

impl<'a> Slot<'a> {
    pub fn new(
        batch: &'a Batch,
        gates: &'a GateCache,
        bases: &'a BaseCache,
        finished_jobs: &'a FinishedJobs,
    ) -> Self {
        Self { batch, gates, bases, finished_jobs, evaluator: Evaluator::new(&batch.state) }
    }

    /// Evaluates `line`. Returns `None` if a previous run has its result.
    pub fn process_line(&mut self, line: &Line) -> Option<ResultLine> {
        let document = parse_line(line);
        let get_field = |name: &str| document.as_ref().map_or_default(|it| it.value[name].clone());
        let (id, metadata) = (get_field("id"), get_field("metadata"));
        if self.finished_jobs.contains(&id, line.number) {
            return None;
        }
        let result = catch_unwind(AssertUnwindSafe(|| {
            self.evaluate_job(&document?, line.patch.as_deref(), Some(line.read_time))
        }))
        .unwrap_or_else(|_| {
            self.evaluator = Evaluator::new(&self.batch.state);
            Err(Error::fault("donegate panicked on this line; see standard error for the location"))
        });
        let (report, error) = match result {
            Ok(report) => (report, None),
            Err(error) => (Report::from_error(&error), Some(error)),
        };
        let error = error.filter(|_| report.verdict == Verdict::Error);
        Some(ResultLine { id, line: line.number, metadata, report, error })
    }

    /// An error whose cause is the workspace stands for an incomplete verdict. `patch_bytes`
    /// replaces the text of the job's `patch`.
    pub fn evaluate_job(
        &mut self,
        document: &Document,
        patch_bytes: Option<&[u8]>,
        submission_time: Option<Instant>,
    ) -> Result<Report> {
        let job = Job::decode(document)?;
        let load_file = |file: &Path| {
            let load = || self.gates.load_file(file, &job.params);
            input_file::load(file, job.workspace.as_deref(), load)
        };
        let loaded = match (&job.criteria, &self.batch.criteria) {
            (Some(Value::String(file)), _) => load_file(file.as_ref())?,
            (Some(inline), _) => self.gates.load_inline(inline.clone(), &job.params)?,
            (None, Some(file)) => load_file(file)?,
            (None, None) => {
                return Err(document
                    .error_at("", "missing field `criteria`; add it, or run with --criteria FILE")
                    .into());
            }
        };
        let mut grants = self.batch.grants.clone();
        grants.flags = grants.flags.merge(&job.build_capabilities()?);
        let granted = grants.policy.merge(&grants.flags);

        let unpacked;
        let workspace = match (&job.workspace, &job.archive, &job.patch, &job.base) {
            (Some(directory), None, None, _) => Workspace::at(directory)?,
            (None, Some(archive), None, _) => {
                unpacked = ExtractedArchive::new(archive, granted.limits.disk())?;
                Workspace::at(unpacked.path())?
            }
            (None, None, Some(_), Some(base)) if Path::new(base).is_dir() => {
                Workspace::at(base.as_ref())?
            }
            (None, None, Some(_), _) => {
                let message = "`patch` needs `base`, the path of the directory that it applies to";
                return Err(document.error_at("", message).into());
            }
            _ => {
                let message = "specify exactly one of `workspace`, `archive` and `patch`";
                return Err(document.error_at("", message).into());
            }
        };
        // A patch cannot change a real file, so its base may contain the criteria.
        let base = if job.patch.is_some() {
            Base::Directory(workspace.root.clone())
        } else {
            rollout::validate_environment(&granted, &workspace.root)?;
            let base = job.base.as_deref();
            rollout::validate_rollout(&loaded.gate, &loaded.origins, base, &workspace.root)?
        };
        let capabilities = grants.resolve(&workspace)?;
        let patched = job.patch.map(|patch| {
            let base = self.bases.load_base(&loaded.gate, &workspace.root, &self.batch.state)?;
            base.apply_patch(patch_bytes.unwrap_or(patch.as_bytes()), &capabilities)
        });
        let request = Request {
            patched: patched.transpose()?,
            capabilities,
            workspace: workspace.root,
            base,
            timeout: job.timeout.or(self.batch.request.timeout),
            result: job.result.map(WorkerResult::Text),
            is_rollout: true,
            submission_time,
            // A submission over the size limits counts as missing, so the rollout fails.
            submission: job
                .submission
                .and_then(|output| Submission::parse(output.to_string().as_bytes()).ok()),
            ..self.batch.request.clone()
        };
        Ok(self.evaluator.evaluate(&loaded.gate, &request, &mut |_| {}))
    }
}

fn parse_line(line: &Line) -> Result<Document> {
    let name = format!("line {}", line.number);
    let too_long =
        || Error::invalid(format!("{name}: longer than the limit of {} MiB", MAX_BYTES >> 20));
    let parsed = Document::parse(
        &name,
        line.bytes.as_ref().ok_or_else(too_long)?.trim_ascii_end(),
        Format::Json,
    )?;
    // Errors then name the field, which is more useful than a column in a long line.
    Ok(Document::from_value(&name, parsed.value))
}
