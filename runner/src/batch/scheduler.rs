//! Distributes input lines to the job slots, and writes their reports.

use std::io::{BufRead, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use donegate_core::support::error::{Context, Error, Result};
use donegate_host::Tier;

use super::bases::BaseCache;
use super::config::Batch;
use super::gates::GateCache;
use super::input::{self, Line};
use super::mutex::lock;
use super::resume::PreviousResults;
use super::slot::Slot;
use super::summary::Summary;

/// The interval at which an idle slot checks for cancellation.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The output and the summary. Its mutex prevents interleaved lines.
struct Sink<'a> {
    output: &'a mut (dyn Write + Send),
    summary: Summary,
    on_progress: &'a (dyn Fn(&Summary) + Sync),
}

impl Batch {
    /// Evaluates each line of `input` that has no result in `previous`, until the input ends or the
    /// request is cancelled. The summary includes the previous results. Only `jobs` lines and one buffer are read
    /// ahead, so a slow reader of `output` applies backpressure to `input`.
    pub fn run(
        &self,
        input: impl BufRead + Send + 'static,
        output: &mut (dyn Write + Send),
        mut previous: PreviousResults,
        on_progress: &(dyn Fn(&Summary) + Sync),
    ) -> Result<Summary> {
        let tier = self.request.jail_tier.unwrap_or(Tier::Wasi).to_string();
        if let Some(earlier) = previous.summary.sandbox.replace(tier.clone())
            && earlier != tier
        {
            return Err(Error::invalid(format!(
                "the earlier reports are from the `{earlier}` sandbox, and this run would use `{tier}`; pass --sandbox {earlier}"
            )));
        }
        let (sender, lines) = mpsc::sync_channel(self.jobs);
        // Detached: after a cancellation it may block on `input` indefinitely.
        thread::Builder::new()
            .spawn(move || input::send_lines(input, &sender))
            .or_fault("cannot start a thread")?;

        let lines = Mutex::new(lines);
        let (gates, bases) = (GateCache::default(), BaseCache::default());
        let sink = Mutex::new(Sink { output, summary: previous.summary, on_progress });
        let work = || {
            let slot = Slot::new(self, &gates, &bases, &previous.finished_jobs);
            self.run_slot(slot, &lines, &sink).inspect_err(|_| self.request.cancel.cancel())
        };
        thread::scope(|scope| {
            let slots: Vec<_> = (0..self.jobs).map(|_| scope.spawn(work)).collect();
            slots.into_iter().try_for_each(|slot| {
                slot.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })?;
        Ok(sink.into_inner().unwrap_or_else(PoisonError::into_inner).summary)
    }

    fn run_slot(
        &self,
        mut slot: Slot,
        lines: &Mutex<Receiver<Result<Line>>>,
        sink: &Mutex<Sink>,
    ) -> Result<()> {
        let cancel = &self.request.cancel;
        loop {
            let next = {
                let lines = lock(lines);
                if cancel.is_cancelled() {
                    return Ok(());
                }
                lines.recv_timeout(CANCEL_POLL_INTERVAL)
            };
            let result = match next {
                Ok(line) => slot.process_line(&line?),
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
            // A cancelled evaluation writes no line, so that a resumed batch repeats it.
            let Some(result) = result.filter(|_| !cancel.is_cancelled()) else {
                continue;
            };
            let mut text = serde_json::to_vec(&result).or_fault("cannot encode a report")?;
            text.push(b'\n');

            let Sink { output, summary, on_progress } = &mut *lock(sink);
            output
                .write_all(&text)
                .and_then(|()| output.flush())
                .or_fault("cannot write a report")?;
            summary.add(&result.report);
            on_progress(summary);
        }
    }
}
