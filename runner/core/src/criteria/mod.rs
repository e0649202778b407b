//! The data model of a criteria file.
//!
//! The comments on fields are also the descriptions in the JSON Schema of `donegate.toml`.

mod bundle;
mod diagnostic;
mod files;
mod injection;
mod mandatory;
mod moltnet;
mod need;
mod params;
mod service;
mod test_rules;

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

pub use self::bundle::{Argument, BundleMetadata, Include};
pub use self::diagnostic::{Diagnostic, Diagnostics};
pub use self::files::{Blob, FileContents};
pub use self::injection::Injection;
pub use self::mandatory::MandatoryScope;
pub use self::moltnet::{
    Assertion, CidSpec, MoltnetTask, OutputForm, Question, SUBMIT_GATE_ID, Scoring, SideEffects,
    SuccessCriteria, TaskGate, TaskType,
};
pub use self::need::{RequiredCapability, format_grant_flag};
pub use self::params::{
    Arguments, BUNDLE_DIRECTORY_VARIABLE, expand_module_arguments, find_bundle_directory,
    strip_bundle_prefix,
};
pub use self::service::Service;
pub use self::test_rules::TestRules;
use crate::support::serde_helpers::is_default;
use crate::support::time_limit::TimeLimit;

/// The completion conditions of a goal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table of criteria")]
pub struct Criteria {
    /// The objective of the work.
    #[serde(skip_serializing_if = "is_default")]
    pub goal: Option<String>,
    /// A criterion in natural language. It is shown to the worker, and never evaluated.
    #[serde(skip_serializing_if = "is_default")]
    pub criterion: Option<String>,
    /// Paths that must exist in the real workspace.
    #[serde(skip_serializing_if = "is_default")]
    pub outputs: Vec<PathBuf>,
    /// Globs of files that must not be modified, added or removed. A glob with no slash matches at
    /// any depth, and one that starts with `!` excludes files.
    #[serde(skip_serializing_if = "is_default")]
    pub protect: Vec<String>,
    /// Globs, as in `protect`, of files that are as the base has them in the scratch layer.
    #[serde(skip_serializing_if = "is_default")]
    pub restore: Vec<String>,
    /// The `protect` lists of included bundles, where a `!` pattern prevents merging them.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub included_protect: Vec<Vec<String>>,
    /// The same for `restore`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub included_restore: Vec<Vec<String>>,
    /// What each included bundle that has a mandatory check contributed.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub mandatory_scopes: Vec<MandatoryScope>,
    /// Files and directories, such as hidden tests, that replace paths in the scratch layer before
    /// any check starts.
    #[serde(skip_serializing_if = "is_default")]
    pub inject: Vec<Injection>,
    /// Git-ignored directories, such as `target`, whose scratch writes are cached for the next run.
    #[serde(skip_serializing_if = "is_default")]
    pub cache: Vec<PathBuf>,
    /// Whether the worker must write a non-empty result.
    #[serde(skip_serializing_if = "is_default")]
    pub require_result: bool,
    /// The maximum number of times that `donegate loop` starts the worker. Defaults to 2.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: Option<i64>,
    /// The maximum number of stops that a hook refuses. Defaults to 5.
    #[serde(skip_serializing_if = "is_default")]
    pub max_refusals: Option<u32>,
    /// Whether a hook also evaluates the checks when Claude marks a task complete.
    #[serde(skip_serializing_if = "is_default")]
    pub gate_tasks: bool,
    /// A JSON Schema for the output that must be submitted, or the path of one.
    #[serde(skip_serializing_if = "is_default")]
    pub output_schema: Option<serde_json::Value>,
    /// Assertions on the submitted output.
    #[serde(skip_serializing_if = "is_default")]
    pub assertions: Vec<Assertion>,
    /// The MoltNet task that these criteria were decoded from, if any.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub moltnet: Option<MoltnetTask>,
    /// The name, files and parameters of these criteria as a bundle.
    #[serde(skip_serializing_if = "is_default")]
    pub bundle: Option<BundleMetadata>,
    /// Bundles whose checks are included.
    #[serde(skip_serializing_if = "is_default")]
    pub include: Vec<Include>,
    /// Servers that start in this order before the checks, and stop after them.
    #[serde(rename = "service", skip_serializing_if = "is_default")]
    pub services: Vec<Service>,
    /// The checks. Without `depends_on`, they run in this order and see each other's writes.
    #[serde(rename = "check", skip_serializing_if = "is_default")]
    pub checks: Vec<Check>,
}

impl Criteria {
    /// Whether anything is both required and measurable, so that completion can be verified.
    pub fn is_measurable(&self) -> bool {
        !self.outputs.is_empty()
            || !self.include.is_empty()
            || self.has_protect() && self.criterion.is_none()
            || self.checks.iter().any(Check::is_required)
            || requires_submission(self)
    }

    /// Whether the verdict can depend on the workspace's files.
    pub fn reads_workspace(&self) -> bool {
        !self.checks.is_empty() || !self.outputs.is_empty() || self.has_protect()
    }

    /// Whether these criteria or an included bundle set `protect`.
    pub fn has_protect(&self) -> bool {
        self.list_protect_lists().any(|list| !list.is_empty())
    }

    /// Whether these criteria or an included bundle set `restore`.
    pub fn has_restore(&self) -> bool {
        self.list_restore_lists().any(|list| !list.is_empty())
    }

    /// `protect`, and then the separate lists of included bundles.
    pub fn list_protect_lists(&self) -> impl Iterator<Item = &[String]> {
        [&self.protect].into_iter().chain(&self.included_protect).map(Vec::as_slice)
    }

    /// `restore`, and then the separate lists of included bundles.
    pub fn list_restore_lists(&self) -> impl Iterator<Item = &[String]> {
        [&self.restore].into_iter().chain(&self.included_restore).map(Vec::as_slice)
    }

    /// The `output_schema`, where it is given as a path.
    pub fn get_schema_file(&self) -> Option<&str> {
        self.output_schema.as_ref()?.as_str()
    }

    /// The JSON Pointer and path of each file that a gate must embed.
    pub fn list_file_references(&self) -> Vec<(String, String)> {
        let checks = self.checks.iter().enumerate();
        checks
            .filter_map(|(index, check)| {
                let field = if check.module.is_some() { "module" } else { "script" };
                let name = check.module.as_ref().or(check.script.as_ref())?;
                Some((format!("/check/{index}/{field}"), name.clone()))
            })
            .chain(self.inject.iter().enumerate().map(|(index, injection)| {
                (format!("/inject/{index}/from"), injection.from.clone())
            }))
            .chain(
                self.get_schema_file().map(|name| ("/output_schema".to_owned(), name.to_owned())),
            )
            .collect()
    }

    /// Assigns the default id to each check that has none.
    pub fn assign_check_ids(&mut self) {
        for (index, check) in
            self.checks.iter_mut().enumerate().filter(|(_, check)| check.id.is_empty())
        {
            check.id = format!("check-{}", index + 1);
        }
    }
}

/// One command, script or module, and its expected result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a check: a table with `run`, `script` or `module`"
)]
pub struct Check {
    /// The name in reports. Defaults to `check-1`, `check-2` and so on.
    #[serde(skip_serializing_if = "is_default")]
    pub id: String,
    /// A description of what the check verifies.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// A bash command.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<String>,
    /// The path of a WASI command, preview 1 or 2, to run instead.
    #[serde(skip_serializing_if = "is_default")]
    pub module: Option<String>,
    /// The path of a JavaScript or Python file to run instead, in WebAssembly.
    #[serde(skip_serializing_if = "is_default")]
    pub script: Option<String>,
    /// The arguments of the module or script.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// The working directory, relative to the start directory.
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: Option<PathBuf>,
    /// Environment variables to set.
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// The text on standard input. Defaults to none.
    #[serde(skip_serializing_if = "is_default")]
    pub stdin: Option<String>,
    /// The maximum run time. Defaults to ten minutes.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<TimeLimit>,
    /// The expected exit status. Defaults to 0.
    #[serde(deserialize_with = "exit_status", skip_serializing_if = "is_default")]
    pub expect_exit: u8,
    /// The exact expected standard output, ignoring leading and trailing whitespace.
    #[serde(deserialize_with = "expectation", skip_serializing_if = "is_default")]
    pub expect_stdout: Option<String>,
    /// A regular expression that some line of standard output must match.
    #[serde(deserialize_with = "expectation", skip_serializing_if = "is_default")]
    pub expect_line: Option<String>,
    /// A regular expression that no line of standard output may match.
    #[serde(deserialize_with = "expectation", skip_serializing_if = "is_default")]
    pub reject_line: Option<String>,
    /// Requirements on the tests that the check runs.
    #[serde(skip_serializing_if = "is_default")]
    pub tests: Option<TestRules>,
    /// Globs of existing files that the check may rewrite in the scratch layer, unless they are
    /// protected.
    #[serde(skip_serializing_if = "is_default")]
    pub may_change: Vec<String>,
    /// If `false`, the check is reported but does not block completion.
    #[serde(skip_serializing_if = "is_default")]
    pub required: Option<bool>,
    /// Its share of the report's `score`, relative to the other checks. Defaults to 1.
    #[serde(deserialize_with = "weight", skip_serializing_if = "is_default")]
    pub weight: Option<f64>,
    /// In a bundle: if `true`, `--require` refuses criteria that skip this check.
    #[serde(skip_serializing_if = "is_default")]
    pub mandatory: bool,
    /// Whether every command's exit status counts. By default `true`. With `false`, only bash's
    /// last status does.
    #[serde(skip_serializing_if = "is_default")]
    pub strict: Option<bool>,
    /// The capabilities that the check requires. It is an error to run it without them, and listing
    /// one does not grant it.
    #[serde(skip_serializing_if = "is_default")]
    pub needs: Vec<RequiredCapability>,
    /// The ids of the checks that must finish first, and whose writes it sees. With an empty list it
    /// starts at once. Defaults to every earlier check.
    #[serde(skip_serializing_if = "is_default")]
    pub depends_on: Option<Vec<String>>,
    /// How many more times it runs if it fails. A pass after a failure is reported as `flaky`.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    /// If `false`, an earlier result of the check is never reused.
    #[serde(skip_serializing_if = "is_default")]
    pub reuse: Option<bool>,
}

impl Check {
    /// A required check that `command` exits 0.
    pub fn run(command: impl Into<String>) -> Self {
        Self { run: Some(command.into()), ..Self::default() }
    }

    /// Whether a failure of this check blocks completion.
    pub fn is_required(&self) -> bool {
        self.required.unwrap_or(true)
    }

    /// Whether every command's exit status counts.
    pub fn is_strict(&self) -> bool {
        self.strict.unwrap_or(true)
    }

    /// Whether the check has an expectation on its standard output.
    pub fn has_output_expectation(&self) -> bool {
        self.expect_stdout.is_some() || self.expect_line.is_some() || self.reject_line.is_some()
    }

    /// The command, or the script or module and its arguments, for display.
    pub fn command(&self) -> String {
        let words: Vec<&str> = self
            .run
            .iter()
            .chain(&self.module)
            .chain(&self.script)
            .chain(&self.args)
            .map(String::as_str)
            .collect();
        words.join(" ")
    }
}

/// Rejects null. YAML parses a bare `null` or `#1` as null, which would silently drop the
/// expectation.
fn expectation<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = Option::deserialize(deserializer)?;
    text.map(Some).ok_or_else(|| {
        de::Error::custom("this has no value; put the text in quotes, or leave the field out")
    })
}

fn weight<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match serde_json::Value::deserialize(deserializer)?.as_f64() {
        Some(weight @ 0.0..=1e9) => Ok(Some(weight)),
        _ => Err(de::Error::custom("a weight is a number from 0 to 1000000000")),
    }
}

fn exit_status<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    u8::deserialize(&value).map_err(|_| {
        de::Error::custom(format!("an exit status is an integer from 0 to 255, not {value}"))
    })
}

/// Whether `criteria` require a submission. Any requirement on the output implies one, and no field
/// disables it.
pub fn requires_submission(criteria: &Criteria) -> bool {
    let has_requirements = |task: &MoltnetTask| {
        let SuccessCriteria { gates, assertions, .. } = &task.success_criteria;
        task.task_type.is_some() || !gates.is_empty() || !assertions.is_empty()
    };
    criteria.output_schema.is_some()
        || !criteria.assertions.is_empty()
        || criteria.moltnet.as_ref().is_some_and(has_requirements)
}

/// The MoltNet task type of `criteria`, if any.
pub fn get_task_type(criteria: &Criteria) -> Option<TaskType> {
    criteria.moltnet.as_ref()?.task_type
}
