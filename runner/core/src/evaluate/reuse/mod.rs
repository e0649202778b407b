//! Reuses a check's pass while everything that it read is unchanged.
//!
//! `lookup` validates a stored pass, and `record` stores a run. A reused check's writes are
//! replayed into the sandbox, or are omitted if no later check is expected to read them.

mod lookup;
mod record;
mod store;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use donegate_fs::{StatSignature, get_file_clock_nanos};
use donegate_host::{Overlay, RecordedWrites, Sandbox, Tier};

use self::store::{Entry, EntryFile, StoredEntry};
use super::execute::CheckSpec;
use super::request::Request;
use super::run::{CheckLayer, CheckResult, CheckRunner};
use crate::gate::{Gate, Route};
use crate::report::{CheckReport, Engine, Event, Status};
use crate::secrets::{Secrets, StreamMasker};
use crate::support::digest::Digest;

pub(super) const REPEAT_REASON: &str = "a check needs the files that a cached check writes";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Disabled,
    /// Nothing is reused or stored, but a failure removes the stored pass.
    Invalidating,
    Enabled,
}

/// The stored results that one evaluation uses, and what its checks have written.
pub(super) struct ResultCache<'a> {
    state_directory: &'a Path,
    mode: Mode,
    /// Whether this evaluation repeats one for which `must_repeat` was set. If so, a check that
    /// wrote files for a later one runs.
    is_repetition: bool,
    /// No sandbox of the evaluation is older.
    start_nanos: u64,
    slots: Vec<Mutex<Slot>>,
    configuration: OnceLock<String>,
    has_unreplayable_writes: AtomicBool,
    must_repeat: AtomicBool,
    /// The tier of a reused run, and what it did not enforce.
    reused_tier: OnceLock<(Tier, Vec<String>)>,
}

/// The state of one check.
#[derive(Default)]
struct Slot {
    /// `None` until it is loaded.
    stored: Option<Option<Arc<StoredEntry>>>,
    /// Retained, since selecting a route compiles the command.
    engine: Option<Engine>,
    is_predicted_hit: Option<bool>,
    writes: Writes,
}

#[derive(Clone, Default)]
enum Writes {
    /// The check has not finished.
    #[default]
    Pending,
    /// It ran unobserved, so no later check's inputs can be compared.
    Unknown,
    None,
    Present(Arc<RecordedWrites>),
    /// It was reused, and the sandbox lacks them.
    Omitted(Arc<RecordedWrites>),
}

impl<'a> ResultCache<'a> {
    pub fn new(
        gate: &Gate,
        request: &Request,
        state_directory: &'a Path,
        is_repetition: bool,
    ) -> Self {
        let mode = if request.is_rollout
            || request.base_overlay.is_some()
            // No read set has what a service read.
            || !gate.criteria().services.is_empty()
            || request.capabilities.has_side_effects()
            // Nor the paths in a root or a mount.
            || request.capabilities.relocates_paths()
        {
            Mode::Disabled
        } else if request.fresh || request.is_proof {
            Mode::Invalidating
        } else {
            Mode::Enabled
        };
        Self {
            state_directory,
            mode,
            is_repetition,
            start_nanos: get_file_clock_nanos(),
            slots: gate.criteria().checks.iter().map(|_| Mutex::default()).collect(),
            configuration: OnceLock::new(),
            has_unreplayable_writes: AtomicBool::new(false),
            must_repeat: AtomicBool::new(false),
            reused_tier: OnceLock::new(),
        }
    }

    /// Whether a check ran without writes that it needed, which invalidates the evaluation.
    pub fn must_repeat(&self) -> bool {
        self.must_repeat.load(Ordering::Relaxed)
    }

    pub fn get_reused_tier(&self) -> Option<&(Tier, Vec<String>)> {
        self.reused_tier.get()
    }
}

impl CheckRunner<'_> {
    /// Returns the stored pass of `spec` if it is valid, and otherwise runs it.
    pub(super) fn reuse_or_run(
        &self,
        mut spec: CheckSpec,
        layer: &mut CheckLayer,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> CheckResult {
        let index = spec.index;
        if self.results.mode != Mode::Enabled {
            let result = self.run_spec(spec, layer, on_event);
            if self.results.mode == Mode::Invalidating && has_failed(&result.report) {
                self.locate_entry(index).remove();
            }
            return result;
        }
        if self.results.must_repeat() {
            return self.require_repeat(&spec);
        }
        self.lock_slot(index).engine = Some(spec.route.get_engine());
        if !self.needs_observation(&spec) {
            let result = self.run_spec(spec, layer, on_event);
            self.record_unobserved_run(index, &result.report);
            return result;
        }

        let stored = self.load_entry(index);
        let previous = stored.as_deref().and_then(StoredEntry::get_run);
        // A session gate removes bytecode that `donegate check` would not. Removing it in both
        // lets them share results.
        layer.guard.add_bytecode_caches(previous.iter().flat_map(|run| &run.bytecode_caches));
        let overlay = self.build_overlay(&spec, layer, &BTreeSet::new(), false);
        let mut rerun_reason = None;
        let mut follows_same_failure = false;
        if let (Some(stored), Some(previous)) = (&stored, previous) {
            let change = match &overlay {
                Some(overlay) => self.find_change(&spec, previous, overlay, layer),
                None => Some("the writes of an earlier check were not recorded".to_owned()),
            };
            match (&previous.pass, change) {
                (Some(pass), None) => match self.reuse_pass(&spec, stored, previous, pass, layer) {
                    Ok(result) => return result,
                    Err(reason) => rerun_reason = Some(reason),
                },
                (Some(_), reason) => rerun_reason = reason,
                (None, change) => follows_same_failure = change.is_none(),
            }
        }

        spec.observe = true;
        let start_nanos = get_file_clock_nanos();
        let mut result = self.run_spec(spec, layer, on_event);
        let spec = self.create_spec(index);
        result.report.flaky |= follows_same_failure && result.report.status == Status::Pass;
        if !self.record_run(&spec, &result, overlay, start_nanos, layer) {
            return self.require_repeat(&spec);
        }
        rerun_reason.iter_mut().for_each(|reason| self.secrets.mask_text(reason));
        result.report.masked |= self.secrets.take_masked_flag();
        result.report.rerun_reason = rerun_reason;
        result
    }

    fn require_repeat(&self, spec: &CheckSpec) -> CheckResult {
        self.results.must_repeat.store(true, Ordering::Relaxed);
        self.set_writes(spec.index, Writes::Unknown);
        let reason = format!("skipped, as {REPEAT_REASON}");
        CheckReport::new(spec.check, spec.route.get_engine(), Status::Skipped, reason).into()
    }

    /// Whether the check's own result can be reused, or a later check's depends on its writes.
    fn needs_observation(&self, spec: &CheckSpec) -> bool {
        // A compiled check has an entry if it has fallen back to bash.
        let can_write =
            spec.route.get_engine() != Engine::Compiled || self.load_entry(spec.index).is_some();
        let has_candidate_descendant =
            || self.graph.list_descendants(spec.index).into_iter().any(|it| self.is_candidate(it));
        self.is_candidate(spec.index)
            || self.follows_unreplayable_writes(spec.index)
            || can_write && has_candidate_descendant()
    }

    /// Whether the check at `index` may take long enough to gain from reuse.
    fn is_candidate(&self, index: usize) -> bool {
        self.allows_reuse(index)
            && match self.load_entry(index).as_deref().map(|stored| &stored.entry) {
                Some(Entry::Short { .. }) => false,
                Some(Entry::Long | Entry::Run(_)) => true,
                None => {
                    let select = || Route::select(self.gate, index, None).get_engine();
                    *self.lock_slot(index).engine.get_or_insert_with(select) != Engine::Compiled
                }
            }
    }

    fn allows_reuse(&self, index: usize) -> bool {
        self.gate.criteria().checks[index].reuse != Some(false)
    }

    /// If so, only the inputs of the check at `index` can show that its ancestor need not run.
    fn follows_unreplayable_writes(&self, index: usize) -> bool {
        let is_unreplayable = |index| match &self.lock_slot(index).writes {
            Writes::Present(writes) | Writes::Omitted(writes) => !writes.is_replayable(),
            _ => false,
        };
        self.results.has_unreplayable_writes.load(Ordering::Relaxed)
            && self.graph.list_ancestors(index).into_iter().any(is_unreplayable)
    }

    /// Models the files that `spec` starts with, without `bytecode_caches` and the guard's. Returns
    /// `None` if an ancestor's writes are unknown, unless the result is only for a prediction.
    fn build_overlay(
        &self,
        spec: &CheckSpec,
        layer: &CheckLayer,
        bytecode_caches: &BTreeSet<PathBuf>,
        is_prediction: bool,
    ) -> Option<Overlay> {
        let mut overlay = Overlay::new(&layer.sandbox);
        for ancestor in self.graph.list_ancestors(spec.index) {
            let writes = self.lock_slot(ancestor).writes.clone();
            match writes {
                Writes::Present(writes) | Writes::Omitted(writes) => overlay.apply_writes(&writes),
                Writes::None => {}
                Writes::Pending if is_prediction => {
                    let stored = self.load_entry(ancestor);
                    let run = stored.as_deref().and_then(StoredEntry::get_run);
                    let writes = run.and_then(|run| run.pass.as_ref()?.writes.as_ref());
                    writes.into_iter().for_each(|writes| overlay.apply_writes(writes));
                }
                Writes::Pending | Writes::Unknown => return None,
            }
        }
        if spec.route.get_engine() != Engine::Compiled {
            for cache in layer.guard.get_bytecode_caches().union(bytecode_caches) {
                overlay.remove_path(&self.request.workspace.join(cache));
            }
        }
        Some(overlay)
    }

    /// A digest of what a run of `spec` depends on, other than its entry's key and its files.
    fn digest_context(&self, spec: &CheckSpec, sandbox: &Sandbox) -> [u8; 32] {
        let configuration = self.results.configuration.get_or_init(|| {
            let program = std::env::current_exe().and_then(std::fs::metadata);
            let program = program.map(|file| StatSignature::from_metadata(&file)).ok();
            format!("{program:?} {:?} {:?}", sandbox.digest_configuration(), read_inherited_state())
        });
        let module = match spec.route {
            Route::Module(program) => program.sha256().to_owned(),
            Route::Script(script) => {
                let input =
                    Digest::from_content(script.create_input(&spec.workspace, &spec.cwd, None));
                format!("{} {input}", script.get_program().sha256())
            }
            _ => String::new(),
        };
        Digest::from_content(format!("{configuration} {module} {:?}", spec.env)).0
    }

    fn locate_entry(&self, index: usize) -> EntryFile<'_> {
        let check = serde_json::to_string(&self.gate.criteria().checks[index]).unwrap_or_default();
        let key = format!("{:?} {:?} {check}", self.request.workspace, self.gate.start());
        EntryFile::new(self.results.state_directory, &key)
    }

    fn load_entry(&self, index: usize) -> Option<Arc<StoredEntry>> {
        let load = || self.locate_entry(index).load().map(Arc::new);
        self.lock_slot(index).stored.get_or_insert_with(load).clone()
    }

    fn set_writes(&self, index: usize, writes: Writes) {
        if let Writes::Present(writes) | Writes::Omitted(writes) = &writes {
            let has_unreplayable = &self.results.has_unreplayable_writes;
            has_unreplayable.fetch_or(!writes.is_replayable(), Ordering::Relaxed);
        }
        self.lock_slot(index).writes = writes;
    }

    fn lock_slot(&self, index: usize) -> MutexGuard<'_, Slot> {
        self.results.slots[index].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The umask and groups that checks inherit. `umask(2)` cannot read the mask without changing it.
fn read_inherited_state() -> Vec<String> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let is_inherited =
        |line: &&str| ["Umask:", "Gid:", "Groups:"].iter().any(|it| line.starts_with(it));
    status.lines().filter(is_inherited).map(str::to_owned).collect()
}

fn has_failed(report: &CheckReport) -> bool {
    matches!(report.status, Status::Fail | Status::Timeout | Status::Crash)
}

fn contains_secret(secrets: &Secrets, bytes: &[u8]) -> bool {
    if bytes.is_empty() {
        return false;
    }
    let mut masker = StreamMasker::new(secrets);
    bytes.chunks(1 << 20).for_each(|chunk| masker.write_chunk(chunk, |_| {}));
    masker.flush_buffer(|_| {});
    secrets.take_masked_flag()
}
