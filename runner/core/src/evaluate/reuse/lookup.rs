//! Validates a stored run, and provides a reused check's writes to the later checks.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use donegate_host::{Overlay, RecordedWrites, Tier};

use super::store::{Pass, Run, StoredEntry};
use super::{Writes, contains_secret};
use crate::evaluate::execute::CheckSpec;
use crate::evaluate::run::{CheckLayer, CheckResult, CheckRunner};
use crate::report::{CheckReport, Warning, to_milliseconds};
use crate::rules::ignored_sources;

/// The clock is an input that no read set has, so a result expires.
const MAX_AGE: Duration = Duration::from_hours(24);
const NEEDED_REASON: &str = "a later check may need the files that it writes";

impl CheckRunner<'_> {
    /// Returns the reason if `spec` over `overlay` may give another result than `run`.
    pub(super) fn find_change(
        &self,
        spec: &CheckSpec,
        run: &Run,
        overlay: &Overlay,
        CheckLayer { sandbox, guard }: &mut CheckLayer,
    ) -> Option<String> {
        if !run.ended_at.elapsed().is_ok_and(|age| age < MAX_AGE) {
            return Some("its last pass is more than a day old".to_owned());
        }
        if run.context != self.digest_context(spec, sandbox) {
            return Some("its environment, its capabilities or donegate changed".to_owned());
        }
        if let Some(path) = run.inputs.find_changed_path(sandbox, overlay) {
            let relative = path.strip_prefix(&self.request.workspace).unwrap_or(path);
            let name = if relative.is_empty() { Path::new(".") } else { relative };
            return Some(format!("{} changed", name.display()));
        }
        let pass = run.pass.as_ref()?;
        let is_allowed = guard
            .describe_rules(&pass.changes)
            .is_ok_and(|rules| rules.iter().all(|rule| pass.applied_rules.contains(rule)));
        (!is_allowed).then(|| "a file that it changes is now tracked or protected".to_owned())
    }

    /// Returns the result of the valid `pass`, or the reason that the check must run anyway.
    pub(super) fn reuse_pass(
        &self,
        spec: &CheckSpec,
        stored: &StoredEntry,
        run: &Run,
        pass: &Pass,
        layer: &mut CheckLayer,
    ) -> Result<CheckResult, String> {
        let (report, mut warnings): (CheckReport, Vec<Warning>) =
            serde_json::from_str(&pass.result).map_err(|_| "its stored result is unreadable")?;
        if report.duration_ms > to_milliseconds(spec.timeout.0) {
            return Err("its timeout is now shorter than its last pass".to_owned());
        }
        if pass.output.iter().any(|stream| contains_secret(self.secrets, &stream.to_bytes())) {
            return Err("its stored output has a value that is now a secret".to_owned());
        }
        let descendants = self.graph.list_descendants(spec.index);
        match &pass.writes {
            _ if descendants.is_empty() => {}
            None => return Err("the files that it writes were not recorded".to_owned()),
            Some(writes) if writes.is_empty() => {
                self.set_writes(spec.index, Writes::Present(Arc::clone(writes)));
            }
            Some(_) if self.results.is_repetition => return Err(NEEDED_REASON.to_owned()),
            Some(writes) if self.may_omit_writes(writes, &descendants, layer) => {
                self.set_writes(spec.index, Writes::Omitted(Arc::clone(writes)));
            }
            Some(writes) if writes.is_replayable() => {
                let contents = stored.read_contents();
                if let Err(error) = contents.and_then(|it| writes.replay(&mut layer.sandbox, &it)) {
                    tracing::info!(%error, "cannot replay a check's writes");
                    self.locate_entry(spec.index).remove();
                    return Ok(self.require_repeat(spec));
                }
                // A later check is held only to its own changes.
                let _ = layer.guard.list_guarded_changes(spec.check, &[], &mut layer.sandbox);
                self.set_writes(spec.index, Writes::Present(Arc::clone(writes)));
            }
            Some(_) => return Err(NEEDED_REASON.to_owned()),
        }
        if pass.tier != Tier::Wasi {
            self.results.reused_tier.get_or_init(|| (pass.tier, pass.unenforced.clone()));
        }
        // This depends on git's state, which is no input of the check.
        warnings.retain(|warning| warning.code != ignored_sources::WARNING_CODE);
        warnings.extend(ignored_sources::find_warning(
            &spec.check.id,
            &run.inputs.to_read_set(),
            &self.request.workspace,
            self.request.work_start_time,
        ));
        let report = CheckReport { cached: true, ..report };
        Ok(CheckResult { output: pass.output.clone(), warnings, ..report.into() })
    }

    /// Whether no check of `descendants` is expected to run and read `writes`. If one does, its read
    /// set shows that, and the evaluation is repeated.
    fn may_omit_writes(
        &self,
        writes: &RecordedWrites,
        descendants: &[usize],
        layer: &mut CheckLayer,
    ) -> bool {
        for &index in descendants {
            let stored = self.load_entry(index).filter(|_| self.allows_reuse(index));
            let Some(run) = stored.as_deref().and_then(StoredEntry::get_run) else { return false };
            if self.predict_hit(index, run, layer) {
                continue;
            }
            // A replay costs less than the risk of a repetition.
            if writes.is_replayable() || writes.affects(&run.inputs) {
                return false;
            }
            let is_required = self.gate.criteria().checks[index].is_required();
            if self.request.fail_fast && is_required && run.pass.is_none() {
                break;
            }
        }
        true
    }

    /// Whether the stored `run` of the later check at `index` is valid if its ancestors are reused.
    fn predict_hit(&self, index: usize, run: &Run, layer: &mut CheckLayer) -> bool {
        if let Some(is_hit) = self.lock_slot(index).is_predicted_hit {
            return is_hit;
        }
        let spec = self.create_spec(index);
        let is_hit = run.pass.is_some()
            && self
                .build_overlay(&spec, layer, &run.bytecode_caches, true)
                .is_some_and(|overlay| self.find_change(&spec, run, &overlay, layer).is_none());
        self.lock_slot(index).is_predicted_hit = Some(is_hit);
        is_hit
    }
}
