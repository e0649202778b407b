//! Collects a job's output and notes, and reports its progress.

use std::time::Instant;

use crate::capture::CapturedOutput;
use crate::job::{Note, Outcome, Progress, ResourceUsage, Stream, Termination};
use crate::read_set::ReadSet;

const MAX_NOTES: usize = 1000;

pub struct Recorder<'a> {
    pub on_progress: &'a mut dyn FnMut(Progress<'_>),
    pub start_time: Instant,
    pub is_compile_interrupted: bool,
    pub is_workspace_only: bool,
    usage: Option<ResourceUsage>,
    streams: [CapturedOutput; 2],
    notes: Vec<Note>,
}

impl<'a> Recorder<'a> {
    pub fn new(on_progress: &'a mut dyn FnMut(Progress<'_>)) -> Self {
        Self {
            on_progress,
            start_time: Instant::now(),
            is_compile_interrupted: false,
            is_workspace_only: false,
            usage: None,
            streams: Default::default(),
            notes: Vec::new(),
        }
    }

    pub fn record_output(&mut self, stream: Stream, bytes: &[u8]) {
        self.streams[stream as usize].push(bytes);
        (self.on_progress)(Progress::Output(stream, bytes));
    }

    pub fn record_note(&mut self, note: Note) {
        if self.notes.len() < MAX_NOTES {
            self.notes.push(note);
        }
    }

    pub fn record_usage(&mut self, usage: ResourceUsage) {
        self.usage = Some(self.usage.unwrap_or_default().combine(usage));
    }

    pub fn into_outcome(self, termination: Termination, read_set: Option<ReadSet>) -> Outcome {
        let [stdout, stderr] = self.streams;
        Outcome {
            termination,
            stdout,
            stderr,
            notes: self.notes,
            duration: self.start_time.elapsed(),
            usage: self.usage,
            is_compile_interrupted: self.is_compile_interrupted,
            is_workspace_only: self.is_workspace_only,
            read_set,
        }
    }
}
