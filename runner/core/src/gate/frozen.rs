//! Validated criteria, with the content of every file that they reference.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use donegate_shell::compile;
use serde::{Deserialize, Serialize};

use super::graph::{CheckGraph, format_unknown_id};
use super::validate::{PreparedCheck, validate_criteria};
use crate::criteria::{Check, Criteria, Diagnostic, Diagnostics, FileContents};
use crate::report::ResolvedBundle;
use crate::support::error::{Error, Result};

/// The version of a serialized gate.
const VERSION: u32 = 1;

/// Validated criteria, ready to evaluate. A gate embeds its files and does not depend on the
/// workspace's location, so it can be stored, sent and reused.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "StoredGate")]
pub struct Gate {
    version: u32,
    criteria: Criteria,
    start: PathBuf,
    files: FileContents,
    /// The bundles that the checks come from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bundles: Vec<ResolvedBundle>,
    #[serde(skip)]
    prepared: Vec<PreparedCheck>,
    /// The source files, if the gate was loaded in this process.
    #[serde(skip)]
    pub sources: Vec<PathBuf>,
}

impl Gate {
    /// Validates `criteria` that have no source text. [`Draft`](super::Draft) loads a gate from a
    /// file.
    pub fn new(criteria: Criteria, start: PathBuf, files: FileContents) -> Result<Self> {
        Self::from_parts(criteria, start, files, 0)
    }

    /// Like [`Gate::new`], for criteria that were frozen earlier. A check that would now be refused
    /// gives a warning when it runs.
    pub fn restore(criteria: Criteria, start: PathBuf, files: FileContents) -> Result<Self> {
        Self::from_parts(criteria, start, files, usize::MAX)
    }

    fn from_parts(
        mut criteria: Criteria,
        start: PathBuf,
        files: FileContents,
        stored_check_count: usize,
    ) -> Result<Self> {
        criteria.assign_check_ids();
        let mut missing = Diagnostics::default();
        missing.stored_check_count = stored_check_count;
        for (pointer, name) in criteria
            .list_file_references()
            .into_iter()
            .filter(|(_, name)| !files.contains_key(name))
        {
            missing.add(
                pointer,
                "unreadable_file",
                format!("`{name}` is not embedded in the criteria"),
            );
        }
        Self::validate_parts(criteria, start, files, missing).map_err(|diagnostics| {
            let lines: Vec<_> = diagnostics
                .iter()
                .map(|diagnostic| format!("{} [{}]", diagnostic.message, diagnostic.code))
                .collect();
            Error::invalid(lines.join("\n"))
        })
    }

    /// A gate that runs `command` in `start` without validation. bash reports any syntax error.
    pub fn from_unvalidated_command(command: &str, start: PathBuf) -> Self {
        let mut criteria = Criteria { checks: vec![Check::run(command)], ..Criteria::default() };
        criteria.assign_check_ids();
        let prepared = vec![PreparedCheck {
            script: compile::parse(command).ok(),
            ..PreparedCheck::default()
        }];
        Self {
            version: VERSION,
            criteria,
            start,
            files: FileContents::new(),
            bundles: Vec::new(),
            prepared,
            sources: Vec::new(),
        }
    }

    pub(super) fn validate_parts(
        criteria: Criteria,
        start: PathBuf,
        files: FileContents,
        mut diagnostics: Diagnostics,
    ) -> Result<Self, Vec<Diagnostic>> {
        let prepared = validate_criteria(&criteria, &files, &mut diagnostics);
        let diagnostics = diagnostics.into_vec();
        if diagnostics.is_empty() {
            Ok(Self {
                version: VERSION,
                criteria,
                start,
                files,
                bundles: Vec::new(),
                prepared,
                sources: Vec::new(),
            })
        } else {
            Err(diagnostics)
        }
    }

    /// The dependencies between the checks.
    #[doc(hidden)]
    pub fn build_graph(&self) -> CheckGraph {
        CheckGraph::new(&self.criteria.checks)
    }

    /// The ids of the checks at `indexes`, and of every check that one of them depends on.
    #[doc(hidden)]
    pub fn list_ids_with_dependencies(&self, indexes: Vec<usize>) -> Vec<String> {
        let indexes = self.build_graph().list_with_ancestors(indexes);
        indexes.into_iter().map(|index| self.criteria.checks[index].id.clone()).collect()
    }

    /// The index of the check with `id`.
    #[doc(hidden)]
    pub fn find_check_index(&self, id: &str) -> Result<usize> {
        let checks = &self.criteria.checks;
        let index = checks.iter().position(|check| check.id == id);
        index.ok_or_else(|| Error::invalid(format_unknown_id(id, checks)))
    }

    /// A gate with only the checks in `ids`, which no longer depend on any other.
    #[doc(hidden)]
    pub fn select_checks(&self, ids: &[String]) -> Self {
        let ids: HashSet<_> = ids.iter().collect();
        let mut subset = self.clone();
        let checks = subset.criteria.checks.drain(..).zip(subset.prepared.drain(..));
        let selected = checks.filter(|(check, _)| ids.contains(&check.id)).unzip();
        (subset.criteria.checks, subset.prepared) = selected;
        for check in &mut subset.criteria.checks {
            check.depends_on.iter_mut().for_each(|it| it.retain(|id| ids.contains(id)));
        }
        subset
    }

    /// The criteria. Every check has its id.
    pub fn criteria(&self) -> &Criteria {
        &self.criteria
    }

    /// The start directory of the checks, relative to the workspace root. Paths in the criteria are
    /// relative to it.
    pub fn start(&self) -> &Path {
        &self.start
    }

    /// The content of each file that the criteria reference.
    pub fn files(&self) -> &FileContents {
        &self.files
    }

    /// The bundles that the checks come from. Their files are cached by digest.
    pub fn bundles(&self) -> &[ResolvedBundle] {
        &self.bundles
    }

    /// The parsed form of each check, in order.
    pub fn prepared(&self) -> &[PreparedCheck] {
        &self.prepared
    }
}

#[derive(Deserialize)]
struct StoredGate {
    version: u32,
    criteria: Criteria,
    start: PathBuf,
    files: FileContents,
    #[serde(default)]
    bundles: Vec<ResolvedBundle>,
}

impl TryFrom<StoredGate> for Gate {
    type Error = Error;

    fn try_from(
        StoredGate { version, criteria, start, files, bundles }: StoredGate,
    ) -> Result<Self> {
        if version != VERSION {
            return Err(Error::fault(format!(
                "these criteria were frozen in format {version}; upgrade donegate"
            )));
        }
        Ok(Self { bundles, ..Self::restore(criteria, start, files)? })
    }
}
