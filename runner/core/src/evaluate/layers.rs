//! Runs each check over a layer that has its dependencies' writes and no others.

use std::io;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use donegate_host::{Host, Sandbox, SandboxSpec, Termination, Tier, WriteStorage, Writes};

use super::execute::CheckSpec;
use super::layer_plan::{LayerPlan, plan_layers};
use super::run::{CheckLayer, CheckResult, CheckRunner};
use super::status::{EvaluationState, classify_termination};
use crate::criteria::Check;
use crate::report::{CheckReport, Event, Status, Warning};
use crate::rules::protect::ScratchWriteGuard;
use crate::secrets::mask_check;

/// What a report says about all sandboxes of an evaluation.
pub(super) struct SandboxSummary {
    pub tier: Tier,
    pub unenforced: Vec<String>,
    pub used_cache: bool,
}

impl SandboxSummary {
    pub fn new(unenforced: Vec<String>) -> Self {
        Self { tier: Tier::Wasi, unenforced, used_cache: false }
    }

    pub fn add_sandbox(&mut self, sandbox: &Sandbox) {
        self.add_tier(sandbox.tier(), sandbox.list_unenforced());
        self.used_cache |= sandbox.has_restored_cache();
    }

    pub fn add_tier(&mut self, tier: Tier, unenforced: Vec<String>) {
        if tier != Tier::Wasi {
            self.tier = tier;
        }
        for limitation in unenforced {
            if !self.unenforced.contains(&limitation) {
                self.unenforced.push(limitation);
            }
        }
    }
}

/// A layer, or the reason that it could not be built, which also fails each later check on it.
type Layer<'a> = Result<CheckLayer<'a>, Termination>;

/// The layers of one evaluation. The threads that run its checks share it.
pub(super) struct LayerStore<'a> {
    pub runner: &'a CheckRunner<'a>,
    pub plans: Vec<LayerPlan>,
    pub spec: &'a SandboxSpec,
    host: &'a Host,
    guard: ScratchWriteGuard<'a>,
    /// The sandbox for the first check.
    initial_sandbox: Mutex<Option<Sandbox>>,
    /// The layer of each finished check, until its successor starts.
    idle_layers: Vec<Mutex<Option<Box<Layer<'a>>>>>,
    writes: Vec<OnceLock<Result<Writes, Termination>>>,
    storage: WriteStorage,
    summary: Mutex<SandboxSummary>,
}

impl<'a> LayerStore<'a> {
    /// `sandbox` is a new sandbox for `spec`.
    pub fn new(
        runner: &'a CheckRunner<'a>,
        host: &'a Host,
        spec: &'a SandboxSpec,
        sandbox: Sandbox,
        guard: ScratchWriteGuard<'a>,
        summary: SandboxSummary,
    ) -> Self {
        let checks = &runner.gate.criteria().checks;
        Self {
            runner,
            plans: plan_layers(checks, &runner.graph),
            host,
            spec,
            guard,
            initial_sandbox: Mutex::new(Some(sandbox)),
            idle_layers: checks.iter().map(|_| Mutex::default()).collect(),
            writes: checks.iter().map(|_| OnceLock::new()).collect(),
            storage: WriteStorage::default(),
            summary: Mutex::new(summary),
        }
    }

    /// Runs the check at `index`, with its retries. All of its dependencies must have finished.
    pub fn run_check(
        &self,
        index: usize,
        fail_fast_id: Option<&str>,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> CheckResult {
        let runner = self.runner;
        let plan = self.plans[index];
        // The dependents of a skipped check are skipped too, so they need no layer.
        if let Some(result) = runner.find_skip_result(index, fail_fast_id) {
            return result;
        }
        let check = &runner.gate.criteria().checks[index];
        let mut layer = match plan.parent {
            Some(parent) => *lock(&self.idle_layers[parent]).take().expect("the parent has run"),
            None => self.create_layer(index, plan.ancestor_count == 0),
        };
        let mut inherited_count = plan.inherited_count;
        let mut failure_reasons = Vec::new();
        let mut result = loop {
            if inherited_count < plan.ancestor_count {
                let ancestors = &runner.graph.list_ancestors(index)[inherited_count..];
                layer = layer.and_then(|layer| self.import_writes(layer, ancestors));
            }
            let result = match &mut layer {
                Ok(layer) => {
                    if plan.is_exported {
                        layer.sandbox.record_writes();
                    }
                    runner.run_check(index, layer, on_event)
                }
                Err(termination) => break self.create_unstarted_result(index, termination),
            };
            if !matches!(result.report.status, Status::Fail | Status::Timeout | Status::Crash)
                || failure_reasons.len() == check.retries as usize
                || runner.find_skip_result(index, None).is_some()
            {
                break result;
            }
            failure_reasons.push(result.report.reason.unwrap_or_default());
            self.close_layer(layer);
            // The `cache` directories now contain the failed attempt's writes.
            layer = self.create_layer(index, false);
            inherited_count = 0;
        };
        if let (Some(reason), Status::Pass) = (failure_reasons.first(), result.report.status) {
            result.report.flaky = true;
            result.warnings.push(Warning::new(
                "flaky",
                format_args!("check {}", check.id),
                format_args!(
                    "it passed on attempt {}; the first attempt ended with: {reason}",
                    failure_reasons.len() + 1
                ),
            ));
        }

        if plan.is_exported {
            let layer = layer.as_mut().map_err(|termination| termination.clone());
            self.writes[index]
                .get_or_init(|| layer.and_then(|it| it.sandbox.export_writes(&self.storage)));
        }
        if plan.has_successor || runner.graph.get_order().last() == Some(&index) {
            *lock(&self.idle_layers[index]) = Some(Box::new(layer));
        } else {
            self.close_layer(layer);
        }
        result
    }

    /// Returns the summary, and a remaining sandbox for the guests that run after the checks.
    pub fn finish(self) -> (SandboxSummary, io::Result<Sandbox>) {
        let mut summary = self.summary.into_inner().unwrap_or_else(PoisonError::into_inner);
        let layers = self.idle_layers.iter().filter_map(|layer| (*lock(layer).take()?).ok());
        let sandboxes = layers.map(|layer| layer.sandbox).chain(lock(&self.initial_sandbox).take());
        let sandbox = sandboxes.fold(None, |_, sandbox| {
            summary.add_sandbox(&sandbox);
            Some(sandbox)
        });
        if let Some((tier, unenforced)) = self.runner.results.get_reused_tier() {
            summary.add_tier(*tier, unenforced.clone());
        }
        (summary, sandbox.map_or_else(|| self.host.create_sandbox(self.spec.clone()), Ok))
    }

    /// A layer with dependencies has no cache of its own: it gets theirs with their writes.
    fn create_layer(&self, index: usize, uses_cache: bool) -> Layer<'a> {
        let is_first = self.runner.graph.get_order()[0] == index;
        if is_first && let Some(sandbox) = lock(&self.initial_sandbox).take() {
            return Ok(CheckLayer { sandbox, guard: self.guard.clone() });
        }
        let mut spec = self.spec.clone();
        spec.skips_cache = !uses_cache;
        spec.cache_name.clone_from(&self.runner.gate.criteria().checks[index].id);
        Ok(self.create_layer_for_spec(spec)?)
    }

    pub fn create_layer_for_spec(&self, spec: SandboxSpec) -> io::Result<CheckLayer<'a>> {
        Ok(CheckLayer { sandbox: self.host.create_sandbox(spec)?, guard: self.guard.clone() })
    }

    fn import_writes(&self, mut layer: CheckLayer<'a>, ancestors: &[usize]) -> Layer<'a> {
        for &ancestor in ancestors {
            let writes = self.writes[ancestor].get().expect("the plan exports each import");
            let result = writes.as_ref().map_err(Termination::clone);
            if let Err(termination) = result.and_then(|it| layer.sandbox.import_writes(it)) {
                self.close_layer(Ok(layer));
                let id = &self.runner.gate.criteria().checks[ancestor].id;
                return Err(add_import_context(termination, id));
            }
        }
        // The check that made these changes has been held to them. An error recurs after the run.
        let _ = layer.guard.list_guarded_changes(&Check::default(), &[], &mut layer.sandbox);
        Ok(layer)
    }

    /// Returns the result of the check at `index`, whose layer could not be built.
    fn create_unstarted_result(&self, index: usize, termination: &Termination) -> CheckResult {
        let CheckRunner { gate, request, secrets, start_time, .. } = *self.runner;
        let spec = CheckSpec::new(gate, index, request, None);
        let state = EvaluationState::capture(request, start_time);
        let (status, reason) = classify_termination(&spec, termination, state);
        let mut report = CheckReport::new(spec.check, spec.route.get_engine(), status, reason);
        mask_check(secrets, &mut report);
        report.into()
    }

    pub fn close_layer(&self, layer: Layer<'a>) {
        if let Ok(layer) = layer {
            lock(&self.summary).add_sandbox(&layer.sandbox);
        }
    }
}

fn add_import_context(mut termination: Termination, id: &str) -> Termination {
    if let Termination::Crashed(reason)
    | Termination::Limit(reason)
    | Termination::SpawnFailed(reason)
    | Termination::InternalError(reason) = &mut termination
    {
        *reason = format!("cannot copy the writes of {id}: {reason}");
    }
    termination
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
