//! The in-toto Statement with the test-result predicate. Other data goes in the extension field
//! `donegate`.

use std::collections::BTreeMap;

use donegate_core::gate::Gate;
use donegate_core::report::{CheckReport, Engine, Report, ResolvedBundle, Status, Verdict};
use donegate_core::support::error::{Error, Result};
use donegate_core::support::serde_helpers::is_default;
use donegate_host::Capabilities;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::definition::GateDefinition;

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "https://in-toto.io/attestation/test-result/v0.1";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    subject: [Resource; 1],
    predicate_type: String,
    predicate: Predicate,
}

#[derive(Serialize, Deserialize)]
struct Resource {
    name: String,
    digest: Sha256,
    #[serde(default, skip_serializing_if = "is_default")]
    annotations: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Sha256 {
    sha256: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Predicate {
    result: TestResult,
    configuration: Vec<Resource>,
    passed_tests: Vec<String>,
    /// Checks that did not pass, and are not required.
    warned_tests: Vec<String>,
    failed_tests: Vec<String>,
    donegate: PredicateDetails,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum TestResult {
    Passed,
    Warned,
    Failed,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PredicateDetails {
    version: u64,
    /// The version of donegate that wrote this.
    by: String,
    pub at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<GoalRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    allowed_changes: Vec<std::path::PathBuf>,
    pub sandbox: String,
    pub unenforced: Vec<String>,
    pub capabilities: Capabilities,
    checks: Vec<CheckRecord>,
    pub bundles: Vec<ResolvedBundle>,
    pub definition: GateDefinition,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GoalRecord {
    pub id: String,
    pub objective: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_cid: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct CheckRecord {
    id: String,
    status: Status,
    required: bool,
    engine: Engine,
    exit_code: Option<u8>,
    /// These three are null for a check that never started.
    module: Option<Sha256>,
    stdout: Option<Output>,
    stderr: Option<Output>,
}

#[derive(Serialize, Deserialize)]
struct Output {
    sha256: String,
    bytes: u64,
    /// As in the report: lossy UTF-8, and perhaps without its middle.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

impl Statement {
    /// The statement for `report`, an evaluation of the tree with the digest `tree`. Fails if
    /// `report` does not attest a tree.
    pub fn new(
        gate: &Gate,
        report: &Report,
        tree: Option<&str>,
        goal: Option<GoalRecord>,
        with_output: bool,
    ) -> Result<Self> {
        let refuse = |reason| Err(Error::refused(format!("there is no receipt, as {reason}")));
        let (tree, circumstances) = match (tree, &report.circumstances) {
            _ if !report.verified => return refuse("nothing was measured"),
            _ if report.verdict == Verdict::Error => {
                return refuse("the evaluation ended with an error");
            }
            _ if report.used_cache => {
                return refuse(
                    "the evaluation used the `cache` directories; run `donegate check --receipt FILE`",
                );
            }
            _ if report.checks.iter().any(|check| check.cached) => {
                return refuse(
                    "the evaluation has a cached result; run `donegate check --receipt FILE`",
                );
            }
            _ if !gate.criteria().reads_workspace() => return refuse("the criteria read no files"),
            (Some(tree), Some(circumstances)) => (tree, circumstances),
            _ => return refuse("the tree changed during the evaluation"),
        };
        // The commit is an annotation, not a subject digest, since the tree may have uncommitted
        // changes.
        let mut subject = Resource::new("tree".to_owned(), tree.to_owned());
        subject
            .annotations
            .extend(circumstances.commit.clone().map(|it| ("gitCommit".to_owned(), it)));

        let definition = GateDefinition::from_gate(gate)?;
        let bundles = gate
            .bundles()
            .iter()
            .map(|it| (format!("bundle {}", it.reference), it.digest.to_hex()));
        let files =
            definition.files.iter().map(|(name, digest)| (format!("file {name}"), digest.clone()));
        let configuration = [("criteria".to_owned(), definition.compute_digest())]
            .into_iter()
            .chain(bundles)
            .chain(files)
            .chain(circumstances.capabilities.root_digest.iter().map(|digest| {
                ("image".to_owned(), digest.trim_start_matches("sha256:").to_owned())
            }));

        let ids = |predicate: fn(&CheckReport) -> bool| -> Vec<String> {
            report
                .checks
                .iter()
                .filter(|check| predicate(check))
                .map(|check| check.id.clone())
                .collect()
        };
        let warned_tests = ids(|check| check.status != Status::Pass && !check.required);
        let predicate = Predicate {
            result: match report.verdict {
                Verdict::Complete if warned_tests.is_empty() => TestResult::Passed,
                Verdict::Complete => TestResult::Warned,
                _ => TestResult::Failed,
            },
            configuration: configuration
                .map(|(name, digest)| Resource::new(name, digest))
                .collect(),
            passed_tests: ids(|check| check.status == Status::Pass),
            warned_tests,
            failed_tests: ids(|check| check.status != Status::Pass && check.required),
            donegate: PredicateDetails {
                version: VERSION,
                by: env!("CARGO_PKG_VERSION").to_owned(),
                at: circumstances.at.clone(),
                goal,
                base: circumstances.base.clone(),
                allowed_changes: circumstances.allowed_changes.clone(),
                sandbox: report.sandbox.clone(),
                unenforced: report.unenforced.clone(),
                capabilities: circumstances.capabilities.clone(),
                checks: report
                    .checks
                    .iter()
                    .map(|check| CheckRecord::from_report(check, with_output))
                    .collect(),
                bundles: gate.bundles().to_vec(),
                definition,
            },
        };
        Ok(Self {
            kind: STATEMENT_TYPE.to_owned(),
            subject: [subject],
            predicate_type: PREDICATE_TYPE.to_owned(),
            predicate,
        })
    }

    pub(super) fn parse(json: &[u8]) -> Result<Self, String> {
        let value: Value = serde_json::from_slice(json).map_err(|cause| cause.to_string())?;
        if value["_type"] != STATEMENT_TYPE || value["predicateType"] != PREDICATE_TYPE {
            return Err("it is not an in-toto Statement with the test-result predicate".to_owned());
        }
        match value["predicate"]["donegate"]["version"].as_u64() {
            Some(VERSION) => {}
            Some(other) => return Err(format!("it has format version {other}; upgrade donegate")),
            None => return Err("another tool than donegate wrote it".to_owned()),
        }
        // Parse the text again, since `Value` accepts duplicate fields.
        let statement: Self = serde_json::from_slice(json).map_err(|cause| cause.to_string())?;
        let stated = statement.predicate.configuration.first().map(|it| &it.digest.sha256);
        if stated != Some(&statement.get_details().definition.compute_digest()) {
            return Err("its criteria do not match their digest".to_owned());
        }
        Ok(statement)
    }

    pub fn get_tree_digest(&self) -> &str {
        &self.subject[0].digest.sha256
    }

    /// What `HEAD` was. The tree may have differed from it.
    pub fn commit(&self) -> Option<&str> {
        self.subject[0].annotations.get("gitCommit").map(String::as_str)
    }

    pub fn has_passed(&self) -> bool {
        self.predicate.result != TestResult::Failed && self.predicate.failed_tests.is_empty()
    }

    pub fn definition(&self) -> &GateDefinition {
        &self.get_details().definition
    }

    pub fn bundles(&self) -> &[ResolvedBundle] {
        &self.get_details().bundles
    }

    /// The ids of the checks that passed, that did not but are optional, and that failed.
    pub(super) fn list_results(&self) -> [&[String]; 3] {
        let Predicate { passed_tests, warned_tests, failed_tests, .. } = &self.predicate;
        [passed_tests, warned_tests, failed_tests]
    }

    pub(super) fn get_details(&self) -> &PredicateDetails {
        &self.predicate.donegate
    }
}

impl Resource {
    fn new(name: String, sha256: String) -> Self {
        Self { name, digest: Sha256 { sha256 }, annotations: BTreeMap::new() }
    }
}

impl CheckRecord {
    fn from_report(check: &CheckReport, with_output: bool) -> Self {
        let output = |sha256: &String, bytes, text: &String| Output {
            sha256: sha256.clone(),
            bytes,
            text: with_output.then(|| text.clone()),
        };
        let digests = check.sha256.as_ref();
        Self {
            id: check.id.clone(),
            status: check.status,
            required: check.required,
            engine: check.engine,
            exit_code: check.exit_code,
            module: digests.map(|it| Sha256 { sha256: it.module.clone() }),
            stdout: digests.map(|it| output(&it.stdout, check.stdout_bytes, &check.stdout)),
            stderr: digests.map(|it| output(&it.stderr, check.stderr_bytes, &check.stderr)),
        }
    }
}

#[test]
fn released_statements_round_trip() {
    crate::golden::assert_files_round_trip::<Statement>("statements");
}
