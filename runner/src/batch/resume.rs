//! The results of an earlier run, which a resumed batch does not repeat.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use donegate_core::report::Report;
use donegate_core::support::error::{Context, Error, Result};
use serde::Deserialize;
use serde_json::Value;

use super::summary::Summary;

#[derive(Default)]
pub struct PreviousResults {
    pub(super) finished_jobs: FinishedJobs,
    pub summary: Summary,
}

/// The keys of the jobs that already have a result.
#[derive(Default)]
pub(super) struct FinishedJobs(HashSet<Box<str>>);

impl FinishedJobs {
    pub fn contains(&self, id: &Value, line: u64) -> bool {
        !self.0.is_empty() && self.0.contains(&build_job_key(id, line))
    }
}

/// Returns the job's `id`, or its line number if it has none.
fn build_job_key(id: &Value, line: u64) -> Box<str> {
    if id.is_null() { format!("line {line}") } else { id.to_string() }.into()
}

#[derive(Deserialize)]
struct ResultLine {
    id: Value,
    line: u64,
    #[serde(flatten)]
    report: Report,
}

impl PreviousResults {
    /// Reads the reports in `file`. A truncated last line is ignored, and is removed if `output` is
    /// the same file, so that new reports start on a new line.
    pub fn read(file: &Path, output: &mut File) -> Result<Self> {
        let context = || format!("cannot resume from {}", file.display());
        let mut reader = BufReader::new(File::open(file).or_invalid(context())?);
        let mut earlier = Self::default();
        let mut line = Vec::new();
        let mut valid_byte_count = 0;
        let mut needs_newline = false;
        for number in 1.. {
            line.clear();
            if reader.read_until(b'\n', &mut line).or_fault(context())? == 0 {
                break;
            }
            match serde_json::from_slice::<ResultLine>(&line) {
                Ok(result)
                    if earlier.finished_jobs.0.insert(build_job_key(&result.id, result.line)) =>
                {
                    earlier.summary.add_previous(&result.report)
                }
                Ok(_) => {}
                Err(_) if is_truncated(&line) && !line.ends_with(b"\n") => break,
                Err(_) if is_truncated(&line) => {}
                Err(cause) => {
                    return Err(Error::invalid(format!(
                        "{}: line {number} is not a report of `donegate batch`: {cause}",
                        context()
                    )));
                }
            }
            valid_byte_count += line.len() as u64;
            needs_newline = !line.ends_with(b"\n");
        }
        repair_output(reader.get_ref(), output, valid_byte_count, needs_newline)
            .or_fault(context())?;
        Ok(earlier)
    }
}

/// Whether `line` is blank, or is invalid JSON that starts like a report.
fn is_truncated(line: &[u8]) -> bool {
    const START: &[u8] = br#"{"id":"#;
    let text = line.trim_ascii();
    (text.starts_with(START) || START.starts_with(text))
        && serde_json::from_slice::<serde::de::IgnoredAny>(text).is_err()
}

fn repair_output(
    earlier: &File,
    output: &mut File,
    valid_byte_count: u64,
    needs_newline: bool,
) -> io::Result<()> {
    let previous_metadata = earlier.metadata()?;
    let output_metadata = output.metadata()?;
    if output_metadata.is_file()
        && (previous_metadata.dev(), previous_metadata.ino())
            == (output_metadata.dev(), output_metadata.ino())
    {
        output.set_len(valid_byte_count)?;
        output.seek(io::SeekFrom::End(0))?;
        if needs_newline {
            output.write_all(b"\n")?;
        }
    }
    Ok(())
}
