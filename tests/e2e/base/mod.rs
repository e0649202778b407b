//! The base: how it is read, recorded, shown to checks and run.

mod blame;
mod checkouts;
mod recordings;
mod runs;
mod variables;

use crate::support::Run;

/// The standard output of the check at `index`, from a report printed with `--json`.
fn get_stdout(run: &Run, index: usize) -> String {
    run.json()["checks"][index]["stdout"].as_str().unwrap().to_owned()
}
