//! Checks with a `script`.

mod freezing;
mod javascript;
mod python;

use serde_json::Value;

use crate::support::{Project, Run};

/// Writes criteria with one check, whose script is `checks/NAME`. `fields` are more lines of it.
fn write_check(project: &Project, name: &str, source: &str, fields: &str) {
    project.write(format!("checks/{name}"), source);
    project.write_criteria(&format!("[[check]]\nscript = 'checks/{name}'\n{fields}"));
}

#[track_caller]
fn get_first_check(run: &Run) -> Value {
    run.json()["checks"][0].clone()
}

#[track_caller]
fn get_stdout(run: &Run) -> String {
    get_first_check(run)["stdout"].as_str().unwrap_or_else(|| panic!("{run}")).to_owned()
}
