//! Makes every command's exit status count.
//!
//! A static pass gives each command the set of statuses that fail the check, from how the script
//! uses that status. Both routes then report a command whose status is in its set: the shell guest
//! from its plan, and bash from a copy of the script with a note after each such command.

mod analysis;
mod chain;
mod command;
mod failing;
mod instrument;
mod source;
#[cfg(test)]
mod tests;
mod usage;
mod visitor;

use self::analysis::{Analysis, WatchedCommand};
use self::usage::Context;
pub use self::usage::{OutputUsage, WatchOptions};
use crate::compile::{self, Script, WatchIndex};

/// Linux passes at most 128 KiB in one argument, and bash gets the script as one.
const MAX_INSTRUMENTED_BYTES: usize = 127 << 10;

/// The commands of one script whose status can fail the check, although bash would hide it.
#[derive(Clone, Debug, Default)]
pub struct StatusWatch {
    commands: Vec<WatchedCommand>,
    /// The script for bash, unless no command is watched.
    pub instrumented: Option<String>,
    /// The same watches for the compiler, unless no command is watched.
    pub index: Option<WatchIndex>,
    /// Each part of the script that cannot be watched, with the reason.
    pub unwatched: Vec<String>,
}

impl StatusWatch {
    pub fn analyze(script: &Script, options: WatchOptions) -> Self {
        let mut analysis = Analysis::new(script.source(), options);
        let instrumented = analysis.instrument_shell(script, Context::new(options.output));
        let Analysis { commands, index, mut unwatched, .. } = analysis;
        if let Some(reason) = instrumented.as_deref().and_then(|text| find_defect(script, text)) {
            unwatched.push(reason.to_owned());
            return Self { unwatched, ..Self::default() };
        }
        Self { index: instrumented.is_some().then_some(index), commands, instrumented, unwatched }
    }

    /// The text of each command whose ordinary failure bash's last status would hide.
    pub fn list_hidden_statuses(&self) -> impl Iterator<Item = &str> {
        let hidden = self.commands.iter().filter(|command| command.hides_failure);
        hidden.map(|command| command.text.as_str())
    }

    /// The text of each watched command, by the index that a note has.
    pub fn list_commands(&self) -> Vec<String> {
        self.commands.iter().map(|command| command.text.clone()).collect()
    }

    /// The reason that `note`, a line from either route, fails the check.
    pub fn describe_note(&self, note: &str) -> Option<String> {
        donegate_plan::describe_note(note, |index| Some(&self.commands.get(index)?.text))
    }
}

/// The reason that bash could not run `instrumented` in place of `script`.
fn find_defect(script: &Script, instrumented: &str) -> Option<&'static str> {
    // Commands are located by their tokens, which only redirections and parentheses complicate.
    let may_be_misplaced = script.source().contains(['<', '(']);
    if instrumented.len() > MAX_INSTRUMENTED_BYTES {
        Some("the command is too long to instrument; split the check")
    } else if may_be_misplaced
        && instrumented.len() <= compile::MAX_BYTES
        && compile::parse(instrumented).is_err()
    {
        Some("the command has syntax that cannot be instrumented")
    } else {
        None
    }
}
