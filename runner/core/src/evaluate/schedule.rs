//! Starts each check when its dependencies have finished, and reports them in the written order.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::LazyLock;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use donegate_host::Stream;

use super::budget::OutputBudget;
use super::layers::LayerStore;
use super::run::CheckResult;
use crate::report::{Engine, Event, ViolationCode};

/// Each idle layer holds processes and descriptors. From this count on, checks that take one over
/// start first.
const MAX_IDLE_LAYERS: usize = 16;

/// Bounds the output that waits for a slow `on_event`.
const MAX_QUEUED_MESSAGES: usize = 64;

/// An owned [`Event`] from a check's thread, or its result.
enum Message {
    Started(Engine),
    Compiling(String),
    Output(Stream, Vec<u8>),
    Finished(thread::Result<Box<CheckResult>>),
}

struct Scheduler<'a, 'store> {
    layers: &'a LayerStore<'store>,
    /// The number of each check's dependencies that have not finished.
    pending_counts: Vec<usize>,
    ready: BTreeSet<usize>,
    idle_layer_count: usize,
    results: Vec<Option<CheckResult>>,
    /// The number of leading checks whose `CheckFinished` has been sent.
    reported_count: usize,
    budget: OutputBudget,
    fail_fast_id: Option<&'store str>,
}

/// Returns the result of each check, with its output in the report. Starts a thread only for checks
/// that overlap, since a process with one thread starts its helpers faster. With
/// `failed_service`, every check is skipped.
pub(super) fn run_checks(
    layers: &LayerStore,
    failed_service: Option<&str>,
    on_event: &mut dyn FnMut(Event<'_>),
) -> Vec<CheckResult> {
    let runner = layers.runner;
    let checks = &runner.gate.criteria().checks;
    let max_running_count = LazyLock::new(|| {
        let jobs = runner.request.jobs.or_else(|| thread::available_parallelism().ok());
        jobs.map_or(1, NonZeroUsize::get)
    });
    let mut scheduler = Scheduler::new(layers);
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(MAX_QUEUED_MESSAGES);
        let mut running_count = 0;
        loop {
            while (running_count == 0 || running_count < *max_running_count)
                && let Some(index) = scheduler.take_ready_check()
            {
                let fail_fast_id = failed_service.or(scheduler.fail_fast_id);
                let may_overlap =
                    running_count > 0 || !scheduler.ready.is_empty() && *max_running_count > 1;
                let sender = sender.clone();
                let run = move || run_on_thread(layers, index, fail_fast_id, &sender);
                if may_overlap && thread::Builder::new().spawn_scoped(scope, run).is_ok() {
                    running_count += 1;
                } else {
                    let result = layers.run_check(index, fail_fast_id, on_event);
                    scheduler.finish_check(index, result, on_event);
                }
            }
            if running_count == 0 {
                break;
            }
            let (index, message) = receiver.recv().expect("this thread has a sender");
            match message {
                Message::Started(engine) => {
                    on_event(Event::CheckStarted { index, check: &checks[index], engine })
                }
                Message::Compiling(guest) => on_event(Event::Compiling(&guest)),
                Message::Output(stream, bytes) => {
                    on_event(Event::Output { index, stream, bytes: &bytes })
                }
                Message::Finished(result) => {
                    running_count -= 1;
                    let result = result.unwrap_or_else(|panic| resume_unwind(panic));
                    scheduler.finish_check(index, *result, on_event);
                }
            }
        }
    });
    let results = scheduler.results.into_iter();
    results.map(|result| result.expect("a gate has no dependency cycle")).collect()
}

fn run_on_thread(
    layers: &LayerStore,
    index: usize,
    fail_fast_id: Option<&str>,
    sender: &SyncSender<(usize, Message)>,
) {
    // The receiver is gone only if the scheduler has panicked.
    let send = |message| drop(sender.send((index, message)));
    let on_event = &mut |event: Event<'_>| match event {
        Event::CheckStarted { engine, .. } => send(Message::Started(engine)),
        Event::Compiling(guest) => send(Message::Compiling(guest.into())),
        Event::Output { stream, bytes, .. } => send(Message::Output(stream, bytes.into())),
        Event::CheckStopped { .. } | Event::CheckFinished(_) | Event::Repeating(_) => {}
    };
    let run = || Box::new(layers.run_check(index, fail_fast_id, on_event));
    send(Message::Finished(catch_unwind(AssertUnwindSafe(run))));
}

impl<'a, 'store> Scheduler<'a, 'store> {
    fn new(layers: &'a LayerStore<'store>) -> Self {
        let indexes = 0..layers.plans.len();
        let count_dependencies = |index| layers.runner.graph.get_dependencies(index).len();
        Self {
            layers,
            pending_counts: indexes.clone().map(count_dependencies).collect(),
            ready: indexes.clone().filter(|&index| count_dependencies(index) == 0).collect(),
            idle_layer_count: 0,
            results: indexes.map(|_| None).collect(),
            reported_count: 0,
            budget: OutputBudget::new(),
            fail_fast_id: None,
        }
    }

    fn take_ready_check(&mut self) -> Option<usize> {
        let has_parent = |index: &&usize| self.layers.plans[**index].parent.is_some();
        let successor = (self.idle_layer_count >= MAX_IDLE_LAYERS)
            .then(|| self.ready.iter().find(has_parent))
            .flatten();
        let index = *successor.or(self.ready.first())?;
        self.idle_layer_count -= usize::from(has_parent(&&index));
        self.ready.take(&index)
    }

    fn finish_check(
        &mut self,
        index: usize,
        mut result: CheckResult,
        on_event: &mut dyn FnMut(Event<'_>),
    ) {
        let runner = self.layers.runner;
        let code = result.report.find_violation().map(|violation| violation.code);
        if runner.request.fail_fast && code == Some(ViolationCode::CheckFailed) {
            self.fail_fast_id.get_or_insert(&runner.gate.criteria().checks[index].id);
        }
        self.idle_layer_count += usize::from(self.layers.plans[index].has_successor);
        for &dependent in runner.graph.get_dependents(index) {
            self.pending_counts[dependent] -= 1;
            self.ready.extend((self.pending_counts[dependent] == 0).then_some(dependent));
        }

        if self.budget.add_output(index, std::mem::take(&mut result.output)) {
            let reported = self.results[..self.reported_count].iter_mut().flatten();
            for (index, result) in reported.enumerate() {
                self.budget.attach_output(index, &mut result.report);
            }
        }
        self.results[index] = Some(result);
        on_event(Event::CheckStopped { index });
        while let Some(Some(result)) = self.results.get_mut(self.reported_count) {
            self.budget.attach_output(self.reported_count, &mut result.report);
            on_event(Event::CheckFinished(&result.report));
            self.reported_count += 1;
        }
    }
}
