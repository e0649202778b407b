//! Stores a run's inputs, result and writes.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use donegate_host::{Inputs, Overlay, ReadSet, RecordedWrites};

use super::store::{Entry, Pass, Run};
use super::{Writes, contains_secret, has_failed};
use crate::evaluate::execute::CheckSpec;
use crate::evaluate::run::{CheckLayer, CheckResult, CheckRunner};
use crate::report::{CheckReport, Engine, Status};

/// A pass is stored if it took longer than this, plus `DURATION_PER_PATH` for each input.
const MIN_DURATION: Duration = Duration::from_millis(10);
const DURATION_PER_PATH: Duration = Duration::from_micros(10);

impl CheckRunner<'_> {
    /// Marks the check at `index` for observation if `report` shows that it would gain.
    pub(super) fn record_unobserved_run(&self, index: usize, report: &CheckReport) {
        let can_write = report.engine != Engine::Compiled;
        self.set_writes(index, if can_write { Writes::Unknown } else { Writes::None });
        let stored = self.allows_reuse(index).then(|| self.load_entry(index));
        let limit = match stored.as_ref().map(|it| it.as_deref().map(|stored| &stored.entry)) {
            None => return,
            // Only an observed failure can show that a later pass is flaky.
            Some(Some(Entry::Short { .. })) if can_write && has_failed(report) => Duration::ZERO,
            Some(Some(Entry::Short { limit })) => *limit,
            Some(_) if report.fell_back => Duration::ZERO,
            Some(_) => MIN_DURATION,
        };
        if get_duration(report) > limit {
            self.replace_entry(index, Some(&Entry::Long), &[]);
        }
    }

    /// Records the observed run of `spec` that started at `start_nanos` over `overlay`. Returns
    /// false if it may have needed writes that were omitted.
    pub(super) fn record_run(
        &self,
        spec: &CheckSpec,
        result: &CheckResult,
        overlay: Option<Overlay>,
        start_nanos: u64,
        layer: &mut CheckLayer,
    ) -> bool {
        let index = spec.index;
        let omitted: Vec<_> = (self.graph.list_ancestors(index).into_iter())
            .filter_map(|ancestor| match &self.lock_slot(ancestor).writes {
                Writes::Omitted(writes) => Some(Arc::clone(writes)),
                _ => None,
            })
            .collect();
        let read_set = result.read_set.as_ref().filter(|it| it.incomplete_reason.is_none());
        let (Some(read_set), Some(overlay)) = (read_set, overlay) else {
            let can_write = result.report.engine != Engine::Compiled;
            self.set_writes(index, if can_write { Writes::Unknown } else { Writes::None });
            self.replace_entry(index, None, &[]);
            return omitted.is_empty();
        };
        let inputs = Inputs::capture(&layer.sandbox, read_set, &spec.cwd, &overlay);
        if omitted.iter().any(|writes| writes.affects(&inputs)) {
            return false;
        }

        let has_dependents = !self.graph.get_dependents(index).is_empty();
        let captured = has_dependents
            .then(|| RecordedWrites::capture(&layer.sandbox, read_set, &overlay, start_nanos))
            .and_then(|it| it.inspect_err(|error| tracing::info!(%error, "writes unknown")).ok());
        let (writes, mut contents) = captured.unzip();
        let writes = writes.map(|mut writes| {
            if contents.as_ref().is_some_and(|bytes| contains_secret(self.secrets, bytes)) {
                writes.disable_replay();
            }
            contents.take_if(|_| !writes.is_replayable());
            Arc::new(writes)
        });
        self.set_writes(index, writes.clone().map_or(Writes::Unknown, Writes::Present));

        if self.allows_reuse(index) {
            let entry = self.create_entry(spec, result, read_set, inputs, writes, layer);
            let has_pass = matches!(&entry, Some(Entry::Run(run)) if run.pass.is_some());
            let contents = contents.filter(|_| has_pass).unwrap_or_default();
            self.replace_entry(index, entry.as_ref(), &contents);
        }
        true
    }

    /// Returns `None` if the run says nothing about a later one.
    fn create_entry(
        &self,
        spec: &CheckSpec,
        result: &CheckResult,
        read_set: &ReadSet,
        inputs: Inputs,
        writes: Option<Arc<RecordedWrites>>,
        CheckLayer { sandbox, guard }: &mut CheckLayer,
    ) -> Option<Entry> {
        let report = &result.report;
        let is_pass = report.status == Status::Pass && result.violation.is_none();
        let min_duration = MIN_DURATION + DURATION_PER_PATH * read_set.paths.len() as u32;
        if is_pass
            && get_duration(report) < min_duration
            && !self.follows_unreplayable_writes(spec.index)
        {
            return Some(Entry::Short { limit: 2 * min_duration });
        }
        // Another evaluation may have other limits or rules, and so pass without being flaky.
        if !is_pass && report.exit_code.is_none_or(|code| code == spec.check.expect_exit) {
            return None;
        }
        if let Some(path) = inputs.find_unstable_path(sandbox, self.results.start_nanos) {
            tracing::info!(?path, "an input changed during the evaluation");
            return None;
        }
        // A name that is not on the host may have come from a secret.
        let mut unmasked_text = Vec::new();
        for name in inputs
            .list_paths()
            .filter_map(|path| path.file_name().filter(|_| path.symlink_metadata().is_err()))
        {
            unmasked_text.extend(name.as_bytes().iter().chain(b"\n"));
        }
        for target in writes.iter().flat_map(|writes| writes.list_link_targets()) {
            unmasked_text.extend(target.as_os_str().as_bytes().iter().chain(b"\n"));
        }
        // Warnings are masked only with the whole report.
        unmasked_text.extend(result.warnings.iter().flat_map(|it| it.message.as_bytes()));
        if contains_secret(self.secrets, &unmasked_text) {
            return None;
        }

        let mut pass = None;
        if is_pass {
            let is_written = |path: &Path| {
                read_set.paths.get(&self.request.workspace.join(path)).is_some_and(|it| it.write)
            };
            let has_writes = read_set.paths.values().any(|uses| uses.write);
            let mut changes = if has_writes { sandbox.list_changes().ok()? } else { Vec::new() };
            changes.retain(|path| is_written(path));
            pass = Some(Pass {
                result: serde_json::to_string(&(report, &result.warnings)).ok()?,
                output: result.output.clone(),
                tier: sandbox.tier(),
                unenforced: sandbox.list_unenforced(),
                applied_rules: guard.describe_rules(&changes).ok()?,
                changes,
                writes,
            });
        }
        Some(Entry::Run(Box::new(Run {
            context: self.digest_context(spec, sandbox),
            ended_at: SystemTime::now(),
            inputs,
            bytecode_caches: guard.get_bytecode_caches().clone(),
            pass,
        })))
    }

    fn replace_entry(&self, index: usize, entry: Option<&Entry>, contents: &[u8]) {
        let file = self.locate_entry(index);
        match entry {
            Some(entry) => file.store(entry, contents),
            None => file.remove(),
        }
        // A retry reads the new entry.
        self.lock_slot(index).stored = None;
    }
}

fn get_duration(report: &CheckReport) -> Duration {
    Duration::from_secs_f64(report.duration_ms / 1000.0)
}
