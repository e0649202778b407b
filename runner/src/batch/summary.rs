//! Aggregate statistics of a batch, in bounded memory.

use std::collections::BTreeMap;
use std::fmt;

use donegate_core::report::{Report, Status, Verdict};
use donegate_core::support::error::Exit;
use donegate_core::support::text::{format_one_line, pluralize};
use donegate_host::Tier;
use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::render::terminal::format_duration;

/// Check ids and error messages beyond this count are grouped under [`OTHERS`].
const MAX_NAME_COUNT: usize = 200;
const OTHERS: &str = "(others)";
/// The ratio between the bounds of adjacent histogram buckets.
const BUCKET_RATIO: f64 = 1.01;

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub total: u64,
    pub complete: u64,
    pub incomplete: u64,
    pub error: u64,
    /// The number of results from a previous run.
    pub resumed: u64,
    /// The tier of every jail, or `wasi` if there can be none.
    pub sandbox: Option<String>,
    checks: IndexMap<String, CheckStatistics>,
    /// The number of occurrences of each error message.
    errors: IndexMap<String, u64>,
    duration_ms: Durations,
}

#[derive(Debug, Default, Serialize)]
struct CheckStatistics {
    total: u64,
    pass_rate: f64,
    #[serde(flatten)]
    statuses: BTreeMap<Status, u64>,
}

impl Summary {
    pub(super) fn add(&mut self, report: &Report) {
        self.total += 1;
        match report.verdict {
            Verdict::Complete => self.complete += 1,
            Verdict::Incomplete => self.incomplete += 1,
            Verdict::Error => {
                self.error += 1;
                *get_bounded_entry(
                    &mut self.errors,
                    &format_one_line(&report.owed.join("; "), 300),
                ) += 1;
            }
        }
        for check in &report.checks {
            let statistics = get_bounded_entry(&mut self.checks, &check.id);
            statistics.total += 1;
            *statistics.statuses.entry(check.status).or_default() += 1;
            statistics.pass_rate = *statistics.statuses.get(&Status::Pass).unwrap_or(&0) as f64
                / statistics.total as f64;
        }
        // A line that was never evaluated took no time.
        if report.duration_ms > 0.0 {
            *self
                .duration_ms
                .0
                .entry(report.duration_ms.log(BUCKET_RATIO).round() as i32)
                .or_default() += 1;
        }
    }

    pub(super) fn add_previous(&mut self, report: &Report) {
        self.resumed += 1;
        if report.sandbox != Tier::Wasi.to_string() {
            self.sandbox = Some(report.sandbox.clone());
        }
        self.add(report);
    }

    /// Incomplete workspaces are expected in a batch, so an error takes precedence over them.
    pub fn get_exit_code(&self) -> Exit {
        match (self.error, self.incomplete) {
            (0, 0) => Exit::Complete,
            (0, _) => Exit::Incomplete,
            _ => Exit::Fault,
        }
    }

    /// `3 complete, 1 incomplete, 0 errors`
    pub fn format_counts(&self) -> String {
        format!(
            "{} complete, {} incomplete, {}",
            self.complete,
            self.incomplete,
            pluralize(self.error as usize, "error")
        )
    }
}

fn get_bounded_entry<'a, T: Default>(map: &'a mut IndexMap<String, T>, name: &str) -> &'a mut T {
    let name = if map.len() < MAX_NAME_COUNT || map.contains_key(name) { name } else { OTHERS };
    map.entry(name.to_owned()).or_default()
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_LISTED_ERRORS: usize = 5;
        let width = self.checks.keys().map(|id| id.chars().count()).max().unwrap_or(0);
        for (id, statistics) in &self.checks {
            let statuses: Vec<_> = statistics
                .statuses
                .iter()
                .map(|(status, count)| format!("{count} {status}"))
                .collect();
            writeln!(
                f,
                "{id:<width$}  {:>5.1}% pass  ({})",
                100.0 * statistics.pass_rate,
                statuses.join(", ")
            )?;
        }
        let mut errors: Vec<_> = self.errors.iter().collect();
        errors.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        for (cause, count) in errors.into_iter().take(MAX_LISTED_ERRORS) {
            writeln!(f, "{}: {cause}", pluralize(*count as usize, "error"))?;
        }
        let times: Vec<_> = self
            .duration_ms
            .compute_percentiles()
            .map(|(name, time)| format!("{name} {}", format_duration(time)))
            .collect();
        if !times.is_empty() {
            writeln!(f, "time per evaluation: {}", times.join(", "))?;
        }
        if let Some(tier) = &self.sandbox {
            writeln!(f, "sandbox: {tier}")?;
        }
        write!(f, "{}: {}", pluralize(self.total as usize, "job"), self.format_counts())?;
        if self.resumed > 0 {
            write!(f, " ({} from the earlier run)", self.resumed)?;
        }
        Ok(())
    }
}

/// A histogram of milliseconds, by the power of [`BUCKET_RATIO`] that is nearest.
#[derive(Debug, Default)]
struct Durations(BTreeMap<i32, u64>);

impl Durations {
    fn compute_percentiles(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let total: u64 = self.0.values().sum();
        [("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)].into_iter().filter_map(
            move |(name, percent)| {
                let mut cumulative_count = 0;
                let (bucket, _) = self.0.iter().find(|(_, count)| {
                    cumulative_count += **count;
                    cumulative_count * 100 >= total * percent
                })?;
                Some((name, (BUCKET_RATIO.powi(*bucket) * 1000.0).round() / 1000.0))
            },
        )
    }
}

impl Serialize for Durations {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.compute_percentiles())
    }
}

#[cfg(test)]
mod tests {
    use donegate_core::support::error::Error;

    use super::*;

    #[test]
    fn percentiles_are_within_a_percent_and_names_are_bounded() {
        let mut summary = Summary::default();
        for step in 1..=1000 {
            summary.add(&Report {
                duration_ms: f64::from(step),
                ..Report::from_error(&Error::fault(step.to_string()))
            });
        }
        let actual: Vec<_> = summary.duration_ms.compute_percentiles().collect();
        assert_eq!(actual.len(), 4);
        for ((name, actual), expected) in actual.into_iter().zip([500.0, 900.0, 990.0, 1000.0]) {
            assert!((actual / expected - 1.0).abs() < 0.01, "{name} is {actual}");
        }
        assert_eq!((summary.errors.len(), summary.errors[OTHERS]), (MAX_NAME_COUNT + 1, 800));
    }
}
