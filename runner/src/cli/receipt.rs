//! The flags that request a receipt.

use std::path::{Path, PathBuf};

use donegate_core::evaluate::Request;
use donegate_core::gate::Gate;
use donegate_core::report::Report;
use donegate_core::signing::Signer;
use donegate_core::support::error::{Error, Result};
use donegate_core::support::output_file::{FileKind, OutputFile};

use super::output::print_stderr;
use crate::goal::{Goal, Goals};
use crate::receipt::{self, Statement};

const RECEIPT: &str = "Receipt";

#[derive(clap::Args)]
pub struct ReceiptFlags {
    /// Write an in-toto statement of the result and of the tree that it is for
    #[arg(long, value_name = "FILE", help_heading = RECEIPT)]
    receipt: Option<PathBuf>,
    /// Sign it with this OpenSSH Ed25519 key, or with the one in ssh-agent that has this public key
    #[arg(long, value_name = "FILE", requires = "receipt", help_heading = RECEIPT)]
    key: Option<PathBuf>,
    /// Include the checks' output, not only its digests
    #[arg(long, requires = "receipt", help_heading = RECEIPT)]
    receipt_output: bool,
}

/// A receipt that is yet to be written.
pub struct PendingReceipt {
    output: OutputFile,
    signer: Option<Signer>,
    with_output: bool,
}

impl ReceiptFlags {
    /// Removes an earlier untracked receipt, so that it is not mistaken for this run's.
    pub fn remove_stale(&self) {
        if let Some(path) = &self.receipt {
            // The same failure recurs, and is reported, when the receipt is written.
            let _ = OutputFile::new(path, FileKind::Receipt).remove_stale();
        }
    }

    /// Validates the key and the output path before any check runs.
    pub fn prepare_receipt(&self, gate: &Gate, workspace: &Path) -> Result<Option<PendingReceipt>> {
        let Some(path) = &self.receipt else {
            return Ok(None);
        };
        if !gate.criteria().reads_workspace() {
            return Err(Error::invalid(
                "nothing is measured in the workspace, so there can be no receipt; omit --receipt",
            ));
        }
        let signer = self.key.as_deref().map(Signer::load).transpose()?;
        if let Some((key, signer)) = self.key.as_ref().zip(signer.as_ref())
            && signer.is_from_file()
            && key.canonicalize().is_ok_and(|key| key.starts_with(workspace))
        {
            return Err(Error::invalid(format!(
                "{} is inside the workspace, where the code under test can read it; keep the key outside",
                key.display()
            )));
        }
        let output = OutputFile::new(path, FileKind::Receipt).with_workspace(workspace);
        // Even a committed receipt cannot be part of the tree that its successor attests.
        let _ = output.remove_earlier_output(true);
        receipt::ensure_path_unused(path)?;
        Ok(Some(PendingReceipt { output, signer, with_output: self.receipt_output }))
    }
}

impl PendingReceipt {
    /// Applies the deadline and the cancellation of `request` to the write.
    pub fn bind_request(mut self, request: &Request) -> Self {
        self.output.set_limits(&request.cancel, request.deadline.map(|limit| limit.0));
        self
    }

    /// Writes the receipt. If the verdict is not `complete`, a missing receipt is only a note.
    pub fn write_for_report(&self, gate: &Gate, report: &Report, tree: Option<&str>) -> Result<()> {
        match Statement::new(gate, report, tree, None, self.with_output) {
            Ok(statement) => statement.write_to(&self.output, self.signer.as_ref()),
            Err(error) if report.verdict == donegate_core::report::Verdict::Complete => Err(error),
            Err(error) => {
                print_stderr(&format!("note: {error}"));
                Ok(())
            }
        }
    }

    pub fn write_for_goal(&self, goal: &Goal, goals: &Goals) -> Result<()> {
        goals.build_statement(goal, self.with_output)?.write_to(&self.output, self.signer.as_ref())
    }
}
