//! The files that Harbor reads a rollout's score from.

use std::path::{Path, PathBuf};

use donegate_core::report::{Report, Verdict};
use donegate_core::support::error::{Context, Result};
use donegate_core::support::output_file::{FileKind, OutputFile};
use serde_json::json;

use crate::render::ctrf;

const REWARD_JSON_FILE: &str = "reward.json";
const REWARD_TEXT_FILE: &str = "reward.txt";
const CTRF_FILE: &str = "ctrf.json";

/// The directory of the score files. donegate replaces any that it did not write.
pub struct RewardDirectory {
    directory: PathBuf,
    workspace: PathBuf,
}

impl RewardDirectory {
    pub fn new(directory: &Path, workspace: &Path) -> Self {
        Self { directory: directory.to_owned(), workspace: workspace.to_owned() }
    }

    fn get_output(&self, name: &str) -> OutputFile {
        OutputFile::new(&self.directory.join(name), FileKind::Reward)
            .with_workspace(&self.workspace)
    }

    /// Writes the CTRF report and, unless the verdict is `error`, the score. Harbor treats a
    /// missing score as a failed trial, and does not count it against the agent.
    pub fn write(&self, report: &Report) -> Result<()> {
        self.clear()?;
        self.write_file(CTRF_FILE, &ctrf::render(report))?;
        if report.verdict == Verdict::Error {
            return Ok(());
        }
        let reward = u8::from(report.verdict == Verdict::Complete);
        // Harbor computes pass@k only from a single key whose value is 0 or 1.
        self.write_file(REWARD_JSON_FILE, &format!("{}\n", json!({"reward": reward})))?;
        self.write_file(REWARD_TEXT_FILE, &format!("{reward}\n"))
    }

    /// Removes pre-existing files, so that a later failure leaves no score.
    pub fn clear(&self) -> Result<()> {
        let remove = |name| {
            let output = self.get_output(name);
            let path = output.get_path().display();
            output.remove_stale().or_fault(format_args!("cannot remove {path}"))
        };
        // Attempts every removal, even if an earlier one fails.
        [REWARD_JSON_FILE, REWARD_TEXT_FILE, CTRF_FILE].map(remove).into_iter().collect()
    }

    fn write_file(&self, name: &str, text: &str) -> Result<()> {
        let output = self.get_output(name);
        output
            .write(|file| file.write_all(text.as_bytes()))
            .or_fault(format_args!("cannot write {}", output.get_path().display()))
    }
}
