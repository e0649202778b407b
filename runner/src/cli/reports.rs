//! The flags that write a report for people and CI.

use std::path::PathBuf;

use donegate_core::evaluate::Request;
use donegate_core::report::Report;
use donegate_core::support::error::{Context, Result};
use donegate_core::support::output_file::{FileKind, OutputFile};

use crate::render::{ctrf, junit, markdown};

const REPORTS: &str = "Reports";

#[derive(clap::Args)]
pub struct ReportFlags {
    /// Write the report as JUnit XML
    #[arg(long, value_name = "FILE", help_heading = REPORTS)]
    junit: Option<PathBuf>,
    /// Write the report as CTRF JSON
    #[arg(long, value_name = "FILE", help_heading = REPORTS)]
    ctrf: Option<PathBuf>,
    /// Write the report as Markdown, for a pull request or $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE", help_heading = REPORTS)]
    markdown: Option<PathBuf>,
}

impl ReportFlags {
    /// Removes the reports of an earlier run. Call it before anything that can fail.
    pub fn prepare_files(&self) -> ReportOutputs {
        let formats: [(_, _, Renderer); 3] = [
            (&self.junit, FileKind::Junit, junit::render),
            (&self.ctrf, FileKind::Ctrf, ctrf::render),
            (&self.markdown, FileKind::Markdown, markdown::render),
        ];
        let mut outputs = Vec::new();
        for (path, kind, render) in formats {
            let Some(path) = path else { continue };
            let output = OutputFile::new(path, kind);
            // The same failure recurs, and is reported, when the report is written.
            let _ = output.remove_stale();
            outputs.push((output, render));
        }
        ReportOutputs(outputs)
    }
}

type Renderer = fn(&Report) -> String;

/// The reports that are yet to be written.
pub struct ReportOutputs(Vec<(OutputFile, Renderer)>);

impl ReportOutputs {
    /// Applies the workspace, the deadline and the cancellation of `request` to each file.
    pub fn bind_request(self, request: &Request) -> Self {
        let bind = |(output, render): (OutputFile, Renderer)| {
            let mut output = output.with_workspace(&request.workspace);
            output.set_limits(&request.cancel, request.deadline.map(|limit| limit.0));
            (output, render)
        };
        Self(self.0.into_iter().map(bind).collect())
    }

    /// Writes every file that it can, and returns the first error.
    pub fn write(&self, report: &Report) -> Result<()> {
        let mut result = Ok(());
        for (output, render) in &self.0 {
            let written = output.write(|file| file.write_all(render(report).as_bytes()));
            let path = output.get_path().display();
            result = result.and(written.or_fault(format_args!("cannot write {path}")));
        }
        result
    }
}
