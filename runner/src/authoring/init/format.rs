//! The text of the proposed `donegate.toml`.

use std::fmt::Write;

use toml::Value;

use super::{Proposal, ProposedCheck};

/// It has no `.json` extension, so that the project's formatter and linter skip it.
pub const SCHEMA_FILE: &str = ".donegate.schema";

const HEADER: &str = "\
# What \"done\" means for this project. `donegate check` runs these checks in a sandbox
# with no network, and discards what they write. Each starts when those in `depends_on` end.
";

const FOOTER: &str = "
# A check can be any bash command, and may set further options:
#
# [[check]]
# id = \"no-todo\"
# run = \"! grep -rn TODO src\"
# timeout = \"30s\"
# required = false
";

impl Proposal {
    pub fn to_toml(&self) -> String {
        let mut text = format!("#:schema ./{SCHEMA_FILE}\n{HEADER}");
        if !self.cache.is_empty() {
            let directories = Value::from(self.cache.clone());
            let _ = writeln!(
                text,
                "\n# Build directories that are cached, outside the project, for the next run.\ncache = {directories}"
            );
        }
        for check in &self.checks {
            let (source, table) = (check.source, format_table(check));
            let _ = match check.disabled_reason {
                None => write!(text, "\n# From {source}.\n{table}"),
                Some(reason) => {
                    let comment: String = table.lines().map(|line| format!("# {line}\n")).collect();
                    write!(text, "\n# From {source}. Disabled, as {reason}.\n{comment}")
                }
            };
        }
        text + FOOTER
    }
}

fn format_table(check: &ProposedCheck) -> String {
    let (id, run) = (Value::from(check.id.as_str()), Value::from(check.run.as_str()));
    let mut table = format!("[[check]]\nid = {id}\nrun = {run}\n");
    if !check.cwd.is_empty() {
        let _ = writeln!(table, "cwd = {}", Value::from(check.cwd.as_str()));
    }
    let _ = writeln!(table, "depends_on = {}", Value::from(check.depends_on.clone()));
    if check.allows_no_tests {
        table += "tests.min_passed = 0 # No test was found. Remove this line once there is one.\n";
    }
    table
}
