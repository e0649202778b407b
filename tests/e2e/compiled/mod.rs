//! Compiled checks, against real bash and the real tools.

mod differential;
mod generate;
mod limits;
mod modules;
mod routes;
mod standalone;
mod syntax;

use serde_json::{Value, json};

use crate::support::Project;

/// Criteria in which each command is an optional check, written outside the workspace.
fn write_optional_checks<'a>(
    project: &Project,
    commands: impl IntoIterator<Item = &'a str>,
) -> String {
    let checks = commands.into_iter().map(|run| json!({ "run": run, "required": false }));
    write_criteria(project, checks.chain([json!({ "run": "true" })]).collect())
}

fn write_criteria(project: &Project, checks: Vec<Value>) -> String {
    let path = project.base.join("criteria.json");
    project.write(&path, json!({ "check": checks }).to_string());
    path.to_string_lossy().into_owned()
}
