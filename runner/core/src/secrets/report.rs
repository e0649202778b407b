//! Keeps secret values out of an evaluation's events and report.

use donegate_host::{CapturedOutput, Note, Outcome, Stream};

use super::{Secrets, StreamMasker};
use crate::report::{CheckReport, Report};

/// Captures a check's streams after masking, so that truncation cannot split a secret.
pub struct MaskedOutput<'a> {
    secrets: &'a Secrets,
    streams: [(StreamMasker<'a>, CapturedOutput); 2],
}

impl<'a> MaskedOutput<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        let streams =
            std::array::from_fn(|_| (StreamMasker::new(secrets), CapturedOutput::default()));
        Self { secrets, streams }
    }

    pub fn write_chunk(&mut self, stream: Stream, bytes: &[u8], emit: impl FnOnce(Stream, &[u8])) {
        let (masker, captured) = &mut self.streams[stream as usize];
        masker.write_chunk(bytes, |masked| {
            captured.push(masked);
            emit(stream, masked);
        });
    }

    /// Flushes both streams, and replaces the output and notes of `outcome` with masked ones.
    pub fn mask_outcome(self, outcome: &mut Outcome, mut emit: impl FnMut(Stream, &[u8])) {
        let targets =
            [(Stream::Stdout, &mut outcome.stdout), (Stream::Stderr, &mut outcome.stderr)];
        for ((mut masker, mut captured), (stream, target)) in self.streams.into_iter().zip(targets)
        {
            masker.flush_buffer(|masked| {
                captured.push(masked);
                emit(stream, masked);
            });
            *target = captured;
        }
        for note in &mut outcome.notes {
            match note {
                Note::Status(text) | Note::Restriction(text) => self.secrets.mask_text(text),
                Note::Finding { path, message, .. } => {
                    path.iter_mut().chain([message]).for_each(|text| self.secrets.mask_text(text));
                }
            }
        }
    }
}

/// Masks the fields of `check` that [`MaskedOutput`] does not cover.
pub fn mask_check(secrets: &Secrets, check: &mut CheckReport) {
    let denial = check.denied.iter_mut().flat_map(|denial| [&mut denial.what, &mut denial.flag]);
    let tests = check.tests.iter_mut();
    let test_names = tests
        .flat_map(|tests| [&mut tests.passing, &mut tests.failing, &mut tests.skipping])
        .flatten();
    // Any other `why` comes from the criteria, and masking it would load the sources needlessly.
    let fallback_reason = check.why.iter_mut().filter(|_| check.fell_back);
    let texts = check.reason.iter_mut().chain(fallback_reason).chain(denial).chain(test_names);
    texts.for_each(|text| secrets.mask_text(text));
    check.masked = secrets.take_masked_flag();
}

/// Masks the fields of `report` outside its checks, and records the skipped sources.
pub fn mask_report(secrets: &Secrets, report: &mut Report) {
    let details = report.promises.iter_mut().filter_map(|promise| promise.detail.as_mut());
    let violations = report
        .violations
        .iter_mut()
        .flat_map(|violation| [&mut violation.subject, &mut violation.message]);
    let warnings = report.warnings.iter_mut().map(|warning| &mut warning.message);
    violations.chain(details).chain(warnings).for_each(|text| secrets.mask_text(text));
    report.owed = report.violations.iter().map(ToString::to_string).collect();
    report.unenforced.extend_from_slice(secrets.list_skipped_sources());
}
