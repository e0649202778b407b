//! Scripts on `PATH` that set a reporter's variable when the interpreter starts, which is after a
//! project's scripts have assigned or tested that variable.

use crate::reporter::{NODE_REPORTER, PYTHON_REPORTER, Reporter};

/// The subdirectory of the reporters' directory that contains the wrappers.
pub const WRAPPER_DIRECTORY: &str = "bin";

const PYTHON_PROGRAMS: &str = "python python3 python3.9 python3.10 python3.11 python3.12 \
    python3.13 python3.14 python3.15 pypy3 pytest py.test coverage";
/// These put a virtualenv before the wrappers on `PATH`.
const PYTHON_LAUNCHERS: &str = "uv uvx poetry pdm pipenv hatch pixi conda";

impl Reporter {
    /// The name and text of a wrapper for each program that loads this reporter from `directory`
    /// and satisfies `is_installed`.
    pub fn create_wrappers(
        &self,
        directory: &str,
        mut is_installed: impl FnMut(&str) -> bool,
    ) -> Vec<(&'static str, String)> {
        let groups: &[(&str, &'static str)] = if self.variable == PYTHON_REPORTER.variable {
            &[("python", PYTHON_PROGRAMS), ("launcher", PYTHON_LAUNCHERS)]
        } else if self.variable == NODE_REPORTER.variable {
            &[("node", "node")]
        } else {
            &[]
        };
        let Some(entry) = (self.extend_value)(directory, "").filter(|_| !directory.contains(':'))
        else {
            return Vec::new();
        };
        let mut wrappers = Vec::new();
        for (kind, programs) in groups {
            for program in programs.split(' ').filter(|program| is_installed(program)) {
                wrappers.push((program, format_wrapper(directory, kind, program, &entry)));
            }
        }
        wrappers
    }

    /// Whether the whole check needs `variable` in addition to the wrappers. `scripts` is the text
    /// of its command and of the scripts that it names; `is_direct` means that it runs no others.
    pub fn should_set_variable(&self, user_value: &str, scripts: &str, is_direct: bool) -> bool {
        if !user_value.is_empty() {
            return true;
        }
        if self.variable != PYTHON_REPORTER.variable {
            return !assigns_default(scripts, self.variable);
        }
        // A wrapper misses an interpreter that is started by its path or from a virtualenv.
        let lowercase_scripts = scripts.to_lowercase();
        let may_bypass_wrappers =
            ["venv", "/bin/py", "$py", "${py"].iter().any(|text| lowercase_scripts.contains(text));
        !scripts.contains(self.variable)
            && (is_direct || may_bypass_wrappers && !loads_other_script(scripts))
    }
}

/// A wrapper that adds `--no-fail-fast`, without which Cargo skips the targets after a failing one.
pub fn create_cargo_wrapper(directory: &str) -> Option<String> {
    (!directory.contains(':')).then(|| format_wrapper(directory, "cargo", "cargo", ""))
}

fn format_wrapper(directory: &str, kind: &str, program: &str, entry: &str) -> String {
    include_str!("../reporters/wrapper.sh")
        .replace("@KIND@", kind)
        .replace("@PROGRAM@", program)
        .replace("@ENTRY@", &quote_word(entry))
        .replace("@WRAPPER_DIRECTORY@", &quote_word(&format!("{directory}/{WRAPPER_DIRECTORY}")))
}

fn quote_word(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Whether `scripts` assign `variable` only if it is unset, which a reporter's value would prevent.
fn assigns_default(scripts: &str, variable: &str) -> bool {
    scripts.match_indices(variable).any(|(index, _)| {
        let (before, after) = (&scripts[..index], &scripts[index + variable.len()..]);
        let expansion = after.trim_start_matches(':').strip_prefix(['-', '=']);
        let has_default = expansion.is_some_and(|default| !default.starts_with('}'));
        after.trim_start().starts_with("?=") || before.ends_with("${") && has_default
    })
}

/// Whether `scripts` include or source a file other than a virtualenv's `activate`.
fn loads_other_script(scripts: &str) -> bool {
    let mut commands = scripts.split(['\n', ';', '&']);
    commands.any(|command| {
        let program = command.split_whitespace().next().unwrap_or_default();
        matches!(program.trim_start_matches(['-', '@']), "include" | "sinclude" | "source" | ".")
            && !command.contains("/activate")
    })
}
