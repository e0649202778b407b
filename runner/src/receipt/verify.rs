//! Verifies a receipt against the current tree.

use std::fmt;
use std::path::{Path, PathBuf};

use donegate_core::evaluate::{SnapshotEvaluation, scan_workspace};
use donegate_core::gate::Gate;
use donegate_core::report::{Report, ResolvedBundle, Verdict};
use donegate_core::signing::{TrustedKeys, describe_key};
use donegate_core::support::capabilities::list_non_default_capabilities;
use donegate_core::support::error::{Context, Exit, Result};
use donegate_core::support::text::{format_list, format_one_line, pluralize};
use donegate_host::{Capabilities, Tier};
use donegate_tree::Tree;
use serde::Serialize;

use super::Receipt;
use super::definition::GateDefinition;
use super::statement::GoalRecord;

#[derive(Serialize)]
pub struct Verification {
    version: u32,
    /// Whether `objections` is empty. It does not imply `authentic`.
    #[serde(rename = "holds")]
    pub is_valid: bool,
    /// Whether a trusted key has signed it.
    pub authentic: bool,
    signed: bool,
    signer: Option<String>,
    passed: bool,
    tree_matches: bool,
    pub objections: Vec<String>,
    /// This field and the following ones are copied from the receipt.
    tree: String,
    commit: Option<String>,
    criteria: String,
    /// Where the checks started, relative to the workspace.
    start: PathBuf,
    at: String,
    goal: Option<GoalRecord>,
    sandbox: String,
    unenforced: Vec<String>,
    capabilities: Capabilities,
    passed_checks: Vec<String>,
    warned_checks: Vec<String>,
    bundles: Vec<ResolvedBundle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun: Option<Report>,
    /// The digest of the present tree, the receipt's own file included.
    #[serde(skip)]
    present: String,
}

/// Compares `receipt` with the tree of `workspace`, and with the `expected` criteria if there are
/// any. With keys in `trust`, one of them must have signed it.
pub fn verify_receipt(
    receipt: &Receipt,
    trust: &TrustedKeys,
    expected: Option<&Gate>,
    workspace: &Path,
    state: &Path,
) -> Result<Verification> {
    let statement = &receipt.statement;
    let details = receipt.statement.get_details();
    let mut tree = scan_workspace(&details.definition.build_tree_gate()?, workspace, state)
        .or_fault("cannot read the tree")?;
    let present = tree.compute_digest();
    // Exclude the receipt file, in any directory: it cannot be part of the tree that it attests.
    tree.retain(|entry| {
        entry.sha256 != receipt.digest.0 || entry.path().file_name() != receipt.path.file_name()
    });
    let tree_matches = tree.compute_digest() == statement.get_tree_digest();
    let criteria = details.definition.compute_digest();
    let [passed_checks, warned_checks, failed] = statement.list_results();

    let mut objections = Vec::new();
    if !trust.keys().is_empty() && receipt.signer.is_none() {
        let reason = if receipt.signed {
            "no trusted key has signed this content"
        } else {
            "it is not signed"
        };
        objections.push(reason.to_owned());
    }
    if !statement.has_passed() {
        let checks = failed.iter().map(|id| format!(", with {id} failing")).take(3);
        objections.push(checks.fold("it records unfinished work".to_owned(), |all, it| all + &it));
    }
    if !tree_matches {
        let changes = Tree::load(state, statement.get_tree_digest())
            .map(|stored| format_list(&tree.list_changes_since(&stored)));
        let changes = changes.map(|files| format!(": {files}")).unwrap_or_default();
        objections.push(format!("this is not the tree that was evaluated{changes}"));
    }
    if let Some(gate) = expected
        && GateDefinition::from_gate(gate)?.compute_digest() != criteria
    {
        objections.push("it was evaluated with different criteria".to_owned());
    }
    Ok(Verification {
        version: donegate_core::report::VERSION,
        is_valid: objections.is_empty(),
        authentic: receipt.signer.is_some(),
        signed: receipt.signed,
        signer: receipt.signer.as_ref().map(describe_key),
        passed: statement.has_passed(),
        tree_matches,
        objections,
        tree: statement.get_tree_digest().to_owned(),
        commit: statement.commit().map(str::to_owned),
        criteria,
        start: details.definition.start.clone(),
        at: details.at.clone(),
        goal: details.goal.clone(),
        sandbox: details.sandbox.clone(),
        unenforced: details.unenforced.clone(),
        capabilities: details.capabilities.clone(),
        passed_checks: passed_checks.to_vec(),
        warned_checks: warned_checks.to_vec(),
        bundles: details.bundles.clone(),
        rerun: None,
        present,
    })
}

impl Verification {
    pub fn add_objection(&mut self, reason: impl ToString) {
        self.is_valid = false;
        self.objections.push(reason.to_string());
    }

    /// Records the result of evaluating the receipt's criteria again.
    pub fn add_rerun(&mut self, evaluation: SnapshotEvaluation) {
        let SnapshotEvaluation { report, tree, .. } = evaluation;
        if report.verdict != Verdict::Complete {
            self.add_objection(format_args!(
                "the rerun has violations: {}",
                report.owed.join("; ")
            ));
        } else if !report.verified {
            self.add_objection("its criteria measure nothing");
        } else if tree.as_ref() != Some(&self.present) {
            self.add_objection("the tree changed during the rerun");
        }
        self.rerun = Some(report);
    }

    /// Objects if the receipt's evaluation or the rerun used a weaker sandbox than `minimum`.
    pub fn require_tier(&mut self, minimum: Tier) {
        let rerun = self.rerun.as_ref().map(|report| ("the rerun", report.sandbox.clone()));
        for (subject, name) in [("it", self.sandbox.clone())].into_iter().chain(rerun) {
            if !name.parse().is_ok_and(|tier: Tier| tier.strength() >= minimum.strength()) {
                self.add_objection(format_args!(
                    "{subject} was evaluated in sandbox {name}, and {minimum} or stronger is required"
                ));
            }
        }
    }

    pub fn get_exit_code(&self) -> Exit {
        match &self.rerun {
            _ if self.is_valid => Exit::Complete,
            Some(report) if report.verdict == Verdict::Error && self.objections.len() == 1 => {
                Exit::Fault
            }
            _ => Exit::Incomplete,
        }
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row =
            |label: &str, text: &str| writeln!(f, "{label:<10} {}", format_one_line(text, 2000));
        row(
            "signature",
            &match (&self.signer, self.signed) {
                (Some(signer), _) => format!("authentic, from {signer}"),
                (None, true) => {
                    "not from a trusted key, so anyone may have written this".to_owned()
                }
                (None, false) => "none, so anyone may have written this".to_owned(),
            },
        )?;
        let same = if self.tree_matches { "the present one" } else { "NOT the present one" };
        row("tree", &format!("sha256:{}, {same}", self.tree))?;
        self.commit.iter().try_for_each(|commit| row("HEAD was", commit))?;
        self.goal
            .iter()
            .try_for_each(|goal| row("goal", &format!("{}: {}", goal.id, goal.objective)))?;
        row("criteria", &format!("sha256:{}", self.criteria))?;
        if self.start != Path::new("") {
            row("run from", &self.start.to_string_lossy())?;
        }
        for bundle in &self.bundles {
            row("bundle", &format!("{} ({})", bundle.reference, bundle.digest))?;
            bundle
                .skipped
                .iter()
                .try_for_each(|it| row("skipped", &format!("{}: {}", it.id, it.reason)))?;
        }
        row(
            "passed",
            &format!(
                "{}: {}",
                pluralize(self.passed_checks.len(), "check"),
                self.passed_checks.join(", ")
            ),
        )?;
        self.warned_checks
            .iter()
            .try_for_each(|id| row("warning", &format!("optional check {id} did not pass")))?;
        row("evaluated", &format!("at {}, in sandbox {}", self.at, self.sandbox))?;
        self.unenforced.iter().try_for_each(|what| row("unenforced", what))?;
        for capability in list_non_default_capabilities(&self.capabilities) {
            row("with", &capability)?;
        }
        let summary = match (self.is_valid, self.authentic, &self.rerun) {
            (false, ..) => format!("does not hold: {}", self.objections.join("; ")),
            (true, _, Some(_)) => "holds: this tree has just met these criteria again".to_owned(),
            (true, true, None) => {
                "holds: a trusted signer attests that this tree passed".to_owned()
            }
            (true, false, None) => {
                "matches, but proves nothing: only a trusted signature or --rerun can".to_owned()
            }
        };
        writeln!(f, "{}", format_one_line(&summary, 4000))
    }
}
