//! Decides whether a command is compiled or wrapped, and turns the compiled ones into plans.

mod braces;
mod context;
mod lower;
mod parse;
mod quoting;
mod watch_index;
mod word;

use donegate_interpreter::{Unsupported, affects_tool_behavior};
use donegate_plan::Plan;

pub use self::parse::{MAX_BYTES, Script, parse};
pub use self::quoting::{find_substitution_body, list_substitutions};
pub use self::watch_index::WatchIndex;

/// The settings of a check that affect whether its command compiles.
#[derive(Debug, Clone, Default)]
pub struct CompileOptions<'a> {
    /// The names of the variables that the check's own `env` sets.
    pub env_names: Vec<&'a str>,
    /// Variables with the values that arguments are validated with. Any other has a valid value.
    pub sample_values: Vec<(&'a str, &'a str)>,
    /// Whether standard input is anything but `/dev/null`.
    pub has_stdin: bool,
    /// The statuses that the guest must report.
    pub watches: Option<&'a WatchIndex>,
}

/// A command that the shell guest can run.
#[derive(Debug, Clone)]
pub struct Compiled {
    /// The guest's input: an encoded [`Plan`].
    pub input: Vec<u8>,
}

/// The reason that a command needs real bash.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{word}` {reason}")]
pub struct FallbackReason {
    pub word: String,
    pub reason: &'static str,
}

impl FallbackReason {
    fn new(word: impl ToString, reason: &'static str) -> Self {
        const MAX_WORD_CHARS: usize = 80;
        let mut word = word.to_string();
        if let Some((end, _)) = word.char_indices().nth(MAX_WORD_CHARS) {
            word.replace_range(end.., "...");
        }
        Self { word, reason }
    }
}

impl From<Unsupported> for FallbackReason {
    fn from(unsupported: Unsupported) -> Self {
        Self::new(unsupported.word, unsupported.reason)
    }
}

/// Compiles a command if it uses only the subset that is tested against bash.
pub fn compile(script: &Script, options: &CompileOptions) -> Result<Compiled, FallbackReason> {
    // A check's own `PATH` may lead to other tools of the same names.
    let affects_tools = |name: &&&str| **name == "PATH" || affects_tool_behavior(name);
    if let Some(name) = options.env_names.iter().find(affects_tools) {
        return Err(FallbackReason::new(name, "is set, and changes what bash or a tool does"));
    }
    let mut lowering = context::Lowering {
        watches: options.watches,
        sample_values: &options.sample_values,
        ..Default::default()
    };
    let plan = Plan { list: lowering.script(script)?, has_stdin: options.has_stdin };
    Ok(Compiled {
        input: postcard::to_vec(&plan).expect("a plan contains only what postcard can encode"),
    })
}
