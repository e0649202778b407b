//! The Common Test Report Format. Its summary is ignored: the tests are counted.

use serde::Deserialize;

use crate::test::{Status, Test, qualify_name, truncate_suite_name};

#[derive(Deserialize)]
struct Report {
    results: Results,
}

#[derive(Deserialize)]
struct Results {
    tests: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    status: Outcome,
    suite: Option<Suite>,
    file_path: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Passed,
    Failed,
    Skipped,
    Pending,
    Other,
}

/// A list in the schema, and one text in the reporters written before it.
#[derive(Deserialize)]
#[serde(untagged)]
enum Suite {
    Path(Vec<String>),
    Name(String),
}

pub fn parse_report(text: &str) -> Result<Vec<Test>, String> {
    let report: Report =
        serde_json::from_str(text).map_err(|error| format!("it is not CTRF: {error}"))?;
    Ok(report.results.tests.into_iter().map(convert_entry).collect())
}

fn convert_entry(entry: Entry) -> Test {
    let scope = match entry.suite {
        Some(Suite::Path(path)) => path.join("::"),
        Some(Suite::Name(name)) => name,
        None => String::new(),
    };
    Test {
        status: match entry.status {
            Outcome::Passed => Status::Passed,
            Outcome::Failed => Status::Failed,
            Outcome::Skipped | Outcome::Pending | Outcome::Other => Status::Skipped,
        },
        suite: truncate_suite_name(&entry.file_path.unwrap_or_default()),
        name: qualify_name(&scope, &entry.name),
    }
}
