//! Validates one JSON document against schemas and assertions.
//!
//! The input is `{"output": DOCUMENT, "tests": [{"schema": SCHEMA} | {"assertion": {..}}, ...]}`.
//! Each test prints one line: `{"problems": [TEXT, ...]}`, empty for a pass, or
//! `{"invalid": TEXT}` for a schema that cannot be used.

mod assertion;
mod schema;
mod text;

use serde::Deserialize;
use serde_json::{Value, json};

/// A response lists at most this many problems, followed by the omitted count.
const MAX_PROBLEMS: usize = 100;

#[derive(Deserialize)]
struct Request {
    output: Value,
    tests: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Test {
    Schema(Value),
    Assertion(Value),
}

fn main() -> Result<(), serde_json::Error> {
    let Request { output, tests } = serde_json::from_slice(&donegate_abi::guest::input())?;
    for test in &tests {
        let problems = match test {
            Test::Schema(schema) => schema::validate_output(schema, &output),
            Test::Assertion(assertion) => {
                Ok(Vec::from_iter(assertion::check_assertion(assertion, &output)))
            }
        };
        let response = match problems {
            Ok(mut problems) => {
                if problems.len() > MAX_PROBLEMS {
                    let omitted_count = problems.drain(MAX_PROBLEMS..).count();
                    problems.push(format!("and {omitted_count} more"));
                }
                json!({ "problems": problems })
            }
            Err(reason) => json!({ "invalid": reason }),
        };
        println!("{response}");
    }
    Ok(())
}
